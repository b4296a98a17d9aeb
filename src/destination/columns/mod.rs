//! Typed columns: a table gets a schema's columns before any row that has them.

mod known;
mod loss;
mod types;

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use super::stream::closed;
use super::table::SHARED_FOR;
use super::{Snowflake, Stop, Stream};
use crate::config::{Config, DestinationKind, Format, Layout, Object, Route, Target};
use crate::record::{Field, Fields};
use crate::snowflake::Error;
use crate::snowflake::sql::tables::{Column, TableProperties, add_columns_statement};
use known::{Known, Needs};

/// For each stream. One that is forgotten costs a comparison in memory, and no statement.
const SCHEMAS_REMEMBERED: usize = 64;
/// For each table. Records can bring their own schemas, and so any number of causes.
const WARNINGS_MAX: usize = 1000;

/// A table's lock is held through its statements, so that its partitions share them.
#[derive(Default)]
pub(super) struct Columns(parking_lot::Mutex<HashMap<Object, Arc<tokio::sync::Mutex<Table>>>>);

#[derive(Default)]
struct Table {
    known: Option<Known>,
    /// The last statement that was refused, with when and why.
    refused: Option<(String, Instant, Error)>,
    warned: HashSet<String>,
}

/// The table whose columns are kept in step with the route's schemas.
pub(super) fn typed_table<'a>(config: &Config, route: &'a Route) -> Option<&'a Object> {
    let Target::Table(table) = &route.target else { return None };
    let has_schemas = route.format.needs_registry()
        || route.format == Format::ConnectJson
        || !route.transforms.is_empty();
    let is_wanted = route.typed_columns && route.layout == Layout::Columns;
    (has_schemas && is_wanted && config.creates_tables()).then_some(table)
}

/// Stands between the partition and `stream`, and passes each batch on once it has its columns.
pub(super) fn screen(
    snowflake: Arc<Snowflake>,
    stream: &mut Stream,
) -> Option<impl Future<Output = Result<Infallible, Stop>> + use<>> {
    let route = stream.source.route.clone();
    let table = typed_table(&snowflake.config, &route)?.clone();
    let (screened, for_destination) = tokio::sync::mpsc::unbounded_channel();
    let mut incoming = std::mem::replace(&mut stream.batches, for_destination);
    let claimed_at = stream.claimed_at.clone();
    Some(async move {
        let mut provided: Vec<Fields> = Vec::new();
        loop {
            let batch = incoming.recv().await.ok_or_else(closed)?;
            for fields in &batch.columns {
                if provided.iter().any(|earlier| Arc::ptr_eq(earlier, fields)) {
                    continue;
                }
                let complete_at =
                    Box::pin(snowflake.provide_columns(&table, &route, fields)).await?;
                // An open channel may not see a later column, whoever added it. The next claim
                // comes after `complete_at`, so this happens once.
                if route.destination == DestinationKind::Named
                    && complete_at > claimed_at.get().copied()
                {
                    return Err(Stop::Rewind(format!(
                        "{table} has new columns, so its channel is reopened"
                    )));
                }
                provided.truncate(SCHEMAS_REMEMBERED - 1);
                provided.insert(0, fields.clone());
            }
            // A destination that has gone is about to say why.
            let _ = screened.send(batch);
        }
    })
}

impl Snowflake {
    fn columns_of(&self, table: &Object) -> Arc<tokio::sync::Mutex<Table>> {
        self.columns.0.lock().entry(table.clone()).or_default().clone()
    }

    /// Comes before a channel is opened, which then need not be reopened for these columns.
    pub(super) async fn read_columns(
        &self,
        table: &Object,
        route: &Route,
        properties: TableProperties,
    ) -> Result<Vec<Column>, Stop> {
        let state = self.columns_of(table);
        let mut state = state.lock().await;
        let columns = self.describe(table, route).await?;
        state.known = Some(Known::new(properties, &columns, state.known.as_ref()));
        Ok(columns)
    }

