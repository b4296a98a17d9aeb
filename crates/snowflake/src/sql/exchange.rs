//! One statement's requests. Transient failures are retried here, where the request's id and the
//! statement's handle are known: a caller could only run the statement a second time.

use std::time::{Duration, Instant};

use reqwest::RequestBuilder;
use serde_json::Value;
use uuid::Uuid;

use super::{ResultSet, decompressed};
use crate::{Client, Error, Reply};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Pauses before each resubmission. After the last, the caller gets the failure and shows it.
const RESUBMIT_PAUSES_MS: [u64; 2] = [100, 500];

pub(super) struct Exchange<'a> {
    client: &'a Client,
    deadline: Instant,
}

/// Whether a failure is transient. A 408 is not: the statement ran out of time and was cancelled.
fn may_pass(error: &Error) -> bool {
    matches!(error.status(), None | Some(401 | 429 | 499..=599))
}

impl<'a> Exchange<'a> {
    /// `timeout` is the time after which Snowflake cancels the statement.
    pub fn new(client: &'a Client, timeout: Duration) -> Self {
        Self { client, deadline: Instant::now() + timeout + POLL_INTERVAL }
    }

    /// Runs the statement, and returns the result's first part.
    pub async fn run(&self, body: &Value) -> Result<ResultSet, Error> {
        let (mut status, mut result) = self.submit(body).await?;
        let handle = result.statement_handle.clone();
        while status == 202 {
            if !self.pause(POLL_INTERVAL).await {
                return Err(Error::NoReply("Snowflake: a statement is still running".into()));
            }
            (status, result) = self.poll(|| self.status_request(&handle), read_first).await?;
        }
        Ok(result)
    }

    pub async fn later_part(&self, handle: &str, part: usize) -> Result<ResultSet, Error> {
        let request = || self.status_request(handle).query(&[("partition", part)]);
        self.poll(request, |reply| decompressed(reply)?.json()).await
    }

    async fn submit(&self, body: &Value) -> Result<(u16, ResultSet), Error> {
        let mut url = self.client.account_url(&["api", "v2", "statements"]);
        url.query_pairs_mut().append_pair("requestId", &Uuid::new_v4().to_string());
        let request = || self.client.http.post(url.clone()).json(body);
        let mut answer = self.send(request()).await.and_then(read_first);
        for pause in RESUBMIT_PAUSES_MS.map(Duration::from_millis) {
            match &answer {
                Err(error) if self.waits_out(error, pause).await => {}
                _ => break,
            }
            // With `retry`, Snowflake does not run again what has succeeded under the id.
            answer = self.send(request().query(&[("retry", true)])).await.and_then(read_first);
        }
        answer
    }

    /// A 429 here means that the statement is still running.
    async fn poll<T>(
        &self,
        request: impl Fn() -> RequestBuilder,
        read: impl Fn(Reply) -> Result<T, Error>,
    ) -> Result<T, Error> {
        loop {
            match self.send(request()).await.and_then(&read) {
                Err(error) if self.waits_out(&error, POLL_INTERVAL).await => {}
                answer => return answer,
            }
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Reply, Error> {
        self.client.send_as(&self.client.bearer().await?, request).await
    }

    fn status_request(&self, handle: &str) -> RequestBuilder {
        self.client.http.get(self.client.account_url(&["api", "v2", "statements", handle]))
    }

    async fn waits_out(&self, error: &Error, pause: Duration) -> bool {
        may_pass(error) && self.pause(pause.max(error.retry_after().unwrap_or_default())).await
    }

    /// Returns false, at once, if it would end after the deadline.
    async fn pause(&self, pause: Duration) -> bool {
        let has_time = pause < self.deadline.saturating_duration_since(Instant::now());
        if has_time {
            tokio::time::sleep(pause).await;
        }
        has_time
    }
}

/// Parses a result's first part. A reply with no handle comes from some gateway, and must not be
/// mistaken for a result with no rows.
fn read_first(reply: Reply) -> Result<(u16, ResultSet), Error> {
    let result: ResultSet = reply.json()?;
    if result.statement_handle.is_empty() {
        return Err(Error::NoReply(format!("Snowflake: a {} with no statement", reply.status)));
    }
    Ok((reply.status, result))
}
