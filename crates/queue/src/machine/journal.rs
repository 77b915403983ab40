//! What passes between a queue and whoever stores it.

use serde::{Deserialize, Serialize};

use super::{Departure, Remembered, Ticket};
use crate::{Keys, Message, Position, QueueId, Seq, Timestamp};

pub struct Context<'a> {
    /// Never earlier than in the call before, nor than anything that was restored.
    pub now: Timestamp,
    pub keys: &'a Keys,
    pub journal: &'a mut dyn Journal,
}

/// Takes a queue's effects. Changes that only the passing of time brings, such as a timeout's end, are not effects.
pub trait Journal {
    /// Keeps the message's content, which never changes.
    fn added(&mut self, position: Position, message: &Message) -> Place;
    /// [`Queue::stored`](super::Queue::stored) has a new answer for the message at `place`.
    fn changed(&mut self, place: Place);
    fn removed(&mut self, place: Place);
    /// Many were removed at once. The definition says so, and their places can be freed at leisure.
    fn discarded(&mut self, places: Discarded);
    fn defined(&mut self, queue: QueueId);
    fn remembered(&mut self, id: Remembered);
    /// Lines the message up for a move to another queue.
    fn departing(&mut self, position: Position) -> Ticket;
}

pub type Discarded = Box<dyn Iterator<Item = Place> + Send + Sync>;

/// Where a message's content is kept. It means nothing to the queue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub pack: u64,
    pub offset: u32,
    pub length: u32,
}

/// All that a queue knows of a message, apart from its content.
#[derive(Clone, Debug)]
pub struct Stored<'a> {
    pub seq: Seq,
    pub place: Place,
    pub enqueued_at: Timestamp,
    pub delay_secs: u16,
    pub group: Option<&'a str>,
    pub delivery: Option<Delivery>,
    pub departure: Option<Departure>,
}

/// The receives of a message that has had any. Stored field by field: a change here is a change of format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Delivery {
    pub count: u32,
    /// How many of `count` were in earlier queues. They don't count toward this queue's `maxReceiveCount`.
    pub inherited: u32,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    pub hidden_until: Timestamp,
    pub attempt: Option<Box<Attempt>>,
}

/// The `ReceiveRequestAttemptId` that took a message, and the message's spot in that reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub id: String,
    pub index: u8,
    pub size: u8,
}
