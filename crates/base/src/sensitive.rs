use std::fmt;

use serde::{Deserialize, Serialize};

/// A value that must not be shown, such as a secret's. It has no `Display`, and its `Debug` leaves it out.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Sensitive<T = String>(pub T);

impl<T> fmt::Debug for Sensitive<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("(hidden)")
    }
}
