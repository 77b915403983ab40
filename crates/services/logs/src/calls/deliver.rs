//! Log groups as the targets of other services.

use auth::{AuthRequest, Caller};
use base::{Error, Name};
use delivery::{Address, Destination, Recipient};
use policy::{Kind, Policy};
use queue::{Draft, QueueName};
use serde_json::Value;
use uuid::Uuid;

use crate::{Event, Logs};

/// All that is delivered to a group goes to this stream.
const STREAM: &str = "events";
const MAX_LINE_BYTES: usize = 1 << 20;

fn group_in(to: &Address) -> &Name {
    match to {
        Address::Local(Destination::LogGroup(name)) => name,
        other => unreachable!("Logs is given only log groups, and not {other:?}"),
    }
}

impl Logs {
    /// The region's resource policies count as one. As on AWS, they are only for services.
    fn with_auth_request<T>(&self, caller: &Caller, group: &Name, decide: impl FnOnce(AuthRequest) -> T) -> T {
        let policies = if caller.is_service() { self.policies_in(&group.region) } else { Vec::new() };
        let joined = (!policies.is_empty()).then(|| {
            let statements = Value::from_iter(policies.iter().flat_map(|it| it.policy.statements()).cloned());
            let members = [("Version".into(), "2012-10-17".into()), ("Statement".into(), statements)];
            Policy::new(members.into_iter().collect(), Kind::Resource).ok()
        });
        let arn = self.arn(&group.region, &group.name, STREAM);
        decide(AuthRequest::new("logs:PutLogEvents", &arn).under(joined.flatten().as_ref()))
    }

    /// Adds a line that nobody waits for, such as one of an API's access log. A group that does not exist gets none.
    pub fn log_line(&self, group: &Name, stream: &str, line: &str) {
        if self.settings_of(group).is_ok() && self.add_line(group, stream, line.as_bytes()).is_ok() {
            self.unwritten.notify_one();
        }
    }

    fn add_line(&self, group: &Name, stream: &str, line: &[u8]) -> base::Result<Uuid> {
        if line.len() > MAX_LINE_BYTES {
            return Err(Error::invalid("A log event can have 1 MiB."));
        }
        let message = &*String::from_utf8_lossy(line);
        let event = Event { id: 0, timestamp_ms: 0, stream, invocation: None, message, summary: None };
        self.group((group.region.clone(), group.name.clone())).lock().append(self.node.clock.steady(), event);
        // A line whose embedded metrics are malformed is still a line.
        let _ = self.record_metrics(group, message);
        Ok(cluster::new_id())
    }
}

#[async_trait::async_trait]
impl Recipient for Logs {
    fn has(&self, to: &Address) -> bool {
        self.settings_of(group_in(to)).is_ok()
    }

    fn admits(&self, caller: &Caller, to: &Address) -> bool {
        self.with_auth_request(caller, group_in(to), |request| caller.check(request)).is_ok()
    }

    fn would_take(&self, _: &Caller, _: &Address, draft: &Draft) -> bool {
        draft.body.len() <= MAX_LINE_BYTES
    }

    fn queues(&self, _: &Address) -> Vec<QueueName> {
        Vec::new()
    }

    async fn accept(
        &self,
        caller: &Caller,
        to: &Address,
        drafts: Vec<Draft>,
    ) -> broker::Result<Vec<broker::Result<Uuid>>> {
        let group = group_in(to);
        self.settings_of(group)?;
        self.with_auth_request(caller, group, |request| caller.authorize_request(request))?;
        let ids = Vec::from_iter(drafts.iter().map(|draft| Ok(self.add_line(group, STREAM, &draft.body)?)));
        self.unwritten.notify_one();
        self.append_to_journal(&mut *self.journal.lock().await).await?;
        Ok(ids)
    }
}
