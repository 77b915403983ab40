//! The values that every other crate speaks in. Nothing here does I/O, or has the rules of a particular service.

mod addresses;
mod arn;
pub mod checks;
mod error;
mod function_name;
mod name;
mod paging;
mod scanner;
mod sensitive;
mod statistics;
mod tags;
mod text;
mod time;
mod timeline;

pub use addresses::{is_link_local_or_metadata, unwrapped_address};
pub use arn::{Account, Arn, described, is_region, root_arn};
pub use error::{Denied, Error, Quoted, Result, Violation};
pub use function_name::{FunctionName, LATEST, NameParts, is_aws_region};
pub use name::Name;
pub use paging::{Page, key_in_token, page};
pub use scanner::Scanner;
pub use sensitive::Sensitive;
pub use statistics::{Counter, Histogram, Reading, StatisticSet};
pub use tags::{MAX_TAG_KEY_CHARS, MAX_TAG_VALUE_CHARS, MAX_TAGS, Tag, TagChange, Tags, tagged};
pub use text::{counted, grouped, is_forbidden, name_of, rsplit, sendable, split};
pub use time::{Timestamp, brief, span};
pub use timeline::Timeline;
