//! Log groups, metric filters and resource policies in templates.

mod filters;
mod groups;
mod policies;

use service::resource::{Kind, Phase, Resources};

pub const RESOURCES: Resources = Resources {
    types: &[
        ("AWS::Logs::LogGroup", groups::group),
        ("AWS::Logs::MetricFilter", filters::filter),
        ("AWS::Logs::ResourcePolicy", policies::resource_policy),
    ],
    kinds: &[
        Kind::of::<groups::LogGroup>("LogGroup", Phase::Functions),
        Kind::of::<filters::Filter>("MetricFilter", Phase::Functions),
        Kind::of::<policies::LogsPolicy>("Logs::ResourcePolicy", Phase::ResourcePolicies),
    ],
};
