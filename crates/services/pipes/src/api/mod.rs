//! The API of Pipes, which speaks REST-JSON.

pub mod model;
mod operations;

use aws_protocol::{ApiError, ErrorTable, Reply};
use hyper::http::request::Parts;
use service::{Api, Call, Handler};

use crate::Pipes;
use model::errors;

pub const API: Api =
    Api { recognizes, ..Api::of_model("pipes", &model::API, Handler::Buffered(|call| Box::pin(answer(call)))) };

const ERRORS: ErrorTable = ErrorTable {
    invalid: &errors::VALIDATION_EXCEPTION,
    constraint: &errors::VALIDATION_EXCEPTION,
    not_found: &errors::NOT_FOUND_EXCEPTION,
    conflict: &errors::CONFLICT_EXCEPTION,
    unavailable: &errors::INTERNAL_EXCEPTION,
    ..ErrorTable::DEFAULT
};

fn recognizes(request: &Parts) -> bool {
    let path = request.uri.path();
    path.starts_with("/v1/pipes") || path.starts_with("/tags/arn") && path.contains("%3Apipes%3A")
}

async fn answer(call: &Call<'_>) -> Result<Reply, ApiError> {
    let pipes = call.services.get::<Pipes>();
    service::serve(&model::API, &ERRORS, call, &|operation, input| model::run(pipes, call, operation, input)).await
}
