//! The partitions that a task owns, found quickly by name or by assignment.

use std::collections::HashMap;
use std::sync::Arc;

use super::ages::Ages;
use crate::config::Route;
use crate::destination::StreamHandle;
use crate::kafka::TopicPartition;
use crate::partition::Partition;
use crate::record::Encoder;

/// The number of an assignment. Never used twice by one task.
pub(super) type Id = u64;

pub(super) struct Writer {
    pub route: Arc<Route>,
    pub encoder: Encoder,
}

pub(super) struct Owned {
    pub name: TopicPartition,
    pub partition: Partition,
    /// Or why the topic has no route.
    pub writer: Result<Writer, String>,
    pub stream: Option<StreamHandle>,
    pub ages: Ages,
    /// Paused to give others a turn.
    pub resting: bool,
    pub read_before_turn: Option<i64>,
    /// Whether the last thing polled for it was its end.
    pub at_end: bool,
}

#[derive(Default)]
pub(super) struct Partitions {
    owned: Vec<Owned>,
    by_id: HashMap<Id, usize>,
    by_name: HashMap<Box<[u8]>, HashMap<i32, usize>>,
    /// Records come in runs from one partition.
    last_found: usize,
    next_id: Id,
}

impl Partitions {
    pub fn new_id(&mut self) -> Id {
        self.next_id += 1;
        self.next_id
    }

    pub fn add(&mut self, owned: Owned) {
        let index = self.owned.len();
        self.by_id.insert(owned.partition.epoch().assignment, index);
        self.by_name
            .entry(owned.name.topic.as_bytes().into())
            .or_default()
            .insert(owned.name.partition, index);
        self.owned.push(owned);
    }

    pub fn remove(&mut self, ids: &[Id]) -> Vec<Owned> {
        let going: std::collections::HashSet<_> = ids.iter().collect();
        let all = std::mem::take(&mut self.owned).into_iter();
        let (removed, kept): (Vec<_>, Vec<_>) =
            all.partition(|owned| going.contains(&owned.partition.epoch().assignment));
        self.by_id.clear();
        self.by_name.clear();
        kept.into_iter().for_each(|owned| self.add(owned));
        removed
    }

    #[inline]
    pub fn find(&mut self, topic: &[u8], partition: i32) -> Option<&mut Owned> {
        let is_it = |owned: &Owned| {
            owned.name.partition == partition && owned.name.topic.as_bytes() == topic
        };
        if !self.owned.get(self.last_found).is_some_and(is_it) {
            self.last_found = *self.by_name.get(topic)?.get(&partition)?;
        }
        self.owned.get_mut(self.last_found)
    }

    pub fn id_of(&self, name: &TopicPartition) -> Option<Id> {
        let index = *self.by_name.get(name.topic.as_bytes())?.get(&name.partition)?;
        Some(self.owned[index].partition.epoch().assignment)
    }

    pub fn get(&self, id: Id) -> Option<&Owned> {
        self.owned.get(*self.by_id.get(&id)?)
    }

    pub fn get_mut(&mut self, id: Id) -> Option<&mut Owned> {
        self.owned.get_mut(*self.by_id.get(&id)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Owned> {
        self.owned.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Owned> {
        self.owned.iter_mut()
    }

    pub fn ids_where(&self, wanted: impl Fn(&Owned) -> bool) -> Vec<Id> {
        self.iter()
            .filter(|owned| wanted(owned))
            .map(|owned| owned.partition.epoch().assignment)
            .collect()
    }
}
