//! Snowflake's call that migrates a classic channel's offset, and the emulator's own statement
//! that makes such a channel.

use serde_json::{Value, json};

use super::parser::Parser;
use super::statement::{executed, existing_table};
use super::{ResultSet, SqlError};
use crate::names::{ChannelName, ObjectName};
use crate::store::Store;

const MIGRATE: &str = "SYSTEM$MIGRATE_SSV1_CHANNEL_OFFSET";

pub(crate) struct Classic {
    pub(super) table: ObjectName,
    channel: String,
    action: Action,
}

enum Action {
    Create { token: Option<String> },
    Migrate { to: ChannelName },
}

impl Classic {
    /// `None` if the statement is about something else.
    pub(super) fn parse(input: &mut Parser) -> Result<Option<Self>, SqlError> {
        if input.eat("CREATE CLASSIC CHANNEL") {
            let channel = input.text()?.to_uppercase();
            input.expect("ON TABLE")?;
            let table = input.object_name()?;
            let token = input.eat("OFFSET_TOKEN =").then(|| input.text()).transpose()?;
            return Ok(Some(Self { table, channel, action: Action::Create { token } }));
        } else if !input.eat(&format!("SELECT {MIGRATE}")) {
            return Ok(None);
        }
        let [table, channel, new, pipe] =
            ["(", ",", ",", ","].map(|mark| input.expect(mark).and_then(|()| input.text()));
        let table = input.namespace.name_in_text(&table?)?;
        let (channel, new, pipe) = (channel?, new?, pipe?);
        input.expect(")")?;
        let pipe = ObjectName { name: pipe, ..table.clone() };
        let to = ChannelName { pipe, name: new.to_uppercase() };
        Ok(Some(Self { table, channel, action: Action::Migrate { to } }))
    }

    pub(super) fn run(self, store: &mut Store) -> Result<ResultSet, SqlError> {
        let Self { table, channel, action } = self;
        existing_table(store, &table)?;
        let to = match action {
            Action::Create { token } => {
                store.set_classic_channel(&table, &channel, token.as_deref())?;
                return Ok(executed());
            }
            Action::Migrate { to } => to,
        };
        if store.table_of(&to.pipe).as_ref() != Some(&table) {
            return Err(SqlError::missing("Pipe", &to.pipe));
        }
        let found = store.classic_channel(&table, &channel)?;
        let token = found.clone().flatten();
        if let Some(token) = &token
            && !store.overwrite_token(&to, token)?
        {
            return Err(SqlError::invalid(format!("open channel {} first", to.name)));
        }
        let offset = token.map(|token| token.parse::<i64>().map_or(token.into(), Value::from));
        let reply = json!({"ssv1_channel_found": found.is_some(), "migrated_offset": offset});
        Ok(ResultSet::new([MIGRATE], [[reply.to_string().into()]]))
    }
}
