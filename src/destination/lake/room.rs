//! The memory that files share. When the open ones take too much, the largest is told to roll.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::memory::Shares;
use crate::observe::metrics;

pub(super) struct Room {
    limit: usize,
    state: Mutex<State>,
    freed: Notify,
}

#[derive(Default)]
struct State {
    /// Of all files, those on their way to the store included.
    bytes: usize,
    open_bytes: usize,
    /// The size of each open file, and the way to recall it.
    open: HashMap<u64, (usize, Arc<Notify>)>,
    leases: u64,
}

impl State {
    fn close(&mut self, id: u64) -> Option<Arc<Notify>> {
        let (bytes, recall) = self.open.remove(&id)?;
        self.open_bytes -= bytes;
        Some(recall)
    }
}

impl Room {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, state: Mutex::default(), freed: Notify::new() })
    }

    pub fn open_limit(&self) -> usize {
        Shares::open_files(self.limit)
    }

    pub fn lease(self: &Arc<Self>) -> Lease {
        let (mut state, recall) = (self.state.lock(), Arc::<Notify>::default());
        state.leases += 1;
        let id = state.leases;
        state.open.insert(id, (0, recall.clone()));
        Lease { room: self.clone(), id, bytes: 0, recall }
    }

    /// Open files alone never fill the room, so this waits only for uploads.
    pub async fn vacancy(&self) {
        loop {
            let freed = self.freed.notified();
            if self.state.lock().bytes < self.limit {
                return;
            }
            freed.await;
        }
    }
}

/// One file's bytes, which count until this is dropped.
pub(super) struct Lease {
    room: Arc<Room>,
    id: u64,
    bytes: usize,
    recall: Arc<Notify>,
}

impl Lease {
    pub fn grow(&mut self, more: usize) {
        let state = &mut *self.room.state.lock();
        self.bytes += more;
        state.bytes += more;
        metrics::lake_memory(state.bytes);
        if let Some((bytes, _)) = state.open.get_mut(&self.id) {
            *bytes += more;
            state.open_bytes += more;
        }
        while state.open_bytes > self.room.open_limit() {
            let largest = state.open.iter().max_by_key(|(_, (bytes, _))| *bytes).map(|(id, _)| *id);
            let Some(recall) = largest.and_then(|id| state.close(id)) else { break };
            recall.notify_one();
        }
    }

    /// Resolves when the file has to roll.
    pub async fn recalled(&self) {
        self.recall.notified().await;
    }

    /// The file takes no more batches.
    pub fn close(&self) {
        self.room.state.lock().close(self.id);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.room.state.lock();
        state.close(self.id);
        let was_full = state.bytes >= self.room.limit;
        state.bytes -= self.bytes;
        metrics::lake_memory(state.bytes);
        if was_full {
            self.room.freed.notify_waiters();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn the_largest_file_is_recalled_and_uploads_hold_up_the_rest() {
        let room = Room::new(100);
        let (mut small, mut large) = (room.lease(), room.lease());
        large.grow(50);
        small.grow(25);
        assert_eq!(large.recalled().now_or_never(), None);
        small.grow(1);
        assert_eq!(large.recalled().now_or_never(), Some(()));

        small.grow(24);
        assert_eq!(small.recalled().now_or_never(), None);
        let mut vacancy = Box::pin(room.vacancy());
        assert_eq!(vacancy.as_mut().now_or_never(), None);
        drop(large);
        assert_eq!(vacancy.now_or_never(), Some(()));
    }
}
