//! A route's path, such as `/orders/{id}` or `/files/{key+}`.

use base::{Error, Result};

const METHODS: [&str; 8] = ["ANY", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT"];

/// Of two routes that fit a request, the one with the lesser parts takes it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Text(String),
    Parameter,
    Rest,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern(Vec<Part>);

fn parameter_in(part: &str) -> Option<&str> {
    part.strip_prefix('{')?.strip_suffix('}')
}

pub fn check_method(method: &str) -> Result<()> {
    let invalid = || Error::invalid(format!("The method must be one of {}.", METHODS.join(", ")));
    METHODS.contains(&method).then_some(()).ok_or_else(invalid)
}

pub fn check_part(part: &str) -> Result<()> {
    let name = parameter_in(part).map_or(part, |name| name.strip_suffix('+').unwrap_or(name));
    match base::checks::is_word(name, "._-:$~@", 256) {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "The path part {part:.100} must be letters, digits and ._-:$~@, or such a name in curly braces."
        ))),
    }
}

/// Returns the method and the path in the key of an HTTP API's route. The default route has no path.
pub fn split_key(key: &str) -> Result<(&str, Option<&str>)> {
    if key == "$default" {
        return Ok(("ANY", None));
    }
    let invalid = || {
        Error::invalid(format!("The route key {key:.100} must be \"[HTTP METHOD] /[RESOURCE PATH]\" or \"$default\"."))
    };
    let (method, path) = key.split_once(' ').filter(|(_, path)| path.starts_with('/')).ok_or_else(invalid)?;
    check_method(method)?;
    path.split('/').filter(|part| !part.is_empty()).try_for_each(check_part).map(|()| (method, Some(path)))
}

/// Yields the parts of a path. The root has none.
pub fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').skip(if path == "/" { 2 } else { 1 })
}

impl Pattern {
    pub fn new(path: &str) -> Self {
        let part = |part| match parameter_in(part) {
            Some(name) if name.ends_with('+') => Part::Rest,
            Some(_) => Part::Parameter,
            None => Part::Text(part.into()),
        };
        Self(parts(path).map(part).collect())
    }

    pub fn is_greedy(&self) -> bool {
        self.0.last() == Some(&Part::Rest)
    }

    pub fn fits(&self, given: &[impl AsRef<str>]) -> bool {
        let fits = |(part, given): (&Part, &str)| match part {
            Part::Text(text) => text == given,
            Part::Parameter => !given.is_empty(),
            Part::Rest => true,
        };
        (given.len() == self.0.len() || given.len() > self.0.len() && self.is_greedy())
            && self.0.iter().zip(given.iter().map(AsRef::as_ref)).all(fits)
    }
}

/// Yields the names and the values of the parameters in a path that fits.
pub fn parameters<'a>(pattern: &'a str, given: &[impl AsRef<str>]) -> impl Iterator<Item = (&'a str, String)> {
    parts(pattern).enumerate().filter_map(|(at, part)| {
        let name = parameter_in(part)?;
        let end = if name.ends_with('+') { given.len() } else { at + 1 };
        Some((name.trim_end_matches('+'), Vec::from_iter(given.get(at..end)?.iter().map(AsRef::as_ref)).join("/")))
    })
}
