//! The interface between a queue and the code that stores it.

use serde::{Deserialize, Serialize};

use super::{DeduplicationEntry, Definition, HistoryPart, OutboxSeq, PendingMove, SeqSet};
use crate::{
    Keys, Message, Position, QueueId, Seq,
    history::{Cause, Event, RemovalReason},
};
use base::Timestamp;

pub struct Context<'a> {
    /// The [steady time](base::Timeline). It is never earlier than in the call before, nor than anything that was restored.
    pub now: Timestamp,
    pub keys: &'a Keys,
    pub journal: &'a mut dyn Journal,
}

/// Takes the changes of a queue that must be stored. Those that follow from the time alone, such as a timeout's end,
/// are not reported.
pub trait Journal {
    /// Stores the message's content, which never changes.
    fn added(&mut self, position: Position, message: &Message, order: ReadOrder) -> Location;
    /// Reports that [`Queue::stored`](super::Queue::stored) has a new answer for the message at `location`, or none any
    /// more.
    fn changed(&mut self, location: Location);
    /// Sets one part of a message's history.
    fn history_changed(&mut self, position: Position, part: HistoryPart, events: &[Event]);
    /// Reports a removal that needs a tombstone. The histories of `with_history` stay in the store.
    fn removed(&mut self, queue: &Definition, reason: &RemovalReason, seqs: SeqSet, with_history: SeqSet);
    /// Reports that the message's history has moved with it to another queue.
    fn history_moved(&mut self, position: Position);
    /// Reports that many messages were removed at once. The definition records that, so their locations can be freed
    /// later.
    fn discarded(&mut self, locations: Discarded);
    fn definition_changed(&mut self, queue: QueueId);
    /// Reports that the queue's newest message was removed, so its messages no longer show which numbers it has used.
    fn newest_removed(&mut self, queue: QueueId, next_seq: Seq);
    fn deduplication_added(&mut self, id: DeduplicationEntry);
    /// Puts the message into the outbox, for a move to another queue.
    fn move_begun(&mut self, position: Position) -> OutboxSeq;
}

/// Says how a new message will be read, which the store can use to choose its neighbours.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReadOrder {
    /// It will be read soon, or together with the messages around it.
    AsSent,
    /// It waits in a deep FIFO queue with many groups, and so will be read apart from the messages around it.
    Scattered,
}

pub type Discarded = Box<dyn Iterator<Item = Location> + Send + Sync>;

/// The location of a message's content in the store. It means nothing to the queue.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub pack: u64,
    pub offset: u16,
    pub length: u32,
}

/// All that a queue knows of a message, apart from its content.
#[derive(Clone, Copy, Debug)]
pub struct Stored<'a> {
    pub seq: Seq,
    pub location: Location,
    pub enqueued_at: Timestamp,
    pub delay_secs: u16,
    pub has_history: bool,
    pub group: Option<&'a str>,
    pub delivery: Option<&'a Delivery>,
    pub pending_move: Option<&'a PendingMove>,
}

/// The receives of a message that has had any. It is stored field by field, so a change here is a change of format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub count: u32,
    /// This many of `count` were in earlier queues, of simulated copies, or cut off. They don't count toward `maxReceiveCount`.
    pub inherited: u32,
    /// The time at which the message came here as a dead letter, or else 0.
    pub moved_at: Timestamp,
    /// The time of the first receive. It is by the wall clock, since it is only shown.
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    pub timeout_secs: u16,
    pub hidden_until: Timestamp,
    pub attempt: Option<Box<Attempt>>,
    pub report: Report,
    pub cause: Option<Cause>,
}

/// What is known of how the last receive has ended. It is stored by its number, and format 1 has the first two as a `bool`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Report {
    /// If the message returns, its consumer has let it.
    #[default]
    Missing,
    /// The history says why it failed.
    Recorded,
    /// The server's own consumer has the message, and reports every failure. So if it returns without a report, the server
    /// has cut the attempt off.
    Awaited,
    /// The same, and the receive before this one was taken to be cut off. Its report may yet come.
    AwaitedAgain,
}

impl Report {
    pub fn is_awaited(self) -> bool {
        matches!(self, Self::Awaited | Self::AwaitedAgain)
    }
}

impl Delivery {
    /// Returns the number of receives that count in this queue.
    pub fn tries(&self) -> u32 {
        self.count - self.inherited
    }

    /// Returns the attempts that are spent, should the message return now.
    pub fn spent(&self) -> u32 {
        self.tries().saturating_sub(self.report.is_awaited().into())
    }

    /// Tells whether the message has failed three times. In a standard queue it then returns at the back, so that it
    /// can't block the rest, and it no longer counts as the oldest message.
    pub fn is_poison(&self) -> bool {
        self.spent() >= 3
    }
}

/// The `ReceiveRequestAttemptId` that took a message, the message's index in that reply, and the reply's size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub id: String,
    pub index: u8,
    pub size: u8,
}
