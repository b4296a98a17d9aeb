//! A workload from given rates. Neither Kafka nor Snowflake is asked anything.

use sinkd_config::Config;

use super::consuming::Consuming;
use super::profile::StandIn;
use super::sample::{Records, Sample};
use super::workload::{Rate, Workload, check_partitions};

/// Every partition gets the same share of `rate`.
pub(crate) fn given(
    config: &mut Config,
    topics: Option<usize>,
    partitions: usize,
    rate: Rate,
    records: Option<Records>,
) -> anyhow::Result<Workload> {
    let listed = config.kafka.topics.len();
    let count = topics.unwrap_or(listed.max(1));
    check_partitions(count * partitions)?;
    let made_up = (1..)
        .map(|number| format!("topic-{number}"))
        .filter(|name| !config.kafka.topics.contains(name));
    let mut names: Vec<_> =
        config.kafka.topics.iter().cloned().chain(made_up).take(count).collect();
    names.sort();

    let sample = Sample::chosen(records.as_ref())?;
    let mut stand_in = StandIn::new(&sample, config);
    let mut topics = Vec::new();
    for name in names {
        let route = config.routes.resolve(&name)?;
        topics.push((stand_in.profile(&name, &route)?, name, route));
    }
    let caveats = stand_in.caveats();
    let consuming = Consuming::of_size(config, sample.bytes() / sample.len())?;

    let mut workload =
        Workload { caveats, ..Workload::new(sample.origin, sample.len(), consuming) };
    for (profile, name, route) in topics {
        workload.add_topic(&name, &route, profile, &vec![0.0; partitions]);
    }
    workload.scale_to(rate);
    if count > listed {
        workload.caveats.push("topics that kafka.topics does not list have made-up names, so a [[route]] may not match them".into());
    }
    Ok(workload)
}
