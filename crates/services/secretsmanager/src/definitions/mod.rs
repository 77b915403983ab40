//! Secrets as they are stored, with their rules.

mod id;
mod listing;
mod password;
mod secret;
mod template_value;
mod versions;

pub use id::{Reference, SecretId, random_suffix, suffix_from};
pub use listing::{passes, sorted};
pub use password::PasswordRules;
pub use secret::{Secret, check_policy};
pub use template_value::{Recipe, TemplateValue};
pub use versions::{Value, Version};
