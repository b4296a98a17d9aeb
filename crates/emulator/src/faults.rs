//! Rules that make the emulator misbehave on cue. This file picks a rule; `http` carries it out.

mod quirk;

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::names::ObjectName;
use super::stats::Stats;
pub(super) use quirk::{Quirk, Quirks};

/// Where a rule applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Point {
    #[default]
    Rows,
    Open,
    Status,
    Token,
    Hostname,
    Sql,
    Commit,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Action {
    Status,
    Delay,
    Drop,
    LoseReply,
    FalseReceipt,
    RejectRows,
    Hold,
    Invalidate,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    #[serde(default)]
    on: Point,
    #[serde(rename = "do")]
    pub(super) action: Action,
    status: Option<u16>,
    pub(super) code: Option<String>,
    /// The `Retry-After` header's value, in seconds.
    pub(super) retry_after: Option<u64>,
    #[serde(default, deserialize_with = "duration")]
    pub(super) delay: Option<Duration>,
    body: Option<Value>,
    times: Option<u64>,
    probability: Option<f64>,
    table: Option<String>,
    channel: Option<String>,
    /// Matches statements that start with this.
    statement: Option<String>,
    /// Matches requests of more than this many bytes, once decompressed.
    larger_than: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct QuirkEntry {
    quirk: Quirk,
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let text = String::deserialize(deserializer)?;
    humantime::parse_duration(&text).map(Some).map_err(de::Error::custom)
}

impl Rule {
    /// Why the rule could never do what it says. A test would then pass without its fault.
    fn mistake(&self) -> Option<&'static str> {
        let Self { on, action, .. } = *self;
        let shapes_reply =
            self.status.is_some() || self.code.is_some() || self.retry_after.is_some();
        let is_occasional = self.times.is_some() || self.probability.is_some();
        let has_no_table = matches!(on, Point::Token | Point::Hostname);
        Some(if on == Point::Commit && !matches!(action, Action::Hold | Action::Invalidate) {
            "on `commit`, `do` must be `hold` or `invalidate`"
        } else if on == Point::Commit && self.delay.is_some() {
            "use --commit-delay to delay commits"
        } else if on == Point::Commit && action == Action::Hold && is_occasional {
            "a hold on `commit` lasts until cleared, so it takes no `times` or `probability`"
        } else if action == Action::Invalidate && !matches!(on, Point::Commit | Point::Rows) {
            "`invalidate` works only on `commit` and `rows`"
        } else if self.body.is_some() && action != Action::FalseReceipt {
            "`body` needs `do` to be `false_receipt`"
        } else if self.larger_than.is_some() && on != Point::Rows {
            "`larger_than` works only on `rows`"
        } else if action == Action::RejectRows && on != Point::Rows {
            "`reject_rows` works only on `rows`"
        } else if action == Action::Delay && self.delay.is_none() {
            "`delay` is missing; give a duration such as \"200ms\""
        } else if shapes_reply && action != Action::Status {
            "`status`, `code` and `retry_after` need `do` to be `status`"
        } else if self.status.is_some_and(|status| !(200..600).contains(&status)) {
            "`status` must be from 200 to 599"
        } else if self.probability.is_some_and(|chance| !(0.0..=1.0).contains(&chance)) {
            "`probability` must be from 0 to 1"
        } else if self.statement.is_some() && on != Point::Sql {
            "`statement` works only on `sql`"
        } else if self.times == Some(0) {
            "`times` must be at least 1"
        } else if self.table.is_some() && has_no_table {
            "`token` and `hostname` calls have no `table`"
        } else if self.channel.is_some() && (has_no_table || on == Point::Sql) {
            "`token`, `hostname` and `sql` calls have no `channel`"
        } else {
            return None;
        })
    }

    pub(super) fn status(&self) -> StatusCode {
        self.status
            .and_then(|status| StatusCode::from_u16(status).ok())
            .unwrap_or(StatusCode::SERVICE_UNAVAILABLE)
    }

    /// The body of a false receipt: the rule's own, or one that a gateway might send.
    pub(super) fn false_receipt(&self) -> Value {
        self.body.clone().unwrap_or_else(|| match fastrand::u8(..3) {
            0 => json!({}),
            1 => json!({"error": "blocked"}),
            _ => json!({"code": "390303", "success": false}),
        })
    }

    fn matches(&self, event: &Event<'_>) -> bool {
        let is_table = |wanted: &String| {
            event.table.is_some_and(|table| {
                wanted.eq_ignore_ascii_case(&table.name)
                    || wanted.eq_ignore_ascii_case(&table.to_string())
            })
        };
        let is_channel =
            |wanted: &String| event.channels.iter().any(|name| wanted.eq_ignore_ascii_case(name));
        let is_statement = |start: &String| {
            let found = event.statement.trim_start().get(..start.len());
            found.is_some_and(|found| found.eq_ignore_ascii_case(start))
        };
        self.on == event.point
            && self.larger_than.is_none_or(|bytes| event.bytes > bytes)
            && self.statement.as_ref().is_none_or(is_statement)
            && self.table.as_ref().is_none_or(is_table)
            && self.channel.as_ref().is_none_or(is_channel)
    }

    /// The key under which the stats count this rule.
    fn label(&self) -> String {
        match self.action {
            Action::Status => self.status().as_str().to_owned(),
            action => json!(action).as_str().unwrap_or_default().to_owned(),
        }
    }
}

