//! Channels of the classic architecture. They take no rows, and exist to hand over their tokens.

use super::channel::ChannelState;
use super::{Saved, Store};
use crate::names::{ChannelName, ObjectName};

impl Store {
    pub(crate) fn set_classic_channel(
        &self,
        table: &ObjectName,
        name: &str,
        token: Option<&str>,
    ) -> rusqlite::Result<()> {
        Saved::CLASSIC_CHANNEL.write(&self.connection, &(table, name), &token)
    }

    /// The channel's token, if there is such a channel.
    pub(crate) fn classic_channel(
        &self,
        table: &ObjectName,
        name: &str,
    ) -> rusqlite::Result<Option<Option<String>>> {
        Saved::CLASSIC_CHANNEL.read(&self.connection, &(table, name))
    }

    /// Returns whether there is such a named channel.
    pub(crate) fn overwrite_token(
        &mut self,
        name: &ChannelName,
        token: &str,
    ) -> rusqlite::Result<bool> {
        let Some(channel) = self.channels.get(name) else { return Ok(false) };
        let state = ChannelState { committed_token: Some(token.into()), ..channel.state.clone() };
        self.save_state(name, state).map(|_| true)
    }
}
