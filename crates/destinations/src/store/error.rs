//! What a store's failures mean.

use std::sync::LazyLock;

use regex::Regex;
use sinkd_net::https::root_cause;
use sinkd_snowflake::retry::Failure;
use sinkd_util::words::tidy;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("a file of that name exists, or is being written")]
    Taken,
    /// A failure that a person has to fix.
    #[error("{0}")]
    Refused(String),
    /// A failure that may be transient.
    #[error("{0}")]
    Failed(String),
}

impl Failure for Error {
    fn may_pass(&self) -> bool {
        matches!(self, Self::Failed(_))
    }

    fn cause(&self) -> &'static str {
        "lake"
    }
}

pub(super) const RESTORE: &str = "Restore the file; or stop sinkd, move the file out of the lake, \
    and run `sinkd offsets reset` to the offset in its name";

/// object_store gives a listing's status only as text.
static STATUS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"status code: (\d{3})").expect("a valid pattern"));

/// The parts of an S3 error that are safe to quote. The rest can hold the request's session token.
static QUOTABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("<(?:Code|Message)>([^<]*)<").expect("a valid pattern"));

/// The codes for an upload that differs from its checksum.
const DAMAGED: [&str; 2] = ["<Code>BadDigest<", "<Code>XAmzContentChecksumMismatch<"];

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        match error {
            object_store::Error::AlreadyExists { .. } => Self::Taken,
            other if is_unusable_folder(&other) => Self::Refused(format!(
                "{}. lake.url must name a folder that sinkd may read and write",
                root_cause(&other)
            )),
            other => Self::described_as(&root_cause(&other)),
        }
    }
}

/// Whether an upload can never be completed, as the store no longer has its parts.
pub(super) fn is_lost_upload(error: &object_store::Error) -> bool {
    let codes = ["<Code>NoSuchUpload<", "<Code>InvalidPart<", "<Code>InvalidBlockList<"];
    let is_local = |source: &(dyn std::error::Error + 'static)| source.is::<std::io::Error>();
    matches!(error, object_store::Error::NotFound { source, .. } if is_local(&**source))
        || codes.iter().any(|it| root_cause(error).contains(it))
}

fn is_unusable_folder(error: &object_store::Error) -> bool {
    use std::io::ErrorKind::{NotADirectory, PermissionDenied, ReadOnlyFilesystem};
    let is_local = matches!(error, object_store::Error::Generic { store: "LocalFileSystem", .. });
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |it| it.source());
    let mut kinds = causes.filter_map(|cause| Some(cause.downcast_ref::<std::io::Error>()?.kind()));
    is_local
        && kinds.any(|kind| [NotADirectory, PermissionDenied, ReadOnlyFilesystem].contains(&kind))
}

impl Error {
    pub(super) fn described_as(text: &str) -> Self {
        let Some(status) = STATUS.captures(text).and_then(|found| found[1].parse::<u16>().ok())
        else {
            return if text.contains("incorrectly configured region") {
                Self::Refused("the bucket is in another region; set lake.region".into())
            } else if text.contains("InvalidContentType") {
                Self::Refused("lake.endpoint does not speak TLS; begin it with http://".into())
            } else if text.contains("UnknownIssuer") {
                Self::Failed(format!("{}; give the store's CA in lake.ca_file", tidy(text)))
            } else if text.contains("CaUsedAsEndEntity") {
                Self::Failed(format!(
                    "{}; {}",
                    tidy(text),
                    sinkd_util::words::CA_CERTIFICATE_ADVICE
                ))
            } else if text.contains("Connection reset") {
                // A server that expects TLS may hang up without reading the whole request.
                let advice =
                    "if lake.endpoint is http:// and the store speaks TLS, begin it with https://";
                Self::Failed(format!("{}; {advice}", tidy(text)))
            } else {
                Self::Failed(tidy(text))
            };
        };
        let quoted = QUOTABLE.captures_iter(text).map(|found| format!(", {}", &found[1]));
        let answer = tidy(&format!("the store answered {status}{}", quoted.collect::<String>()));
        let answer = answer.trim_end_matches('.');
        let advice = match status {
            _ if text.contains("<Code>RequestTimeout<") => return Self::Failed(answer.into()),
            400 if text.contains("HTTPS") => "lake.endpoint speaks TLS; begin it with https://",
            400 if text.contains("Object Lock") => "Object Lock needs lake.checksum = true",
            // Sent again, the file may come through whole.
            400 if DAMAGED.iter().any(|code| text.contains(code)) => {
                return Self::Failed(answer.into());
            }
            400 | 501 if text.to_lowercase().contains("checksum") => {
                "If the store takes no checksums, set lake.checksum = false"
            }
            400 | 501 if text.contains("KMS") => {
                "Check lake.kms_key_id, and that the store has a KMS"
            }
            401 | 403 => {
                "Check the credentials, which have to list, read and write objects. On S3 that is s3:ListBucket, s3:GetObject and s3:PutObject"
            }
            404 if text.contains("<Code>NoSuchUpload<") => {
                "The store has dropped an upload that was under way; let its rule for those wait longer"
            }
            404 => "Check lake.url, and that the bucket exists",

            501 => {
                "The store must support conditional writes, and checksums unless lake.checksum = false"
            }
            408 | 429 | 500.. => return Self::Failed(answer.into()),
            _ => "Check lake.region, lake.endpoint and the credentials",
        };
        Self::Refused(format!("{answer}. {advice}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_about_tls_or_checksums_names_its_setting() {
        for (text, advice) in [
            ("invalid peer certificate: UnknownIssuer", "lake.ca_file"),
            ("invalid peer certificate: Other(OtherError(CaUsedAsEndEntity))", "CA:FALSE"),
            (
                "status code: 501 <Message>Server side encryption specified but KMS is not configured<",
                "has a KMS",
            ),
            ("received corrupt message of type InvalidContentType", "begin it with http://"),
            (
                "status code: 400 Bad Request: Client sent an HTTP request to an HTTPS server.",
                "begin it with https://",
            ),
            ("status code: 400 <Message>x-amz-checksum-sha256 is unknown<", "checksum = false"),
            (
                "status code: 400 <Message>A checksum is required with Object Lock<",
                "checksum = true",
            ),
        ] {
            assert!(Error::described_as(text).to_string().ends_with(advice), "{text}");
        }
    }
}
