//! One function for each operation, and what several of them share.

mod api_destinations;
mod buses;
mod connections;
mod rules;
mod tags;

use base::{Error, Name, Result};
use service::Call;

use crate::definitions::Bus;
pub use api_destinations::*;
pub use buses::*;
pub use connections::*;
pub use rules::*;
pub use tags::*;

/// Takes a bus's name or its ARN.
fn bus_in(call: &Call, bus: &Option<String>) -> Result<Name> {
    bus.iter().try_for_each(|bus| check_region(call, bus))?;
    Bus::named(bus.as_deref(), call.region, &call.services.node.account)
}

fn check_region(call: &Call, arn: &str) -> Result<()> {
    call.other_region_in(arn).map_or(Ok(()), |_| Err(Error::invalid("Cross-region api call is not allowed.")))
}

fn has_prefix(name: &Name, prefix: &Option<String>) -> bool {
    name.name.starts_with(prefix.as_deref().unwrap_or_default())
}
