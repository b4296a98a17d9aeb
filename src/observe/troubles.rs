//! What is slowing delivery right now. Each trouble is on show for as long as its guard lives.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;

use super::report::TroubleReport;
use super::warn_sparingly;

/// The subject of troubles with the brokers.
pub(crate) const KAFKA: &str = "Kafka";

struct Entry {
    subject: String,
    cause: &'static str,
    detail: String,
    since: Instant,
}

#[derive(Default)]
pub(super) struct Troubles {
    entries: Mutex<HashMap<u64, Entry>>,
    next_id: AtomicU64,
}

pub(crate) struct Trouble<'a> {
    troubles: &'a Troubles,
    id: u64,
}

impl Trouble<'_> {
    /// It still counts from when it began.
    pub fn restate(&self, cause: &'static str, detail: String) {
        let mut entries = self.troubles.entries.lock();
        let Some(entry) = entries.get_mut(&self.id) else { return };
        (entry.cause, entry.detail) = (cause, detail.clone());
        let subject = entry.subject.clone();
        drop(entries);
        log(&subject, cause, &detail);
    }
}

impl Drop for Trouble<'_> {
    fn drop(&mut self) {
        self.troubles.entries.lock().remove(&self.id);
    }
}

fn log(subject: &str, cause: &str, detail: &str) {
    warn_sparingly(&format!("{subject} {cause}"), &format!("{subject}: {detail}"));
}

impl Troubles {
    pub fn show(&self, subject: String, cause: &'static str, detail: String) -> Trouble<'_> {
        log(&subject, cause, &detail);
        let id = self.next_id.fetch_add(1, Relaxed);
        self.entries.lock().insert(id, Entry { subject, cause, detail, since: Instant::now() });
        Trouble { troubles: self, id }
    }

    /// Those that read alike are given once, with the age of the oldest.
    pub fn list(&self) -> Vec<TroubleReport> {
        let mut oldest = BTreeMap::new();
        for Entry { subject, cause, detail, since } in self.entries.lock().values() {
            let first = oldest.entry((subject.clone(), *cause, detail.clone())).or_insert(*since);
            *first = (*first).min(*since);
        }
        let reports = oldest.into_iter().map(|((subject, cause, detail), since)| TroubleReport {
            subject,
            cause: cause.into(),
            detail,
            seconds: since.elapsed().as_secs(),
        });
        reports.collect()
    }
}
