//! A function's versions and aliases.

use async_trait::async_trait;
use aws_protocol::{from_properties, from_stored_properties};
use base::{Account, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use service::resource::{
    AnyResource, Built, Deploy, PhysicalId, Resource, StackBuilder, code_digest, ignore_if_on, left_out, return_values,
};
use template::Properties;

use super::{
    function_id,
    functions::{self, live},
    with_members,
};
use crate::{
    Lambda,
    definitions::{FunctionName, Routing},
    model::{CreateAliasRequest, PublishVersionRequest, UpdateAliasRequest},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// The name has the version's number as its qualifier.
    name: FunctionName,
    description: Option<String>,
    /// A version that SAM makes is replaced whenever its function changes. This is the digest of that function.
    follows: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    provisioned_concurrency: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alias {
    name: FunctionName,
    /// The settings are named like the members of `CreateAlias`.
    settings: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    provisioned_concurrency: Option<u32>,
}

/// A template has an alias's weights as a list, where the API has a map.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct RoutingProperty {
    #[serde(default)]
    additional_version_weights: Vec<VersionWeight>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct VersionWeight {
    function_version: String,
    function_weight: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ProvisionedConcurrencyProperty {
    provisioned_concurrent_executions: u32,
}

pub fn version(stack: &StackBuilder, it: &Properties) -> Built {
    let Some(function) = functions::named(stack, it, "FunctionName")?.map(|name| name.with(None)) else {
        return without_its_function(stack, it, "1");
    };
    // The digest is that of a tool's zip, which need not be the one that a deploy packs.
    it.accept("CodeSha256 RuntimePolicy");
    ignore_if_on(it, "FunctionScalingConfig");
    let own = stack.resources(|other| (other.physical_id() == function_id(&function)).then(|| other.stored_text()));
    let follows = own.first().filter(|_| it.resource.is_generated).map(|text| code_digest(text.as_bytes()));

    let on_server = |name: &FunctionName| stack.services.and_then(|services| live(services, name));
    let kept = stack
        .previous::<Version>(it)
        .map(|(version, _)| version)
        .find(|old| old.name.key() == function.key() && old.follows == follows && on_server(&old.name).is_some())
        .cloned();
    // Numbers are given out in order, so a new one's is known beforehand.
    let is_new = |other: &AnyResource| {
        other
            .downcast::<Version>()
            .filter(|other| other.name.key() == function.key() && on_server(&other.name).is_none())
            .map(drop)
    };
    let next = on_server(&function).map_or(1, |target| target.function.next_version()) as usize
        + stack.resources(is_new).len();
    let description = it.get("Description")?;
    let (name, description) = kept
        .map_or_else(|| (function.with(Some(&next.to_string())), description), |kept| (kept.name, kept.description));
    let version = Version { name, description, follows, provisioned_concurrency: provisioned_concurrency(it)? };
    let (arn, number) = (version.name.arn(stack.account()), version.name.qualifier.clone().unwrap_or_default());
    stack.add(it, version).map(|()| Ok(return_values(&arn, [("FunctionArn", &arn), ("Version", &number)])))
}

pub fn alias(stack: &StackBuilder, it: &Properties) -> Built {
    let Some(function) = functions::named(stack, it, "FunctionName")? else {
        return without_its_function(stack, it, &it.need::<String>("Name")?);
    };
    let name =
        FunctionName::parse(&function.name, Some(&it.need::<String>("Name")?), &function.region, stack.account());
    let name = name.map_err(|error| it.diagnostic_on("Name", error))?;
    let mut settings = json!({ "FunctionVersion": it.need::<String>("FunctionVersion")?, "Description": it.or_default::<String>("Description")? });
    let weights = it.or_default::<RoutingProperty>("RoutingConfig")?.additional_version_weights;
    if !weights.is_empty() {
        let weights = Value::from_iter(weights.into_iter().map(|it| (it.function_version, it.function_weight)));
        settings["RoutingConfig"] = json!({ "AdditionalVersionWeights": weights });
    }
    let provisioned_concurrency = provisioned_concurrency(it)?;
    let arn = name.arn(stack.account());
    stack
        .add(it, Alias { name, settings, provisioned_concurrency })
        .map(|()| Ok(return_values(&arn, [("AliasArn", &arn)])))
}

/// Templates pass 0 for none, such as in the stages that need no warm processes.
fn provisioned_concurrency(it: &Properties) -> template::Result<Option<u32>> {
    let config = it.get::<ProvisionedConcurrencyProperty>("ProvisionedConcurrencyConfig")?;
    Ok(config.map(|it| it.provisioned_concurrent_executions).filter(|count| *count > 0))
}

/// Sets or removes the provisioned concurrency of a version or an alias, unless it is as wanted.
async fn provision(deploy: &Deploy<'_>, name: &FunctionName, wanted: Option<u32>) -> Result<()> {
    let old =
        live(deploy, name).and_then(|it| it.function.provisioned_concurrency.get(name.qualifier_or_latest()).copied());
    match wanted.map(i64::from) {
        wanted if wanted == old.map(|config| config.executions) => Ok(()),
        Some(executions) => {
            deploy.get::<Lambda>().provision_concurrency(deploy.caller, name, executions).await.map(drop)
        }
        None => deploy.get::<Lambda>().delete_provisioned_concurrency(deploy.caller, name).await,
    }
}

/// Leaves out a version or an alias. It keeps its ARN, by which what refers to it is left out too.
fn without_its_function(stack: &StackBuilder, it: &Properties, qualifier: &str) -> Built {
    let arn = functions::name_in(stack, it, "FunctionName")?.with(Some(qualifier)).arn(stack.account());
    left_out(
        Some(return_values(&arn, [("AliasArn", &arn), ("FunctionArn", &arn), ("Version", qualifier)])),
        "its function is",
    )
}

#[async_trait]
impl Resource for Version {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.name.region, format!("version {}", self.name))
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        vec![function_id(&self.name)]
    }

    fn check(&self, _: &Account) -> Result<()> {
        let (function_name, description) = (self.name.name.clone(), self.description.clone());
        aws_protocol::validated(PublishVersionRequest { function_name, description, ..Default::default() }).map(drop)
    }

    fn follows_code(&self) -> bool {
        true
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(live(deploy, &self.name).is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        if !exists {
            let (function, description) = (self.name.with(None), self.description.clone());
            let published = deploy.get::<Lambda>().publish_new_version(deploy.caller, &function, description).await?;
            if published.name != self.name {
                return Err(Error::invalid("Someone else has published a version meanwhile. Deploy again."));
            }
        }
        provision(deploy, &self.name, self.provisioned_concurrency).await
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<Lambda>().delete_function(deploy.caller, &self.name).await
    }
}

impl Alias {
    fn label(&self) -> &str {
        self.name.qualifier.as_deref().unwrap_or_default()
    }

    fn properties(&self) -> Value {
        with_members(&self.settings, [("FunctionName", json!(self.name.name)), ("Name", json!(self.label()))])
    }
}

#[async_trait]
impl Resource for Alias {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.name.region, format!("alias {}", self.name))
    }

    fn depends_on(&self) -> Vec<PhysicalId> {
        vec![function_id(&self.name)]
    }

    fn check(&self, _: &Account) -> Result<()> {
        let input: CreateAliasRequest = from_properties(&self.properties())?;
        Routing::new(input.routing_config.unwrap_or_default()).map(drop)
    }

    fn messages_wait_in(&self) -> Option<PhysicalId> {
        Some(function_id(&self.name))
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(live(deploy, &self.name).is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        let (lambda, caller, function) = (deploy.get::<Lambda>(), deploy.caller, self.name.with(None));
        // Provisioned concurrency is removed first, since it limits the versions to which the alias can move.
        if self.provisioned_concurrency.is_none() {
            provision(deploy, &self.name, None).await?;
        }
        if exists {
            let mut input: UpdateAliasRequest = from_stored_properties(&self.properties())?;
            // An update that names no weights would keep the old ones.
            input.routing_config.get_or_insert_default();
            lambda.update_alias(caller, &function, input).await?;
        } else {
            lambda.create_alias(caller, &function, from_stored_properties(&self.properties())?).await?;
        }
        provision(deploy, &self.name, self.provisioned_concurrency).await
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<Lambda>().delete_alias(deploy.caller, &self.name.with(None), self.label()).await
    }
}
