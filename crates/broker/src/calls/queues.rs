//! The calls on queues and their settings.

use std::collections::{BTreeMap, BTreeSet};

use auth::Caller;
use base::Page;
use queue::{
    Among, Attributes, Counts, Definition, Permission, QueueName, RedrivePolicy, Refusal, Seq, Settings, Tags,
    limits::QueuesPerPage,
};
use serde::{Deserialize, Serialize};

use super::Change;
use crate::{Broker, Call, Error, Result, router::Command, shard::Shard};

#[derive(Default)]
pub struct Paging {
    pub max_results: Option<QueuesPerPage>,
    pub next_token: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CreateQueue {
    attributes: Attributes,
    tags: Tags,
    policy_generation: u64,
}

impl Command for CreateQueue {
    type Subject = QueueName;
    type Output = ();

    async fn run(&mut self, shard: &Shard, name: &QueueName) -> Result<Self::Output> {
        name.check_is_users()?;
        let Self { attributes, tags, policy_generation } = self.clone();
        let account = &shard.node.account;
        let settings = Settings::defaults(name).with(&attributes, name, account);
        let create = shard.run(|state, now| {
            if state.has(name) {
                return state
                    .on_queue(name, now, |queue, _| queue.definition().check_same(&attributes, &tags, account))?;
            }
            state.create(name, settings?.in_generation(&attributes, policy_generation), tags, now)
        });
        shard.once_listed(create).await
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TakesDeadLetters {
    from: String,
}

impl Command for TakesDeadLetters {
    type Subject = QueueName;
    type Output = bool;

    async fn run(&mut self, shard: &Shard, name: &QueueName) -> Result<Self::Output> {
        shard
            .run(|state, now| {
                state.on_queue(name, now, |it, _| it.definition().settings.takes_dead_letters_from(&self.from))
            })
            .await
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DeleteQueue {
    by: String,
    /// The queue is deleted only if it holds no message but these.
    expendable: Option<BTreeSet<Seq>>,
}

impl Command for DeleteQueue {
    type Subject = QueueName;
    type Output = ();

    async fn run(&mut self, shard: &Shard, name: &QueueName) -> Result<Self::Output> {
        name.check_is_users()?;
        let delete = shard.run(|state, now| {
            if let Some(seqs) = &self.expendable
                && state.on_queue(name, now, |queue, _| {
                    queue.counts().total() > queue.peek_from(0, Among::Seqs(seqs), seqs.len(), |_| true).0.len()
                })?
            {
                return Err(Refusal::invalid(format!("A message has just arrived in {}.", name.name())));
            }
            state.delete(name, self.by.clone(), now)
        });
        shard.once_listed(delete).await
    }
}

/// Returns a queue's definition, its counts, and the lowest number that its next message can get.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Describe;

impl Command for Describe {
    type Subject = QueueName;
    type Output = (Definition, Counts, Seq);

    async fn run(&mut self, shard: &Shard, name: &QueueName) -> Result<Self::Output> {
        let describe =
            shard.on_queue(name, |queue, _| Ok((queue.definition().clone(), queue.counts(), queue.next_seq())));
        shard.once_listed(describe).await
    }
}

impl Broker {
    pub fn create_queue<'a>(
        &'a self,
        caller: &'a Caller,
        name: &'a QueueName,
        attributes: &'a Attributes,
        tags: BTreeMap<String, String>,
    ) -> Call<'a, ()> {
        Box::pin(async move {
            self.authorize(caller, "sqs:CreateQueue", name)?;
            caller.authorize_tags(!tags.is_empty(), "sqs:TagQueue", &name.arn(&self.node.account))?;
            let tags = Tags::default().with(tags)?;
            self.check_dead_letter_target(name, attributes).await?;
            self.router
                .execute(
                    name,
                    CreateQueue { attributes: attributes.clone(), tags, policy_generation: caller.policy_generation() },
                )
                .await
        })
    }

    /// Makes the part of a `RedrivePolicy`'s check that needs the target, which may be in another shard.
    async fn check_dead_letter_target(&self, source: &QueueName, attributes: &Attributes) -> Result<()> {
        let Some(text) = attributes.get("RedrivePolicy").filter(|text| !text.is_empty()) else { return Ok(()) };
        let RedrivePolicy { target, .. } = RedrivePolicy::parse(text, source, &self.node.account)?;
        target.check_is_users()?;
        let why = match self.router.execute(&target, TakesDeadLetters { from: source.arn(&self.node.account) }).await {
            Ok(true) => return Ok(()),
            Ok(false) => "The dead-letter queue's RedriveAllowPolicy does not allow this source queue",
            Err(Error::Refused(_)) => "Dead letter target does not exist",
            Err(other) => return Err(other),
        };
        Err(RedrivePolicy::refusal(text, why).into())
    }

    /// Succeeds if the queue exists and the caller may call `GetQueueUrl` on it.
    pub fn find_queue<'a>(&'a self, caller: &'a Caller, name: &'a QueueName) -> Call<'a, ()> {
        Box::pin(self.on_queue(caller, "sqs:GetQueueUrl", name, Change::Nothing))
    }

