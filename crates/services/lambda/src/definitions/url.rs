//! The address at which a function or an alias answers HTTP requests.

use base::{Error, Result, Timestamp};
use http_event::Cors;
use serde::{Deserialize, Serialize};

use crate::model::{self, FunctionUrlAuthType, InvokeMode};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FunctionUrl {
    pub id: String,
    /// A request needs no signature, and the function's policy must admit anyone.
    pub is_public: bool,
    pub cors: Option<Cors>,
    pub created_at: Timestamp,
    pub modified_at: Timestamp,
}

impl FunctionUrl {
    /// Returns an id that can't be guessed, since people keep a public URL to themselves.
    pub fn new_id() -> String {
        cluster::random_hex::<16>()
    }

    pub fn new(id: String, now: Timestamp) -> Self {
        Self { id, is_public: false, cors: None, created_at: now, modified_at: now }
    }

    /// Changes the settings that are given. CORS settings with no member remove the old ones.
    pub fn with(self, input: &model::UpdateFunctionUrlConfigRequest, now: Timestamp) -> Result<Self> {
        if input.invoke_mode == Some(InvokeMode::ResponseStream) {
            return Err(Error::Unsupported("yukue does not stream responses. Use the InvokeMode BUFFERED.".into()));
        }
        let cors = input.cors.clone().map_or(self.cors, |cors| {
            let cors = Cors {
                allow_credentials: cors.allow_credentials,
                allow_headers: cors.allow_headers.unwrap_or_default(),
                allow_methods: cors.allow_methods.unwrap_or_default(),
                allow_origins: cors.allow_origins.unwrap_or_default(),
                expose_headers: cors.expose_headers.unwrap_or_default(),
                max_age_secs: cors.max_age,
            };
            (cors != Cors::default()).then_some(cors)
        });
        let is_public = input.auth_type.map_or(self.is_public, |it| it == FunctionUrlAuthType::None);
        Ok(Self { is_public, cors, modified_at: now, ..self })
    }

    pub fn auth_type(&self) -> FunctionUrlAuthType {
        if self.is_public { FunctionUrlAuthType::None } else { FunctionUrlAuthType::AwsIam }
    }
}
