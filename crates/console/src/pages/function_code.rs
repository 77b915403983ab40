//! Creating a function from pasted code or a zip, and changing or deleting one.

use std::io::Read;

use auth::identities::Kind;
use aws_protocol::{Reply, validated};
use bytes::Bytes;
use lambda::{
    definitions::{FunctionName, TIMEOUT_SECS, Target},
    model::{
        CreateFunctionRequest, Environment, FunctionCode, UpdateFunctionCodeRequest, UpdateFunctionConfigurationRequest,
    },
};
use maud::{Markup, html};
use serde_json::json;

use super::{function as frame, triggers};
use crate::{Context, PageError, Result, links, permissions};

const MAX_EDITABLE_BYTES: u64 = 256 << 10;
const PYTHON: &str = include_str!("../../assets/starter.py");
const NODE: &str = include_str!("../../assets/starter.mjs");
const RUNTIMES: [(&str, &str); 3] =
    [("python3.13", "Python"), ("nodejs22.x", "Node.js"), ("provided.al2023", "Custom (a zip with a bootstrap)")];

/// A browser forgets a chosen file when its form is refused, so it must then be chosen again.
fn upload(ctx: &Context, hint: &str) -> Markup {
    let had_zip = ctx.fields.file.is_some() || ctx.posted("had_zip").is_some();
    html! {
        @if had_zip { input type="hidden" name="had_zip" value="yes"; }
        label {
            span { @if had_zip { "Choose the zip again" } @else { "Or a zip" } }
            input type="file" name="zip" accept=".zip"; small { (hint) }
        }
    }
}

/// Returns the zip that was chosen, or else a zip with the pasted code as `file`.
fn posted_code(ctx: &Context, file: Option<&str>) -> Result<Bytes> {
    let code = ctx.fields.lines("code");
    match (&ctx.fields.file, file) {
        (Some(zip), _) => Ok(zip.clone()),
        _ if ctx.posted("had_zip").is_some() => {
            Err(PageError::bad("Choose the zip again, or open this page afresh to paste code."))
        }
        (None, Some(file)) if !code.trim().is_empty() => Ok(lambda::zip_of(&[(file, &code)])?),
        _ => Err(PageError::bad("Choose a zip, or paste the code.")),
    }
}

fn settings(ctx: &Context, handler: &str, timeout_secs: u32, environment: &str) -> Markup {
    html! {
        div.pair {
            (ctx.input(("handler", "Handler", "The file's name, a dot, and the function's."), handler, true))
            (ctx.number(("timeout", "Timeout in seconds", "A sixth of its queue's visibility timeout, or less."), timeout_secs, TIMEOUT_SECS.into_inner()))
        }
        (ctx.text_area(("environment", "Environment", "One NAME=value a line."), environment, 2))
    }
}

pub async fn new_form(ctx: &Context<'_>) -> Result<Reply> {
    let queues = ctx.services.broker.summaries(&ctx.caller).await?;
    let options = queues.iter().map(|it| {
        (
            it.name.to_string(),
            if it.name.region() == ctx.services.region { it.name.name().into() } else { it.name.to_string() },
        )
    });
    let form = html! {
        div.pair {
            (ctx.input(("name", "Name", "Letters, digits, - and _."), "", true))
            (ctx.select(("runtime", "Runtime", "It runs on this machine's interpreter."), "", RUNTIMES.map(|(name, label)| (name.into(), label.into()))))
        }
        (ctx.select(("queue", "Trigger", "The queue that feeds it, in batches of up to 10."), ctx.fields.text("queue"), [(String::new(), "None".into())].into_iter().chain(options)))
        div data-starters=(json!({ "python": PYTHON, "nodejs": NODE })) { (ctx.text_area(("code", "Code", ""), PYTHON, 20)) }
        (upload(ctx, "It takes the place of the code above."))
        details open[ctx.refused("create")] { summary { "More" } div.stack { (settings(ctx, "index.handler", 5, "")) } }
        div { button.primary { "Create function" } }
    };
    let content = html! { div.heading { h1 { "New function" } } div.card.narrow { (ctx.form(&links::page("new-function"), "create", form)) } };
    Ok(ctx.page("New function", content))
}

fn posted_environment(ctx: &Context) -> Result<Environment> {
    Ok(Environment { variables: Some(ctx.fields.pairs("environment")?.into_iter().collect()) })
}

/// Returns the file name that pasted code must have for this runtime and handler to find it.
fn file_for(runtime: &str, handler: &str, code: &str) -> String {
    let is_module = code.lines().any(|line| line.starts_with("export ") || line.starts_with("import "));
    match runtime {
        _ if runtime.starts_with("python") => {
            format!("{}.py", handler.rsplit_once('.').unwrap_or_default().0.replace('.', "/"))
        }
        _ if runtime.starts_with("node") => {
            format!("{}.{}", handler.split('.').next().unwrap_or_default(), if is_module { "mjs" } else { "js" })
        }
        _ => "bootstrap".into(),
    }
}

