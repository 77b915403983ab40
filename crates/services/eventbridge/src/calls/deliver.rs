//! Buses and API destinations as the targets of other services, and what the trace asks of this one.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use auth::{AuthRequest, Caller};
use base::{Error, Name};
use broker::Result;
use delivery::{Address, Destination, Producer, Recipient, Route};
use queue::{Draft, EventSource, QueueName};
use uuid::Uuid;

use crate::{
    EventBridge,
    definitions::{ApiDestination, Bus, Entry, Event, Kind},
    workers::FORWARDED_ATTRIBUTE,
};

const INVOKE: &str = "events:InvokeApiDestination";

enum Own<'a> {
    Bus(&'a Name),
    Api(Name),
}

fn own(to: &Address) -> Own<'_> {
    match to {
        Address::Local(Destination::Bus(name)) => Own::Bus(name),
        Address::Local(Destination::Api(name)) => Own::Api(ApiDestination::name_in(name)),
        other => unreachable!("EventBridge is given only buses and API destinations, and not {other:?}"),
    }
}

impl EventBridge {
    fn event_of(&self, caller: &Caller, bus: &Name, draft: Draft) -> base::Result<Event> {
        let entry: Entry =
            serde_json::from_slice(&draft.body).map_err(|error| Error::invalid(format!("It is no event: {error}.")))?;
        self.authorize_event(caller, bus, [&entry.source, &entry.detail_type])?;
        // What has an event's id already goes on under that, which is how its trace finds it.
        let id = draft.parent.filter(|&parent| self.node.keys.event(parent).is_some());
        let id = id.unwrap_or_else(|| self.engine.new_event_id(EventSource::Bus, &Bus::arn_of(bus, self.account())));
        let is_forwarded = draft.attributes.checked().flatten().any(|attribute| attribute.name == FORWARDED_ATTRIBUTE);
        let event = Event::new(id, entry, &bus.region, self.account(), self.node.clock.now())?;
        Ok(Event { trace_header: draft.ambient_trace_header, is_forwarded, ..event })
    }

    async fn accept_events(&self, caller: &Caller, bus: &Name, drafts: Vec<Draft>) -> Result<Vec<Result<Uuid>>> {
        self.existing_bus(bus)?;
        let (mut outcomes, mut indexes, mut events) = (Vec::new(), Vec::new(), Vec::new());
        for (index, draft) in drafts.into_iter().enumerate() {
            let event = self.event_of(caller, bus, draft).map_err(broker::Error::from);
            outcomes.push(event.as_ref().map(|event| event.id).map_err(Clone::clone));
            indexes.extend(event.is_ok().then_some(index));
            events.extend(event);
        }
        for (position, error) in self.route_events(bus, &events).await {
            outcomes[indexes[position]] = Err(error);
        }
        Ok(outcomes)
    }

    /// A policy can name an API destination with its id or without. A denial of either spelling wins.
    fn invocation_arn(&self, caller: &Caller, api: &Name) -> String {
        let arns = [ApiDestination::arn_of(api, self.account()), ApiDestination::arn_for_policy(api, self.account())];
        let denials = arns.each_ref().map(|arn| caller.check(AuthRequest::new(INVOKE, arn)).err());
        let explicit = denials.iter().position(|it| it.as_ref().is_some_and(|it| it.why.contains("explicit deny")));
        arns[explicit.or(denials.iter().position(Option::is_none)).unwrap_or(0)].clone()
    }

    pub(crate) fn invocable_api(&self, caller: &Caller, name: &Name) -> base::Result<Arc<ApiDestination>> {
        let api = self.apis.get(&name.key()).ok_or_else(|| ApiDestination::not_found(name))?;
        caller.authorize(INVOKE, &self.invocation_arn(caller, name))?;
        Ok(api)
    }

