//! The calls on topics.

use std::sync::Arc;

use auth::{AuthRequest, Caller};
use base::{Error, Name, Result, Tag, TagChange, checks::room};

use crate::{
    Sns,
    definitions::{Attributes, Permission, Topic},
};

const MAX_TOPICS: usize = 10_000;

impl Sns {
    /// Returns a topic if the caller may take `action` on it. Every call on a topic starts with this.
    pub fn topic(&self, caller: &Caller, action: &'static str, name: &Name) -> Result<Arc<Topic>> {
        self.with_auth_request(action, name, |request| caller.authorize_request(request))?;
        self.topics.get(&name.key()).ok_or_else(Topic::not_found)
    }

    pub(super) fn with_auth_request<T>(&self, action: &str, name: &Name, decide: impl FnOnce(AuthRequest) -> T) -> T {
        let topic = self.topics.get(&name.key());
        let arn = Topic::arn_of(name, self.account());
        decide(AuthRequest::new(action, &arn).under(topic.as_deref().map(Topic::effective_policy)))
    }

    pub fn list_topics(&self, caller: &Caller, region: Option<&str>) -> Result<Vec<Arc<Topic>>> {
        caller.authorize("sns:ListTopics", &"*")?;
        Ok(self.topics.list(&Name::keys_in(region)))
    }

    pub async fn create_topic(
        &self,
        caller: &Caller,
        name: &Name,
        attributes: Attributes,
        tags: Vec<Tag>,
    ) -> Result<()> {
        let arn = Topic::arn_of(name, self.account());
        caller.authorize("sns:CreateTopic", &arn)?;
        caller.authorize_tags(!tags.is_empty(), "sns:TagResource", &arn)?;
        let mut new = Topic::new(name, attributes, tags, caller.policy_generation())?;
        new.inbox_id = new.is_fifo().then(cluster::new_id);
        // The inbox comes first, so that a FIFO topic never exists without one.
        let inbox = new.inbox();
        if let Some(inbox) = &inbox {
            self.broker.create_queue(&self.access.server(), inbox, &Default::default(), Default::default()).await?;
        }
        let create = |row: &mut Option<Topic>| match row {
            Some(old) => old.check_repeated_creation(&new),
            None if !self.subscriptions_to(name).is_empty() => {
                Err(Error::Unavailable("A topic of this name is still being deleted. Try again.".into()))
            }
            None => room(self.topics.count(), MAX_TOPICS, "topics").map(|()| *row = Some(new)),
        };
        self.remove_orphans(self.subscriptions_to(name)).await?;
        let created = self.topics.update(&name.key(), create).await;
        let is_unused = self.topics.get(&name.key()).and_then(|topic| topic.inbox()) != inbox;
        if let Some(inbox) = inbox.filter(|_| is_unused && !matches!(created, Err(Error::Unavailable(_)))) {
            self.remove_inbox(&inbox).await;
        }
        created
    }

    /// Counts what a FIFO topic has accepted and not yet passed on.
    pub(crate) async fn waiting_in(&self, name: &Name) -> usize {
        let Some(inbox) = self.topics.get(&name.key()).and_then(|topic| topic.inbox()) else { return 0 };
        self.broker.describe(&self.access.server(), &inbox).await.map_or(0, |(_, counts)| counts.total())
    }

    async fn edit_topic(
        &self,
        caller: &Caller,
        action: &'static str,
        name: &Name,
        edit: impl FnOnce(&mut Topic) -> Result<()>,
    ) -> Result<()> {
        self.topic(caller, action, name)?;
        self.topics.update(&name.key(), |row| edit(row.as_mut().ok_or_else(Topic::not_found)?)).await
    }

    pub async fn set_topic_attributes(&self, caller: &Caller, name: &Name, changes: Attributes) -> Result<()> {
        let set = |topic: &mut Topic| {
            let sets_size = changes.contains_key("MaximumMessageSize");
            topic.set(changes, caller.policy_generation())?;
            let subscriptions = if sets_size { self.subscriptions_to(name) } else { Vec::new() };
            topic.check_endpoints(&Vec::from_iter(subscriptions.iter().map(|subscription| &subscription.endpoint)))
        };
        self.edit_topic(caller, "sns:SetTopicAttributes", name, set).await
    }

    pub async fn add_permission(&self, caller: &Caller, name: &Name, permission: Permission) -> Result<()> {
        let add = |topic: &mut Topic| topic.add_permission(permission, self.account());
        self.edit_topic(caller, "sns:AddPermission", name, add).await
    }

    pub async fn remove_permission(&self, caller: &Caller, name: &Name, label: &str) -> Result<()> {
        let remove = |topic: &mut Topic| topic.remove_permission(label, self.account());
        self.edit_topic(caller, "sns:RemovePermission", name, remove).await
    }

    pub async fn tag_topic(&self, caller: &Caller, name: &Name, change: TagChange) -> Result<()> {
        let action = change.action("sns:TagResource", "sns:UntagResource");
        self.edit_topic(caller, action, name, |topic| topic.change_tags(change)).await
    }

    /// Deletes a topic with its subscriptions, and what they have not delivered yet. A missing topic is no error.
    ///
    /// The topic goes first, and from then on its subscriptions count as gone. Whatever comes next removes them: this
    /// call, its repeat, the creation of a topic of the same name, or a start.
    pub async fn delete_topic(&self, caller: &Caller, name: &Name) -> Result<()> {
        match self.topic(caller, "sns:DeleteTopic", name) {
            Err(Error::NotFound(_)) => {}
            Err(error) => return Err(error),
            Ok(_) => {
                if let Some(inbox) = self.topics.remove(&name.key()).await?.and_then(|topic| topic.inbox()) {
                    self.remove_inbox(&inbox).await;
                }
            }
        }
        self.remove_orphans(self.subscriptions_to(name)).await
    }
}
