//! Lambda's API, over REST-JSON.

pub(crate) mod code;
pub mod model;
mod names;
mod operations;
pub(crate) mod url;

use aws_protocol::{ApiError, ErrorTable, Reply};
use hyper::{Method, http::request::Parts};
use service::{
    Api, Call, Handler,
    body::{BodyKind, Limit},
};

use crate::{Lambda, PAYLOAD_BYTES};
use model::errors;

pub const API: Api = Api {
    recognizes,
    // An invocation that has begun goes on without its caller.
    is_safe_to_drop: is_invocation,
    body_limit,
    body_kind: |request| if is_invocation(request) { BodyKind::Messages } else { BodyKind::Other },
    tells_time: true,
    ..Api::of_model("lambda", &model::API, Handler::Buffered(|call| Box::pin(answer(call))))
};

const ERRORS: ErrorTable = ErrorTable {
    invalid: &errors::INVALID_PARAMETER_VALUE_EXCEPTION,
    not_found: &errors::RESOURCE_NOT_FOUND_EXCEPTION,
    conflict: &errors::RESOURCE_CONFLICT_EXCEPTION,
    unavailable: &errors::SERVICE_EXCEPTION,
    adjust: names::with_region_violation,
    ..ErrorTable::DEFAULT
};

/// Tells whether an unsigned request is for Lambda, whose paths all start with a date.
fn recognizes(request: &Parts) -> bool {
    let first = request.uri.path().split('/').nth(1).unwrap_or_default();
    Vec::from_iter(first.split('-').map(|part| part.parse::<u16>().map(|_| part.len()).ok()))
        == [Some(4), Some(2), Some(2)]
}

fn operation_name(request: &Parts) -> &'static str {
    // This is asked several times for each request, so the commonest is told without a search of the routes.
    if request.uri.path().ends_with("/invocations") && request.method == Method::POST {
        return "Invoke";
    }
    model::API.route(request).map_or("", |operation| operation.name)
}

fn is_invocation(request: &Parts) -> bool {
    operation_name(request) == "Invoke"
}

fn body_limit(request: &Parts) -> Limit {
    // This has room for a zip of 50 MiB in base64.
    const WITH_CODE: usize = 70_167_211;
    match operation_name(request) {
        "CreateFunction" => Limit { bytes: WITH_CODE, operation: "the CreateFunction" },
        "UpdateFunctionCode" => Limit { bytes: WITH_CODE, operation: "the UpdateFunctionCode" },
        "PublishLayerVersion" => Limit { bytes: WITH_CODE, operation: "the PublishLayerVersion" },
        "Invoke" => Limit { bytes: PAYLOAD_BYTES, operation: "the InvokeFunction" },
        _ => Limit { bytes: 1 << 20, operation: "this" },
    }
}

async fn answer(call: &Call<'_>) -> Result<Reply, ApiError> {
    let lambda = call.services.get::<Lambda>();
    if let Some(arn) = code::linked(call) {
        return code::download(lambda, call, &arn).await;
    }
    let run = |operation, input| model::run(lambda, call, operation, input);
    let mut reply = service::serve(&model::API, &ERRORS, call, &run).await?;
    if let Some(id) = call.accepted_id.get() {
        reply.headers_mut().insert(API.request_id_header, id.to_string().try_into().expect("an id is a header value"));
    }
    Ok(reply)
}
