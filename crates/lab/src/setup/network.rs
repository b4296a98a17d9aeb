//! The network rule and its policy. A mistake here shuts people out, so both are read back.

use std::io::{self, Write};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::Address;
use super::script::{File, Names, Statement, sql_file};
use super::session::{Row, Session};

const RULE: &str = "ELASTIC_RAMP_INGRESS";

const POLICY: File = sql_file!(
    "network/policy.sql",
    "The admin role needs CREATE NETWORK RULE on the schema and CREATE NETWORK POLICY on the account"
);
const REPLACE_ADDRESSES: File = sql_file!(
    "network/replace_addresses.sql",
    "The admin role has to own the rule. If the policy is attached, keep this machine in the list"
);
const ATTACH_TO_USER: File = sql_file!(
    "network/attach_to_user.sql",
    "The admin role has to own the user, and needs USAGE on the policy"
);
const ATTACH_TO_ACCOUNT: File = sql_file!(
    "network/attach_to_account.sql",
    "The rule has to list this machine (--allow-ip), and the admin role needs ATTACH POLICY on the \
     account"
);
const READING_ADVICE: &str =
    "Create the rule and the policy with --allow-ip ADDRESS. The admin role has to own both";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Holder {
    User,
    Account,
}

pub struct Network {
    pub addresses: Vec<Address>,
    /// Whether addresses that the rule has, and `addresses` lacks, are removed.
    pub replaces: bool,
    pub attach_to: Option<Holder>,
}

impl Network {
    pub(super) fn print(&self, names: &Names, out: &mut impl Write) -> io::Result<()> {
        // The rule's present list is unknown without connecting. Unless it is to be replaced,
        // statements that depend on it are printed as comments.
        let guarded = |statement: Statement, instruction: &str| match self.replaces {
            true => statement.to_string(),
            false => format!("{instruction}\n-- {};\n", statement.sql),
        };
        let addresses = distinct(&self.addresses);
        if !addresses.is_empty() {
            for statement in POLICY.statements(names, &addresses) {
                write!(out, "{statement}")?;
            }
            let check = "-- If that lacks any of these addresses, add the ones it shows, and run:";
            for statement in REPLACE_ADDRESSES.statements(names, &addresses) {
                write!(out, "{}", guarded(statement, &format!("{}{check}", describe_rule(names))))?;
            }
        }
        for statement in self.attachment(names) {
            let check = "-- Once the rule lists every address that has to connect, run:";
            write!(out, "{}", guarded(statement, check))?;
        }
        Ok(())
    }

    pub(super) async fn apply(&self, names: &Names, session: &Session<'_>) -> anyhow::Result<()> {
        if self.addresses.is_empty() && self.attach_to.is_none() {
            return Ok(());
        }
        if !self.addresses.is_empty() {
            session.run_all(POLICY.statements(names, &distinct(&self.addresses))).await?;
        }
        require_rule_in_policy(names, session).await?;

        let present = addresses_in(&session.query(&describe_rule(names)).await?)?;
        let kept = if self.replaces { &[] } else { present.as_slice() };
        let wanted = distinct(&[kept, &self.addresses].concat());
        ensure!(!wanted.is_empty(), "{RULE} lists no address; give --allow-ip ADDRESS");
        if wanted != present {
            session.run_all(REPLACE_ADDRESSES.statements(names, &wanted)).await?;
        }
        for address in present.iter().filter(|address| !wanted.contains(address)) {
            session.report(&format!("{RULE} no longer lists {address}"));
        }
        let listed: Vec<_> = wanted.iter().map(Address::to_string).collect();
        session.report(&format!("{RULE} lists {}", listed.join(", ")));

        session.run_all(self.attachment(names)).await
    }

    fn attachment(&self, names: &Names) -> Vec<Statement> {
        match self.attach_to {
            Some(Holder::User) => ATTACH_TO_USER.statements(names, &[]),
            Some(Holder::Account) => ATTACH_TO_ACCOUNT.statements(names, &[]),
            None => Vec::new(),
        }
    }
}

fn distinct(addresses: &[Address]) -> Vec<Address> {
    let is_first = |(index, address): &(usize, &Address)| !addresses[..*index].contains(address);
    addresses.iter().enumerate().filter(is_first).map(|(_, address)| *address).collect()
}

fn describe_rule(names: &Names) -> Statement {
    Statement::new(&format!("DESCRIBE NETWORK RULE SC_DB.SC_SCHEMA.{RULE}"), names, READING_ADVICE)
}

