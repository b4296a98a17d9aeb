//! Whether values, in the forms that the encoder writes, read back exactly.

use super::finding::{Answer, Miss, Probe, differs, judge};
use super::scratch::{Rows, Scratch, row};

pub(super) const COLUMNS: &str = "V_INTEGER BIGINT, V_DECIMAL NUMBER(38,18), V_FLOAT DOUBLE, \
    V_BYTES BINARY, V_DATE DATE, V_TIME TIME(9), V_INSTANT TIMESTAMP_LTZ(9), \
    V_LOCAL TIMESTAMP_NTZ(9), V_NESTED VARIANT";

struct Kind {
    subject: &'static str,
    column: &'static str,
    /// An expression of `{}`, the column, that gives the same text in any session.
    read: &'static str,
    /// The JSON that is sent, and the text that should come back.
    samples: &'static [(&'static str, &'static str)],
}

const DATE: &str = "TO_VARCHAR({}, 'YYYY-MM-DD')";
const TIME: &str = "TO_VARCHAR({}, 'HH24:MI:SS.FF9')";
const TIMESTAMP: &str = "TO_VARCHAR({}, 'YYYY-MM-DD HH24:MI:SS.FF9')";

/// Marks the kinds of value that are written only with the connector's types.
const CONNECTOR: &str = "the connector's";

const KINDS: [Kind; 13] = [
    Kind {
        subject: "integers",
        column: "V_INTEGER",
        read: "{}",
        samples: &[
            ("-9223372036854775808", "-9223372036854775808"),
            ("18446744073709551615", "18446744073709551615"),
        ],
    },
    Kind {
        subject: "decimals",
        column: "V_DECIMAL",
        read: "{}",
        samples: &[(
            "-12345678901234567890.123456789012345678",
            "-12345678901234567890.123456789012345678",
        )],
    },
    Kind {
        subject: "doubles",
        column: "V_FLOAT",
        read: "CASE WHEN {} = '0.30000000000000004'::FLOAT THEN 'the same' ELSE 'another' END",
        samples: &[("0.30000000000000004", "the same")],
    },
    Kind {
        subject: "NaN and infinities",
        column: "V_FLOAT",
        read: "{}",
        samples: &[(r#""NaN""#, "NaN"), (r#""Inf""#, "inf"), (r#""-Inf""#, "-inf")],
    },
    Kind {
        subject: "bytes",
        column: "V_BYTES",
        read: "HEX_ENCODE({})",
        // The second is valid hex too.
        samples: &[(r#""AP/7/w==""#, "00FFFBFF"), (r#""CAFE""#, "080144")],
    },
    Kind {
        subject: "dates",
        column: "V_DATE",
        read: DATE,
        samples: &[(r#""2024-02-29""#, "2024-02-29"), (r#""1899-12-30""#, "1899-12-30")],
    },
    Kind {
        subject: "times",
        column: "V_TIME",
        read: TIME,
        samples: &[(r#""23:59:59.123456789""#, "23:59:59.123456789")],
    },
    Kind {
        subject: "instants",
        column: "V_INSTANT",
        read: TIMESTAMP,
        samples: &[
            (r#""2025-06-01T08:30:15.123456789Z""#, "2025-06-01 08:30:15.123456789"),
            (r#""1969-12-31T23:59:59.999Z""#, "1969-12-31 23:59:59.999000000"),
        ],
    },
    Kind {
        subject: "local timestamps",
        column: "V_LOCAL",
        read: TIMESTAMP,
        // This time never occurred in Los Angeles, an account's default zone:
        // daylight saving skipped it.
        samples: &[(r#""2025-03-09T02:30:00.123456""#, "2025-03-09 02:30:00.123456000")],
    },
    Kind {
        subject: "nested integers",
        column: "V_NESTED",
        read: "{}:n::STRING",
        samples: &[(r#"{"n":9223372036854775807}"#, "9223372036854775807")],
    },
    Kind {
        subject: "the connector's dates",
        column: "V_DATE",
        read: DATE,
        samples: &[(r#""2024-02-29T00:00:00.000Z""#, "2024-02-29")],
    },
    Kind {
        subject: "the connector's times",
        column: "V_TIME",
        read: TIME,
        samples: &[(r#""13:45:10.250Z""#, "13:45:10.250000000")],
    },
    Kind {
        subject: "the connector's timestamps",
        column: "V_LOCAL",
        read: TIMESTAMP,
        samples: &[
            (r#""2025-06-01T08:30:15.042Z""#, "2025-06-01 08:30:15.042000000"),
            (r#""1748766615042""#, "2025-06-01 08:30:15.042000000"),
        ],
    },
];

const CHANNELS: [&str; 2] = ["elastic", "named"];

impl Kind {
    fn id(&self, channel: &str, sample: usize) -> String {
        format!("value {channel} {} {sample}", self.subject)
    }

    /// `index` is this kind's place in each row, after the id.
    fn check(&self, index: usize, rows: &Rows) -> Answer {
        for channel in CHANNELS {
            for (sample, (json, expected)) in self.samples.iter().enumerate() {
                let id = Some(self.id(channel, sample));
                let Some(row) = rows.iter().find(|row| row.first() == Some(&id)) else {
                    return differs(format!(
                        "a row with {json} is rejected on the {channel} channel"
                    ));
                };
                let found = row.get(index + 1).and_then(Option::as_deref).unwrap_or("NULL");
                if !found.eq_ignore_ascii_case(expected) {
                    return differs(format!(
                        "{json} reads back as {found} on the {channel} channel"
                    ));
                }
            }
        }
        Ok("they read back exactly".into())
    }
}

pub(super) fn probe(scratch: &Scratch) -> Probe<'_> {
    Box::pin(async {
        let rows = match round_trip(scratch).await {
            Ok(rows) => rows,
            Err(Miss::Differs(why) | Miss::Doubtful(why) | Miss::Unanswered(why)) => {
                return vec![judge("values", "", Err(Miss::Unanswered(why)))];
            }
        };
        let finding = |(index, kind): (usize, &Kind)| match kind.check(index, &rows) {
            Err(Miss::Differs(found)) if kind.subject.starts_with(CONNECTOR) => {
                judge(kind.subject, "Set types = \"exact\"", Err(Miss::Doubtful(found)))
            }
            answer => judge(
                kind.subject,
                "Give such fields VARCHAR columns, or cast them to strings with a Cast transform",
                answer,
            ),
        };
        KINDS.iter().enumerate().map(finding).collect()
    })
}

/// Each value has a row to itself, so that one which is rejected hides no other.
async fn round_trip(scratch: &Scratch) -> Result<Rows, Miss> {
    let [elastic, named] = CHANNELS.map(|channel| {
        let rows = KINDS.iter().flat_map(|kind| {
            kind.samples.iter().enumerate().map(move |(sample, (json, _))| {
                row(&kind.id(channel, sample), &format!("\"{}\":{json}", kind.column))
            })
        });
        rows.collect::<String>() + &row(&format!("last value {channel}"), "")
    });
    scratch.send_elastic(&scratch.target, &elastic).await?;
    scratch.send(&mut scratch.open("VALUES").await?, &named, 1).await?;
    for channel in CHANNELS {
        scratch.landed(&scratch.table, &format!("last value {channel}"), "ID").await?;
    }
    let reads = KINDS.map(|kind| kind.read.replace("{}", kind.column)).join(", ");
    let table = scratch.table.quoted();
    scratch.select(&format!("SELECT ID, {reads} FROM {table} WHERE ID LIKE 'value %'")).await
}
