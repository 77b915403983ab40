//! A function's URL.

use async_trait::async_trait;
use aws_protocol::{from_properties, from_stored_properties};
use base::{Account, Result, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use service::{
    SiteKind,
    resource::{Built, Deploy, PhysicalId, PlannedState, Resource, StackBuilder, left_out, return_values},
};
use template::Properties;

use super::{function_id, functions, with_members};
use crate::{
    Lambda,
    definitions::{FunctionName, FunctionUrl},
    model::{CreateFunctionUrlConfigRequest, UpdateFunctionUrlConfigRequest},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Url {
    function: FunctionName,
    id: String,
    /// The settings are named like the members of `CreateFunctionUrlConfig`.
    settings: Value,
}

pub fn url(stack: &StackBuilder, it: &Properties) -> Built {
    let Some(mut function) = functions::named(stack, it, "TargetFunctionArn")? else {
        return left_out(None, "its function is");
    };
    if let Some(alias) = it.get::<String>("Qualifier")? {
        function = function.with(Some(&alias));
    }
    if it.resource.is_generated && it.written("Fn::If").is_some() {
        return left_out(None, "SAM takes no Fn::If for a whole FunctionUrlConfig");
    }
    let settings = it.pick("AuthType Cors InvokeMode")?;
    if settings["InvokeMode"] == "RESPONSE_STREAM" {
        return left_out(None, "yukue does not stream responses");
    }
    let planned = || stack.previous::<Url>(it).find(|(old, _)| old.function == function).map(|(old, _)| old.id.clone());
    let live = stack.services.and_then(|services| services.get::<Lambda>().url_of(&function));
    let id = live.map(|url| url.id.clone()).or_else(planned).unwrap_or_else(FunctionUrl::new_id);
    let (arn, address) = (function.arn(stack.account()), SiteKind::FunctionUrl.url(stack.server_url(), &id) + "/");
    stack
        .add(it, Url { function, id, settings })
        .map(|()| Ok(return_values(&arn, [("FunctionArn", &arn), ("FunctionUrl", &address)])))
}

impl Url {
    fn properties(&self) -> Value {
        let FunctionName { name, qualifier, .. } = &self.function;
        with_members(&self.settings, [("FunctionName", json!(name)), ("Qualifier", json!(qualifier))])
    }
}

#[async_trait]
impl Resource for Url {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.function.region, format!("URL of function {}", self.function))
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        vec![function_id(&self.function)]
    }

    fn check(&self, _: &Account) -> Result<()> {
        from_properties::<CreateFunctionUrlConfigRequest>(&self.properties())?;
        FunctionUrl::new(self.id.clone(), Timestamp(0))
            .with(&from_properties(&self.properties())?, Timestamp(0))
            .map(drop)
    }

    async fn check_in_plan(&self, plan: &PlannedState<'_>) -> Result<()> {
        functions::planned_config(plan, &self.function).map(drop)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.get::<Lambda>().url_of(&self.function).is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        let (lambda, properties) = (deploy.get::<Lambda>(), self.properties());
        if !exists {
            let input = from_stored_properties(&properties)?;
            return lambda.create_url(deploy.caller, &self.function, self.id.clone(), input).await.map(drop);
        }
        let mut input: UpdateFunctionUrlConfigRequest = from_stored_properties(&properties)?;
        // An update that names no CORS settings would keep the old ones.
        input.cors.get_or_insert_default();
        lambda.update_url(deploy.caller, &self.function, input).await.map(drop)
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<Lambda>().delete_url(deploy.caller, &self.function).await
    }
}
