//! Message ids and receipt handles. Both are computed from where a message is, so neither needs an index.

use base64_simd::{AsOut, STANDARD};
use serde::{Deserialize, Serialize};
use siphasher::{sip::SipHasher13, sip128};
use uuid::Uuid;

use base::Timestamp;

/// A message's sequence number in its queue. It rises with each arrival, may have gaps, and is never used twice.
pub type Seq = u64;

/// Identifies a queue in the store. A queue that is deleted and created again gets a new id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QueueId(pub u64);

impl QueueId {
    const SHARD_BITS: u32 = 12;

    pub fn new(shard: u16, number: u64) -> Self {
        Self(number << Self::SHARD_BITS | u64::from(shard))
    }

    pub fn shard(self) -> u16 {
        (self.0 % (1 << Self::SHARD_BITS)) as u16
    }

    /// Returns how many queues its shard had created up to and including this one.
    pub fn number(self) -> u64 {
        self.0 >> Self::SHARD_BITS
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position {
    pub queue: QueueId,
    pub seq: Seq,
}

/// What makes events that are delivered without waiting in a queue of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EventSource {
    Topic,
    Schedule,
    Alarm,
    Bucket,
    Bus,
    Api,
    Stream,
}

/// The content of the id of a publish, a run, an alarm's action or an event. Nothing is stored for one that
/// succeeds, so its id is all that says where and when it began.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EventId {
    pub source: EventSource,
    /// This is [`Self::hash_of`] the source's ARN.
    pub source_hash: u64,
    /// This is in steady time.
    pub at: Timestamp,
    /// This tells apart the events of one millisecond. Only its low bits are kept.
    pub counter: u64,
}

impl EventId {
    /// An event's id is that of a position whose queue starts with these 16 bits, as no real one does.
    const MARK: u64 = 0xe7e7;
    const SOURCE_BITS: u32 = 3;
    const HASH_BITS: u32 = 42;
    const COUNTER_BITS: u32 = 17;

    pub fn hash_of(arn: &str) -> u64 {
        SipHasher13::new().hash(arn.as_bytes()) % (1 << Self::HASH_BITS)
    }

    fn position(self) -> Position {
        let marked_source = Self::MARK << Self::SOURCE_BITS | self.source as u64;
        let seq = (self.at.0 << Self::COUNTER_BITS) | (self.counter % (1 << Self::COUNTER_BITS));
        Position { queue: QueueId(marked_source << Self::HASH_BITS | self.source_hash), seq: seq & HALF }
    }

    fn in_position(Position { queue: QueueId(queue), seq }: Position) -> Option<Self> {
        let number = (queue >> Self::HASH_BITS).checked_sub(Self::MARK << Self::SOURCE_BITS)?;
        Some(Self {
            source: *[
                EventSource::Topic,
                EventSource::Schedule,
                EventSource::Alarm,
                EventSource::Bucket,
                EventSource::Bus,
                EventSource::Api,
                EventSource::Stream,
            ]
            .get(number as usize)?,
            source_hash: queue % (1 << Self::HASH_BITS),
            at: Timestamp(seq >> Self::COUNTER_BITS),
            counter: seq % (1 << Self::COUNTER_BITS),
        })
    }
}

/// The content of a receipt handle, which names one delivery of one message.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub position: Position,
    pub receive_count: u32,
    pub received_at: Timestamp,
    /// The visibility timeout that the message was received with.
    pub timeout_secs: u16,
}

/// The store's secret keys, one for each purpose.
#[derive(Clone)]
pub struct Keys {
    ids: SipHasher13,
    handles: sip128::SipHasher24,
    deduplication: sip128::SipHasher13,
}

/// A UUID has 122 free bits: two halves of 61.
const HALF: u64 = (1 << 61) - 1;
const ROUNDS: u64 = 4;

/// In base64 the first three bytes spell `AQEB`, as AWS's handles start. The other two are kept for a partition number.
const HANDLE_PREFIX: [u8; 5] = [1, 1, 1, 0, 0];
const SIGNED_BYTES: usize = HANDLE_PREFIX.len() + 8 + 8 + 4 + 2 + 8;
/// A signature of 13 bytes makes the length a multiple of three, so the handle needs no base64 padding.
const HANDLE_BYTES: usize = SIGNED_BYTES + 13;

impl Keys {
    pub fn new([ids, handles, deduplication]: [[u8; 16]; 3]) -> Self {
        Self {
            ids: SipHasher13::new_with_key(&ids),
            handles: sip128::SipHasher24::new_with_key(&handles),
            deduplication: sip128::SipHasher13::new_with_key(&deduplication),
        }
    }

    /// Returns the id of the message that was sent to this position. A Feistel network shuffles the position, so the id
    /// is unique, looks random, and can be reversed with the key.
    pub fn message_id(&self, first: Position) -> Uuid {
        let mut left = first.queue.0;
        let mut right = first.seq;
        for round in 0..ROUNDS {
            (left, right) = (right, left ^ self.mix(round, right));
        }
        let bits = u128::from(left) << 61 | u128::from(right);
        let high = bits >> 74;
        let middle = bits >> 62 & 0xfff;
        let low = bits & ((1 << 62) - 1);
        Uuid::from_u128(high << 80 | 4 << 76 | middle << 64 | 2 << 62 | low)
    }

