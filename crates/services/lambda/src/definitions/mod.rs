//! Functions and mappings as they are stored, and the rules for changing them. The inputs are the generated ones, which
//! the model has already checked.

mod alias;
mod concurrency;
mod config;
pub(crate) mod destination;
mod function;
mod invoke_config;
pub(crate) mod layer;
mod mapping;
mod permissions;
pub(crate) mod recursion;
mod runtime;
mod stream_source;
mod url;

pub use alias::{Alias, Routing};
pub use base::{FunctionName, LATEST};
pub(crate) use base::{NameParts, is_aws_region};
pub use concurrency::{ACCOUNT_CONCURRENCY, MIN_UNRESERVED, ProvisionedConcurrency};
pub use config::{Config, Logging, TIMEOUT_SECS, Vpc, usual_log_group};
pub(crate) use function::check_revision;
pub use function::{Code, Function, Target, Version};
pub use invoke_config::InvokeConfig;
pub use layer::{Layer, LayerVersion, LayerVersionName};
pub use mapping::{BATCH_SIZE, Mapping, Source};
pub(crate) use mapping::{check_fits_a_queue, mapping_settings, no_queue};
pub use permissions::Policy;
pub use runtime::Runtime;
pub use stream_source::StreamSource;
pub use url::FunctionUrl;
