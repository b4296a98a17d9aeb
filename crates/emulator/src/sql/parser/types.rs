//! Reads a column's type.

use super::{Parsed, Parser};
use crate::sql::SqlError;
use crate::sql::lexer::Kind;
use crate::store::ColumnType;

/// Types are read by recursion, which has to fit the stack.
const DEPTH_MAX: usize = 32;

impl Parser<'_> {
    pub(super) fn column_type(&mut self, depth: usize) -> Parsed<ColumnType> {
        if depth > DEPTH_MAX {
            return Err(SqlError::invalid(format!("a type nests more than {DEPTH_MAX} deep")));
        }
        let structured = if self.eat("OBJECT (") {
            ColumnType::Struct(self.list(|it| {
                // Unlike other names, a key keeps its case.
                let key = it.take("a key", |token| match &token.kind {
                    Kind::Word(key) | Kind::QuotedName(key) => Some(key.clone()),
                    _ => None,
                })?;
                Ok((key, it.column_type(depth + 1)?))
            })?)
        } else if self.eat("ARRAY (") {
            ColumnType::List(self.column_type(depth + 1)?.into())
        } else if self.eat("MAP (") {
            let key = self.column_type(depth + 1)?;
            self.expect(",")?;
            ColumnType::Map(key.into(), self.column_type(depth + 1)?.into())
        } else {
            return self.simple_type();
        };
        self.expect(")").map(|()| structured)
    }

    fn simple_type(&mut self) -> Parsed<ColumnType> {
        let name = self.name()?;
        let mut sizes = Vec::new();
        if self.eat("(") {
            sizes.push(self.size()?);
            if self.eat(",") {
                sizes.push(self.size()?);
            }
            self.expect(")")?;
        }
        let size = |index: usize, default| sizes.get(index).copied().unwrap_or(default);
        let clock = |kind: ColumnType| match size(0, if self.in_iceberg { 6 } else { 9 }) {
            9 => Ok(kind),
            digits @ ..9 => Ok(ColumnType::Coarse { kind: kind.into(), digits }),
            _ => Err(SqlError::invalid("a time has at most 9 digits after the second")),
        };
        Ok(match name.as_str() {
            "INT" | "INTEGER" if self.in_iceberg => ColumnType::Integer { bits: 32 },
            "LONG" | "BIGINT" if self.in_iceberg => ColumnType::Integer { bits: 64 },
            "NUMBER" | "NUMERIC" | "DECIMAL" | "INT" | "INTEGER" | "BIGINT" | "SMALLINT"
            | "TINYINT" | "BYTEINT" => {
                let (precision, scale) = (size(0, 38), size(1, 0));
                if !(1..=38).contains(&precision) || scale > precision.min(37) {
                    return Err(SqlError::invalid(
                        "a precision must be from 1 to 38, and at least the scale, which is at most 37",
                    ));
                }
                ColumnType::Number { precision, scale }
            }
            "FLOAT" | "FLOAT4" | "FLOAT8" | "REAL" | "DOUBLE" => {
                self.eat("PRECISION");
                ColumnType::Float
            }
            "VARCHAR" | "STRING" | "TEXT" => {
                ColumnType::Varchar { length: size(0, ColumnType::VARCHAR_LENGTH_DEFAULT) }
            }
            "CHAR" | "CHARACTER" => ColumnType::Varchar { length: size(0, 1) },
            "BINARY" | "VARBINARY" => ColumnType::Binary,
            "BOOLEAN" => ColumnType::Boolean,
            "DATE" => ColumnType::Date,
            "TIME" => clock(ColumnType::Time)?,
            "TIMESTAMP" | "TIMESTAMP_NTZ" | "DATETIME" => clock(ColumnType::TimestampNtz)?,
            "TIMESTAMP_LTZ" => clock(ColumnType::TimestampLtz)?,
            "TIMESTAMP_TZ" => clock(ColumnType::TimestampTz)?,
            "VARIANT" => ColumnType::Variant,
            "OBJECT" => ColumnType::Object,
            "ARRAY" => ColumnType::Array,
            _ => {
                return Err(SqlError::invalid(format!(
                    "the emulator does not support the column type {name}"
                )));
            }
        })
    }
}
