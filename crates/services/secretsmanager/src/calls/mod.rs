//! The calls on secrets. Each authorizes its caller.

mod deletion;
mod reading;
mod secrets;

pub use reading::Reading;
