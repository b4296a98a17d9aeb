//! Checks in one pass that Snowflake can store a JSON text, so that it can be copied as it is.
//!
//! Written by hand because validators that build no tree accept repeated keys, lone surrogates
//! and any depth, and those that build one cost several times as much and round long numbers.

mod literal;
mod outline;
mod plain;

use std::cmp::Ordering;
use std::ops::Range;

use sinkd_config::METADATA_COLUMN;

use super::table::NUMBER_DIGITS;
pub(super) use literal::Literal;
pub(super) use outline::{Outline, Outlines};

/// How deeply arrays and objects may nest.
pub(super) const MAX_DEPTH: usize = 100;

/// A name of up to this many bytes is within Snowflake's limit, even in upper case.
const SHORT_NAME: usize = 85;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// `null`, or no text at all.
    Null,
    Object,
    Other,
}

/// A valid JSON text, without the space around it.
pub(super) struct Document<'a> {
    pub kind: Kind,
    text: &'a [u8],
    has_line_breaks: bool,
    /// Whether some number may have more digits than Snowflake reads exactly.
    pub has_long_number: bool,
    /// The number of top-level keys. This and the flags below apply if the keys are column names.
    pub top_level_fields: usize,
    /// Whether a key spells `RECORD_METADATA`, in any case.
    pub has_own_metadata: bool,
    /// Whether a key is empty, long or has a control character, and so may be an invalid column
    /// name.
    pub has_unusable_name: bool,
}

/// A field of the outermost object.
pub(super) struct TopField<'a> {
    /// Where it starts in the text.
    pub at: usize,
    pub hash: u64,
    pub name: &'a [u8],
    pub value: &'a [u8],
}

impl<'a> TopField<'a> {
    pub fn new(name: &'a str, value: &'a [u8]) -> Self {
        Self { at: 0, hash: hash(name.as_bytes()), name: name.as_bytes(), value }
    }
}

impl<'a> Document<'a> {
    fn new(kind: Kind, text: &'a [u8]) -> Self {
        Self {
            kind,
            text,
            has_line_breaks: false,
            has_long_number: false,
            top_level_fields: 0,
            has_own_metadata: false,
            has_unusable_name: false,
        }
    }

    pub fn text(&self) -> &'a [u8] {
        self.text
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        self.copy(0..self.text.len(), out);
    }

    /// Writes an object up to where one more field can follow.
    #[inline]
    pub fn write_open_object(&self, out: &mut Vec<u8>) {
        self.copy(0..self.text.len() - 1, out);
        out.extend((self.top_level_fields > 0).then_some(b','));
    }

    /// Like `write_open_object`, but leaves out the fields that start at `omitted`, which is
    /// sorted.
    pub fn write_open_object_without(
        &self,
        omitted: &[usize],
        scanner: &Scanner,
        out: &mut Vec<u8>,
    ) {
        out.push(b'{');
        for key in scanner.keys.iter().filter(|key| omitted.binary_search(&key.at).is_err()) {
            self.copy(key.at..key.value.end, out);
            out.push(b',');
        }
    }

    /// Like `write_open_object`, but leaves out the text between each pair of `cuts`. At least the
    /// first field is kept.
    #[inline]
    pub fn write_open_object_cut(&self, cuts: &[usize], out: &mut Vec<u8>) {
        let mut start = 0;
        for &[from, to] in cuts.as_chunks().0 {
            self.copy(start..from, out);
            start = to;
        }
        self.copy(start..self.text.len() - 1, out);
        out.push(b',');
    }

    fn copy(&self, range: Range<usize>, out: &mut Vec<u8>) {
        let text = &self.text[range];
        if self.has_line_breaks {
            // In valid JSON these can only stand between tokens.
            out.extend(text.iter().filter(|byte| !matches!(byte, b'\n' | b'\r')));
        } else {
            out.extend_from_slice(text);
        }
    }
}

/// The key of a field in the outermost object, or in one that is still open.
#[derive(Clone)]
struct Key {
    /// Equal for keys that are equal ignoring case.
    hash: u64,
    /// Where it starts in the text.
    at: usize,
    /// A range in `Scanner::unescaped` if the key has escapes, and otherwise in the text.
    bytes: Range<usize>,
    escaped: bool,
    /// Set only in the outermost object.
    value: Range<usize>,
}

#[derive(Default)]
pub(super) struct Scanner {
    keys: Vec<Key>,
    sorted: Vec<Key>,
    unescaped: Vec<u8>,
}

