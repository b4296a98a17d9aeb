//! On a route with `current_table`, a record becomes a change: the row's own fields, and the columns
//! that say which row it is, what happened to it, and when.

mod event;
mod key;
mod source;
#[cfg(test)]
mod tests;
mod unchanged;

use std::sync::{Arc, LazyLock};

use aws_lc_rs::digest::{SHA256, digest};
use sinkd_config::{Changes, Current, Route, change_columns as column};
use sinkd_core::partition::Identity;
use sinkd_core::record::{Part, Record};

use crate::cursor::Json;
use crate::decode::is_connect_schema;
use crate::text::{close, write_integer, write_text};
use crate::transform::{Edited, Side};
use crate::{Field, Shape, Unwritten};
pub(super) use event::{Event, Splitter};
use key::Key;
use source::Source;
pub(super) use unchanged::is_placeholder;

const NO_POSITION: &str = "its truncate has no position in the database's log, so sinkd cannot tell \
    which rows of the other partitions it removes. Step over it with `sinkd offsets skip`, and then \
    rebuild the current table from a new snapshot";
const HAS_SCHEMAS: &str = "its values are Kafka Connect's envelopes of a schema and a payload. Set format = \"connect-json\"";
const NO_KEY: &str = "is null, or lacks a field of primary_key, so the change belongs to no row. Give the \
    source table a key, or name its fields in Debezium's message.key.columns or in primary_key";

static DOCUMENT: LazyLock<Shape> = LazyLock::new(|| {
    let field = |name: &str, shape| Field { name: name.into(), shape };
    Shape::Struct([field("_id", Shape::String), field("document", Shape::Json)].into())
});

/// Makes the changes of one partition. For each record, call `unwrap`, `settle`, `identify` and `write`.
pub(super) struct Changer {
    settings: Arc<Current>,
    transforms_key: bool,
    hashing: String,
    place: (String, i32),
    log: String,
    pub splitter: Splitter,
    /// A value's shape, a key's, and that of a row with the fields of both.
    widened: [Shape; 3],
    op: u8,
    is_tombstone: bool,
    source: Source,
    key: Key,
    old_key: Key,
}

impl Changer {
    pub fn new(route: &Route, settings: &Arc<Current>, topic: &str, partition: i32) -> Self {
        let (log, splitter, source, key, old_key) = Default::default();
        let mut changer = Self {
            settings: settings.clone(),
            transforms_key: route.transforms.iter().any(|it| it.on_key),
            hashing: key::hashing(&route.transforms),
            place: (topic.into(), partition),
            widened: [const { Shape::Unknown }; 3],
            op: b'u',
            is_tombstone: false,
            log,
            splitter,
            source,
            key,
            old_key,
        };
        changer.set_log(&Identity::default());
        changer
    }

    pub fn set_log(&mut self, identity: &Identity) {
        let (topic, partition) = &self.place;
        let hash = digest(&SHA256, format!("{identity}:{topic}").as_bytes());
        let digits = String::from_iter(hash.as_ref()[..4].iter().map(|byte| format!("{byte:02x}")));
        self.log = format!("{digits}-{partition}");
    }

    pub fn is_truncate(&self) -> bool {
        self.op == b't'
    }

    /// Debezium's headers have the key as it was before any transform, which may be there to hide it.
    pub fn hide_keys(&self, record: &Record, edited: &mut Option<Edited>) {
        if self.transforms_key && record.headers.count() > 0 {
            let names = ["__debezium.oldkey", "__debezium.newkey"].map(String::from);
            edited.get_or_insert_with(|| Edited::of(record.headers)).remove(&names);
        }
    }

    fn is_debezium(&self) -> bool {
        self.settings.changes == Changes::Debezium
    }

