//! Reads and writes the fields of JSON that is known to be valid, without parsing their values.

use std::borrow::Cow;

use crate::Shape;
use crate::text::write_text;

/// A JSON value, without space around it, and what its schema says of it.
#[derive(Clone, Copy)]
pub(super) struct Typed<'a> {
    pub json: &'a str,
    pub shape: &'a Shape,
}

impl<'a> Typed<'a> {
    pub const NULL: Typed<'static> = Typed { json: "null", shape: &Shape::Unknown };

    pub fn is_null(self) -> bool {
        self.json == "null"
    }

    pub fn is_object(self) -> bool {
        self.json.starts_with('{')
    }

    pub fn members(self) -> Result<Members<'a>, String> {
        let found = match self.json.as_bytes().first() {
            Some(b'{') => return Ok(Members::of(self)),
            Some(b'[') => "an array",
            Some(b'"') => "a string",
            Some(b't' | b'f') => "a boolean",
            Some(b'n') => "null; a predicate can keep it from tombstones",
            _ => "a number",
        };
        Err(format!("needs an object, and found {found}"))
    }

    /// A field that is in the text, or else is null because the schema has it.
    pub fn field(self, name: &str) -> Option<Typed<'a>> {
        let found = Members::of(self).find(|member| member.name == name);
        let declared = || Some(Typed { json: "null", shape: self.declared(name)? });
        found.map(|member| member.value).or_else(declared)
    }

    fn declared(self, name: &str) -> Option<&'a Shape> {
        let Shape::Struct(fields) = self.shape else { return None };
        fields.iter().find(|field| field.name == name).map(|field| &field.shape)
    }

    pub fn has_fixed_fields(self) -> bool {
        matches!(self.shape, Shape::Struct(_))
    }
}

pub(super) struct Member<'a> {
    /// The key as it was written, with its quotes.
    pub key: &'a str,
    pub name: Cow<'a, str>,
    pub value: Typed<'a>,
}

pub(super) struct Members<'a> {
    rest: &'a str,
    shape: &'a Shape,
    index: usize,
}

impl<'a> Members<'a> {
    /// The members of an object. Any other value has none.
    fn of(Typed { json, shape }: Typed<'a>) -> Self {
        Self { rest: json.strip_prefix('{').unwrap_or_default(), shape, index: 0 }
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = Member<'a>;

    fn next(&mut self) -> Option<Member<'a>> {
        let rest = self.rest.trim_ascii_start();
        let rest = rest.strip_prefix(',').unwrap_or(rest).trim_ascii_start();
        if !rest.starts_with('"') {
            return None;
        }
        let (key, rest) = rest.split_at_checked(string_length(rest.as_bytes()))?;
        let rest = rest.trim_ascii_start().strip_prefix(':')?;
        let (json, rest) = rest.split_at_checked(value_length(rest.as_bytes()))?;
        let name = unquote(key)?;
        let shape = match self.shape {
            // Most decoders write every field, in the schema's order.
            Shape::Struct(fields) => (fields.get(self.index).into_iter().chain(fields.iter()))
                .find(|field| field.name == name)
                .map_or(&Shape::Unknown, |field| &field.shape),
            _ => &Shape::Unknown,
        };
        (self.rest, self.index) = (rest, self.index + 1);
        Some(Member { key, name, value: Typed { json: json.trim_ascii(), shape } })
    }
}

/// The length of the string that `text` starts with, quotes included.
fn string_length(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(&byte) = text.get(at) {
        match byte {
            b'"' => return at + 1,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
    text.len()
}

/// The length of the value, up to the comma or brace that follows it.
fn value_length(text: &[u8]) -> usize {
    let (mut at, mut depth) = (0, 0usize);
    while let Some(&byte) = text.get(at) {
        match byte {
            b',' | b'}' | b']' if depth == 0 => break,
            b'"' => at += string_length(&text[at..]) - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    at
}

/// The text of a JSON string, and `None` for any other value.
pub(super) fn unquote(json: &str) -> Option<Cow<'_, str>> {
    let inside = json.strip_prefix('"')?.strip_suffix('"')?;
    if inside.contains('\\') {
        serde_json::from_str(json).ok().map(Cow::Owned)
    } else {
        Some(Cow::Borrowed(inside))
    }
}

pub(super) struct ObjectWriter<'a> {
    out: &'a mut Vec<u8>,
    is_empty: bool,
}

impl<'a> ObjectWriter<'a> {
    pub fn open(out: &'a mut Vec<u8>) -> Self {
        out.push(b'{');
        Self { out, is_empty: true }
    }

    /// Starts a field, whose value the caller appends.
    pub fn field(&mut self, name: &str) -> &mut Vec<u8> {
        self.separate();
        write_text(name.as_bytes(), self.out);
        self.out.push(b':');
        self.out
    }

    pub fn put(&mut self, name: &str, json: &str) {
        self.field(name).extend_from_slice(json.as_bytes());
    }

    pub fn copy(&mut self, member: &Member) {
        self.separate();
        for part in [member.key, ":", member.value.json] {
            self.out.extend_from_slice(part.as_bytes());
        }
    }

    pub fn close(self) {
        self.out.push(b'}');
    }

    fn separate(&mut self) {
        if !std::mem::take(&mut self.is_empty) {
            self.out.push(b',');
        }
    }
}
