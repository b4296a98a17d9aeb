//! The encoder against serde_json: any bytes give a bad record, or one line with the same values.

use std::collections::HashSet;
use std::sync::LazyLock;

use parking_lot::Mutex;
use proptest::collection::vec;
use proptest::prelude::*;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::super::json::{MAX_DEPTH, Outline, Scanner};
use super::{Encoder, VARIANT, encode_with, encoder};

/// Unlike `serde_json::Value`, it keeps the digits of numbers and every repeat of a key.
#[derive(Clone, Debug, PartialEq)]
enum Tree {
    Literal(String),
    Text(String),
    Array(Vec<Tree>),
    Object(Vec<(String, Tree)>),
}

struct Fields<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Fields(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        to.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

fn all_differ(keys: impl Iterator<Item = String>) -> bool {
    let mut seen = HashSet::new();
    keys.into_iter().all(|key| seen.insert(key))
}

/// `None` for what Snowflake could not store.
fn parse(text: &str, depth_left: usize) -> Option<Tree> {
    let text = serde_json::from_str::<&RawValue>(text).ok()?.get();
    let child = |raw: &RawValue| parse(raw.get(), depth_left - 1);
    Some(match text.as_bytes()[0] {
        b'[' | b'{' if depth_left == 0 => return None,
        b'"' => Tree::Text(serde_json::from_str(text).ok()?),
        b'[' => Tree::Array(
            serde_json::from_str::<Vec<&RawValue>>(text)
                .ok()?
                .into_iter()
                .map(child)
                .collect::<Option<_>>()?,
        ),
        b'{' => {
            let Fields(fields) = serde_json::from_str(text).ok()?;
            all_differ(fields.iter().map(|(key, _)| key.clone())).then_some(())?;
            Tree::Object(
                fields
                    .into_iter()
                    .map(|(key, raw)| Some((key, child(raw)?)))
                    .collect::<Option<_>>()?,
            )
        }
        _ => Tree::Literal(text.to_owned()),
    })
}

/// The row's fields before its metadata, or `None` for a bad record.
fn expected_fields(value: &[u8], columns: bool) -> Option<Vec<(String, Tree)>> {
    let text = str::from_utf8(value).ok()?;
    let text =
        Some(text.trim_end_matches('\0')).filter(|it| !it.trim_ascii().is_empty()).unwrap_or(text);
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if matches!(text.trim_matches([' ', '\t', '\r', '\n']), "" | "null") {
        return Some(Vec::new());
    }
    match parse(text, MAX_DEPTH)? {
        Tree::Object(mut fields) if columns => {
            all_differ(fields.iter().map(|(key, _)| key.to_ascii_uppercase())).then_some(())?;
            let own =
                fields.iter_mut().find(|(key, _)| key.eq_ignore_ascii_case("RECORD_METADATA"));
            own.into_iter().for_each(|(key, _)| key.insert(0, '_'));
            Some(fields)
        }
        tree => (!columns).then(|| vec![("RECORD_CONTENT".into(), tree)]),
    }
}

fn check(value: &[u8], key: Option<&[u8]>, headers: &[(Vec<u8>, Option<Vec<u8>>)]) {
    static ENCODERS: LazyLock<Mutex<[(bool, Encoder); 2]>> = LazyLock::new(|| {
        // What a table would make of the row has tests of its own.
        let unchecked = |settings| encoder(&format!("on_mismatch = 'send'\n{settings}"));
        Mutex::new([(true, unchecked("")), (false, unchecked(VARIANT))])
    });
    let headers = headers.iter().map(|(name, value)| (name.as_slice(), value.as_deref())).collect();
    for (columns, encoder) in &mut *ENCODERS.lock() {
        let fields = encode_with(encoder, key, Some(value), &headers).ok().map(|row| {
            assert_eq!(
                row.find(['\n', '\r']),
                Some(row.len() - 1),
                "not exactly one line: {row:?}"
            );
            let Some(Tree::Object(mut fields)) = parse(&row, MAX_DEPTH + 1) else {
                panic!("not storable: {row}")
            };
            assert_eq!(fields.pop().unwrap().0, "RECORD_METADATA");
            fields
        });
        assert_eq!(
            fields,
            expected_fields(value, *columns),
            "{:?}",
            String::from_utf8_lossy(value)
        );
    }
}

/// Mostly valid, with the awkward parts made likely.
fn json() -> BoxedStrategy<String> {
    let space = "[ \t\r\n]{0,2}".prop_map(String::from).boxed();
    let half_pair = r#""a?\\ud[8c]00(\\u0041)?""#;
    let whole_text = r#""([a-z é😀]{1,9}|\\[nt"\\/bfr]|\\u00[0-7][0-9aA]|\\ud83d\\uDE00){0,4}""#;
    let key = prop_oneof![
        6 => whole_text,
        2 => r#""([abAB@`]|\\u0061|prefix__[a-cA]__suffix)""#,
        1 => r#""(RECORD_METADATA|record_metadata|\\u0052ECORD_METADATA)""#,
    ]
    .boxed();
    let leaf = prop_oneof![
        10 => r"-?(0|[1-9][0-9]{0,40})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,4})?",
        10 => whole_text,
        1 => half_pair,
        4 => "true|false|null",
    ];
    let padded = move |inner: BoxedStrategy<String>| {
        (space.clone(), inner, space.clone()).prop_map(|(a, b, c)| a + &b + &c).boxed()
    };
    let nested = leaf.prop_recursive(4, 40, 6, move |inner| {
        let field = (padded(key.clone()), padded(inner.clone()))
            .prop_map(|(key, value)| format!("{key}:{value}"));
        prop_oneof![
            2 => vec(padded(inner), 0..5).prop_map(|items| format!("[{}]", items.join(","))),
            6 => vec(field.clone(), 0..6).prop_map(|fields| format!("{{{}}}", fields.join(","))),
            1 => vec(field, 20..30).prop_map(|fields| format!("{{{}}}", fields.join(","))),
        ]
    });
    nested.boxed()
}

fn few_bytes() -> impl Strategy<Value = Vec<u8>> + Clone {
    vec(prop_oneof![any::<u8>(), proptest::sample::select(&b"a\"\\\n"[..])], 0..4)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: ProptestConfig::default().cases * 8, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn documents(
        value in json(),
        key in proptest::option::of(few_bytes()),
        headers in vec((few_bytes(), proptest::option::of(few_bytes())), 0..4),
    ) {
        check(value.as_bytes(), key.as_deref(), &headers);
    }

    #[test]
    fn damaged_documents(value in json(), edits in vec((any::<prop::sample::Index>(), 0..3usize, vec(token_byte(), 0..2)), 1..3)) {
        let mut value = value.into_bytes();
        for (place, removed, inserted) in edits {
            let start = place.index(value.len() + 1);
            value.splice(start..(start + removed).min(value.len()), inserted);
        }
        check(&value, None, &[]);
    }

    #[test]
    fn an_outline_takes_only_what_the_full_check_takes(
        value in json(),
        edits in vec((any::<prop::sample::Index>(), 0..3usize, vec(token_byte(), 0..2)), 0..3),
        columns: bool,
    ) {
        let value = value.replace(['\r', '\n'], "");
        let first = format!(r#"{{"a":{value},"list":[{value},{value}],"last":"{:80}"}}"#, "");
        let (mut scanner, mut next) = (Scanner::default(), first.clone().into_bytes());
        let Ok(document) = scanner.scan(first.as_bytes(), columns) else { return Ok(()) };
        let outline = Outline::of(&document);
        for (place, removed, inserted) in edits {
            let start = place.index(next.len() + 1);
            next.splice(start..(start + removed).min(next.len()), inserted);
        }
        let mut values = Vec::new();
        let outlined = outline.check(&next, &mut scanner, |_, value| {
            values.push(next[value].to_vec());
            true
        });
        prop_assert!(outlined.is_some() || next != first.as_bytes());
        if let Some(outlined) = outlined {
            let full = scanner.scan(&next, columns).unwrap();
            let [a, b] = [&outlined, &full].map(|document| {
                let mut row = Vec::new();
                document.write_open_object(&mut row);
                (row, document.has_long_number)
            });
            prop_assert_eq!(a, b);
            prop_assert_eq!(values, Vec::from_iter(scanner.top_fields(&full).map(|it| it.value)));
        }
    }

    #[test]
    fn any_bytes(value in prop_oneof![vec(any::<u8>(), 0..40), vec(token_byte(), 0..12)]) {
        check(&value, None, &[]);
    }
}

#[test]
fn nesting_around_the_limit() {
    for depth in MAX_DEPTH - 2..MAX_DEPTH + 2 {
        for inner in ["1", "[]", "{}"] {
            check(
                format!("{}{inner}{}", "{\"a\":".repeat(depth), "}".repeat(depth)).as_bytes(),
                None,
                &[],
            );
        }
    }
}

fn token_byte() -> impl Strategy<Value = u8> + Clone {
    prop_oneof![9 => proptest::sample::select(&b"{}[]\",:\\ \n\r\t\0\x0b\x1f\x7f0019.eE+-ud"[..]), 1 => any::<u8>()]
}
