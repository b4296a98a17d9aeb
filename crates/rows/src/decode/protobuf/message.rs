//! Writes a message in two passes: one notes where each field is, and one writes them in order.
//!
//! Fields come in any order and any number of times, so the notes are chains of byte ranges. They
//! are kept on the output's stack, and dropped when the message is done.

use std::ops::Range;

use super::table::{Content, Count, Field, Form, Kind, Message, Table};
use super::wire::{Reader, Wire};
use crate::decode::{Output, Step, deeper};
use crate::text::{write_base64, write_text};

/// The stack position of a link: the start and end of a range, and the next link or else 0.
#[derive(Clone, Copy)]
pub(super) struct Chain(usize);

/// The stack position of a message's notes. Each member has [`NOTE`] words: the field that is set,
/// counted from 1, the position of its last link, and its first link.
#[derive(Clone, Copy)]
pub(super) struct Notes(pub usize);

const NOTE: usize = 5;

pub(super) struct Decoder<'a, 'o> {
    pub table: &'a Table,
    pub body: &'a [u8],
    pub output: &'a mut Output<'o>,
}

impl Decoder<'_, '_> {
    pub fn chain_of(&mut self, range: Range<usize>) -> Chain {
        self.output.stack.extend_from_slice(&[range.start, range.end, 0]);
        Chain(self.output.stack.len() - 3)
    }

    #[inline]
    pub fn range(&self, Chain(link): Chain) -> Range<usize> {
        self.output.stack[link]..self.output.stack[link + 1]
    }

    /// Gives the first range of a chain, and leaves the rest.
    #[inline]
    pub fn advance(&self, chain: &mut Option<Chain>) -> Option<Range<usize>> {
        let first = (*chain)?;
        *chain = Some(self.output.stack[first.0 + 2]).filter(|&next| next != 0).map(Chain);
        Some(self.range(first))
    }

    /// Which of a member's fields is set, and where it is.
    #[inline]
    pub fn noted(&self, Notes(notes): Notes, member: usize) -> Option<(usize, Chain)> {
        let note = notes + member * NOTE;
        Some((self.output.stack[note].checked_sub(1)?, Chain(note + 2)))
    }

    /// A message that comes in several parts reads as if they were joined.
    pub fn take_notes(&mut self, message: &Message, parts: Chain) -> Result<Notes, String> {
        let notes = self.output.stack.len();
        self.output.stack.resize(notes + message.members.len() * NOTE, 0);
        let mut parts = Some(parts);
        while let Some(part) = self.advance(&mut parts) {
            let mut reader = Reader::new(self.body, part);
            while let Some(found) = reader.field()? {
                let Some(position) = message.find(found.number) else { continue };
                let field = &message.fields[position];
                field.check_wire(found.wire)?;
                let (stack, note) = (&mut *self.output.stack, notes + field.member * NOTE);
                let Range { start, end } = found.content;
                let adds = field.count != Count::One || matches!(field.kind, Kind::Message(_));
                if adds && stack[note] == position + 1 {
                    let (last, new) = (stack[note + 1], stack.len());
                    (stack[last + 2], stack[note + 1]) = (new, new);
                    stack.extend_from_slice(&[start, end, 0]);
                } else {
                    let fresh = [position + 1, note + 2, start, end, 0];
                    stack[note..note + NOTE].copy_from_slice(&fresh);
                }
            }
        }
        Ok(Notes(notes))
    }

    /// `depth` counts the arrays and objects that are open.
    pub fn message(&mut self, message: &Message, form: Form, parts: Chain, depth: usize) -> Step {
        let notes = self.take_notes(message, parts)?;
        match form {
            Form::Object => self.object(message, notes, depth)?,
            Form::Unwrapped => self.member(message, notes, 0, depth)?,
            Form::Json => match self.noted(notes, 0) {
                // The first is `null_value`.
                None | Some((0, _)) => self.put(b"null"),
                Some((set, chain)) => self.field(&message.fields[set], chain, depth)?,
            },
            Form::Timestamp => self.timestamp(message, notes)?,
            Form::Duration => self.duration(message, notes)?,
            Form::Date => self.date(message, notes)?,
            Form::TimeOfDay => self.time_of_day(message, notes)?,
            Form::Decimal => self.decimal(message, notes)?,
        }
        self.output.stack.truncate(notes.0);
        Ok(())
    }

    fn object(&mut self, message: &Message, notes: Notes, depth: usize) -> Step {
        self.open(b'{', depth)?;
        for (position, member) in message.members.iter().enumerate() {
            self.put(&member.key);
            self.member(message, notes, position, depth + 1)?;
            self.end_item()?;
        }
        self.close(b'}');
        Ok(())
    }

