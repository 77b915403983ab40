//! The calls on subscriptions.

use std::sync::Arc;

use auth::Caller;
use base::{Arn, Error, Name, Result, checks::room};
use queue::QueueName;
use uuid::Uuid;

use crate::{
    DeliveryStats, Sns,
    definitions::{Attributes, Endpoint, Notification, Subscription, Topic, invalid, invalid_because},
};

const MAX_SUBSCRIPTIONS_PER_TOPIC: usize = 1000;

impl Sns {
    /// Returns a subscription if the caller may take `action` on its topic. Every call on a subscription starts so.
    pub fn subscription(&self, caller: &Caller, action: &'static str, arn: &str) -> Result<Arc<Subscription>> {
        let (topic, key) = Subscription::named_by(arn, self.account())?;
        match self.topic(caller, action, &topic) {
            Ok(_) => self.subscriptions.get(&key).ok_or_else(Subscription::not_found),
            Err(Error::NotFound(_)) => Err(Subscription::not_found()),
            Err(error) => Err(error),
        }
    }

    pub fn list_subscriptions(&self, caller: &Caller, region: &str) -> Result<Vec<Arc<Subscription>>> {
        caller.authorize("sns:ListSubscriptions", &"*")?;
        let mut subscriptions = self.subscriptions.list(&Name::keys_in(Some(region)));
        subscriptions.retain(|subscription| !self.is_orphan(subscription));
        Ok(subscriptions)
    }

    pub fn subscriptions_of(
        &self,
        caller: &Caller,
        action: &'static str,
        topic: &Name,
    ) -> Result<Vec<Arc<Subscription>>> {
        self.topic(caller, action, topic).map(|_| self.subscriptions_to(topic))
    }

    pub(crate) fn subscriptions_to(&self, topic: &Name) -> Vec<Arc<Subscription>> {
        self.subscriptions.list(&Subscription::keys_of(topic))
    }

    /// Subscribing again gives the same subscription, and asks a webhook again if it has not confirmed yet.
    pub async fn subscribe(
        &self,
        caller: &Caller,
        topic: &Name,
        endpoint: Endpoint,
        attributes: Attributes,
        base_url: String,
    ) -> Result<Subscription> {
        self.subscribe_with_id(caller, cluster::new_id(), topic, endpoint, attributes, base_url).await
    }

    /// The subscription gets `id` if it is new.
    pub(crate) async fn subscribe_with_id(
        &self,
        caller: &Caller,
        id: Uuid,
        topic: &Name,
        endpoint: Endpoint,
        attributes: Attributes,
        base_url: String,
    ) -> Result<Subscription> {
        let others = self.subscriptions_of(caller, "sns:Subscribe", topic)?;
        let id = others.iter().find(|other| other.endpoint == endpoint).map_or(id, |same| same.id);
        let mut new = Subscription::new(id, topic, endpoint, attributes, self.account())?;
        new.base_url = base_url;
        new.principal = self.principal_of(caller);
        if !new.is_confirmed {
            new.token = Some((cluster::random_hex::<32>(), self.node.clock.now()));
        }
        // The check comes before a webhook is asked, and again when the subscription is stored.
        let is_new = self.subscriptions.get(&new.key()).is_none();
        if is_new {
            self.check_room_for(&new)?;
        }

        // The inbox and its request for confirmation come first, so that a subscription never exists without
        // them. Nothing is taken from an inbox until its subscription exists.
        let queue = new.inbox();
        self.broker.create_queue(&self.access.server(), &queue, &Default::default(), Default::default()).await?;
        if is_new {
            self.ask_to_confirm(&new).await?;
        }
        let stored = self.subscriptions.update(&new.key(), |row| self.insert_subscription(row, &new)).await;
        if !matches!(stored, Err(Error::Unavailable(_))) && self.subscriptions.get(&new.key()).is_none() {
            self.remove_inbox(&queue).await;
        }
        let stored = stored?;
        if !is_new {
            self.ask_to_confirm(&stored).await?;
        }
        Ok(stored)
    }

    /// Returns the subscription that the endpoint has afterwards.
    fn insert_subscription(&self, row: &mut Option<Subscription>, new: &Subscription) -> Result<Subscription> {
        self.topics.get(&new.topic.key()).ok_or_else(Topic::not_found)?;
        let Some(old) = row else {
            // Another call may have subscribed the same endpoint meanwhile.
            if let Some(same) = self.subscriptions_to(&new.topic).iter().find(|other| other.endpoint == new.endpoint) {
                return Ok((**same).clone());
            }
            self.check_room_for(new)?;
            return Ok(row.insert(new.clone()).clone());
        };
        if !old.has_attributes_of(new) {
            return Err(invalid_because("Attributes", "Subscription already exists with different attributes"));
        }
        if !old.is_confirmed {
            old.token.clone_from(&new.token);
            old.base_url.clone_from(&new.base_url);
        }
        Ok(old.clone())
    }

