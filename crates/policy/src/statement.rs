use serde_json::Value;

use crate::{
    Decision, Document, Key, Kind, Parsed, Request, condition::Condition, json, pattern::Pattern, principal::Principal,
};

const ELEMENTS: [&str; 8] =
    ["Sid", "Effect", "Principal", "Action", "NotAction", "Resource", "NotResource", "Condition"];
/// These are the services that yukue has. A statement about others alone is accepted whatever its conditions.
const SERVICES: [&str; 18] = [
    "apigateway",
    "cloudformation",
    "cloudwatch",
    "elasticloadbalancing",
    "events",
    "execute-api",
    "iam",
    "lambda",
    "logs",
    "pipes",
    "s3",
    "scheduler",
    "secretsmanager",
    "sns",
    "sqs",
    "ssm",
    "sts",
    "yukue",
];
/// Release 0.1.0 lacked these, so it stored statements about them whatever their conditions.
const NEWER_SERVICES: [&str; 6] =
    ["apigateway", "elasticloadbalancing", "execute-api", "pipes", "secretsmanager", "ssm"];

pub struct Statement {
    /// If this is false, its conditions and variables have not been read. It then allows nothing, or denies its actions
    /// everywhere and always.
    is_read: bool,
    denies: bool,
    principals: Option<Vec<Principal>>,
    actions: PatternList,
    /// Without any, the statement is about the resource that has the policy.
    resources: Option<PatternList>,
    conditions: Vec<Condition>,
    names_only_arns: bool,
}

/// A list matches what its patterns match, or in the `Not…` form all else.
struct PatternList {
    is_all_but: bool,
    patterns: Vec<Pattern>,
}

impl PatternList {
    fn has(&self, text: &str, request: &Request, denies: bool) -> bool {
        let start = text.strip_suffix('*').filter(|_| request.stands_for_any && denies != self.is_all_but);
        let matches = |it: &Pattern| start.map_or_else(|| it.matches(text, request), |start| it.may_match_after(start));
        self.patterns.iter().any(matches) != self.is_all_but
    }
}

/// Returns whether the statement has the `Not…` form of an element, and what the element lists.
fn listed<'a>(members: &'a Document, name: &str) -> Parsed<Option<(bool, Vec<&'a str>)>> {
    match (members.get(name), members.get(&format!("Not{name}"))) {
        (Some(_), Some(_)) => Err(format!("A statement has {name} or Not{name}, not both")),
        (plain, not) => plain.or(not).map(|value| Ok((not.is_some(), json::texts(name, value)?))).transpose(),
    }
}

/// Returns an action's service, or `None` for `*`.
fn service_of(action: &str) -> Parsed<Option<String>> {
    let is_word = |text: &str, others: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
    };
    match action.split_once(':') {
        None if action == "*" => Ok(None),
        Some((service, name)) if is_word(service, "-") && is_word(name, "*?-") => {
            Ok(Some(service.to_ascii_lowercase()))
        }
        _ => Err(format!("The action {action} must be * or a service and a name, such as sqs:SendMessage")),
    }
}

impl Statement {
    pub fn parse(value: &Value, has_variables: bool) -> Parsed<Self> {
        Self::read(&|_| true, value, has_variables)
            .or_else(|_| Self::read(&|it| SERVICES.contains(&it), value, has_variables))
    }

    /// A statement about a newer service may be one that we can't evaluate.
    pub fn parse_stored(value: &Value, has_variables: bool) -> Parsed<Self> {
        let is_older = |service: &str| SERVICES.contains(&service) && !NEWER_SERVICES.contains(&service);
        Self::parse(value, has_variables).or_else(|_| Self::read(&is_older, value, has_variables))
    }

