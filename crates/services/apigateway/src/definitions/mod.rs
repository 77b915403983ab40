//! AWS addresses all that an API is made of as a tree, and each item here is stored under its path in that, with the JSON
//! of its wire format. Nothing here does I/O.
//!
//! - `kind`: the kinds of item, and what each may have.
//! - `item`: an item as it is stored.
//! - `tree`: a working copy of many items, and the rules between them.
//! - `deployments`: the copies of an API's items that its stages serve.
//! - `openapi`: the items that an OpenAPI document stands for.
//! - `json`: reading and writing JSON of any form.

mod deployments;
mod item;
pub mod json;
mod kind;
pub mod openapi;
mod tree;

pub use item::{Item, derived_id, new_id, root_of};
pub use kind::Kind;
pub use tree::{Parts, Tree, quick_parts};
