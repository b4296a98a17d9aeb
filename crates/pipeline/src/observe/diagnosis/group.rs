//! Limits that come from the group, its topics and its partitions.

use sinkd_config::Assignor;
use sinkd_core::partition::{HoldCause, State};
use sinkd_telemetry::{KAFKA, WarningReport};
use sinkd_util::words;

use super::{Cause, Facts, Finding};

/// A rebalance storm is this many seconds with a revocation in the last minute. A rolling restart
/// of a few pods stays below it.
const STORM: usize = 4;

fn kafka_warning<'a>(facts: &'a Facts, cause: &str) -> Option<&'a WarningReport> {
    facts.figures.warnings.iter().find(|each| each.subject == KAFKA && each.cause == cause)
}

pub(super) fn kafka_away(facts: &Facts) -> Option<Finding> {
    if let Some(warning) = kafka_warning(facts, "unreachable") {
        let advice = "Check the brokers, their advertised addresses and the security settings in \
                      [kafka.client]; `sinkd check` tries them. Until Kafka answers, the lag shown \
                      goes by the last ends that could be read.";
        let finding = Finding::new(Cause::Fetch, "Kafka cannot be reached.", advice);
        return Some(finding.evidence([warning.detail.clone()]).setting("kafka.brokers"));
    }
    if let Some(warning) = kafka_warning(facts, "leaders") {
        let advice = "Check that broker, and the route from here to its advertised address. The \
                      lag shown for its partitions goes by the last ends that could be read.";
        let finding = Finding::new(Cause::Fetch, "Some partitions cannot be reached.", advice);
        return Some(finding.evidence([warning.detail.clone()]));
    }
    if let Some(warning) = kafka_warning(facts, "first_start") {
        let advice = "Run `sinkd check`. The tasks join the group once this is settled.";
        let finding = Finding::new(Cause::Fetch, "The first start is held up.", advice);
        return Some(finding.evidence([warning.detail.clone()]));
    }
    missing_topics(facts).filter(|_| facts.topics.is_empty())
}

pub(super) fn missing_topics(facts: &Facts) -> Option<Finding> {
    let warning = kafka_warning(facts, "topics")?;
    let is_pattern = facts.config.kafka.topics_regex.is_some();
    let key = if is_pattern { "kafka.topics_regex" } else { "kafka.topics" };
    let advice = format!("Create the topic, grant the right to read it, or correct {key}.");
    let finding = Finding::new(Cause::Fetch, "A topic cannot be read.", advice);
    Some(finding.evidence([warning.detail.clone()]).setting(key))
}

pub(super) fn open_transactions(facts: &Facts) -> Option<Finding> {
    let stuck = facts.figures.partitions().filter(|each| each.behind_transaction > 0);
    let stuck = stuck.map(|partition| {
        let waiting = words::many(partition.behind_transaction, "record");
        let at = partition.offsets.map_or(0, |at| at.read);
        format!("{} has {waiting} from offset {at} on that cannot be read yet", partition.name())
    });
    let stuck: Vec<_> = stuck.collect();
    (!stuck.is_empty()).then(|| {
        let advice = "Kafka holds back everything after an open transaction until its producer \
                      commits or aborts it, or it times out. `kafka-transactions.sh find-hanging` \
                      finds one that never will. Nothing in sinkd would help.";
        Finding::new(Cause::Fetch, "A producer's transaction is still open.", advice)
            .examples(stuck)
    })
}

pub(super) fn held(facts: &Facts) -> Option<Finding> {
    let mut held: Vec<_> =
        facts.figures.partitions().filter(|each| each.state == State::Held).collect();
    held.sort_by_key(|partition| -partition.records_behind());
    let reason = held.first()?.reason.as_deref().unwrap_or_default();
    let verb = if held.len() == 1 { "is" } else { "are" };
    let summary =
        format!("{} {verb} held until the cause is gone.", words::many(held.len(), "partition"));
    let advice = format!("{}: {reason}.", held[0].name());
    let evidence = held.iter().map(|partition| {
        let waiting = words::many(partition.records_behind(), "record");
        let own_reason = partition.reason.as_deref().filter(|own| *own != reason);
        let own_reason = own_reason.map(|own| format!(": {own}")).unwrap_or_default();
        format!("{} is held with {waiting} waiting{own_reason}", partition.name())
    });
    let setting = held[0].hold_cause.and_then(HoldCause::setting).map(Into::into);
    Some(Finding { setting, ..Finding::new(Cause::Held, summary, advice).examples(evidence) })
}

