//! `sinkd setup`, against the emulator. What Snowflake makes of the grants is not tested here.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::Rig;
use crate::support::emulator::Emulator;
use crate::support::kafka::Kafka;
use crate::support::sink::sinkd;

const TARGETS: [&str; 5] = [
    "RESORT_SALES",
    "RESORT_SALES_FDN_CLUSTERED",
    "RESORT_SALES_ICEBERG",
    "RESORT_SALES_ICEBERG_CLUSTERED",
    "RESORT_SALES_ICEBERG_CLUSTERED_16MB",
];
const METRICS: &str = "ELASTIC_K8S_METRICS";
const NAMES: &str = "database = 'SC_DB'\nschema = 'SC_SCHEMA'\nrole = 'INGEST'";

/// Settings for the emulator, with `names` added to `[snowflake]`.
fn config_for(emulator: &Emulator, names: &str) -> PathBuf {
    write_config(emulator.dir(), emulator.url(), names)
}

fn write_config(folder: &Path, url: &str, names: &str) -> PathBuf {
    let path = folder.join(format!("setup-{:08x}.toml", fastrand::u32(..)));
    let login = "account = 'org-account'\nuser = 'sinkd'\nprivate_key_file = 'rsa_key.p8'";
    std::fs::write(&path, format!("[snowflake]\nurl = '{url}'\n{login}\n{names}")).unwrap();
    path
}

fn setup(config: &Path, args: &str) -> Command {
    let mut command = sinkd();
    command.args(["setup", "--config"]).arg(config).args(args.split_whitespace());
    command
}