    /// Writes the row that the record describes, and returns its shape. `None` if it changes no row.
    pub fn unwrap(
        &mut self,
        event: Event,
        shape: &Shape,
        key: &Side,
        row: &mut Vec<u8>,
    ) -> Result<Option<Shape>, Unwritten> {
        let (whole, key_json) = (event.whole, Json(key.json));
        self.source.clear();
        (self.op, self.is_tombstone) = (b'u', whole.is_null());
        if self.is_tombstone {
            // An empty row, so that transforms of the value need no guard against a null.
            self.op = b'd';
            row.extend_from_slice(b"{}");
            // Debezium sends one after each delete, even where there is no key.
            return Ok((!(self.is_debezium() && key_json.is_null())).then_some(Shape::Unknown));
        } else if !self.is_debezium() {
            return Ok(Some(self.with_key_fields(whole, shape, key, row)));
        }
        let Some(op) = event.op() else {
            if whole.get("payload").is_some() && whole.get("schema").is_some_and(is_connect_schema)
            {
                return Err(Unwritten::Blocked(HAS_SCHEMAS.into()));
            }
            self.read_added_fields(whole);
            row.extend_from_slice(whole.0);
            return Ok((!event.is_chatter(key_json)).then(|| shape.clone()));
        };
        let bad = |cause: &str| Unwritten::bad(Part::Value)(cause.into());
        self.op = match op {
            [op @ (b'c' | b'r' | b'u' | b'd' | b't')] => *op,
            b"m" => return Ok(None),
            _ => return Err(bad("has an op that sinkd does not know")),
        };
        event.source().into_iter().for_each(|source| self.source.read(source));
        let (name, image) =
            if self.op == b'd' { ("before", event.before()) } else { ("after", event.after()) };
        match image {
            _ if self.is_truncate() && self.source.position.is_empty() => {
                return Err(Unwritten::Blocked(NO_POSITION.into()));
            }
            _ if self.source.is_mongodb => {
                // An update's document is looked up later, when it may have gone.
                let unknown = (self.op == b'u').then_some(Json(unchanged::QUOTED.as_bytes()));
                write_document(key_json, image.or(unknown), row);
                return Ok(Some(DOCUMENT.clone()));
            }
            Some(image) if !self.is_truncate() => row.extend_from_slice(image.0),
            None if !matches!(self.op, b'd' | b't') => {
                return Err(bad("is a change event with no `after`"));
            }
            _ => {
                row.extend_from_slice(b"{}");
                return Ok(Some(Shape::Unknown));
            }
        }
        if self.op == b'u' && self.moves_primary_key(&event) {
            return Err(bad(
                "is an update that changes primary_key, which would leave the old row behind. \
                Name those fields in Debezium's message.key.columns, so that it sends a delete too",
            ));
        }
        let Shape::Struct(fields) = shape else { return Ok(Some(Shape::Unknown)) };
        Ok(Some(
            fields.iter().find(|it| it.name == name).map_or(Shape::Unknown, |it| it.shape.clone()),
        ))
    }

    fn moves_primary_key(&mut self, event: &Event) -> bool {
        let (names, images) = (&self.settings.primary_key, event.before().zip(event.after()));
        images.filter(|_| !names.is_empty()).is_some_and(|(before, after)| {
            self.old_key.read(before, names)
                && self.key.read(after, names)
                && self.key.text != self.old_key.text
        })
    }

    /// Reads what `ExtractNewRecordState` adds to a row.
    fn read_added_fields(&mut self, row: Json) {
        for (name, value) in row.fields().filter(|(name, _)| name.0.starts_with(b"\"__")) {
            match (&*name.text(), &*value.text()) {
                ("__deleted", "true") | ("__op", "d") => self.op = b'd',
                ("__op", op @ ("c" | "r")) if self.op != b'd' => self.op = op.as_bytes()[0],
                ("__lsn" | "__source_lsn", _) if self.source.position.is_empty() => {
                    self.source.set_number(value)
                }
                _ => {}
            }
        }
    }

    /// Some producers, such as ksqlDB, do not repeat the key's fields in the value.
    fn with_key_fields(
        &mut self,
        value: Json,
        shape: &Shape,
        key: &Side,
        row: &mut Vec<u8>,
    ) -> Shape {
        if value.opening() != b'{' || key.json[0] != b'{' {
            row.extend_from_slice(value.0);
            return shape.clone();
        }
        let is_new =
            |name: &Json| value.fields().all(|(own, _)| !own.0.eq_ignore_ascii_case(name.0));
        row.push(b'{');
        for (name, value) in
            Json(key.json).fields().filter(|(name, _)| is_new(name)).chain(value.fields())
        {
            [name.0, b":", value.0, b","].into_iter().for_each(|part| row.extend_from_slice(part));
        }
        close(b'}', row);
        let (Shape::Struct(own), Shape::Struct(of_key)) = (shape, &key.shape) else {
            return shape.clone();
        };
        if self.widened[0] != *shape || self.widened[1] != key.shape {
            let added = of_key
                .iter()
                .filter(|it| own.iter().all(|own| !own.name.eq_ignore_ascii_case(&it.name)));
            self.widened = [
                shape.clone(),
                key.shape.clone(),
                Shape::Struct(added.chain(&**own).cloned().collect()),
            ];
        }
        self.widened[2].clone()
    }

    /// Finishes the row that the transforms left. `spare` is working memory.
    pub fn settle(
        &self,
        key: &[u8],
        row: &mut Vec<u8>,
        spare: &mut Vec<u8>,
    ) -> Result<(), Unwritten> {
        let bad = Unwritten::bad(Part::Value);
        // What transforms add to a tombstone is not of the row.
        if self.is_tombstone || (self.op == b'd' && row[0] != b'{') {
            row.clear();
            row.extend_from_slice(b"{}");
        } else if row[0] != b'{' {
            return Err(bad(
                "is not a JSON object, so it is no row; a HoistField transform can name it".into(),
            ));
        }
        spare.clear();
        if unchanged::flag(Json(row), self.is_debezium(), spare).map_err(bad)? {
            std::mem::swap(row, spare);
        }
        if self.op != b'd'
            && self.settings.primary_key.is_empty()
            && !matches!(key, [b'{' | b'n', ..])
        {
            let is_empty = Json(row).fields().next().is_none();
            row.pop();
            row.extend((!is_empty).then_some(b','));
            [&b"\"RECORD_KEY\":"[..], key, b"}"]
                .into_iter()
                .for_each(|part| row.extend_from_slice(part));
        }
        Ok(())
    }

