//! `Invoke`.

use std::sync::Arc;

use base::Result;
use base64::{Engine, engine::general_purpose::STANDARD};
use service::{Call, TRACE};

use crate::{
    Invocation, Lambda,
    api::{model::*, names},
};

pub async fn invoke(lambda: &Arc<Lambda>, call: &Call<'_>, input: InvocationRequest) -> Result<InvocationResponse> {
    let name = names::function(call, &input.function_name, input.qualifier.as_deref())?;
    let invocation = Invocation {
        id: call.id,
        payload: input.payload.unwrap_or_default(),
        client_context: input.client_context,
        trace_header: call.header(TRACE).map(Into::into),
        parent: call.parent,
    };
    let empty = |status| InvocationResponse { status_code: Some(status), ..InvocationResponse::default() };
    match input.invocation_type.unwrap_or(InvocationType::RequestResponse) {
        InvocationType::Event => {
            let id = lambda.invoke_later(&call.caller, &name, invocation).await?;
            call.accepted_id.get_or_init(|| id);
            Ok(empty(202))
        }
        InvocationType::DryRun => lambda.check_invocation(&call.caller, &name).map(|_| empty(204)),
        InvocationType::RequestResponse => {
            call.release_share();
            let finished = lambda.invoke(&call.caller, &name, invocation).await?;
            Ok(InvocationResponse {
                // A function's failure is still a 200.
                status_code: Some(200),
                function_error: finished.outcome.is_failure().then(|| "Unhandled".into()),
                log_result: (input.log_type == Some(LogType::Tail)).then(|| STANDARD.encode(finished.log_tail())),
                payload: Some(finished.outcome.payload().clone()),
                executed_version: Some(finished.label),
            })
        }
    }
}
