//! The service's resources in templates. A stack stores their settings as the template has them.

mod api_destinations;
mod buses;
pub mod rules;
mod schedules;

use std::sync::Arc;

use aws_protocol::Shaped;
use base::{Name, Result};
use serde_json::Value;
use service::resource::{Deploy, Kind, Phase, Resources};

use crate::{
    EventBridge,
    definitions::{Schedule, ScheduleId},
};

pub const RESOURCES: Resources = Resources {
    types: &[
        ("AWS::Events::ApiDestination", api_destinations::api_destination),
        ("AWS::Events::Connection", api_destinations::connection),
        ("AWS::Events::EventBus", buses::bus),
        ("AWS::Events::EventBusPolicy", buses::bus_policy),
        ("AWS::Events::Rule", rules::rule),
        ("AWS::Scheduler::Schedule", schedules::schedule),
        ("AWS::Scheduler::ScheduleGroup", schedules::group),
    ],
    kinds: &[
        Kind::of::<buses::EventBus>("EventBus", Phase::Storage),
        Kind::of::<api_destinations::Connection>("Connection", Phase::Storage),
        Kind::of::<api_destinations::ApiDestination>("ApiDestination", Phase::Storage),
        Kind::of::<buses::Statement>("EventBusPolicy", Phase::ResourcePolicies),
        Kind::of::<rules::Rule>("Rule", Phase::Timers),
        Kind::of::<schedules::Group>("ScheduleGroup", Phase::Timers),
        Kind::of::<schedules::Schedule>("Schedule", Phase::Timers),
    ],
};

const MAX_NAME_BYTES: usize = 64;

/// Returns a schedule or a rule as it is on the server.
fn current(deploy: &Deploy, id: &ScheduleId) -> Result<Arc<Schedule>> {
    deploy.get::<EventBridge>().schedule(&deploy.server, "scheduler:GetSchedule", id)
}

/// Reads and validates an input from a resource's settings and its name.
fn named_input<T: Shaped>(settings: &Value, name: &Name) -> Result<T> {
    let mut properties = settings.clone();
    properties["Name"] = name.name.as_str().into();
    aws_protocol::from_properties(&properties)
}