    pub fn list_queues(&self, caller: &Caller, region: &str, prefix: &str, paging: Paging) -> Result<Page<QueueName>> {
        caller.authorize("sqs:ListQueues", &"*")?;
        Ok(paging.page(|after, most| self.directory.starting_with(region, prefix, after, most))?)
    }

    /// Lists the queues of every region.
    pub fn all_queues(&self, caller: &Caller) -> Result<Vec<QueueName>> {
        caller.authorize("sqs:ListQueues", &"*")?;
        Ok(self.directory.all().iter().map(|listing| listing.name.clone()).collect())
    }

    pub fn dead_letter_sources<'a>(
        &'a self,
        caller: &'a Caller,
        name: &'a QueueName,
        paging: Paging,
    ) -> Call<'a, Page<QueueName>> {
        Box::pin(async move {
            self.on_queue(caller, "sqs:ListDeadLetterSourceQueues", name, Change::Nothing).await?;
            let sources = |after: &str, most| {
                self.directory.sources_of(name).into_iter().filter(|it| it.name() > after).take(most).collect()
            };
            Ok(paging.page(sources)?)
        })
    }

    pub fn delete_queue<'a>(&'a self, caller: &'a Caller, name: &'a QueueName) -> Call<'a, ()> {
        Box::pin(self.on_queue(caller, "sqs:DeleteQueue", name, DeleteQueue { by: caller.name(), expendable: None }))
    }

    /// Deletes a queue if it is empty but for some messages. That is one command, so no message can arrive between the
    /// check and the deletion.
    pub fn delete_empty_queue<'a>(
        &'a self,
        caller: &'a Caller,
        name: &'a QueueName,
        but_for: BTreeSet<Seq>,
    ) -> Call<'a, ()> {
        let delete = DeleteQueue { by: caller.name(), expendable: Some(but_for) };
        Box::pin(self.on_queue(caller, "sqs:DeleteQueue", name, delete))
    }

    pub fn purge_queue<'a>(&'a self, caller: &'a Caller, name: &'a QueueName) -> Call<'a, ()> {
        Box::pin(self.on_queue(caller, "sqs:PurgeQueue", name, Change::Purge { by: caller.name() }))
    }

    /// Returns a queue's definition and its true counts, which no simulated lag affects.
    pub fn describe<'a>(&'a self, caller: &'a Caller, name: &'a QueueName) -> Call<'a, (Definition, Counts)> {
        Box::pin(async move {
            let (definition, counts, _) = self.on_queue(caller, "sqs:GetQueueAttributes", name, Describe).await?;
            Ok((definition, counts))
        })
    }

    pub fn set_attributes<'a>(
        &'a self,
        caller: &'a Caller,
        name: &'a QueueName,
        attributes: &'a Attributes,
    ) -> Call<'a, ()> {
        Box::pin(async move {
            const ACTION: &str = "sqs:SetQueueAttributes";
            self.on_queue(caller, ACTION, name, Change::Nothing).await?;
            self.check_dead_letter_target(name, attributes).await?;
            self.on_queue(caller, ACTION, name, Change::Attributes(attributes.clone(), caller.policy_generation()))
                .await
        })
    }

    pub fn tags<'a>(&'a self, caller: &'a Caller, name: &'a QueueName) -> Call<'a, Tags> {
        Box::pin(async move { Ok(self.on_queue(caller, "sqs:ListQueueTags", name, Describe).await?.0.tags) })
    }

    pub fn tag<'a>(&'a self, caller: &'a Caller, name: &'a QueueName, tags: BTreeMap<String, String>) -> Call<'a, ()> {
        Box::pin(self.on_queue(caller, "sqs:TagQueue", name, Change::Tag(tags)))
    }

    pub fn untag<'a>(&'a self, caller: &'a Caller, name: &'a QueueName, keys: &'a [String]) -> Call<'a, ()> {
        Box::pin(self.on_queue(caller, "sqs:UntagQueue", name, Change::Untag(keys.into())))
    }

    pub fn add_permission<'a>(
        &'a self,
        caller: &'a Caller,
        name: &'a QueueName,
        permission: Permission,
    ) -> Call<'a, ()> {
        Box::pin(self.on_queue(caller, "sqs:AddPermission", name, Change::AddPermission(permission)))
    }

    pub fn remove_permission<'a>(&'a self, caller: &'a Caller, name: &'a QueueName, label: &'a str) -> Call<'a, ()> {
        Box::pin(self.on_queue(caller, "sqs:RemovePermission", name, Change::RemovePermission(label.into())))
    }
}

impl Paging {
    /// Returns one page of the queues that `list` gives after a name, up to a number.
    fn page(self, list: impl FnOnce(&str, usize) -> Vec<QueueName>) -> Result<Page<QueueName>, Refusal> {
        let refusal =
            |_| Refusal::value("NextToken", self.next_token.as_deref().unwrap_or_default(), "Invalid NextToken value.");
        let after = self.next_token.as_deref().map(base::key_in_token).transpose().map_err(refusal)?;
        let size = self.max_results.unwrap_or(QueuesPerPage::MAX).get() as usize;
        // As on AWS, only a call with `MaxResults` gets a token.
        let queues = list(&after.unwrap_or_default(), size + usize::from(self.max_results.is_some()));
        base::page(queues.into_iter().map(|queue| (queue.name().into(), queue)), None, size).map_err(refusal)
    }
}