    /// Reverses [`Self::message_id`]. An id from another store gives a position where no message has been.
    pub fn first_position(&self, id: Uuid) -> Option<Position> {
        let all = id.as_u128();
        let bits = (all >> 80) << 74 | (all >> 64 & 0xfff) << 62 | all & ((1 << 62) - 1);
        let mut left = (bits >> 61) as u64;
        let mut right = bits as u64 & HALF;
        for round in (0..ROUNDS).rev() {
            (left, right) = (right ^ self.mix(round, left), left);
        }
        Some(Position { queue: QueueId(left), seq: right }).filter(|&position| self.message_id(position) == id)
    }

    pub fn event_id(&self, event: EventId) -> Uuid {
        self.message_id(event.position())
    }

    /// Reverses [`Self::event_id`]. Returns `None` for the id of anything else.
    pub fn event(&self, id: Uuid) -> Option<EventId> {
        EventId::in_position(self.first_position(id)?)
    }

    fn mix(&self, round: u64, half: u64) -> u64 {
        self.ids.hash(&(round << 61 | half).to_le_bytes()) & HALF
    }

    pub fn handle(&self, receipt: Receipt) -> String {
        let (mut bytes, mut end) = ([0; SIGNED_BYTES + 16], 0);
        for field in [
            &HANDLE_PREFIX[..],
            &receipt.position.queue.0.to_be_bytes(),
            &receipt.position.seq.to_be_bytes(),
            &receipt.receive_count.to_be_bytes(),
            &receipt.timeout_secs.to_be_bytes(),
            &receipt.received_at.0.to_be_bytes(),
        ] {
            bytes[end..][..field.len()].copy_from_slice(field);
            end += field.len();
        }
        let (signed, signature) = bytes.split_at_mut(SIGNED_BYTES);
        signature.copy_from_slice(&self.signature(signed).to_le_bytes());
        STANDARD.encode_to_string(&bytes[..HANDLE_BYTES])
    }

    /// Decodes a handle. Returns `None` unless this store has signed it.
    pub fn receipt(&self, handle: &str) -> Option<Receipt> {
        let mut bytes = [0; SIGNED_BYTES + 16];
        let text = Some(handle.as_bytes()).filter(|text| text.len() == HANDLE_BYTES / 3 * 4)?;
        STANDARD.decode(text, bytes[..].as_out()).ok().filter(|decoded| decoded.len() == HANDLE_BYTES)?;
        let (signed, signature) = bytes.split_last_chunk()?;
        if u128::from_le_bytes(*signature) != self.signature(signed) {
            return None;
        }
        let (queue, rest) = signed[HANDLE_PREFIX.len()..].split_first_chunk()?;
        let (seq, rest) = rest.split_first_chunk()?;
        let (count, rest) = rest.split_first_chunk()?;
        let (timeout, received_at) = rest.split_first_chunk()?;
        Some(Receipt {
            position: Position { queue: QueueId(u64::from_be_bytes(*queue)), seq: u64::from_be_bytes(*seq) },
            receive_count: u32::from_be_bytes(*count),
            timeout_secs: u16::from_be_bytes(*timeout),
            received_at: Timestamp(u64::from_be_bytes(*received_at.first_chunk()?)),
        })
    }

    fn signature(&self, signed: &[u8]) -> u128 {
        self.handles.hash(signed).as_u128() >> 24
    }

    /// Hashes a deduplication id, together with `group` if the id counts only within that. A space can separate the
    /// two, since neither may contain one.
    pub(crate) fn fingerprint(&self, group: Option<&str>, id: &str) -> [u8; 16] {
        use sip128::Hasher128;
        use std::hash::Hasher;
        let mut hasher = self.deduplication;
        [group.unwrap_or_default(), " ", id].iter().for_each(|part| hasher.write(part.as_bytes()));
        hasher.finish128().as_bytes()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn keys(seed: u8) -> Keys {
        Keys::new([[seed; 16]; 3])
    }

    fn position(seq: Seq) -> Position {
        Position { queue: QueueId::new(3, 7), seq }
    }

    #[test]
    fn ids_are_distinct_random_uuids() {
        let ids: HashSet<Uuid> = (0..10_000).map(|seq| keys(1).message_id(position(seq))).collect();
        assert_eq!(ids.len(), 10_000);
        assert!(ids.iter().all(|id| id.get_version_num() == 4 && id.get_variant() == uuid::Variant::RFC4122));
        assert_eq!(keys(1).first_position(keys(1).message_id(position(1 << 40))), Some(position(1 << 40)));
        assert!(!ids.contains(&keys(2).message_id(position(0))));
    }

    #[test]
    fn the_id_of_an_event_says_where_and_when_it_began() {
        let source_hash = EventId::hash_of("arn:aws:sns:r:000000000000:news");
        let event = EventId { source: EventSource::Alarm, source_hash, at: Timestamp(9_000_000_000_000), counter: 77 };
        assert_eq!(keys(1).event(keys(1).event_id(event)), Some(event));
        assert_eq!(keys(1).event(keys(1).message_id(position(7))), None);
        assert_eq!(keys(2).event(keys(1).event_id(event)), None);
    }

    #[test]
    fn a_handle_reads_back_only_unaltered_and_under_its_own_key() {
        let receipt = Receipt {
            position: position(9),
            receive_count: 2,
            timeout_secs: 30,
            received_at: Timestamp(1_800_000_000_000),
        };
        let handle = keys(1).handle(receipt);
        assert_eq!(keys(1).receipt(&handle), Some(receipt));
        assert_eq!(keys(2).receipt(&handle), None);
        for at in 0..handle.len() {
            let mut altered = handle.clone();
            altered.replace_range(at..=at, if &handle[at..=at] == "A" { "B" } else { "A" });
            assert_eq!(keys(1).receipt(&altered), None);
            assert_eq!(keys(1).receipt(&handle[..at]), None);
        }
    }
}
