//! An event bus as it is stored, and the edits of its policy.

use base::{Account, Error, Name, Result, Tags, Timestamp, root_arn, tagged};
use delivery::{DEFAULT_BUS, Destination};
use policy::{Kind, Policy};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::rules::model::{CreateEventBusRequest, PutPermissionRequest, errors};

const MAX_POLICY_BYTES: usize = 10 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bus {
    pub name: Name,
    pub description: Option<String>,
    /// AWS uses this queue only for events that it can't decrypt, so here it gets none.
    pub dead_letter_arn: Option<String>,
    pub policy: Option<Policy>,
    pub tags: Tags,
    /// The default bus has none, since nobody creates it.
    pub created_at: Option<Timestamp>,
    pub modified_at: Option<Timestamp>,
}

impl Bus {
    pub fn new(region: &str, input: CreateEventBusRequest, now: Timestamp) -> Result<Self> {
        let name = Name::new(region, &input.name);
        if name.name == DEFAULT_BUS {
            return Err(Self::already_exists(&name));
        } else if name.name.contains('/') {
            return Err(Error::invalid("Event bus name must not contain '/'.")
                .with_hint("Only a partner's bus has one, and yukue has no partner event sources."));
        }
        Ok(Self {
            name,
            description: input.description,
            dead_letter_arn: input.dead_letter_config.and_then(|config| config.arn),
            policy: None,
            tags: tagged(Tags::new(), input.tags.into_iter().flatten().map(|tag| (tag.key, tag.value)))?,
            created_at: Some(now),
            modified_at: Some(now),
        })
    }

    /// Returns the bus that has this name while none is stored under it. The default one is stored once it is changed.
    pub fn implicit(name: &Name) -> Result<Self> {
        if name.name != DEFAULT_BUS {
            return Err(Error::NotFound(format!("Event bus {} does not exist.", name.name)));
        }
        Ok(Self {
            name: name.clone(),
            description: None,
            dead_letter_arn: None,
            policy: None,
            tags: Tags::new(),
            created_at: None,
            modified_at: None,
        })
    }

    pub fn already_exists(name: &Name) -> Error {
        Error::Conflict(format!("Event bus {} already exists.", name.name))
    }

    pub fn arn_of(name: &Name, account: &Account) -> String {
        Destination::Bus(name.clone()).arn(account)
    }

    /// Takes a bus's name in `region`, or its ARN. Without either, it is the default bus.
    pub fn named(text: Option<&str>, region: &str, account: &Account) -> Result<Name> {
        let text = text.unwrap_or(DEFAULT_BUS);
        match Destination::from_arn(text, account) {
            Some(Destination::Bus(name)) => Ok(name),
            _ if text.starts_with("arn:") => Err(Error::invalid(format!("{text} is no event bus of this account."))),
            _ => Ok(Name::new(region, text)),
        }
    }

    /// Returns the statement that `PutPermission` makes when it is given no whole policy.
    pub fn statement(input: PutPermissionRequest, bus_arn: &str) -> Result<Value> {
        let (Some(id), Some(action), Some(principal)) = (input.statement_id, input.action, input.principal) else {
            return Err(Error::invalid(
                "Parameter(s) StatementId, Action and Principal, or Policy, must be specified.",
            ));
        };
        let principal = if principal == "*" { json!("*") } else { json!({ "AWS": root_arn(&principal) }) };
        let mut statement =
            json!({ "Sid": id, "Effect": "Allow", "Principal": principal, "Action": action, "Resource": bus_arn });
        if let Some(condition) = input.condition {
            statement["Condition"] = json!({ condition.r#type: { condition.key: condition.value } });
        }
        Ok(statement)
    }

    pub fn parse_policy(text: &str) -> Result<Policy> {
        if text.len() > MAX_POLICY_BYTES {
            let why = format!("Policy size would be larger than the maximum allowed, {MAX_POLICY_BYTES} bytes.");
            return Err(errors::POLICY_LENGTH_EXCEEDED_EXCEPTION.error(why));
        }
        Policy::parse(text, Kind::Resource).map_err(|why| Error::invalid(format!("The policy is not valid. {why}.")))
    }

    pub fn has_statement(&self, id: &str) -> bool {
        self.policy.iter().flat_map(Policy::statements).any(|statement| statement["Sid"] == id)
    }

    /// Replaces or removes the statement with this id. A policy that is there keeps its generation, so that the edit
    /// grants nothing to a new holder of a deleted user's name.
    pub fn set_statement(&mut self, id: &str, new: Option<Value>, generation: u64) -> Result<()> {
        if new.is_none() && !self.has_statement(id) {
            return Err(Error::NotFound("Statement with the provided id does not exist.".into()));
        }
        let others = self.policy.iter().flat_map(Policy::statements).filter(|statement| statement["Sid"] != id);
        let statements = Vec::from_iter(others.cloned().chain(new));
        let generation = self.policy.as_ref().map_or(generation, Policy::generation);
        let text = (!statements.is_empty()).then(|| json!({ "Version": "2012-10-17", "Statement": statements }));
        self.policy =
            text.map(|it| Self::parse_policy(&it.to_string())).transpose()?.map(|it| it.of_generation(generation));
        Ok(())
    }
}
