//! Secrets in templates. A generated value is made when the secret is put, so its stack never has it.

use async_trait::async_trait;
use base::{Account, Name, Result, Sensitive, TagChange, Tags, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use service::resource::{Built, Deploy, PhysicalId, Resource, StackBuilder, as_text, return_values, tags};
use sha2::{Digest, Sha256};
use template::Properties;

use super::secret_id;
use crate::{
    SecretsManager,
    api::model::{CreateSecretRequest, GetRandomPasswordRequest},
    definitions::{self, Recipe, SecretId, TemplateValue, suffix_from},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Secret {
    pub(super) name: Name,
    suffix: String,
    description: String,
    kms_key_id: String,
    tags: Tags,
    value: TemplateValue,
}

pub fn secret(stack: &StackBuilder, it: &Properties) -> Built {
    let name = Name::new(stack.region(), &stack.name(it, "Name", 256)?);
    it.ignore("ReplicaRegions Type");
    // Other resources need the ARN before the secret exists, so its suffix can't be left to chance.
    let existing = stack.services.and_then(|services| services.get::<SecretsManager>().find(SecretId::of(&name)));
    let derived = || suffix_from(Sha256::digest(stack.generated_name(&name.name, usize::MAX)).map(usize::from));
    let suffix = existing.map_or_else(derived, |secret| secret.suffix.clone());
    let arn = definitions::Secret::arn_of(&name, &suffix, stack.account());
    let (description, kms_key_id) = (it.or_default("Description")?, it.or_default("KmsKeyId")?);
    stack.add(it, Secret { name, suffix, description, kms_key_id, tags: tags(it)?, value: value(it)? })?;
    Ok(Ok(return_values(&arn, [("Id", &arn)])))
}

fn value(it: &Properties) -> template::Result<TemplateValue> {
    const GENERATE: &str = "GenerateSecretString";
    let mut settings = match (it.get::<String>("SecretString")?.filter(|text| !text.is_empty()), it.value(GENERATE)?) {
        (text, Value::Null) => return Ok(text.map(Sensitive).map_or(TemplateValue::None, TemplateValue::Text)),
        (None, Value::Object(settings)) => settings,
        (None, _) => return Err(it.diagnostic_on(GENERATE, format!("{GENERATE} must be a map."))),
        (Some(_), _) => return Err(it.diagnostic(format!("It can have a SecretString or {GENERATE}, not both."))),
    };
    let mut take = |name| settings.remove(name).filter(|value| !value.is_null()).as_ref().map(as_text);
    let object_and_key = match (take("SecretStringTemplate"), take("GenerateStringKey")) {
        (Some(object), Some(key)) => Some((Sensitive(object), key)),
        (None, None) => None,
        _ => return Err(it.diagnostic_on(GENERATE, "SecretStringTemplate and GenerateStringKey need each other.")),
    };
    let asked = aws_protocol::from_properties::<GetRandomPasswordRequest>(&settings.into());
    let rules = asked.map_err(|error| it.diagnostic_on(GENERATE, error))?.into();
    Ok(TemplateValue::Generated(Recipe { rules, object_and_key }))
}

impl Secret {
    fn apply(&self, secret: &mut definitions::Secret, now: Timestamp) -> Result<()> {
        secret.describe(Some(self.description.clone()), Some(self.kms_key_id.clone()));
        secret.deploy_value(&self.value, cluster::new_id().to_string(), now)
    }

    fn created(&self, now: Timestamp) -> Result<definitions::Secret> {
        let mut secret = definitions::Secret::new(self.name.clone(), self.suffix.clone(), now)?;
        secret.tags = base::tagged(Tags::new(), self.tags.clone())?;
        self.apply(&mut secret, now).map(|()| secret)
    }
}

#[async_trait]
impl Resource for Secret {
    fn physical_id(&self) -> PhysicalId {
        secret_id(&self.name)
    }

    fn check(&self, _: &Account) -> Result<()> {
        aws_protocol::validated(CreateSecretRequest {
            name: self.name.name.clone(),
            description: Some(self.description.clone()),
            kms_key_id: Some(self.kms_key_id.clone()),
            ..CreateSecretRequest::default()
        })?;
        self.created(Timestamp::default()).map(drop)
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(deploy.get::<SecretsManager>().find(SecretId::of(&self.name)).is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        let (manager, id, now) = (deploy.get::<SecretsManager>(), SecretId::of(&self.name), deploy.node.clock.now());
        let Some(old) = manager.find(id) else {
            return manager.create_secret(deploy.caller, self.created(now)?).await.map(drop);
        };
        if old.deletion.is_some() {
            manager.restore_secret(deploy.caller, id).await?;
        }
        let update = |secret: &mut definitions::Secret| {
            if deploy.is_rollback {
                secret.roll_back_to(&self.value);
            }
            self.apply(secret, now)
        };
        manager.edit(deploy.caller, "secretsmanager:UpdateSecret", id, update).await?;
        for change in TagChange::between(&old.tags, &self.tags) {
            manager.tag_secret(deploy.caller, id, change).await?;
        }
        Ok(())
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<SecretsManager>().delete_at_once(deploy.caller, SecretId::of(&self.name)).await.map(drop)
    }
}
