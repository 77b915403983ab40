//! A pipe as it is stored.

use auth::ServicePrincipal;
use aws_protocol::{from_stored_properties, to_json};
use base::{Account, Error, Name, Result, Tags, Timestamp, tagged};
use delivery::stream::Start;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Plan;
use crate::api::model::{CreatePipeRequest, PipeState, RequestedPipeState};

const SERVICE: &str = "pipes.amazonaws.com";
/// In an ARN, this comes before the name.
const PREFIX: &str = "pipe/";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pipe {
    pub name: Name,
    /// These are the members of `CreatePipe` under AWS's names, without the name and the tags.
    pub settings: Value,
    /// Only a pipe from a stream has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<Start>,
    pub tags: Tags,
    pub created_at: Timestamp,
    pub modified_at: Timestamp,
}

impl Pipe {
    pub fn new(region: &str, mut input: CreatePipeRequest, now: Timestamp) -> Result<Self> {
        let (name, tags) =
            (Name::new(region, &input.name), tagged(Tags::new(), input.tags.take().unwrap_or_default())?);
        Ok(Self { name, settings: to_json(input), start: None, tags, created_at: now, modified_at: now })
    }

    pub fn arn_of(name: &Name, account: &Account) -> String {
        name.arn(account, "pipes", PREFIX)
    }

    pub fn name_in(arn: &str, account: &Account) -> Option<Name> {
        Name::from_arn(account, "pipes", PREFIX, arn)
    }

    pub fn not_found(name: &Name) -> Error {
        Error::NotFound(format!("Pipe {} does not exist.", name.name))
    }

    /// The pipe assumes its role as this principal.
    pub fn principal(&self, account: &Account) -> ServicePrincipal {
        ServicePrincipal::new(SERVICE, Self::arn_of(&self.name, account))
    }

    /// Returns a member of the settings, or an empty text if it is not set.
    pub fn text(&self, member: &str) -> &str {
        self.settings[member].as_str().unwrap_or_default()
    }

    pub fn request(&self) -> Result<CreatePipeRequest> {
        let mut members = self.settings.clone();
        members["Name"] = json!(self.name.name);
        from_stored_properties(&members)
    }

    pub fn plan(&self, account: &Account) -> Result<Plan> {
        Plan::new(&self.name, self.request()?, account)
    }

    /// As on AWS, each member that is given replaces the old one as a whole, and the others stay. So does where a stream
    /// was first read.
    pub fn change(&mut self, members: Value, now: Timestamp) {
        let before = self.settings["SourceParameters"].clone();
        for (name, value) in members.as_object().into_iter().flatten() {
            self.settings[name] = value.clone();
        }
        for kind in ["KinesisStreamParameters", "DynamoDBStreamParameters"] {
            let fixed =
                before[kind].as_object().into_iter().flatten().filter(|(name, _)| name.starts_with("StartingPosition"));
            for (name, value) in fixed.filter(|_| members["Source"].is_null()) {
                self.settings["SourceParameters"][kind][name] = value.clone();
            }
        }
        self.modified_at = now;
    }

    pub fn is_running(&self) -> bool {
        self.text("DesiredState") != "STOPPED"
    }

    pub fn desired_state(&self) -> RequestedPipeState {
        if self.is_running() { RequestedPipeState::Running } else { RequestedPipeState::Stopped }
    }

    /// A change takes effect at once, so there are no states in between.
    pub fn current_state(&self) -> PipeState {
        if self.is_running() { PipeState::Running } else { PipeState::Stopped }
    }
}