pub(super) fn rebalancing(facts: &Facts) -> Option<Finding> {
    let tasks = &facts.figures.tasks;
    let outside = tasks.iter().filter(|task| !task.joined).count();
    let is_under_way = facts.figures.group.as_ref().is_some_and(|group| group.rebalancing);
    let is_storm = facts.recent.rebalances >= STORM && facts.recent.totals.revocations > 0;
    let evidence = [
        (outside > 0)
            .then(|| format!("{outside} of {} tasks here are waiting to join", tasks.len())),
        is_under_way.then(|| "the coordinator says that a rebalance is under way".into()),
        (facts.recent.rebalances > 0).then(|| {
            let times = words::many(facts.recent.rebalances, "time");
            format!("partitions were taken away {times} in the last minute")
        }),
    ];
    let is_eager = matches!(facts.config.kafka.assignor, Assignor::Range | Assignor::Roundrobin);
    (outside > 0 || is_under_way || is_storm).then(|| {
        let (remedy, setting) = match is_eager {
            true => ("kafka.assignor = \"cooperative\" keeps the others reading", "kafka.assignor"),
            false => ("a group.instance.id lets a pod restart without one", "kafka.client"),
        };
        let advice = format!(
            "This passes by itself after a start or a scaling. If it lasts or repeats, look for \
             pods that restart or freeze, and for members with another assignor; {remedy}."
        );
        let summary = match is_storm {
            true => "The group keeps rebalancing.",
            false => "The group is rebalancing.",
        };
        Finding::new(Cause::Rebalancing, summary, advice)
            .evidence(evidence.into_iter().flatten())
            .setting(setting)
    })
}

/// Reports idle tasks. The flag says whether another assignor would give them work.
pub(super) fn idle_tasks(facts: &Facts) -> Option<(Finding, bool)> {
    let figures = facts.figures;
    let (owned, whose): (Vec<_>, _) = match &figures.group {
        Some(group) if group.rebalancing => return None,
        Some(group) => (group.members.iter().map(|each| each.partitions).collect(), "the group's"),
        None if figures.tasks.iter().any(|task| !task.joined) => return None,
        None => {
            (figures.tasks.iter().map(|task| task.partitions.len()).collect(), "this process's")
        }
    };
    let (finding, is_avoidable) = idleness(facts.config.kafka.assignor, &owned, &facts.topics)?;
    // Between the rounds of a cooperative rebalance, some partitions have no owner.
    if figures.group.is_some() && owned.iter().sum::<usize>() != facts.topics.iter().sum::<usize>()
    {
        return None;
    }
    let shares: Vec<_> = owned.iter().take(24).map(usize::to_string).collect();
    let more = if shares.len() < owned.len() { ", …" } else { "" };
    let busiest = figures.tasks.iter().map(|task| task.busy).fold(0.0, f64::max);
    let evidence = [
        format!("partitions of {whose} tasks: {}{more}", shares.join(", ")),
        format!(
            "{} with {} in all",
            words::many(facts.topics.len(), "topic"),
            words::many(facts.topics.iter().sum::<usize>(), "partition")
        ),
        format!("the busiest task here works {} of the time", words::percent(busiest)),
    ];
    Some((finding.evidence(evidence), is_avoidable))
}

/// If the tasks or pods that `finding` advises adding would be idle, puts the fix for that first.
pub(super) fn mind_the_ceiling(facts: &Facts, finding: Finding) -> Finding {
    let members = facts.figures.group.as_ref().map(|group| group.members.len());
    let members = members.unwrap_or(facts.figures.tasks.len());
    let (total, widest) = (facts.topics.iter().sum(), facts.topics.iter().copied().max());
    let is_range = facts.config.kafka.assignor == Assignor::Range;
    let (first, setting) = match widest {
        Some(widest) if is_range && members >= widest && total > widest => (
            format!(
                "Under the range assignor any task past {widest} is idle, so first stop every copy \
                 and set kafka.assignor = \"cooperative\"."
            ),
            Some("kafka.assignor".into()),
        ),
        Some(_) if members >= total => {
            ("Any further task would be idle, so first add partitions.".into(), None)
        }
        _ => return finding,
    };
    Finding { advice: format!("{first} {}", finding.advice), setting, ..finding }
}

/// The flag says whether another assignor would give the idle tasks work.
fn idleness(assignor: Assignor, owned: &[usize], topics: &[usize]) -> Option<(Finding, bool)> {
    let idle = owned.iter().filter(|&&count| count == 0).count();
    let (total, widest) = (topics.iter().sum::<usize>(), *topics.iter().max()?);
    let is_avoidable = assignor == Assignor::Range && total > widest;
    let (reason, advice) = if is_avoidable {
        (
            format!(
                "the range assignor shares out each topic alone, so only {} in the whole \
                 group can get any of the {total} partitions",
                words::many(widest, "task")
            ),
            "More tasks or pods will not help. Stop every copy of sinkd and set \
             kafka.assignor = \"cooperative\" (or roundrobin, sticky or uniform).",
        )
    } else {
        (
            format!("the group has more tasks than its {}", words::many(total, "partition")),
            "More tasks or pods will not help. Add partitions, or else lower kafka.tasks or \
             run fewer copies.",
        )
    };
    let summary = format!("{idle} of {} tasks are idle: {reason}.", owned.len());
    let setting = if is_avoidable { "kafka.assignor" } else { "kafka.tasks" };
    (idle > 0)
        .then(|| (Finding::new(Cause::IdleTasks, summary, advice).setting(setting), is_avoidable))
}

/// `owned` has the number of partitions of each task, and `topics` that of each topic.
pub fn idle_tasks_advice(assignor: Assignor, owned: &[usize], topics: &[usize]) -> Option<String> {
    idleness(assignor, owned, topics).map(|(idle, _)| format!("{} {}", idle.summary, idle.advice))
}
