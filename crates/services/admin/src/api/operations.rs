use auth::ConsoleToken;
use aws_protocol::{ApiError, Reply, from_json, respond};
use base::{FunctionName, Name};
use cloudformation::CloudFormation;
use delivery::Engine;
use hyper::StatusCode;
use lambda::Lambda;
use queue::{QueueName, Refusal};
use service::{CONSOLE_PREFIX, Call};

use super::{PREFIX, model::*, no_such_queue};
use crate::Admin;

const DEFAULT_PAGE: usize = 20;

type Result<T> = std::result::Result<T, ApiError>;

pub async fn run(call: &Call<'_>, operation: &str) -> Result<Reply> {
    let Call { services, caller, region, .. } = call;
    let body = &call.body.take();
    let (admin, stacks, broker) = (services.get::<Admin>(), services.get::<CloudFormation>(), &services.broker);
    let (engine, functions) = (services.get::<Engine>(), services.get::<Lambda>());
    match operation {
        ListQueues::NAME => {
            let ListQueues {} = from_json(body)?;
            reply::<ListQueues>(broker.summaries(caller).await.map_err(queue_error)?)
        }
        Peek::NAME => {
            let Peek { queue, filter, from, limit } = from_json(body)?;
            let page =
                broker.peek(caller, &queue_name(call, &queue)?, &filter, from, limit.unwrap_or(DEFAULT_PAGE)).await;
            reply::<Peek>(page.map_err(|error| naming_queue(error, call, &queue))?)
        }
        ListFailures::NAME => {
            let ListFailures { queue } = from_json(body)?;
            let failures = broker.failures(caller, &queue_name(call, &queue)?, usize::MAX).await;
            reply::<ListFailures>(failures.map_err(|error| naming_queue(error, call, &queue))?)
        }
        Trace::NAME => {
            let Trace { id } = from_json(body)?;
            reply::<Trace>(engine.trace(caller, id).await.map_err(queue_error)?)
        }
        Replay::NAME => {
            let Replay { id, function, only_event, debug_port } = from_json(body)?;
            let function = function.map(|name| FunctionName::parse(&name, None, region, &services.node.account));
            let tree = engine.trace(caller, id).await.map_err(queue_error)?;
            call.release_share();
            reply::<Replay>(functions.replay(caller, &tree, function.transpose()?, only_event, debug_port).await?)
        }
        GetRedriveVerdicts::NAME => {
            let GetRedriveVerdicts { ids } = from_json(body)?;
            if !(1..=broker::MAX_TRIAL).contains(&ids.len()) {
                return Err(ApiError::invalid_parameter(format!("There must be 1 to {} ids.", broker::MAX_TRIAL)));
            }
            let consumed = [functions.consumed_queues(), services.get::<pipes::Pipes>().consumed_queues()].concat();
            let mut verdicts = Vec::new();
            for id in ids {
                let tree = engine.trace(caller, id).await.map_err(queue_error)?;
                verdicts.push(tree.verdict(&consumed, services.node.clock.now()));
            }
            reply::<GetRedriveVerdicts>(verdicts)
        }
        Redrive::NAME => {
            let Redrive { queue, redrive } = from_json(body)?;
            let plan = engine.redrive(caller, &queue_name(call, &queue)?, redrive).await;
            reply::<Redrive>(plan.map_err(|error| naming_queue(error, call, &queue))?)
        }
        GetRedriveProgress::NAME => {
            let GetRedriveProgress { queue, id } = from_json(body)?;
            let progress = broker.redrive_progress(caller, &queue_name(call, &queue)?, id).await;
            reply::<GetRedriveProgress>(progress.map_err(|error| naming_queue(error, call, &queue))?)
        }
        CancelRedrive::NAME => {
            let CancelRedrive { queue, id } = from_json(body)?;
            let moved = broker.cancel_task(caller, &queue_name(call, &queue)?, id).await;
            reply::<CancelRedrive>(moved.map_err(|error| naming_queue(error, call, &queue))?)
        }
        ListFindings::NAME => {
            let ListFindings {} = from_json(body)?;
            reply::<ListFindings>(doctor::findings(services, caller).await?)
        }
        LoadHandlers::NAME => {
            let LoadHandlers { stack } = from_json(body)?;
            let stack = stack.map(|stack| Name::new(region, &stack));
            call.release_share();
            reply::<LoadHandlers>(doctor::load_handlers(services, caller, stack.as_ref()).await?)
        }
        DescribeCluster::NAME => {
            let DescribeCluster {} = from_json(body)?;
            reply::<DescribeCluster>(services.cluster(caller)?)
        }
        ListStacks::NAME => {
            let ListStacks {} = from_json(body)?;
            reply::<ListStacks>(stacks.statuses(caller)?)
        }
        PlanStack::NAME => {
            let PlanStack { deployment } = from_json(body)?;
            reply::<PlanStack>(stacks.preview(caller, region, &deployment).await?)
        }
        ADD_STACK_CODE => {
            let stack = Name::new(region, &call.parameter("stack").unwrap_or_default());
            stacks.add_code(caller, &stack, body.clone()).await?;
            Ok(json_reply("{}".into()))
        }
        DeployStack::NAME => {
            let DeployStack { deployment } = from_json(body)?;
            call.release_share();
            reply::<DeployStack>(stacks.deploy(caller, region, &deployment).await?)
        }
        GetStackProgress::NAME => {
            let GetStackProgress { deployment } = from_json(body)?;
            reply::<GetStackProgress>(stacks.progress(caller, &Name::new(region, &deployment.stack))?)
        }
        AdvanceClock::NAME => {
            let AdvanceClock { by } = from_json(body)?;
            reply::<AdvanceClock>(admin.dev.advance(caller, &by).await?)
        }
        RESET => {
            admin.dev.begin_reset(caller).await?;
            services.restart.begin().await;
            Ok(json_reply("{}".into()))
        }
        GetConsoleLink::NAME => {
            let GetConsoleLink {} = from_json(body)?;
            let token = services.access.issue_console_token(caller, ConsoleToken::Link);
            let path = token.map_or("/".into(), |token| format!("{CONSOLE_PREFIX}enter?pass={token}"));
            reply::<GetConsoleLink>(call.base_url() + &path)
        }
        GetBackup::NAME => {
            let GetBackup { id, from_byte } = from_json(body)?;
            let chunk = admin.backups.next_chunk(caller, &services.node.store, id, from_byte).await?;
            Ok(respond(StatusCode::OK, "application/octet-stream", chunk))
        }
        other => Err(ApiError::unsupported(format!("There is no operation {PREFIX}{other}."))),
    }
}

fn reply<O: Operation>(output: O::Output) -> Result<Reply> {
    Ok(json_reply(serde_json::to_vec(&output).expect("an output is plain data")))
}

fn json_reply(body: Vec<u8>) -> Reply {
    respond(StatusCode::OK, "application/json", body)
}

fn queue_name(call: &Call, name: &str) -> Result<QueueName> {
    QueueName::new(call.region, name).ok_or_else(|| naming_queue(Refusal::NoSuchQueue.into(), call, name))
}

/// A queue's errors have the codes that they have in SQS.
fn queue_error(error: broker::Error) -> ApiError {
    sqs::api::SqsError::from(error).0
}

fn naming_queue(error: broker::Error, call: &Call, name: &str) -> ApiError {
    let is_missing = error == Refusal::NoSuchQueue.into();
    let error = queue_error(error);
    if is_missing { ApiError { message: no_such_queue(name, call.region), ..error } } else { error }
}