/// Returns standard output.
#[track_caller]
fn succeeds(config: &Path, args: &str) -> String {
    let output = setup(config, args).output().unwrap();
    assert!(output.status.success(), "{args}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Returns standard output.
#[track_caller]
fn fails(config: &Path, args: &str, code: i32, complaints: &[&str]) -> String {
    let output = setup(config, args).output().unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(code), "{args}: {error}");
    assert!(complaints.iter().all(|complaint| error.contains(complaint)), "{args}: {error}");
    String::from_utf8(output.stdout).unwrap()
}

fn tables(emulator: &Emulator) -> Vec<Value> {
    emulator.sql("SHOW TABLES IN ACCOUNT").into_iter().map(|row| row[1].clone()).collect()
}

fn count(emulator: &Emulator, rows: &str) -> Value {
    emulator.sql(&format!("SELECT COUNT(*) FROM {rows}"))[0][0].clone()
}

fn allowed(emulator: &Emulator) -> Value {
    emulator.sql("DESCRIBE NETWORK RULE ELASTIC_RAMP_INGRESS")[0].last().unwrap().clone()
}

fn sale(id: i64) -> String {
    let sale = json!({
        "TXID": format!("{id:032x}"), "RESORT": "Duskmere Peak", "CATEGORY": "MERCHANDISE",
        "ITEM": "Wool Beanie", "CUSTOMER_TYPE": "DAY_VISITOR", "PAYMENT_METHOD": "CASH",
        "QUANTITY": 2, "UNIT_PRICE": 32.5, "AMOUNT": 65.0, "SALE_TIME": "2026-01-15T10:00:00",
        "RUN_ID": "r", "WORKER_ID": 0,
    });
    // The last lacks every column that is NOT NULL.
    if id < 3 { sale.to_string() } else { "{}".into() }
}

#[test]
fn the_sink_writes_through_every_pipe_and_bad_rows_are_kept() {
    let mut rig = Rig::new(Kafka::mock());
    let (mut topics, mut routes) = (Vec::new(), Vec::new());
    let pipes = TARGETS.map(|table| format!("pipe = '{table}_PIPE'"));
    for target in pipes.iter().map(String::as_str).chain(["table = 'RESORT_SALES'"]) {
        let topic = rig.topic(1);
        rig.kafka.produce_with(&topic, 0..1, 0..4, sale);
        routes.push(format!("{{topics = ['{topic}'], {target}}}"));
        topics.push(topic);
    }
    rig.set("defaults.on_mismatch = 'send'");
    rig.set(&format!("route = [{}]", routes.join(", ")));
    succeeds(&rig.write_config(), "");

    let _sink = rig.start();
    topics.iter().for_each(|topic| rig.wait_for_commit(topic, 4));
    for table in TARGETS {
        let ways = if table == "RESORT_SALES" { 2 } else { 1 };
        let whole = format!("{table} WHERE AMOUNT = 65 AND RECORD_METADATA:offset::int < 3");
        assert_eq!(count(&rig.emulator, &whole), 3 * ways, "{table}");
        assert_eq!(count(&rig.emulator, &format!("ERROR_TABLE({table})")), ways, "{table}");
    }
    assert_eq!(rig.emulator.sql(&format!("DESCRIBE TABLE {METRICS}")).len(), 18);

    // Replacing a pipe would forget its channel.
    let channels = rig.emulator.channels();
    succeeds(&rig.write_config(), "");
    assert_eq!((channels.len(), rig.emulator.channels().len()), (6, 6));
}

#[test]
fn rows_stay_until_truncation_is_asked_for() {
    let emulator = Emulator::start(&[]);
    let config = config_for(&emulator, &format!("{NAMES}\nwarehouse = 'SC_WH'"));
    succeeds(&config, "--downstream");
    let all = || TARGETS.into_iter().chain([METRICS, "SALES"]);
    all().for_each(|table| emulator.edit(table, "INSERT INTO $T (RUN_ID) VALUES ('r')"));
    let counts = || all().map(|table| count(&emulator, table)).collect::<Vec<_>>();

    succeeds(&config, "--downstream --allow-ip 203.0.113.7 --attach-policy user");
    succeeds(&config, "--print --truncate");
    assert_eq!(counts(), [1; 7]);
    succeeds(&config, "--truncate --targets iceberg");
    assert_eq!(counts(), [1, 1, 0, 1, 1, 1, 1]);
    succeeds(&config, "--truncate");
    assert_eq!(counts(), [0, 0, 0, 0, 0, 1, 1]);
}

#[test]
fn a_table_that_was_there_gains_what_the_sink_needs() {
    let emulator = Emulator::start(&[]);
    emulator.sql("CREATE TABLE RESORT_SALES (TXID VARCHAR)");
    emulator.edit("RESORT_SALES", "INSERT INTO $T VALUES ('kept')");
    succeeds(&config_for(&emulator, NAMES), "--targets native");
    assert_eq!(tables(&emulator), [METRICS, "RESORT_SALES"]);
    let rows = emulator.sql("SELECT TXID, RECORD_METADATA FROM RESORT_SALES");
    assert_eq!(json!(rows), json!([["kept", null]]));
    assert_eq!(count(&emulator, "ERROR_TABLE(RESORT_SALES)"), 0);
}

#[test]
fn the_list_of_addresses_shrinks_only_on_request() {
    let mut emulator = Emulator::start(&[]);
    let config = config_for(&emulator, NAMES);
    let run = |args: &str| succeeds(&config, &format!("--targets native {args}"));
    fails(&config, "--targets native --attach-policy user", 1, &["--allow-ip"]);

    let first = run("--allow-ip 203.0.113.7 --allow-ip 198.51.100.0/24 --allow-ip 203.0.113.7/32");
    assert!(!first.contains("SET NETWORK_POLICY"), "{first}");
    assert!(run("--attach-policy user").contains(r#"ALTER USER "SINKD" SET NETWORK_POLICY"#));
    emulator.restart();

    run("--allow-ip 192.0.2.9");
    let script = run("--print --allow-ip 192.0.2.10 --attach-policy user");
    assert!(script.contains("\n-- ALTER USER") && !script.contains("\nALTER USER"), "{script}");
    emulator.sql(&script);
    assert_eq!(allowed(&emulator), "203.0.113.7,198.51.100.0/24,192.0.2.9");

    let last =
        run("--allow-ip 192.0.2.9 --replace-ips --attach-policy account --replace-account-policy");
    assert_eq!(allowed(&emulator), "192.0.2.9");
    assert!(
        last.contains("no longer lists 203.0.113.7") && last.contains("ALTER ACCOUNT"),
        "{last}"
    );
}

#[test]
fn a_policy_with_another_schemas_rule_is_not_attached() {
    let emulator = Emulator::start(&[]);
    succeeds(&config_for(&emulator, NAMES), "--targets native --allow-ip 203.0.113.7");
    let other = config_for(&emulator, &NAMES.replace("SC_SCHEMA", "OTHER"));
    let args = "--targets native --allow-ip 192.0.2.9 --attach-policy user";
    let done = fails(&other, args, 1, &[r#"ADD ALLOWED_NETWORK_RULE_LIST = ('"SC_DB"."OTHER"."#]);
    assert!(!done.contains("ALTER USER"), "{done}");
    assert_eq!(allowed(&emulator), "203.0.113.7");
}

#[test]
fn awkward_names_stay_names_whether_run_or_printed() {
    let names = r#"
        database = '''"it's a ""db"";--\"'''
        schema = '"SC_DB"'
        role = 'select'
        warehouse = '"/* $1"'
    "#;
    let args = "--downstream --truncate --allow-ip 203.0.113.7 --replace-ips --attach-policy user --user-name \"a@b\"";
    for prints in [false, true] {
        let emulator = Emulator::start(&[]);
        let config = config_for(&emulator, names);
        if prints {
            let script = succeeds(&config, &format!("{args} --print"));
            assert!(tables(&emulator).is_empty());
            assert!(script.contains(r#"GRANT ROLE "SELECT" TO USER "a@b";"#), "{script}");
            emulator.sql(&script);
        } else {
            succeeds(&config, args);
        }
        let found = emulator.sql("SHOW TABLES IN ACCOUNT");
        assert_eq!(found.len(), 7);
        assert!(found.iter().all(|row| row[2] == r#"it's a "db";--\"# && row[3] == "SC_DB"));
    }
}

#[test]
fn printing_needs_no_account_and_no_key() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("names.toml");
    for key in ["", "private_key = '${env:SINKD_TEST_NOT_SET}'", "private_key_file = 'absent'"] {
        std::fs::write(&config, format!("[snowflake]\nuser = 'u'\n{NAMES}\n{key}")).unwrap();
        assert!(succeeds(&config, "--print").contains(r#"GRANT ROLE "INGEST" TO USER "U";"#));
    }
}

#[test]
fn a_failure_names_the_statement_and_the_fix() {
    let emulator = Emulator::start(&[]);
    let config = config_for(&emulator, NAMES);
    emulator.fault(json!({"on": "sql", "do": "status", "status": 422, "table": TARGETS[2]}));
    let statement =
        r#"CREATE ICEBERG TABLE IF NOT EXISTS "SC_DB"."SC_SCHEMA".RESORT_SALES_ICEBERG"#;
    fails(&config, "", 1, &[statement, "role ACCOUNTADMIN", "--targets native,native-clustered"]);
    assert_eq!(tables(&emulator), [METRICS, TARGETS[0], TARGETS[1]]);

    emulator.fault(json!({"on": "sql", "do": "lose_reply", "times": 1}));
    succeeds(&config, "--targets native,native-clustered");
    assert_eq!(emulator.stats()["faults"]["lose_reply"], 1);
}

#[test]
fn an_administrator_can_run_it_for_another_user() {
    let (emulator, stranger) = (Emulator::start(&[]), Emulator::start(&[]));
    let config = write_config(stranger.dir(), emulator.url(), NAMES);
    fails(&config, "", 1, &["401", "ORG-ACCOUNT.SINKD", "--admin-key-file"]);

    let key = emulator.key_file();
    let admin = format!("--admin-user ada --admin-key-file {} --admin-role dba", key.display());
    assert!(succeeds(&config, &admin).contains(r#"GRANT ROLE "INGEST" TO USER "SINKD""#));
    emulator.fault(json!({"on": "sql", "do": "status", "status": 422}));
    fails(&config, &admin, 1, &["ORG-ACCOUNT.ADA", "role DBA"]);
}

#[test]
fn a_closed_output_stops_nothing() {
    let emulator = Emulator::start(&[]);
    let config = config_for(&emulator, NAMES);
    for args in ["--print", ""] {
        let (_, writer) = std::io::pipe().unwrap();
        let status = setup(&config, args).stdout(Stdio::from(writer)).status().unwrap();
        assert!(status.success(), "{args}");
    }
    assert_eq!(tables(&emulator).len(), 6);
}

#[test]
fn mistakes_are_refused_before_anything_is_sent() {
    let emulator = Emulator::start(&[]);
    let with_warehouse = format!("{NAMES}\nwarehouse = 'W'");
    for (names, args, complaint) in [
        (NAMES, "--attach-policy account", "--replace-account-policy"),
        (NAMES, "--attach-policy account --print", "--replace-account-policy"),
        (NAMES, "--attach-policy user --replace-account-policy", "only goes with"),
        (NAMES, "--replace-ips", "--allow-ip"),
        (NAMES, "--allow-ip 203.0.113.7')", "IPv4"),
        (NAMES, "--allow-ip 2001:db8::1", "IPv4"),
        (NAMES, "--allow-ip 203.0.113.0/33", "IPv4"),
        (NAMES, "--allow-ip 203.0.113.7/2", "192.0.0.0/2"),
        (NAMES, "--allow-ip 0.0.0.0/0", "every address"),
        (NAMES, "--targets icberg", "iceberg-clustered-16mb"),
        (NAMES, "--downstream", "snowflake.warehouse"),
        (NAMES, "--admin-user ada", "--admin-key-file"),
        (NAMES, "--admin-user ada --admin-key-file=-----BEGIN", "not the key"),
        (&with_warehouse, "--downstream --targets iceberg", "add native"),
        (&NAMES.replace("INGEST", "public"), "", "--admin-role"),
        (&NAMES.replace("role", "roll"), "--print", "roll"),
        (&format!("{NAMES}\n[lake]\nurl = 'file:///lake'"), "", "add --print"),
        ("database = 'D'", "--print", "snowflake.schema"),
    ] {
        assert_eq!(fails(&config_for(&emulator, names), args, 2, &[complaint]), "");
    }
    assert!(tables(&emulator).is_empty());
}

#[test]
fn the_emulator_is_strict_about_setups_statements() {
    let emulator = Emulator::start(&["--table", "T"]);
    for (statement, complaint) in [
        ("GRANT OPERATE ON TABLE T TO ROLE R", "such privileges"),
        ("GRANT SELECT, FLY ON TABLE T TO ROLE R", "a privilege"),
        ("GRANT SELECT ON TABLE NOPE TO ROLE R", "does not exist"),
        ("GRANT OPERATE ON PIPE NOPE TO ROLE R", "does not exist"),
        ("CREATE ROLE R AND MORE", "expected the end"),
        ("CREATE ICEBERG TABLE I (A VARIANT)", "ICEBERG_VERSION = 3"),
        ("CREATE ICEBERG TABLE I (A VARCHAR(9))", "no length"),
        ("CREATE ICEBERG TABLE I (A INT) ROW_TIMESTAMP = TRUE", "cannot have"),
        ("CREATE ICEBERG TABLE I (A INT) TARGET_FILE_SIZE = '5MB'", "'16MB'"),
        ("CREATE STREAM S ON TABLE NOPE APPEND_ONLY = TRUE", "does not exist"),
        ("CREATE OR REPLACE VIEW V AS SELECT (1", "expected `)`"),
        ("CREATE NETWORK RULE N TYPE = IPV4 VALUE_LIST = ('host')", "no IPv4"),
        ("CREATE NETWORK POLICY P ALLOWED_NETWORK_RULE_LIST = ('NOPE')", "does not exist"),
        ("ALTER USER U SET NETWORK_POLICY = NOPE", "does not exist"),
        ("ALTER TABLE T ADD COLUMN RECORD_METADATA VARIANT", "duplicate column"),
        ("TRUNCATE TABLE NOPE", "does not exist"),
    ] {
        let message = emulator.try_sql(statement).unwrap_err();
        assert!(message.contains(complaint), "{statement}: {message}");
    }
}
