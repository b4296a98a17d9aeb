//! Checks a JSON object quickly if it has the keys and punctuation of an earlier one.
//!
//! Those were valid and distinct then, so only the values are left to scan. Anything else gets the
//! full check, which alone says what is wrong with a text.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Document, Kind, Literal, Scanner, Walk};
use crate::cursor::Json;

/// Objects nested deeper get the full check. A difference repeats the work at each level above it.
const DEEPEST: usize = 6;

/// The most memory that an outline takes, and what each key takes beyond its text.
const MOST_BYTES: usize = 32 * 1024;
const KEY_BYTES: usize = size_of::<(Literal, Outline)>();

/// The most space and punctuation between two values.
const MOST_SPACE: usize = 32;

/// The last few outlines, so that thousands of partitions with the same records can share one.
#[derive(Default)]
pub(crate) struct Outlines(Mutex<VecDeque<Arc<Outline>>>);

impl Outlines {
    pub fn share(&self, outline: Outline) -> Arc<Outline> {
        let mut recent = self.0.lock();
        recent.iter().find(|known| ***known == outline).cloned().unwrap_or_else(|| {
            recent.truncate(15);
            recent.push_front(outline.into());
            recent[0].clone()
        })
    }
}

/// An object without its values.
#[derive(Default, PartialEq)]
pub(crate) struct Outline {
    /// The text before each value, and the outline of that value or of its items. Empty if unknown.
    fields: Vec<(Literal, Outline)>,
    end: Box<[u8]>,
}

impl Outline {
    /// Unknown unless the document is an object on one line, whose keys are not too many.
    pub fn of(document: &Document) -> Self {
        if document.kind != Kind::Object || document.has_line_breaks {
            return Self::default();
        }
        Self::of_value(Json(document.text), 1, &mut { MOST_BYTES }).unwrap_or_default()
    }

    fn of_value(value: Json, depth: usize, room: &mut usize) -> Option<Self> {
        if depth > DEEPEST {
            return None;
        } else if value.opening() == b'[' {
            return Self::of_value(value.items().next()?, depth + 1, room);
        }
        let keys = value.fields().map(|(key, _)| KEY_BYTES + key.0.len());
        *room = room.checked_sub(keys.sum())?;
        let (mut fields, mut rest) = (Vec::new(), value.0);
        for (key, inner) in value.fields() {
            let (before, after) = rest.split_at(inner.0.as_ptr().addr() - rest.as_ptr().addr());
            if before.len() > MOST_SPACE + key.0.len() {
                return None;
            }
            let outline = Self::of_value(inner, depth + 1, room).unwrap_or_default();
            fields.push((Literal::new(before), outline));
            rest = &after[inner.0.len()..];
        }
        (!fields.is_empty() && rest.len() <= MOST_SPACE).then(|| Self { fields, end: rest.into() })
    }

    /// The document, if `text` is valid, has this outline, and `accepts` each top-level value. That
    /// is given the field's index and where its value is. The scanner's own list of the fields is not filled in.
    #[inline]
    pub fn check<'a>(
        &self,
        text: &'a [u8],
        scanner: &mut Scanner,
        accepts: impl FnMut(usize, Range<usize>) -> bool,
    ) -> Option<Document<'a>> {
        scanner.unescaped.clear();
        scanner.keys.clear();
        let document =
            Document { top_level_fields: self.fields.len(), ..Document::new(Kind::Object, text) };
        let mut walk = Walk { text, columns: false, document, scanner };
        let is_whole = walk.outlined_object(self, 0, 1, accepts)? == text.len();
        (is_whole && simdutf8::basic::from_utf8(text).is_ok()).then_some(walk.document)
    }
}

/// Each method returns the position after what it read. `depth` counts as in the full check.
impl Walk<'_, '_> {
    #[inline(always)]
    fn outlined_object(
        &mut self,
        outline: &Outline,
        mut at: usize,
        depth: usize,
        mut accepts: impl FnMut(usize, Range<usize>) -> bool,
    ) -> Option<usize> {
        for (index, (before, inner)) in outline.fields.iter().enumerate() {
            let start = before.starts(self.text.get(at..)?).then_some(at + before.len())?;
            at = match inner.fields.is_empty() {
                true => self.value(start, depth).ok()?,
                false => self.outlined_value(inner, start, depth)?,
            };
            accepts(index, start..at).then_some(())?;
        }
        let is_at_end = match &*outline.end {
            [] => false,
            [only] => self.byte(at) == *only,
            end => self.text.get(at..)?.starts_with(end),
        };
        is_at_end.then_some(at + outline.end.len())
    }

    /// Gives the value the full check if it differs, so that the rest of the record need not have it.
    fn outlined_value(&mut self, outline: &Outline, at: usize, depth: usize) -> Option<usize> {
        match self.byte(at) {
            b'[' if depth < DEEPEST => self
                .items(at + 1, |walk, at| {
                    walk.outlined_value(outline, at, depth + 1).ok_or((super::Flaw::Syntax, at))
                })
                .ok(),
            b'{' => self
                .outlined_object(outline, at, depth + 1, |_, _| true)
                .or_else(|| self.value(at, depth).ok()),
            _ => self.value(at, depth).ok(),
        }
    }
}
