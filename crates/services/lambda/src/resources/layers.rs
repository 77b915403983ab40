//! Layers, and a function's list of them.

use async_trait::async_trait;
use aws_protocol::{from_properties, from_stored_properties};
use base::{Account, Error, Result};
use runtime::languages::packages::PackageSet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use service::{
    Services,
    resource::{AnyResource, Built, Deploy, PhysicalId, Resource, StackBuilder, as_text, left_out, return_values},
};
use template::{Properties, as_list};

use super::{Code, with_members};
use crate::{
    Lambda,
    definitions::{self, LayerVersionName, layer},
    model::PublishLayerVersionRequest,
};

/// AWS publishes the ARNs of Powertools' layers in Parameter Store, under paths that start with these.
const PUBLIC_PARAMETERS: [(&str, &str, &str); 2] = [
    ("/aws/service/powertools/python/", "017000801446", "AWSLambdaPowertoolsPythonV3"),
    ("/aws/service/powertools/typescript/", "094274105915", "AWSLambdaPowertoolsTypeScriptV2"),
];

/// Returns the value of one of AWS's public parameters, if it is the ARN of a layer that can be provided here.
pub fn public_parameter(region: &str, path: &str) -> Option<String> {
    let (_, owner, name) = PUBLIC_PARAMETERS.iter().find(|(start, ..)| path.starts_with(start))?;
    Some(format!("arn:aws:lambda:{region}:{owner}:layer:{name}:1"))
}

/// A version can't be changed, so another takes its place whenever its files or settings do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    name: LayerVersionName,
    code: Code,
    /// The settings are named like the members of `PublishLayerVersion`.
    settings: Value,
    /// SAM's `RetentionPolicy` keeps it on the server when it leaves the stack.
    is_retained: bool,
}

fn is_on_server(services: &Services, name: &LayerVersionName) -> bool {
    services.get::<Lambda>().host.own_layer(&name.arn(&services.node.account)).is_some_and(|it| !it.is_deleted)
}

pub fn layer(stack: &StackBuilder, it: &Properties) -> Built {
    let name = definitions::Layer::parse_name(&stack.name(it, "LayerName", 140)?, stack.region(), stack.account());
    let name = name.map_err(|_| it.diagnostic_on("LayerName", "LayerName is the ARN of a layer that is elsewhere."))?;
    let settings = it.pick("CompatibleArchitectures CompatibleRuntimes Description LicenseInfo")?;
    let is_retained = it.get::<String>("RetentionPolicy")?.is_some_and(|it| it.eq_ignore_ascii_case("Retain"));
    it.accept("PublishLambdaVersion");
    let values_of = |name: &LayerVersionName| {
        let arn = name.arn(stack.account());
        return_values(&arn, [("LayerVersionArn", &arn)])
    };
    let property = if it.resource.kind.contains("Serverless") { "ContentUri" } else { "Content" };
    let Some(code) = Code::find(stack, it, &it.value(property)?) else {
        let values = values_of(&LayerVersionName { layer: name, number: 1 });
        return left_out(Some(values), "its files are neither at a path that is written out nor in a bucket");
    };
    let code = code.map_err(|why| it.diagnostic_on(property, why))?;

    let exists = |name: &LayerVersionName| stack.services.is_some_and(|services| is_on_server(services, name));
    let mut previous = stack.previous::<Layer>(it).map(|(layer, _)| layer);
    let kept =
        previous.find(|it| it.name.layer == name && it.code == code && it.settings == settings && exists(&it.name));
    // Numbers are given out in order, so a new one's is known beforehand.
    let is_new = |other: &AnyResource| {
        other.downcast::<Layer>().filter(|other| other.name.layer == name && !exists(&other.name)).map(drop)
    };
    let on_server = stack.services.and_then(|services| services.get::<Lambda>().host.layers.get(&name.key()));
    let next = on_server.map_or(1, |layer| layer.next_version()) + stack.resources(is_new).len() as u32;
    let name = LayerVersionName { layer: name, number: kept.map_or(next, |kept| kept.name.number) };
    let values = values_of(&name);
    stack.add(it, Layer { name, code, settings, is_retained }).map(|()| Ok(values))
}

/// Such a permission shares a layer with other accounts, and a server has only one. So nothing is made of it.
pub fn permission(stack: &StackBuilder, it: &Properties) -> Built {
    it.accept("Action OrganizationId Principal");
    let id = format!("{}#{}", it.need::<String>("LayerVersionArn")?, stack.generated_name(&it.resource.id, 100));
    Ok(Ok(return_values(&id, [("Id", &id)])))
}

/// Returns the ARNs of a function's layers. Those that this server can't provide are left out, with a note.
pub fn of_function(stack: &StackBuilder, it: &Properties) -> template::Result<Vec<String>> {
    // Reading the list builds the layers that it refers to.
    let listed = it.value("Layers")?;
    let in_stack = stack.resources(|other| Some(other.downcast::<Layer>()?.name.arn(stack.account())));
    let is_here = |arn: &String| match stack.services {
        Some(services) => services.get::<Lambda>().host.layer_source(arn).is_ok(),
        None => layer::name_in(arn).and_then(PackageSet::in_layer).is_some(),
    };
    let mut arns = Vec::new();
    for arn in as_list(&listed).iter().filter(|arn| !arn.is_null()).map(as_text) {
        if in_stack.contains(&arn) || is_here(&arn) {
            arns.push(arn);
        } else {
            let fix = "Name a folder with its files: `yukue serve --layer ARN=FOLDER`";
            it.note(it.diagnostic_on("Layers", format!("The layer {arn} is not here, and is left out. {fix}.")));
        }
    }
    Ok(arns)
}

impl Layer {
    fn properties(&self) -> Value {
        with_members(&self.settings, [("LayerName", json!(self.name.layer.name)), ("Content", json!({}))])
    }
}

#[async_trait]
impl Resource for Layer {
    fn physical_id(&self) -> PhysicalId {
        PhysicalId::new(&self.name.layer.region, format!("layer {}", self.name))
    }

    fn check(&self, _: &Account) -> Result<()> {
        from_properties::<PublishLayerVersionRequest>(&self.properties()).map(drop)
    }

    fn follows_code(&self) -> bool {
        true
    }

    fn packed_code(&self) -> Option<&String> {
        self.code.digest()
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(is_on_server(deploy, &self.name))
    }

    async fn put(&self, deploy: &Deploy<'_>, exists: bool) -> Result<()> {
        if exists {
            return Ok(());
        }
        let (input, zip) = (from_stored_properties(&self.properties())?, self.code.zip(deploy).await?);
        match deploy.get::<Lambda>().publish_layer(deploy.caller, &self.name.layer, input, zip).await?.0 {
            published if published == self.name => Ok(()),
            _ => Err(Error::invalid("Someone else has published a version meanwhile. Deploy again.")),
        }
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        match self.is_retained {
            true => Ok(()),
            false => deploy.get::<Lambda>().delete_layer_version(deploy.caller, &self.name).await,
        }
    }
}
