//! Functions.

use async_trait::async_trait;
use aws_protocol::{from_properties, from_stored_properties};
use base::{Account, Arn, Error, Result, TagChange, Tags};
use base64::{Engine, engine::general_purpose::STANDARD};
use runtime::languages::Languages;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use service::{
    Services,
    resource::{
        AnyResource, Built, Deploy, PhysicalId, PlannedState, Resource, StackBuilder, as_text, ignore_if_on,
        ignore_keys, left_out, return_values, tags,
    },
};
use sha2::{Digest, Sha256};
use template::Properties;

use super::{Code, layers, with_members};
use crate::{
    Lambda, Resource as TaggedResource,
    definitions::{Config, FunctionName, Runtime, Target, Vpc},
    model::{CreateFunctionRequest, SnapStart, UpdateFunctionCodeRequest},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub name: FunctionName,
    pub code: Code,
    /// The settings are named like the members of `CreateFunction`.
    settings: Value,
    tags: Tags,
    reserved_concurrency: Option<i64>,
    loops_allowed: bool,
}

pub fn function_id(name: &FunctionName) -> PhysicalId {
    PhysicalId::new(&name.region, format!("function {}", name.name))
}

pub fn name_in(stack: &StackBuilder, it: &Properties, property: &str) -> template::Result<FunctionName> {
    let name = FunctionName::parse(&it.need::<String>(property)?, None, stack.region(), stack.account());
    name.map_err(|error| it.diagnostic_on(property, error))
}

/// Returns the function that a property names, or `None` if that function is left out.
pub fn named(stack: &StackBuilder, it: &Properties, property: &str) -> template::Result<Option<FunctionName>> {
    Ok(Some(name_in(stack, it, property)?).filter(|name| !stack.is_left_out(&name.arn(stack.account()))))
}

pub fn live(services: &Services, name: &FunctionName) -> Option<Target> {
    services.get::<Lambda>().read(&services.access.server(), "lambda:GetFunction", name).ok()
}

pub fn function(stack: &StackBuilder, it: &Properties) -> Built {
    let name = FunctionName::parse(&stack.name(it, "FunctionName", 64)?, None, stack.region(), stack.account());
    let name = name.map_err(|error| it.diagnostic_on("FunctionName", error))?.with(None);
    let return_values = return_values(
        &name.name,
        [
            ("Arn", &name.arn(stack.account())),
            ("SnapStartResponse.ApplyOn", "None"),
            ("SnapStartResponse.OptimizationStatus", "Off"),
        ],
    );
    if it.get::<String>("PackageType")?.is_some_and(|kind| kind == "Image") {
        return left_out(Some(return_values), "yukue runs no container images");
    }
    let runtime: String = it.need("Runtime")?;
    let no_server = Languages::new(Default::default(), None);
    let languages = stack.services.map_or(&no_server, |services| &services.get::<Lambda>().host.machine.languages);
    if let (Ok(_), Err(why)) = (Runtime::parse(runtime.clone()), languages.check_known(&runtime)) {
        return left_out(Some(return_values), why);
    }
    let mut settings = it.pick("Architectures DeadLetterConfig Description Environment EphemeralStorage Handler LoggingConfig MemorySize Role Runtime Timeout TracingConfig")?;
    if stack.is_left_out(&as_text(&settings["Role"])) && !stack.has_previous(it) {
        return left_out(Some(return_values), "its role is");
    }
    if let Some(queue) = it.get_if_generated::<Value>("DeadLetterQueue")? {
        settings["DeadLetterConfig"] = json!({ "TargetArn": queue["TargetArn"] });
    }
    if let Some(mode) = it.get_if_generated::<String>("TracingMode")?.filter(|mode| mode != "Disabled") {
        settings["TracingConfig"] = json!({ "Mode": mode });
    }
    if !stack.runs(&as_text(&settings["DeadLetterConfig"]["TargetArn"])) {
        it.note(it.diagnostic("Its dead-letter queue or topic is left out."));
        settings["DeadLetterConfig"] = Value::Null;
    }
    add_settings_without_effect(stack, it, &mut settings);
    let layers = layers::of_function(stack, it)?;
    if !layers.is_empty() {
        settings["Layers"] = layers.into();
    }
    let reserved_concurrency = it.get::<u32>("ReservedConcurrentExecutions")?.map(i64::from);
    let loops_allowed = it.value("RecursiveLoop")? == "Allow";
    let function = Function {
        name,
        code: code(stack, it, &runtime)?,
        settings,
        tags: tags(it)?,
        reserved_concurrency,
        loops_allowed,
    };
    stack.add(it, function).map(|()| Ok(return_values))
}

