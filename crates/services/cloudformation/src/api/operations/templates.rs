//! The operations that read a template.

use std::collections::BTreeSet;

use base::{Error, Result};
use serde_json::Value;
use service::Call;
use template::{Template, as_list};

use super::{Service, change_sets};
use crate::{Source, api::model::*, design::read_template};

pub(super) const NAMED_IAM: &str = "CAPABILITY_NAMED_IAM";
const NAMED_IAM_TYPES: [&str; 5] = ["Group", "InstanceProfile", "ManagedPolicy", "Role", "User"];
/// This stands for the template of a stack of format 1, which has not kept its own.
const NO_TEMPLATE: &str = r#"{"Resources": {}}"#;

/// Returns the template that a request has or names.
pub(super) async fn text(call: &Call<'_>, body: Option<String>, url: Option<String>) -> Result<String> {
    let text = match (body, url) {
        (Some(body), None) => body,
        (None, Some(url)) => read_template(call.services, &call.caller, &url).await?,
        _ => return Err(Error::invalid("Either Template URL or Template Body must be specified.")),
    };
    Ok(text.trim_start_matches('\u{feff}').into())
}

pub(super) fn parse(text: &str) -> Result<Template> {
    aws_protocol::offload_if_large(text.as_bytes(), || Template::parse(text))
        .map_err(|wrong| Error::invalid(format!("Template format error: {}", wrong.in_file(""))))
}

fn resources(template: &Template) -> impl Iterator<Item = (&str, &Value)> {
    let all = template.written("Resources").as_object().into_iter().flat_map(|resources| resources.values());
    all.filter_map(|resource| Some((resource["Type"].as_str()?, &resource["Properties"])))
}

/// Returns the capability that a template needs, and the types that need it.
pub(super) fn capability(template: &Template) -> Option<(&'static str, BTreeSet<&str>)> {
    let is_named = |(kind, properties): (&str, &Value)| {
        let noun = kind.strip_prefix("AWS::IAM::").filter(|noun| NAMED_IAM_TYPES.contains(noun));
        noun.is_some_and(|noun| !properties[format!("{noun}Name")].is_null())
    };
    let kinds = resources(template).filter_map(|(kind, properties)| match kind {
        "AWS::Serverless::Function" if properties["Role"].is_null() => Some("AWS::IAM::Role"),
        _ => kind.starts_with("AWS::IAM::").then_some(kind),
    });
    let capability = if resources(template).any(is_named) { NAMED_IAM } else { "CAPABILITY_IAM" };
    Some((capability, kinds.collect::<BTreeSet<_>>())).filter(|(_, kinds)| !kinds.is_empty())
}

fn summary(template: &Template) -> GetTemplateSummaryOutput {
    let text = |section| template.written(section).as_str().map(String::from);
    let declaration = |it: template::Parameter| ParameterDeclaration {
        parameter_key: Some(it.name.into()),
        parameter_type: Some(it.kind.into()),
        no_echo: Some(it.is_secret),
        description: it.description.map(Into::into),
        parameter_constraints: Some(ParameterConstraints {
            allowed_values: Some(it.allowed_values).filter(|it| !it.is_empty()),
        }),
        default_value: it.default,
    };
    let (capability, kinds) = capability(template).unzip();
    let transforms = as_list(template.written("Transform")).iter().filter_map(|it| Some(it.as_str()?.into()));
    GetTemplateSummaryOutput {
        parameters: Some(template.parameters().map(declaration).collect()),
        description: text("Description"),
        capabilities: capability.map(|it| vec![it.into()]),
        capabilities_reason: kinds
            .map(|it| format!("The following resource(s) require capabilities: [{}]", Vec::from_iter(it).join(", "))),
        resource_types: Some(resources(template).map(|(kind, _)| kind.into()).collect()),
        version: text("AWSTemplateFormatVersion").or(Some("2010-09-09".into())),
        metadata: Some(template.written("Metadata")).filter(|it| !it.is_null()).map(Value::to_string),
        declared_transforms: Some(transforms.collect()),
    }
}

pub async fn get_template_summary(
    service: &Service,
    call: &Call<'_>,
    input: GetTemplateSummaryInput,
) -> Result<GetTemplateSummaryOutput> {
    let Some(name) = &input.stack_name else {
        call.caller.authorize("cloudformation:GetTemplateSummary", &"*")?;
        return Ok(summary(&parse(&text(call, input.template_body, input.template_url).await?)?));
    };
    let view = service.view(&call.caller, "GetTemplateSummary", call.region, name)?;
    match service.source_of(&view).await? {
        Some(source) => Ok(summary(&parse(&source.text)?)),
        None => {
            let declaration =
                |name: &String| ParameterDeclaration { parameter_key: Some(name.clone()), ..Default::default() };
            let parameters = Some(view.stack.parameters.keys().map(declaration).collect());
            Ok(GetTemplateSummaryOutput { parameters, ..Default::default() })
        }
    }
}

pub async fn validate_template(
    _: &Service,
    call: &Call<'_>,
    input: ValidateTemplateInput,
) -> Result<ValidateTemplateOutput> {
    call.caller.authorize("cloudformation:ValidateTemplate", &"*")?;
    let GetTemplateSummaryOutput {
        parameters,
        description,
        capabilities,
        capabilities_reason,
        declared_transforms,
        ..
    } = summary(&parse(&text(call, input.template_body, input.template_url).await?)?);
    let briefly = |ParameterDeclaration { parameter_key, default_value, no_echo, description, .. }| TemplateParameter {
        parameter_key,
        default_value,
        no_echo,
        description,
    };
    let parameters = parameters.map(|all| all.into_iter().map(briefly).collect());
    Ok(ValidateTemplateOutput { parameters, description, capabilities, capabilities_reason, declared_transforms })
}

pub async fn get_template(service: &Service, call: &Call<'_>, input: GetTemplateInput) -> Result<GetTemplateOutput> {
    let source: Option<Source> = match (&input.change_set_name, &input.stack_name) {
        (Some(name), stack) => {
            let change_set = change_sets::find(service, call, "GetTemplate", name, stack.as_deref())?;
            Some(service.load_file(&change_set.stack, &change_set.source).await?)
        }
        (None, Some(stack)) => {
            service.source_of(&service.view(&call.caller, "GetTemplate", call.region, stack)?).await?
        }
        (None, None) => return Err(Error::invalid("StackName is required if ChangeSetName is not specified.")),
    };
    let is_for_sam = call.header("user-agent").is_some_and(|agent| agent.contains("aws-sam-cli"));
    let text = |source: Source| if is_for_sam { with_s3_urls(source, &call.base_url()) } else { source.text };
    Ok(GetTemplateOutput {
        template_body: Some(source.map_or_else(|| NO_TEMPLATE.into(), text)),
        stages_available: Some(vec![TemplateStage::Original]),
    })
}

/// SAM names a nested template by a URL on this server, and then can't read that URL when it deletes the stack.
fn with_s3_urls(Source { text, nested, .. }: Source, base_url: &str) -> String {
    let objects = nested.keys().filter_map(|url| Some((url, url.strip_prefix(base_url)?)));
    objects.fold(text, |text, (url, object)| text.replace(url, &format!("s3:/{object}")))
}