    fn check_room_for(&self, new: &Subscription) -> Result<()> {
        let topic = self.topics.get(&new.topic.key()).ok_or_else(Topic::not_found)?;
        let others = self.subscriptions_to(&new.topic);
        room(others.len(), MAX_SUBSCRIPTIONS_PER_TOPIC, "subscriptions to a topic")?;
        topic.check_endpoints(&Vec::from_iter(others.iter().map(|other| &other.endpoint).chain([&new.endpoint])))
    }

    /// Returns the end of the ARN of the caller's user or role.
    fn principal_of(&self, caller: &Caller) -> Option<String> {
        Some(Arn::parse(&caller.identity()?.arn(self.account()))?.resource.into())
    }

    async fn ask_to_confirm(&self, subscription: &Subscription) -> Result<()> {
        let Some((token, at)) = subscription.token.clone().filter(|_| !subscription.is_confirmed) else {
            return Ok(());
        };
        let message = format!(
            "You have chosen to subscribe to the topic {}.\nTo confirm the subscription, visit the SubscribeURL included in this message.",
            Topic::arn_of(&subscription.topic, self.account())
        );
        let request =
            Notification { id: cluster::new_id(), at, message, token: Some(token), ..Notification::default() };
        Ok(self.broker.send(&self.access.server(), &subscription.inbox(), request.for_inbox()).await.map(drop)?)
    }

    /// Returns the subscription's ARN. It takes no caller: the token, which only the endpoint was sent, is the proof.
    pub async fn confirm_subscription(&self, topic: &Name, token: &str) -> Result<String> {
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Error::invalid("Invalid token"));
        }
        let now = self.node.clock.now();
        let found =
            self.subscriptions_to(topic).into_iter().find(|subscription| subscription.is_confirmed_by(token, now));
        let found =
            found.ok_or_else(|| invalid("Token").with_hint("It is not of this topic, or is over two days old."))?;
        let confirm = |row: &mut Option<Subscription>| {
            row.as_mut().map(|subscription| subscription.is_confirmed = true).ok_or_else(Subscription::not_found)
        };
        self.subscriptions.update(&found.key(), confirm).await.map(|()| found.arn(self.account()))
    }

    pub async fn set_subscription_attributes(&self, caller: &Caller, arn: &str, changes: Attributes) -> Result<()> {
        let key = self.subscription(caller, "sns:SetSubscriptionAttributes", arn)?.key();
        let set = |row: &mut Option<Subscription>| {
            row.as_mut().ok_or_else(Subscription::not_found)?.set(changes, self.account())
        };
        self.subscriptions.update(&key, set).await
    }

    /// A missing subscription is no error.
    pub async fn unsubscribe(&self, caller: &Caller, arn: &str) -> Result<()> {
        let subscription = match self.subscription(caller, "sns:Unsubscribe", arn) {
            Err(Error::NotFound(_)) => return Ok(()),
            found => found?,
        };
        self.subscriptions.remove(&subscription.key()).await?;
        self.remove_inbox(&subscription.inbox()).await;
        Ok(())
    }

    /// This authorizes nothing, since whoever has the subscription got it from a call that did.
    pub async fn delivery_stats(&self, subscription: &Subscription) -> DeliveryStats {
        let queue = self.broker.describe(&self.access.server(), &subscription.inbox()).await;
        let stats = self.delivery_stats.lock().get(&subscription.id).cloned().unwrap_or_default();
        DeliveryStats { waiting: queue.map_or(0, |(_, counts)| counts.total()), ..stats }
    }

    fn is_orphan(&self, subscription: &Subscription) -> bool {
        self.topics.get(&subscription.topic.key()).is_none()
    }

    /// Removes those of these subscriptions whose topic is gone.
    pub(crate) async fn remove_orphans(&self, mut subscriptions: Vec<Arc<Subscription>>) -> Result<()> {
        subscriptions.retain(|subscription| self.is_orphan(subscription));
        if subscriptions.is_empty() {
            return Ok(());
        }
        // The inboxes go first, since only their subscriptions name them.
        for subscription in subscriptions.iter().filter(|subscription| self.is_orphan(subscription)) {
            self.remove_inbox(&subscription.inbox()).await;
        }
        let remove = |rows: &mut [Option<Subscription>]| {
            rows.iter_mut().for_each(|row| _ = row.take_if(|subscription| self.is_orphan(subscription)));
            Ok(())
        };
        self.subscriptions.update_all(&Vec::from_iter(subscriptions.iter().map(|it| it.key())), remove).await
    }

    /// If this fails, the delivery engine removes the inbox later.
    pub(super) async fn remove_inbox(&self, inbox: &QueueName) {
        let _ = self.broker.delete_queue(&self.access.server(), inbox).await;
    }
}
