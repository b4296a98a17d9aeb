//! Reads what follows the name in `CREATE PIPE`.

use super::{Parsed, Parser};
use crate::names::ObjectName;
use crate::sql::statement::IfExists;
use crate::sql::transformation::Select;
use crate::sql::{SqlError, Statement};
use crate::store::Pipe;

impl Parser<'_> {
    pub(super) fn pipe(&mut self, name: ObjectName, if_exists: IfExists) -> Parsed<Statement> {
        self.expect("AS COPY INTO")?;
        let table = self.object_name()?;
        let select = if self.eat("FROM TABLE") {
            self.data_source().map(|()| None)?
        } else {
            Some(self.select()?)
        };
        let mut case_sensitive = None;
        loop {
            if select.is_none() && self.eat("MATCH_BY_COLUMN_NAME = CASE_SENSITIVE") {
                case_sensitive = Some(true);
            } else if select.is_none() && self.eat("MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE") {
                case_sensitive = Some(false);
            } else if self.eat("CLUSTER_AT_INGEST_TIME =") {
                self.boolean()?;
            } else if select.is_none() && case_sensitive.is_none() {
                let wanted = "MATCH_BY_COLUMN_NAME = CASE_SENSITIVE or CASE_INSENSITIVE";
                return Err(self.unsupported(wanted));
            } else {
                let case_sensitive = case_sensitive.unwrap_or(true);
                let pipe = Pipe { table, case_sensitive, transformation: None };
                return Ok(Statement::CreatePipe { name, pipe, select, if_exists });
            }
        }
    }

    fn data_source(&mut self) -> Parsed<()> {
        self.expect("( DATA_SOURCE ( TYPE = >")?;
        if !self.text()?.eq_ignore_ascii_case("STREAMING") {
            return Err(SqlError::invalid("the data source's TYPE must be 'STREAMING'"));
        }
        self.expect(") )")
    }

    fn select(&mut self) -> Parsed<Select> {
        let columns =
            if self.peek("(") { self.list_in_parentheses(Self::name)? } else { Vec::new() };
        self.expect("FROM ( SELECT")?;
        let expressions = self.list(|it| {
            let start = it.rest;
            while !["FROM TABLE", ",", "AS"].iter().any(|end| it.peek(end)) {
                if it.take("FROM TABLE", |token| Some(token.is("(")))? {
                    it.skip_to_closing_parenthesis()?;
                }
            }
            let expression = start[..start.len() - it.rest.len()].to_vec();
            if it.eat("AS") {
                it.name()?;
            }
            Ok(expression)
        })?;
        self.expect("FROM TABLE")?;
        self.data_source()?;
        self.expect(")").map(|()| Select { columns, expressions })
    }
}
