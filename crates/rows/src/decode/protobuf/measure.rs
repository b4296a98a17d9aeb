//! Checks a body as `message` does, but visits only the fields that are set, and counts the JSON
//! instead of writing it. A field that a later one replaces is checked and counted too.

use std::collections::HashMap;
use std::ops::Range;

use super::message::Decoder;
use super::table::{Content, Count, Field, Form, Kind, Message};
use super::wire::Reader;
use crate::decode::{Step, deeper};

pub(super) fn measure(decoder: Decoder, root: usize) -> Step {
    let whole = 0..decoder.body.len();
    Walk { decoder, blanks: HashMap::new() }.message(root, whole, 0, 0)
}

struct Walk<'a, 'o> {
    decoder: Decoder<'a, 'o>,
    /// The JSON length of each message type when no field is set.
    blanks: HashMap<usize, usize>,
}

impl Walk<'_, '_> {
    /// `counted` is the length already counted for the JSON that this message replaces.
    fn message(&mut self, at: usize, range: Range<usize>, depth: usize, counted: usize) -> Step {
        let (message, depth) = (&self.decoder.table.messages[at], deeper(depth)?);
        let blank = *self.blanks.entry(at).or_insert_with(|| blank(message));
        self.decoder.output.count(blank.saturating_sub(counted))?;
        let mut reader = Reader::new(self.decoder.body, range);
        while let Some(found) = reader.field()? {
            let Some(position) = message.find(found.number) else { continue };
            let field = &message.fields[position];
            field.check_wire(found.wire)?;
            let mut depth = depth;
            if let Content::Oneof(choices) = &message.members[field.member].content {
                let keys = choices.iter().map(|&choice| message.fields[choice].key.len());
                let length: usize = keys.map(|key| key + "null,".len()).sum();
                self.decoder.output.count(length - 3)?;
                depth = deeper(depth)?;
            }
            self.field(field, found.content, depth)?;
        }
        Ok(())
    }

    fn field(&mut self, field: &Field, range: Range<usize>, depth: usize) -> Step {
        let messages = &self.decoder.table.messages;
        let is_object =
            |kind| matches!(kind, Kind::Message(at) if messages[at].form == Form::Object);
        match (field.count, field.kind) {
            (Count::One, Kind::Message(at)) if is_object(field.kind) => {
                self.message(at, range, depth, field.absent.len())
            }
            (Count::List, Kind::Message(at)) if is_object(field.kind) => {
                self.message(at, range, deeper(depth)?, 0)
            }
            (Count::Map, Kind::Message(at)) if is_object(messages[at].fields[1].kind) => {
                self.entry(&messages[at], range, deeper(depth)?)
            }
            _ => self.leaf(field, range, depth),
        }
    }

    fn entry(&mut self, entry: &Message, range: Range<usize>, depth: usize) -> Step {
        let top = self.decoder.output.stack.len();
        let [key, value] = self.decoder.halves(entry, range)?;
        self.leaf(&entry.fields[0], self.decoder.range(key), depth)?;
        let mut parts = Some(value);
        while let Some(part) = self.decoder.advance(&mut parts) {
            self.field(&entry.fields[1], part, depth)?;
        }
        self.decoder.output.stack.truncate(top);
        Ok(())
    }

    /// A value that has no object of the schema's in it, and so is cheap to write.
    fn leaf(&mut self, field: &Field, range: Range<usize>, depth: usize) -> Step {
        let (start, top) = (self.decoder.output.json.len(), self.decoder.output.stack.len());
        let chain = self.decoder.chain_of(range);
        self.decoder.field(field, chain, depth)?;
        let output = &mut *self.decoder.output;
        let written = output.json.len() - start;
        output.json.truncate(start);
        output.stack.truncate(top);
        output.count(written.saturating_sub(field.absent.len()))
    }
}

fn blank(message: &Message) -> usize {
    let members = message.members.iter().map(|member| {
        let value = match member.content {
            Content::Field(at) => message.fields[at].absent.len(),
            Content::Oneof(_) => "null".len(),
        };
        member.key.len() + value + 1
    });
    1 + members.sum::<usize>()
}