impl Scanner {
    /// The top-level fields of the document that was just scanned, in order.
    #[inline(always)]
    pub fn top_fields<'a>(&'a self, document: &Document<'a>) -> impl Iterator<Item = TopField<'a>> {
        let text = document.text;
        self.keys.iter().map(move |key| TopField {
            at: key.at,
            hash: key.hash,
            name: &(if key.escaped { &self.unescaped[..] } else { text })[key.bytes.clone()],
            value: &text[key.value.clone()],
        })
    }

    /// Validates a JSON text. With `columns`, the top-level keys are column names, which ignore
    /// case.
    pub fn scan<'a>(&mut self, bytes: &'a [u8], columns: bool) -> Result<Document<'a>, String> {
        let unmarked = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes);
        let is_content = |byte: &u8| !matches!(byte, b' ' | b'\t' | b'\n' | b'\r');
        let text = match unmarked.iter().position(is_content) {
            Some(first) => {
                &unmarked[first..=unmarked.iter().rposition(is_content).unwrap_or(first)]
            }
            None => b"null",
        };
        if simdutf8::basic::from_utf8(text).is_err() {
            let valid = std::str::from_utf8(bytes).err().map_or(0, |error| error.valid_up_to());
            return Err(format!("is not UTF-8 (byte {valid})"));
        }
        self.keys.clear();
        self.unescaped.clear();
        let kind = match text[0] {
            b'{' => Kind::Object,
            b'n' => Kind::Null,
            _ => Kind::Other,
        };
        let mut walk = Walk { text, columns, document: Document::new(kind, text), scanner: self };
        match walk.value(0, 0) {
            Ok(end) if end == text.len() => Ok(walk.document),
            Ok(end) => Err((Flaw::Syntax, end)),
            Err(flaw) => Err(flaw),
        }
        .map_err(|(flaw, at)| {
            let skipped =
                bytes.len() - unmarked.len() + unmarked.iter().position(is_content).unwrap_or(0);
            format!("{} (byte {})", flaw.describe(), skipped + at)
        })
    }
}

/// Where a valid string's plain text, which goes on at `at`, ends.
#[inline(always)]
pub(super) fn first_quote_or_escape(text: &[u8], mut at: usize) -> usize {
    while let Some(chunk) = text[at..].first_chunk() {
        match plain::first_special(chunk) {
            Some(found) => return at + found,
            None => at += plain::CHUNK,
        }
    }
    at + text[at..].iter().take_while(|byte| !matches!(byte, b'"' | b'\\')).count()
}

#[derive(Clone, Copy)]
enum Flaw {
    Syntax,
    LoneSurrogate,
    RepeatedKey,
    KeysDifferInCase,
    TooDeep,
}

impl Flaw {
    fn describe(self) -> String {
        match self {
            Self::Syntax => "is not valid JSON".into(),
            Self::LoneSurrogate => "has a \\u escape that is a lone surrogate".into(),
            Self::RepeatedKey => "has a repeated key".into(),
            Self::KeysDifferInCase => {
                "has a repeated key: two differ only in case and would share a column, which \
                 layout = \"variant\" avoids"
                    .into()
            }
            Self::TooDeep => format!("has nesting deeper than {MAX_DEPTH} levels"),
        }
    }
}

/// The position after what was read, or a flaw and its position.
type Step<T = usize> = Result<T, (Flaw, usize)>;

struct Walk<'a, 's> {
    text: &'a [u8],
    columns: bool,
    document: Document<'a>,
    scanner: &'s mut Scanner,
}

impl Walk<'_, '_> {
    /// Past the end it gives 0, which no rule accepts.
    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.text.get(at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn skip_space(&mut self, mut at: usize) -> usize {
        loop {
            match self.byte(at) {
                b'!'.. => return at,
                b' ' | b'\t' => {}
                b'\n' | b'\r' => self.document.has_line_breaks = true,
                _ => return at,
            }
            at += 1;
        }
    }

    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize) -> Step {
        match self.byte(at) {
            b'"' => Ok(self.string(at + 1)?.0),
            b'-' | b'0'..=b'9' => self.number(at),
            b'{' | b'[' if depth == MAX_DEPTH => Err((Flaw::TooDeep, at)),
            b'{' => self.object(at + 1, depth + 1),
            b'[' => self.array(at + 1, depth + 1),
            b't' => self.word(at, b"true"),
            b'f' => self.word(at, b"false"),
            _ => self.word(at, b"null"),
        }
    }

    fn word(&self, at: usize, word: &[u8]) -> Step {
        let matches = self.text.get(at..at + word.len()) == Some(word);
        if matches { Ok(at + word.len()) } else { Err((Flaw::Syntax, at)) }
    }