    /// Returns when the table was first seen to have all of the columns.
    async fn provide_columns(
        &self,
        table: &Object,
        route: &Route,
        fields: &[Field],
    ) -> Result<Option<Instant>, Stop> {
        let state = self.columns_of(table);
        let mut state = state.lock().await;
        let recalled = state.known.as_ref().and_then(|known| {
            let needs = known.needs(table, route, fields);
            let is_settled = needs.are_met() && known.properties.evolves != Some(false);
            (is_settled || known.as_of.elapsed() < SHARED_FOR).then_some((needs, known.properties))
        });
        let (mut needs, properties) = match recalled {
            Some(recalled) => recalled,
            None => self.look_again(&mut state, table, route, fields).await?,
        };
        if let Some(obstacle) = needs.obstacle {
            return Err(Stop::Hold(obstacle));
        } else if !needs.are_met() {
            let statement = add_columns_statement(table, properties.kind(), &needs.columns);
            let refusal = |cause: &dyn std::fmt::Display| {
                Stop::Hold(self.cannot_add(table, properties, &statement, cause))
            };
            if let Some((refused, at, error)) = &state.refused
                && *refused == statement
                && at.elapsed() < SHARED_FOR
            {
                return Err(refusal(error));
            }
            let added =
                self.retry(&route.target).until_answered(|| self.client.execute(&statement)).await;
            // A statement can also fail because another process ran it at the same moment.
            (needs, _) = self.look_again(&mut state, table, route, fields).await?;
            match added {
                Ok(_) if needs.are_met() => tracing::info!("added columns: {statement}"),
                Ok(_) => return Err(refusal(&"they are not there after the statement")),
                Err(_) if needs.are_met() => {}
                Err(error) => {
                    state.refused = Some((statement.clone(), Instant::now(), error.clone()));
                    return Err(refusal(&error));
                }
            }
        }
        for warning in needs.warnings {
            if state.warned.len() < WARNINGS_MAX && state.warned.insert(warning.clone()) {
                tracing::warn!("{warning}");
            }
        }
        Ok(needs.complete_at)
    }

    async fn look_again(
        &self,
        state: &mut Table,
        table: &Object,
        route: &Route,
        fields: &[Field],
    ) -> Result<(Needs, TableProperties), Stop> {
        let found =
            self.retry(&route.target).until_answered(|| self.client.find_table(table)).await;
        let properties = found.map_err(|error| cannot_read(table, &error))?;
        let properties = properties.ok_or_else(|| Stop::Rewind(format!("{table} is gone")))?;
        let columns = self.describe(table, route).await?;
        let known = Known::new(properties, &columns, state.known.as_ref());
        Ok((state.known.insert(known).needs(table, route, fields), properties))
    }

    async fn describe(&self, table: &Object, route: &Route) -> Result<Vec<Column>, Stop> {
        let columns =
            self.retry(&route.target).until_answered(|| self.client.describe_table(table));
        columns.await.map_err(|error| cannot_read(table, &error))
    }

    fn cannot_add(
        &self,
        table: &Object,
        properties: TableProperties,
        statement: &str,
        cause: &dyn std::fmt::Display,
    ) -> String {
        let role = self
            .config
            .snowflake
            .as_ref()
            .and_then(|it| it.role.as_ref())
            .map_or("<role>".into(), |role| role.quoted());
        format!(
            "cannot add columns to {table}: {cause}. Run GRANT OWNERSHIP ON {} {} TO ROLE {role} \
             COPY CURRENT GRANTS, or set typed_columns = false to leave the types to Snowflake, or \
             have the owner run: {statement}",
            properties.kind(),
            table.quoted()
        )
    }
}

fn cannot_read(table: &Object, error: &Error) -> Stop {
    Stop::Hold(format!(
        "cannot read the columns of {table}: {error}. Grant the role SELECT on it, or set \
         snowflake.create_tables = false"
    ))
}
