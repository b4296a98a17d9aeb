//! Trying again for ever, with jitter, and with the cause on show meanwhile.

use std::fmt::Display;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::observe::{Status, Trouble, metrics};
use crate::snowflake::{Error, Remedy};

const FIRST_DELAY: Duration = Duration::from_millis(50);
/// Jitter can double it.
const LONGEST_DELAY: Duration = Duration::from_secs(5);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// The retries of one call.
pub(super) struct Retry<'a> {
    status: &'a Status,
    subject: &'a (dyn Display + Sync),
    delays: Option<Box<ExponentialBackoff>>,
    trouble: Option<Trouble<'a>>,
}

impl<'a> Retry<'a> {
    pub fn new(status: &'a Status, subject: &'a (dyn Display + Sync)) -> Self {
        Self { status, subject, delays: None, trouble: None }
    }

    pub async fn wait(&mut self, error: &Error) {
        metrics::retried(error.label());
        let (cause, detail) = (error.label(), format!("retrying: {error}"));
        match &self.trouble {
            Some(trouble) => trouble.restate(cause, detail),
            None => {
                self.trouble = Some(self.status.trouble(self.subject.to_string(), cause, detail))
            }
        }
        let delays = self.delays.get_or_insert_with(|| {
            let delays =
                ExponentialBuilder::new().with_min_delay(FIRST_DELAY).with_max_delay(LONGEST_DELAY);
            Box::new(delays.with_jitter().without_max_times().build())
        });
        let asked = error.retry_after().unwrap_or_default().min(LONGEST_RETRY_AFTER);
        tokio::time::sleep(asked + delays.next().unwrap_or(LONGEST_DELAY)).await;
    }

    /// Repeats `call` until it succeeds, or fails in a way that repeating won't mend.
    pub async fn until_answered<T, F: Future<Output = Result<T, Error>>>(
        mut self,
        call: impl Fn() -> F,
    ) -> Result<T, Error> {
        loop {
            // Boxed, or each of thousands of idle streams would keep room for a request.
            match Box::pin(call()).await {
                Err(error) if error.remedy() == Remedy::Retry => self.wait(&error).await,
                answer => return answer,
            }
        }
    }
}
