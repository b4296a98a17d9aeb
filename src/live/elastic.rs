//! Probes of the elastic channel.

use std::time::Instant;

use super::finding::{Answer, Probe, differs, probe};
use super::scratch::{Scratch, bad_row, row};
use crate::config::Target;
use crate::snowflake::ELASTIC;
use crate::words;

pub(super) fn probes(scratch: &Scratch) -> Vec<Probe<'_>> {
    vec![
        probe("elastic round trip", "Set destination = \"named\"", round_trip(scratch)),
        probe(
            "table names in quotes",
            "Give every table a plain upper-case name, as table_names = \"upper\" does",
            quoted_name(scratch),
        ),
        probe("largest request", "Lower snowflake.max_request_size", largest_request(scratch)),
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

/// One row that fills the request, and compresses about as badly as JSON can.
async fn largest_request(scratch: &Scratch) -> Answer {
    let with_note = |note: &str| row("large", &format!(r#""NOTE":"{note}""#));
    let length = scratch.max_request_size.saturating_sub(with_note("").len());
    let note: String = std::iter::repeat_with(fastrand::alphanumeric).take(length).collect();
    scratch.send_elastic(&scratch.target, &with_note(&note)).await?;
    if scratch.landed(&scratch.table, "large", "LENGTH(NOTE)").await?[0] != Some(length.to_string())
    {
        return differs("the row's text was not kept whole");
    }
    Ok(format!("one row of {} bytes is taken whole", words::count(scratch.max_request_size)))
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
