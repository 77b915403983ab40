//! The service's resources in templates.

mod policies;
mod secrets;

use base::Name;
use service::resource::{Kind, Phase, PhysicalId, Resources};

use crate::definitions::{Reference, SecretId};

pub(crate) const RESOURCES: Resources = Resources {
    types: &[
        ("AWS::SecretsManager::Secret", secrets::secret),
        ("AWS::SecretsManager::ResourcePolicy", policies::policy),
    ],
    kinds: &[
        Kind::of::<secrets::Secret>("Secret", Phase::Storage),
        Kind::of::<policies::SecretPolicy>("SecretPolicy", Phase::ResourcePolicies),
    ],
};

fn secret_id(name: &Name) -> PhysicalId {
    PhysicalId::new(&name.region, format!("secret {}", name.name))
}

/// Returns the ids that the secret in a dynamic reference can have. `reference` is what follows
/// `{{resolve:secretsmanager:`. An ARN can give two, as its last seven characters may or may not be part of the name.
pub fn secret_ids(region: &str, reference: &str) -> Vec<PhysicalId> {
    let candidates = Reference::parse(reference).map(|it| SecretId { region, text: it.secret_id }.candidates());
    candidates.unwrap_or_default().iter().map(|(name, _)| secret_id(name)).collect()
}
