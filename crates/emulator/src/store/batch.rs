//! Splits NDJSON into rows and top-level fields, without building a tree or knowing the table.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::Range;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// Nested values are checked by recursion, which has to fit the stack.
const DEPTH_MAX: usize = 256;
/// Up to this many keys, comparing every pair is cheaper than hashing.
const FEW_KEYS: usize = 24;

/// The rows of one append. Values stay as the JSON text that was sent, so no digit changes.
#[derive(Default)]
pub(crate) struct Batch {
    /// The lines that are well-formed objects, end to end.
    text: String,
    /// Each distinct top-level key, in order of appearance.
    pub(super) keys: Vec<String>,
    fields: Vec<Field>,
    rows: Vec<RowSpan>,
    pub(super) bad_lines: Vec<BadLine>,
}

struct Field {
    key: usize,
    value: Range<usize>,
}

struct RowSpan {
    line: Range<usize>,
    fields: Range<usize>,
}

/// A line that no table would take.
pub(super) struct BadLine {
    pub(super) bytes: Vec<u8>,
    pub(super) reason: String,
}

pub(super) struct Row<'a> {
    batch: &'a Batch,
    span: &'a RowSpan,
}

impl<'a> Row<'a> {
    pub(super) fn line(&self) -> &'a str {
        &self.batch.text[self.span.line.clone()]
    }

    /// Each field's index in [`Batch::keys`], and its value as JSON.
    pub(super) fn fields(&self) -> impl Iterator<Item = (usize, &'a str)> + use<'a> {
        let Batch { fields, text, .. } = self.batch;
        fields[self.span.fields.clone()].iter().map(|field| (field.key, &text[field.value.clone()]))
    }
}

impl Batch {
    pub fn parse(ndjson: &[u8]) -> Self {
        let mut batch = Self { text: String::with_capacity(ndjson.len()), ..Self::default() };
        let mut key_indexes = HashMap::new();
        for line in lines(ndjson) {
            if let Err(reason) = batch.push(line, &mut key_indexes) {
                batch.bad_lines.push(BadLine { bytes: line.to_vec(), reason });
            }
        }
        batch
    }

    /// A batch in which every row is bad, for the `reject_rows` fault.
    pub fn rejected(ndjson: &[u8]) -> Self {
        let reject = |line: &[u8]| BadLine {
            bytes: line.to_vec(),
            reason: "a fault rule of the emulator rejected the row".to_owned(),
        };
        Self { bad_lines: lines(ndjson).map(reject).collect(), ..Self::default() }
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.rows.iter().map(|span| Row { batch: self, span })
    }

    fn push(
        &mut self,
        line: &[u8],
        key_indexes: &mut HashMap<String, usize>,
    ) -> Result<(), String> {
        let line = simdutf8::basic::from_utf8(line).map_err(|_| "the row is not valid UTF-8")?;
        if !line.trim_ascii_start().starts_with('{') {
            return Err("the row is not a JSON object".to_owned());
        }
        let members = checked_members(line, 1)?;
        let (line_start, first_field) = (self.text.len(), self.fields.len());
        for (position, (Key(key), value)) in members.into_iter().enumerate() {
            // Rows mostly repeat the first row's keys in the same order.
            let key = if self.keys.get(position).is_some_and(|known| *known == key) {
                position
            } else if let Some(&index) = key_indexes.get(&*key) {
                index
            } else {
                key_indexes.insert(key.to_string(), self.keys.len());
                self.keys.push(key.into_owned());
                self.keys.len() - 1
            };
            let start = line_start + (value.get().as_ptr().addr() - line.as_ptr().addr());
            self.fields.push(Field { key, value: start..start + value.get().len() });
        }
        self.text.push_str(line);
        self.rows.push(RowSpan {
            line: line_start..self.text.len(),
            fields: first_field..self.fields.len(),
        });
        Ok(())
    }
}

fn lines(ndjson: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', ndjson).map(move |end| {
        let line = &ndjson[start..end];
        start = end + 1;
        line.strip_suffix(b"\r").unwrap_or(line)
    })
}

/// Reads an object, and refuses what `RawValue` lets through: repeated keys and lone surrogates.
fn checked_members(object: &str, depth: usize) -> Result<Vec<(Key<'_>, &RawValue)>, String> {
    let Members(members) = serde_json::from_str(object).map_err(invalid_json)?;
    let repeats_a_key = if members.len() <= FEW_KEYS {
        (1..members.len())
            .any(|index| members[..index].iter().any(|(key, _)| *key == members[index].0))
    } else {
        members.iter().map(|(key, _)| key).collect::<HashSet<_>>().len() < members.len()
    };
    if repeats_a_key {
        return Err("an object in the row has a duplicate key".to_owned());
    }
    members.iter().try_for_each(|(_, value)| check_value(value.get(), depth))?;
    Ok(members)
}

fn check_value(json: &str, depth: usize) -> Result<(), String> {
    match json.as_bytes().first() {
        Some(b'{' | b'[') if depth == DEPTH_MAX => {
            Err(format!("the row nests more than {DEPTH_MAX} levels deep"))
        }
        Some(b'{') => checked_members(json, depth + 1).map(drop),
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(json).map_err(invalid_json)?;
            items.iter().try_for_each(|item| check_value(item.get(), depth + 1))
        }
        Some(b'"') if json.contains('\\') => {
            serde_json::from_str::<String>(json).map(drop).map_err(invalid_json)
        }
        _ => Ok(()),
    }
}

/// Syntax errors give a position and quote nothing, so they are safe to show.
fn invalid_json(error: serde_json::Error) -> String {
    format!("the row is not valid JSON: {error}")
}

#[derive(PartialEq, Eq, Hash, Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's members in order, repeats included.
struct Members<'a>(Vec<(Key<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::with_capacity(16)))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