    /// Finds which row has changed.
    pub fn identify(&mut self, record: &Record, key: &[u8], row: &[u8]) -> Result<(), Unwritten> {
        let names = &self.settings.primary_key;
        self.old_key.text.clear();
        if self.is_truncate() {
            let Source { position, table, .. } = &self.source;
            self.key = Key {
                text: [&b"%truncate "[..], position, b" ", table].concat(),
                fields: Vec::new(),
            };
            return Ok(());
        }
        // The record's key comes first, as a tombstone has nothing else.
        // Of a table that has a key, Debezium's deletes have no true values but the key's.
        let may_use_row = !names.is_empty() && (!self.is_debezium() || Json(key).is_null());
        let is_found =
            self.key.read(Json(key), names) || (may_use_row && self.key.read(Json(row), names));
        if !is_found {
            return Err(Unwritten::bad(Part::Key)(NO_KEY.into()));
        }
        if self.key.fields.is_empty() {
            self.key.fields.extend_from_slice(b"%value");
        } else if names.is_empty() && !self.is_debezium() {
            // Any producer may write such a topic, and some leave out a null field.
            self.key.fields.clear();
            self.key.fields.extend_from_slice(b"%structure");
        }
        self.key.fields.extend_from_slice(self.hashing.as_bytes());
        let mut headers = (0..record.headers.count()).map(|index| record.headers.get(index));
        if let Some((_, text)) =
            headers.rfind(|(name, _)| *name == b"__debezium.oldkey").filter(|_| self.op != b'd')
        {
            self.op = b'c';
            let old = text.and_then(key::of_header);
            let old = old
                .as_deref()
                .map(Json)
                .map(|it| it.get("schema").and(it.get("payload")).unwrap_or(it));
            // Without a position, a later row under the old key could be taken for this one.
            // The header has not been through the transforms, which may be there to hide the key.
            if self.source.position.is_empty()
                || self.transforms_key
                || !old.is_some_and(|old| self.old_key.read(old, names))
            {
                self.old_key.text.clear();
            } else if self.old_key.text == self.key.text {
                // Only a field outside primary_key has changed, so the row goes on.
                self.op = b'u';
                self.old_key.text.clear();
            }
        }
        Ok(())
    }

    /// Adds sinkd's columns to an open row.
    pub fn write(&self, record: &Record, out: &mut Vec<u8>) {
        let name = |name: &str, out: &mut Vec<u8>| {
            out.push(b'"');
            out.extend_from_slice(name.as_bytes());
            out.extend_from_slice(b"\":");
        };
        let texts: [(&str, &[u8]); 7] = [
            (column::OP, &[self.op]),
            (column::KEY, &self.key.text),
            (column::KEY_FIELDS, &self.key.fields),
            (column::LOG, self.log.as_bytes()),
            (column::POSITION, &self.source.position),
            (column::SOURCE_TABLE, &self.source.table),
            (column::OLD_KEY, &self.old_key.text),
        ];
        for (column, text) in
            texts.into_iter().filter(|(it, text)| !text.is_empty() || *it == column::KEY)
        {
            name(column, out);
            write_text(text, out);
            out.push(b',');
        }
        let numbers = [
            (column::EPOCH, Some(record.leader_epoch.unwrap_or(-1).into())),
            (column::OFFSET, Some(record.offset)),
            (
                column::TIME,
                Some(record.timestamp.map_or(0, |it| it.ms().clamp(0, column::LATEST_TIME))),
            ),
            (column::SOURCE_TIME, self.source.time_ms),
        ];
        for (column, number) in
            numbers.into_iter().filter_map(|(column, number)| Some((column, number?)))
        {
            name(column, out);
            write_integer(number, out);
            out.push(b',');
        }
    }
}

/// MongoDB's document, and the `id` of its key, are strings of extended JSON.
fn write_document(key: Json, document: Option<Json>, row: &mut Vec<u8>) {
    let id = key.get("id").unwrap_or(key).text();
    let text = match serde_json::from_str(&id) {
        Ok(serde_json::Value::String(text)) => text,
        Ok(other) => ["$oid", "$numberLong"]
            .iter()
            .find_map(|tag| other[tag].as_str())
            .unwrap_or(&id)
            .to_owned(),
        Err(_) => id.into_owned(),
    };
    row.extend_from_slice(b"{\"_id\":");
    write_text(text.as_bytes(), row);
    row.extend_from_slice(b",\"document\":");
    row.extend_from_slice(document.map_or(b"null", |it| it.0));
    row.push(b'}');
}
