//! A row's key as one text, such as `id=7;shop=a`. Users' tables store it.
//!
//! It does not depend on the format, on the fields' order or case, or on whether a number is in quotes.
//! A null field is left out. No key is `%` followed by a letter above F, so those can stand for other things.

use aws_lc_rs::hmac;
use secrecy::ExposeSecret;
use sinkd_config::Transform;
use sinkd_config::transform::Action;

use crate::cursor::Json;

#[derive(Default)]
pub(super) struct Key {
    pub text: Vec<u8>,
    /// The names of its fields, null ones too, such as `id;shop`. Empty for a single value.
    pub fields: Vec<u8>,
}

impl Key {
    /// Takes the fields that `primary_key` names, or with none the whole key. Returns false if there is no
    /// key: a named field is missing, or all are null.
    pub fn read(&mut self, key: Json, primary_key: &[String]) -> bool {
        self.text.clear();
        self.fields.clear();
        if key.opening() != b'{' {
            write_value(key, &mut self.text);
            return primary_key.is_empty() && !key.is_null();
        }
        let is_named = |name: &[u8]| {
            primary_key.is_empty()
                || primary_key.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(name))
        };
        let named = key.fields().map(|(name, value)| (name.bytes(), value));
        let mut fields = Vec::from_iter(named.filter(|(name, _)| is_named(name)));
        if fields.len() < primary_key.len() {
            return false;
        }
        fields.sort_by_cached_key(|(name, _)| name.to_ascii_lowercase());
        for (name, value) in &fields {
            self.fields.extend((!self.fields.is_empty()).then_some(b';'));
            let start = self.fields.len();
            escape(name, &mut self.fields);
            self.fields[start..].make_ascii_lowercase();
            if !value.is_null() {
                self.text.extend((!self.text.is_empty()).then_some(b';'));
                self.text.extend_from_slice(&self.fields[start..]);
                self.text.push(b'=');
                write_value(*value, &mut self.text);
            }
        }
        !self.text.is_empty()
    }
}

/// The suffix of `Key::fields` on a route that hashes its keys. It depends on the secret, as the keys do.
pub(super) fn hashing(transforms: &[Transform]) -> String {
    let note = |transform: &Transform| {
        let Action::Hash { key, .. } = &transform.action else { return None };
        let secret = key.as_ref().map_or("", |it| it.expose_secret());
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), b"");
        Some(format!(" hashed {:02x}{:02x}", tag.as_ref()[0], tag.as_ref()[1]))
    };
    transforms.iter().filter(|it| it.on_key).filter_map(note).collect()
}

/// A key in a header, as JSON. Connect writes that with no escapes for control characters.
pub(super) fn of_header(text: &[u8]) -> Option<Vec<u8>> {
    let mut json = Vec::new();
    for &byte in text.trim_ascii() {
        match byte {
            ..b' ' => json.extend(format!("\\u{byte:04x}").bytes()),
            _ => json.push(byte),
        }
    }
    serde_json::from_slice::<serde::de::IgnoredAny>(&json).is_ok().then_some(json)
}

fn write_value(value: Json, out: &mut Vec<u8>) {
    // A decimal's scale may grow.
    if value.is_number() && value.0.contains(&b'.') && !value.0.iter().any(|it| it | 32 == b'e') {
        out.extend_from_slice(value.text().trim_end_matches('0').trim_end_matches('.').as_bytes());
    } else {
        escape(&value.bytes(), out);
    }
}

fn escape(text: &[u8], out: &mut Vec<u8>) {
    let is_special = |byte: u8| matches!(byte, b'%' | b';' | b'=' | b'\\' | b'\'' | ..b' ');
    // No early exit, so that the loop vectorises.
    if !text.iter().fold(false, |any, &byte| any | is_special(byte)) {
        return out.extend_from_slice(text);
    }
    for &byte in text {
        match is_special(byte) {
            true => out.extend(format!("%{byte:02X}").bytes()),
            false => out.push(byte),
        }
    }
}