    #[inline]
    fn member(&mut self, message: &Message, notes: Notes, position: usize, depth: usize) -> Step {
        match (&message.members[position].content, self.noted(notes, position)) {
            (Content::Field(_), Some((set, chain))) => {
                return self.field(&message.fields[set], chain, depth);
            }
            (&Content::Field(unset), None) => {
                let field = &message.fields[unset];
                if field.count != Count::One {
                    deeper(depth)?;
                }
                self.put(&field.absent);
            }
            (Content::Oneof(_), None) => self.put(b"null"),
            (Content::Oneof(choices), Some((set, chain))) => {
                self.open(b'{', depth)?;
                for &choice in choices {
                    self.put(&message.fields[choice].key);
                    if choice == set {
                        self.field(&message.fields[set], chain, depth + 1)?;
                    } else {
                        self.put(b"null");
                    }
                    self.end_item()?;
                }
                self.close(b'}');
            }
        }
        Ok(())
    }

    #[inline]
    pub fn field(&mut self, field: &Field, chain: Chain, depth: usize) -> Step {
        match (field.count, field.kind) {
            (Count::One, _) => self.value(field, chain, depth),
            (Count::Map, Kind::Message(entry)) => {
                self.map(&self.table.messages[entry], chain, depth)
            }
            _ => self.list(field, chain, depth),
        }
    }

    fn list(&mut self, field: &Field, chain: Chain, depth: usize) -> Step {
        self.open(b'[', depth)?;
        let mut rest = Some(chain);
        while let Some(range) = self.advance(&mut rest) {
            if field.is_list_of_numbers() {
                let mut packed = Reader::new(self.body, range);
                while !packed.is_done() {
                    self.number(field.kind, packed.number(field.wire)?);
                    self.end_item()?;
                }
            } else {
                let item = self.chain_of(range);
                self.value(field, item, depth + 1)?;
                self.output.stack.truncate(item.0);
                self.end_item()?;
            }
        }
        self.close(b']');
        Ok(())
    }

    /// One value of the field's kind. An empty range stands for that kind's zero.
    pub fn value(&mut self, field: &Field, chain: Chain, depth: usize) -> Step {
        let (range, start) = (self.range(chain), self.output.json.len());
        match field.kind {
            Kind::Scalar(_) | Kind::Enum(_) => {
                self.number(field.kind, field.bits(self.body, range))
            }
            Kind::Bytes => write_base64("", &self.body[range], self.output.json),
            Kind::String => {
                write_text(&self.body[range], self.output.json);
                if self.output.json[start] != b'"' {
                    return Err(field.blame("has a string that is not UTF-8"));
                }
            }
            Kind::Message(position) => {
                let message = &self.table.messages[position];
                let written = self.message(message, message.form, chain, depth);
                return match message.form {
                    Form::Object | Form::Unwrapped | Form::Json => written,
                    Form::Decimal => written
                        .and_then(|()| self.check_scale(field, start))
                        .map_err(|cause| field.blame(&cause)),
                    _ => written.map_err(|cause| field.blame(&cause)),
                };
            }
        }
        Ok(())
    }

    #[inline]
    fn number(&mut self, kind: Kind, bits: u64) {
        if let Kind::Enum(names) = kind {
            self.table.enums[names].write(bits as i32, self.output.json);
        } else if let Kind::Scalar(scalar) = kind {
            scalar.write(bits, self.output.json);
        }
    }

    #[inline]
    pub fn put(&mut self, json: &[u8]) {
        self.output.json.extend_from_slice(json);
    }

    #[inline]
    pub fn open(&mut self, bracket: u8, depth: usize) -> Step {
        self.output.json.push(bracket);
        deeper(depth).map(drop)
    }

    #[inline]
    pub fn end_item(&mut self) -> Step {
        self.output.json.push(b',');
        self.output.check_length()
    }

    #[inline]
    pub fn close(&mut self, bracket: u8) {
        self.output.json.pop_if(|last| *last == b',');
        self.output.json.push(bracket);
    }
}

impl Field {
    /// The bits of a number that the first pass has validated, or 0 if the range is empty.
    #[inline]
    pub fn bits(&self, body: &[u8], range: Range<usize>) -> u64 {
        Reader::new(body, range).number(self.wire).unwrap_or(0)
    }

    #[inline]
    pub fn is_list_of_numbers(&self) -> bool {
        self.count == Count::List && matches!(self.kind, Kind::Scalar(_) | Kind::Enum(_))
    }

    /// A list of numbers may also come packed.
    #[inline]
    pub fn check_wire(&self, wire: Wire) -> Result<(), String> {
        if wire == self.wire || (wire == Wire::Sized && self.is_list_of_numbers()) {
            return Ok(());
        }
        Err(self.blame("has a type that differs from its schema's"))
    }

    #[cold]
    fn blame(&self, cause: &str) -> String {
        format!("{cause} (field {:?})", self.name)
    }
}
