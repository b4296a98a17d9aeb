//! The SQL API.

mod exchange;
pub mod tables;
#[cfg(test)]
mod tests;

use std::io::Read;
use std::time::Duration;

use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use sinkd_config::Object;

use super::{Client, Error, MAX_REPLY_BYTES, Reply};
use exchange::Exchange;
pub use tables::{TableProperties, create_table_statement};

const STATEMENT_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResultSet {
    statement_handle: String,
    result_set_meta_data: Shape,
    pub data: Vec<Vec<Option<String>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Shape {
    row_type: Vec<Column>,
    num_rows: Option<usize>,
    /// One for each part that the result comes in.
    partition_info: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
struct Column {
    name: String,
}

impl ResultSet {
    pub fn cell<'a>(&self, row: &'a [Option<String>], column: &str) -> Option<&'a str> {
        let columns = &self.result_set_meta_data.row_type;
        let index = columns.iter().position(|found| found.name.eq_ignore_ascii_case(column))?;
        row.get(index)?.as_deref()
    }
}

/// Every part of a result but the first comes gzipped, asked for or not.
fn decompressed(reply: Reply) -> Result<Reply, Error> {
    if !reply.body.starts_with(&[0x1F, 0x8B]) {
        return Ok(reply);
    }
    let mut body = Vec::new();
    let read =
        MultiGzDecoder::new(&*reply.body).take(MAX_REPLY_BYTES as u64).read_to_end(&mut body);
    read.map_err(|error| Error::NoReply(format!("Snowflake: a damaged result ({error})")))?;
    Ok(Reply { body, ..reply })
}

impl Client {
    /// Only for statements that are safe to repeat, and whose whole result fits in memory.
    pub async fn execute(&self, statement: &str) -> Result<ResultSet, Error> {
        self.execute_within(statement, STATEMENT_TIMEOUT).await
    }

    /// Has Snowflake cancel the statement after `timeout`.
    pub async fn execute_within(
        &self,
        statement: &str,
        timeout: Duration,
    ) -> Result<ResultSet, Error> {
        self.whole_result(statement, timeout, None).await
    }

    /// Runs the statement with the database and schema of `neighbour` as the current ones.
    pub async fn execute_beside(
        &self,
        neighbour: &Object,
        statement: &str,
    ) -> Result<ResultSet, Error> {
        self.whole_result(statement, STATEMENT_TIMEOUT, Some(neighbour)).await
    }

    async fn whole_result(
        &self,
        statement: &str,
        timeout: Duration,
        neighbour: Option<&Object>,
    ) -> Result<ResultSet, Error> {
        // sinkd's times have no zone and mean UTC, while an account's default is Los Angeles.
        let mut body = json!({
            "statement": statement,
            "timeout": timeout.as_secs(),
            "parameters": {"timezone": "UTC"},
        });
        for (field, name) in [
            ("role", self.settings.role.as_ref()),
            ("warehouse", self.settings.warehouse.as_ref()),
            ("database", neighbour.map(|object| &object.database)),
            ("schema", neighbour.map(|object| &object.schema)),
        ] {
            if let Some(name) = name {
                body[field] = name.as_str().into();
            }
        }
        let mut result = Exchange::new(self, timeout).run(&body).await?;
        for part in 1..result.result_set_meta_data.partition_info.len() {
            let exchange = Exchange::new(self, STATEMENT_TIMEOUT);
            result.data.extend(exchange.later_part(&result.statement_handle, part).await?.data);
        }
        if result.result_set_meta_data.num_rows.is_some_and(|rows| rows > result.data.len()) {
            return Err(Error::NoReply("Snowflake: a result with rows left out".into()));
        }
        Ok(result)
    }
}
