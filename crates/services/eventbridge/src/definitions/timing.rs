//! When a schedule runs: `rate(…)`, `cron(…)` or `at(…)`.

use std::time::Duration;

use base::{Error, Result, Timestamp};
use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{
    civil::DateTime,
    tz::{AmbiguousOffset, TimeZone},
};
use serde::{Deserialize, Serialize};

use super::Kind;

/// This many are enough to pass a skipped or repeated hour minute by minute, or even a skipped day.
const MAX_CANDIDATES: usize = 2000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub expression: String,
    pub zone: String,
    /// Neither of the two dates applies to `at(…)`.
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
}

enum Expression {
    Rate(Duration),
    Cron(Box<Cron>),
    At(DateTime),
}

impl Timing {
    pub fn in_utc(expression: String) -> Self {
        Self { expression, zone: "UTC".into(), start: None, end: None }
    }

    /// A rule that has only a pattern has an empty expression, which never runs.
    pub fn is_set(&self) -> bool {
        !self.expression.is_empty()
    }

    pub(crate) fn check(&self, kind: Kind) -> Result<()> {
        if self.expression(kind).is_none() {
            return Err(match kind {
                Kind::Scheduler => Error::invalid(format!("Invalid Schedule Expression {}.", self.expression))
                    .with_hint("Write rate(5 minutes), cron(0 3 * * ? *) or at(2030-01-31T12:00:00)."),
                Kind::Rule => Error::invalid("Parameter ScheduleExpression is not valid.")
                    .with_hint("Write rate(1 minute), rate(5 minutes) or cron(0 3 * * ? *)."),
            });
        }
        TimeZone::get(&self.zone).map_err(|_| Error::invalid(format!("Invalid timezone {}.", self.zone)))?;
        match self.start.zip(self.end) {
            Some((start, end)) if start >= end => Err(Error::invalid("The StartDate must come before the EndDate.")),
            _ => Ok(()),
        }
    }

    fn expression(&self, kind: Kind) -> Option<Expression> {
        match self.expression.strip_suffix(')')?.split_once('(')? {
            ("rate", inner) => rate(inner, kind).map(Expression::Rate),
            ("cron", inner) => cron(inner).map(|cron| Expression::Cron(cron.into())),
            ("at", inner) if kind == Kind::Scheduler => {
                DateTime::strptime("%Y-%m-%dT%H:%M:%S", inner).ok().map(Expression::At)
            }
            _ => None,
        }
    }

    /// The Scheduler starts a rate at once. A rule gets its targets only after it is made, so it waits one interval.
    /// An `at(…)` in the past runs at once.
    pub(crate) fn first(&self, kind: Kind, now: Timestamp) -> Option<Timestamp> {
        let start = self.start.unwrap_or(now);
        match self.expression(kind)? {
            Expression::At(time) => timestamp(TimeZone::get(&self.zone).ok()?.to_timestamp(time).ok()?),
            Expression::Rate(_) if kind == Kind::Scheduler && start >= now => self.within_dates(start),
            _ => self.after(kind, start, now.max(Timestamp(start.0.saturating_sub(1)))),
        }
    }

    pub(crate) fn runs_once(&self) -> bool {
        matches!(self.expression(Kind::Scheduler), Some(Expression::At(_)))
    }

    /// Returns the first run after `now`, given one that was due.
    pub(crate) fn after(&self, kind: Kind, due: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let next = match self.expression(kind)? {
            Expression::At(_) => return None,
            Expression::Rate(every) => {
                let every = every.as_millis() as u64;
                Timestamp(due.0 + (now.0.saturating_sub(due.0) / every + 1) * every)
            }
            Expression::Cron(cron) => {
                let zone = TimeZone::get(&self.zone).ok()?;
                let local = zone.to_datetime(jiff::Timestamp::from_second(now.secs() as i64).ok()?);
                // A local time that is skipped doesn't run, and one that is repeated runs the first time.
                let instant = |time| {
                    let time = zone.to_ambiguous_timestamp(time);
                    let exists = !matches!(time.offset(), AmbiguousOffset::Gap { .. });
                    timestamp(time.earlier().ok().filter(|_| exists)?)
                };
                cron.iter_after(local).take(MAX_CANDIDATES).filter_map(instant).find(|&at| at > now)?
            }
        };
        self.within_dates(next)
    }

