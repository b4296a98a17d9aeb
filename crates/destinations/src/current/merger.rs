//! One round of keeping a current table: makes its objects fit the changes, and merges if there are any.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use sinkd_config::{Column, Current, Name, Object, change_columns};
use sinkd_snowflake::Client;
use sinkd_snowflake::sql::tables::add_columns_statement;

use super::{Statements, is_true, literal, require_change_columns};

const MERGE_TIMEOUT: Duration = Duration::from_secs(3600);

/// How often in one round a value is passed on from key to key. The next round goes on from there.
const MOST_COPIES: usize = 100;

/// The comment of each object starts with it. The number is the version of the format.
const MARK: &str = "sinkd 1: ";

/// The state's comment says what is left to do, should a round be cut short. Reading it wakes no warehouse.
const NEEDS_STREAM: &str = "new";
const UNFINISHED: &str = "merging";
pub(super) const FINISHED: &str = "merged";
/// The old fields and the new ones follow.
const KEY_CHANGED: &str = "the key has changed";

#[derive(Clone, Copy)]
pub struct Merger<'a> {
    pub client: &'a Client,
    pub current: &'a Current,
    pub changes: &'a Object,
}

#[derive(Debug, PartialEq)]
pub enum Merged {
    /// The topic has had no row yet, so nothing was created.
    NoRows,
    NoChanges,
    /// With the number of live rows that have a null for an unchanged value.
    Done {
        values_missing: u64,
    },
}

