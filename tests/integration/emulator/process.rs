//! Starting, stopping and restarting.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;

use super::client::{Rig, row, send, wait_until};

fn command(data: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sinkd"));
    command.args(["emulator", "--listen", "127.0.0.1:0", "--data"]).arg(data);
    command
}

#[track_caller]
fn assert_fails(command: &mut Command, complaint: &str) {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && stderr.contains(complaint), "{stderr}");
}

#[test]
fn committed_work_survives_a_kill_and_the_rest_must_be_sent_again() {
    let mut rig = Rig::start(&["--tls", "--commit-delay", "0s"]);
    rig.emulator.sql(
        "CREATE PIPE P AS COPY INTO T FROM TABLE(DATA_SOURCE(TYPE => 'STREAMING')) MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE",
    );
    let idle = rig.open("IDLE").next_token();
    let next = rig.append("BUSY", &rig.open("BUSY").next_token(), 1).next_token();
    rig.wait_for_commit("BUSY", 1);
    rig.emulator.fault(json!({"on": "commit", "do": "hold"}));
    let next = rig.append("BUSY", &next, 2).next_token();
    rig.insert("T", &[r#"{"id":10}"#, "bad"]).ok();

    rig.emulator.kill();
    rig.emulator.restart();
    rig.insert("T", &["{}"]).refused(401, "expired");
    rig.sign_in();

    assert_eq!(rig.ids(), [1, 10]);
    assert_eq!(rig.status("ELASTIC")["rows_error_count"], 1);
    assert_eq!(rig.status("IDLE")["channel_status_code"], "SUCCESS");
    assert_eq!(rig.status("BUSY")["channel_status_code"], "ERR_CHANNEL_MUST_BE_REOPENED");
    rig.append("IDLE", &idle, 3).refused(409, "ERR_CHANNEL_MUST_BE_REOPENED");
    rig.append("BUSY", &next, 3).refused(409, "ERR_CHANNEL_MUST_BE_REOPENED");
    assert_eq!(rig.open("BUSY").ok()["channel_status"]["last_committed_offset_token"], "1");
    send(rig.rows_request("pipes/P/channels/ELASTIC", row(11))).ok();
    assert_eq!((rig.ids(), rig.stat("refused")), (vec![1, 10, 11], json!(0)));
}

#[test]
fn it_prints_settings_and_keeps_files_that_other_tools_can_use() {
    let rig = Rig::start(&["--tls"]);
    let (url, dir) = (rig.emulator.url(), rig.emulator.dir().display());
    wait_until(|| rig.emulator.log().contains(&format!("ca_file = \"{dir}/ca.pem\"")));
    assert!(
        url.starts_with("https://127.0.0.1:")
            && rig.emulator.log().contains(&format!("url = \"{url}\""))
    );
    assert_eq!(fs::metadata(rig.emulator.key_file()).unwrap().permissions().mode() & 0o777, 0o600);

    rig.insert("T", &[r#"{"RECORD_METADATA":{"offset":5}}"#]).ok();
    let database = rusqlite::Connection::open(rig.emulator.dir().join("emulator.db")).unwrap();
    let query = r#"SELECT RECORD_METADATA->>'offset' FROM "SC_DB.SC_SCHEMA.T""#;
    assert_eq!(database.query_row(query, [], |row| row.get::<_, i64>(0)).unwrap(), 5);
}

#[test]
fn signals_stop_it_cleanly() {
    let dir = tempfile::tempdir().unwrap();
    for signal in ["-TERM", "-INT"] {
        let mut child =
            command(dir.path()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Command::new("kill").args([signal, &child.id().to_string()]).status().unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(0));
    }
}

#[test]
fn a_script_runs_at_the_start() {
    let script = tempfile::NamedTempFile::new().unwrap();
    fs::write(&script, "CREATE DATABASE D; /* ; */ CREATE TABLE D.S.A (X INT) CLUSTER BY (X);\nALTER TABLE D.S.A ADD COLUMN Y DATE;").unwrap();
    let rig = Rig::start(&["--sql", script.path().to_str().unwrap()]);
    assert_eq!(rig.query("SELECT COUNT(X), COUNT(Y) FROM D.S.A"), json!([[0, 0]]));
}

#[test]
fn it_says_why_it_cannot_start() {
    let running = Rig::start(&[]);
    assert_fails(&mut command(running.emulator.dir()), "another emulator");

    let dir = tempfile::tempdir().unwrap();
    assert_fails(command(dir.path()).args(["--fault", r#"{"do": "drop", "oops": 1}"#]), "oops");
    assert_fails(command(dir.path()).args(["--table", "A.B.C.D"]), "too many parts");
    assert_fails(
        command(dir.path()).arg("--public-key").arg(dir.path().join("rsa_key.p8")),
        "not an RSA public key",
    );

    rusqlite::Connection::open(dir.path().join("emulator.db"))
        .unwrap()
        .pragma_update(None, "user_version", 2)
        .unwrap();
    assert_fails(&mut command(dir.path()), "a newer sinkd");
}
