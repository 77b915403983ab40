//! Parameters in templates.

use async_trait::async_trait;
use base::{Account, Result, Sensitive, TagChange, Tags};
use serde::{Deserialize, Serialize};
use service::resource::{
    Built, Deploy, Kind, Phase, PhysicalId, Resource, Resources, StackBuilder, return_values, tags,
};
use template::Properties;

use crate::{
    ParameterStore,
    api::model::{ParameterTier, ParameterType, PutParameterRequest, Tag},
    definitions::{self, Author, ParameterName, TEXT, Version, is_reserved, split_selector},
};

pub(crate) const RESOURCES: Resources = Resources {
    types: &[("AWS::SSM::Parameter", parameter)],
    kinds: &[Kind::of::<Parameter>("Parameter", Phase::Storage)],
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Parameter {
    name: ParameterName,
    kind: String,
    value: Sensitive,
    description: String,
    allowed_pattern: String,
    tier: Option<String>,
    tags: Tags,
}

/// Returns the id of the parameter in `name`, `name:version` or `name:label`. The name can be an ARN.
pub fn parameter_id(region: &str, selector: &str) -> PhysicalId {
    match ParameterName::parse_name_or_arn(region, split_selector(selector).0) {
        Ok(name) => id_of(&name),
        // No resource has this id, since none has such a name.
        Err(_) => PhysicalId::new(region, format!("parameter {selector}")),
    }
}

fn id_of(name: &ParameterName) -> PhysicalId {
    let slash = if name.levels().contains('/') { "/" } else { "" };
    PhysicalId::new(name.region(), format!("parameter {slash}{}", name.levels()))
}

fn parameter(stack: &StackBuilder, it: &Properties) -> Built {
    // A stack's name can start with what a parameter's must not.
    let generated = stack.generated_name(&it.resource.id, 128);
    let generated = if is_reserved(&generated) { format!("CFN-{generated}") } else { generated };
    let name = it.get("Name")?.unwrap_or(generated);
    let name = ParameterName::parse(stack.region(), &name).map_err(|error| it.diagnostic_on("Name", error))?;
    let (kind, value, tier): (String, String, Option<String>) = (it.need("Type")?, it.need("Value")?, it.get("Tier")?);
    if !["String", "StringList"].contains(&&*kind) {
        return Err(
            it.diagnostic_on("Type", "The Type must be String or StringList. No template makes a SecureString.")
        );
    }
    if tier.as_deref().is_some_and(|tier| ParameterTier::parse(tier).is_none()) {
        return Err(it.diagnostic_on("Tier", "The Tier must be Standard, Advanced or Intelligent-Tiering."));
    }
    it.ignore("Policies");
    if it.get::<String>("DataType")?.is_some_and(|data_type| data_type != TEXT) {
        it.ignore("DataType");
    }
    let arn = name.arn(stack.account());
    let return_values = return_values(&name.to_string(), [("Type", &kind), ("Value", &value), ("Arn", &arn)]);
    let (description, allowed_pattern) = (it.or_default("Description")?, it.or_default("AllowedPattern")?);
    let value = Sensitive(value);
    stack.add(it, Parameter { name, kind, value, description, allowed_pattern, tier, tags: tags(it)? })?;
    Ok(Ok(return_values))
}

impl Parameter {
    fn request(&self, overwrites: bool) -> PutParameterRequest {
        let tags = self.tags.clone().into_iter().map(|(key, value)| Tag { key, value });
        PutParameterRequest {
            name: self.name.to_string(),
            description: Some(self.description.clone()),
            value: self.value.clone(),
            r#type: ParameterType::parse(&self.kind),
            overwrite: Some(overwrites),
            allowed_pattern: Some(self.allowed_pattern.clone()),
            tags: (!overwrites).then(|| tags.collect()),
            tier: self.tier.as_deref().and_then(ParameterTier::parse).or(Some(ParameterTier::Standard)),
            ..PutParameterRequest::default()
        }
    }
}

#[async_trait]
impl Resource for Parameter {
    fn physical_id(&self) -> PhysicalId {
        id_of(&self.name)
    }

    fn check(&self, account: &Account) -> Result<()> {
        self.name.check_for_creation(account)?;
        base::tagged(Tags::new(), self.tags.clone())?;
        // What stands in for a dynamic reference is not held to the rules for values.
        let mut request = self.request(false);
        request.tags.iter_mut().for_each(|tags| tags.retain(|tag| !template::is_unresolved(&tag.value)));
        let request = aws_protocol::validated(request)?;
        if template::is_unresolved(&self.value.0) {
            Ok(())
        } else {
            Version::new(None, request, Author::default()).map(drop)
        }
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.get::<ParameterStore>().parameters.get(&self.name.key()).is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        let store = deploy.get::<ParameterStore>();
        let old = store.parameters.get(&self.name.key());
        let request = self.request(old.is_some());
        store.put_parameter(deploy.caller, &self.name, request, definitions::Parameter::deploy_version).await?;
        for change in old.map(|old| TagChange::between(&old.tags, &self.tags)).unwrap_or_default() {
            store.tag_parameter(deploy.caller, &self.name, change).await?;
        }
        Ok(())
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        let store = deploy.get::<ParameterStore>();
        store.delete_parameters(deploy.caller, "ssm:DeleteParameter", &[&self.name]).await.map(drop)
    }
}
