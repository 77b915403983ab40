//! API Gateway's mapping templates, which are in version 1.7 of the Velocity Template Language. Nothing here does I/O.
//! <https://docs.aws.amazon.com/apigateway/latest/developerguide/api-gateway-mapping-template-reference.html>
//!
//! - `syntax`, with `parser` and `expression_parser`: a template's text becomes a tree.
//! - `value`: what a template computes with, and the limits on that.
//! - `render`, with `operators`: runs the tree.
//! - `methods`: the methods that Java gives to texts, lists and maps.
//! - `builtins`: `$input` and `$util`.

mod builtins;
mod expression_parser;
mod methods;
mod operators;
mod parser;
mod render;
mod syntax;
mod value;

pub use event_pattern::compact;

pub struct Template {
    nodes: Vec<syntax::Node>,
    patterns: methods::Patterns,
}

/// A template reads the request or the response through this.
pub trait Input {
    fn body(&self) -> &str;

    /// Returns a map of `path`, `querystring` and `header`, each a map of texts.
    fn parameters(&self) -> serde_json::Value;

    fn context(&self) -> serde_json::Value;

    fn stage_variables(&self) -> serde_json::Value;
}

pub struct Rendered {
    pub text: String,
    /// This has what the template has set in `$context.requestOverride` and `$context.responseOverride`, under those names.
    pub overrides: serde_json::Value,
}

#[derive(Debug, PartialEq)]
pub enum Error {
    /// The template reads the body as JSON, which it is not.
    BadBody(String),
    Failed(String),
}

type Result<T, E = Error> = std::result::Result<T, E>;

fn fail<T>(why: impl Into<String>) -> Result<T> {
    Err(Error::Failed(why.into()))
}

impl Template {
    /// The error says what is wrong, and in which line.
    pub fn parse(text: &str) -> Result<Self, String> {
        Ok(Self { nodes: parser::parse(text)?, patterns: Default::default() })
    }

    pub fn render(&self, input: &dyn Input) -> Result<Rendered> {
        render::render(self, input)
    }
}
