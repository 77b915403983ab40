//! Sending, deleting and hiding messages. In a batch, each entry has an outcome of its own, in the order given.

use std::{sync::Arc, time::Duration};

use access::Caller;
use queue::{Accepted, Context, Draft, Queue, QueueName, Refusal};

use crate::{Broker, Result};

pub type Entry<T> = Result<T, Refusal>;

impl Broker {
    pub async fn send(&self, caller: &Caller, name: &QueueName, draft: Draft) -> Result<Accepted> {
        let checked = draft.check(&self.sender(caller));
        self.on_queue(caller, "sqs:SendMessage", name, |queue, cx| queue.send(cx, checked)).await
    }

    pub async fn send_batch(
        &self,
        caller: &Caller,
        name: &QueueName,
        drafts: Vec<Draft>,
    ) -> Result<Vec<Entry<Accepted>>> {
        let sender = self.sender(caller);
        let batch = drafts.into_iter().map(|draft| draft.check(&sender)).collect();
        self.on_queue(caller, "sqs:SendMessage", name, |queue, cx| queue.send_batch(cx, batch)).await
    }

    fn sender(&self, caller: &Caller) -> Arc<str> {
        caller.user_id(&self.node.account).into()
    }

    pub async fn delete(
        &self,
        caller: &Caller,
        name: &QueueName,
        handles: &[impl AsRef<str>],
    ) -> Result<Vec<Entry<()>>> {
        let delete =
            |queue: &mut Queue, cx: &mut Context| Ok(handles.iter().map(|it| queue.delete(cx, it.as_ref())).collect());
        self.on_queue(caller, "sqs:DeleteMessage", name, delete).await
    }

    /// An entry that is already refused stays so.
    pub async fn change_visibility(
        &self,
        caller: &Caller,
        name: &QueueName,
        changes: Vec<Entry<(&str, Duration)>>,
    ) -> Result<Vec<Entry<()>>> {
        self.on_queue(caller, "sqs:ChangeMessageVisibility", name, |queue, cx| {
            let change =
                |entry: Entry<_>| entry.and_then(|(handle, timeout)| queue.change_visibility(cx, handle, timeout));
            Ok(changes.into_iter().map(change).collect())
        })
        .await
    }
}
