//! A REST API's integration that maps a request to a call of a service, or to nothing, and the answer to a response.

use base::{Arn, Error, FunctionName, Result};
use fancy_regex::Regex;
use hyper::StatusCode;
use mapping_template::Template;
use serde_json::Value;

use super::{Change, Context, Expression, Place, Verb, integration::function_in, unsupported};
use crate::definitions::{Item, json::texts};

const SERVICES: [&str; 4] = ["events", "lambda", "sns", "sqs"];

/// Each content type has a template, or `None` to pass its bodies on as they are.
pub type Templates = Vec<(String, Option<Template>)>;

pub struct Mapped {
    /// A mock has none.
    pub uri: Option<ServiceUri>,
    pub parameters: Vec<Change>,
    pub templates: Templates,
    /// A body whose type has no template is passed on, and not refused.
    pub passes_others: bool,
    pub encodes_binary: bool,
    pub responses: Vec<MappedResponse>,
    /// A response's template sets the status itself.
    pub overrides_status: bool,
}

pub struct ServiceUri {
    pub service: &'static str,
    pub region: String,
    /// It can have parameters in curly braces.
    pub path: String,
    /// This is the operation, if the URI names one, and any parameters after it.
    pub action: Option<String>,
    pub function: Option<FunctionName>,
}

pub struct MappedResponse {
    pub status: StatusCode,
    /// The default response has none.
    pub pattern: Option<Regex>,
    pub headers: Vec<Change>,
    pub templates: Templates,
    pub decodes_binary: bool,
}

pub fn status_of(text: &str) -> Result<StatusCode> {
    let status = text.parse::<StatusCode>().ok().filter(|it| (200..600).contains(&it.as_u16()));
    status.ok_or_else(|| Error::invalid(format!("The status code {text:.20} must be from 200 to 599.")))
}

fn templates_in(all: &Value) -> Result<Templates> {
    let parsed = |(kind, text): (&str, &str)| {
        let template = (!text.is_empty()).then(|| Template::parse(text)).transpose();
        // AWS stores a template unread, so a wrong one must not stop a whole stack.
        let unreadable = |why| Error::Unsupported(format!("yukue can't read the mapping template for {kind}: {why}."));
        Ok((kind.to_ascii_lowercase(), template.map_err(unreadable)?))
    };
    texts(all).map(parsed).collect()
}

/// Reads mappings whose keys are `start`, a place and a name, as in `integration.request.header.Name`.
pub(super) fn mappings_in(all: &Value, start: &str) -> Result<Vec<Change>> {
    let change = |(key, value): (&str, &str)| {
        let target = key.strip_prefix(start).and_then(|it| it.split_once('.'));
        let target = target.and_then(|(place, name)| Some((Place::named(place)?, name)));
        let (place, name) =
            target.ok_or_else(|| Error::invalid(format!("Invalid mapping expression specified: {key:.200}")))?;
        Ok(Change { verb: Verb::Overwrite, place, name: name.into(), value: Expression::of_mapping(value)? })
    };
    texts(all).filter(|(_, value)| !value.is_empty()).map(change).collect()
}

impl Mapped {
    pub(super) fn new(item: &Item, context: Context) -> Result<Self> {
        let uri = (item.text("type") == "AWS").then(|| ServiceUri::new(item.text("uri"), context)).transpose()?;
        let templates = templates_in(&item.members["requestTemplates"])?;
        if item.text("contentHandling") == "CONVERT_TO_BINARY" && uri.is_some() {
            return unsupported("CONVERT_TO_BINARY for a request");
        }
        let responses = Vec::from_iter(context.tree.list(&format!("{}/responses", item.path)));
        Ok(Self {
            overrides_status: responses.iter().any(|it| it.members.to_string().contains("responseOverride.status")),
            uri,
            parameters: mappings_in(&item.members["requestParameters"], "integration.request.")?,
            passes_others: match &*item.text("passthroughBehavior").to_ascii_uppercase() {
                "NEVER" => false,
                "WHEN_NO_TEMPLATES" => templates.is_empty(),
                _ => true,
            },
            templates,
            encodes_binary: item.text("contentHandling") == "CONVERT_TO_TEXT",
            responses: responses.iter().map(|it| MappedResponse::new(it)).collect::<Result<_>>()?,
        })
    }

    /// Picks the response for a service's status, or for a function's error message.
    pub fn response_for(&self, outcome: &str) -> Option<&MappedResponse> {
        let fits = |it: &&MappedResponse| it.pattern.as_ref().is_some_and(|it| it.is_match(outcome).unwrap_or(false));
        self.responses.iter().find(fits).or(self.responses.iter().find(|it| it.pattern.is_none()))
    }

    /// Tells whether an answer with this status becomes the same success as one with 200.
    pub fn hides(&self, status: &str) -> bool {
        let both = self.response_for(status).zip(self.response_for("200"));
        both.is_some_and(|(own, usual)| own.status.is_success() && (own.pattern.is_none() || std::ptr::eq(own, usual)))
    }
}

impl ServiceUri {
    /// Takes `arn:aws:apigateway:REGION:SERVICE:path/PATH`, or the same with `action/OPERATION` at its end.
    fn new(written: &str, context: Context) -> Result<Self> {
        let uri = context.filled(written);
        let invalid = || Error::invalid(format!("AWS ARN for integration must contain path or action: {uri:.300}"));
        let arn = Arn::parse(&uri)
            .filter(|arn| arn.service == "apigateway" && base::is_region(arn.region))
            .ok_or_else(invalid)?;
        let Some(service) = SERVICES.into_iter().find(|known| *known == arn.account) else {
            return unsupported(format_args!("integrations with {:.100}", arn.account));
        };
        let function = (service == "lambda").then(|| function_in(&uri, context)).transpose()?;
        let (path, action) = match arn.resource.split_once('/').ok_or_else(invalid)? {
            ("path", path) => (format!("/{}", path.trim_start_matches('/')), None),
            ("action", action) => ("/".into(), Some(action.into())),
            _ => return Err(invalid()),
        };
        Ok(Self {
            service,
            region: function.as_ref().map_or(arn.region, |it| &it.region).into(),
            path,
            action,
            function,
        })
    }
}

impl MappedResponse {
    pub(super) fn new(item: &Item) -> Result<Self> {
        let compiled = |written: &str| {
            let invalid =
                || Error::invalid(format!("The selection pattern {written:.200} is not a regular expression."));
            aws_protocol::users_whole_pattern(written).ok_or_else(invalid)
        };
        Ok(Self {
            status: status_of(item.id())?,
            pattern: Some(item.text("selectionPattern"))
                .filter(|it| !["", "-"].contains(it))
                .map(compiled)
                .transpose()?,
            headers: mappings_in(&item.members["responseParameters"], "method.response.")?,
            templates: templates_in(&item.members["responseTemplates"])?,
            decodes_binary: item.text("contentHandling") == "CONVERT_TO_BINARY",
        })
    }
}
