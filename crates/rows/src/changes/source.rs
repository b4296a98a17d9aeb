//! Where a change is in its database's log.

use crate::cursor::Json;

#[derive(Default)]
pub(super) struct Source {
    /// Sorts a table's changes against its truncates, and one key's changes among themselves. Between
    /// keys it may go backwards. Empty if unknown.
    pub position: Vec<u8>,
    /// The table, named as Debezium names its topic by default. Empty if unknown.
    pub table: Vec<u8>,
    pub time_ms: Option<i64>,
    pub is_mongodb: bool,
}

impl Source {
    pub fn clear(&mut self) {
        self.position.clear();
        self.table.clear();
        (self.time_ms, self.is_mongodb) = (None, false);
    }

    /// Reads an envelope's `source`.
    pub fn read(&mut self, source: Json) {
        let [mut lsn, mut file, mut pos, mut row, mut change_lsn] = [None; 5];
        let [mut server, mut db, mut schema, mut table] = [None; 4];
        let mut is_incremental = false;
        for (key, value) in source.fields().filter(|(_, value)| !value.is_null()) {
            match &key.0[1..key.0.len() - 1] {
                // PostgreSQL's and Oracle's. A truncate locks its table, so the commit's is not needed.
                b"lsn" | b"scn" => lsn = Some(value),
                b"file" => file = Some(value),
                b"pos" => pos = Some(value),
                b"row" => row = Some(value),
                b"change_lsn" => change_lsn = Some(value),
                b"name" => server = Some(value),
                b"db" => db = Some(value),
                b"schema" => schema = Some(value),
                b"table" => table = Some(value),
                b"ts_ms" => self.time_ms = digits(value).and_then(|it| Json(it).integer()),
                b"connector" => self.is_mongodb = value.0 == b"\"mongodb\"",
                b"snapshot" => is_incremental = value.0.eq_ignore_ascii_case(b"\"incremental\""),
                _ => {}
            }
        }
        if let Some(table) = table {
            for part in [server, schema.or(db)].into_iter().flatten() {
                self.table.extend_from_slice(&part.bytes());
                self.table.push(b'.');
            }
            self.table.extend_from_slice(&table.bytes());
        }
        if is_incremental {
            // The row was read at another moment than its position says.
        } else if let Some(lsn) = lsn {
            self.set_number(lsn);
        } else if let Some((file, pos)) = file.and_then(digits).zip(pos.and_then(digits)) {
            for (number, width) in
                [(file, 10), (pos, 20), (row.and_then(digits).unwrap_or(b"0"), 10)]
            {
                self.pad(number, width);
            }
        } else if let Some(text) = change_lsn.and_then(Json::string) {
            self.position.extend(text.bytes().filter(u8::is_ascii_hexdigit));
        }
    }

    pub fn set_number(&mut self, number: Json) {
        if let Some(digits) = digits(number) {
            self.pad(digits, 20);
        }
    }

    fn pad(&mut self, digits: &[u8], width: usize) {
        self.position.extend(std::iter::repeat_n(b'0', width.saturating_sub(digits.len())));
        self.position.extend_from_slice(digits);
    }
}

/// The digits that a number or a string ends in, as in MySQL's `mysql-bin.000003`.
fn digits<'a>(value: Json<'a>) -> Option<&'a [u8]> {
    let text = value.0.strip_suffix(b"\"").unwrap_or(value.0);
    text.rsplit(|byte| !byte.is_ascii_digit()).next().filter(|it| !it.is_empty())
}
