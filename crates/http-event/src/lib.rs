//! Translates between HTTP and a function, with no I/O.
//!
//! - `request`: a request as an event, in each of AWS's formats.
//! - `response`: a function's result as a response.
//! - `cors`: the answers to a browser's questions about other origins.

mod cors;
mod request;
mod response;

pub use cors::Cors;
pub use request::Request;
pub use response::{Response, add_header, from_result_v1, from_result_v2};