    #[inline(always)]
    fn number(&mut self, start: usize) -> Step {
        let mut at = start;
        at += usize::from(self.byte(at) == b'-');
        at = if self.byte(at) == b'0' { at + 1 } else { self.digits(at)? };
        if self.byte(at) == b'.' {
            at = self.digits(at + 1)?;
        }
        if matches!(self.byte(at), b'e' | b'E') {
            let exponent = at + 1 + usize::from(matches!(self.byte(at + 1), b'+' | b'-'));
            let (mantissa, end) = (at - start, self.digits(exponent)?);
            // Any 15 digits make a double, up to an exponent of about 300.
            self.document.has_long_number |= match end - exponent {
                1 => mantissa + 9 > NUMBER_DIGITS,
                2 => mantissa > 15,
                _ => true,
            };
            return Ok(end);
        }
        if at - start > NUMBER_DIGITS {
            self.document.has_long_number = true;
        }
        Ok(at)
    }

    #[inline(always)]
    fn digits(&self, start: usize) -> Step {
        let mut at = start;
        while self.byte(at).is_ascii_digit() {
            at += 1;
        }
        if at > start { Ok(at) } else { Err((Flaw::Syntax, at)) }
    }

    /// Starts after the opening quote. Also says whether there were escapes.
    #[inline(always)]
    fn string(&self, mut at: usize) -> Step<(usize, bool)> {
        let mut escaped = false;
        loop {
            at = self.skip_plain_text(at);
            match self.byte(at) {
                b'"' => return Ok((at + 1, escaped)),
                b'\\' => (at, escaped) = (self.escape(at)?.0, true),
                _ => return Err((Flaw::Syntax, at)),
            }
        }
    }

    /// Finds the next quote, backslash or control character.
    #[inline(always)]
    fn skip_plain_text(&self, mut at: usize) -> usize {
        let long_at = at + plain::LONG;
        while let Some(chunk) = self.text.get(at..).and_then(<[u8]>::first_chunk) {
            match plain::first_special(chunk) {
                Some(found) => return at + found,
                None => at += plain::CHUNK,
            }
            if at == long_at {
                at += plain::plain_blocks(&self.text[at..]);
            }
        }
        while !matches!(self.byte(at), b'"' | b'\\' | ..0x20) {
            at += 1;
        }
        at
    }

    /// Starts at the backslash. Also gives the character meant.
    fn escape(&self, at: usize) -> Step<(usize, char)> {
        let meant = match self.byte(at + 1) {
            literal @ (b'"' | b'\\' | b'/') => char::from(literal),
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            _ => {
                let first = self.code_unit(at).ok_or((Flaw::Syntax, at))?;
                let units = std::iter::once(first)
                    .chain(std::iter::once_with(|| self.code_unit(at + 6)).flatten());
                let meant = char::decode_utf16(units).next().and_then(Result::ok);
                let meant = meant.ok_or((Flaw::LoneSurrogate, at))?;
                return Ok((at + 6 * meant.len_utf16(), meant));
            }
        };
        Ok((at + 2, meant))
    }

    fn code_unit(&self, at: usize) -> Option<u16> {
        let digits = self.text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits
            .iter()
            .try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    }

    fn array(&mut self, at: usize, depth: usize) -> Step {
        self.items(at, |walk, at| walk.value(at, depth))
    }

    #[inline(always)]
    fn items(&mut self, mut at: usize, item: impl Fn(&mut Self, usize) -> Step) -> Step {
        at = self.skip_space(at);
        if self.byte(at) == b']' {
            return Ok(at + 1);
        }
        loop {
            at = item(self, at)?;
            at = self.skip_space(at);
            match self.byte(at) {
                b',' => at = self.skip_space(at + 1),
                b']' => return Ok(at + 1),
                _ => return Err((Flaw::Syntax, at)),
            }
        }
    }

    fn object(&mut self, mut at: usize, depth: usize) -> Step {
        at = self.skip_space(at);
        if self.byte(at) == b'}' {
            return Ok(at + 1);
        }
        let names_columns = self.columns && depth == 1;
        let first_key = self.scanner.keys.len();
        let (mut seen, mut may_repeat) = (Seen::default(), false);
        loop {
            let hash;
            (at, hash) = self.key(at, names_columns)?;
            may_repeat |= seen.insert(hash);
            at = self.skip_space(at);
            if self.byte(at) != b':' {
                return Err((Flaw::Syntax, at));
            }
            let start = self.skip_space(at + 1);
            at = self.value(start, depth)?;
            if depth == 1
                && let Some(key) = self.scanner.keys.last_mut()
            {
                key.value = start..at;
            }
            at = self.skip_space(at);
            match self.byte(at) {
                b',' => at = self.skip_space(at + 1),
                b'}' => break,
                _ => return Err((Flaw::Syntax, at)),
            }
        }
        if may_repeat {
            self.check_keys(first_key, names_columns)?;
        }
        if depth == 1 {
            self.document.top_level_fields = self.scanner.keys.len();
        } else {
            self.scanner.keys.truncate(first_key);
        }
        Ok(at + 1)
    }

