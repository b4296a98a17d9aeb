//! What this process knows of one table's columns, and what a schema needs beyond them.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use super::loss::loss;
use super::types::{Storage, column_type};
use crate::config::{Name, Object, Route, TableType};
use crate::record::{Field, Shape};
use crate::snowflake::sql::tables::{Column, METADATA_COLUMN, TableProperties};

pub(super) struct Known {
    pub properties: TableProperties,
    pub as_of: Instant,
    /// By name in upper case, as the default pipe ignores it.
    columns: HashMap<String, Seen>,
}

struct Seen {
    declared: String,
    first_at: Instant,
}

#[derive(Default)]
pub(super) struct Needs {
    /// With their types.
    pub columns: Vec<(Name, String)>,
    /// Why a field can have no column.
    pub obstacle: Option<String>,
    pub warnings: Vec<String>,
    /// When the last of the schema's columns that the table has was first seen.
    pub complete_at: Option<Instant>,
}

impl Needs {
    pub fn are_met(&self) -> bool {
        self.columns.is_empty() && self.obstacle.is_none()
    }
}

impl Known {
    pub fn new(properties: TableProperties, columns: &[Column], earlier: Option<&Self>) -> Self {
        let as_of = Instant::now();
        let seen = |column: &Column| {
            let name = column.name.to_uppercase();
            let before = earlier.and_then(|earlier| earlier.columns.get(&name));
            let first_at = before.map_or(as_of, |before| before.first_at);
            (name, Seen { declared: column.declared.clone(), first_at })
        };
        Self { properties, as_of, columns: columns.iter().map(seen).collect() }
    }

    /// The table has the say, whatever sinkd would have created. Only v3 has VARIANT.
    fn storage(&self, route: &Route) -> Storage {
        let has_variant = || self.columns.values().any(|column| column.declared == "VARIANT");
        match self.properties.is_iceberg {
            false => Storage::Standard,
            true if route.table_type == TableType::Iceberg || has_variant() => Storage::IcebergV3,
            true => Storage::IcebergV2,
        }
    }

    pub fn needs(&self, table: &Object, route: &Route, fields: &[Field]) -> Needs {
        let (mut needs, mut named, mut lacking) = (Needs::default(), HashSet::new(), Vec::new());
        for field @ Field { name, shape } in fields {
            let column = name.to_uppercase();
            if !named.insert(column.clone()) {
                needs.warnings.push(format!(
                    "field {name:?} differs from another only in case, so both would go to one \
                     column of {table}. Rename one with a ReplaceField transform"
                ));
            } else if *shape == Shape::Unknown || column == METADATA_COLUMN {
                continue;
            } else if let Some(Seen { declared, first_at }) = self.columns.get(&column) {
                needs.complete_at = needs.complete_at.max(Some(*first_at));
                needs.warnings.extend(loss(shape, route.types, declared).map(|loss| {
                    format!(
                        "field {name:?} goes to a {declared} column of {table}, which {loss}. sinkd \
                         changes no column; alter it, or rename it so that a new one is added"
                    )
                }));
            } else {
                lacking.push(field);
            }
        }
        // Whoever turned schema evolution off has chosen the columns.
        if self.properties.evolves == Some(false) {
            needs.warnings.extend(lacking.iter().map(|Field { name, .. }| {
                format!("field {name:?} is being discarded, as {table} has no column for it and no schema evolution")
            }));
            return needs;
        }
        let storage = self.storage(route);
        for Field { name, shape } in lacking {
            match (Name::exact(name.to_uppercase()), column_type(shape, route.types, storage)) {
                (Ok(name), Some(kind)) => needs.columns.push((name, kind)),
                (Err(problem), _) => {
                    let start: String = name.chars().take(40).collect();
                    needs.obstacle = Some(format!(
                        "field {start:?} cannot be a column of {table}: {problem}. Rename it with a \
                         ReplaceField transform, or set layout = \"variant\""
                    ));
                }
                (Ok(column), None) => {
                    needs.obstacle = Some(format!(
                        "field {name:?} is nested, and {table} is Iceberg v2, which has no VARIANT. \
                         Add column {column} with a structured type, remove the field with a Flatten or \
                         ReplaceField transform, or upgrade the table and set table_type = \"iceberg\""
                    ));
                }
            }
        }
        needs
    }
}
