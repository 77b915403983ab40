//! The calls on connections.

use std::sync::Arc;

use auth::Caller;
use base::{Error, Name, Result, checks::room};

use crate::{
    EventBridge,
    api::rules::model::{CreateConnectionRequest, UpdateConnectionRequest},
    definitions::Connection,
};

const MAX_CONNECTIONS: usize = 3000;

impl EventBridge {
    pub(crate) fn connection(&self, caller: &Caller, action: &'static str, name: &Name) -> Result<Arc<Connection>> {
        caller.authorize(action, &Connection::arn_of(name, self.account()))?;
        self.connections.get(&name.key()).ok_or_else(|| Connection::not_found(name))
    }

    pub(crate) fn list_connections(&self, caller: &Caller, region: &str) -> Result<Vec<Arc<Connection>>> {
        caller.authorize("events:ListConnections", &"*")?;
        Ok(self.connections.list(&Name::keys_in(Some(region))))
    }

    /// With `replaces`, all settings of a connection that exists are replaced, as a deploy needs.
    pub(crate) async fn create_connection(
        &self,
        caller: &Caller,
        region: &str,
        input: CreateConnectionRequest,
        replaces: bool,
    ) -> Result<Connection> {
        let name = Name::new(region, &input.name);
        let action = if replaces { "events:UpdateConnection" } else { "events:CreateConnection" };
        caller.authorize(action, &Connection::arn_of(&name, self.account()))?;
        let mut new = Connection::of_input(region, input, self.node.clock.now())?;
        let create = |row: &mut Option<Connection>| {
            match row {
                Some(old) if replaces => new.created_at = old.created_at,
                Some(_) => return Err(Error::Conflict(format!("Connection {} already exists.", name.name))),
                None => room(self.connections.count(), MAX_CONNECTIONS, "connections")?,
            }
            Ok(row.insert(new).clone())
        };
        self.connections.update(&name.key(), create).await
    }

    async fn edit_connection(
        &self,
        caller: &Caller,
        action: &'static str,
        name: &Name,
        edit: impl FnOnce(&mut Connection) -> Result<()>,
    ) -> Result<Connection> {
        self.connection(caller, action, name)?;
        let change = |row: &mut Option<Connection>| {
            let connection = row.as_mut().ok_or_else(|| Connection::not_found(name))?;
            connection.modified_at = self.node.clock.now();
            edit(connection).map(|()| connection.clone())
        };
        self.connections.update(&name.key(), change).await
    }

    pub(crate) async fn update_connection(
        &self,
        caller: &Caller,
        region: &str,
        input: UpdateConnectionRequest,
    ) -> Result<Connection> {
        let name = Name::new(region, &input.name);
        let update = |connection: &mut Connection| {
            connection.description = input.description.or(connection.description.take());
            match (input.authorization_type, input.auth_parameters) {
                (None, None) => Ok(()),
                (kind, parameters) => connection.authorize(kind, parameters.unwrap_or_default()),
            }
        };
        self.edit_connection(caller, "events:UpdateConnection", &name, update).await
    }

    pub(crate) async fn deauthorize_connection(&self, caller: &Caller, name: &Name) -> Result<Connection> {
        let deauthorize = |connection: &mut Connection| {
            connection.deauthorize();
            Ok(())
        };
        self.edit_connection(caller, "events:DeauthorizeConnection", name, deauthorize).await
    }

    /// Its API destinations stay, and are inactive.
    pub(crate) async fn delete_connection(&self, caller: &Caller, name: &Name) -> Result<Connection> {
        self.connection(caller, "events:DeleteConnection", name)?;
        self.connections.remove(&name.key()).await?.ok_or_else(|| Connection::not_found(name))
    }
}
