//! `destination = "lake"`, on a folder and on MinIO.

mod clouds;
mod dated;
pub mod parquet;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::offsets::{BAD, GOOD, deliver, run};
use crate::support::census::{Census, Faults, lake_files, rows_in};
use crate::support::kafka::Kafka;
use crate::support::process::printed;
use crate::support::s3::{KEY_ID, S3, SECRET, tool};
use crate::support::sink::{Sink, sinkd};
use crate::support::{Rig, wait_eq, wait_until};

/// A pipeline of one topic, and that topic's folder.
fn lake(kafka: Kafka, partitions: i32) -> (Rig, String, PathBuf) {
    let mut rig = Rig::new(kafka);
    let topic = rig.topic(partitions);
    let folder = rig.lake().join(&topic);
    (rig, topic, folder)
}

#[track_caller]
fn expect_once(folder: &Path, partitions: usize, offsets: impl Iterator<Item = i64> + Clone) {
    assert_eq!(Census::of_files(folder).against(partitions, offsets), Faults::default());
}

fn starts(folder: &Path) -> Vec<i64> {
    let start = |path: &PathBuf| {
        let (_, rest) = path.to_str().unwrap().rsplit_once('-').unwrap();
        rest.trim_end_matches(".ndjson.zst").parse().unwrap()
    };
    lake_files(folder).iter().map(start).collect()
}

fn wait_until_read(sink: &Sink, topic: &str, end: i64) {
    wait_eq(json!(end), || sink.partition(topic, 0)["offsets"]["read"].take());
}

/// Rows that zstd can't shrink by more than half.
fn produce_noise(rig: &Rig, topic: &str, partitions: Range<i32>, offsets: Range<i64>) {
    rig.kafka.produce_with(topic, partitions, offsets, |offset| {
        let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(2000).collect();
        format!(r#"{{"N":{offset},"NOISE":"{noise}"}}"#)
    });
}

#[test]
fn an_open_file_counts_as_buffered_is_not_committed_and_rolls_at_a_stop() {
    let (mut rig, topic, folder) = lake(Kafka::any(), 1);
    rig.set("lake.file_time = '1h'").kafka.produce(&topic, 0..1, 0..50);
    let sink = rig.start();
    wait_eq(json!("lake.file_time"), || sink.status()["diagnosis"]["setting"].take());
    assert_eq!(sink.status()["diagnosis"]["cause"], "buffering");
    wait_eq(Some(50), || sink.metric("sinkd_lag_records", &["\"buffered\""]));
    assert_eq!(sink.metric("sinkd_flush_time_seconds", &[]), Some(3600));
    assert_eq!((sink.get("/readyz").0, rig.commits(&topic)), (200, vec![0]));
    assert!(starts(&folder).is_empty());

    sink.stop();
    assert_eq!((rig.commits(&topic), starts(&folder)), (vec![50], vec![0]));
    expect_once(&folder, 1, 0..50);
}

#[test]
fn files_have_the_rows_that_streaming_sends() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.set("defaults.layout = 'variant'").topic(1);
    rig.kafka.produce_values(&topic, &[Some("{\n\"a\": [1, \"é\"]}"), None]);
    deliver(&rig, &topic, 2);
    let streamed = rig.emulator.sql(&format!(
        "SELECT json(RECORD_CONTENT) || '', json(RECORD_METADATA) || '' FROM {topic}"
    ));

    let folder = rig.set(&format!("kafka.group = '{topic}-lake'")).lake();
    let _sink = rig.start();
    let filed = || Vec::from_iter(lake_files(&folder).iter().flat_map(|path| rows_in(path)));
    wait_eq(2, || filed().len());
    for (mut filed, streamed) in filed().into_iter().zip(streamed) {
        let parse = |cell: &Value| serde_json::from_str(cell.as_str().unwrap_or("null")).unwrap();
        let [content, metadata]: [Value; 2] = [parse(&streamed[0]), parse(&streamed[1])];
        let pushed = "SnowflakeConnectorPushTime";
        filed["RECORD_METADATA"][pushed] = metadata[pushed].clone();
        assert_eq!((&filed["RECORD_CONTENT"], &filed["RECORD_METADATA"]), (&content, &metadata));
    }
}

