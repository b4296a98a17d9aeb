//! The top-level fields of a value as columns: their names, and the types that a schema gives them.

use std::collections::HashSet;
use std::sync::Arc;

use super::cursor::Json;
use super::json::METADATA_KEY;
use super::text::{close, write_text};
use super::{Field, Fields};
use crate::config::{ColumnNames, Route};

/// Schemas that are remembered beyond the batch that has them.
const REMEMBERED: usize = 64;

pub(super) struct Columns {
    names: ColumnNames,
    are_typed: bool,
    has_metadata: bool,
    layouts: Vec<Layout>,
}

pub(super) struct Layout {
    fields: Fields,
    columns: Fields,
    /// Whether each field is a column of its own under its own name.
    pub is_plain: bool,
    /// Whether a row has had it since the last batch.
    pub in_use: bool,
}

impl Columns {
    pub fn new(route: &Route) -> Self {
        Self {
            names: route.column_names,
            are_typed: route.typed_columns,
            has_metadata: !route.metadata.is_empty(),
            layouts: Vec::new(),
        }
    }

    #[inline]
    pub fn layout(&mut self, fields: &Fields) -> &mut Layout {
        let known = self.layouts.iter().position(|layout| Arc::ptr_eq(&layout.fields, fields));
        let index = known.unwrap_or_else(|| self.learn(fields));
        &mut self.layouts[index]
    }

    #[cold]
    fn learn(&mut self, fields: &Fields) -> usize {
        if let Some(index) = self.layouts.iter().position(|layout| layout.fields == *fields) {
            self.layouts[index].fields = fields.clone();
            return index;
        }
        if self.layouts.len() >= REMEMBERED {
            self.layouts.retain(|layout| layout.in_use);
        }
        let renamed = fields.iter().map(|Field { name, shape }| Field {
            name: if self.names == ColumnNames::Connector { normalise(name) } else { name.clone() },
            shape: shape.clone(),
        });
        let mut taken = HashSet::new();
        taken.extend(self.has_metadata.then(|| METADATA_KEY.to_vec()));
        let columns: Fields =
            renamed.filter(|field| taken.insert(field.name.to_ascii_uppercase().into())).collect();
        let is_plain = columns == *fields;
        self.layouts.push(Layout { fields: fields.clone(), columns, is_plain, in_use: false });
        self.layouts.len() - 1
    }

    pub fn take(&mut self) -> Vec<Fields> {
        let used = self.layouts.iter_mut().filter_map(|layout| {
            (std::mem::take(&mut layout.in_use) && self.are_typed).then(|| layout.columns.clone())
        });
        used.collect()
    }
}

/// The connector's identifier normalisation.
fn normalise(name: &str) -> String {
    match name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if !inner.replace("\"\"", "").contains('"') => inner.replace("\"\"", "\""),
        _ => name.replace("\\ ", " ").to_uppercase(),
    }
}

/// Copies an object, normalising its keys.
pub(super) fn write_normalised(object: Json, out: &mut Vec<u8>) {
    out.push(b'{');
    for (key, value) in object.fields() {
        if key.0.is_ascii() && !key.0.contains(&b'\\') {
            out.extend(key.0.iter().map(u8::to_ascii_uppercase));
        } else {
            write_text(normalise(&key.string().unwrap_or_default()).as_bytes(), out);
        }
        out.push(b':');
        out.extend_from_slice(value.0);
        out.push(b',');
    }
    close(b'}', out);
}
