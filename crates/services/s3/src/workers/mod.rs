//! The background tasks.

mod cleanup;
mod leftovers;
