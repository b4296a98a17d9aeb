//! Probes of statements, pipes and new columns.

use sinkd_config::{Name, Object, SnowflakeOnly};
use sinkd_snowflake::retry::persistently;
use sinkd_snowflake::sql::tables::add_columns_statement;
use sinkd_snowflake::{Channels, Client};

use super::finding::{Answer, Finding, Miss, Probe, USE_ELASTIC, differs, judge, probe};
use super::scratch::{Scratch, row};

fn add_column(table: &Object) -> String {
    let name = Name::parse("ADDED").expect("a plain name");
    add_columns_statement(table, "TABLE", &[(name, "VARCHAR".into())])
}

/// Creates the table with the odd name, if it can.
pub(super) async fn without_warehouse(config: &SnowflakeOnly, scratch: &Scratch) -> Finding {
    let ask = async {
        let mut settings = config.snowflake.clone();
        settings.warehouse = None;
        let client = Client::new(&settings).map_err(|error| Miss::Unanswered(error.0))?;
        let table = &scratch.odd_table;
        let statements = || async {
            client.execute(&Scratch::create_statement(table)).await?;
            client.find_table(table).await?;
            client.describe_table(table).await?;
            client.execute(&add_column(table)).await
        };
        persistently(statements).await.map_err(|error| Miss::Doubtful(error.to_string()))?;
        Ok("CREATE, SHOW, DESCRIBE and ALTER run with none named".into())
    };
    judge("warehouse", "Keep snowflake.warehouse set for the sink", ask.await)
}

pub(super) fn before_rows(scratch: &Scratch) -> Vec<Probe<'_>> {
    vec![
        probe(
            "table settings",
            "sinkd will warn about a table without error logging instead of refusing it; check \
             ERROR_LOGGING on the tables that you create",
            settings(scratch),
        ),
        probe("new table's pipe", USE_ELASTIC, unused_pipe(scratch)),
    ]
}

async fn settings(scratch: &Scratch) -> Answer {
    match persistently(|| scratch.client.find_table(&scratch.table)).await? {
        None => differs("SHOW TABLES does not list the table"),
        Some(table) if table.logs_errors == Some(true) && table.evolves == Some(true) => {
            Ok("SHOW TABLES tells of error logging and schema evolution".into())
        }
        Some(_) => Err(Miss::Doubtful(
            "SHOW TABLES does not tell of both error logging and schema evolution".into(),
        )),
    }
}

async fn unused_pipe(scratch: &Scratch) -> Answer {
    persistently(|| scratch.client.touch_pipe(&scratch.target)).await?;
    match scratch.status("NEVER_OPENED").await? {
        None => Ok("it answers for a channel's status before any is opened".into()),
        Some(status) if status.token().is_none() => Ok("it lists an unopened channel".into()),
        Some(_) => differs("an unopened channel has a token"),
    }
}

pub(super) fn added_column(scratch: &Scratch) -> Probe<'_> {
    probe("added column", "Set typed_columns = false", async {
        let name = scratch.open("ADDED").await?.name;
        let statement = add_column(&scratch.table);
        persistently(|| scratch.client.execute(&statement)).await?;
        let (elastic, named) = ("the elastic channel", "a reopened channel");
        let filled = |id| row(id, r#""ADDED":"x""#);
        scratch.send_elastic(&scratch.target, &filled(elastic)).await?;
        scratch.send(&mut scratch.open(name).await?, &filled(named), 1).await?;
        for id in [elastic, named] {
            if scratch.landed(&scratch.table, id, "ADDED").await?[0].is_none() {
                return differs(format!("{id} leaves it empty"));
            }
        }
        Ok(format!("{elastic} and {named} fill it at once"))
    })
}

pub(super) fn evolution(scratch: &Scratch) -> Probe<'_> {
    let advice =
        "Let the role own its tables, so that sinkd adds the columns, or set layout = \"variant\"";
    probe("schema evolution", advice, async {
        let added = new_key(scratch).await?;
        Ok(format!("{added}, and {}", wider_number(scratch).await?))
    })
}

async fn new_key(scratch: &Scratch) -> Answer {
    let fields = r#""new_integer":1,"new_fraction":1.5,"new_text":"x","new_object":{"a":1}"#;
    scratch.send_elastic(&scratch.target, &row("evolved", fields)).await?;
    scratch.landed(&scratch.table, "evolved", "ID").await?;
    let columns = persistently(|| scratch.client.describe_table(&scratch.table)).await?;
    let new = columns.iter().filter(|column| column.name.starts_with("NEW_"));
    let new: Vec<_> = new.map(|column| format!("{} {}", column.name, column.declared)).collect();
    if new.len() < 4 {
        return differs(format!("4 new keys got {} upper-case columns", new.len()));
    } else if scratch.landed(&scratch.table, "evolved", "NEW_TEXT").await?[0].is_none() {
        return differs("the row that brings a column leaves it empty");
    }
    Ok(format!("it added {}", new.join(", ")))
}

async fn wider_number(scratch: &Scratch) -> Answer {
    const WIDER: &str = "1234.125";
    let wider = row("wider", &format!(r#""new_integer":{WIDER}"#));
    scratch.send_elastic(&scratch.target, &wider).await?;
    let found = match scratch.landed(&scratch.table, "wider", "NEW_INTEGER").await {
        Ok(found) => found[0].clone().unwrap_or("NULL".into()),
        Err(Miss::Differs(_)) => "no row".into(),
        Err(other) => return Err(other),
    };
    // Any answer will do: sinkd adds columns itself, and checks rows against those that it finds.
    Ok(format!("the column that began with 1 gives {found} for {WIDER}"))
}