/// What is about to happen, for rules to match against.
pub(super) struct Event<'a> {
    pub(super) point: Point,
    pub(super) table: Option<&'a ObjectName>,
    pub(super) channels: &'a [String],
    pub(super) statement: &'a str,
    pub(super) bytes: u64,
}

impl Event<'_> {
    pub(super) fn at(point: Point) -> Self {
        Self { point, table: None, channels: &[], statement: "", bytes: 0 }
    }
}

/// A rule that has fired.
pub(super) struct Fault {
    pub(super) rule: Rule,
    /// Fires at the next release. Taken together with the rule, so a release can't be missed.
    pub(super) released: CancellationToken,
}

pub(super) struct Faults {
    script: Mutex<Script>,
    stats: Arc<Stats>,
}

#[derive(Default)]
struct Script {
    rules: Vec<Rule>,
    quirks: Quirks,
    released: CancellationToken,
}

impl Faults {
    pub(super) fn new(stats: Arc<Stats>) -> Self {
        Self { script: Mutex::default(), stats }
    }

    /// Adds a rule or a quirk.
    pub(super) fn add(&self, json: &[u8]) -> anyhow::Result<()> {
        if serde_json::from_slice::<Value>(json).is_ok_and(|entry| entry.get("quirk").is_some()) {
            let QuirkEntry { quirk } = serde_json::from_slice(json)?;
            self.script.lock().quirks.add(quirk);
            return Ok(());
        }
        let mut deserializer = serde_json::Deserializer::from_slice(json);
        let rule: Rule = serde_path_to_error::deserialize(&mut deserializer)?;
        deserializer.end()?;
        if let Some(mistake) = rule.mistake() {
            anyhow::bail!(mistake);
        }
        self.script.lock().rules.push(rule);
        Ok(())
    }

    pub(super) fn quirks(&self) -> Quirks {
        self.script.lock().quirks
    }

    /// Lets the requests that are parked now go on. The rules stay.
    pub(super) fn release(&self) {
        std::mem::take(&mut self.script.lock().released).cancel();
    }

    pub(super) fn clear(&self) {
        std::mem::take(&mut *self.script.lock()).released.cancel();
    }

    /// The first matching rule that fires, which uses up one of its `times`.
    pub(super) fn fire(&self, event: &Event<'_>) -> Option<Fault> {
        let mut script = self.script.lock();
        let index = script.rules.iter().position(|rule| {
            rule.matches(event) && rule.probability.is_none_or(|chance| fastrand::f64() < chance)
        })?;
        let rule = script.rules[index].clone();
        match &mut script.rules[index].times {
            Some(1) => drop(script.rules.remove(index)),
            Some(times) => *times -= 1,
            None => {}
        }
        self.stats.count_fault(rule.label());
        Some(Fault { rule, released: script.released.clone() })
    }

    /// Whether a hold matches, without counting it again.
    pub(super) fn is_holding(&self, event: &Event<'_>) -> bool {
        let script = self.script.lock();
        script.rules.iter().any(|rule| rule.action == Action::Hold && rule.matches(event))
    }
}
