//! One form of MERGE: a subquery as the source, one UPDATE and one INSERT.

use rusqlite::types::Value as SqlValue;

use super::lexer::Token;
use super::parser::Parser;
use super::statement::existing_table;
use super::{Namespace, ResultSet, SqlError, functions, rewrite};
use crate::names::{ObjectName, quoted};
use crate::store::Store;

/// `MERGE INTO table AS target USING (query) AS source ON on WHEN MATCHED [AND condition]
/// THEN UPDATE SET assignments WHEN NOT MATCHED THEN INSERT (columns) VALUES (values)`
pub(crate) struct Merge {
    pub(super) table: ObjectName,
    target: String,
    source: String,
    /// The other parts, in the order above.
    parts: [Vec<Token>; 6],
    namespace: Namespace,
}

impl Merge {
    pub(super) fn parse(input: &mut Parser) -> Result<Self, SqlError> {
        input.expect("MERGE INTO")?;
        let table = input.object_name()?;
        input.eat("AS");
        let target = input.name()?;
        input.expect("USING (")?;
        let query = until(input, ")")?;
        input.eat("AS");
        let source = input.name()?;
        input.expect("ON")?;
        let on = until(input, "WHEN MATCHED")?;
        let condition = until(input, "THEN UPDATE SET")?;
        let assignments = until(input, "WHEN NOT MATCHED THEN INSERT (")?;
        let columns = until(input, ")")?;
        input.expect("VALUES (")?;
        let values = until(input, ")")?;
        let parts = [query, on, condition, assignments, columns, values];
        Ok(Self { table, target, source, parts, namespace: input.namespace.clone() })
    }

    pub(super) fn run(self, store: &Store, bindings: &[SqlValue]) -> Result<ResultSet, SqlError> {
        if !bindings.is_empty() {
            return Err(SqlError::invalid("the emulator does not support bindings in MERGE"));
        }
        let table = quoted(&existing_table(store, &self.table)?.stored_as);
        let (target, source) = (quoted(&self.target), quoted(&self.source));
        let [query, on, condition, assignments, columns, values] =
            self.parts.map(|tokens| rewrite::for_sqlite(&tokens, &self.namespace, store));
        let (query, on, assignments, columns) = (query?, on?, assignments?, columns?);
        let (condition, values) = (condition?, values?);
        let condition = match condition.trim() {
            "" => "TRUE",
            more => more.strip_prefix("AND").ok_or_else(|| {
                SqlError::invalid("WHEN MATCHED must be followed by AND or by THEN UPDATE")
            })?,
        };

        let transaction = store.transaction()?;
        functions::add_to(&transaction)?;
        // Both sets of rows are settled before the table changes.
        transaction.execute(&format!("CREATE TEMP TABLE _source AS {query}"), [])?;
        let from = format!("FROM temp._source AS {source}");
        let unmatched = format!("NOT EXISTS (SELECT 1 FROM {table} AS {target} WHERE {on})");
        let new = format!("CREATE TEMP TABLE _new AS SELECT {values} {from} WHERE {unmatched}");
        transaction.execute(&new, [])?;
        let update = format!(
            "UPDATE {table} AS {target} SET {assignments} {from} WHERE ({on}) AND ({condition})"
        );
        let updated = transaction.execute(&update, [])?;
        let insert = format!("INSERT INTO {table} ({columns}) SELECT * FROM temp._new");
        let inserted = transaction.execute(&insert, [])?;
        transaction.execute_batch("DROP TABLE temp._source; DROP TABLE temp._new")?;
        transaction.commit()?;
        let columns = ["number of rows inserted", "number of rows updated"];
        Ok(ResultSet::new(columns, [[inserted.into(), updated.into()]]))
    }
}

/// The tokens before `phrase`, where that is outside any parentheses. Takes the phrase too.
fn until(input: &mut Parser, phrase: &str) -> Result<Vec<Token>, SqlError> {
    let (mut tokens, mut depth, wanted) = (Vec::new(), 0, format!("`{phrase}`"));
    while depth > 0 || !input.eat(phrase) {
        let token = input.take(&wanted, |token| (depth > 0 || !token.is(")")).then_some(token))?;
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        tokens.push(token.clone());
    }
    Ok(tokens)
}
