//! A connection has the credentials and the parameters that go with every request to its API destinations.

use base::{Account, Error, Name, Result, Sensitive, Timestamp};
use hyper::header::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

use super::api_destination::{check_endpoint, with_id, without_id};
use crate::api::rules::model::{
    ConnectionAuthorizationType as AuthorizationType, ConnectionHttpParameters, CreateConnectionRequest,
    UpdateConnectionAuthRequestParameters,
};

const ARN_PREFIX: &str = "connection/";
/// This is what AWS's secret for a connection can hold.
const MAX_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    pub name: Name,
    pub description: Option<String>,
    pub credentials: Credentials,
    pub parameters: Parameters,
    /// Once it has been deauthorized, its credentials are blank.
    pub is_authorized: bool,
    pub created_at: Timestamp,
    pub modified_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Credentials {
    pub scheme: Scheme,
    /// This is the user's name, the name of the key's header, or the client's id.
    pub name: String,
    pub secret: Sensitive,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scheme {
    Basic,
    ApiKey,
    OAuth(TokenRequest),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TokenRequest {
    pub endpoint: String,
    pub method: String,
    pub parameters: Parameters,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parameters {
    pub headers: Vec<Parameter>,
    pub query: Vec<Parameter>,
    pub body: Vec<Parameter>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub key: String,
    pub value: Sensitive,
    pub is_secret: bool,
}

impl Parameters {
    /// A parameter without a value stays as it was, secret or not, since a client can't read a secret one back.
    fn update(&mut self, input: Option<ConnectionHttpParameters>) -> Result<()> {
        let Some(input) = input else { return Ok(()) };
        let read = |old: &[Parameter], key: Option<String>, value: Option<String>, is_secret: Option<bool>| {
            let key = key.unwrap_or_default();
            let kept = old.iter().find(|it| value.is_none() && it.key == key).cloned();
            let value = Sensitive(value.unwrap_or_default());
            kept.unwrap_or(Parameter { key, value, is_secret: is_secret != Some(false) })
        };
        let headers = input.header_parameters.into_iter().flatten();
        self.headers = headers.map(|it| read(&self.headers, it.key, it.value, it.is_value_secret)).collect();
        let query = input.query_string_parameters.into_iter().flatten();
        self.query = query.map(|it| read(&self.query, it.key, it.value, it.is_value_secret)).collect();
        let body = input.body_parameters.into_iter().flatten();
        self.body = body.map(|it| read(&self.body, it.key, it.value, it.is_value_secret)).collect();
        self.headers.iter().try_for_each(|it| check_header(&it.key, &it.value))
    }
}

fn check_header(name: &str, value: &Sensitive) -> Result<()> {
    match HeaderName::try_from(name).is_ok() && HeaderValue::try_from(&value.0).is_ok() {
        true => Ok(()),
        false => Err(Error::invalid(format!("The name or the value of the header {name} is not valid."))),
    }
}

impl Credentials {
    fn blank(kind: AuthorizationType) -> Self {
        let scheme = match kind {
            AuthorizationType::Basic => Scheme::Basic,
            AuthorizationType::ApiKey => Scheme::ApiKey,
            AuthorizationType::OauthClientCredentials => Scheme::OAuth(TokenRequest::default()),
        };
        Self { scheme, name: String::new(), secret: Sensitive::default() }
    }

    pub fn kind(&self) -> AuthorizationType {
        match self.scheme {
            Scheme::Basic => AuthorizationType::Basic,
            Scheme::ApiKey => AuthorizationType::ApiKey,
            Scheme::OAuth(_) => AuthorizationType::OauthClientCredentials,
        }
    }

    fn update(&mut self, input: UpdateConnectionAuthRequestParameters) -> Result<()> {
        let kind = self.kind();
        let incomplete =
            || Error::invalid(format!("The AuthParameters must be all of those for {kind}, and no others."));
        let given = (input.basic_auth_parameters, input.api_key_auth_parameters, input.o_auth_parameters);
        let (name, secret) = match (&mut self.scheme, given) {
            (_, (None, None, None)) => (None, None),
            (Scheme::Basic, (Some(basic), None, None)) => (basic.username, basic.password),
            (Scheme::ApiKey, (None, Some(key), None)) => (key.api_key_name, key.api_key_value),
            (Scheme::OAuth(request), (None, None, Some(oauth))) => {
                // A secret goes to a new address only from someone who knows it.
                if oauth.authorization_endpoint.as_ref().is_some_and(|new| *new != request.endpoint) {
                    self.secret = Sensitive::default();
                }
                oauth.authorization_endpoint.into_iter().for_each(|endpoint| request.endpoint = endpoint);
                oauth.http_method.into_iter().for_each(|method| request.method = method);
                request.parameters.update(oauth.o_auth_http_parameters)?;
                oauth.client_parameters.map(|client| (client.client_id, client.client_secret)).unwrap_or_default()
            }
            _ => return Err(incomplete()),
        };
        name.into_iter().for_each(|name| self.name = name);
        secret.into_iter().for_each(|secret| self.secret = Sensitive(secret));
        match &self.scheme {
            _ if self.name.is_empty() || self.secret.0.is_empty() => Err(incomplete()),
            Scheme::Basic => Ok(()),
            Scheme::ApiKey => check_header(&self.name, &self.secret),
            Scheme::OAuth(request) if request.method.is_empty() => Err(incomplete()),
            Scheme::OAuth(request) => check_endpoint("AuthorizationEndpoint", &request.endpoint),
        }
    }
}

impl Connection {
    pub fn of_input(region: &str, input: CreateConnectionRequest, now: Timestamp) -> Result<Self> {
        let mut connection = Self {
            name: Name::new(region, &input.name),
            description: input.description,
            credentials: Credentials::blank(input.authorization_type),
            parameters: Parameters::default(),
            is_authorized: false,
            created_at: now,
            modified_at: now,
        };
        connection.authorize(None, input.auth_parameters).map(|()| connection)
    }

    /// What the input leaves out stays as it is, unless the kind changes.
    pub fn authorize(
        &mut self,
        kind: Option<AuthorizationType>,
        mut input: UpdateConnectionAuthRequestParameters,
    ) -> Result<()> {
        if let Some(kind) = kind.filter(|&kind| kind != self.credentials.kind()) {
            self.credentials = Credentials::blank(kind);
        }
        self.parameters.update(input.invocation_http_parameters.take())?;
        self.credentials.update(input)?;
        self.is_authorized = true;
        match serde_json::to_vec(self).expect("a connection is plain data").len() {
            ..=MAX_BYTES => Ok(()),
            _ => Err(Error::invalid("A connection's parameters can have 64 KiB.")),
        }
    }

    pub fn deauthorize(&mut self) {
        self.credentials = Credentials::blank(self.credentials.kind());
        self.parameters = Parameters::default();
        self.is_authorized = false;
    }

    pub fn arn_of(name: &Name, account: &Account) -> String {
        with_id(name).arn(account, "events", ARN_PREFIX)
    }

    pub fn name_in(arn: &str, account: &Account) -> Option<Name> {
        Name::from_arn(account, "events", ARN_PREFIX, arn).map(|name| without_id(&name))
    }

    pub fn not_found(name: &Name) -> Error {
        Error::NotFound(format!("Connection '{}' does not exist.", name.name))
    }
}
