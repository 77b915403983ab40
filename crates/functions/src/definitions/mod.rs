//! Functions and mappings as they are stored, the inputs that change them, and the rules for both. Inputs carry AWS's
//! member names, so that a request and a template decode into the same types.

mod checks;
mod config;
mod filter;
mod function;
mod invoke_config;
mod mapping;
mod name;
mod permissions;
mod runtime;

pub use checks::Unknown;
pub use config::{Config, ConfigInput, Logging};
pub use filter::Filter;
pub use function::{Alias, AliasInput, Code, Function, Tags, Target, Version, tagged};
pub use invoke_config::{Destination, InvokeConfig, InvokeConfigInput};
pub use mapping::{Mapping, MappingInput};
pub use name::{FunctionName, LATEST};
pub use permissions::{PermissionInput, Policy};
pub use runtime::{Language, Runtime};
