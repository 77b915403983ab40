//! Each operation has one function, which turns its input into a call and the outcome into its output.

use aws_protocol::to_json;
use base::{Error, Name, Page, Result, TagChange};
use service::Call;

use super::model::{self, *};
use crate::{Pipes, definitions::Pipe};

const PAGE_SIZE: usize = 100;

/// Five operations give the same members, each in a type of its own.
macro_rules! state_of {
    ($pipe:expr, $pipes:expr, $reply:ident, $desired:expr, $current:expr) => {
        $reply {
            arn: Some(Pipe::arn_of(&$pipe.name, $pipes.account())),
            name: Some($pipe.name.name.clone()),
            desired_state: Some($desired),
            current_state: Some($current),
            creation_time: Some($pipe.created_at),
            last_modified_time: Some($pipe.modified_at),
        }
    };
    ($pipe:expr, $pipes:expr, $reply:ident) => {
        state_of!($pipe, $pipes, $reply, $pipe.desired_state(), $pipe.current_state())
    };
}

pub async fn create_pipe(pipes: &Pipes, call: &Call<'_>, input: CreatePipeRequest) -> Result<CreatePipeResponse> {
    let pipe = pipes.create_pipe(&call.caller, call.region, input).await?;
    Ok(state_of!(pipe, pipes, CreatePipeResponse))
}

pub async fn update_pipe(pipes: &Pipes, call: &Call<'_>, input: UpdatePipeRequest) -> Result<UpdatePipeResponse> {
    let name = Name::new(call.region, &input.name);
    let pipe = pipes.update_pipe(&call.caller, &name, to_json(input)).await?;
    Ok(state_of!(pipe, pipes, UpdatePipeResponse))
}

pub async fn start_pipe(pipes: &Pipes, call: &Call<'_>, input: StartPipeRequest) -> Result<StartPipeResponse> {
    let pipe = pipes.set_running(&call.caller, &Name::new(call.region, &input.name), true).await?;
    Ok(state_of!(pipe, pipes, StartPipeResponse))
}

pub async fn stop_pipe(pipes: &Pipes, call: &Call<'_>, input: StopPipeRequest) -> Result<StopPipeResponse> {
    let pipe = pipes.set_running(&call.caller, &Name::new(call.region, &input.name), false).await?;
    Ok(state_of!(pipe, pipes, StopPipeResponse))
}

pub async fn delete_pipe(pipes: &Pipes, call: &Call<'_>, input: DeletePipeRequest) -> Result<DeletePipeResponse> {
    let pipe = pipes.delete_pipe(&call.caller, &Name::new(call.region, &input.name)).await?;
    Ok(state_of!(pipe, pipes, DeletePipeResponse, RequestedPipeStateDescribeResponse::Deleted, PipeState::Deleting))
}

pub async fn describe_pipe(pipes: &Pipes, call: &Call<'_>, input: DescribePipeRequest) -> Result<DescribePipeResponse> {
    let pipe = pipes.pipe(&call.caller, "pipes:DescribePipe", &Name::new(call.region, &input.name))?;
    let mut settings = pipe.request()?;
    // An empty `FilterCriteria` is how an update removes the filters.
    if let Some(parameters) = &mut settings.source_parameters {
        parameters.filter_criteria.take_if(|it| it.filters.as_ref().is_none_or(Vec::is_empty));
    }
    Ok(DescribePipeResponse {
        arn: Some(Pipe::arn_of(&pipe.name, pipes.account())),
        name: Some(input.name),
        description: settings.description,
        desired_state: Some(match pipe.is_running() {
            true => RequestedPipeStateDescribeResponse::Running,
            false => RequestedPipeStateDescribeResponse::Stopped,
        }),
        current_state: Some(pipe.current_state()),
        state_reason: pipes.state_reason(&pipe),
        source: Some(settings.source),
        source_parameters: settings.source_parameters,
        enrichment: settings.enrichment.filter(|arn| !arn.is_empty()),
        enrichment_parameters: settings.enrichment_parameters,
        target: Some(settings.target),
        target_parameters: settings.target_parameters,
        role_arn: Some(settings.role_arn),
        tags: Some(pipe.tags.clone()),
        creation_time: Some(pipe.created_at),
        last_modified_time: Some(pipe.modified_at),
    })
}

pub async fn list_pipes(pipes: &Pipes, call: &Call<'_>, input: ListPipesRequest) -> Result<ListPipesResponse> {
    let starts = |text: &str, prefix: &Option<String>| text.starts_with(prefix.as_deref().unwrap_or_default());
    let is_wanted = |pipe: &Pipe| {
        starts(&pipe.name.name, &input.name_prefix)
            && starts(pipe.text("Source"), &input.source_prefix)
            && starts(pipe.text("Target"), &input.target_prefix)
            && input.desired_state.is_none_or(|state| state == pipe.desired_state())
            && input.current_state.is_none_or(|state| state == pipe.current_state())
    };
    let all = pipes.list_pipes(&call.caller, call.region)?;
    let wanted = all.iter().filter(|pipe| is_wanted(pipe)).map(|pipe| (pipe.name.key(), pipe));
    let size = input.limit.map_or(PAGE_SIZE, |limit| limit as usize);
    let Page { items, next_token } = base::page(wanted, input.next_token.as_deref(), size)?;
    let summaries = items.into_iter().map(|pipe| model::Pipe {
        name: Some(pipe.name.name.clone()),
        arn: Some(Pipe::arn_of(&pipe.name, pipes.account())),
        desired_state: Some(pipe.desired_state()),
        current_state: Some(pipe.current_state()),
        state_reason: pipes.state_reason(pipe),
        creation_time: Some(pipe.created_at),
        last_modified_time: Some(pipe.modified_at),
        source: Some(pipe.text("Source").into()),
        target: Some(pipe.text("Target").into()),
        enrichment: Some(pipe.text("Enrichment").to_owned()).filter(|arn| !arn.is_empty()),
    });
    Ok(ListPipesResponse { pipes: Some(summaries.collect()), next_token })
}

fn pipe_in(pipes: &Pipes, call: &Call, arn: &str) -> Result<Name> {
    let name = Pipe::name_in(arn, pipes.account()).filter(|name| !call.is_other_region(&name.region));
    name.ok_or_else(|| Error::NotFound(format!("{arn} is no pipe of this account and region.")))
}

pub async fn tag_resource(pipes: &Pipes, call: &Call<'_>, input: TagResourceRequest) -> Result<()> {
    let change = TagChange::Add(input.tags.into_iter().map(Into::into).collect());
    pipes.tag_pipe(&call.caller, &pipe_in(pipes, call, &input.resource_arn)?, change).await
}

pub async fn untag_resource(pipes: &Pipes, call: &Call<'_>, input: UntagResourceRequest) -> Result<()> {
    pipes.tag_pipe(&call.caller, &pipe_in(pipes, call, &input.resource_arn)?, TagChange::Remove(input.tag_keys)).await
}

pub async fn list_tags_for_resource(
    pipes: &Pipes,
    call: &Call<'_>,
    input: ListTagsForResourceRequest,
) -> Result<ListTagsForResourceResponse> {
    let pipe = pipes.pipe(&call.caller, "pipes:ListTagsForResource", &pipe_in(pipes, call, &input.resource_arn)?)?;
    Ok(ListTagsForResourceResponse { tags: Some(pipe.tags.clone()) })
}
