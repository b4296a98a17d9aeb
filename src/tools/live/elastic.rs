//! Probes of the elastic channel.

use std::time::Instant;

use sinkd_config::Target;
use sinkd_snowflake::retry::persistently;
use sinkd_snowflake::{ChannelStatus, Channels, ELASTIC};
use sinkd_util::words;

use super::finding::{Answer, Miss, Probe, differs, probe};
use super::scratch::{Scratch, bad_row, row};

pub(super) fn probes(scratch: &Scratch) -> Vec<Probe<'_>> {
    vec![
        probe("elastic round trip", "Set destination = \"named\"", round_trip(scratch)),
        probe(
            "table names in quotes",
            "Give every table a plain upper-case name, as table_names = \"upper\" does",
            quoted_name(scratch),
        ),
        // Random text compresses about as badly as JSON can.
        probe(
            "largest request",
            "Lower snowflake.max_request_size",
            large_row(scratch, "large", scratch.max_request_size, fastrand::alphanumeric),
        ),
        // This is the largest row that the encoder allows.
        probe(
            "row that fits only once compressed",
            "Such rows will be held or rejected. To make them bad records before they are sent, \
             set snowflake.max_request_size = \"1MB\"",
            large_row(scratch, "larger", scratch.max_request_size * 4, || 'x'),
        ),
        probe(
            "elastic status",
            "Elastic routes commit only after a sound status; set destination = \"named\"",
            status(scratch),
        ),
        probe(
            "keys in another case",
            "Set column_names = \"connector\", which sends them in upper case",
            other_case(scratch),
        ),
        probe(
            "elastic count of rejected rows",
            "sinkd_rows_rejected_total will miss them; watch ERROR_TABLE(), or set destination = \"named\"",
            rejection_counted(scratch),
        ),
        probe(
            "error table",
            "Rejected rows would vanish; set destination = \"named\", which holds the partition",
            rejection_kept(scratch),
        ),
    ]
}

/// Two probes that damage `Scratch::odd_table`, so they run last, one at a time.
pub(super) fn harmful_probes(scratch: &Scratch) -> [Probe<'_>; 2] {
    [
        probe(
            "replaced table",
            "sinkd then notices only through SHOW TABLES, so keep snowflake.create_tables on, or \
             stop it before you replace a table",
            replaced_table(scratch),
        ),
        probe(
            "failed evolution on the elastic channel",
            "Declare the columns of wide records yourself, or set destination = \"named\"",
            failed_evolution(scratch),
        ),
    ]
}

async fn round_trip(scratch: &Scratch) -> Answer {
    let started = Instant::now();
    scratch.send_elastic(&scratch.target, &row("elastic", "")).await?;
    scratch.landed(&scratch.table, "elastic", "ID").await?;
    Ok(format!("a row sent as zstd was in the table after {}", words::duration(started.elapsed())))
}

async fn quoted_name(scratch: &Scratch) -> Answer {
    let target = Target::Table(scratch.odd_table.clone());
    scratch.client.touch_pipe(&target).await?;
    scratch.send_elastic(&target, &row("quoted", "")).await?;
    scratch.client.open_channel(&target, "QUOTED", None).await?;
    scratch.landed(&scratch.odd_table, "quoted", "ID").await?;
    Ok("both kinds of channel reach the default pipe".into())
}

