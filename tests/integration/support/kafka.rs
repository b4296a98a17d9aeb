//! A broker to test against, and the clients that set it up and look at it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::OwnedMessage;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use tempfile::TempDir;

use super::{PATIENCE, wait_for, wait_until};

const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Kafka {
    pub address: String,
    /// For a mock cluster, this owns it.
    producer: BaseProducer,
    process: Option<Broker>,
}

/// Apache Kafka, for one test alone.
struct Broker {
    command: Command,
    child: Child,
    dir: TempDir,
}

impl Drop for Broker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            super::process::print_end_of("Kafka's log", &self.dir.path().join("log"));
        }
    }
}

/// Below the range that outgoing connections take their ports from, so that it stays free.
pub fn free_port() -> u16 {
    // They are given out in turn, as a port is not in use until its server has started.
    static NEXT: LazyLock<AtomicUsize> = LazyLock::new(|| fastrand::usize(..9000).into());
    wait_for("a free port", || {
        Some(10_000 + (NEXT.fetch_add(1, Relaxed) % 9000) as u16)
            .filter(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
    })
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

impl Kafka {
    /// Apache Kafka under `scripts/test-all`, and librdkafka's mock cluster under `cargo test`.
    pub fn any() -> Self {
        if std::env::var_os("SINKD_TEST_BROKER").is_some() { Self::real() } else { Self::mock() }
    }

    pub fn mock() -> Self {
        Self::mock_of(1)
    }

    pub fn mock_of(brokers: u8) -> Self {
        let producer: BaseProducer =
            ClientConfig::new().set("test.mock.num.brokers", brokers.to_string()).create().unwrap();
        // SAFETY: the client is live, and was made with a mock cluster.
        unsafe {
            let cluster =
                rdkafka::bindings::rd_kafka_handle_mock_cluster(producer.client().native_ptr());
            rdkafka::bindings::rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 100);
            rdkafka::bindings::rd_kafka_mock_set_group_consumer_heartbeat_interval_ms(
                cluster, 1000,
            );
            rdkafka::bindings::rd_kafka_mock_set_group_consumer_session_timeout_ms(cluster, 10_000);
        }
        let address = producer.client().mock_cluster().unwrap().bootstrap_servers();
        Self { address, producer, process: None }
    }

    /// The broker that all tests share.
    pub fn real() -> Self {
        let address = std::env::var("SINKD_TEST_BROKER")
            .expect("this needs Apache Kafka: run scripts/test-all");
        Self::at(address, None)
    }

    /// A broker that the test may stop. `properties` is given its port and the controller's.
    pub fn private(properties: impl FnOnce(u16, u16) -> Vec<String>) -> Self {
        let (dir, port, controller) = (tempfile::tempdir().unwrap(), free_port(), free_port());
        let log = std::fs::File::create(dir.path().join("log")).unwrap();
        let mut command =
            Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/run-kafka"));
        command
            .arg(dir.path())
            .args([port.to_string(), controller.to_string()])
            .args(properties(port, controller));
        command.stdout(log.try_clone().unwrap()).stderr(log);
        let broker = Broker { child: command.spawn().unwrap(), command, dir };
        let kafka = Self::at(format!("127.0.0.1:{port}"), Some(broker));
        kafka.wait_until_up();
        kafka
    }

    fn at(address: String, process: Option<Broker>) -> Self {
        Self { producer: producer(&address, &[]), address, process }
    }

    fn wait_until_up(&self) {
        wait_until("Kafka to start", || {
            let metadata = self.producer.client().fetch_metadata(None, Duration::from_secs(1));
            metadata.is_ok_and(|metadata| !metadata.brokers().is_empty())
        });
    }

    pub fn kill(&mut self) {
        let broker = self.process.as_mut().expect("a private broker");
        broker.child.kill().unwrap();
        broker.child.wait().unwrap();
    }

    pub fn restart(&mut self) {
        self.kill();
        self.revive();
    }

    /// Starts a broker that was killed.
    pub fn revive(&mut self) {
        let broker = self.process.as_mut().unwrap();
        broker.child = broker.command.spawn().unwrap();
        self.wait_until_up();
    }

    /// A private broker's `log.dirs`.
    pub fn data(&self) -> PathBuf {
        self.process.as_ref().expect("a private broker").dir.path().join("data")
    }

    /// See [`super::damage::damage_batch`].
    pub fn damage_batch(&self, topic: &str, partition: i32, offset: i64) -> Range<i64> {
        let data = self.process.as_ref().expect("a private broker").dir.path().join("data");
        super::damage::damage_batch(&data, topic, partition, offset)
    }

    pub fn mock_cluster(
        &self,
    ) -> Option<MockCluster<'_, rdkafka::producer::DefaultProducerContext>> {
        self.producer.client().mock_cluster()
    }

    fn client(&self) -> ClientConfig {
        let mut client = ClientConfig::new();
        client.set("bootstrap.servers", &self.address);
        client
    }

    pub fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client().create().unwrap()
    }

    /// It never joins the group.
    pub fn consumer(&self, group: &str) -> BaseConsumer {
        self.client().set("group.id", group).set("enable.auto.commit", "false").create().unwrap()
    }

    pub fn create_topic(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        if let Some(cluster) = self.mock_cluster() {
            return cluster.create_topic(topic, partitions, 1).unwrap();
        }
        let mut wanted = NewTopic::new(topic, partitions, TopicReplication::Fixed(1));
        wanted.config = settings.to_vec();
        let options =
            AdminOptions::new().operation_timeout(Some(PATIENCE)).request_timeout(Some(PATIENCE));
        let admin = self.admin();
        block_on(admin.create_topics([&wanted], &options)).unwrap().remove(0).unwrap();
        let consumer = self.consumer("leaders");
        wait_until("the topic's leaders", || {
            let ends = consumer.offsets_for_times(list(topic, 0..partitions, Offset::End), TIMEOUT);
            ends.is_ok_and(|ends| ends.elements().iter().all(|end| end.error().is_ok()))
        });
    }

    pub fn add_partitions(&self, topic: &str, total: usize) {
        let admin = self.admin();
        block_on(
            admin.create_partitions([&NewPartitions::new(topic, total)], &AdminOptions::new()),
        )
        .unwrap()
        .remove(0)
        .unwrap();
        wait_until("the new leaders", || {
            self.producer.client().fetch_metadata(Some(topic), TIMEOUT).unwrap().topics()[0]
                .partitions()
                .len()
                == total
        });
    }

    pub fn delete_topic(&self, topic: &str) {
        let admin = self.admin();
        block_on(admin.delete_topics(&[topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        wait_until("the topic to go", || {
            admin.inner().fetch_metadata(Some(topic), TIMEOUT).unwrap().topics()[0]
                .error()
                .is_some()
        });
    }

    /// As retention would.
    #[expect(clippy::disallowed_methods, reason = "the leader is cached first")]
    pub fn delete_records(&self, topic: &str, before: i64) {
        let (admin, offsets) = (self.admin(), list(topic, 0..1, Offset::Offset(before)));
        admin.inner().fetch_metadata(Some(topic), TIMEOUT).unwrap();
        let left = block_on(admin.delete_records(&offsets, &AdminOptions::new())).unwrap();
        assert_eq!(left.elements()[0].offset(), Offset::Offset(before));
    }

    /// As the expiry of its offsets would.
    pub fn delete_group(&self, group: &str) {
        block_on(self.admin().delete_groups(&[group], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
    }

    pub fn commit(&self, group: &str, topic: &str, offset: i64) {
        self.consumer(group)
            .commit(&list(topic, 0..1, Offset::Offset(offset)), CommitMode::Sync)
            .unwrap();
    }

    /// Writes `{"N": offset}` at each offset, which must start at the partition's end.
    pub fn produce(&self, topic: &str, partitions: Range<i32>, offsets: Range<i64>) {
        self.produce_with(topic, partitions, offsets, |offset| format!(r#"{{"N":{offset}}}"#));
    }

    pub fn produce_with(
        &self,
        topic: &str,
        partitions: Range<i32>,
        offsets: Range<i64>,
        value: impl FnMut(i64) -> String,
    ) {
        // A new producer, as an old one's sequence numbers don't survive a re-created topic.
        produce_through(&producer(&self.address, &[]), topic, partitions, offsets, value);
    }

    /// As [`Self::produce`] to partition 0, with the record at each offset dated `ms(offset)`.
    pub fn produce_dated(&self, topic: &str, offsets: Range<i64>, ms: impl Fn(i64) -> i64) {
        let producer = producer(&self.address, &[]);
        for offset in offsets {
            let value = format!(r#"{{"N":{offset}}}"#);
            let record = BaseRecord::to(topic).partition(0).timestamp(ms(offset));
            send::<[u8]>(&producer, record.payload(value.as_bytes()));
        }
        producer.flush(PATIENCE).unwrap();
    }

    /// To partition 0. `None` is a tombstone.
    pub fn produce_values(&self, topic: &str, values: &[Option<&str>]) {
        for value in values {
            let mut record = BaseRecord::to(topic).partition(0).key("key");
            record.payload = value.map(str::as_bytes);
            self.produce_record(record);
        }
    }

    pub fn produce_record<K: rdkafka::message::ToBytes + ?Sized>(
        &self,
        record: BaseRecord<K, [u8]>,
    ) {
        send(&self.producer, record);
        self.producer.flush(PATIENCE).unwrap();
    }

    /// The first `count` records of partition 0.
    pub fn read(&self, topic: &str, count: usize) -> Vec<OwnedMessage> {
        let consumer = self.consumer("reader");
        consumer.assign(&list(topic, 0..1, Offset::Beginning)).unwrap();
        (0..count)
            .map(|_| wait_for("a record", || Some(consumer.poll(TIMEOUT)?.ok()?.detach())))
            .collect()
    }

    pub fn end(&self, topic: &str, partition: i32) -> i64 {
        self.producer.client().fetch_watermarks(topic, partition, PATIENCE).unwrap().1
    }
}

pub fn list(topic: &str, partitions: Range<i32>, offset: Offset) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    partitions
        .for_each(|partition| list.add_partition(topic, partition).set_offset(offset).unwrap());
    list
}

/// Idempotent, so that each record's offset is its place in the order of sending.
pub fn producer(address: &str, settings: &[(&str, &str)]) -> BaseProducer {
    let mut client = ClientConfig::new();
    client
        .set("bootstrap.servers", address)
        .set("enable.idempotence", "true")
        .set("message.max.bytes", "10000000");
    for (property, value) in settings {
        client.set(*property, *value);
    }
    client.create().unwrap()
}

pub fn send<K: rdkafka::message::ToBytes + ?Sized>(
    producer: &BaseProducer,
    mut record: BaseRecord<K, [u8]>,
) {
    while let Err((error, returned)) = producer.send(record) {
        assert_eq!(error, KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull));
        record = returned;
        producer.poll(Duration::from_millis(10));
    }
}

pub fn produce_through(
    producer: &BaseProducer,
    topic: &str,
    partitions: Range<i32>,
    offsets: Range<i64>,
    mut value: impl FnMut(i64) -> String,
) {
    for partition in partitions {
        for offset in offsets.clone() {
            send::<[u8]>(
                producer,
                BaseRecord::to(topic).partition(partition).payload(value(offset).as_bytes()),
            );
        }
    }
    producer.flush(PATIENCE).unwrap();
}

/// A record of 20 kB that stays large when it is compressed, as requests are counted.
pub fn noisy_record() -> String {
    let noise = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(20_000));
    format!(r#"{{"TEXT":"{noise}"}}"#)
}
