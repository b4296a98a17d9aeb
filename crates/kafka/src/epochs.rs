//! Asks leaders where a leader epoch ends, which shows whether a log was truncated.
//!
//! librdkafka has no call for that, but it asks by itself after a seek with an epoch, and reports
//! the answer if the seek was beyond it. So these seeks are beyond any log.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use sinkd_core::partition::{Position, TopicPartition};

use super::settings::Settings;
use super::{ErrorCode, Fault, KafkaError, Member, Polled};

const PATIENCE: Duration = Duration::from_secs(10);
const LOOK_AGAIN: Duration = Duration::from_millis(10);
/// No record comes, so this only allows some thousands of answers in a poll.
const ALL_THAT_WAITS: usize = 256 * sinkd_util::MIB;

/// The end is `None` on a broker that has no epochs, and negative if the log never had this one.
/// Partitions whose leader did not answer are left out. It blocks.
pub(super) fn ends(
    settings: &Settings,
    epochs: &[(TopicPartition, i32)],
) -> Result<HashMap<TopicPartition, Option<i64>>, KafkaError> {
    let mut ends = HashMap::new();
    if epochs.is_empty() {
        return Ok(ends);
    }
    let client = Member::with(settings).map_err(|error| KafkaError::ClientCreation(error.0))?;
    client.assign(&Vec::from_iter(epochs.iter().map(|(name, _)| name.clone())))?;
    let mut unsought = Vec::from_iter(epochs.iter().map(|(name, epoch)| {
        (name.clone(), Position { offset: i64::MAX / 2, leader_epoch: Some(*epoch) })
    }));
    let deadline = Instant::now() + PATIENCE;
    while ends.len() < epochs.len() && Instant::now() < deadline {
        if !unsought.is_empty() {
            let mut worked = client.fetch(&unsought)?.into_iter();
            unsought.retain(|_| worked.next() != Some(true));
        }
        std::thread::sleep(LOOK_AGAIN);
        let mut events = VecDeque::new();
        client.poll(ALL_THAT_WAITS, &mut events);
        for polled in events {
            if let Polled::Fault(Fault { code, description, partition: Some(name), .. }) = polled
                && code == ErrorCode::AutoOffsetReset
            {
                ends.insert(name, end_in(&description));
            }
        }
    }
    Ok(ends)
}

/// The client gives the number only in its message.
fn end_in(description: &str) -> Option<i64> {
    description.split_once("broker end offset is ")?.1.split(' ').next()?.parse().ok()
}