    /// The conditions are read only if the statement is about a service for which `must_be_read` holds.
    fn read(must_be_read: &dyn Fn(&str) -> bool, value: &Value, has_variables: bool) -> Parsed<Self> {
        let members = json::object("A statement", value)?;
        json::only(members, &ELEMENTS)?;
        members.get("Sid").map_or(Ok(()), |id| json::text("Sid", id).map(drop))?;
        let denies = match value["Effect"].as_str() {
            Some("Allow") => false,
            Some("Deny") => true,
            _ => return Err("A statement's Effect must be Allow or Deny".into()),
        };

        let (is_all_but, actions) = listed(members, "Action")?.ok_or("A statement needs an Action or a NotAction")?;
        let services = actions.iter().map(|action| service_of(action)).collect::<Parsed<Vec<_>>>()?;
        let is_read = is_all_but || services.iter().any(|it| it.as_deref().is_none_or(must_be_read));
        let patterns = actions.iter().map(|action| Pattern::parse(&action.to_ascii_lowercase(), false));
        let actions = PatternList { is_all_but, patterns: patterns.collect::<Parsed<_>>()? };

        let resources = listed(members, "Resource")?;
        let names_only_arns = resources.iter().flat_map(|(_, all)| all).all(|it| *it == "*" || it.starts_with("arn:"));
        let pattern_list = |(is_all_but, all): (bool, Vec<&str>)| {
            let patterns = all.iter().map(|resource| Pattern::parse(resource, has_variables && is_read));
            Ok::<_, String>(PatternList { is_all_but, patterns: patterns.collect::<Parsed<_>>()? })
        };
        let conditions = members.get("Condition").map_or(Ok(Vec::new()), Condition::entries)?.into_iter();
        let conditions = conditions.filter(|_| is_read).map(|entry| Condition::parse(entry, has_variables));
        Ok(Self {
            is_read,
            denies,
            principals: members.get("Principal").map(Principal::parse_all).transpose()?,
            actions,
            resources: resources.map(pattern_list).transpose()?,
            conditions: conditions.collect::<Parsed<_>>()?,
            names_only_arns,
        })
    }

    pub fn check_fits(&self, kind: Kind) -> Parsed<()> {
        Err(match (kind, &self.principals, &self.resources) {
            (Kind::Identity, Some(_), _) => "Policy document should not specify a principal",
            (Kind::Identity, _, None) => "Policy statement must contain resources",
            (Kind::Identity, ..) if !self.names_only_arns => "A Resource must be an ARN, or *",
            (Kind::Resource | Kind::Bucket | Kind::Trust, None, _) => "Each statement needs a Principal",
            (Kind::Bucket, _, None) => "Missing required field Resource",
            (Kind::Trust, _, Some(_)) => "A trust policy has no Resource",
            _ => return Ok(()),
        }
        .into())
    }

    pub fn grantees(&self) -> impl Iterator<Item = &str> {
        let principals = self.principals.iter().flatten().filter(|_| !self.denies);
        principals.filter_map(|principal| if let Principal::Arn(arn) = principal { Some(&**arn) } else { None })
    }

    pub fn has_condition_on(&self, key: Key) -> bool {
        self.conditions.iter().any(|condition| condition.key == key)
    }

    pub fn revokes(&self, old: &Request, new: &Request) -> bool {
        let mut on_issue_time = self.conditions.iter().filter(|condition| condition.key == Key::TokenIssueTime);
        self.denies && on_issue_time.any(|condition| condition.holds(old, true) && !condition.holds(new, true))
    }

    /// `generation` is that of the statement's policy. A `Deny` goes by the name alone, so that deleting an identity
    /// never widens access.
    pub fn evaluate(&self, request: &Request, generation: u64) -> Decision {
        let means_deleted_identity = !self.denies && generation < request.generation;
        let fits = || {
            self.resources.as_ref().is_none_or(|resources| resources.has(request.resource, request, self.denies))
                && self.conditions.iter().all(|condition| condition.holds(request, self.denies))
        };
        let applies =
            self.actions.has(&request.action, request, self.denies) && if self.is_read { fits() } else { self.denies };
        let granted = match &self.principals {
            _ if !applies => Decision::ImplicitDeny,
            Some(principals) => principals
                .iter()
                .map(|principal| principal.grants(request, means_deleted_identity))
                .max()
                .unwrap_or_default(),
            None => Decision::Allow,
        };
        if self.denies && granted != Decision::ImplicitDeny { Decision::Deny } else { granted }
    }
}
