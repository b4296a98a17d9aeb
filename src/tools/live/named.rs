//! Probes of named channels. Each has a channel to itself.

use std::time::Instant;

use sinkd_snowflake::retry::persistently;
use sinkd_snowflake::{Channels, Error, Remedy};
use sinkd_util::words;

use super::finding::{Answer, Miss, Probe, USE_ELASTIC, differs, probe};
use super::scratch::{Scratch, bad_row, row};

pub(super) fn probes(scratch: &Scratch) -> Vec<Probe<'_>> {
    vec![
        probe("named round trip", USE_ELASTIC, round_trip(scratch)),
        probe("status code", USE_ELASTIC, status_code(scratch)),
        probe("channel names", USE_ELASTIC, spelling(scratch)),
        probe(
            "resent append",
            "A named route can repeat rows after a 5xx; read it through sql/without_duplicates.sql",
            resend(scratch),
        ),
        probe("reopening", USE_ELASTIC, reopening(scratch)),
        probe("earlier writer", USE_ELASTIC, fencing(scratch)),
        probe("dropped channel", USE_ELASTIC, dropped(scratch)),
        probe(
            "token given at open",
            "A re-created topic would go unnoticed; raise `generation` on its route when you re-create one",
            marker(scratch),
        ),
        probe(
            "named count of rejected rows",
            "A rejected row will not hold its partition; watch ERROR_TABLE(), and run `sinkd verify`",
            rejection(scratch),
        ),
    ]
}

async fn round_trip(scratch: &Scratch) -> Answer {
    let (mut channel, started) = (scratch.open("ROUND_TRIP").await?, Instant::now());
    scratch.send(&mut channel, &row("named", ""), 1).await?;
    scratch.committed(&channel, 1).await?;
    let took = words::duration(started.elapsed());
    scratch.landed(&scratch.table, "named", "ID").await?;
    Ok(format!("the token was committed after {took}, and the row is in the table"))
}

async fn status_code(scratch: &Scratch) -> Answer {
    let mut channel = scratch.open("STATUS").await?;
    scratch.send(&mut channel, &row("status", ""), 1).await?;
    match channel.at_open.fault().or(scratch.committed(&channel, 1).await?.fault()) {
        None => Ok("a sound channel has none that asks for a reopening".into()),
        Some(code) => differs(format!("a sound channel has {code}, which sinkd takes for a fault")),
    }
}

/// A partition reads its channel's status before opening it, and so must guess the stored name.
async fn spelling(scratch: &Scratch) -> Answer {
    let name = scratch.open("SINK_shop.Ride-events_0").await?.name;
    for (spelling, how) in [(name.to_ascii_uppercase(), "in upper case"), (name.into(), "as given")]
    {
        if scratch.status(&spelling).await?.is_some() {
            return Ok(format!("one with a topic's dots, dashes and case is found {how}"));
        }
    }
    differs("the status call finds one neither in upper case nor as given")
}

async fn resend(scratch: &Scratch) -> Answer {
    let mut first = scratch.open("RESEND").await?;
    let mut again = first.clone();
    scratch.send(&mut first, &row("resent", ""), 1).await?;
    match scratch.send(&mut again, &row("resent", ""), 1).await {
        Err(error) if error.remedy() == Remedy::Reopen => {
            return Ok(format!("it is refused, and sinkd reopens the channel: {error}"));
        }
        sent => sent?,
    }
    // Rows commit in order, so once this one shows, any copy has too.
    scratch.send(&mut again, &row("after resent", ""), 2).await?;
    scratch.landed(&scratch.table, "after resent", "ID").await?;
    match scratch.landed(&scratch.table, "resent", "ID").await?.len() {
        1 => Ok("it gets a 200 and is stored once".into()),
        copies => differs(format!("it is stored {copies} times")),
    }
}

async fn reopening(scratch: &Scratch) -> Answer {
    let mut channel = scratch.open("REOPEN").await?;
    scratch.send(&mut channel, &row("reopen", ""), 7).await?;
    scratch.committed(&channel, 7).await?;
    match scratch.open(channel.name).await?.at_open.token().unwrap_or("none") {
        "7" => Ok("it returns the committed token".into()),
        token => differs(format!("it returns {token} for the committed token 7")),
    }
}

async fn fencing(scratch: &Scratch) -> Answer {
    let mut earlier = scratch.open("FENCE").await?;
    scratch.open(earlier.name).await?;
    check_refusal(scratch.send(&mut earlier, &row("fenced", ""), 1).await)
}

async fn dropped(scratch: &Scratch) -> Answer {
    let mut channel = scratch.open("DROPPED").await?;
    let dropped = scratch.client.drop_channel(&scratch.target, channel.name).await;
    dropped.map_err(|error| Miss::Unanswered(error.to_string()))?;
    check_refusal(scratch.send(&mut channel, &row("dropped", ""), 1).await)
}

/// Checks that the append was refused. An error that holds the partition passes too, as a hold also
/// ends with reopening the channel.
fn check_refusal(appended: Result<(), Error>) -> Answer {
    match appended {
        Ok(()) => differs("its append gets a 200"),
        Err(error) if matches!(error.remedy(), Remedy::Reopen | Remedy::Hold) => {
            Ok(format!("its append is refused: {error}"))
        }
        Err(error) => differs(format!("sinkd would repeat its append for ever: {error}")),
    }
}

async fn marker(scratch: &Scratch) -> Answer {
    let open = || scratch.client.open_channel(&scratch.target, "MARKER", Some("cluster/topic"));
    let name = persistently(open).await?.channel_status.channel_name.unwrap_or("MARKER".into());
    let look = async || {
        Ok(scratch.status(&name).await?.filter(|status| status.token() == Some("cluster/topic")))
    };
    scratch.until("the status does not show it", look).await?;
    Ok("it is stored with no row sent".into())
}

async fn rejection(scratch: &Scratch) -> Answer {
    let mut channel = scratch.open("REJECTION").await?;
    scratch.send(&mut channel, &bad_row("rejected"), 5).await?;
    let status = scratch.committed(&channel, 5).await?;
    match (status.rows_rejected(), status.rejected_through()) {
        (1, Some(5)) => Ok("it comes with the token, and names the append".into()),
        (1, _) => differs("it does not name the append"),
        (count, _) => differs(format!("it is {count} when the token has passed one")),
    }
}
