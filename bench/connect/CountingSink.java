import java.util.Collection;
import java.util.Map;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.sink.SinkRecord;

/** Drops records, and says when it has had the first and the last of `rows`. */
public class CountingSink extends DiscardSink {
    @Override public Class<? extends Task> taskClass() { return CountingTask.class; }

    public static class CountingTask extends DiscardTask {
        private final long[] next = new long[10_000];
        private long expected;
        private long seen;
        private boolean hasGap;

        @Override
        public void start(Map<String, String> settings) {
            expected = Long.parseLong(settings.get("rows"));
        }

        @Override
        public void put(Collection<SinkRecord> records) {
            for (SinkRecord record : records) {
                hasGap |= record.kafkaOffset() != next[record.kafkaPartition()]++;
                if (++seen == 1) System.out.println("first row");
                if (seen == expected) System.out.println(hasGap ? "done with gaps" : "done with no gap");
            }
        }
    }
}
