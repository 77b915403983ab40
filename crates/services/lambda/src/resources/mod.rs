//! Lambda's resources in templates.
//!
//! A resource stores its settings as the template gave them. `check` holds them to the model. `put` does not, so that a
//! stack can roll back to settings that an earlier version of yukue accepted.

mod code;
mod functions;
mod layers;
mod triggers;
mod urls;
mod versions;

use code::Code;
pub use functions::{Function, function_id};
pub use layers::public_parameter;
use serde_json::Value;
use service::resource::{Kind, Phase, Resources};
pub use triggers::{Mapping, lacks_stream};

pub const RESOURCES: Resources = Resources {
    types: &[
        ("AWS::Lambda::Alias", versions::alias),
        ("AWS::Lambda::EventInvokeConfig", triggers::invoke_config),
        ("AWS::Lambda::EventSourceMapping", triggers::mapping),
        ("AWS::Lambda::Function", functions::function),
        ("AWS::Lambda::LayerVersion", layers::layer),
        ("AWS::Lambda::LayerVersionPermission", layers::permission),
        ("AWS::Lambda::Permission", triggers::permission),
        ("AWS::Lambda::Url", urls::url),
        ("AWS::Lambda::Version", versions::version),
        ("AWS::Serverless::LayerVersion", layers::layer),
    ],
    kinds: &[
        Kind::of::<layers::Layer>("Layer", Phase::Functions),
        Kind::of::<Function>("Function", Phase::Functions),
        Kind::of::<versions::Version>("Version", Phase::Functions),
        Kind::of::<versions::Alias>("Alias", Phase::Functions),
        Kind::of::<triggers::Permission>("Permission", Phase::Functions),
        Kind::of::<triggers::InvokeConfig>("InvokeConfig", Phase::Functions),
        Kind::of::<urls::Url>("FunctionUrl", Phase::Functions),
        Kind::of::<Mapping>("Mapping", Phase::Consumers),
    ],
};

/// Returns a resource's settings with the members of its operation's input that it stores apart.
fn with_members<const N: usize>(settings: &Value, members: [(&str, Value); N]) -> Value {
    let mut all = settings.clone();
    members.into_iter().for_each(|(name, value)| all[name] = value);
    all
}
