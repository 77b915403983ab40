//! The AWS services that yukue lacks, and that the operator has named another server for. Nothing of them is stored here.
//!
//! - `provider`: one such server, and the connections to it.
//! - `proxy`: authorizes a client's call, signs it again and passes it on.
//! - `resources`: tables and streams in templates.
//! - `streams`: reads streams for the delivery engine.

mod provider;
mod proxy;
mod resources;
mod streams;

use base::{Error, Result};
use delivery::Engine;
use service::Definition;

pub use provider::Provider;
pub use proxy::answer;

const DYNAMODB: &str = "dynamodb";
const KINESIS: &str = "kinesis";
/// A call's `X-Amz-Target` starts with one of these.
const TABLES_API: &str = "DynamoDB_20120810";
const TABLE_STREAMS_API: &str = "DynamoDBStreams_20120810";
const KINESIS_API: &str = "Kinesis_20131202";

pub static SERVICE: Definition = Definition {
    apis: &[],
    resources: resources::RESOURCES,
    start: |services| {
        services.get::<Engine>().connect_streams(services.get::<Providers>().clone());
        Box::pin(async { Ok(()) })
    },
};

/// These are the servers that the operator has named.
pub struct Providers(pub Vec<Provider>);

impl Providers {
    fn find(&self, service: &str) -> Option<&Provider> {
        self.0.iter().find(|provider| provider.service == service)
    }

    fn get(&self, service: &str) -> Result<&Provider> {
        self.find(service)
            .ok_or_else(|| Error::Unsupported(format!("This needs {service}, and {}.", how_to_provide(service))))
    }
}

/// Returns the end of a sentence that says what to start and to pass.
fn how_to_provide(service: &str) -> String {
    let start = match service {
        DYNAMODB | KINESIS => "one, such as `moto_server -p 5000`,",
        _ => "one",
    };
    format!(
        "no server provides it. Start {start} and pass `--service {service:.100}=http://127.0.0.1:5000` to `yukue serve`"
    )
}
