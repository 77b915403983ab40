//! What is stored of a pipe, and its rules. Nothing here does I/O.
//!
//! - `pipe`: the stored form.
//! - `plan`: its settings, checked and ready to run.
//! - `event`: one event on its way, with input templates and dynamic parameters.
//! - `target`: what each kind of target is sent.

mod event;
mod pipe;
mod plan;
mod source;
mod target;

pub use event::{Event, Variables};
pub use pipe::Pipe;
pub use plan::Plan;
pub use source::{Source, Stream};
pub use target::Target;
