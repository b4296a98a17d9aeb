//! What the statements about network rules and policies do.

use serde_json::{Value, json};

use super::{IfExists, executed, no_effect};
use crate::names::{ObjectName, quoted};
use crate::sql::{ResultSet, SqlError};
use crate::store::Store;

const RULE: &str = "Network rule";
const POLICY: &str = "Network policy";

pub(crate) enum Network {
    CreateRule { name: ObjectName, addresses: Vec<String>, if_exists: IfExists },
    AlterRule { name: ObjectName, addresses: Vec<String> },
    DescribeRule { name: ObjectName },
    CreatePolicy { name: String, rules: Vec<ObjectName>, if_exists: IfExists },
    DescribePolicy { name: String },
    AttachPolicy { name: String },
}

pub(super) fn run(store: &Store, statement: Network) -> Result<ResultSet, SqlError> {
    match statement {
        Network::CreateRule { name, addresses, if_exists } => {
            create(store, RULE, &full_name(&name), &addresses, if_exists)
        }
        Network::AlterRule { name, addresses } => {
            let name = full_name(&name);
            existing(store, RULE, &name)?;
            store.set_network_list(RULE, &name, &addresses)?;
            Ok(executed())
        }
        Network::DescribeRule { name } => {
            let list = existing(store, RULE, &full_name(&name))?.join(",");
            let ObjectName { database, schema, name } = name;
            Ok(ResultSet::new(
                ["name", "database_name", "schema_name", "type", "mode", "value_list"],
                [[&*name, &database, &schema, "IPV4", "INGRESS", &list].map(Value::from)],
            ))
        }
        Network::CreatePolicy { name, rules, if_exists } => {
            let rules: Vec<_> = rules.iter().map(full_name).collect();
            rules.iter().try_for_each(|rule| existing(store, RULE, rule).map(drop))?;
            create(store, POLICY, &name, &rules, if_exists)
        }
        Network::DescribePolicy { name } => {
            let rules = existing(store, POLICY, &name)?;
            let rules: Value =
                rules.iter().map(|rule| json!({"fullyQualifiedRuleName": rule})).collect();
            let row = ["ALLOWED_NETWORK_RULE_LIST".into(), rules.to_string().into()];
            Ok(ResultSet::new(["name", "value"], [row]))
        }
        Network::AttachPolicy { name } => existing(store, POLICY, &name).map(|_| no_effect()),
    }
}

fn full_name(rule: &ObjectName) -> String {
    [&rule.database, &rule.schema, &rule.name].map(|part| quoted(part)).join(".")
}

fn create(
    store: &Store,
    kind: &'static str,
    name: &str,
    list: &[String],
    if_exists: IfExists,
) -> Result<ResultSet, SqlError> {
    match (store.network_list(kind, name)?, if_exists) {
        (Some(_), IfExists::Fail) => {
            let message = format!("{kind} '{name}' already exists; use IF NOT EXISTS.");
            return Err(SqlError { code: "002002", state: "42710", message });
        }
        (Some(_), IfExists::Keep) => {}
        _ => store.set_network_list(kind, name, list)?,
    }
    Ok(executed())
}

fn existing(store: &Store, kind: &'static str, name: &str) -> Result<Vec<String>, SqlError> {
    store.network_list(kind, name)?.ok_or_else(|| SqlError {
        code: "002003",
        state: "02000",
        message: format!("{kind} '{name}' does not exist or not authorized."),
    })
}