pub async fn create(ctx: &Context<'_>) -> Result<Option<String>> {
    let fields = &ctx.fields;
    let functions = ctx.services.get::<lambda::Lambda>();
    let code = ctx.fields.lines("code");
    let queue = fields
        .filled("queue")
        .and_then(|key| key.split_once('/'))
        .map(|(region, name)| super::queue_name(region, name))
        .transpose()?;
    let name = super::function_name(
        ctx,
        queue.as_ref().map_or(&ctx.services.region, |queue| queue.region()),
        fields.text("name").trim(),
    )?;
    let file = file_for(fields.text("runtime"), fields.text("handler").trim(), &code);
    let role = format!("{:.50}-role-{:.8}", name.name, cluster::new_id().to_string());
    let new = validated(CreateFunctionRequest {
        function_name: name.name.clone(),
        runtime: Some(fields.text("runtime").into()),
        role: ctx.services.node.account.arn("iam", "", format!("role/{role}")),
        handler: fields.filled("handler").map(Into::into),
        timeout: fields.parsed("timeout")?,
        environment: Some(posted_environment(ctx)?),
        code: FunctionCode { zip_file: Some(posted_code(ctx, Some(&file))?), ..Default::default() },
        ..Default::default()
    })?;
    // Under --dev a role that doesn't exist may do anything, which is the easier start.
    let has_role = !ctx.services.access.is_dev();
    if has_role {
        permissions::create_role(ctx, &role).await?;
    }
    // A failure undoes every step, so that the form can be corrected and sent again.
    let created = async {
        functions.create_function(&ctx.caller, &name, new).await?;
        if let Some(queue) = queue
            && let Err(problem) = triggers::add(ctx, &name, &queue, 10, true).await
        {
            functions.delete_function(&ctx.caller, &name).await?;
            return Err(problem);
        }
        Ok(())
    };
    let created = created.await;
    if created.is_err() && has_role {
        let _ = delete_role(ctx, &role).await;
    }
    created?;
    Ok(links::done(links::function(&name, ""), "function"))
}

async fn delete_role(ctx: &Context<'_>, name: &str) -> base::Result<()> {
    let iam = ctx.services.get::<iam::Iam>();
    let caller = &ctx.caller;
    for policy in iam.identity(caller, "ListRolePolicies", Kind::Role, name)?.inline.keys() {
        iam.delete_inline(caller, Kind::Role, name, policy).await?;
    }
    iam.delete(caller, Kind::Role, name).await
}

/// Returns the name and text of a zip's only file, if it is small.
fn only_file(zip: Bytes) -> Option<(String, String)> {
    let mut archive = runtime::zips::open(&zip).ok().filter(|archive| archive.len() == 1)?;
    let mut file = archive.by_index(0).ok().filter(|file| file.is_file() && file.size() <= MAX_EDITABLE_BYTES)?;
    let name = runtime::zips::entry_name(&file).ok()?;
    let mut text = String::new();
    file.read_to_string(&mut text).ok().map(|_| (name, text))
}

pub async fn show(ctx: &Context<'_>, target: &Target) -> Result<Reply> {
    let name = &target.name;
    let config = &target.version.config;
    let link = links::function(&target.name, "code");
    let is_small = target.version.code.size <= MAX_EDITABLE_BYTES;
    let file = if is_small {
        only_file(ctx.services.get::<lambda::Lambda>().function_code(&ctx.caller, name).await?)
    } else {
        None
    };
    let code = html! {
        @if let Some((file, text)) = &file {
            input type="hidden" name="file" value=(file);
            (ctx.text_area(("code", file, ""), text, 22))
        } @else { p.muted { "The code is more than one small file, so it is replaced as a zip." } }
        (upload(ctx, "The next invocation runs the new code."))
        div { button.primary { "Deploy" } }
    };
    let environment = String::from_iter(config.environment.iter().map(|(name, value)| format!("{name}={value}\n")));
    let settings = html! {
        (settings(ctx, &config.handler, config.timeout_secs, &environment))
        textarea hidden name="old_environment" { "\n" (environment) }
        div { button { "Save settings" } }
    };
    Ok(frame::page(
        ctx,
        target,
        "Code and settings",
        html! {
            div.narrow {
                div.card { (ctx.form(&link, "deploy", code)) }
                div.card { (ctx.form(&link, "save", settings)) }
                (ctx.danger(&link, "delete", "Delete the function", "Its triggers go too. Its queues keep their messages.", &name.name))
            }
        },
    ))
}

pub async fn act(ctx: &Context<'_>, name: &FunctionName) -> Result<Option<String>> {
    let functions = ctx.services.get::<lambda::Lambda>();
    let caller = &ctx.caller;
    let fields = &ctx.fields;
    match fields.text("action") {
        "deploy" => {
            let zip_file = Some(posted_code(ctx, fields.filled("file"))?);
            let new = UpdateFunctionCodeRequest { zip_file, ..Default::default() };
            functions.update_code(caller, name, new).await?;
        }
        "delete" => {
            ctx.confirm(&name.name)?;
            functions.delete_function(caller, name).await?;
            for mapping in
                functions.list_mappings(caller, Some(&name.region))?.iter().filter(|it| it.function.name == name.name)
            {
                functions.delete_mapping(caller, &mapping.id.to_string()).await?;
            }
            return Ok(links::done("/".into(), "deleted"));
        }
        _ => {
            // A value with a line break in it doesn't survive the text area, so an untouched environment is left alone.
            let is_touched = fields.text("environment") != fields.text("old_environment");
            let changes = validated(UpdateFunctionConfigurationRequest {
                function_name: name.name.clone(),
                handler: fields.filled("handler").map(Into::into),
                timeout: fields.parsed("timeout")?,
                environment: is_touched.then(|| posted_environment(ctx)).transpose()?,
                ..Default::default()
            })?;
            functions.update_config(caller, name, changes).await?;
        }
    }
    Ok(links::done(links::function(name, "code"), "saved"))
}