    fn within_dates(&self, at: Timestamp) -> Option<Timestamp> {
        self.end.is_none_or(|end| at <= end).then_some(at)
    }
}

fn timestamp(time: jiff::Timestamp) -> Option<Timestamp> {
    Some(Timestamp(time.as_millisecond().try_into().unwrap_or(0)))
}

fn rate(text: &str, kind: Kind) -> Option<Duration> {
    let (digits, unit) = text.split_once(' ').filter(|(digits, _)| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
    let count: u32 = digits.parse().ok().filter(|&count| count > 0)?;
    let minutes = match unit.strip_suffix('s').unwrap_or(unit) {
        _ if kind == Kind::Rule && unit.ends_with('s') == (count == 1) => return None,
        "minute" => 1,
        "hour" => 60,
        "day" => 24 * 60,
        _ => return None,
    };
    Some(Duration::from_secs(60 * minutes) * count)
}

/// Reads AWS's six fields: minute, hour, day of the month, month, day of the week (1 is Sunday) and year.
fn cron(text: &str) -> Option<Cron> {
    const MONTHS: [&str; 12] = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
    const DAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];
    let text = text.to_ascii_uppercase();
    let [minute, hour, day, month, weekday, year] = Vec::from_iter(text.split_whitespace())[..] else { return None };
    if (day == "?") == (weekday == "?") || [minute, hour, month, year].concat().contains('?') {
        return None;
    }
    let fields = [
        unwrapped(minute, 0, 59, &[]),
        unwrapped(hour, 0, 23, &[]),
        unwrapped(day, 1, 31, &[]),
        unwrapped(month, 1, 12, &MONTHS),
        unwrapped(if weekday == "L" { "7" } else { weekday }, 1, 7, &DAYS),
    ];
    let parser = CronParser::builder().seconds(Seconds::Required).year(Year::Required);
    parser.alternative_weekdays(true).sloppy_ranges(true).build().parse(&format!("0 {} {year}", fields.join(" "))).ok()
}

