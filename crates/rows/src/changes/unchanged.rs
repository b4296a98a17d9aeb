//! Debezium's placeholders, which stand for large values that an update left as they were.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::ToSpan;
use sinkd_config::change_columns::{PREFIX, UNCHANGED, after};

use crate::cursor::Json;
use crate::text::close;

const TEXT: &str = "__debezium_unavailable_value";
pub(super) const QUOTED: &str = "\"__debezium_unavailable_value\"";

/// As JSON, for each type that can be large.
static FORMS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let each = |write: fn(u8) -> String| Vec::from_iter(TEXT.bytes().map(write));
    let texts = [TEXT.into(), STANDARD.encode(TEXT), each(|byte| format!("{byte:02x}")).concat()];
    let date = |days: u8| format!("\"{}\"", jiff::civil::date(1970, 1, 1) + i32::from(days).days());
    let map = format!("{{\"{TEXT}\":\"{TEXT}\"}}");
    let others = [
        format!("[{}]", each(|byte| byte.to_string()).join(",")),
        format!("[{}]", each(date).join(",")),
        "[\"b68a35a7-17ad-35b3-af2a-ae46edb4545a\"]".into(),
        format!("{map:?}"),
        map,
    ];
    texts
        .iter()
        .flat_map(|text| [format!("\"{text}\""), format!("[\"{text}\"]")])
        .chain(others)
        .collect()
});

/// Finds the rows that need a closer look. Few do.
static SUSPECTS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let starts = FORMS.iter().map(|form| &form[..12]);
    // Only this kind of match gets the vectorised search. Another would stop at every quote.
    let mut builder = AhoCorasick::builder();
    let built = builder.match_kind(MatchKind::LeftmostFirst).build(starts.chain(["\"_s", "\"_S"]));
    built.expect("a few short patterns")
});

pub(crate) fn is_placeholder(json: &[u8]) -> bool {
    FORMS.iter().any(|form| form.as_bytes() == json)
}

/// Copies the row with a flag in place of each placeholder. Returns false, and writes nothing, if it has none.
pub(super) fn flag(row: Json, has_placeholders: bool, out: &mut Vec<u8>) -> Result<bool, String> {
    if !SUSPECTS.is_match(row.0) {
        return Ok(false);
    } else if row.fields().any(|(key, _)| after(PREFIX, &key.text()).is_some()) {
        return Err(format!(
            "has a field that starts with {PREFIX}, as sinkd's own columns do; rename it with a ReplaceField transform"
        ));
    } else if !has_placeholders || !row.fields().any(|(_, value)| is_placeholder(value.0)) {
        return Ok(false);
    }
    out.push(b'{');
    for (key, value) in row.fields() {
        let parts: [&[u8]; 4] = match is_placeholder(value.0) {
            true => [b"\"", UNCHANGED.as_bytes(), &key.0[1..], b":true,"],
            false => [key.0, b":", value.0, b","],
        };
        parts.iter().for_each(|part| out.extend_from_slice(part));
    }
    close(b'}', out);
    Ok(true)
}