impl Merger<'_> {
    /// Safe to cancel, to repeat, and to run beside another. It uses a warehouse only if there are changes.
    pub async fn round(&self) -> anyhow::Result<Merged> {
        let Self { client, current, changes } = *self;
        let Some(table) = client.find_table(changes).await? else { return Ok(Merged::NoRows) };
        let columns = client.describe_table(changes).await?;
        let statements = Statements::new(current, changes, &columns);
        require_change_columns(changes, &columns).map_err(anyhow::Error::msg)?;
        if statements.data().next().is_none() {
            return Ok(Merged::NoRows);
        }
        let phase = self.prepare_state(&statements).await?;
        self.prepare_view(&statements).await?;
        let is_new =
            self.prepare_stream(table.creation.unwrap_or(0), phase == NEEDS_STREAM).await?;
        let is_stopped = !is_new && phase.starts_with(KEY_CHANGED);
        let is_unfinished = is_new || !(is_stopped || phase == FINISHED);
        if !is_unfinished && !self.has_data().await? {
            return if is_stopped { Err(advise_rebuild(&phase)) } else { Ok(Merged::NoChanges) };
        }
        if !is_stopped {
            self.set_phase(UNFINISHED).await?;
        }
        self.change_rows(&statements.merge()).await?;
        // A new stream first shows only the rows from before it was made.
        if is_unfinished && self.has_data().await? {
            self.change_rows(&statements.merge()).await?;
        }
        let mut is_finished = true;
        for copy in &statements.copies() {
            let mut left = MOST_COPIES;
            while left > 0 && self.change_rows(copy).await? > 0 {
                left -= 1;
            }
            is_finished &= left > 0;
        }
        self.require_one_key(&statements).await?;
        self.set_phase(if is_finished { FINISHED } else { UNFINISHED }).await?;
        let values_missing = match statements.count_missing() {
            Some(query) => self.change_rows(&query).await?,
            None => 0,
        };
        Ok(Merged::Done { values_missing })
    }

    async fn require_one_key(&self, statements: &Statements<'_>) -> anyhow::Result<()> {
        let found = self.on_warehouse(&statements.key_change()).await?;
        let [old, new] = &found[..] else { return Ok(()) };
        let phase = format!("{KEY_CHANGED} from ({old:.200}) to ({new:.200})");
        self.set_phase(&phase).await?;
        Err(advise_rebuild(&phase))
    }

    /// In [`FINISHED`], the state has every change but those in the stream.
    pub(super) async fn is_in_phase(&self, phase: &str) -> anyhow::Result<bool> {
        let found = self.client.look_up("TABLES", &self.current.state, ["comment"]).await?;
        Ok(found.is_some_and(|[comment]| comment.starts_with(&format!("{MARK}{phase}"))))
    }

    /// Whether a row has landed, so that there is something to merge.
    pub async fn has_rows(&self) -> anyhow::Result<bool> {
        let Self { client, current, changes } = *self;
        if client.find_table(changes).await?.is_none() {
            return Ok(false);
        }
        let columns = client.describe_table(changes).await?;
        Ok(Statements::new(current, changes, &columns).data().next().is_some())
    }

    /// Whether the last round found rows under keys of different fields.
    pub async fn has_key_changed(&self) -> anyhow::Result<bool> {
        self.is_in_phase(KEY_CHANGED).await
    }

    /// Creates the state and adds its columns. Returns its phase.
    async fn prepare_state(&self, statements: &Statements<'_>) -> anyhow::Result<String> {
        let (state, wanted) = (&self.current.state, statements.state_columns());
        let Some([comment]) = self.client.look_up("TABLES", state, ["comment"]).await? else {
            let columns =
                typed(&wanted)?.into_iter().map(|(name, kind)| format!("{} {kind}", name.quoted()));
            // With error logging, a MERGE would leave a bad row out and succeed.
            let statement = format!(
                "CREATE TABLE IF NOT EXISTS {} ({}) COMMENT = '{MARK}{NEEDS_STREAM}'",
                state.quoted(),
                Vec::from_iter(columns).join(", ")
            );
            return self.define("TABLE", state, &statement).await.map(|()| NEEDS_STREAM.into());
        };
        let found = self.client.describe_table(state).await?;
        let is_later = comment.starts_with("sinkd ") && !comment.starts_with(MARK);
        ensure!(!is_later, "a newer sinkd keeps {state}; upgrade this one");
        ensure!(
            found.iter().any(|it| it.name == change_columns::KEY),
            "{state} exists and is not sinkd's; choose another current_table"
        );
        for column in statements.data() {
            if let Some(other) =
                found.iter().find(|it| it.name == column.name && it.kind != column.kind)
            {
                bail!(
                    "column {:?} is {} in {} and {} in {state}, so a merge could alter its values. Give it the same \
                     type in both",
                    column.name,
                    column.declared,
                    self.changes,
                    other.declared
                );
            }
        }
        let new = Vec::from_iter(
            wanted.into_iter().filter(|it| found.iter().all(|old| old.name != it.name)),
        );
        if !new.is_empty() {
            let statement = add_columns_statement(state, "TABLE", &typed(&new)?);
            self.client
                .execute(&statement)
                .await
                .with_context(|| format!("cannot add columns to {state}"))?;
        }
        Ok(comment.strip_prefix(MARK).unwrap_or(UNFINISHED).into())
    }

    /// The view is replaced only when its query changes, as that disturbs whatever is built on it.
    async fn prepare_view(&self, statements: &Statements<'_>) -> anyhow::Result<()> {
        let (view, query) = (&self.current.table, statements.view());
        let hash = digest(&SHA256, query.as_bytes());
        let wanted = String::from_iter(
            [MARK.into()]
                .into_iter()
                .chain(hash.as_ref()[..8].iter().map(|it| format!("{it:02x}"))),
        );
        if self
            .client
            .look_up("VIEWS", view, ["comment"])
            .await?
            .is_some_and(|[comment]| comment == wanted)
        {
            return Ok(());
        }
        self.require_free_name().await?;
        let statement = format!(
            "CREATE OR REPLACE VIEW {} COPY GRANTS COMMENT = '{wanted}' AS {query}",
            view.quoted()
        );
        self.define("VIEW", view, &statement).await
    }

    pub(super) async fn require_free_name(&self) -> anyhow::Result<()> {
        let name = &self.current.table;
        let view = self.client.look_up("VIEWS", name, ["comment"]).await?;
        let is_taken = view.is_some_and(|[comment]| !comment.starts_with(MARK))
            || self.client.find_table(name).await?.is_some();
        ensure!(
            !is_taken,
            "{name} exists and is not sinkd's view, so it is left alone; rename it, or choose another current_table"
        );
        Ok(())
    }

    /// Replaces a stream that is missing, stale or on an earlier table. Returns whether it did.
    async fn prepare_stream(&self, creation: u64, is_needed: bool) -> anyhow::Result<bool> {
        let (stream, wanted) = (&self.current.stream, format!("{MARK}{creation}"));
        let found = self.client.look_up("STREAMS", stream, ["comment", "stale"]).await?;
        if !is_needed && found.is_some_and(|[comment, stale]| comment == wanted && !is_true(&stale))
        {
            return Ok(false);
        }
        self.set_phase(NEEDS_STREAM).await?;
        // It starts with every row of the table, as merging a change again does no harm.
        let statement = format!(
            "CREATE OR REPLACE STREAM {} ON TABLE {} APPEND_ONLY = TRUE SHOW_INITIAL_ROWS = TRUE COMMENT = '{wanted}'",
            stream.quoted(),
            self.changes.quoted()
        );
        self.define("STREAM", stream, &statement).await.map(|()| true)
    }

    async fn define(&self, kind: &str, name: &Object, statement: &str) -> anyhow::Result<()> {
        let advice = |error| {
            anyhow!(
                "cannot create {name}: {error}. The role needs CREATE {kind} on the schema, and has to own {}",
                self.changes
            )
        };
        self.client.execute(statement).await.map_err(advice)?;
        tracing::info!("created {} {name}", kind.to_lowercase());
        Ok(())
    }

    async fn set_phase(&self, phase: &str) -> anyhow::Result<()> {
        let state = &self.current.state;
        let statement = format!(
            "ALTER TABLE {} SET COMMENT = {}",
            state.quoted(),
            literal(&format!("{MARK}{phase}"))
        );
        self.client
            .execute(&statement)
            .await
            .map(drop)
            .with_context(|| format!("cannot alter {state}"))
    }

    pub async fn has_data(&self) -> anyhow::Result<bool> {
        let query =
            format!("SELECT SYSTEM$STREAM_HAS_DATA({})", literal(&self.current.stream.quoted()));
        let answer = self.client.execute(&query).await?.data.concat().pop().flatten();
        Ok(is_true(&answer.context("Snowflake did not say whether the stream has data")?))
    }

    /// Adds up the counts that the statement returns.
    async fn change_rows(&self, statement: &str) -> anyhow::Result<u64> {
        Ok(self.on_warehouse(statement).await?.iter().filter_map(|it| it.parse::<u64>().ok()).sum())
    }

    /// Returns the cells that are not null.
    async fn on_warehouse(&self, statement: &str) -> anyhow::Result<Vec<String>> {
        let result =
            self.client.execute_within(statement, MERGE_TIMEOUT).await.map_err(|error| {
                let text = error.to_string();
                let advice = if text.contains("warehouse") {
                    ". Set snowflake.warehouse to one that the role may use"
                } else {
                    ""
                };
                // Snowflake can quote a row after these words.
                anyhow!(
                    "{}{advice}",
                    text.split("Row Values").next().unwrap_or_default().trim_end()
                )
            })?;
        Ok(result.data.into_iter().flatten().flatten().collect())
    }
}

fn advise_rebuild(phase: &str) -> anyhow::Error {
    anyhow!(
        "{phase}, so new changes cannot be matched with the rows, and the table is out of date. No change is lost. \
         Rebuild it from a new snapshot, or from the topic if only sinkd's settings changed; docs/guides/mirroring.md \
         has the steps"
    )
}

fn typed(columns: &[Column]) -> anyhow::Result<Vec<(Name, String)>> {
    let typed = columns.iter().map(|it| Ok((Name::exact(it.name.clone())?, it.declared.clone())));
    typed.collect::<Result<_, String>>().map_err(anyhow::Error::msg)
}
