//! An API's stages, and each stage's routes.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use base::{Account, Error, Name, Result};
use delivery::Destination;
use http_event::Cors;
use hyper::StatusCode;
use percent_encoding::percent_decode_str;
use policy::Policy;
use serde_json::Value;
use service::Scope;

use super::{
    Authorization, Authorizer, Change, Context, Expression, Integration, Rate, Validator, mapped,
    path::{self, Pattern},
    schema::Schemas,
    unsupported,
};
use crate::definitions::{
    Item, Kind, Tree,
    json::{entries, merged, text, texts, words},
};

pub struct Api {
    pub arn: String,
    pub is_rest: bool,
    /// An API whose endpoint is disabled has none.
    pub stages: BTreeMap<String, Stage>,
}

pub struct Stage {
    pub region: String,
    pub api_id: String,
    pub api_arn: String,
    pub is_rest: bool,
    pub name: String,
    /// This is null if there are none.
    pub variables: Value,
    /// A request is for the first route that fits it.
    pub routes: Vec<Route>,
    pub policy: Result<Option<Policy>, String>,
    pub binary_types: Vec<String>,
    pub cors: Option<Cors>,
    pub takes_key_from_authorizer: bool,
    pub gateway_responses: HashMap<String, GatewayResponse>,
    pub access_log: Option<(Name, Expression)>,
    /// These are the metrics' scopes for the API, and for the stage.
    pub scopes: [Scope; 2],
}

pub struct Route {
    /// This is `ANY` for all methods.
    pub method: String,
    /// The default route has none.
    pub path: Option<String>,
    pattern: Option<Pattern>,
    /// This is like `GET /orders/{id}`, or is `$default`.
    pub key: String,
    pub resource_id: String,
    pub operation_name: Value,
    pub authorization: Result<Authorization, String>,
    pub needs_api_key: bool,
    pub validator: Result<Validator, String>,
    pub integration: Result<Integration, String>,
    pub rate: Option<Rate>,
    pub has_own_metrics: bool,
}

/// A REST API's own form of a refusal.
pub struct GatewayResponse {
    pub status: Option<StatusCode>,
    pub headers: Vec<Change>,
    /// This is a content type, and a body.
    pub template: Option<(String, Expression)>,
}

impl GatewayResponse {
    pub(super) fn new(item: &Item) -> Result<Self> {
        let templates = texts(&item.members["responseTemplates"]).filter(|(_, body)| !body.is_empty());
        let template = templates.min_by_key(|(kind, _)| *kind != "application/json");
        Ok(Self {
            status: Some(item.text("statusCode")).filter(|it| !it.is_empty()).map(mapped::status_of).transpose()?,
            headers: mapped::mappings_in(&item.members["responseParameters"], "gatewayresponse.")?,
            template: template.map(|(kind, body)| (kind.into(), Expression::of_text(body))),
        })
    }
}

/// In a policy, `execute-api:/` stands for the start of the API's own ARNs.
pub(super) fn policy_of(api: &Item, account: &Account) -> Result<Option<Policy>> {
    let own = format!("\"{}/", api.site_arn(account));
    let written = api.text("policy").replace("\\/", "/").replace("\"execute-api:/", &own);
    match (!written.is_empty()).then(|| Policy::parse(&written, policy::Kind::Resource)).transpose() {
        Err(why) if why.contains(policy::CANNOT_EVALUATE) => {
            Err(Error::Unsupported(format!("In the API's policy, {why}.")))
        }
        parsed => parsed.map_err(|why| Error::invalid(format!("Invalid policy document. {why}."))),
    }
}

pub(super) fn access_log_of(stage: &Item, account: &Account) -> Result<Option<(Name, Expression)>> {
    let settings = &stage.members["accessLogSettings"];
    match (text(&settings["destinationArn"]), text(&settings["format"]).trim()) {
        ("", _) | (_, "") => Ok(None),
        (arn, format) => match Destination::from_arn(arn, account) {
            Some(Destination::LogGroup(group)) => Ok(Some((group, Expression::of_text(format)))),
            _ => unsupported("access logs that go anywhere but to a log group of its own"),
        },
    }
}

