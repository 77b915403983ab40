//! API keys, and the usage plans that let them call a stage.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::definitions::{
    Item, Kind,
    json::{entries, text},
    root_of,
};

/// A bucket of `burst` tokens gains `per_second` each second, and a request takes one.
#[derive(Clone, Copy)]
pub struct Rate {
    pub per_second: f64,
    pub burst: f64,
}

#[derive(Clone, Copy)]
pub enum Period {
    Day,
    Week,
    Month,
}

/// What one key may do on one stage.
pub struct Plan {
    pub key_id: String,
    /// This tells the key's use of the plan from any other.
    pub counter: String,
    pub rate: Option<Rate>,
    /// The keys are like `/orders/GET`.
    pub method_rates: HashMap<String, Rate>,
    pub quota: Option<(u64, Period)>,
}

/// A plan is found by a digest of the region, the API, the stage and the key's value.
pub struct Keys(HashMap<[u8; 32], Plan>);

impl Rate {
    /// A limit that is missing or negative does not count.
    pub(super) fn new(per_second: &Value, burst: &Value) -> Option<Self> {
        let [per_second, burst] = [per_second, burst].map(|it| it.as_f64().filter(|it| *it >= 0.0));
        let per_second = per_second.or(burst)?;
        Some(Self { per_second, burst: burst.unwrap_or(per_second.ceil()) })
    }

    fn of_plan(limits: &Value) -> Option<Self> {
        Self::new(&limits["rateLimit"], &limits["burstLimit"])
    }
}

fn digest(names: [&str; 4]) -> [u8; 32] {
    Sha256::digest(names.join("\n")).into()
}

impl Keys {
    /// Takes all items under `/apikeys` and `/usageplans`.
    pub(super) fn new(items: &[Arc<Item>]) -> Self {
        let by_path = HashMap::<_, _>::from_iter(items.iter().map(|item| (&*item.path, item)));
        let mut plans = HashMap::new();
        for member in items.iter().filter(|item| item.kind() == Kind::UsagePlanKey) {
            let key = by_path.get(&*format!("/apikeys/{}", member.id())).filter(|key| key.is_on("enabled"));
            let Some((key, plan)) = key.zip(by_path.get(root_of(&member.path))) else { continue };
            let period = match text(&plan.members["quota"]["period"]) {
                "WEEK" => Period::Week,
                "MONTH" => Period::Month,
                _ => Period::Day,
            };
            for stage in template::as_list(&plan.members["apiStages"]) {
                let method_rates =
                    entries(&stage["throttle"]).filter_map(|(method, it)| Some((method.into(), Rate::of_plan(it)?)));
                let own = Plan {
                    key_id: key.id().into(),
                    counter: member.path.clone(),
                    rate: Rate::of_plan(&plan.members["throttle"]),
                    method_rates: method_rates.collect(),
                    quota: plan.members["quota"]["limit"].as_u64().map(|limit| (limit, period)),
                };
                plans.insert(
                    digest([&plan.region, text(&stage["apiId"]), text(&stage["stage"]), key.text("value")]),
                    own,
                );
            }
        }
        Self(plans)
    }

    pub fn plan(&self, stage: &super::Stage, key: &str) -> Option<&Plan> {
        self.0.get(&digest([&stage.region, &stage.api_id, &stage.name, key]))
    }
}
