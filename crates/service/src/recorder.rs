//! Services report what happens as metrics. They are gathered here until CloudWatch takes its next sample.

use std::borrow::Cow;

use base::{StatisticSet, Timestamp};
use foldhash::HashMap;
use parking_lot::Mutex;

/// This bounds the memory between two samples, since a log line can name any metric.
const MAX_CUSTOM_POINTS: usize = 50_000;

/// What a set of metrics is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scope {
    pub region: String,
    pub namespace: Cow<'static, str>,
    pub dimensions: Vec<(Cow<'static, str>, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Measure {
    pub metric: Cow<'static, str>,
    pub unit: Cow<'static, str>,
    /// A custom metric's point has a time of its own. Any other has that of its sample.
    pub at: Option<Timestamp>,
}

pub type Recorded = HashMap<Scope, HashMap<Measure, StatisticSet>>;

#[derive(Default)]
pub struct Recorder(Mutex<Gathered>);

#[derive(Default)]
struct Gathered {
    recorded: Recorded,
    custom_points: usize,
    left_out: usize,
}

impl Scope {
    pub fn new(region: &str, namespace: &'static str, dimension: Option<(&'static str, &str)>) -> Self {
        let dimensions = Vec::from_iter(dimension.map(|(name, value)| (name.into(), value.into())));
        Self { region: region.into(), namespace: namespace.into(), dimensions }
    }
}

impl Recorder {
    /// Adds so many values of 1 to each metric.
    pub fn count(&self, scope: &Scope, counts: &[(&'static str, usize)]) {
        for &(metric, count) in counts.iter().filter(|(_, count)| *count > 0) {
            self.add(scope, metric, "Count", StatisticSet::of(1.0, count as f64));
        }
    }

    pub fn add(&self, scope: &Scope, metric: &'static str, unit: &'static str, values: StatisticSet) {
        let measure = Measure { metric: metric.into(), unit: unit.into(), at: None };
        self.0.lock().add(scope, measure, values);
    }

    /// Adds one value to each metric, which comes with its unit.
    pub fn add_values(&self, scope: &Scope, values: &[(&'static str, &'static str, f64)]) {
        let recorded = &mut self.0.lock().recorded;
        let measures = match recorded.get_mut(scope) {
            Some(measures) => measures,
            None => recorded.entry(scope.clone()).or_default(),
        };
        for &(metric, unit, value) in values {
            let measure = Measure { metric: metric.into(), unit: unit.into(), at: None };
            measures.entry(measure).or_default().merge(StatisticSet::of(value, 1.0));
        }
    }

    pub fn add_custom(&self, scope: &Scope, measure: Measure, values: StatisticSet) {
        let mut gathered = self.0.lock();
        let is_new = gathered.recorded.get(scope).is_none_or(|measures| !measures.contains_key(&measure));
        if is_new && gathered.custom_points == MAX_CUSTOM_POINTS {
            gathered.left_out += 1;
        } else {
            gathered.custom_points += usize::from(is_new);
            gathered.add(scope, measure, values);
        }
    }

    /// Returns what was recorded since the last call, and how many custom points found no room.
    pub fn take(&self) -> (Recorded, usize) {
        let Gathered { recorded, left_out, .. } = std::mem::take(&mut *self.0.lock());
        (recorded, left_out)
    }
}

impl Gathered {
    fn add(&mut self, scope: &Scope, measure: Measure, values: StatisticSet) {
        match self.recorded.get_mut(scope) {
            Some(measures) => measures.entry(measure).or_default().merge(values),
            None => drop(self.recorded.insert(scope.clone(), HashMap::from_iter([(measure, values)]))),
        }
    }
}