#[test]
fn files_roll_by_size_and_early_for_memory() {
    let (mut rig, topic, folder) = lake(Kafka::any(), 4);
    rig.set("lake.file_time = '1h'\nlake.file_size = '200KB'\nbuffer.size = '50KB'");
    produce_noise(&rig, &topic, 0..4, 0..400);
    let sink = rig.start();
    wait_eq(Some(8), || sink.metric("sinkd_lake_files_total", &["size"]));
    wait_eq(Some(1600), || sink.metric("sinkd_offset", &["\"read\""]));
    sink.stop();
    let full = lake_files(&folder).into_iter().map(|path| fs::metadata(path).unwrap().len());
    assert_eq!(full.filter(|bytes| (200_000..250_000).contains(bytes)).count(), 8);

    rig.set("lake.file_size =\nbuffer.memory = '16MiB'");
    produce_noise(&rig, &topic, 0..4, 400..1800);
    let sink = rig.start();
    sink.wait_for_log("Raise buffer.memory for larger files");
    wait_until("the diagnosis", || sink.get("/status").1.contains("Lake files roll early"));
    assert!(sink.metric("sinkd_lake_files_total", &["memory"]) > Some(0));
    wait_eq(Some(7200), || sink.metric("sinkd_offset", &["\"read\""]));
    sink.stop();
    expect_once(&folder, 4, 0..1800);
}

#[test]
fn after_a_crash_or_the_loss_of_the_offsets_it_resumes_where_the_files_end() {
    let (mut rig, topic, folder) = lake(Kafka::any(), 1);
    rig.set("kafka.commit_interval = '1h'").kafka.produce(&topic, 0..1, 0..30);
    let sink = rig.start();
    wait_eq(json!(30), || sink.partition(&topic, 0)["offsets"]["durable"].take());
    drop(sink);
    assert_eq!(rig.commits(&topic), [0]);
    run(&rig, "offsets show").expect(0, "the files' last offset is ahead");

    rig.set("kafka.commit_interval = '100ms'").kafka.produce(&topic, 0..1, 30..60);
    deliver(&rig, &topic, 60);
    run(&rig, "offsets reset --to 5").expect(1, "the lake's files override this rewind");
    run(&rig, "offsets replay --from 0 --to 9").expect(2, "would put records in a second file");

    rig.set(&format!("kafka.group = '{topic}-new'\nkafka.start = 'latest'"));
    rig.kafka.produce(&topic, 0..1, 60..90);
    let sink = rig.start();
    wait_eq(json!(90), || sink.partition(&topic, 0)["offsets"]["committed"].take());
    expect_once(&folder, 1, 0..90);
}

/// Two groups stand in for an owner and a writer that does not know that it was evicted.
#[test]
fn a_zombie_loses_the_race_for_a_name_even_after_offsets_were_passed_over() {
    for passed_over in [0, 5] {
        let (mut rig, topic, folder) = lake(Kafka::any(), 1);
        rig.set(&format!("lake.file_time = '1h'\nkafka.group = '{topic}-zombie'"));
        rig.kafka.produce(&topic, 0..1, 0..10);
        let mut zombie = rig.start();
        wait_until_read(&zombie, &topic, 10);
        zombie.signal(libc::SIGSTOP);

        rig.set("lake.file_time = '200ms'\nkafka.group =");
        rig.kafka.commit(&rig.group(), &topic, passed_over);
        rig.kafka.produce(&topic, 0..1, 10..20);
        deliver(&rig, &topic, 20);
        rig.kafka.produce(&topic, 0..1, 20..25);

        zombie.signal(libc::SIGTERM);
        zombie.signal(libc::SIGCONT);
        zombie.wait_for_exit();
        deliver(&rig, &topic, 25);
        expect_once(&folder, 1, passed_over..25);
    }
}

#[test]
fn a_bad_record_rolls_the_file_before_it_and_skipped_ones_leave_no_gap() {
    let (mut rig, topic, folder) = lake(Kafka::any(), 1);
    rig.set("lake.file_time = '1h'").kafka.produce_values(&topic, &[GOOD, BAD, BAD]);
    let sink = rig.start();
    assert!(sink.wait_for_hold(&topic).contains("bad record at offset 1"));
    rig.wait_for_commit(&topic, 1);
    sink.stop();

    let sink = rig.set("errors.tolerance = 'all'").start();
    wait_eq(Some(3), || sink.partition(&topic, 0)["offsets"]["read"].as_i64());
    sink.stop();
    rig.set("lake.file_time = '200ms'").kafka.produce(&topic, 0..1, 3..4);
    deliver(&rig, &topic, 4);
    assert_eq!(starts(&folder), [0, 1, 3]);
    expect_once(&folder, 1, [0, 3].into_iter());
}

