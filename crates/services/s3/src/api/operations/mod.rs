//! One function for each operation.

mod access;
mod buckets;
mod copies;
mod lifecycle;
mod listing;
mod notifications;
mod objects;
mod settings;
mod tagging;
mod uploads;

pub use {
    access::*, buckets::*, copies::*, lifecycle::*, listing::*, notifications::*, objects::*, settings::*, tagging::*,
    uploads::*,
};
