//! `AWS::Events::Connection` and `AWS::Events::ApiDestination`.

use async_trait::async_trait;
use base::{Account, Name, Result, Sensitive, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use service::resource::{
    Built, Deploy, PhysicalId, Resource, StackBuilder, as_text, ignore_keys, is_on, left_out, return_values,
};
use template::Properties;

use super::{MAX_NAME_BYTES, named_input};
use crate::{EventBridge, api::rules::model::UpdateApiDestinationRequest, definitions};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    name: Name,
    settings: Sensitive<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApiDestination {
    name: Name,
    connection: Option<Name>,
    settings: Value,
}

pub fn connection(stack: &StackBuilder, it: &Properties) -> Built {
    if is_on(it, "InvocationConnectivityParameters") {
        return left_out(None, "yukue has no private connections");
    }
    let name = Name::new(stack.region(), &stack.name(it, "Name", MAX_NAME_BYTES)?);
    let arn = definitions::Connection::arn_of(&name, stack.account());
    let for_policy = arn.rsplit_once('/').unwrap_or_default().0;
    // Policies name this secret, which AWS makes and yukue doesn't.
    let secret =
        arn.replacen(":events:", ":secretsmanager:", 1).replacen(":connection/", ":secret:events!connection/", 1);
    let return_values =
        return_values(&name.name, [("Arn", &arn), ("ArnForPolicy", for_policy), ("SecretArn", &secret)]);
    ignore_keys(stack, it, "KmsKeyIdentifier");
    let settings = Sensitive(it.pick("AuthorizationType AuthParameters Description")?);
    stack.add(it, Connection { name, settings }).map(|()| Ok(return_values))
}

pub fn api_destination(stack: &StackBuilder, it: &Properties) -> Built {
    let name = Name::new(stack.region(), &stack.name(it, "Name", MAX_NAME_BYTES)?);
    let settings = it.pick("ConnectionArn Description HttpMethod InvocationEndpoint InvocationRateLimitPerSecond")?;
    let connection_arn = as_text(&settings["ConnectionArn"]);
    if !stack.runs(&connection_arn) {
        return left_out(None, "its connection doesn't run here");
    }
    let arn = definitions::ApiDestination::arn_of(&name, stack.account());
    let for_policy = definitions::ApiDestination::arn_for_policy(&name, stack.account());
    let return_values = return_values(&name.name, [("Arn", &arn), ("ArnForPolicy", &for_policy)]);
    let connection = definitions::Connection::name_in(&connection_arn, stack.account());
    stack.add(it, ApiDestination { name, connection, settings }).map(|()| Ok(return_values))
}

fn connection_id(name: &Name) -> PhysicalId {
    PhysicalId::new(&name.region, format!("connection {}", name.name))
}

#[async_trait]
impl Resource for Connection {
    fn physical_id(&self) -> PhysicalId {
        connection_id(&self.name)
    }

    fn check(&self, _: &Account) -> Result<()> {
        let input = named_input(&self.settings.0, &self.name)?;
        definitions::Connection::of_input(&self.name.region, input, Timestamp(0)).map(drop)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.get::<EventBridge>().connections.get(&self.name.key()).is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        let input = named_input(&self.settings.0, &self.name)?;
        deploy.get::<EventBridge>().create_connection(deploy.caller, &self.name.region, input, exists).await.map(drop)
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<EventBridge>().delete_connection(deploy.caller, &self.name).await.map(drop)
    }
}

#[async_trait]
impl Resource for ApiDestination {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.name.region, format!("API destination {}", self.name.name))
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        self.connection.iter().map(connection_id).collect()
    }

    fn check(&self, account: &Account) -> Result<()> {
        let input = named_input(&self.settings, &self.name)?;
        definitions::ApiDestination::new(&self.name.region, input, account, Timestamp(0)).map(drop)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.get::<EventBridge>().apis.get(&self.name.key()).is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        let Self { name, settings, .. } = self;
        let events = deploy.get::<EventBridge>();
        if !exists {
            return events.create_api(deploy.caller, &name.region, named_input(settings, name)?).await.map(drop);
        }
        // An update keeps what it is not given.
        let mut input: UpdateApiDestinationRequest = named_input(settings, name)?;
        input.description.get_or_insert_default();
        input.invocation_rate_limit_per_second.get_or_insert(definitions::ApiDestination::DEFAULT_RATE.into());
        events.update_api(deploy.caller, &name.region, input).await.map(drop)
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<EventBridge>().delete_api(deploy.caller, &self.name).await
    }

    async fn messages(&self, deploy: &Deploy<'_>) -> Result<usize> {
        let Some(api) = deploy.get::<EventBridge>().apis.get(&self.name.key()) else { return Ok(0) };
        Ok(deploy.broker.describe(&deploy.server, &api.inbox()).await?.1.total() as usize)
    }

    fn unit(&self) -> &'static str {
        "request"
    }
}
