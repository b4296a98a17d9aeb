//! Probes of streams and merges, with the statements that keep a current table.

use sinkd_config::change_columns::{self, EPOCH, KEY, KEY_FIELDS, LOG, OFFSET, OP, TIME};
use sinkd_config::{Column, Current, Name, Object, Target};
use sinkd_destinations::current::{Merger, Statements};
use sinkd_snowflake::sql::tables::{add_columns_statement, create_standard_statement};

use super::finding::{Answer, Miss, Probe, differs, judge};
use super::scratch::Scratch;

const ADVICE: &str = "Routes with current_table cannot be relied on here; others are not affected";

/// A table of changes, and its current table.
pub(super) fn objects(scratch: &Scratch) -> (Object, Current) {
    let beside = |suffix: &str| {
        let name = Name::exact(format!("{}_{suffix}", scratch.table.name))
            .expect("a short, printable name");
        Object { name, ..scratch.table.clone() }
    };
    (beside("CHANGES"), Current::new(beside("CURRENT")).expect("a short name"))
}

/// Its findings only warn, as a role that keeps no current table need not have the grants.
pub(super) fn probe(scratch: &Scratch) -> Probe<'_> {
    Box::pin(async move {
        let (changes, current) = objects(scratch);
        let trial = Trial {
            scratch,
            merger: Merger { client: &scratch.client, current: &current, changes: &changes },
        };
        let doubt = |(Miss::Differs(why) | Miss::Doubtful(why) | Miss::Unanswered(why))| {
            Miss::Doubtful(why)
        };
        let first = trial.first_merge().await;
        let is_ready = first.is_ok();
        let mut answers = vec![("current table", first)];
        if is_ready {
            answers.push(("stream", trial.stream().await));
            answers.push(("merges at once", trial.overlap().await));
            answers.push(("outdated merge", trial.outdated().await));
        }
        answers
            .into_iter()
            .map(|(subject, answer)| judge(subject, ADVICE, answer.map_err(doubt)))
            .collect()
    })
}

struct Trial<'a> {
    scratch: &'a Scratch,
    merger: Merger<'a>,
}

fn failed(error: anyhow::Error) -> Miss {
    Miss::Differs(format!("{error:#}"))
}

impl Trial<'_> {
    async fn send(&self, id: &str) -> Result<(), Miss> {
        let row = serde_json::json!({"ID": id, KEY: id, KEY_FIELDS: "id", OP: "c", LOG: "a", EPOCH: 0, OFFSET: 0, TIME: 0});
        self.scratch
            .send_elastic(&Target::Table(self.merger.changes.clone()), &format!("{row}\n"))
            .await?;
        self.scratch.landed(self.merger.changes, id, "ID").await.map(drop)
    }

    async fn require_rows(&self, ids: &[&str]) -> Result<(), Miss> {
        let found = self
            .scratch
            .select(&format!("SELECT ID FROM {} ORDER BY ID", self.merger.current.table.quoted()))
            .await?;
        let found = Vec::from_iter(found.concat().into_iter().flatten());
        if found == ids {
            Ok(())
        } else {
            differs(format!("it has the rows {found:?}, and not {ids:?}"))
        }
    }

    async fn first_merge(&self) -> Answer {
        let columns = change_columns::ALL.map(|(name, kind)| format!("{name} {kind}")).join(", ");
        self.merger
            .client
            .execute(&create_standard_statement(
                self.merger.changes,
                &format!("{columns}, ID VARCHAR"),
            ))
            .await?;
        self.send("a").await?;
        self.merger.round().await.map_err(failed)?;
        self.require_rows(&["a"])
            .await
            .map(|()| "a new stream starts with the table's rows, and they are merged".into())
    }

    async fn stream(&self) -> Answer {
        if self.merger.has_data().await.map_err(failed)? {
            return differs(
                "it still has data after a merge, so an idle table would wake the warehouse",
            );
        }
        self.send("b").await?;
        let has_data = async || Ok(self.merger.has_data().await.map_err(failed)?.then_some(()));
        self.scratch.until("it does not show an elastic channel's row", has_data).await?;
        Ok("it is empty after a merge, and shows an elastic channel's rows".into())
    }

    async fn columns(&self) -> Result<Vec<Column>, Miss> {
        Ok(self.merger.client.describe_table(self.merger.changes).await?)
    }

    async fn overlap(&self) -> Answer {
        let Merger { client, current, changes } = self.merger;
        let merge = Statements::new(current, changes, &self.columns().await?).merge();
        // One may be refused, which does no harm.
        let (first, second) = tokio::join!(client.execute(&merge), client.execute(&merge));
        first.or(second)?;
        self.require_rows(&["a", "b"]).await.map(|()| "two of them gave a new key one row".into())
    }

    async fn outdated(&self) -> Answer {
        let Merger { client, current, changes } = self.merger;
        let merge = Statements::new(current, changes, &self.columns().await?).merge();
        let added = (Name::parse("ADDED").expect("a plain name"), "VARCHAR".into());
        client.execute(&add_columns_statement(changes, "TABLE", &[added])).await?;
        if client.execute(&merge).await.is_ok() {
            return differs(
                "it ran although the table has a new column, whose values it would lose",
            );
        }
        self.send("c").await?;
        self.merger.round().await.map_err(failed)?;
        self.require_rows(&["a", "b", "c"])
            .await
            .map(|()| "it fails once a column is added, and the next one works".into())
    }
}
