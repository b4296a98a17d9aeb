//! Carries out what the task asks for.

use std::time::Instant;

use anyhow::Context;
use sinkd_core::partition::{Epoch, Event, HoldCause, StreamAction, TopicPartition};
use sinkd_core::task::Action;
use sinkd_destinations::Receipts;
use sinkd_kafka::{CommitOutcome, Member};

use super::{Message, Runner, Shared, lookups, report};

impl Runner<'_> {
    pub(super) fn act(&mut self, now: Instant) -> anyhow::Result<()> {
        let (shared, log) = (self.shared, &self.shared.status.telemetry.log);
        while let Some(action) = self.task.next_action() {
            match action {
                Action::Stream(epoch, action) => self.drive(epoch, action),
                Action::LookUp(asked) => {
                    let catalog = self.catalog.clone();
                    self.ask(move |it| Message::LookedUp(lookups::look_up(it, &catalog, asked)))
                }
                Action::FindLogs(logs) => {
                    self.ask(move |it| Message::LogsFound(lookups::find_logs(&it.admin, &logs)))
                }
                Action::Commit(all) => {
                    if let Err(code) = self.member.commit(all.iter().map(|(name, at)| (name, at))) {
                        self.committed(
                            now,
                            CommitOutcome { error: Some(code), refused: Vec::new() },
                        );
                    }
                }
                Action::Seek(starts) => {
                    self.forget_polled(&starts);
                    let worked = self.fetcher.fetch(&starts).unwrap_or_else(|error| {
                        log.warn("seek", &format!("cannot seek yet: {error}"));
                        vec![false; starts.len()]
                    });
                    self.task.sought(now, &worked);
                }
                // A failure only wastes fetches: the partitions ignore what still arrives.
                Action::Pause(names) => self.fetcher.pause(&names).unwrap_or_else(|error| {
                    log.warn("pause", &format!("cannot pause partitions: {error}"))
                }),
                Action::Assign(names) => {
                    self.member.assign(&names).context("cannot take the group's assignment")?
                }
                Action::Unassign(names) => {
                    self.member.unassign(&names).context("cannot give up partitions")?
                }
                Action::BeginDetour(names) => {
                    self.begin_detour(&names).context("cannot read on during a handover")?
                }
                Action::EndDetour(names) => {
                    let second = std::mem::replace(&mut self.fetcher, self.member);
                    second.unassign(&names).context("cannot end a handover")?
                }
                Action::Report(name, news) => {
                    report::publish(&name, news, &shared.config, &shared.status.telemetry)
                }
                Action::Notice(notice) => self.publish_notice(notice),
            }
        }
        Ok(())
    }

    fn drive(&mut self, epoch: Epoch, action: StreamAction) {
        let Some(feed) = self.task.driver(epoch.assignment) else { return };
        match action {
            StreamAction::Send(_) => feed.ages.sealed(),
            StreamAction::Close => feed.ages.rewound(),
            _ => {}
        }
        let address = self.inbox.address.clone();
        let answer = move |event| address.send(Message::Event(epoch, event));
        match (&mut feed.driver, action) {
            (Ok(driver), action) => {
                driver.carry_out(action, &self.shared.destinations, || Receipts::new(answer))
            }
            (Err(reason), StreamAction::Prepare(_)) => {
                answer(Event::Hold { cause: HoldCause::NoRoute, reason: reason.clone() })
            }
            (Err(_), _) => {}
        }
    }

    /// Runs a call that blocks on another thread.
    fn ask(&self, call: impl FnOnce(&Shared) -> Message + Send + 'static) {
        let (shared, address) = (self.shared.clone(), self.inbox.address.clone());
        self.shared.background.spawn_blocking(move || address.send(call(&shared)));
    }

    fn begin_detour(&mut self, staying: &[TopicPartition]) -> anyhow::Result<()> {
        let second = match self.second.get() {
            Some(second) => second,
            None => {
                let Shared { config, admin, .. } = &**self.shared;
                let mut second = Member::outside_group(config, admin.context(), self.id)?;
                second.wake_this_thread();
                self.second.get_or_init(|| second)
            }
        };
        second.assign(staying)?;
        self.member.pause(staying)?;
        self.fetcher = second;
        Ok(())
    }
}
