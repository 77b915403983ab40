//! The form that work has in `yukue.undelivered`, and how a redrive takes it on from there.
//!
//! A redrive is an ordinary move task, into an inbox. `redelivery` takes each message on from there.

use std::collections::BTreeMap;

use auth::Caller;
use base::{Account, Denied, sendable};
use broker::{Peeked, Redrive, RedrivePlan, Result};
use queue::{Attribute, Draft, Message, QueueName, Refusal, Value, history::Failure, limits::MESSAGE_BYTES};
use uuid::Uuid;

use crate::{Address, Destination, Engine, Item, Route};

const ID: &str = "yukue.id";
const SOURCE: &str = "yukue.source";
const TARGET: &str = "yukue.target";
const ERROR: &str = "yukue.error";
/// This is the [`Route`] as JSON.
pub(crate) const ROUTE: &str = "yukue.route";
/// This is the exact payload, if that is empty or has a character that a body can't.
const PAYLOAD: &str = "yukue.payload";
const OWN_ATTRIBUTES: [&str; 6] = [ID, SOURCE, TARGET, ERROR, ROUTE, PAYLOAD];

/// No call sends to a pipe. Whoever may change one can already choose what its target gets.
const FEEDS_A_PIPE: &str = "pipes:UpdatePipe";

/// A payload that is larger is kept in a smaller form, if it has one.
const MAX_BYTES: usize = MESSAGE_BYTES + (64 << 10);

/// What a message of `yukue.undelivered` stands for.
pub struct Undelivered {
    pub route: Route,
    pub draft: Draft,
    /// This is the id that its client was given.
    pub given_id: Uuid,
}

fn as_body(payload: &[u8]) -> String {
    if payload.is_empty() { "(empty)".into() } else { sendable(&String::from_utf8_lossy(payload)) }
}

pub(crate) fn message(route: &Route, item: &dyn Item, failure: &Failure, account: &Account) -> Message {
    let whole = item.draft();
    let smaller = (whole.size() > MAX_BYTES).then(|| item.smaller_drafts()).into_iter().flatten();
    let draft = { smaller }.find(|draft| draft.size() <= MAX_BYTES).unwrap_or(whole);
    let body = as_body(&draft.body);
    let error = Some(failure.error()).filter(|error| !error.is_empty()).unwrap_or_else(|| failure.what_happened());
    let texts = [
        (ID, item.given_id().to_string()),
        (SOURCE, route.source.clone()),
        (TARGET, route.to.shown(account)),
        (ERROR, error),
        (ROUTE, serde_json::json!(route).to_string()),
    ];
    let texts = texts.map(|(name, text)| (name, sendable(&text)));

    let theirs = draft.attributes.checked().flatten().filter(|attribute| !OWN_ATTRIBUTES.contains(&attribute.name));
    let ours = texts.iter().map(|(name, text)| Attribute { name, data_type: "String", value: Value::Text(text) });
    let exact = Attribute { name: PAYLOAD, data_type: "Binary", value: Value::Binary(&draft.body) };
    let all = theirs.chain(ours).chain((body.as_bytes() != draft.body).then_some(exact));
    Message {
        attributes: BTreeMap::from_iter(all.map(|attribute| (attribute.name, attribute))).into_values().collect(),
        trace_header: item.trace_header().map(Into::into).filter(|header: &String| queue::is_trace_header(header)),
        group: draft.group.as_deref().map(Into::into),
        parent: Some(item.id()),
        ..Message::of_server(&body)
    }
}

impl Undelivered {
    pub fn of(message: &Message) -> Option<Self> {
        let own = |name| message.attributes.iter().find(|attribute| attribute.name == name).map(|it| it.value);
        let route: Route = serde_json::from_str(&own(ROUTE)?.to_text()).ok()?;
        let mut draft = Draft::text(message.body.text());
        // A redrive may have edited the body since.
        if let Some(Value::Binary(payload)) = own(PAYLOAD)
            && as_body(payload).as_bytes() == draft.body
        {
            draft.body = payload.into();
        }
        message
            .attributes
            .iter()
            .filter(|it| !OWN_ATTRIBUTES.contains(&it.name))
            .for_each(|it| draft.attributes.add(it));
        draft.group = message.group.as_deref().map(Into::into);
        // Two messages that were minutes apart can share an id. Redriven together, one would be dropped as a duplicate.
        if matches!(&route.to, Address::Local(to) if to.is_fifo()) {
            draft.deduplication_id = Some(message.id.to_string());
        }
        Some(Self { route, draft, given_id: own(ID)?.to_text().parse().ok()? })
    }
}

impl Engine {
    /// Redrives any queue. To send an undelivered message on, the caller must be allowed to deliver there itself, since
    /// it can edit the message. The delivery is then made in the name of whoever first tried.
    pub async fn redrive(&self, caller: &Caller, source: &QueueName, request: Redrive) -> Result<RedrivePlan> {
        let may_redeliver = |message: &Peeked| {
            let route = message.attributes.get(ROUTE).and_then(|it| serde_json::from_str::<Route>(&it.value).ok());
            let Route { to, .. } = route.ok_or_else(|| Refusal::invalid(format!("{} has no route.", message.id)))?;
            let to = match &to {
                Address::Consumer(arn) => Destination::from_arn(arn, &self.node.account).map_or(to, Address::Local),
                _ => to,
            };
            let action = match &to {
                _ if self.may_deliver(caller, &to) => return Ok(()),
                Address::OtherAccount(_) => return Ok(()),
                Address::Local(destination) => destination.action(),
                Address::Webhook { .. } => "sns:Publish",
                Address::Consumer(pipe) if caller.may(FEEDS_A_PIPE, pipe) => return Ok(()),
                Address::Consumer(_) => FEEDS_A_PIPE,
            };
            let (principal, resource) = (caller.arn(), to.shown(&self.node.account));
            Err(Denied { principal, action: action.into(), resource, why: "which a redrive to it needs" }.into())
        };
        self.broker.redrive(caller, source, request, &may_redeliver).await
    }
}
