//! The SQL API.

pub(crate) mod tables;

use std::io::Read;
use std::time::{Duration, Instant};

use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use uuid::Uuid;

use super::{Client, Error, MAX_REPLY_BYTES, Reply, authorise, send};
use crate::config::Object;
pub(crate) use tables::{TableProperties, create_table_statement};

const STATEMENT_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ResultSet {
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
        let index = self
            .result_set_meta_data
            .row_type
            .iter()
            .position(|found| found.name.eq_ignore_ascii_case(column))?;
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

    /// With the database and schema of `neighbour` as the current ones.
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
        let mut result = self.first_part(statement, timeout, neighbour).await?;
        for part in 1..result.result_set_meta_data.partition_info.len() {
            let bearer = self.bearer().await?;
            let request = self.statement_status(&result).query(&[("partition", part)]);
            let reply = send(authorise(request, &bearer.token, bearer.kind)).await?;
            result.data.extend(decompressed(reply)?.json::<ResultSet>()?.data);
        }
        if result.result_set_meta_data.num_rows.is_some_and(|rows| rows > result.data.len()) {
            return Err(Error::NoReply("Snowflake: a result with rows left out".into()));
        }
        Ok(result)
    }

    fn statement_status(&self, result: &ResultSet) -> reqwest::RequestBuilder {
        self.http.get(self.account_url(&["api", "v2", "statements", &result.statement_handle]))
    }

    async fn first_part(
        &self,
        statement: &str,
        timeout: Duration,
        neighbour: Option<&Object>,
    ) -> Result<ResultSet, Error> {
        let bearer = self.bearer().await?;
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
        let request = self.http.post(self.account_url(&["api", "v2", "statements"]));
        let mut request = request.query(&[("requestId", Uuid::new_v4().to_string())]).json(&body);
        let started = Instant::now();
        loop {
            let reply = send(authorise(request, &bearer.token, bearer.kind)).await?;
            let result: ResultSet = reply.json()?;
            if reply.status != 202 {
                return Ok(result);
            }
            if started.elapsed() > timeout + POLL_INTERVAL {
                return Err(Error::NoReply("Snowflake: a statement is still running".into()));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
            request = self.statement_status(&result);
        }
    }
}
