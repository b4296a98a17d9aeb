//! Copies JSON that has been scanned, writing its logical types anew on the way.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sinkd_config::Types;

use super::facts::Logical;
use super::graph::{Graph, Node};
use crate::decode::decimal::{check_places, write_decimal};
use crate::decode::{Output, Step};

/// Base64 for a little more than the longest decimal that is taken.
const MAX_DECIMAL_TEXT: usize = 1400;

pub(super) fn copy(body: &[u8], graph: &Graph, types: Types, output: &mut Output) -> Step {
    let text = body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(body).trim_ascii();
    let mut walk = Walk { text, at: 0, copied: 0, graph, types, output };
    walk.value(Some(0))?;
    walk.copy_up_to(text.len());
    Ok(())
}

/// The text is valid, so no position can pass its end.
struct Walk<'a, 'o> {
    text: &'a [u8],
    at: usize,
    copied: usize,
    graph: &'a Graph,
    types: Types,
    output: &'a mut Output<'o>,
}

impl<'a> Walk<'a, '_> {
    fn value(&mut self, node: Option<usize>) -> Step {
        let node = node.map(|position| &self.graph.nodes[position]).filter(|node| node.rewrites);
        let start = self.at;
        if matches!(self.text[start], b'{' | b'[') {
            return self.container(node);
        }
        let token = self.token();
        match (node.and_then(|node| node.logical), token[0]) {
            (Some(Logical::Temporal(temporal)), b'-' | b'0'..=b'9') => {
                let count = integer(token).ok_or("has a date or time that is no 64-bit integer")?;
                self.copy_up_to(start);
                self.output.clamped +=
                    u64::from(temporal.write(count, self.types, self.output.json));
            }
            (Some(Logical::Decimal { scale, .. }), b'"') => {
                self.copy_up_to(start);
                write_encoded_decimal(&token[1..token.len() - 1], scale, self.output.json)?;
            }
            (Some(Logical::Decimal { scale, .. }), b'-' | b'0'..=b'9') => {
                return check_places(token, scale);
            }
            _ => return Ok(()),
        }
        self.copied = self.at;
        self.output.check_length()
    }

    fn container(&mut self, node: Option<&Node>) -> Step {
        let is_object = self.text[self.at] == b'{';
        self.at += 1;
        while !matches!(self.pass_separators(), b'}' | b']') {
            let child = if is_object {
                let key = self.token();
                self.pass_separators();
                node.and_then(|node| property(node, key))
            } else {
                node.and_then(|node| node.items)
            };
            self.value(child)?;
        }
        self.at += 1;
        Ok(())
    }

    /// Skips separators, and returns the byte after them.
    fn pass_separators(&mut self) -> u8 {
        while matches!(self.text[self.at], 0..=b' ' | b',' | b':') {
            self.at += 1;
        }
        self.text[self.at]
    }

    /// Passes a string, a number or a word.
    fn token(&mut self) -> &'a [u8] {
        let rest = &self.text[self.at..];
        let mut length = 1;
        if rest[0] == b'"' {
            while rest[length] != b'"' {
                length += 1 + usize::from(rest[length] == b'\\');
            }
            length += 1;
        } else {
            let ends = |byte: &u8| matches!(byte, 0..=b' ' | b',' | b']' | b'}');
            length = rest.iter().position(ends).unwrap_or(rest.len());
        }
        self.at += length;
        &rest[..length]
    }

    fn copy_up_to(&mut self, end: usize) {
        for line in self.text[self.copied..end].split(|byte| matches!(byte, b'\n' | b'\r')) {
            self.output.json.extend_from_slice(line);
        }
    }
}

fn property(node: &Node, quoted: &[u8]) -> Option<usize> {
    if quoted.contains(&b'\\') {
        return node.property(serde_json::from_slice::<String>(quoted).ok()?.as_bytes());
    }
    node.property(&quoted[1..quoted.len() - 1])
}

/// JSON Schema counts `5.0` and `5e3` as integers too.
fn integer(token: &[u8]) -> Option<i64> {
    const EXACT_BELOW: f64 = (1u64 << 53) as f64;
    let text = std::str::from_utf8(token).ok()?;
    text.parse().ok().or_else(|| {
        let number: f64 = text.parse().ok()?;
        (number.fract() == 0.0 && number.abs() < EXACT_BELOW).then_some(number as i64)
    })
}

/// Connect's default for a decimal: base64 of the unscaled integer.
fn write_encoded_decimal(text: &[u8], scale: i32, out: &mut Vec<u8>) -> Step {
    const FLAW: &str = "has a decimal that is neither a number nor base64 of up to 1024 bytes";
    let (mut plain, mut bytes, mut length) = ([0; MAX_DECIMAL_TEXT], [0; MAX_DECIMAL_TEXT], 0);
    for (at, &byte) in text.iter().enumerate() {
        // Some writers escape a slash.
        if !text[at..].starts_with(b"\\/") {
            *plain.get_mut(length).ok_or(FLAW)? = byte;
            length += 1;
        }
    }
    let length = STANDARD.decode_slice(&plain[..length], &mut bytes).ok().filter(|&it| it > 0);
    write_decimal(&bytes[..length.ok_or(FLAW)?], scale, out)
}