    /// Reads a key and remembers it. Also gives its hash.
    #[inline(always)]
    fn key(&mut self, at: usize, names_column: bool) -> Step<(usize, u64)> {
        if self.byte(at) != b'"' {
            return Err((Flaw::Syntax, at));
        }
        let (end, escaped) = self.string(at + 1)?;
        let bytes = if escaped { self.unescape(at + 1..end - 1)? } else { at + 1..end - 1 };
        let name = &(if escaped { &self.scanner.unescaped[..] } else { self.text })[bytes.clone()];
        let hash = hash(name);
        if names_column {
            self.document.has_own_metadata |= name.eq_ignore_ascii_case(METADATA_COLUMN.as_bytes());
            self.document.has_unusable_name |= !(1..=SHORT_NAME).contains(&name.len())
                || (escaped && name.iter().any(u8::is_ascii_control));
        }
        self.scanner.keys.push(Key { hash, at, bytes, escaped, value: 0..0 });
        Ok((end, hash))
    }

    #[cold]
    fn unescape(&mut self, Range { start: mut at, end }: Range<usize>) -> Step<Range<usize>> {
        let start = self.scanner.unescaped.len();
        while at < end {
            if self.text[at] == b'\\' {
                let meant;
                (at, meant) = self.escape(at)?;
                self.scanner.unescaped.extend_from_slice(meant.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                self.scanner.unescaped.push(self.text[at]);
                at += 1;
            }
        }
        Ok(start..self.scanner.unescaped.len())
    }

    #[inline(never)]
    fn check_keys(&mut self, first: usize, ignore_case: bool) -> Step<()> {
        let Scanner { keys, sorted, unescaped } = &mut *self.scanner;
        let keys = &keys[first..];
        let hash_repeats =
            |(index, key): (usize, &Key)| keys[..index].iter().any(|other| other.hash == key.hash);
        if keys.len() <= 24 && !keys.iter().enumerate().any(hash_repeats) {
            return Ok(());
        }
        // A copy is sorted, as the outermost object's keys are wanted in their order.
        sorted.clear();
        sorted.extend_from_slice(keys);
        let keys = sorted;
        // Sorting keeps the time bounded however many keys share a hash.
        let name =
            |key: &Key| &(if key.escaped { &unescaped[..] } else { self.text })[key.bytes.clone()];
        let folded = |key: &Key| name(key).iter().map(u8::to_ascii_lowercase);
        let order = |a: &Key, b: &Key| {
            let by_name =
                || if ignore_case { folded(a).cmp(folded(b)) } else { name(a).cmp(name(b)) };
            a.hash.cmp(&b.hash).then_with(by_name)
        };
        keys.sort_unstable_by(order);
        match keys.array_windows().find(|[a, b]| order(a, b) == Ordering::Equal) {
            Some([a, b]) if name(a) == name(b) => Err((Flaw::RepeatedKey, a.at.max(b.at))),
            Some([a, b]) => Err((Flaw::KeysDifferInCase, a.at.max(b.at))),
            None => Ok(()),
        }
    }
}

/// A Bloom filter of one object's keys, which spares most objects a comparison of them.
#[derive(Default)]
struct Seen([u64; 3]);

impl Seen {
    /// Returns whether `hash` may have come before.
    #[inline(always)]
    fn insert(&mut self, hash: u64) -> bool {
        let (mixed, mut is_old) = (hash.wrapping_mul(0xD6E8_FEB8_6659_FD93), true);
        for (word, shift) in self.0.iter_mut().zip([58, 52, 46]) {
            let bit = 1 << (mixed >> shift & 63);
            is_old &= *word & bit != 0;
            *word |= bit;
        }
        is_old
    }
}

/// Mixes the length with both ends of the name, with ASCII's case bit set throughout.
#[inline(always)]
pub(super) fn hash(name: &[u8]) -> u64 {
    const CASE_BITS: u64 = u64::MAX / 255 * 0x20;
    let (head, tail) = match (name.first_chunk(), name.last_chunk()) {
        (Some(head), Some(tail)) => (u64::from_le_bytes(*head), u64::from_le_bytes(*tail)),
        _ => (name.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)), 0),
    };
    (head | CASE_BITS).wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ (tail | CASE_BITS) ^ name.len() as u64
}
