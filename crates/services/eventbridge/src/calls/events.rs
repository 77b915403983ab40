//! Putting events on a bus. The events of one call go to each target together, and all targets share their commits.

use std::collections::{BTreeMap, HashMap};

use auth::{AuthRequest, Caller};
use base::{Denied, Error, Name, Result};
use delivery::{Address, Destination, Item, Prepared, Route, Sender};
use futures_util::{StreamExt, future::join_all, stream};
use policy::Key;
use queue::{Draft, EventSource};
use service::Scope;
use uuid::Uuid;

use crate::{
    EventBridge,
    api::rules::model::{PutEventsRequestEntry, PutEventsResultEntry},
    definitions::{Bus, Entry, Event},
};

const MAX_ENTRIES: usize = 10;
const MAX_CALL_BYTES: usize = 1 << 20;
/// The copies of a call's events that are under way at once have about this many bytes.
const BYTES_AT_ONCE: usize = 16 << 20;

fn failed(error: Error) -> PutEventsResultEntry {
    let (code, message) = match error {
        Error::Coded { code, message } => (code, message),
        other => ("InternalFailure", other.to_string()),
    };
    PutEventsResultEntry { event_id: None, error_code: Some(code.into()), error_message: Some(message) }
}

impl EventBridge {
    /// Returns each event's id once it is durable for every rule that matches it. A denial refuses the whole call.
    /// `trace_header` is for the entries that have none. The first event goes on under the id of `parent`, if there is one.
    pub async fn put_events(
        &self,
        caller: &Caller,
        region: &str,
        entries: Vec<PutEventsRequestEntry>,
        trace_header: Option<&str>,
        mut parent: Option<Uuid>,
    ) -> Result<Vec<PutEventsResultEntry>> {
        if !(1..=MAX_ENTRIES).contains(&entries.len()) {
            return Err(Error::invalid(format!("A call must have 1 to {MAX_ENTRIES} entries.")));
        }
        let size: usize = entries.iter().map(Entry::size_of).sum();
        let (mut results, mut by_bus) = (Vec::new(), HashMap::<Name, (Vec<usize>, Vec<Event>)>::new());
        for (index, mut entry) in entries.into_iter().enumerate() {
            let bus = Bus::named(entry.event_bus_name.as_deref(), region, self.account())?;
            let arn = Bus::arn_of(&bus, self.account());
            let names = [&entry.source, &entry.detail_type].map(|name| name.as_deref().unwrap_or_default());
            self.authorize_event(caller, &bus, names)?;
            if bus.region != region {
                return Err(Error::invalid("Cross-region api call is not allowed."));
            } else if size > MAX_CALL_BYTES {
                return Err(Error::invalid("Total size of the entries in the request is over the limit.")
                    .with_hint("The entries of one call can have 1 MiB together."));
            }
            let trace_header = entry.trace_header.take().or(trace_header.map(Into::into));
            let id = parent.take().unwrap_or_else(|| self.engine.new_event_id(EventSource::Bus, &arn));
            let now = self.node.clock.now();
            results.push(
                match Entry::of_client(entry).and_then(|it| Event::new(id, it, region, self.account(), now)) {
                    Ok(event) => {
                        let (indexes, events) = by_bus.entry(bus).or_default();
                        indexes.push(index);
                        events.push(Event { trace_header, ..event });
                        PutEventsResultEntry { event_id: Some(id.to_string()), ..Default::default() }
                    }
                    Err(error) => failed(error),
                },
            );
        }
        let mut routing = Vec::new();
        for (bus, (_, events)) in &by_bus {
            routing.push(async move {
                match self.existing_bus(bus) {
                    Ok(_) => self.route_events(bus, events).await,
                    Err(_) => self.keep_undelivered(bus, events).await,
                }
            });
        }
        for ((indexes, _), failures) in by_bus.values().zip(join_all(routing).await) {
            failures.into_iter().for_each(|(at, error)| results[indexes[at]] = failed(error.into()));
        }
        let counts = [
            ("PutEventsApproximateCallCount", 1),
            ("PutEventsEntriesCount", results.len()),
            ("PutEventsFailedEntriesCount", results.iter().filter(|result| result.event_id.is_none()).count()),
        ];
        self.recorder.count(&Scope::new(region, "AWS/Events", None), &counts);
        Ok(results)
    }

    /// Takes events for a bus that does not exist, which AWS acknowledges and drops. The engine keeps what a target refuses.
    async fn keep_undelivered(&self, bus: &Name, events: &[Event]) -> Vec<(usize, broker::Error)> {
        let to = Address::Local(Destination::Bus(bus.clone()));
        let route = Route::new(Bus::arn_of(bus, self.account()), Sender::Server, to);
        let prepared = Vec::from_iter(events.iter().map(|event| Prepared {
            id: event.id,
            trace_header: event.trace_header.clone(),
            drafts: vec![Draft::json(event.text.clone())],
            follows_a_failure: false,
        }));
        let fates = self.engine.deliver(&route, &Vec::from_iter(prepared.iter().map(|it| it as &dyn Item))).await;
        fates.into_iter().enumerate().filter_map(|(at, fate)| Some((at, fate.err()?))).collect()
    }

    pub(super) fn authorize_event(&self, caller: &Caller, bus: &Name, names: [&str; 2]) -> Result<(), Denied> {
        let context = &[(Key::EventSource, names[0]), (Key::EventDetailType, names[1])];
        self.with_put_request(bus, |request| caller.authorize_request(AuthRequest { context, ..request }))
    }

    pub(super) fn with_put_request<T>(&self, name: &Name, decide: impl FnOnce(AuthRequest) -> T) -> T {
        let (bus, arn) = (self.buses.get(&name.key()), Bus::arn_of(name, self.account()));
        decide(AuthRequest::new("events:PutEvents", &arn).under(bus.as_ref().and_then(|bus| bus.policy.as_ref())))
    }

    /// Delivers events to the targets of the rules that match them. Returns the positions of those that some target
    /// could not take just now, and that are stored nowhere for it.
    pub(super) async fn route_events(&self, bus: &Name, events: &[Event]) -> Vec<(usize, broker::Error)> {
        let Some(matcher) = self.matchers.of(bus) else { return Vec::new() };
        let mut by_rule = BTreeMap::<usize, Vec<(usize, &Event)>>::new();
        for (position, event) in events.iter().enumerate() {
            matcher.matching(&event.value).for_each(|rule| by_rule.entry(rule).or_default().push((position, event)));
        }
        let mut sends = Vec::new();
        for (&position, matched) in &by_rule {
            let rule = &matcher.rules[position].rule;
            self.count(rule, &[("TriggeredRules", matched.len()), ("MatchedEvents", matched.len())]);
            for target in &rule.targets {
                sends.push(self.deliver_events(rule, target, matched));
            }
        }
        let at_once = BYTES_AT_ONCE / events.iter().map(|event| event.text.len()).sum::<usize>().max(1);
        stream::iter(sends).buffer_unordered(at_once.max(1)).concat().await
    }
}
