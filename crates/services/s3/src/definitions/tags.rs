//! S3's rules for the tags of buckets and objects.

use base::{Error, MAX_TAG_KEY_CHARS, MAX_TAG_VALUE_CHARS, MAX_TAGS, Result, Tags};

const MAX_OBJECT_TAGS: usize = 10;

fn invalid(why: &str) -> Error {
    Error::coded("InvalidTag", why)
}

/// Reads the tags of a request. A template's skip this, since they can hold stand-ins with other characters.
pub fn parse(pairs: impl IntoIterator<Item = (String, String)>) -> Result<Tags> {
    let is_plain = |text: &str| text.chars().all(|c| c.is_alphanumeric() || " +-=._:/@".contains(c));
    let mut tags = Tags::new();
    for (key, value) in pairs {
        if !is_plain(&key) || !is_plain(&value) {
            return Err(invalid("A tag can have letters, digits, spaces and + - = . _ : / @"));
        } else if tags.insert(key, value).is_some() {
            return Err(invalid("Cannot provide multiple Tags with the same key"));
        }
    }
    Ok(tags)
}

pub fn check_for_bucket(tags: &Tags) -> Result<()> {
    check(tags, MAX_TAGS, "Bucket tag count")
}

pub fn check_for_object(tags: &Tags) -> Result<()> {
    check(tags, MAX_OBJECT_TAGS, "Object tags")
}

fn check(tags: &Tags, most: usize, subject: &str) -> Result<()> {
    if tags.len() > most {
        return Err(Error::coded("BadRequest", format!("{subject} cannot be greater than {most}")));
    }
    let fits = |text: &str, most| text.chars().count() <= most && !text.contains(base::is_forbidden);
    for (key, value) in tags {
        if key.starts_with("aws:") {
            return Err(invalid("System tags cannot be added/updated by requester"));
        } else if key.is_empty() || !fits(key, MAX_TAG_KEY_CHARS) {
            return Err(invalid("The TagKey you have provided is invalid"));
        } else if !fits(value, MAX_TAG_VALUE_CHARS) {
            return Err(invalid("The TagValue you have provided is invalid"));
        }
    }
    Ok(())
}
