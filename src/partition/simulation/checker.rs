//! Judges by what the outside services hold. It never looks at a partition or a ledger.

use super::services::{Content, Services};

#[derive(Default)]
pub struct Checker {
    /// Nothing is ever removed from the table, so what was checked stays true.
    checked_to: i64,
}

impl Checker {
    pub fn after_step(&mut self, services: &Services) -> Result<(), String> {
        let Some(committed) = services.committed.as_ref().map(|commit| commit.offset) else {
            return Ok(());
        };
        if committed < self.checked_to {
            return Err(format!("the commit went back from {} to {committed}", self.checked_to));
        }
        if committed > services.log_end {
            return Err(format!("commit {committed} is ahead of the log"));
        }
        for (offset, content) in services.log.range(self.checked_to..committed) {
            let safe = match content {
                Content::Row => services.table.contains_key(offset),
                Content::Bad => services.dead_letters.contains(offset),
                Content::Tombstone => true,
            };
            if !safe {
                return Err(format!(
                    "commit {committed} is ahead of the table: {content:?} {offset} is nowhere"
                ));
            }
        }
        self.checked_to = committed;
        Ok(())
    }

    /// Without tolerance, a partition gets as far as its first bad record.
    pub fn has_converged(&self, services: &Services, tolerant: bool) -> bool {
        let first_bad =
            services.log.iter().find(|(_, content)| **content == Content::Bad && !tolerant);
        services.committed.is_some()
            && self.checked_to == first_bad.map_or(services.log_end, |(offset, _)| *offset)
    }

    pub fn at_the_end(&self, services: &Services, exactly_once: bool) -> Result<(), String> {
        let mut files = services.files.iter().zip(services.files.keys().skip(1));
        if let Some(((start, end), next)) = files.find(|((_, end), next)| end != next) {
            return Err(format!("the file of {start}..{end} is followed by one from {next}"));
        }
        for (offset, &copies) in &services.table {
            if services.log.get(offset) != Some(&Content::Row) {
                return Err(format!("offset {offset} is in the table and is not a row"));
            }
            if exactly_once && copies > 1 {
                return Err(format!("offset {offset} is in the table {copies} times"));
            }
        }
        Ok(())
    }
}
