//! Turns a document in OpenAPI 2 or 3, with AWS's extensions, into an API's items.
//! <https://docs.aws.amazon.com/apigateway/latest/developerguide/api-gateway-swagger-extensions.html>

mod http;
mod normal_form;
mod rest;

use base::{Error, Result};
use serde_json::{Value, json};

use super::{
    Kind, Parts, Tree, derived_id,
    json::{entries, flag, text, words},
};

pub use normal_form::{guard_among, normal_form, path_key};

pub const ANY_METHOD: &str = "x-amazon-apigateway-any-method";
pub const METHODS: [&str; 8] = ["delete", "get", "head", "options", "patch", "post", "put", ANY_METHOD];
pub const INTEGRATION: &str = "x-amazon-apigateway-integration";
const AUTH: &str = "x-amazon-apigateway-auth";
pub const AUTHORIZER: &str = "x-amazon-apigateway-authorizer";
pub const AUTH_TYPE: &str = "x-amazon-apigateway-authtype";

/// Returns the members that the document gives its API, and the API's parts. A part that `existing` has keeps its id.
pub fn import(document: &Value, api: &str, existing: Option<&Tree>) -> Result<(Value, Parts)> {
    let document = &normal_form(document)?;
    let mut importer = Importer { document, api, existing, parts: Vec::new() };
    let mut members = if Kind::of(api) == Some(Kind::RestApi) { importer.rest_api()? } else { importer.http_api()? };
    for (member, key) in [("name", "title"), ("description", "description"), ("version", "version")] {
        members[member] = document["info"][key].clone();
    }
    members["disableExecuteApiEndpoint"] = importer.endpoint_is_disabled().into();
    Ok((members, importer.parts))
}

pub fn scheme_named<'a>(document: &'a Value, name: &str) -> Option<&'a Value> {
    document["components"]["securitySchemes"].get(name).or(document["securityDefinitions"].get(name))
}

/// Tells whether a security scheme is a signature or an authorizer, and not an API key or only documentation.
pub fn authorizes(scheme: &Value) -> bool {
    scheme[AUTHORIZER].is_object() || text(&scheme[AUTH_TYPE]).eq_ignore_ascii_case("awsSigv4")
}

fn upper(value: &Value) -> Value {
    value.as_str().map(str::to_ascii_uppercase).into()
}

struct Importer<'a> {
    document: &'a Value,
    api: &'a str,
    existing: Option<&'a Tree>,
    parts: Parts,
}

struct Operation<'a> {
    path: &'a str,
    method: String,
    /// This is what the document says of the whole path.
    shared: &'a Value,
    own: &'a Value,
}

impl<'a> Importer<'a> {
    /// Adds a part to a collection, unless it has been added, and returns its id. `identity` has the members that tell it
    /// from the others, and its id is derived from those as a template's resource's is.
    fn add(&mut self, collection: &str, identity: &[(&str, &str)], mut members: Value) -> String {
        let collection = format!("{}/{collection}", self.api);
        let mut others = self.existing.iter().flat_map(|tree| tree.list(&collection));
        let same = others.find(|other| identity.iter().all(|(name, value)| other.text(name) == *value));
        let id = same.map_or_else(|| derived_id(&Vec::from_iter(identity.iter().map(|it| it.1))), |it| it.id().into());
        identity.iter().for_each(|(name, value)| members[name] = json!(value));
        let path = format!("{collection}/{id}");
        if self.parts.iter().all(|(other, _)| *other != path) {
            self.parts.push((path, members));
        }
        id
    }

    fn resolved(&self, value: &'a Value) -> Result<&'a Value> {
        normal_form::resolved(self.document, value)
    }

    fn endpoint_is_disabled(&self) -> Option<bool> {
        let places = [self.document, &self.document["servers"][0]];
        places
            .iter()
            .find_map(|it| flag(&it["x-amazon-apigateway-endpoint-configuration"]["disableExecuteApiEndpoint"]))
    }

    fn operations(&self) -> Vec<Operation<'a>> {
        let mut operations = Vec::new();
        for (path, shared) in entries(&self.document["paths"]) {
            for (key, own) in entries(shared).filter(|(key, _)| METHODS.contains(key)) {
                let method = if key == ANY_METHOD { "ANY".into() } else { key.to_ascii_uppercase() };
                operations.push(Operation { path, method, shared, own });
            }
        }
        operations
    }

    /// Returns the members that say how an operation is authorized. `add_authorizer` takes a scheme with its name, and
    /// returns the type of the authorization and the authorizer's id.
    fn security(
        &mut self,
        operation: &Value,
        add_authorizer: fn(&mut Self, &str, &Value) -> (&'static str, String),
    ) -> Result<Value> {
        let mut members = json!({ "authorizationType": "NONE" });
        if operation[AUTH]["type"] == "AWS_IAM" {
            members["authorizationType"] = "AWS_IAM".into();
        }
        let requirements = template::as_list(&operation["security"]);
        // SAM marks an operation that must not get the default authorizer with this name.
        for (name, scopes) in requirements.iter().flat_map(entries).filter(|(name, _)| *name != "NONE") {
            let undefined = || Error::invalid(format!("The OpenAPI document has no security scheme {name:.200}."));
            let scheme = scheme_named(self.document, name).ok_or_else(undefined)?;
            if scheme[AUTHORIZER].is_object() {
                let (kind, id) = add_authorizer(self, name, scheme);
                (members["authorizationType"], members["authorizerId"]) = (kind.into(), id.into());
                members["authorizationScopes"] = Some(words(scopes)).filter(|it| !it.is_empty()).into();
            } else if authorizes(scheme) {
                members["authorizationType"] = "AWS_IAM".into();
            } else if scheme["type"] == "apiKey" && text(&scheme["name"]).eq_ignore_ascii_case("x-api-key") {
                members["apiKeyRequired"] = true.into();
            }
        }
        Ok(members)
    }
}
