//! One function for each operation.

mod access;
mod buckets;
mod copies;
mod lifecycle;
mod listing;
mod objects;
mod settings;
mod tagging;
mod uploads;

pub use {access::*, buckets::*, copies::*, lifecycle::*, listing::*, objects::*, settings::*, tagging::*, uploads::*};
