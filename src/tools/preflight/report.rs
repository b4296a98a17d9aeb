//! Prints the findings of `sinkd check` as they come, and counts the failures.

use std::fmt::Display;

use sinkd_config::ConfigError;
use sinkd_destinations::check::Verdict;

use crate::tools::offsets::say;

#[derive(Default)]
pub(crate) struct Report {
    failures: usize,
    has_mistakes: bool,
}

impl Report {
    pub fn add(&mut self, verdict: Verdict, finding: impl Display) {
        self.failures += usize::from(verdict >= Verdict::Failed);
        self.has_mistakes |= verdict == Verdict::Misconfigured;
        say(format_args!("{verdict:<4}  {finding}"));
    }

    pub fn add_all(&mut self, findings: impl IntoIterator<Item = (Verdict, String)>) {
        findings.into_iter().for_each(|(verdict, finding)| self.add(verdict, finding));
    }

    pub fn pass(&mut self, finding: impl Display) {
        self.add(Verdict::Passed, finding);
    }

    pub fn warn(&mut self, finding: impl Display) {
        self.add(Verdict::Doubtful, finding);
    }

    pub fn fail(&mut self, finding: impl Display) {
        self.add(Verdict::Failed, finding);
    }

    pub fn conclude(&self) -> anyhow::Result<()> {
        let summary = format!("{} of the checks failed", self.failures);
        anyhow::ensure!(!self.has_mistakes, ConfigError(summary));
        anyhow::ensure!(self.failures == 0, summary);
        Ok(())
    }
}
