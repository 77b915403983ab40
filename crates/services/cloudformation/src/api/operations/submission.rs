//! The template and the settings of `CreateStack`, `UpdateStack` and `CreateChangeSet`.

use std::collections::BTreeMap;

use base::{Error, Name, Result, Tags};
use service::Call;
use template::{ParameterValue, Template};

use super::{Service, templates};
use crate::{
    CloudFormation, Source,
    api::model::{Parameter, Tag, errors},
    definitions::{Settings, Stack},
    records::StackLock,
};

#[derive(Default)]
pub struct Submission {
    pub template_body: Option<String>,
    pub template_url: Option<String>,
    pub use_previous_template: Option<bool>,
    pub parameters: Option<Vec<Parameter>>,
    pub capabilities: Option<Vec<String>>,
    pub role_arn: Option<String>,
    pub notification_arns: Option<Vec<String>>,
    pub tags: Option<Vec<Tag>>,
}

/// Takes the members that the three inputs share.
macro_rules! submission {
    ($input:ident, $use_previous_template:expr) => {
        $crate::api::operations::submission::Submission {
            template_body: $input.template_body,
            template_url: $input.template_url,
            use_previous_template: $use_previous_template,
            parameters: $input.parameters,
            capabilities: $input.capabilities,
            role_arn: $input.role_arn,
            notification_arns: $input.notification_arns,
            tags: $input.tags,
        }
    };
}
pub(super) use submission;

pub fn wire_tags(tags: &Tags) -> Vec<Tag> {
    tags.iter().map(|(key, value)| Tag { key: key.clone(), value: value.clone() }).collect()
}

pub fn wire_parameters(parameters: &[ParameterValue]) -> Vec<Parameter> {
    let on_the_wire = |it: &ParameterValue| Parameter {
        parameter_key: Some(it.name.clone()),
        parameter_value: Some(it.shown().into()),
        resolved_value: it.resolved.clone(),
        use_previous_value: None,
    };
    parameters.iter().map(on_the_wire).collect()
}

/// Authorizes a change of an outermost stack, and locks that. Its record may say that it doesn't exist.
pub async fn lock(
    service: &Service,
    call: &Call<'_>,
    operation: &str,
    name_or_arn: &str,
) -> Result<(StackLock, Stack)> {
    let name = CloudFormation::name_in(call.region, name_or_arn);
    service.authorize(&call.caller, operation, &name)?;
    match service.find(call.region, name_or_arn) {
        Some(view) if view.is_nested() => {
            let outermost = &view.stack.name.name;
            return Err(Error::invalid(format!("{} is a nested stack. Deploy {outermost} to change it.", name.name)));
        }
        Some(view) if view.stack.running().is_some() => return Err(busy(&view.listing.arn, view.status())),
        Some(view) if view.stack.exists() => {}
        _ if name_or_arn.starts_with("arn:") => return Err(no_stack(name_or_arn)),
        _ => check_name(&name)?,
    }
    service.lock(&name).await
}

fn check_name(Name { name, .. }: &Name) -> Result<()> {
    match base::checks::is_word(name, "-", 128) && name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        true => Ok(()),
        false => Err(Error::constraint("stackName", name, "satisfy regular expression pattern: [a-zA-Z][-a-zA-Z0-9]*")),
    }
}

pub fn no_stack(name_or_arn: &str) -> Error {
    Error::NotFound(format!("Stack [{name_or_arn}] does not exist"))
}

pub fn busy(arn: &str, status: impl std::fmt::Display) -> Error {
    Error::invalid(format!("Stack:{arn} is in {status} state and can not be updated."))
}

/// Returns a stack's settings with the role that a request names, if any.
pub fn with_role(service: &Service, call: &Call, stack: &Stack, role_arn: Option<String>) -> Result<Settings> {
    role_arn.iter().try_for_each(|role_arn| service.pass_role(&call.caller, role_arn, stack))?;
    Ok(Settings { role_arn: role_arn.or_else(|| stack.settings.role_arn.clone()), ..stack.settings.clone() })
}

impl Submission {
    pub async fn read(self, service: &Service, call: &Call<'_>, stack: &Stack) -> Result<(Source, Settings)> {
        let mut source = match (self.use_previous_template, &stack.source) {
            (Some(true), Some(digest)) if self.template_body.is_none() && self.template_url.is_none() => {
                service.load_file(&stack.name, digest).await?
            }
            (Some(true), _) => {
                return Err(Error::invalid("UsePreviousTemplate needs a stack that has a template, and no other."));
            }
            _ => Source {
                text: templates::text(call, self.template_body, self.template_url).await?,
                ..Source::default()
            },
        };
        let template = templates::parse(&source.text)?;
        source.parameters = parameters(&template, self.parameters.unwrap_or_default(), stack)?;

        let mut settings = with_role(service, call, stack, self.role_arn)?;
        settings.capabilities = self.capabilities.unwrap_or_default();
        settings.notification_arns = self.notification_arns.unwrap_or(settings.notification_arns);
        if let Some(tags) = self.tags {
            let tags = tags.into_iter().map(|tag| base::Tag::from((tag.key, tag.value))).collect::<Vec<_>>();
            settings.tags = base::tagged(Tags::new(), tags)?;
        }
        // Like permissions, capabilities are not asked for under `--dev`.
        if let Some((needed, _)) = templates::capability(&template).filter(|_| !call.caller.is_on_dev_server())
            && !settings.capabilities.iter().any(|given| given == needed || given == templates::NAMED_IAM)
        {
            return Err(
                errors::INSUFFICIENT_CAPABILITIES_EXCEPTION.error(format!("Requires capabilities : [{needed}]"))
            );
        }
        Ok((source, settings))
    }
}

fn parameters(template: &Template, given: Vec<Parameter>, stack: &Stack) -> Result<BTreeMap<String, String>> {
    let previous = |name: &str| {
        let listed = stack.listings.first().and_then(|it| it.parameters.iter().find(|it| it.name == name));
        listed.map(|it| &it.value).or(stack.parameters.get(name)).filter(|_| !stack.status().is_empty()).cloned()
    };
    let (mut values, mut unknown) = (BTreeMap::new(), Vec::new());
    for Parameter { parameter_key, parameter_value, use_previous_value, .. } in given {
        let name = parameter_key.unwrap_or_default();
        match (template.parameter(&name), use_previous_value) {
            (None, _) => unknown.push(name),
            // The default counts for a parameter that the stack has not had.
            (Some(_), Some(true)) => values.extend(previous(&name).map(|value| (name, value))),
            (Some(declared), _) => {
                let value = declared.value_for(&parameter_value.unwrap_or_default());
                values.insert(name, value);
            }
        }
    }
    let lacking = template.parameters().filter(|it| it.default.is_none() && !values.contains_key(it.name));
    match Vec::from_iter(lacking.map(|it| it.name)) {
        _ if !unknown.is_empty() => {
            Err(Error::invalid(format!("Parameters: [{}] do not exist in the template", unknown.join(", "))))
        }
        lacking if !lacking.is_empty() => {
            Err(Error::invalid(format!("Parameters: [{}] must have values", lacking.join(", "))))
        }
        _ => Ok(values),
    }
}
