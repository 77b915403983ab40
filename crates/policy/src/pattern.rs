//! A pattern is a policy's text that may hold `*`, `?` and variables such as `${aws:username}`.

use std::borrow::Cow;

use wildmatch::WildMatch;

use crate::{Key, Parsed, Request};

/// Only these keys can be variables, since their values can't hold a wildcard.
const VARIABLES: [Key; 3] = [Key::UserName, Key::UserId, Key::PrincipalAccount];

pub struct Pattern {
    /// This has each variable, with the text before it.
    variables: Vec<(String, Key)>,
    rest: String,
    rest_as_wildcards: WildMatch,
}

impl Pattern {
    pub fn parse(text: &str, has_variables: bool) -> Parsed<Self> {
        let (mut variables, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once("${").filter(|_| has_variables) {
            let known = |(name, after)| Some((Key::named(name).filter(|key| VARIABLES.contains(key))?, after));
            let variable = after.split_once('}').and_then(known);
            let (key, after) = variable.ok_or_else(|| format!("{} the variable in {text}", crate::CANNOT_EVALUATE))?;
            variables.push((before.into(), key));
            rest = after;
        }
        Ok(Self { variables, rest: rest.into(), rest_as_wildcards: WildMatch::new(rest) })
    }

    /// Fills the variables in. If one has no value this returns `None`, and the pattern matches nothing.
    pub fn text(&self, request: &Request) -> Option<Cow<'_, str>> {
        if self.variables.is_empty() {
            return Some(self.rest.as_str().into());
        }
        let filled = self.variables.iter().map(|(before, key)| Some(before.clone() + &request.context_value(*key)?));
        Some((filled.collect::<Option<String>>()? + &self.rest).into())
    }

    pub fn matches(&self, text: &str, request: &Request) -> bool {
        if self.variables.is_empty() {
            return self.rest == text || self.rest_as_wildcards.matches(text);
        }
        self.text(request).is_some_and(|pattern| WildMatch::new(&pattern).matches(text))
    }

    /// Tells whether it may match a text that starts with `start`.
    pub fn may_match_after(&self, start: &str) -> bool {
        let first = self.variables.first().map_or(&self.rest, |(before, _)| before);
        let fixed = first.split(['*', '?']).next().unwrap_or_default();
        start.starts_with(fixed) || fixed.starts_with(start)
    }

    /// Matches each of an ARN's six parts by itself, so that a wildcard for the region can't cover the account too.
    pub fn matches_arn(&self, arn: &str, request: &Request) -> bool {
        self.text(request).is_some_and(|pattern| {
            let (patterns, mut parts) = (pattern.splitn(6, ':'), arn.splitn(pattern.splitn(6, ':').count(), ':'));
            { patterns }.all(|pattern| parts.next().is_some_and(|part| WildMatch::new(pattern).matches(part)))
        })
    }
}
