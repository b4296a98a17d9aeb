//! Writes a map in the order of its keys, as sorting is how a repeated key is found.

use std::cmp::Ordering;
use std::ops::Range;

use super::message::{Chain, Decoder};
use super::scalar::Scalar;
use super::table::{Field, Kind, Message};
use crate::decode::Step;

/// Four words on the stack: the start and end of an entry's key, then of the whole entry.
type Entry = [usize; 4];

impl Decoder<'_, '_> {
    /// An object if the keys are strings, and otherwise `[[key, value], ...]`.
    pub fn map(&mut self, entry: &Message, chain: Chain, depth: usize) -> Step {
        let (key, body) = (&entry.fields[0], self.body);
        let first = self.output.stack.len();
        let mut rest = Some(chain);
        while let Some(whole) = self.advance(&mut rest) {
            let top = self.output.stack.len();
            let [key, _] = self.halves(entry, whole.clone())?;
            let key = self.range(key);
            self.output.stack.truncate(top);
            self.output.stack.extend_from_slice(&[key.start, key.end, whole.start, whole.end]);
        }
        let end = self.output.stack.len();
        let entries: &mut [Entry] = self.output.stack[first..].as_chunks_mut().0;
        entries.sort_unstable_by(|a, b| compare(key, body, a, b).then(a[2].cmp(&b[2])));

        let is_object = key.kind == Kind::String;
        self.open(if is_object { b'{' } else { b'[' }, depth)?;
        for at in (first..end).step_by(4) {
            let whole = match self.output.stack[at..end].as_chunks().0 {
                [this, later, ..] if compare(key, body, this, later).is_eq() => continue,
                entries => entries[0][2]..entries[0][3],
            };
            self.entry(entry, whole, is_object, depth + 1)?;
            self.output.stack.truncate(end);
            self.end_item()?;
        }
        self.close(if is_object { b'}' } else { b']' });
        self.output.stack.truncate(first);
        Ok(())
    }

    fn entry(&mut self, entry: &Message, whole: Range<usize>, bare: bool, depth: usize) -> Step {
        let [key, value] = self.halves(entry, whole)?;
        if !bare {
            self.open(b'[', depth)?;
        }
        self.value(&entry.fields[0], key, depth)?;
        self.put(if bare { b":" } else { b"," });
        self.value(&entry.fields[1], value, depth + usize::from(!bare))?;
        if !bare {
            self.close(b']');
        }
        Ok(())
    }

    /// The key and the value. Either may have been left out, and is then its type's zero.
    pub fn halves(&mut self, entry: &Message, whole: Range<usize>) -> Result<[Chain; 2], String> {
        let whole = self.chain_of(whole);
        let notes = self.take_notes(entry, whole)?;
        Ok([0, 1].map(|half| match self.noted(notes, entry.fields[half].member) {
            Some((set, chain)) if set == half => chain,
            _ => self.chain_of(0..0),
        }))
    }
}

fn compare(key: &Field, body: &[u8], a: &Entry, b: &Entry) -> Ordering {
    let scalar = match key.kind {
        Kind::Scalar(scalar) => scalar,
        Kind::Enum(_) => Scalar::Int32,
        _ => return body[a[0]..a[1]].cmp(&body[b[0]..b[1]]),
    };
    let number = |entry: &Entry| scalar.integer(key.bits(body, entry[0]..entry[1]));
    number(a).cmp(&number(b))
}
