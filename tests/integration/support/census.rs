//! Which records are in a table, by identity, read straight from the emulator's database.

use rusqlite::{Connection, OpenFlags};

use super::emulator::Emulator;

/// How many times each offset of each partition is there.
pub struct Census(Vec<Vec<u16>>);

#[derive(Debug, Default, PartialEq)]
pub struct Faults {
    pub missing: u64,
    pub duplicated: u64,
    /// Rows that nothing produced.
    pub unexpected: u64,
}

impl Census {
    /// Also checks that each row's payload is that of the offset in its metadata.
    pub fn of(emulator: &Emulator, table: &str) -> Self {
        let database = Connection::open_with_flags(
            emulator.dir().join("emulator.db"),
            OpenFlags::SQLITE_OPEN_READ_ONLY,
        )
        .unwrap();
        let query = format!(
            r#"SELECT RECORD_METADATA->>'partition', RECORD_METADATA->>'offset', N FROM "SC_DB.SC_SCHEMA.{table}""#
        );
        let mut copies: Vec<Vec<u16>> = Vec::new();
        let mut statement = database.prepare(&query).unwrap();
        let mut rows = statement.query([]).unwrap();
        while let Some(row) = rows.next().unwrap() {
            let [partition, offset, payload] =
                [0, 1, 2].map(|column| row.get::<_, i64>(column).unwrap() as usize);
            assert_eq!(payload, offset, "a row of {table} has another record's metadata");
            copies.resize_with(copies.len().max(partition + 1), Vec::new);
            let partition = &mut copies[partition];
            partition.resize(partition.len().max(offset + 1), 0);
            partition[offset] += 1;
        }
        Self(copies)
    }

    pub fn against(&self, partitions: usize, offsets: impl Iterator<Item = i64> + Clone) -> Faults {
        let mut faults = Faults {
            unexpected: self.0.iter().flatten().map(|&copies| u64::from(copies)).sum(),
            ..Faults::default()
        };
        for partition in 0..partitions {
            for offset in offsets.clone() {
                let copies = self
                    .0
                    .get(partition)
                    .and_then(|copies| copies.get(offset as usize))
                    .map_or(0, |&copies| u64::from(copies));
                faults.missing += u64::from(copies == 0);
                faults.duplicated += copies.saturating_sub(1);
                faults.unexpected -= copies;
            }
        }
        faults
    }
}
