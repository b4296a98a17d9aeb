//! `sinkd loadgen --to snowflake` and `sinkd check --pipe-name`, against the emulator.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::Run;
use crate::support::emulator::Emulator;
use crate::support::process::printed;
use crate::support::sink::sinkd;
use crate::support::wait_until;

/// An emulator with the default pipe, and settings that have nothing but `[snowflake]`.
struct Account {
    emulator: Emulator,
}

impl Account {
    fn new(more_of_snowflake: &str) -> Self {
        let account = Self { emulator: Emulator::start(&[]) };
        account
            .emulator
            .sql("CREATE TABLE SALES (TXID VARCHAR NOT NULL, WORKER_ID INTEGER, RUN_ID VARCHAR)");
        account.create_pipe("RESORT_SALES_PIPE");
        account.configure(more_of_snowflake);
        account
    }

    fn create_pipe(&self, name: &str) {
        self.emulator.sql(&format!(
            "CREATE PIPE {name} AS COPY INTO SALES FROM TABLE(DATA_SOURCE(TYPE => 'STREAMING')) \
             MATCH_BY_COLUMN_NAME = CASE_SENSITIVE"
        ));
    }

    fn configure(&self, more: &str) {
        let url = self.emulator.url();
        let settings = format!(
            "[snowflake]\naccount = 'emulator'\nurl = '{url}'\nuser = 'U'\ndatabase = 'SC_DB'\n\
             schema = 'SC_SCHEMA'\nprivate_key_file = 'rsa_key.p8'\n{more}"
        );
        self.write("sink.toml", &settings);
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.emulator.dir().join(name), text).unwrap();
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = sinkd();
        command.current_dir(self.emulator.dir()).env_remove("JOB_COMPLETION_INDEX");
        command.args(arguments.split_whitespace()).args(["--config", "sink.toml"]);
        command
    }

    fn start(&self, arguments: &str) -> Run {
        let arguments = format!("loadgen --to snowflake --interval-seconds 1 {arguments}");
        Run::spawn(self.emulator.dir(), &mut self.command(&arguments))
    }

    /// Expects this exit code, and returns all that was printed.
    #[track_caller]
    fn output(&self, arguments: &str, code: i32) -> String {
        let (ended, printed) = printed(&self.command(arguments).output().unwrap());
        assert_eq!(ended, Some(code), "{printed}");
        printed
    }

    fn stat(&self, name: &str) -> u64 {
        self.emulator.stats()[name].as_u64().unwrap()
    }

    /// In order, with any duplicates.
    fn ids(&self, worker: u64) -> Vec<u64> {
        let query = format!("SELECT TXID FROM SALES WHERE WORKER_ID = {worker} ORDER BY 1");
        let id = |row: &Vec<Value>| u64::from_str_radix(row[0].as_str().unwrap(), 16).unwrap();
        self.emulator.sql(&query).iter().map(id).collect()
    }
}

fn count(summary: &Value, field: &str) -> u64 {
    summary[field].as_u64().unwrap()
}

fn counted_ids(summary: &Value) -> Vec<u64> {
    (0..count(summary, "rows")).map(|row| (count(summary, "worker_id") << 32) + row).collect()
}

