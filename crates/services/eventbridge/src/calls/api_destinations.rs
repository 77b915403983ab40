//! The calls on API destinations.

use std::sync::Arc;

use auth::Caller;
use base::{Error, Name, Result, checks::room};
use queue::Refusal;

use crate::{
    EventBridge,
    api::rules::model::{CreateApiDestinationRequest, UpdateApiDestinationRequest},
    definitions::{ApiDestination, Connection},
};

const MAX_API_DESTINATIONS: usize = 3000;

impl EventBridge {
    pub(crate) fn api(&self, caller: &Caller, action: &'static str, name: &Name) -> Result<Arc<ApiDestination>> {
        caller.authorize(action, &ApiDestination::arn_of(name, self.account()))?;
        self.apis.get(&name.key()).ok_or_else(|| ApiDestination::not_found(name))
    }

    pub(crate) fn list_apis(&self, caller: &Caller, region: &str) -> Result<Vec<Arc<ApiDestination>>> {
        caller.authorize("events:ListApiDestinations", &"*")?;
        Ok(self.apis.list(&Name::keys_in(Some(region))))
    }

    /// Returns `None` if the destination is inactive.
    pub(crate) fn connection_of(&self, api: &ApiDestination) -> Option<Arc<Connection>> {
        self.connections.get(&api.connection.key()).filter(|connection| connection.is_authorized)
    }

    /// Whoever sets an endpoint is sent the connection's secrets, so the action must be allowed on that too.
    fn checked_api(
        &self,
        caller: &Caller,
        action: &'static str,
        region: &str,
        input: CreateApiDestinationRequest,
    ) -> Result<ApiDestination> {
        let new = ApiDestination::new(region, input, self.account(), self.node.clock.now())?;
        self.connection(caller, action, &new.connection).map(|_| new)
    }

    pub(crate) async fn create_api(
        &self,
        caller: &Caller,
        region: &str,
        input: CreateApiDestinationRequest,
    ) -> Result<ApiDestination> {
        const CREATE: &str = "events:CreateApiDestination";
        let name = Name::new(region, &input.name);
        caller.authorize(CREATE, &ApiDestination::arn_of(&name, self.account()))?;
        let new = self.checked_api(caller, CREATE, region, input)?;
        // The inbox comes first, so that a destination never exists without one.
        self.broker.create_queue(&self.access.server(), &new.inbox(), &Default::default(), Default::default()).await?;
        let create = |row: &mut Option<ApiDestination>| match row {
            Some(_) => Err(Error::Conflict(format!("An api-destination '{}' already exists.", name.name))),
            None => {
                room(self.apis.count(), MAX_API_DESTINATIONS, "API destinations").map(|()| *row = Some(new.clone()))
            }
        };
        let stored = self.apis.update(&name.key(), create).await;
        if matches!(stored, Err(Error::Conflict(_) | Error::Invalid(_))) {
            self.remove_inbox(&new).await;
        }
        stored.map(|()| new)
    }

    /// What the input leaves out stays as it is.
    pub(crate) async fn update_api(
        &self,
        caller: &Caller,
        region: &str,
        input: UpdateApiDestinationRequest,
    ) -> Result<ApiDestination> {
        const UPDATE: &str = "events:UpdateApiDestination";
        let name = Name::new(region, &input.name);
        self.api(caller, UPDATE, &name)?;
        let update = |row: &mut Option<ApiDestination>| {
            let old = row.take().ok_or_else(|| ApiDestination::not_found(&name))?;
            let whole = CreateApiDestinationRequest {
                name: input.name,
                description: input.description.or(old.description).filter(|text| !text.is_empty()),
                connection_arn: input.connection_arn.unwrap_or(Connection::arn_of(&old.connection, self.account())),
                invocation_endpoint: input.invocation_endpoint.unwrap_or(old.endpoint),
                http_method: input.http_method.unwrap_or(old.method),
                invocation_rate_limit_per_second: input
                    .invocation_rate_limit_per_second
                    .or(Some(old.requests_per_second.into())),
            };
            let new = self.checked_api(caller, UPDATE, region, whole)?;
            Ok(row.insert(ApiDestination { inbox_id: old.inbox_id, created_at: old.created_at, ..new }).clone())
        };
        self.apis.update(&name.key(), update).await
    }

    /// The requests that still wait are given up first, so a crash can repeat their dead letters and loses none.
    pub(crate) async fn delete_api(&self, caller: &Caller, name: &Name) -> Result<()> {
        let api = self.api(caller, "events:DeleteApiDestination", name)?;
        let link = self.links.to(&api);
        let _closed = link.open.write().await;
        match self.give_up_waiting(&api).await {
            // Another deletion has come first.
            Err(broker::Error::Refused(Refusal::NoSuchQueue)) => return Ok(()),
            outcome => outcome?,
        }
        if let Some(removed) = self.apis.remove(&name.key()).await? {
            self.remove_inbox(&removed).await;
        }
        Ok(())
    }

    /// If this fails, the delivery engine removes the inbox later.
    async fn remove_inbox(&self, api: &ApiDestination) {
        let _ = self.broker.delete_queue(&self.access.server(), &api.inbox()).await;
    }
}
