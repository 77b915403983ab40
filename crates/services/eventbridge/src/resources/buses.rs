//! `AWS::Events::EventBus` and `AWS::Events::EventBusPolicy`.

use async_trait::async_trait;
use base::{Account, Error, Name, Result, TagChange, Tags, Timestamp};
use delivery::DEFAULT_BUS;
use policy::Kind;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use service::resource::{
    Built, Deploy, PhysicalId, PlannedState, Resource, StackBuilder, ignore_if_on, ignore_keys, is_on, left_out,
    policy_document, return_values, tags,
};
use template::Properties;

use super::named_input;
use crate::{EventBridge, definitions::Bus};

const MAX_NAME_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventBus {
    name: Name,
    settings: Value,
    tags: Tags,
}

/// One statement of a bus's policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    bus: Name,
    id: String,
    statement: Value,
}

pub fn bus(stack: &StackBuilder, it: &Properties) -> Built {
    if is_on(it, "EventSourceName") {
        return left_out(None, "yukue has no partner event sources");
    }
    let name = Name::new(stack.region(), &stack.name(it, "Name", MAX_NAME_BYTES)?);
    ignore_keys(stack, it, "KmsKeyIdentifier");
    ignore_if_on(it, "LogConfig");
    stack.add(
        it,
        EventBus { name: name.clone(), settings: it.pick("DeadLetterConfig Description")?, tags: tags(it)? },
    )?;
    if is_on(it, "Policy") {
        add_statements(stack, it, &name, &it.value("Policy")?)?;
    }
    Ok(Ok(return_values(&name.name, [("Arn", &Bus::arn_of(&name, stack.account())), ("Name", &name.name)])))
}

pub fn bus_policy(stack: &StackBuilder, it: &Properties) -> Built {
    let Some(bus) = named(stack, it)? else { return left_out(None, "its bus doesn't run here") };
    let id: String = it.need("StatementId")?;
    let (older_form, arn) = (it.pick("Action Condition Principal StatementId")?, Bus::arn_of(&bus, stack.account()));
    let mut statement = match it.value("Statement")? {
        Value::Null => aws_protocol::from_properties(&older_form).and_then(|input| Bus::statement(input, &arn)),
        Value::String(text) => policy::read(&text).map(Value::Object).map_err(Error::invalid),
        written @ Value::Object(_) => Ok(written),
        _ => Err(Error::invalid("The Statement must be an object.")),
    }
    .map_err(|error| it.refusal(error))?;
    statement["Sid"] = id.as_str().into();
    add_statements(stack, it, &bus, &json!({ "Version": "2012-10-17", "Statement": [statement] }))?;
    Ok(Ok(return_values(&id, [])))
}

fn add_statements(stack: &StackBuilder, it: &Properties, bus: &Name, document: &Value) -> template::Result<()> {
    for (number, statement) in policy_document(stack, it, document, Kind::Resource)?.statements().iter().enumerate() {
        let id = statement["Sid"].as_str().map_or_else(|| format!("Statement{number}"), Into::into);
        let mut statement = statement.clone();
        statement["Sid"] = id.as_str().into();
        stack.add(it, Statement { bus: bus.clone(), id, statement })?;
    }
    Ok(())
}

/// Reads an entry's `EventBusName`. Returns `None` for a bus that doesn't run here.
pub fn named(stack: &StackBuilder, it: &Properties) -> template::Result<Option<Name>> {
    let text = it.get::<String>("EventBusName")?.filter(|text| !text.is_empty());
    // Only the name of a partner's bus has a slash.
    if text.as_ref().is_some_and(|text| !stack.runs(text) || !text.starts_with("arn:") && text.contains('/')) {
        return Ok(None);
    }
    let bus = Bus::named(text.as_deref(), stack.region(), stack.account()).map_err(|error| it.refusal(error))?;
    match bus.region == stack.region() {
        true => Ok(Some(bus)),
        false => Err(it.diagnostic_on("EventBusName", "The bus must be in the stack's region.")),
    }
}

fn bus_id(name: &Name) -> PhysicalId {
    PhysicalId::new(&name.region, format!("event bus {}", name.name))
}

/// Returns `None` for the default bus, which is always there.
pub fn custom_id(name: &Name) -> Option<PhysicalId> {
    (name.name != DEFAULT_BUS).then(|| bus_id(name))
}

pub fn check_in_plan(name: &Name, state: &PlannedState<'_>) -> Result<()> {
    let id = bus_id(name);
    if state.planned(&id)?.is_none() && state.deploy.get::<EventBridge>().existing_bus(name).is_err() {
        return Err(Error::invalid(format!("The {id} is neither in the template nor on the server.")));
    }
    Ok(())
}

#[async_trait]
impl Resource for EventBus {
    fn physical_id(&self) -> PhysicalId {
        bus_id(&self.name)
    }

    fn check(&self, _: &Account) -> Result<()> {
        Bus::new(&self.name.region, named_input(&self.settings, &self.name)?, Timestamp(0)).map(drop)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.get::<EventBridge>().existing_bus(&self.name).is_ok())
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        let Self { name, settings, tags } = self;
        let events = deploy.get::<EventBridge>();
        let bus = match exists {
            true => events.update_bus(deploy.caller, name, named_input(settings, name)?).await?,
            false => events.create_bus(deploy.caller, &name.region, named_input(settings, name)?).await?,
        };
        for change in TagChange::between(&bus.tags, tags) {
            events.tag_bus(deploy.caller, name, change).await?;
        }
        Ok(())
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<EventBridge>().delete_bus(deploy.caller, &self.name).await
    }
}

#[async_trait]
impl Resource for Statement {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.bus.region, format!("statement {} of event bus {}", self.id, self.bus.name))
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        Vec::from_iter(custom_id(&self.bus))
    }

    async fn check_in_plan(&self, state: &PlannedState<'_>) -> Result<()> {
        check_in_plan(&self.bus, state)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.get::<EventBridge>().existing_bus(&self.bus).is_ok_and(|bus| bus.has_statement(&self.id)))
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        deploy.get::<EventBridge>().put_statement(deploy.caller, &self.bus, &self.id, self.statement.clone()).await
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<EventBridge>().remove_permission(deploy.caller, &self.bus, Some(&self.id)).await
    }
}
