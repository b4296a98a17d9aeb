//! Checks a body as `read` does, but counts its JSON instead of writing it.

use super::read::{block, check_keys, choose, string};
use super::{Avro, Id, Node};
use crate::decode::expansion::{swollen, warranted};
use crate::decode::{Output, Step, deeper};
use crate::text::close;

/// Returns what follows the value.
pub(super) fn measure<'a>(avro: &Avro, body: &'a [u8], output: &mut Output) -> Step<&'a [u8]> {
    let mut walk = Walk { avro, input: body, output, spare: warranted(body.len()) };
    walk.value(avro.root, 0)?;
    Ok(walk.input)
}

struct Walk<'a, 'b, 'o> {
    avro: &'b Avro,
    input: &'a [u8],
    output: &'b mut Output<'o>,
    /// Bytes of JSON still allowed for nulls and for records of only nulls. These take no input
    /// bytes, so the body's size does not bound them.
    spare: usize,
}

impl Walk<'_, '_, '_> {
    fn value(&mut self, id: Id, depth: usize) -> Step {
        let (unread, start) = (self.input.len(), self.output.json.len());
        let own = match &self.avro.nodes[id] {
            Node::Record(fields) => {
                let depth = deeper(depth)?;
                fields.iter().try_for_each(|(_, id)| self.value(*id, depth))?;
                2 + fields.iter().map(|(key, _)| key.len()).sum::<usize>()
            }
            Node::Pair(key, value) => {
                [key, value].into_iter().try_for_each(|id| self.value(*id, deeper(depth)?))?;
                "[,]".len()
            }
            Node::Optional(branches) => {
                return self.branch(branches).and_then(|&id| self.value(id, depth));
            }
            Node::Union(branches) => match self.branch(branches)? {
                (None, _) => "null".len(),
                (Some(_), id) => {
                    self.value(*id, deeper(depth)?)?;
                    let keys = branches.iter().flat_map(|(key, _)| key);
                    keys.map(|key| key.len() + "null,".len()).sum::<usize>() + 1 - "null".len()
                }
            },
            Node::Array(item) => 1 + self.items(*item, false, deeper(depth)?)?.max(1),
            Node::Map(value) => {
                self.output.json.push(b'{');
                let entries = self.items(*value, true, deeper(depth)?)?;
                close(b'}', self.output.json);
                check_keys(start, self.output)?;
                self.output.json.len() - start - entries
            }
            Node::Enum(symbols) => self.branch(symbols)?.len(),
            _ => {
                self.avro.write(id, &mut self.input, depth, self.output)?;
                self.output.json.len() - start
            }
        };
        self.output.json.truncate(start);
        if self.input.len() == unread {
            let refusal = || format!("{}, with values that take no bytes", swollen());
            self.spare = self.spare.checked_sub(own).ok_or_else(refusal)?;
        }
        self.output.count(own)
    }

    fn branch<'n, T>(&mut self, branches: &'n [T]) -> Step<&'n T> {
        Ok(&branches[choose(&mut self.input, branches.len())?])
    }

    /// Returns the number of items. A map's keys are written, each with a 0 for its value.
    fn items(&mut self, item: Id, keyed: bool, depth: usize) -> Step<usize> {
        let mut items = 0;
        loop {
            let count = block(&mut self.input, self.output)?;
            if count == 0 {
                return Ok(items);
            }
            for _ in 0..count {
                if keyed {
                    string(&mut self.input, self.output.json)?;
                    self.output.json.extend_from_slice(b":0,");
                }
                self.value(item, depth)?;
                items += 1;
            }
        }
    }
}