    fn targets_on(&self, bus: &Name) -> Vec<Destination> {
        let matcher = self.matchers.of(bus);
        let rules = matcher.iter().flat_map(|matcher| &matcher.rules);
        rules.flat_map(|it| &it.rule.targets).map(|target| target.to.clone()).collect()
    }

    fn queues_behind_bus(&self, bus: &Name) -> Vec<QueueName> {
        let mut targets = self.targets_on(bus);
        let next_buses =
            targets.iter().filter_map(|to| if let Destination::Bus(next) = to { Some(next) } else { None });
        let after_one_hop =
            Vec::from_iter(HashSet::<_>::from_iter(next_buses).into_iter().flat_map(|next| self.targets_on(next)));
        targets.extend(after_one_hop);
        targets.retain(|to| !matches!(to, Destination::Bus(_)));
        let queues = targets.into_iter().flat_map(|to| self.engine.queues_behind(&Address::Local(to)));
        BTreeSet::from_iter(queues).into_iter().collect()
    }
}

#[async_trait::async_trait]
impl Recipient for EventBridge {
    fn has(&self, to: &Address) -> bool {
        match own(to) {
            Own::Bus(bus) => self.existing_bus(bus).is_ok(),
            Own::Api(api) => self.apis.get(&api.key()).is_some(),
        }
    }

    fn admits(&self, caller: &Caller, to: &Address) -> bool {
        match own(to) {
            Own::Bus(bus) => self.with_put_request(bus, |request| caller.check(request)).is_ok(),
            Own::Api(api) => caller.may(INVOKE, &self.invocation_arn(caller, &api)),
        }
    }

    fn would_take(&self, caller: &Caller, to: &Address, draft: &Draft) -> bool {
        matches!(own(to), Own::Bus(bus) if self.event_of(caller, bus, draft.clone()).is_ok())
    }

    fn queues(&self, to: &Address) -> Vec<QueueName> {
        match own(to) {
            Own::Bus(bus) => self.queues_behind_bus(bus),
            Own::Api(api) => self.apis.get(&api.key()).iter().map(|api| api.inbox()).collect(),
        }
    }

    async fn accept(&self, caller: &Caller, to: &Address, drafts: Vec<Draft>) -> Result<Vec<Result<Uuid>>> {
        match own(to) {
            Own::Bus(bus) => self.accept_events(caller, bus, drafts).await,
            Own::Api(name) => {
                let api = self.invocable_api(caller, &name)?;
                let link = self.links.to(&api);
                let _open = link.open.try_read().map_err(|_| ApiDestination::not_found(&name))?;
                Ok(self.engine.enqueue(&self.access.server(), &api.inbox(), drafts).await)
            }
        }
    }
}

impl Producer for EventBridge {
    fn find(&self, is_it: &dyn Fn(&str) -> bool) -> Option<(String, Vec<Address>)> {
        let stored = self.buses.list("").into_iter().map(|bus| bus.name.clone());
        let of_bus = stored.chain(self.matchers.buses()).map(Destination::Bus).find_map(|bus| {
            let arn = Some(bus.arn(self.account())).filter(|arn| is_it(arn))?;
            Some((arn, vec![Address::Local(bus)]))
        });
        of_bus.or_else(|| {
            self.schedules.list("").iter().find_map(|schedule| {
                let arn = Some(schedule.id().arn(self.account())).filter(|arn| is_it(arn))?;
                Some((arn, schedule.targets.iter().map(|target| Address::Local(target.to.clone())).collect()))
            })
        })
    }

    fn routes(&self, caller: &Caller) -> Vec<Route> {
        let kinds = [Kind::Rule, Kind::Scheduler].into_iter().filter(|kind| caller.may(kind.list_action(), &"*"));
        let mut active = Vec::from_iter(kinds.flat_map(|kind| self.schedules_in(kind, None)));
        active.retain(|it| it.is_enabled && (it.pattern.is_some() || it.next_at.is_some()));
        active.iter().flat_map(|it| it.targets.iter().map(|target| self.route(it, target))).collect()
    }
}
