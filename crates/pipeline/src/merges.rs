//! Keeps the current tables of the topics whose first partition this process owns. Commits never wait for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sinkd_config::Route;
use sinkd_destinations::current::{Merged, Merger};
use sinkd_util::ticks::aligned;
use tokio::task::AbortHandle;

use crate::observe::MergeStatus;
use crate::task::Shared;

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// The first pause before a round that failed or found no row is repeated. It doubles, up to the interval.
const FIRST_PAUSE: Duration = Duration::from_secs(1);

pub(super) async fn run(shared: Arc<Shared>) {
    let (mut running, mut ticks) = (HashMap::<Arc<str>, AbortHandle>::new(), aligned(LOOK_EVERY));
    loop {
        ticks.tick().await;
        let firsts =
            shared.status.tasks().into_iter().flatten().filter(|it| it.name.partition == 0);
        let routes = firsts.filter_map(|it| {
            Some((it.name.topic, it.route.filter(|route| route.current.is_some())?))
        });
        let owned = HashMap::<_, _>::from_iter(routes);
        running
            .extract_if(|topic, _| !owned.contains_key(topic))
            .for_each(|(_, merges)| merges.abort());
        shared.status.merges.lock().retain(|topic, _| owned.contains_key(topic));
        for (topic, route) in owned {
            running
                .entry(topic.clone())
                .or_insert_with(|| shared.background.spawn(keep(shared.clone(), topic, route)));
        }
    }
}

async fn keep(shared: Arc<Shared>, topic: Arc<str>, route: Arc<Route>) {
    let (Ok(client), Some(current), Some(changes)) =
        (shared.destinations.client(), &route.current, route.target.table())
    else {
        return;
    };
    let (merger, interval) = (Merger { client: &client, current, changes }, current.merge_interval);
    let (mut status, mut pause) = (
        MergeStatus {
            complete_at: Instant::now(),
            error: None,
            values_missing: 0,
            awaits_rows: false,
        },
        FIRST_PAUSE,
    );
    shared.status.merges.lock().insert(topic.clone(), status.clone());
    loop {
        let began = Instant::now();
        let mut merged = merger.round().await;
        // A column that is added during a round fails it, by design.
        if merged.is_err() && status.error.is_none() {
            merged = merger.round().await;
        }
        status.error = merged.as_ref().err().map(|error| format!("{error:#}"));
        status.awaits_rows = matches!(merged, Ok(Merged::NoRows));
        match (&merged, &status.error) {
            (_, Some(error)) => {
                let (log, table) = (&shared.status.telemetry.log, &current.table);
                log.warn(&format!("merge {topic}"), &format!("cannot merge into {table}: {error}"));
            }
            (Ok(Merged::Done { values_missing }), _) => {
                (status.complete_at, status.values_missing) = (began, *values_missing)
            }
            _ => status.complete_at = began,
        }
        shared.status.merges.lock().insert(topic.clone(), status.clone());
        let is_done = matches!(merged, Ok(Merged::Done { .. } | Merged::NoChanges));
        if is_done {
            pause = FIRST_PAUSE;
        }
        if is_done || pause >= interval {
            // All tables merge at the same moments, so that they share one start of the warehouse.
            aligned(interval).tick().await;
        } else {
            tokio::time::sleep(pause).await;
            pause *= 2;
        }
    }
}
