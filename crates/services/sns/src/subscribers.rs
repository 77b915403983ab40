//! The subscriptions of each topic, with their filters parsed and their routes worked out, so that a publish does neither.

use std::{collections::HashMap, sync::Arc};

use auth::ServicePrincipal;
use base::{Account, Name};
use delivery::{Address, Destination, Item, Route, Sender};
use event_pattern::Filter;
use parking_lot::RwLock;
use queue::{Draft, history::Failure};
use uuid::Uuid;

use crate::definitions::{Endpoint, Filtered, Links, Notification, Subscription, Topic};

pub struct Subscriber {
    pub subscription: Subscription,
    /// This is `None` if the subscription takes every message.
    pub filter: Option<Filter>,
    pub route: Route,
    pub links: Links,
}

#[derive(Default)]
pub struct Subscribers(RwLock<HashMap<Name, Arc<Vec<Arc<Subscriber>>>>>);

/// A notification on its way to one subscriber.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    /// This is the id of the publish, or of the message in which it has waited.
    pub id: Uuid,
    pub notification: &'a Notification,
    pub trace_header: Option<&'a str>,
    pub to: &'a Subscriber,
    pub follows_a_failure: bool,
}

impl Subscriber {
    fn new(subscription: &Subscription, account: &Account) -> Self {
        let topic = Topic::arn_of(&subscription.topic, account);
        let to = match &subscription.endpoint {
            Endpoint::Local(destination) => Address::Local(destination.clone()),
            webhook => Address::Webhook { subscription: subscription.arn(account), url: webhook.shown(account) },
        };
        let route = Route::new(topic.clone(), Sender::Service(ServicePrincipal::new(Topic::SERVICE, topic)), to);
        Self {
            filter: subscription.filter(),
            route: route.with_dead_letter_queue(subscription.dead_letter_queue(account)),
            links: Links::of(subscription, account),
            subscription: subscription.clone(),
        }
    }

    /// Returns the metric that counts why its filter leaves the notification out, if it does.
    pub fn leaves_out(&self, filtered: &Filtered) -> Option<&'static str> {
        filtered.left_out_by(self.filter.as_ref()?, &self.subscription)
    }
}

impl Subscribers {
    pub fn update(&self, old: Option<&Subscription>, new: Option<&Subscription>, account: &Account) {
        let Some(Subscription { topic, id, .. }) = old.or(new) else { return };
        let mut by_topic = self.0.write();
        let of_topic = Arc::make_mut(by_topic.entry(topic.clone()).or_default());
        of_topic.retain(|other| other.subscription.id != *id);
        of_topic.extend(new.map(|new| Subscriber::new(new, account).into()));
        if of_topic.is_empty() {
            by_topic.remove(topic);
        }
    }

    pub fn of(&self, topic: &Name) -> Arc<Vec<Arc<Subscriber>>> {
        self.0.read().get(topic).cloned().unwrap_or_default()
    }

    pub fn get(&self, topic: &Name, id: Uuid) -> Option<Arc<Subscriber>> {
        self.of(topic).iter().find(|subscriber| subscriber.subscription.id == id).cloned()
    }
}

impl Item for Outgoing<'_> {
    fn id(&self) -> Uuid {
        self.id
    }

    fn given_id(&self) -> Uuid {
        self.notification.id
    }

    fn trace_header(&self) -> Option<&str> {
        self.trace_header
    }

    /// A webhook's is only ever kept, and has the envelope so that it can be sent again.
    fn draft(&self) -> Draft {
        let Subscriber { subscription, route, links, .. } = self.to;
        match &route.to {
            Address::Local(Destination::Queue(queue)) => {
                self.notification.for_queue(links, subscription.is_raw(), queue.is_fifo())
            }
            Address::Local(_) => self.notification.for_function(links),
            _ => self.notification.for_queue(links, false, false),
        }
    }

    /// The raw form may be what its queue refused. The envelope holds any characters.
    fn dead_letters(&self, _: &Failure) -> Vec<Draft> {
        let Subscriber { subscription, links, route, .. } = self.to;
        let is_fifo = matches!(&route.dead_letters, Some((_, Destination::Queue(queue))) if queue.is_fifo());
        let form = |is_raw| self.notification.for_queue(links, is_raw, is_fifo);
        subscription.is_raw().then(|| form(true)).into_iter().chain([form(false)]).collect()
    }

    fn follows_a_failure(&self) -> bool {
        self.follows_a_failure
    }
}
