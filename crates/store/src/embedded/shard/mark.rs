//! How far a shard's log is known to reach, kept outside it. A log that has lost its end looks like a shorter one.
//!
//! It is written after each commit's sync, and never synced itself. So it is never ahead, it is exact after a stop or a
//! kill, and after a power cut it may be behind or unreadable, which only tells less.

use std::{fs::File, os::unix::fs::FileExt};

use super::log::Salt;

pub struct Mark(pub File);

impl Mark {
    pub fn set(&self, salt: Salt, end: u64) {
        let _ = self.0.write_all_at(encoded(salt, end).as_flattened(), 0);
    }

    /// So many bytes of the log with this salt were synced, at least.
    pub fn of(&self, salt: Salt) -> u64 {
        let mut stored = [[0; 8]; 3];
        let is_read = self.0.read_exact_at(stored.as_flattened_mut(), 0).is_ok();
        let end = u64::from_le_bytes(stored[1]);
        if is_read && stored == encoded(salt, end) { end } else { 0 }
    }
}

fn encoded(salt: Salt, end: u64) -> [[u8; 8]; 3] {
    let checksum = crc32fast::hash(&end.to_le_bytes());
    [salt, end.to_le_bytes(), u64::from(checksum).to_le_bytes()]
}
