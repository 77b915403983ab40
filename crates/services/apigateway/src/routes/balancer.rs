//! A load balancer's rules. Its items have the properties of a template.

use std::{collections::HashMap, sync::Arc};

use base::{Account, Error, FunctionName, Result};
use delivery::Destination;
use hyper::StatusCode;
use ipnet::IpNet;
use serde_json::Value;
use service::resource::as_text;
use template::as_list;
use wildmatch::WildMatch;

use super::{mapped::status_of, unsupported};
use crate::definitions::{
    Item, Tree,
    json::{flag, text, words},
};

pub struct Balancer {
    pub arn: String,
    pub region: String,
    /// A request is for the first rule that fits it.
    pub rules: Vec<Rule>,
    /// The keys are ARNs.
    pub groups: HashMap<String, Group>,
}

pub struct Group {
    pub function: FunctionName,
    pub has_all_values: bool,
}

pub struct Rule {
    /// A rule whose conditions can't be worked out has none, so it refuses all requests that no earlier rule takes.
    pub conditions: Vec<Condition>,
    pub action: Result<Action, String>,
}

/// A condition holds if any of its values fits.
pub enum Condition {
    Path(Vec<WildMatch>),
    Method(Vec<String>),
    Host(Vec<WildMatch>),
    Header(String, Vec<WildMatch>),
    Query(Vec<[WildMatch; 2]>),
    SourceIp(Vec<IpNet>),
}

pub enum Action {
    /// Each target group has its weight.
    Forward(Vec<(String, u32)>),
    Respond {
        status: StatusCode,
        content_type: String,
        body: String,
    },
    /// The location can have `#{host}`, `#{path}` and the like.
    Redirect {
        status: StatusCode,
        location: String,
    },
}

fn number(value: &Value) -> Option<u32> {
    as_text(value).parse().ok()
}

impl Balancer {
    /// The balancer has one address here, so one listener serves: that for HTTPS, or else the one with the lowest port.
    pub(super) fn new(balancer: &Item, tree: &Tree, account: &Account) -> Self {
        let listeners = tree.list(&format!("{}/listeners", balancer.path));
        let listener = listeners.min_by_key(|it| (it.text("Protocol") != "HTTPS", number(&it.members["Port"])));
        let mut rules = Vec::from_iter(listener.iter().flat_map(|it| tree.list(&format!("{}/rules", it.path))));
        rules.sort_by_key(|rule| number(&rule.members["Priority"]));
        let group = |item: &Arc<Item>| {
            let Destination::Function(function) = Destination::from_arn(item.text("Function"), account)? else {
                return None;
            };
            Some((
                item.text("Arn").into(),
                Group { function, has_all_values: flag(&item.members["HasAllValues"]) == Some(true) },
            ))
        };
        Self {
            arn: balancer.site_arn(account),
            region: balancer.region.clone(),
            rules: rules.into_iter().chain(listener).map(|it| Rule::new(it)).collect(),
            groups: tree.list("/targetgroups").filter_map(group).collect(),
        }
    }
}

fn conditions_of(rule: &Item) -> Result<Vec<Condition>> {
    as_list(&rule.members["Conditions"]).iter().map(Condition::new).collect()
}

/// A rule has one action, unless others authenticate before it, which yukue can't.
fn action_of(rule: &Item) -> Result<Action> {
    let actions = as_list(&rule.members["Actions"]).iter().map(Action::new).collect::<Result<Vec<_>>>()?;
    actions.into_iter().next().ok_or_else(|| Error::invalid("It needs an action."))
}

impl Rule {
    /// Takes a rule, or a listener for its default actions.
    fn new(item: &Item) -> Self {
        Self {
            conditions: conditions_of(item).unwrap_or_default(),
            action: Self::check(item).map_err(|it| it.to_string()),
        }
    }

    pub(super) fn check(item: &Item) -> Result<Action> {
        conditions_of(item).and(action_of(item))
    }
}

impl Condition {
    fn new(given: &Value) -> Result<Self> {
        let values = |config: &str| given[config].get("Values").unwrap_or(&given["Values"]);
        let any_case = |config| words(values(config)).iter().map(|it| WildMatch::new_case_insensitive(it)).collect();
        if given.to_string().contains("\"RegexValues\"") {
            return unsupported("a rule's RegexValues");
        }
        Ok(match text(&given["Field"]) {
            "path-pattern" => {
                Self::Path(words(values("PathPatternConfig")).iter().map(|it| WildMatch::new(it)).collect())
            }
            "http-request-method" => Self::Method(words(values("HttpRequestMethodConfig"))),
            "host-header" => Self::Host(any_case("HostHeaderConfig")),
            "http-header" => {
                Self::Header(text(&given["HttpHeaderConfig"]["HttpHeaderName"]).into(), any_case("HttpHeaderConfig"))
            }
            "query-string" => {
                let pattern = |it: &Value| WildMatch::new_case_insensitive(&template::scalar(it).unwrap_or("*".into()));
                Self::Query(
                    as_list(values("QueryStringConfig"))
                        .iter()
                        .map(|it| [&it["Key"], &it["Value"]].map(pattern))
                        .collect(),
                )
            }
            "source-ip" => {
                let ranges = words(values("SourceIpConfig")).iter().map(|it| it.parse()).collect::<Result<_, _>>();
                Self::SourceIp(ranges.map_err(|_| Error::invalid("A source-ip must be a range, such as 10.0.0.0/8."))?)
            }
            other => return Err(Error::invalid(format!("A rule has no condition {other:.100}."))),
        })
    }
}

impl Action {
    fn new(given: &Value) -> Result<Self> {
        Ok(match text(&given["Type"]) {
            "forward" => {
                let groups = given["ForwardConfig"].get("TargetGroups").unwrap_or(given);
                let weighted =
                    |it: &Value| (text(&it["TargetGroupArn"]).into(), number(&it["Weight"]).unwrap_or(1).min(999));
                Self::Forward(as_list(groups).iter().map(weighted).collect())
            }
            "fixed-response" => {
                let [status, content_type, body] = ["StatusCode", "ContentType", "MessageBody"]
                    .map(|name| as_text(&given["FixedResponseConfig"][name]));
                Self::Respond { status: status_of(&status)?, content_type, body }
            }
            "redirect" => {
                let config = &given["RedirectConfig"];
                let part = |name: &str, usual: &str| template::scalar(&config[name]).unwrap_or(usual.into());
                let (scheme, host) = (part("Protocol", "#{protocol}").to_ascii_lowercase(), part("Host", "#{host}"));
                let (port, path, query) =
                    (part("Port", "#{port}"), part("Path", "/#{path}"), part("Query", "#{query}"));
                let status = status_of(text(&config["StatusCode"]).trim_start_matches("HTTP_"))?;
                Self::Redirect { status, location: format!("{scheme}://{host}:{port}{path}?{query}") }
            }
            other => return unsupported(format_args!("the action {other:.100}")),
        })
    }
}