/// A setting that is only stored must not stop a deploy, and it often refers to what yukue lacks, such as a subnet. So
/// it is stored only if it resolves to a valid value.
fn add_settings_without_effect(stack: &StackBuilder, it: &Properties, settings: &mut Value) {
    let mut store = |property, member: &str, is_valid: fn(&Value) -> bool| {
        if let Some(value) = it.value(property).ok().filter(|value| !value.is_null() && is_valid(value)) {
            settings[member] = value;
        }
    };
    store("KmsKeyArn", "KMSKeyArn", |value| {
        value.as_str().is_some_and(|arn| Arn::parse(arn).is_some_and(|arn| arn.service == "kms"))
    });
    store("SnapStart", "SnapStart", |value| from_properties::<SnapStart>(value).is_ok());
    store("VpcConfig", "VpcConfig", |value| from_properties(value).and_then(|it| Vpc::default().with(it)).is_ok());
    ignore_keys(stack, it, "KmsKeyArn SourceKMSKeyArn");
    // Any change of a function already makes SAM's next version. The others are about AWS's machines and images.
    it.accept(
        "AutoPublishAliasAllProperties AutoPublishCodeSha256 VersionDescription CapacityProviderConfig ImageConfig \
         ImageUri RuntimeManagementConfig",
    );
    // This one is not evaluated, since its alarms and hooks refer back to the function.
    it.ignore("DeploymentPreference");
    ignore_if_on(
        it,
        "CodeSigningConfigArn DurableConfig FileSystemConfigs FunctionScalingConfig PropagateTags \
         ProvisionedConcurrencyConfig PublishToLatestPublished TenancyConfig VersionDeletionPolicy",
    );
}

fn code(stack: &StackBuilder, it: &Properties, runtime: &str) -> template::Result<Code> {
    let written = it.need::<Value>("Code")?;
    let file = if runtime.starts_with("node") { "index.js" } else { "index.py" }.into();
    let inline = written["ZipFile"].as_str().map(|text| Ok(Code::inline(file, text)));
    let nowhere = || Err("Its code must be a path that is written out, inline, or an object in a bucket.".into());
    let code = inline.or_else(|| Code::find(stack, it, &written)).unwrap_or_else(nowhere);
    code.map_err(|why| it.diagnostic_on(if it.resource.is_generated { "CodeUri" } else { "Code" }, why))
}

/// Returns a function's configuration as it will be after the deploy.
pub fn planned_config(plan: &PlannedState, name: &FunctionName) -> Result<Config> {
    match (plan.planned(&function_id(name))?.and_then(AnyResource::downcast::<Function>), live(plan.deploy, name)) {
        (Some(function), _) => function.config(plan.deploy.account()),
        (_, Some(target)) => Ok(target.version.config.clone()),
        _ => Err(Error::invalid(format!("The function {name} is neither in the template nor on the server."))),
    }
}

impl Function {
    /// Returns the members of `CreateFunction`, without the zip.
    fn properties(&self) -> Value {
        with_members(
            &self.settings,
            [("FunctionName", json!(self.name.name)), ("Code", json!({})), ("Tags", json!(self.tags))],
        )
    }

    pub fn config(&self, account: &Account) -> Result<Config> {
        Config::new(&from_stored_properties(&self.properties())?, &self.name, account)
    }
}

#[async_trait]
impl Resource for Function {
    fn physical_id(&self) -> PhysicalId {
        function_id(&self.name)
    }

    fn check(&self, account: &Account) -> Result<()> {
        self.name.check_new()?;
        Config::new(&from_properties(&self.properties())?, &self.name, account).map(drop)
    }

    fn packed_code(&self) -> Option<&String> {
        self.code.digest()
    }

    async fn exists(&self, deploy: &Deploy<'_>) -> Result<bool> {
        Ok(live(deploy, &self.name).is_some())
    }

    async fn put(&self, deploy: &Deploy<'_>, _: bool) -> Result<()> {
        let (lambda, caller, name) = (deploy.get::<Lambda>(), deploy.caller, &self.name);
        let zip = self.code.zip(deploy).await?;
        let function = match live(deploy, name) {
            None => {
                let mut input: CreateFunctionRequest = from_stored_properties(&self.properties())?;
                input.code.zip_file = Some(zip);
                lambda.create_function(caller, name, input).await?.function
            }
            Some(old) => {
                let config = self.config(deploy.account())?;
                let new_zip = (old.version.code.sha256 != STANDARD.encode(Sha256::digest(&zip))).then_some(zip);
                if config != old.version.config {
                    lambda.replace_function(caller, name, config, new_zip).await?;
                } else if new_zip.is_some() {
                    let input = UpdateFunctionCodeRequest { zip_file: new_zip, ..Default::default() };
                    lambda.update_code(caller, name, input).await?;
                }
                old.function
            }
        };
        if function.reserved_concurrency.map(i64::from) != self.reserved_concurrency {
            lambda.reserve_concurrency(caller, name, self.reserved_concurrency).await?;
        }
        if function.loops_allowed != self.loops_allowed {
            lambda.allow_loops(caller, name, self.loops_allowed).await?;
        }
        set_tags(deploy, TaggedResource::Function(name.clone()), &self.tags).await
    }

    async fn remove(&self, deploy: &Deploy<'_>) -> Result<()> {
        deploy.get::<Lambda>().delete_function(deploy.caller, &self.name).await
    }

    async fn messages(&self, deploy: &Deploy<'_>) -> Result<usize> {
        let Some(target) = live(deploy, &self.name) else { return Ok(0) };
        Ok(deploy.broker.describe(&deploy.server, &target.function.call_queue()).await?.1.total())
    }

    fn unit(&self) -> &'static str {
        "unfinished asynchronous call"
    }
}

pub async fn set_tags(deploy: &Deploy<'_>, resource: TaggedResource, tags: &Tags) -> Result<()> {
    for change in TagChange::between(&deploy.get::<Lambda>().tags(&deploy.server, &resource)?, tags) {
        deploy.get::<Lambda>().change_tags(deploy.caller, &resource, change).await?;
    }
    Ok(())
}
