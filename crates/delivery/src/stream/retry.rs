//! Decides what follows an attempt that has failed. It has no I/O, and no clock.

use std::time::Duration;

use super::{Condition, Settings};

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// A batch that fails is given up this long before its stream drops it, since the records behind it would soon be lost too.
const RETENTION_MARGIN: Duration = Duration::from_secs(60 * 60);

/// Returns the wait after so many failures in a row.
pub fn wait_after(failures: u32) -> Duration {
    FIRST_WAIT.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST_WAIT)
}

pub fn is_expiring(age: Duration, retention: Duration) -> bool {
    age + RETENTION_MARGIN > retention
}

pub struct Failed {
    /// This many records are left, from the first that has failed.
    pub records: usize,
    /// Some records before those have succeeded.
    pub has_advanced: bool,
    /// This many attempts have been counted before this one.
    pub counted: u32,
    /// This is the age of the first record that is left.
    pub age: Duration,
    pub retention: Duration,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    /// The records are tried again at once, and the attempt is not counted. The first batch has this many of them.
    Split(usize),
    Retry(Duration),
    GiveUp(Condition),
}

impl Failed {
    pub fn next(&self, settings: &Settings) -> Next {
        match self.records {
            2.. if settings.bisects && self.has_advanced => Next::Split(self.records),
            2.. if settings.bisects => Next::Split(self.records.div_ceil(2)),
            _ if settings.max_retries.is_some_and(|most| self.counted >= most) => {
                Next::GiveUp(Condition::RetryAttemptsExhausted)
            }
            _ if is_expiring(self.age, self.retention) => Next::GiveUp(Condition::RecordAgeExceeded),
            _ => Next::Retry(wait_after(self.counted.saturating_add(1))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 60 * 60);
    const FIVE: Failed = Failed { records: 5, has_advanced: false, counted: 0, age: Duration::ZERO, retention: DAY };

    #[test]
    fn a_split_needs_no_retry_and_only_a_single_record_is_then_given_up() {
        let settings = Settings { bisects: true, max_retries: Some(0), ..Settings::default() };
        assert_eq!(FIVE.next(&settings), Next::Split(3));
        assert_eq!(Failed { has_advanced: true, ..FIVE }.next(&settings), Next::Split(5));
        assert_eq!(Failed { records: 1, ..FIVE }.next(&settings), Next::GiveUp(Condition::RetryAttemptsExhausted));
    }

    #[test]
    fn without_limits_a_batch_is_retried_until_shortly_before_its_stream_drops_it() {
        let next = |age| Failed { counted: u32::MAX, age, ..FIVE }.next(&Settings::default());
        assert_eq!(next(DAY - RETENTION_MARGIN), Next::Retry(LONGEST_WAIT));
        assert_eq!(next(DAY - RETENTION_MARGIN / 2), Next::GiveUp(Condition::RecordAgeExceeded));
    }
}
