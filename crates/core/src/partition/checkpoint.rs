//! A committed offset, with what sinkd keeps in its metadata.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Binding, Position, Sighting};

/// Distinguishes a topic from another of the same name: re-created, or on another cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub cluster: Arc<str>,
    /// Empty on brokers too old to have topic ids.
    pub topic: Arc<str>,
}

impl Identity {
    pub fn parse(text: &str) -> Option<Self> {
        let (cluster, topic) = text.rsplit_once(':')?;
        Some(Self { cluster: cluster.into(), topic: topic.into() })
    }

    /// Whether the two are known to be different logs.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let differ = |a: &str, b: &str| !a.is_empty() && !b.is_empty() && a != b;
        differ(&self.cluster, &other.cluster) || differ(&self.topic, &other.topic)
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{}:{}", self.cluster, self.topic)
    }
}

/// How far a partition had come when its offset was committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// Only the starting position was chosen, so the table may still be created.
    Start,
    /// The table existed.
    Ready,
    /// Rows were delivered, so a named channel should have a token.
    Rows,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    /// The next record to read.
    pub offset: i64,
    pub leader_epoch: Option<i32>,
    pub stage: Stage,
    pub identity: Identity,
    /// A stored position that was seen past the end of this log. It stays invalid when the log has
    /// grown that far, as the records before it are not the ones that were sent.
    pub past_end: Option<i64>,
    pub binding: Option<Binding>,
    pub sighting: Option<Sighting>,
}

#[derive(Serialize, Deserialize)]
struct Note {
    /// The format's version. Later ones may add fields.
    sinkd: u32,
    stage: Stage,
    log: String,
    #[serde(rename = "void", default, skip_serializing_if = "Option::is_none")]
    past_end: Option<i64>,
    // Version 2 added the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    epoch: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    to: Option<String>,
    #[serde(default)]
    generation: u32,
    /// A table's creation, an offset and its leader epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    seen: Option<(u64, i64, Option<i32>)>,
}

impl Checkpoint {
    /// Builds a checkpoint for a position that is set from outside the group.
    pub fn at(position: Position, stage: Stage, identity: &Identity) -> Self {
        let Position { offset, leader_epoch } = position;
        Self {
            offset,
            leader_epoch,
            stage,
            identity: identity.clone(),
            past_end: None,
            binding: None,
            sighting: None,
        }
    }

    /// Parses a commit. One made by another program is assumed to follow delivered rows.
    pub fn read(offset: i64, metadata: &[u8]) -> Self {
        match serde_json::from_slice::<Note>(metadata) {
            Ok(note) => Self {
                offset,
                leader_epoch: note.epoch.filter(|epoch| *epoch >= 0),
                stage: note.stage,
                identity: Identity::parse(&note.log).unwrap_or_default(),
                past_end: note.past_end,
                binding: note.to.map(|to| Binding { to: to.into(), generation: note.generation }),
                sighting: note.seen.map(|(creation, offset, leader_epoch)| Sighting {
                    creation,
                    position: Position { offset, leader_epoch },
                }),
            },
            Err(_) => Self::at(offset.into(), Stage::Rows, &Identity::default()),
        }
    }

    /// The position to use in `log`. The leader epoch is dropped if the commit was for another log:
    /// a mirroring tool copies the metadata, but another cluster's epochs mean nothing here.
    pub fn position_in(&self, log: &Identity) -> Position {
        let leader_epoch = self.leader_epoch.filter(|_| !self.identity.conflicts_with(log));
        Position { offset: self.offset, leader_epoch }
    }

    /// Whether another program committed it, as sinkd always says which log it means.
    pub fn is_foreign(&self) -> bool {
        self.identity == Identity::default()
    }

    pub fn metadata(&self) -> String {
        let note = Note {
            sinkd: 2,
            stage: self.stage,
            log: self.identity.to_string(),
            past_end: self.past_end,
            epoch: self.leader_epoch,
            to: self.binding.as_ref().map(|binding| binding.to.to_string()),
            generation: self.binding.as_ref().map_or(0, |binding| binding.generation),
            seen: self
                .sighting
                .map(|it| (it.creation, it.position.offset, it.position.leader_epoch)),
        };
        serde_json::to_string(&note).expect("plain fields serialise")
    }

    /// Whether it was committed for a topic that has since been deleted and made again. One from
    /// another cluster is trusted: a mirroring tool or a person translated it and put it here.
    pub fn predates(&self, topic: &Identity) -> bool {
        self.identity.cluster == topic.cluster && self.identity.conflicts_with(topic)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_forms_are_frozen() {
        let identity = Identity::parse("cluster:topic").unwrap();
        let first = Checkpoint::at(7.into(), Stage::Ready, &identity);
        let stored = r#"{"sinkd":1,"stage":"ready","log":"cluster:topic"}"#;
        assert_eq!(Checkpoint::read(7, stored.as_bytes()), first);

        let binding = Some(Binding { to: "D.S.T in account A".into(), generation: 1 });
        let sighting = Some(Sighting { creation: 99, position: 5.into() });
        let second = Checkpoint { leader_epoch: Some(4), binding, sighting, ..first };
        let stored = r#"{"sinkd":2,"stage":"ready","log":"cluster:topic","epoch":4,"to":"D.S.T in account A","generation":1,"seen":[99,5,null]}"#;
        assert_eq!(second.metadata(), stored);
        assert_eq!(Checkpoint::read(7, stored.as_bytes()), second);

        assert_eq!(second.position_in(&identity).leader_epoch, Some(4));
        assert_eq!(second.position_in(&Identity::parse("mirror:other").unwrap()), 7.into());
    }

    #[test]
    fn only_a_commit_for_an_earlier_topic_on_this_cluster_is_stale() {
        let now = Identity::parse("c1:t2").unwrap();
        let predates = |log: &str| {
            let note = format!(r#"{{"sinkd":1,"stage":"rows","log":"{log}"}}"#);
            Checkpoint::read(1, note.as_bytes()).predates(&now)
        };
        assert_eq!(["c1:t1", "c1:t2", "c2:t1", "c1:"].map(predates), [true, false, false, false]);
        assert!(!Checkpoint::read(1, b"\xFF not ours").predates(&now));
    }
}