/// Reads the columns `type`, `mode` and `value_list`. Fails rather than overlook an address.
fn addresses_in(description: &[Row]) -> anyhow::Result<Vec<Address>> {
    let list =
        description.iter().flat_map(|row| row.array_windows()).find_map(|[kind, mode, list]| {
            ((kind.as_deref(), mode.as_deref()) == (Some("IPV4"), Some("INGRESS"))).then_some(list)
        });
    let Some(list) = list else {
        bail!(
            "{RULE} is not a rule of TYPE = IPV4 and MODE = INGRESS; drop it, and run setup again"
        )
    };
    let entries = list.as_deref().unwrap_or_default().split(',');
    let parse = |entry: &str| {
        entry.parse().ok().with_context(|| {
            format!("cannot read {entry:?} in {RULE}; set its list with ALTER NETWORK RULE")
        })
    };
    entries.filter(|entry| !entry.trim().is_empty()).map(parse).collect()
}

/// The policy belongs to the account, so a setup in another schema may have made it.
async fn require_rule_in_policy(names: &Names, session: &Session<'_>) -> anyhow::Result<()> {
    let describe =
        Statement::new("DESCRIBE NETWORK POLICY ELASTIC_RAMP_POLICY", names, READING_ADVICE);
    let rule = format!("{}.{}.{RULE}", names.database.as_str(), names.schema.as_str());
    let add = format!(
        "ALTER NETWORK POLICY ELASTIC_RAMP_POLICY ADD ALLOWED_NETWORK_RULE_LIST = \
         ('SC_DB.SC_SCHEMA.{RULE}')"
    );
    ensure!(
        allows_rule(&session.query(&describe).await?, &rule),
        "ELASTIC_RAMP_POLICY does not use this schema's rule, so setup has changed no list and \
         attached nothing. To make it, run: {}",
        names.fill(&add, &[])
    );
    Ok(())
}

/// Snowflake's manual shows bare names, while its clients read JSON with full ones.
fn allows_rule(description: &[Row], full_name: &str) -> bool {
    let unquoted = |name: &str| name.replace('"', "");
    description.iter().any(|row| match row.as_slice() {
        [Some(property), Some(list), ..] if property == "ALLOWED_NETWORK_RULE_LIST" => {
            match serde_json::from_str::<Vec<Value>>(list) {
                Ok(rules) => rules
                    .iter()
                    .filter_map(|rule| rule["fullyQualifiedRuleName"].as_str())
                    .any(|name| unquoted(name) == unquoted(full_name)),
                Err(_) => list.split(',').any(|name| [RULE, full_name].contains(&name.trim())),
            }
        }
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(cells: &[&str]) -> [Row; 1] {
        [cells.iter().map(|cell| Some(cell.to_string())).collect()]
    }

    #[test]
    fn a_list_is_read_whole_or_not_at_all() {
        let read = |kind, list| addresses_in(&rows(&["name", kind, "INGRESS", list]));
        assert_eq!(read("IPV4", "10.0.0.1/32, 10.1.0.9/16").unwrap().len(), 2);
        assert_eq!(read("IPV4", "").unwrap(), []);
        assert!(read("IPV4", "10.0.0.1;10.0.0.2").is_err());
        assert!(read("AWSVPCEID", "vpce-1").is_err());
        assert!(addresses_in(&[]).is_err());
    }

    #[test]
    fn a_policy_is_read_in_either_form() {
        let full = r#"[{"fullyQualifiedRuleName":"\"d\".S.ELASTIC_RAMP_INGRESS"}]"#;
        for (property, list, rule, expected) in [
            ("ALLOWED_NETWORK_RULE_LIST", full, "d.S.ELASTIC_RAMP_INGRESS", true),
            ("ALLOWED_NETWORK_RULE_LIST", full, "D.S.ELASTIC_RAMP_INGRESS", false),
            ("BLOCKED_NETWORK_RULE_LIST", full, "d.S.ELASTIC_RAMP_INGRESS", false),
            ("ALLOWED_NETWORK_RULE_LIST", "OTHER, ELASTIC_RAMP_INGRESS", "", true),
            ("ALLOWED_NETWORK_RULE_LIST", "OTHER", "", false),
        ] {
            assert_eq!(allows_rule(&rows(&[property, list]), rule), expected, "{list} {rule}");
        }
    }
}
