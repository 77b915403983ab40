//! The API of buses, rules and API destinations, which speaks JSON.

pub mod model;
mod operations;

use aws_protocol::{ApiError, ErrorTable, Reply};
use service::{Api, Call, Handler};

use crate::EventBridge;
use model::errors;

pub const API: Api = Api {
    error_reply: |request, error, id| model::API.protocol(request).error(error, id),
    ..Api::of_model("events", &model::API, Handler::Buffered(|call| Box::pin(answer(call))))
};

const ERRORS: ErrorTable = ErrorTable {
    invalid: &errors::VALIDATION_EXCEPTION,
    not_found: &errors::RESOURCE_NOT_FOUND_EXCEPTION,
    conflict: &errors::RESOURCE_ALREADY_EXISTS_EXCEPTION,
    unavailable: &errors::INTERNAL_EXCEPTION,
    ..ErrorTable::DEFAULT
};

async fn answer(call: &Call<'_>) -> Result<Reply, ApiError> {
    let events = call.services.get::<EventBridge>();
    service::serve(&model::API, &ERRORS, call, &|operation, input| model::run(events, call, operation, input)).await
}
