//! Tables and streams in templates. They are made at their provider, and a deploy never drops their data.
//!
//! - `table_types`, `table`: DynamoDB's three types, and the one resource that each becomes.
//! - `stream`: Kinesis's streams.

mod stream;
mod table;
mod table_types;

use std::time::{Duration, Instant};

use base::{Error, Name, Result, checks::is_word};
use serde_json::Value;
use service::resource::{Built, Deploy, Kind, Phase, Resources, StackBuilder, left_out};
use template::Properties;

use crate::{Providers, how_to_provide};

pub const RESOURCES: Resources = Resources {
    types: &[
        ("AWS::DynamoDB::GlobalTable", table_types::global_table),
        ("AWS::DynamoDB::Table", table_types::table),
        ("AWS::Kinesis::Stream", stream::stream),
        ("AWS::Serverless::SimpleTable", table_types::simple_table),
    ],
    kinds: &[Kind::of::<table::Table>("Table", Phase::Storage), Kind::of::<stream::Stream>("Stream", Phase::Storage)],
};

const SETTLING_TIME: Duration = Duration::from_secs(600);
const CHECK_EVERY: Duration = Duration::from_millis(100);

/// Builds an entry if its service has a provider. One that its stack has already is refused, since leaving it out would remove it.
fn if_provided(stack: &StackBuilder, it: &Properties, service: &str, build: impl FnOnce() -> Built) -> Built {
    match stack.services.map(|services| services.get::<Providers>().get(service)) {
        Some(Ok(_)) => build(),
        Some(Err(why)) if stack.has_previous(it) => Err(it.diagnostic(why)),
        _ => left_out(None, format!("it needs {service}, and {}", how_to_provide(service))),
    }
}

/// One table or stream at its provider, during a deploy.
struct Remote<'a> {
    deploy: &'a Deploy<'a>,
    service: &'static str,
    name: &'a Name,
    /// A call has the name in this member.
    member: &'static str,
    /// This is the last part of its ARN, but for its name.
    kind: &'static str,
}

impl Remote<'_> {
    async fn call(&self, operation: &str, input: Value) -> Result<Value> {
        self.deploy.get::<Providers>().get(self.service)?.call(&self.name.region, operation, input).await
    }

    async fn read(&self, operation: &str, mut input: Value) -> Result<Value> {
        input[self.member] = self.name.name.as_str().into();
        self.call(operation, input).await
    }

    fn authorize(&self, operation: &str) -> Result<()> {
        let Self { deploy, service, name, kind, .. } = self;
        let arn = deploy.account().arn(service, &name.region, format_args!("{kind}/{}", name.name));
        Ok(deploy.caller.authorize(&format!("{service}:{operation}"), &arn)?)
    }

    async fn change(&self, operation: &str, input: Value) -> Result<()> {
        self.authorize(operation)?;
        self.read(operation, input).await.map(drop)
    }

    /// `is_settled` makes one check. The next change is refused until the last one has ended.
    async fn until<F: Future<Output = Result<bool>>>(&self, is_settled: impl Fn() -> F) -> Result<()> {
        let started = Instant::now();
        while !is_settled().await? {
            if started.elapsed() > SETTLING_TIME {
                let (kind, name, minutes) = (self.kind, &self.name.name, SETTLING_TIME.as_secs() / 60);
                return Err(Error::invalid(format!("The {kind} {name} is still changing after {minutes} minutes.")));
            }
            tokio::time::sleep(CHECK_EVERY.max(started.elapsed() / 10)).await;
        }
        Ok(())
    }

    fn check_name(name: &Name, lengths: std::ops::RangeInclusive<usize>) -> Result<()> {
        let (least, most) = lengths.into_inner();
        let is_valid = name.name.len() >= least && is_word(&name.name, "_.-", most);
        is_valid.then_some(()).ok_or_else(|| {
            Error::invalid(format!(
                "The name {:.300} must have {least} to {most} letters, digits, dots, hyphens and underscores.",
                name.name
            ))
        })
    }
}
