//! Steps through JSON text that the scanner has validated, without copying it.

use std::borrow::Cow;

use crate::json::first_quote_or_escape;

/// One valid value, without the space around it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Json<'a>(pub &'a [u8]);

impl<'a> Json<'a> {
    /// The value that valid JSON starts with.
    #[inline]
    pub fn at_start_of(text: &'a [u8]) -> Self {
        Self(&text[..length(text)])
    }

    /// Its first byte, which tells its kind.
    pub fn opening(self) -> u8 {
        self.0.first().copied().unwrap_or(0)
    }

    pub fn is_null(self) -> bool {
        self.opening() == b'n'
    }

    pub fn is_number(self) -> bool {
        matches!(self.opening(), b'-' | b'0'..=b'9')
    }

    pub fn integer(self) -> Option<i64> {
        str::from_utf8(self.0).ok()?.parse().ok()
    }

    pub fn string(self) -> Option<Cow<'a, str>> {
        let inner = self.0.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
        if inner.contains(&b'\\') {
            return serde_json::from_slice(self.0).ok().map(Cow::Owned);
        }
        str::from_utf8(inner).ok().map(Cow::Borrowed)
    }

    /// A string's contents, or any other value's JSON.
    pub fn text(self) -> Cow<'a, str> {
        self.string().unwrap_or_else(|| String::from_utf8_lossy(self.0))
    }

    /// The same as [`Self::text`], without checking again that it is UTF-8.
    #[inline]
    pub fn bytes(self) -> Cow<'a, [u8]> {
        match self.0 {
            [b'"', inner @ .., _] if first_quote_or_escape(self.0, 1) > inner.len() => inner.into(),
            [b'"', ..] => self.text().into_owned().into_bytes().into(),
            other => other.into(),
        }
    }

    /// Every number in it, at any depth.
    pub fn numbers(self) -> impl Iterator<Item = &'a str> {
        let mut rest = self.0;
        let tokens = std::iter::from_fn(move || {
            let start = rest.iter().position(|&byte| !separates(byte) && !b"[{".contains(&byte))?;
            let token;
            (token, rest) = rest[start..].split_at(length(&rest[start..]));
            Some(Self(token))
        });
        tokens.filter(|token| token.is_number()).filter_map(|token| str::from_utf8(token.0).ok())
    }

    /// An array's items. Empty for any other value.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.members(b"[")
    }

    /// An object's keys and values. Empty for any other value.
    pub fn fields(self) -> impl Iterator<Item = (Self, Self)> {
        let mut members = self.members(b"{");
        std::iter::from_fn(move || members.next().zip(members.next()))
    }

    /// `None` also for a field that is null.
    pub fn get(self, name: &str) -> Option<Self> {
        let (_, value) = self.fields().find(|(key, _)| key.string().as_deref() == Some(name))?;
        (!value.is_null()).then_some(value)
    }

    pub fn write(self, out: &mut Vec<u8>) {
        out.extend(self.0.iter().filter(|byte| !matches!(byte, b'\n' | b'\r')));
    }

    fn members(self, opening: &[u8]) -> impl Iterator<Item = Self> + use<'a> {
        let mut rest = self.0.strip_prefix(opening).unwrap_or_default();
        std::iter::from_fn(move || {
            let start = rest.iter().position(|&byte| !separates(byte))?;
            let member;
            (member, rest) = rest[start..].split_at(length(&rest[start..]));
            Some(Self(member))
        })
    }
}

fn separates(byte: u8) -> bool {
    matches!(byte, 0..=b' ' | b',' | b':' | b']' | b'}')
}

/// The length of the value that `text` starts with.
#[inline]
fn length(text: &[u8]) -> usize {
    match text[0] {
        b'"' => string_end(text, 1),
        b'[' | b'{' => nested_length(text),
        _ => text.iter().position(|&byte| separates(byte)).unwrap_or(text.len()),
    }
}

/// The position after the closing quote of the string that goes on at `at`.
#[inline]
fn string_end(text: &[u8], mut at: usize) -> usize {
    while at < text.len() {
        at = first_quote_or_escape(text, at);
        match text.get(at) {
            Some(b'"') => return at + 1,
            Some(b'\\') => at += 2,
            _ => at += 1,
        }
    }
    text.len()
}

fn nested_length(text: &[u8]) -> usize {
    let (mut depth, mut at) = (0usize, 0);
    while let Some(byte) = text.get(at) {
        at += 1;
        match byte {
            b'"' => at = string_end(text, at),
            b'[' | b'{' => depth += 1,
            b']' | b'}' if depth == 1 => break,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
    }
    at
}