#[test]
fn check_warns_of_files_without_offsets_and_names_enough_memory() {
    let (mut rig, topic, _) = lake(Kafka::any(), 1);
    rig.kafka.produce(&topic, 0..1, 0..10);
    deliver(&rig, &topic, 10);
    rig.topic(11);
    run(rig.set("buffer.memory = '128MiB'"), "check").expect(0, r#""192MiB" would be enough"#);
    let (_, output) = rig.set("buffer.memory =").check();
    assert!(!output.contains("roll early") && !output.contains("no offset"), "{output}");
    run(rig.set("kafka.group = 'other'"), "check").expect(0, "has files but no offset");
}

#[test]
#[ignore = "needs MinIO"]
fn a_store_behind_a_private_ca_takes_files_once_that_is_named() {
    let (mut rig, topic, _) = lake(Kafka::any(), 1);
    let (s3, ca) = S3::start_with_tls();
    rig.set(&s3.settings().replace("https://", "http://"));
    run(&rig, "check").expect(1, "begin it with https://");
    let (code, output) = rig.set(&s3.settings()).check();
    assert!(code == Some(1) && output.contains("give the store's CA in lake.ca_file"), "{output}");
    assert_eq!(output.matches("UnknownIssuer").count(), 1, "{output}");

    let mut check = sinkd();
    check.env("AWS_CA_BUNDLE", &ca).args(["check", "--config"]).arg(rig.write_config());
    let (code, output) = printed(&check.output().unwrap());
    assert_eq!(code, Some(0), "{output}");

    rig.set(&format!("lake.ca_file = {ca:?}")).kafka.produce(&topic, 0..1, 0..10);
    deliver(&rig, &topic, 10);
    expect_once(&s3.download(), 1, 0..10);
}

#[test]
fn verify_reads_the_files_and_a_damaged_one_holds_its_partition() {
    let (rig, topic, folder) = lake(Kafka::any(), 1);
    for end in [10, 20, 30] {
        rig.kafka.produce(&topic, 0..1, end - 10..end);
        deliver(&rig, &topic, end);
    }
    run(&rig, "check").expect(0, "files for 1 of 1 partition");
    run(&rig, "verify").expect(0, "None of the 30 records");

    let [first, second, last] = lake_files(&folder).try_into().unwrap();
    fs::copy(&first, &second).unwrap();
    let found =
        run(&rig, "verify --json").expect(1, "there is no file for 10 records").partitions(1);
    assert_eq!(found[0]["missing"]["ranges"], json!([[10, 19]]));
    assert_eq!(found[0]["duplicated"]["ranges"], json!([[0, 9]]));

    let whole = fs::read(&last).unwrap();
    fs::write(&last, &whole[..whole.len() / 2]).unwrap();
    run(&rig, "check").expect(1, "is damaged");
    let sink = rig.start();
    assert!(sink.wait_for_hold(&topic).contains("is damaged"));
    fs::write(&last, whole).unwrap();
    rig.kafka.produce(&topic, 0..1, 30..31);
    rig.wait_for_commit(&topic, 31);
}

#[test]
#[ignore = "needs Apache Kafka"]
fn an_offset_past_the_files_holds_until_their_records_are_rewritten_or_given_up() {
    let (rig, topic, folder) = lake(Kafka::real(), 1);
    for (end, reset) in [(10, None), (20, Some("--to 10")), (30, Some("--to 30 --discard"))] {
        rig.kafka.produce(&topic, 0..1, end - 10..end);
        deliver(&rig, &topic, end);
        let Some(reset) = reset else { continue };
        fs::remove_file(lake_files(&folder).pop().unwrap()).unwrap();
        run(&rig, "check").expect(1, reset);
        let sink = rig.start();
        assert!(sink.wait_for_hold(&topic).contains(reset));
        sink.stop();
        run(&rig, &format!("offsets reset --to {end}")).expect(2, "Add --discard");
        run(&rig, &format!("offsets reset {reset}")).expect(0, "Committed");
        deliver(&rig, &topic, end);
    }
    rig.kafka.produce(&topic, 0..1, 30..40);
    deliver(&rig, &topic, 40);
    assert_eq!(starts(&folder), [0, 10, 20, 30]);
    expect_once(&folder, 1, (0..20).chain(30..40));
}

#[test]
#[ignore = "needs Apache Kafka"]
fn a_recreated_topic_is_held_until_its_generation_is_raised() {
    let (mut rig, topic, folder) = lake(Kafka::real(), 1);
    rig.kafka.produce(&topic, 0..1, 0..10);
    deliver(&rig, &topic, 10);
    rig.kafka.delete_topic(&topic);
    rig.kafka.create_topic(&topic, 1, &[]);
    rig.kafka.produce(&topic, 0..1, 0..15);
    let sink = rig.start();
    assert!(sink.wait_for_hold(&topic).contains("set generation = 1"));
    sink.stop();

    deliver(rig.set("defaults.generation = 1"), &topic, 15);
    expect_once(&folder.join("0"), 1, 0..10);
    expect_once(&folder.join("0g1"), 1, 0..15);
}

#[test]
#[ignore = "needs MinIO and DuckDB"]
fn duckdb_finds_each_record_once_in_s3_after_an_outage_and_a_crash() {
    let ((mut rig, topic, _), mut s3) = (lake(Kafka::any(), 2), S3::start());
    rig.set(&s3.settings()).set("buffer.count = 7\ndefaults.tombstones = 'skip'");
    rig.kafka.produce(&topic, 0..2, 0..100);
    let sink = rig.start();
    rig.wait_for_commit(&topic, 100);

    s3.kill();
    rig.kafka.produce(&topic, 0..2, 100..200);
    wait_eq(json!("destination_down"), || sink.status()["diagnosis"]["cause"].take());
    assert_eq!(sink.status()["diagnosis"]["summary"], "Calls to the lake are failing.");
    assert_eq!((sink.get("/healthz").0, rig.commits(&topic)), (200, vec![100, 100]));
    s3.restart();
    drop(sink);
    deliver(&rig, &topic, 200);
    // A file with no rows.
    rig.kafka.produce_values(&topic, &[None]);
    let _sink = rig.start();
    wait_eq(vec![201, 200], || rig.commits(&topic));
    run(&rig, "verify").expect(0, "None of the 401 records");

    let query = format!(
        "SET autoinstall_known_extensions = false;
         SELECT RECORD_METADATA.partition, RECORD_METADATA.offset, N
         FROM read_ndjson('{}/{topic}/**/*.ndjson.zst') ORDER BY 1, 2",
        s3.download().display()
    );
    let script =
        "import duckdb, sys\nfor row in duckdb.sql(sys.argv[1]).fetchall(): print(*row, sep=',')";
    let read = tool("duckdb", "python").args(["-c", script, &query]).output().unwrap();
    let expected = (0..400).map(|at| format!("{},{1},{1}\n", at / 200, at % 200));
    assert_eq!(str::from_utf8(&read.stdout).unwrap(), expected.collect::<String>(), "{read:?}");
}

#[test]
#[ignore = "needs MinIO"]
fn s3s_refusals_are_explained_and_aws_credentials_work() {
    let ((mut rig, topic, _), s3) = (lake(Kafka::any(), 1), S3::start());
    rig.set(&s3.settings()).kafka.produce(&topic, 0..1, 0..5);
    run(rig.set("lake.url = 's3://absent'"), "check").expect(1, "that the bucket exists");

    rig.set(&s3.settings()).set("lake.secret_access_key = 'hunter2'");
    let sink = rig.start();
    assert!(sink.wait_for_hold(&topic).contains("403, SignatureDoesNotMatch"));
    assert_eq!(sink.get("/readyz").0, 503);
    assert!(!sink.log().contains("hunter2"));
    sink.stop();

    rig.set("lake.access_key_id =\nlake.secret_access_key =");
    let mut command = sinkd();
    command.envs([("AWS_ACCESS_KEY_ID", KEY_ID), ("AWS_SECRET_ACCESS_KEY", SECRET)]);
    command.env("AWS_EC2_METADATA_DISABLED", "true").env_remove("AWS_SESSION_TOKEN");
    let _sink = Sink::start_as(command, &rig.write_config());
    rig.wait_for_commit(&topic, 5);
    expect_once(&s3.download(), 1, 0..5);
}