fn cors_of(api: &Item) -> Option<Cors> {
    let given = &api.members["corsConfiguration"];
    let cors = Cors {
        allow_credentials: given["allowCredentials"].as_bool(),
        allow_headers: words(&given["allowHeaders"]),
        allow_methods: words(&given["allowMethods"]),
        allow_origins: words(&given["allowOrigins"]),
        expose_headers: words(&given["exposeHeaders"]),
        max_age_secs: given["maxAge"].as_i64(),
    };
    (!cors.allow_origins.is_empty()).then_some(cors)
}

fn reason(error: Error) -> String {
    error.to_string()
}

impl Api {
    pub(super) fn new(api: &Item, tree: &Tree, account: &Account) -> Self {
        let stages = tree.list(&format!("{}/stages", api.path)).filter(|_| !api.is_on("disableExecuteApiEndpoint"));
        let stages = stages.map(|stage| (stage.id().into(), Stage::new(api, stage, &tree.served_by(stage), account)));
        Self { arn: api.site_arn(account), is_rest: api.kind() == Kind::RestApi, stages: stages.collect() }
    }

    /// Returns the stage that a path names, or else the default one, and the path within that.
    pub fn stage_for<'a>(&self, path: &'a str) -> Option<(&Stage, &'a str)> {
        let inner = path.strip_prefix('/')?;
        let (name, rest) = inner.find('/').map_or((inner, "/"), |slash| inner.split_at(slash));
        let named = self.stages.get(name).filter(|_| name != "$default").map(|stage| (stage, rest));
        named.or_else(|| Some((self.stages.get("$default")?, path)))
    }
}

impl Stage {
    fn new(api: &Item, stage: &Item, tree: &Tree, account: &Account) -> Self {
        let is_rest = api.kind() == Kind::RestApi;
        let variables = &stage.members[if is_rest { "variables" } else { "stageVariables" }];
        let deployed = tree.items.get(&api.path).map_or(api, |it| it);
        let responses = tree.list(&format!("{}/gatewayresponses", api.path));
        let dimension = if is_rest { ("ApiName", api.text("name")) } else { ("ApiId", api.id()) };
        let mut scopes = [(); 2].map(|()| Scope::new(&api.region, "AWS/ApiGateway", Some(dimension)));
        scopes[1].dimensions.push(("Stage".into(), stage.id().into()));
        Self {
            region: api.region.clone(),
            api_id: api.id().into(),
            api_arn: api.site_arn(account),
            is_rest,
            name: stage.id().into(),
            variables: entries(variables).next().map(|_| variables.clone()).into(),
            routes: routes_of(api, stage, Context { account, tree, variables: Some(variables) }),
            policy: match policy_of(deployed, account) {
                Ok(None) if words(&api.members["endpointConfiguration"]["types"]).contains(&"PRIVATE".into()) => {
                    Err("A private API needs a resource policy.".into())
                }
                policy => policy.map_err(reason),
            },
            binary_types: words(&deployed.members["binaryMediaTypes"]).iter().map(|it| it.replace("~1", "/")).collect(),
            cors: cors_of(api),
            takes_key_from_authorizer: deployed.text("apiKeySource") == "AUTHORIZER",
            gateway_responses: responses
                .filter_map(|it| Some((it.id().into(), GatewayResponse::new(it).ok()?)))
                .collect(),
            access_log: access_log_of(stage, account).ok().flatten(),
            scopes,
        }
    }

    /// Returns the parts of a path as they came, and decoded. A REST API passes over the empty ones.
    pub fn parts_of<'a>(&self, path: &'a str) -> (Vec<&'a str>, Vec<Cow<'a, str>>) {
        let raw = Vec::from_iter(path::parts(path).filter(|part| !self.is_rest || !part.is_empty()));
        let decoded = raw.iter().map(|part| percent_decode_str(part).decode_utf8_lossy()).collect();
        (raw, decoded)
    }

    /// Returns a request's route and its path parameters, which only an HTTP API decodes.
    pub fn route_for(&self, method: &str, path: &str) -> Option<(&Route, Vec<(&str, String)>)> {
        let (raw, decoded) = self.parts_of(path);
        let fits = |it: &&Route| {
            (it.method == method || it.method == "ANY") && it.pattern.as_ref().is_none_or(|it| it.fits(&decoded))
        };
        let route = self.routes.iter().find(fits)?;
        let own = route.path.as_deref().unwrap_or("/");
        Some((
            route,
            if self.is_rest {
                path::parameters(own, &raw).collect()
            } else {
                path::parameters(own, &decoded).collect()
            },
        ))
    }

    /// Tells whether a REST API takes a content type for binary. A type may end in `*`, or be `*/*`.
    pub fn is_binary(&self, content_type: &str) -> bool {
        self.binary_types
            .iter()
            .any(|pattern| wildmatch::WildMatch::new_case_insensitive(pattern).matches(content_type))
    }
}

