//! The calls on buses and their policies.

use std::sync::Arc;

use auth::{AuthRequest, Caller};
use base::{Error, Name, Result, TagChange, checks::room};
use delivery::DEFAULT_BUS;
use serde_json::Value;

use crate::{
    EventBridge,
    api::rules::model::{CreateEventBusRequest, PutPermissionRequest, UpdateEventBusRequest},
    definitions::Bus,
};

const MAX_BUSES: usize = 10_000;

impl EventBridge {
    pub(crate) fn bus(&self, caller: &Caller, action: &'static str, name: &Name) -> Result<Arc<Bus>> {
        let bus = self.existing_bus(name);
        let policy = bus.as_ref().ok().and_then(|bus| bus.policy.as_ref());
        caller.authorize_request(AuthRequest::new(action, &Bus::arn_of(name, self.account())).under(policy))?;
        bus
    }

    pub(crate) fn existing_bus(&self, name: &Name) -> Result<Arc<Bus>> {
        self.buses.get(&name.key()).map_or_else(|| Bus::implicit(name).map(Arc::new), Ok)
    }

    /// Returns them in the order of their names, the default one included.
    pub(crate) fn list_buses(&self, caller: &Caller, region: &str) -> Result<Vec<Arc<Bus>>> {
        caller.authorize("events:ListEventBuses", &"*")?;
        let mut buses = self.buses.list(&Name::keys_in(Some(region)));
        if let Err(place) = buses.binary_search_by(|bus| bus.name.name.as_str().cmp(DEFAULT_BUS)) {
            buses.insert(place, self.existing_bus(&Name::new(region, DEFAULT_BUS))?);
        }
        Ok(buses)
    }

    pub(crate) async fn create_bus(&self, caller: &Caller, region: &str, input: CreateEventBusRequest) -> Result<Bus> {
        let name = Name::new(region, &input.name);
        let arn = Bus::arn_of(&name, self.account());
        caller.authorize("events:CreateEventBus", &arn)?;
        let new = Bus::new(region, input, self.node.clock.now())?;
        caller.authorize_tags(!new.tags.is_empty(), "events:TagResource", &arn)?;
        let create = |row: &mut Option<Bus>| match row {
            Some(_) => Err(Bus::already_exists(&name)),
            None => room(self.buses.count(), MAX_BUSES, "event buses").map(|()| row.insert(new).clone()),
        };
        self.buses.update(&name.key(), create).await
    }

    async fn edit_bus(
        &self,
        caller: &Caller,
        action: &'static str,
        name: &Name,
        edit: impl FnOnce(&mut Bus) -> Result<()>,
    ) -> Result<Bus> {
        self.bus(caller, action, name)?;
        let change = |row: &mut Option<Bus>| {
            let mut bus = row.take().map_or_else(|| Bus::implicit(name), Ok)?;
            edit(&mut bus)?;
            bus.modified_at = Some(self.node.clock.now());
            Ok(row.insert(bus).clone())
        };
        self.buses.update(&name.key(), change).await
    }

    /// A setting that the input leaves out is removed.
    pub(crate) async fn update_bus(&self, caller: &Caller, name: &Name, input: UpdateEventBusRequest) -> Result<Bus> {
        let update = |bus: &mut Bus| {
            bus.description = input.description.filter(|text| !text.is_empty());
            bus.dead_letter_arn = input.dead_letter_config.and_then(|config| config.arn);
            Ok(())
        };
        self.edit_bus(caller, "events:UpdateEventBus", name, update).await
    }

    pub(crate) async fn tag_bus(&self, caller: &Caller, name: &Name, change: TagChange) -> Result<()> {
        let action = change.action("events:TagResource", "events:UntagResource");
        self.edit_bus(caller, action, name, |bus| change.apply(&mut bus.tags)).await.map(drop)
    }

    /// Replaces the whole policy, or else one statement.
    pub(crate) async fn put_permission(&self, caller: &Caller, name: &Name, input: PutPermissionRequest) -> Result<()> {
        let put = |bus: &mut Bus| match (&input.policy, input.statement_id.clone()) {
            (Some(_), Some(_)) => Err(Error::invalid("A Policy goes with no StatementId, Action or Principal.")),
            (Some(text), None) => {
                bus.policy = Some(Bus::parse_policy(text)?.of_generation(caller.policy_generation()));
                Ok(())
            }
            (None, id) => {
                let statement = Bus::statement(input.clone(), &Bus::arn_of(name, self.account()))?;
                bus.set_statement(&id.unwrap_or_default(), Some(statement), caller.policy_generation())
            }
        };
        self.edit_bus(caller, "events:PutPermission", name, put).await.map(drop)
    }

    pub(crate) async fn put_statement(&self, caller: &Caller, name: &Name, id: &str, statement: Value) -> Result<()> {
        let put = |bus: &mut Bus| bus.set_statement(id, Some(statement), caller.policy_generation());
        self.edit_bus(caller, "events:PutPermission", name, put).await.map(drop)
    }

    /// Without a statement's id, it removes the whole policy.
    pub(crate) async fn remove_permission(&self, caller: &Caller, name: &Name, id: Option<&str>) -> Result<()> {
        let remove = |bus: &mut Bus| {
            match id {
                Some(id) => bus.set_statement(id, None, caller.policy_generation())?,
                None => bus.policy = None,
            }
            Ok(())
        };
        self.edit_bus(caller, "events:RemovePermission", name, remove).await.map(drop)
    }

    /// As on AWS, a missing bus is no error, and one with rules is one.
    pub(crate) async fn delete_bus(&self, caller: &Caller, name: &Name) -> Result<()> {
        if service::resource::found(self.bus(caller, "events:DeleteEventBus", name))?.is_none() {
            return Ok(());
        } else if name.name == DEFAULT_BUS {
            return Err(Error::invalid("Cannot delete event bus default."));
        }
        let _alone = self.group_changes.write().await;
        if self.rules_on(name).is_ok_and(|rules| !rules.is_empty()) {
            return Err(Error::invalid(format!("Event bus {} can't be deleted since it has rules.", name.name)));
        }
        Ok(self.buses.remove(&name.key()).await.map(drop)?)
    }
}