/// Sends one row of `bytes` bytes, filled with what `letter` gives.
async fn large_row(scratch: &Scratch, id: &str, bytes: usize, letter: fn() -> char) -> Answer {
    let with_note = |note: &str| row(id, &format!(r#""NOTE":"{note}""#));
    let length = bytes.saturating_sub(with_note("").len());
    let note: String = std::iter::repeat_with(letter).take(length).collect();
    scratch.send_elastic(&scratch.target, &with_note(&note)).await?;
    if scratch.landed(&scratch.table, id, "LENGTH(NOTE)").await?[0] != Some(length.to_string()) {
        return differs("the row's text was not kept whole");
    }
    Ok(format!("one row of {} bytes is taken whole", words::count(bytes)))
}

async fn status_of(scratch: &Scratch, target: &Target) -> Result<ChannelStatus, Miss> {
    let mut all = persistently(|| scratch.client.channel_statuses(target, &[ELASTIC])).await?;
    all.remove(ELASTIC).ok_or_else(|| Miss::Differs("the channel is not listed".into()))
}

async fn status(scratch: &Scratch) -> Answer {
    scratch.send_elastic(&scratch.target, &row("listed", "")).await?;
    match status_of(scratch, &scratch.target).await?.fault() {
        None => Ok("the channel is listed, and sound, as soon as an append is answered".into()),
        Some(code) => differs(format!("a sound channel has {code}, which sinkd takes for a fault")),
    }
}

async fn replaced_table(scratch: &Scratch) -> Answer {
    let (table, target) = (&scratch.odd_table, Target::Table(scratch.odd_table.clone()));
    let before = status_of(scratch, &target).await?.created_on_ms;
    let is_steady = before == status_of(scratch, &target).await?.created_on_ms;
    let replace =
        Scratch::create_statement(table).replacen("TABLE IF NOT EXISTS", "OR REPLACE TABLE", 1);
    persistently(|| scratch.client.execute(&replace)).await?;
    persistently(|| scratch.client.touch_pipe(&target)).await?;
    let after = status_of(scratch, &target).await?;
    if after.fault().is_some() || (is_steady && after.created_on_ms != before) {
        return Ok("the elastic channel's status shows it".into());
    }
    Err(Miss::Doubtful("the elastic channel's status does not show it".into()))
}

/// Sends a valid row in the same request as one that has too many new columns.
async fn failed_evolution(scratch: &Scratch) -> Answer {
    let (table, target) = (&scratch.odd_table, Target::Table(scratch.odd_table.clone()));
    let fields = Vec::from_iter((0..=100).map(|number| format!(r#""WIDE_{number}":0"#)));
    scratch.send_elastic(&target, &(row("wide", &fields.join(",")) + &row("beside", ""))).await?;
    let at_once = status_of(scratch, &target).await?.fault();
    let query = format!("SELECT ID FROM {} WHERE ID = 'beside'", table.quoted());
    let look = async || match status_of(scratch, &target).await?.fault() {
        None if scratch.select(&query).await?.is_empty() => Ok(None),
        fault => Ok(Some(fault)),
    };
    let lost = "a row beside one with 101 new keys is missing, with no fault in the status,";
    let Some(code) = scratch.until(lost, look).await? else {
        return Ok("a row beside one with 101 new keys lands".into());
    };
    if at_once.is_none() {
        return differs(format!("{code} shows only after sinkd would have committed the rows"));
    }
    scratch.send_elastic(&target, &row("after the fault", "")).await?;
    let look = async || Ok(status_of(scratch, &target).await?.fault().is_none().then_some(()));
    scratch.until(&format!("{code} outlasts a sound append"), look).await?;
    Err(Miss::Doubtful(format!(
        "the status shows {code} and then clears, so the partition is held"
    )))
}

async fn other_case(scratch: &Scratch) -> Answer {
    scratch.send_elastic(&scratch.target, &row("case", r#""noTe":"x""#)).await?;
    match scratch.landed(&scratch.table, "case", "NOTE").await?[0] {
        Some(_) => Ok("they match their columns".into()),
        None => differs("noTe did not reach column NOTE"),
    }
}

async fn rejection_counted(scratch: &Scratch) -> Answer {
    let started = Instant::now();
    scratch.send_elastic(&scratch.target, &bad_row("counted")).await?;
    let look =
        async || Ok(scratch.status(ELASTIC).await?.filter(|status| status.rows_rejected() > 0));
    scratch.until("the status counts no rejected row", look).await?;
    Ok(format!("the status showed one after {}", words::duration(started.elapsed())))
}

async fn rejection_kept(scratch: &Scratch) -> Answer {
    scratch.send_elastic(&scratch.target, &bad_row("kept")).await?;
    let query = format!(
        r#"SELECT ERROR_CODE FROM ERROR_TABLE({}) WHERE ERROR_DATA:"$1"::STRING LIKE '%kept%'"#,
        scratch.table.quoted()
    );
    let look = async || Ok(scratch.select(&query).await?.pop());
    scratch.until("a rejected elastic row is not in it", look).await?;
    Ok("it keeps a rejected elastic row".into())
}
