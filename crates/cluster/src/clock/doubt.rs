//! When to believe a wall clock that has jumped far ahead. Following it expires messages, and can't be undone.

use std::time::Duration;

use queue::{Timestamp, brief};

/// From this jump on, clients' signatures are refused as well.
pub const LARGE: Duration = Duration::from_secs(15 * 60);
/// Time for NTP or an operator to set it back. Sends wait for as long if the jump was right.
const MUST_LAST: Duration = Duration::from_secs(10 * 60);
/// The time is read more often than this, so a longer silence means that the jump was taken back.
const SILENCE: Duration = Duration::from_secs(60);
/// 2026. A clock before it had not been set yet.
const EARLIEST: Timestamp = Timestamp(1_767_225_600_000);

pub struct Doubt {
    /// By our own clock, when the jump was first and last seen.
    seen: Option<(Timestamp, Timestamp)>,
    /// How much of the machine's sleep has been accounted for.
    slept: Duration,
}

impl Doubt {
    pub fn new() -> Self {
        Self { seen: None, slept: time_asleep() }
    }

    pub fn is_over(&mut self, own: Timestamp, wall: Timestamp) -> bool {
        let (jump, slept) = (wall.since(own), time_asleep());
        if own < EARLIEST || jump < slept.saturating_sub(self.slept) + LARGE {
            *self = Self { seen: None, slept };
            return true;
        }
        let first = self.seen.filter(|&(_, last)| own.since(last) < SILENCE).map(|(first, _)| first);
        let first = first.unwrap_or_else(|| {
            let (jump, wait) = (brief(jump), brief(MUST_LAST));
            tracing::error!(
                "the system's clock has jumped {jump} ahead, so sends are refused. yukue follows it in {wait}, \
                 or at a restart, and messages then expire. If the new time is wrong, set it back before that"
            );
            own
        });
        self.seen = Some((first, own));
        own.since(first) >= MUST_LAST
    }
}

#[cfg(target_os = "linux")]
fn time_asleep() -> Duration {
    use rustix::time::{ClockId, clock_gettime};
    let [awake, all] = [ClockId::Monotonic, ClockId::Boottime].map(clock_gettime);
    Duration::try_from(all - awake).unwrap_or_default()
}

#[cfg(not(target_os = "linux"))]
fn time_asleep() -> Duration {
    Duration::ZERO
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads a clock that is a year ahead at these seconds, and returns the first at which it is believed.
    fn believed_at(start: Timestamp, seconds: impl IntoIterator<Item = u64>) -> Option<u64> {
        let (mut doubt, at) = (Doubt::new(), |second| start + Duration::from_secs(second));
        seconds.into_iter().find(|&second| doubt.is_over(at(second), at(second + 365 * 86_400)))
    }

    #[test]
    fn a_jump_is_believed_once_it_has_lasted_without_a_break() {
        assert_eq!(believed_at(EARLIEST, (0..5000).step_by(10)), Some(600));
        assert_eq!(believed_at(EARLIEST, (0..500).chain(2000..5000).step_by(10)), Some(2600));
    }

    #[test]
    fn a_clock_that_is_set_for_the_first_time_is_believed_at_once() {
        assert_eq!(believed_at(Timestamp(0), 0..10), Some(0));
    }
}
