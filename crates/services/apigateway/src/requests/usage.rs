//! Counts requests against rates and quotas. The counts are in memory, so a start of the server begins them anew.

use std::collections::HashMap;

use base::Timestamp;
use parking_lot::Mutex;

use crate::routes::{Period, Rate};

const DAY_SECS: u64 = 24 * 60 * 60;

#[derive(Default)]
pub struct Usage {
    /// Each bucket has its tokens, and the time at which it had them.
    buckets: Mutex<HashMap<String, (f64, Timestamp)>>,
    /// Each quota has the number of its period, and its requests in that.
    quotas: Mutex<HashMap<String, (String, u64)>>,
}

impl Usage {
    /// Tells whether the bucket had a token.
    pub fn take_token(&self, bucket: String, rate: Rate, now: Timestamp) -> bool {
        let mut buckets = self.buckets.lock();
        let (tokens, at) = buckets.entry(bucket).or_insert((rate.burst, now));
        *tokens = (*tokens + now.since(*at).as_secs_f64() * rate.per_second).min(rate.burst);
        *at = now;
        let has_one = *tokens >= 1.0;
        *tokens -= f64::from(u8::from(has_one));
        has_one
    }

    /// Tells whether the quota had room. A period starts at midnight in UTC, and a week on Sunday.
    pub fn take_from_quota(&self, quota: &str, (limit, period): (u64, Period), now: Timestamp) -> bool {
        let current = match period {
            Period::Day => (now.secs() / DAY_SECS).to_string(),
            // The first day of 1970 was a Thursday.
            Period::Week => ((now.secs() / DAY_SECS + 4) / 7).to_string(),
            Period::Month => now.calendar().strftime("%Y-%m").to_string(),
        };
        let mut quotas = self.quotas.lock();
        let (counted, count) = quotas.entry(quota.into()).or_default();
        if *counted != current {
            (*counted, *count) = (current, 0);
        }
        *count += 1;
        *count <= limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_gives_its_burst_and_then_its_rate() {
        let (usage, rate) = (Usage::default(), Rate { per_second: 2.0, burst: 2.0 });
        let taken = [0, 0, 0, 499, 500, 500, 60_000, 60_000, 60_000]
            .map(|ms| usage.take_token("a".into(), rate, Timestamp(ms)));
        assert_eq!(taken, [true, true, false, false, true, false, true, true, false]);
    }

    #[test]
    fn a_weekly_quota_begins_anew_on_sunday() {
        let usage = Usage::default();
        let taken =
            [0, 2, 3, 9, 10].map(|day| usage.take_from_quota("a", (1, Period::Week), Timestamp(day * DAY_SECS * 1000)));
        assert_eq!(taken, [true, false, true, false, true]);
    }
}