impl Route {
    /// Returns the ARN for which a function's policy must admit the API. It has the route's path, and not the request's.
    pub fn source_arn(&self, Stage { api_arn, name, .. }: &Stage, method: &str) -> String {
        self.path
            .as_ref()
            .map_or_else(|| format!("{api_arn}/{name}/$default"), |path| format!("{api_arn}/{name}/{method}{path}"))
    }
}

fn routes_of(api: &Item, stage: &Item, context: Context) -> Vec<Route> {
    let (tree, is_rest) = (context.tree, api.kind() == Kind::RestApi);
    let authorizers = tree.list(&format!("{}/authorizers", api.path));
    let authorizers =
        HashMap::from_iter(authorizers.map(|it| (it.id(), Authorizer::new(it, context).map(Arc::new).map_err(reason))));
    let schemas =
        Schemas::new(tree.list(&format!("{}/models", api.path)).map(|it| &**it)).map(Arc::new).map_err(reason);
    let route = |item: &Arc<Item>| {
        let resource = tree.parent(&item.path).ok().flatten().filter(|_| is_rest);
        let (key, integration) = match resource {
            Some(resource) => {
                (format!("{} {}", item.id(), tree.resource_path(resource)), format!("{}/integration", item.path))
            }
            None => (item.text("routeKey").into(), format!("{}/{}", api.path, item.text("target"))),
        };
        let (method, path) = path::split_key(&key).ok()?;
        let integration =
            tree.items.get(&integration).filter(|it| matches!(it.kind(), Kind::Integration | Kind::HttpIntegration));
        let settings = settings_of(stage, &key);
        Some(Route {
            method: method.into(),
            path: path.map(Into::into),
            pattern: path.map(Pattern::new),
            resource_id: resource.map_or(&*key, |it| it.id()).into(),
            operation_name: item.members["operationName"].clone(),
            authorization: Authorization::new(item, &authorizers),
            needs_api_key: item.is_on("apiKeyRequired"),
            validator: Validator::new(item, &schemas, context),
            integration: integration
                .ok_or("It has no integration.".into())
                .and_then(|it| Integration::new(it, context).map_err(reason)),
            rate: Rate::new(&settings["throttlingRateLimit"], &settings["throttlingBurstLimit"]),
            has_own_metrics: settings["metricsEnabled"] == true || settings["detailedMetricsEnabled"] == true,
            key,
        })
    };
    let items = tree.below(&api.path).filter(|item| matches!(item.kind(), Kind::Method | Kind::Route));
    let mut routes = Vec::from_iter(items.filter_map(route));
    // An HTTP API prefers any route without a greedy parameter, where a REST API goes by the parts from left to right.
    let is_last = |it: &Route| (it.pattern.is_none(), !is_rest && it.pattern.as_ref().is_some_and(Pattern::is_greedy));
    routes
        .sort_by(|a, b| (is_last(a), &a.pattern, a.method == "ANY").cmp(&(is_last(b), &b.pattern, b.method == "ANY")));
    routes
}

/// Returns a route's settings, over those of its whole stage. A REST API's keys are `*/*`, or like `~1orders/GET`.
fn settings_of(stage: &Item, key: &str) -> Value {
    let (method, path) = key.split_once(' ').unwrap_or_default();
    let of_rest = |wanted: (&str, &str)| {
        let is_it = |name: &str| {
            name.replace("~1", "/")
                .rsplit_once('/')
                .is_some_and(|(own, method)| (own.trim_matches('/'), method) == wanted)
        };
        entries(&stage.members["methodSettings"]).find(|(name, _)| is_it(name)).map(|(_, settings)| settings)
    };
    let layers = [
        stage.members.get("defaultRouteSettings"),
        stage.members["routeSettings"].get(key),
        of_rest(("*", "*")),
        of_rest((path.trim_matches('/'), method)),
    ];
    layers.into_iter().flatten().fold(Value::Null, merged)
}
