//! The deduplication ids that a FIFO queue has seen in the last five minutes.

use std::collections::VecDeque;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{Position, Seq, Timestamp};

type Fingerprint = [u8; 16];

/// One id, in the form in which it is stored.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Remembered {
    pub first: Position,
    pub until: Timestamp,
    pub(super) fingerprint: Fingerprint,
}

#[derive(Default)]
pub struct Window {
    firsts: HashMap<Fingerprint, Seq>,
    /// Oldest first.
    ends: VecDeque<(Timestamp, Fingerprint)>,
}

impl Window {
    pub fn first_with(&self, fingerprint: &Fingerprint) -> Option<Seq> {
        self.firsts.get(fingerprint).copied()
    }

    pub fn remember(&mut self, id: Remembered) {
        self.firsts.insert(id.fingerprint, id.first.seq);
        self.ends.push_back((id.until, id.fingerprint));
    }

    pub fn forget_until(&mut self, now: Timestamp) {
        while let Some((_, fingerprint)) = self.ends.pop_front_if(|(until, _)| *until <= now) {
            self.firsts.remove(&fingerprint);
            if self.ends.is_empty() {
                *self = Self::default();
            }
        }
    }

    /// When all of it can be forgotten.
    pub fn end(&self) -> Option<Timestamp> {
        self.ends.back().map(|&(until, _)| until)
    }
}
