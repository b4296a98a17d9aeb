//! Reads statements about network rules and policies.

use std::net::Ipv4Addr;

use super::{Parsed, Parser};
use crate::sql::SqlError;
use crate::sql::statement::Network;

impl Parser<'_> {
    /// `None` if the statement is about something else.
    pub(super) fn network(&mut self) -> Parsed<Option<Network>> {
        Ok(Some(if self.eat("CREATE NETWORK RULE") {
            let (if_exists, name) = (self.if_exists(false)?, self.object_name()?);
            self.expect("TYPE = IPV4")?;
            let addresses = self.addresses()?;
            self.eat("MODE = INGRESS");
            Network::CreateRule { name, addresses, if_exists }
        } else if self.eat("ALTER NETWORK RULE") {
            let name = self.object_name()?;
            self.expect("SET")?;
            Network::AlterRule { name, addresses: self.addresses()? }
        } else if self.eat("DESCRIBE NETWORK RULE") || self.eat("DESC NETWORK RULE") {
            Network::DescribeRule { name: self.object_name()? }
        } else if self.eat("CREATE NETWORK POLICY") {
            let (if_exists, name) = (self.if_exists(false)?, self.name()?);
            self.expect("ALLOWED_NETWORK_RULE_LIST =")?;
            let rules = self.list_in_parentheses(Self::text)?;
            let rules = rules.iter().map(|rule| self.namespace.name_in_text(rule));
            Network::CreatePolicy { name, rules: rules.collect::<Parsed<_>>()?, if_exists }
        } else if self.eat("DESCRIBE NETWORK POLICY") || self.eat("DESC NETWORK POLICY") {
            Network::DescribePolicy { name: self.name()? }
        } else if self.eat("ALTER ACCOUNT")
            || (self.eat("ALTER USER") && self.name().map(|_| true)?)
        {
            self.expect("SET NETWORK_POLICY =")?;
            Network::AttachPolicy { name: self.name()? }
        } else {
            return Ok(None);
        }))
    }

    fn addresses(&mut self) -> Parsed<Vec<String>> {
        self.expect("VALUE_LIST =")?;
        let addresses = self.list_in_parentheses(Self::text)?;
        let is_valid = |entry: &str| {
            let (address, bits) = entry.split_once('/').unwrap_or((entry, "32"));
            address.parse::<Ipv4Addr>().is_ok() && bits.parse::<u8>().is_ok_and(|bits| bits <= 32)
        };
        match addresses.iter().find(|entry| !is_valid(entry)) {
            Some(entry) => Err(SqlError::invalid(format!("'{entry}' is no IPv4 address or range"))),
            None => Ok(addresses),
        }
    }
}