#[test]
fn workers_write_each_id_once_and_report_what_the_service_saw() {
    let account = Account::new("max_request_size = '4KB'");
    account.create_pipe(r#""a/b?""#);
    let shared = r#"--workers 2 --target-bps 200KB --duration-seconds 2 --run-id é"\"#;
    let second = format!(r#"{shared} --worker-id 1 --pipe-name "a/b?""#);
    let mut runs = [account.start(shared), account.start(&second)];
    let summaries = runs.each_mut().map(|run| run.summary(0));
    for (worker, summary) in (0..).zip(&summaries) {
        assert_eq!(account.ids(worker), counted_ids(summary));
        // A busy machine can make it late, but nothing can make it early.
        assert!((1..200_500).contains(&count(summary, "bytes")), "{summary}");
        assert!(summary["ack_ms_max"].as_f64() >= summary["ack_ms_mean"].as_f64(), "{summary}");
        assert_eq!(
            (&summary["to"], &summary["real_snowflake"]),
            (&json!("snowflake"), &json!(false))
        );
    }
    assert_eq!(summaries[1]["target"], r#"SC_DB.SC_SCHEMA."a/b?""#);
    assert!(runs[0].log().contains("these figures say nothing about Snowflake"));
    assert_eq!(account.emulator.sql("SELECT DISTINCT RUN_ID FROM SALES"), [[r#"é"\"#]]);

    let sum = |field| summaries.iter().map(|summary| count(summary, field)).sum::<u64>();
    assert_eq!(
        ["requests", "raw_bytes", "wire_bytes", "refused"].map(|name| account.stat(name)),
        [sum("batches"), sum("bytes") + sum("rows"), sum("compressed_bytes"), 0]
    );
    assert!(account.stat("max_raw_bytes") <= 4000);
    assert_eq!(runs[0].sum("batches"), count(&summaries[0], "batches"));
}

#[test]
fn a_row_that_is_split_off_or_retried_counts_once() {
    let account = Account::new("");
    account.emulator.fault(json!({"do": "status", "status": 429, "times": 2}));
    account.emulator.fault(json!({"do": "drop", "times": 1}));
    let mut run = account.start("--target-bps 500KB");
    run.wait_for_rows(1);
    account.emulator.fault(json!({"do": "status", "status": 413, "times": 1}));
    wait_until("the 413", || account.emulator.stats()["faults"]["413"] == 1);
    account.emulator.fault(json!({"do": "lose_reply", "times": 1}));
    wait_until("the lost reply", || account.emulator.stats()["faults"]["lose_reply"] == 1);
    let summary = run.signal(libc::SIGINT).summary(0);
    assert!(count(&summary, "retries") >= 5 && summary["errors"] == 0, "{summary}");

    // The rows of the lost reply are in the table twice.
    let mut ids = account.ids(0);
    assert!(ids.len() as u64 > count(&summary, "rows"));
    ids.dedup();
    assert_eq!(ids, counted_ids(&summary));
}

#[test]
fn a_stalled_service_stops_the_intake_and_a_signal_waits_for_its_answers() {
    let account = Account::new("max_request_size = '10KB'");
    account.emulator.fault(json!({"do": "hold"}));
    let mut run = account.start("--target-bps 1GB");
    run.wait_for_log("not acknowledged fast enough");
    wait_until("a held request", || account.stat("held") > 0);
    assert_eq!(run.sum("rows"), 0);
    run.signal(libc::SIGTERM);
    account.emulator.clear_faults();
    let summary = run.summary(0);
    assert_eq!((&summary["errors"], &summary["on_target"]), (&json!(0), &json!(false)));
    assert_eq!(account.ids(0), counted_ids(&summary));
}

#[test]
fn rows_that_are_never_acknowledged_are_errors_and_are_bounded() {
    let account = Account::new("max_request_size = '10KB'\nrequest_timeout = '2s'");
    account.emulator.fault(json!({"do": "status", "status": 503}));
    let mut run = account.start("--duration-seconds 1");
    let summary = run.summary(1);
    assert_eq!(["rows", "bytes", "batches"].map(|field| count(&summary, field)), [0; 3]);
    // Four requests in flight and three buffers, of rows over 250 bytes.
    assert!((1..=7 * 10_000 / 250).contains(&count(&summary, "errors")), "{summary}");
    assert!(run.log().contains("503") && run.log().contains("rows sent was acknowledged"));
}

#[test]
fn a_passing_refusal_costs_its_rows_and_a_dropped_pipe_ends_the_run() {
    let account = Account::new("");
    account.emulator.fault(json!({"do": "status", "status": 409, "times": 1}));
    let mut run = account.start("--target-bps 50KB");
    run.wait_for_log("refused rows");
    run.wait_for_rows(1);
    account.emulator.sql("DROP PIPE RESORT_SALES_PIPE");
    let (summary, ids) = (run.summary(1), account.ids(0));
    assert!(run.log().contains("cannot write to pipe SC_DB.SC_SCHEMA.RESORT_SALES_PIPE"));
    assert_eq!(ids.len() as u64, count(&summary, "rows"));
    assert!(ids.is_sorted_by(|a, b| a < b) && count(&summary, "errors") >= 2, "{summary}");
}

#[test]
fn sample_records_go_round_and_those_rejected_after_the_200_are_reported() {
    let account = Account::new("");
    account.write("mine", "\u{feff}{\"TXID\": \"a\"}\r\n\r\n{\"TXID\":null}\n{\"TXID\":\"é\\n\"}");
    let mut run = account.start("--sample mine --target-bps 1000");
    run.wait_for_rows(3);
    let rows = count(&run.signal(libc::SIGTERM).summary(0), "rows");
    assert_eq!(
        account.emulator.sql("SELECT TXID, COUNT(*) FROM SALES GROUP BY 1 ORDER BY 1"),
        [[json!("a"), json!(rows.div_ceil(3))], [json!("é\n"), json!(rows / 3)]]
    );
    assert!(run.log().contains("after acknowledging them"));

    account.write("unfit", "{}");
    let summary = account.start("--sample unfit --target-bps 100 --duration-seconds 1").summary(1);
    assert!(count(&summary, "rows") > 0 && summary["rejected"] == summary["rows"], "{summary}");
}

#[test]
fn it_waits_for_a_login_but_not_for_ever() {
    let account = Account::new("");
    account.emulator.fault(json!({"on": "token", "do": "status", "status": 401}));
    let [mut stopped, mut run] = [(); 2].map(|()| account.start("--target-bps 10KB"));
    stopped.wait_for_log("waiting: cannot log in");
    run.wait_for_log("waiting: cannot log in");
    assert_eq!(stopped.signal(libc::SIGTERM).summary(0)["rows"], 0);

    account.configure("request_timeout = '1s'");
    assert!(account.output("loadgen --to snowflake", 1).contains("gave up on pipe"));
    let printed = account.output("check --pipe-name RESORT_SALES_PIPE", 1);
    assert!(printed.contains("FAIL  cannot log in") && printed.contains("not tried"), "{printed}");

    account.emulator.clear_faults();
    run.wait_for_rows(1);
    let summary = run.signal(libc::SIGTERM).summary(0);
    assert_eq!(account.ids(0), counted_ids(&summary));
}

#[test]
fn the_preflight_finds_a_pipe_or_says_what_it_needs_and_writes_nothing() {
    let account = Account::new("");
    let printed = account.output("check --pipe-name resort_sales_pipe", 0);
    assert!(printed.contains("ok    pipe SC_DB.SC_SCHEMA.RESORT_SALES_PIPE exists"), "{printed}");
    assert!(printed.contains("is not Snowflake's address"), "{printed}");
    for command in ["check", "loadgen --to snowflake"] {
        let printed = account.output(&format!("{command} --pipe-name missing"), 1);
        assert!(
            printed.contains("SC_DB.SC_SCHEMA.MISSING") && printed.contains("sinkd setup"),
            "{printed}"
        );
        assert!(account.output(&format!("{command} --pipe-name a.b"), 2).contains("--pipe-name: "));
    }
    assert_eq!(["requests", "opens", "refused"].map(|name| account.stat(name)), [0; 3]);
}

#[test]
fn bad_usage_exits_2_before_any_row_is_sent() {
    let account = Account::new("max_request_size = 1000");
    let record = |bytes: usize| format!(r#"{{"TXID":"hunter2{}"}}"#, "x".repeat(bytes - 18));
    account.write("list", "{}\n[\"hunter2\"]");
    account.write("broken", "{\"hunter2\":\r1}");
    account.write("large", &format!("{}\n{}", record(999), record(1000)));
    for (arguments, expected) in [
        ("--sample list", "line 2 of list is not a JSON object"),
        ("--sample broken", "line 1 of broken has a carriage return"),
        ("--sample large", "line 2 of large has 1000 bytes"),
        (&format!("--run-id {}", "r".repeat(1000)), "shorten --run-id"),
        ("--skew 0.5", "--skew is only for --to kafka"),
        ("--topic t", "--topic is only for --to kafka"),
    ] {
        let printed = account.output(&format!("loadgen --to snowflake {arguments}"), 2);
        assert!(printed.contains(expected) && !printed.contains("hunter2"), "{printed}");
    }
    assert_eq!(account.stat("requests"), 0);

    account.write("largest", &record(999));
    let summary = account.start("--sample largest --target-bps 1 --duration-seconds 1").summary(0);
    assert_eq!((count(&summary, "rows"), account.stat("max_raw_bytes")), (1, 1000));
}
