//! The one dynamic form that every input and output passes through. The codecs deal only in documents, so they are
//! compiled once, and all that is compiled for each generated type is its conversion.

use std::{borrow::Cow, collections::BTreeMap};

use base::Timestamp;
use bytes::Bytes;
use compact_str::CompactString;
use uuid::Uuid;

use crate::schema::Shape;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Document {
    #[default]
    Null,
    Boolean(bool),
    Integer(i64),
    Double(f64),
    String(String),
    Blob(Bytes),
    Timestamp(Timestamp),
    List(Vec<Document>),
    Map(Vec<(String, Document)>),
    /// The values are in the order of the shape's members, with null for each that is absent.
    Structure(Vec<Document>),
}

impl Document {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Returns whether the value asks for nothing. Tools send such values for features that they don't use.
    pub(crate) fn is_blank(&self) -> bool {
        match self {
            Self::Null | Self::Boolean(false) => true,
            Self::String(text) => base::checks::is_blank_text(text),
            Self::List(items) => items.is_empty(),
            Self::Map(entries) => entries.iter().all(|(_, value)| value.is_blank()),
            _ => false,
        }
    }

    /// Returns the values of a structure. Any other document has none.
    pub fn values(&self) -> &[Self] {
        match self {
            Self::Structure(values) => values,
            _ => &[],
        }
    }
}

/// Hands out a structure's values in order.
pub struct Values(std::vec::IntoIter<Document>);

impl Values {
    pub fn of(document: Document) -> Self {
        Self(if let Document::Structure(values) = document { values } else { Vec::new() }.into_iter())
    }

    /// This stays a call, so that a struct's conversion is one call for each field.
    #[inline(never)]
    pub fn take<T: Data>(&mut self) -> T {
        T::from_document(self.0.next().unwrap_or_default())
    }
}

/// Appends a field to a structure's values. This stays a call for the same reason as [`Values::take`].
#[inline(never)]
pub fn push<T: Data>(values: &mut Vec<Document>, field: T) {
    values.push(field.into_document());
}

/// A Rust type that stands for a shape.
pub trait Data: Sized {
    /// The document has been decoded and validated for the shape, so this can't fail. Any other gives a default.
    fn from_document(document: Document) -> Self;

    fn into_document(self) -> Document;
}

/// A generated struct.
pub trait Shaped: Data {
    fn shape() -> &'static Shape;
}

macro_rules! scalars {
    ($($type:ty: $variant:ident,)*) => {$(
        impl Data for $type {
            fn from_document(document: Document) -> Self {
                if let Document::$variant(value) = document { value } else { Self::default() }
            }

            fn into_document(self) -> Document {
                Document::$variant(self)
            }
        }
    )*};
}

scalars! {
    bool: Boolean,
    i64: Integer,
    f64: Double,
    String: String,
    Bytes: Blob,
    Timestamp: Timestamp,
}

// A `model.toml` can put any of these in place of `String`.
macro_rules! strings {
    ($($type:ty: $from_string:expr,)*) => {$(
        impl Data for $type {
            fn from_document(document: Document) -> Self {
                $from_string(String::from_document(document))
            }

            fn into_document(self) -> Document {
                Document::String(self.into())
            }
        }
    )*};
}

strings! {
    Cow<'static, str>: Cow::Owned,
    CompactString: CompactString::from,
    Uuid: |text: String| text.parse().unwrap_or_default(),
}

impl Data for () {
    fn from_document(_: Document) {}

    fn into_document(self) -> Document {
        Document::Structure(Vec::new())
    }
}

impl<T: Data> Data for Option<T> {
    fn from_document(document: Document) -> Self {
        if document.is_null() { None } else { Some(T::from_document(document)) }
    }

    fn into_document(self) -> Document {
        match self {
            Some(value) => value.into_document(),
            None => Document::Null,
        }
    }
}

impl<T: Data> Data for base::Sensitive<T> {
    fn from_document(document: Document) -> Self {
        Self(T::from_document(document))
    }

    fn into_document(self) -> Document {
        self.0.into_document()
    }
}

// Plain loops make less code for each item type than `collect` does.
impl<T: Data> Data for Vec<T> {
    fn from_document(document: Document) -> Self {
        let Document::List(items) = document else { return Self::new() };
        let mut list = Self::with_capacity(items.len());
        for item in items {
            list.push(T::from_document(item));
        }
        list
    }

    fn into_document(self) -> Document {
        let mut items = Vec::with_capacity(self.len());
        for item in self {
            items.push(item.into_document());
        }
        Document::List(items)
    }
}

impl<K: From<String> + Into<String> + Ord, T: Data> Data for BTreeMap<K, T> {
    fn from_document(document: Document) -> Self {
        let mut map = Self::new();
        let Document::Map(entries) = document else { return map };
        for (key, value) in entries {
            map.insert(key.into(), T::from_document(value));
        }
        map
    }

    fn into_document(self) -> Document {
        let mut entries = Vec::with_capacity(self.len());
        for (key, value) in self {
            entries.push((key.into(), value.into_document()));
        }
        Document::Map(entries)
    }
}
