//! What a probe found, as one line.

use futures_util::future::LocalBoxFuture;
use sinkd_snowflake::Error;

use crate::tools::preflight::Verdict;

/// The advice when named channels behave in a way that no setting can work around.
pub(super) const USE_ELASTIC: &str =
    "Named channels cannot be relied on here; set destination = \"elastic\"";

pub(super) type Probe<'a> = LocalBoxFuture<'a, Vec<Finding>>;

/// What was found, if it is what sinkd assumes.
pub(super) type Answer = Result<String, Miss>;

pub(super) enum Miss {
    /// What was found instead.
    Differs(String),
    /// What was found instead, when the difference matters only to some users.
    Doubtful(String),
    /// Why there is no answer either way.
    Unanswered(String),
}

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        match error.status() {
            Some(400 | 404..=407 | 409..=428) => Self::Differs(error.to_string()),
            _ => Self::Unanswered(error.to_string()),
        }
    }
}

pub(super) fn differs<T>(found: impl Into<String>) -> Result<T, Miss> {
    Err(Miss::Differs(found.into()))
}

pub(super) type Finding = (Verdict, String);

/// `advice` is shown if the answer is not what sinkd assumes.
pub(super) fn judge(subject: &str, advice: &str, answer: Answer) -> Finding {
    match answer {
        Ok(found) => (Verdict::Passed, format!("{subject}: {found}")),
        Err(Miss::Differs(found)) => (Verdict::Failed, format!("{subject}: {found}. {advice}")),
        Err(Miss::Doubtful(found)) => (Verdict::Doubtful, format!("{subject}: {found}. {advice}")),
        Err(Miss::Unanswered(why)) => (Verdict::Failed, format!("{subject}: not tested: {why}")),
    }
}

pub(super) fn probe<'a>(
    subject: &'a str,
    advice: &'a str,
    ask: impl Future<Output = Answer> + 'a,
) -> Probe<'a> {
    Box::pin(async move { vec![judge(subject, advice, ask.await)] })
}