/// Rewrites each range that wraps around, such as `20-2` or `FRI-MON/2`, as a list, which is all that croner takes.
fn unwrapped(field: &str, least: usize, most: usize, names: &[&str]) -> String {
    let number = |text: &str| {
        let named = names.iter().position(|name| *name == text).map(|at| at + 1);
        named.or(text.parse().ok()).filter(|number| (least..=most).contains(number))
    };
    let listed = |item: &str| {
        let (range, step) = item.split_once('/').unwrap_or((item, "1"));
        let (from, to) =
            range.split_once('-').and_then(|(from, to)| number(from).zip(number(to))).filter(|(from, to)| from > to)?;
        let all = (from..=most).chain(least..=to).step_by(step.parse().ok().filter(|&step| step > 0)?);
        Some(Vec::from_iter(all.map(|number| number.to_string())).join(","))
    };
    Vec::from_iter(field.split(',').map(|item| listed(item).unwrap_or_else(|| item.into()))).join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Timestamp {
        timestamp(format!("{text}Z").parse().unwrap()).unwrap()
    }

    #[test]
    fn fuzzed_expressions_are_refused_or_run_forward() {
        let seeds =
            ["rate(5 minutes)", "cron(0/15 3,4-6 ? JAN-MAR 2#1 2030)", "cron(0 0 L * ? *)", "cron(0 9 15W * ? *)"];
        fuzz::text(&[&seeds[..], &["at(2030-01-31T12:00:00)"]].concat(), |text| {
            let (timing, kind) =
                (Timing { zone: "Europe/Berlin".into(), ..Timing::in_utc(text.into()) }, Kind::Scheduler);
            let is_accepted = timing.check(kind).is_ok();
            if let Some(first) = timing.first(kind, at("2027-01-01T00:00")) {
                assert!(timing.after(kind, first, first).is_none_or(|second| second > first));
            }
            is_accepted
        });
    }

    /// Returns the first three runs in UTC, to the minute.
    fn runs(expression: &str, zone: &str, from: &str) -> String {
        let timing = Timing { zone: zone.into(), ..Timing::in_utc(expression.into()) };
        timing.check(Kind::Scheduler).unwrap();
        let all = std::iter::successors(timing.first(Kind::Scheduler, at(from)), |&due| {
            timing.after(Kind::Scheduler, due, due)
        });
        Vec::from_iter(all.take(3).map(|run| run.calendar().strftime("%m-%d %H:%M").to_string())).join(", ")
    }

    #[test]
    fn cron_has_the_forms_that_aws_has() {
        // The runs are counted from a Friday.
        for (expression, expected) in [
            ("0/15 * * * ? *", "01-01 00:15, 01-01 00:30, 01-01 00:45"),
            ("0 9 ? * 2 *", "01-04 09:00, 01-11 09:00, 01-18 09:00"),
            ("0 9 ? * fri-mon *", "01-01 09:00, 01-02 09:00, 01-03 09:00"),
            ("0 23-1 * * ? *", "01-01 01:00, 01-01 23:00, 01-02 00:00"),
            ("0 0 L * ? *", "01-31 00:00, 02-28 00:00, 03-31 00:00"),
            ("0 0 ? * 6L *", "01-29 00:00, 02-26 00:00, 03-26 00:00"),
            ("0 0 ? * L *", "01-02 00:00, 01-09 00:00, 01-16 00:00"),
            ("0 0 ? * 3#2 *", "01-12 00:00, 02-09 00:00, 03-09 00:00"),
            ("0 0 3W * ? *", "01-04 00:00, 02-03 00:00, 03-03 00:00"),
            ("0 8-8 1-31/30 DEC ? 2027", "12-01 08:00, 12-31 08:00"),
            ("0 0 30 FEB ? *", ""),
        ] {
            assert_eq!(runs(&format!("cron({expression})"), "UTC", "2027-01-01T00:00:00.5"), expected, "{expression}");
        }
    }

    #[test]
    fn a_skipped_local_time_does_not_run_and_a_repeated_one_runs_once() {
        let zone = "America/New_York";
        assert_eq!(runs("cron(30 2 * * ? *)", zone, "2027-03-13T00:00"), "03-13 07:30, 03-15 06:30, 03-16 06:30");
        assert_eq!(runs("cron(30 1 * * ? *)", zone, "2027-11-07T00:00"), "11-07 05:30, 11-08 06:30, 11-09 06:30");
        assert_eq!(runs("cron(30 1 * * ? *)", zone, "2027-11-07T06:10"), "11-08 06:30, 11-09 06:30, 11-10 06:30");
        assert_eq!(runs("rate(1 day)", zone, "2027-03-13T12:00"), "03-13 12:00, 03-14 12:00, 03-15 12:00");
        assert_eq!(runs("at(2027-07-01T09:00:00)", "Asia/Tokyo", "2027-01-01T00:00"), "07-01 00:00");
    }

    #[test]
    fn after_a_long_outage_a_rate_keeps_its_phase_and_its_dates() {
        let timing = Timing { end: Some(at("2027-01-02T00:00")), ..Timing::in_utc("rate(5 minutes)".into()) };
        let after = |now| timing.after(Kind::Rule, at("2027-01-01T00:01"), at(now));
        assert_eq!((after("2027-01-01T07:03"), after("2027-01-01T23:58")), (Some(at("2027-01-01T07:06")), None));
        assert_eq!(timing.first(Kind::Rule, at("2027-01-01T00:01")), Some(at("2027-01-01T00:06")));
    }

    #[test]
    fn rules_are_stricter_than_the_scheduler() {
        let takes = |kind, text: &str| Timing::in_utc(text.into()).check(kind).is_ok();
        for text in ["rate(1 minutes)", "rate(2 hour)", "at(2027-01-01T00:00:00)"] {
            assert!(takes(Kind::Scheduler, text) && !takes(Kind::Rule, text), "{text}");
        }
        let never = [
            "rate(0 minutes)",
            "rate(10 seconds)",
            "rate(+2 days)",
            "rate( 2 days)",
            "Rate(2 days)",
            "cron(* * * * * *)",
            "cron(0 0 ? * ? *)",
            "cron(0 0 * * ?)",
            "cron(60 0 * * ? *)",
            "cron(0 0 ? * 8 *)",
            "",
        ];
        for text in never {
            assert!(!takes(Kind::Scheduler, text) && !takes(Kind::Rule, text), "{text}");
        }
    }
}
