//! CloudFormation's API, over Query.
//!
//! - `answers`: the address at which the handlers of custom resources answer.
//! - `ecr`: the one call of ECR that deploy tools make.

pub mod answers;
pub mod ecr;
mod model;
mod operations;

use aws_protocol::{ApiError, ErrorTable, Reply};
use service::{Api, Call, Handler, body::Limit};

use crate::CloudFormation;
use model::errors;

pub const API: Api = Api {
    // A form can take three bytes for each of a template's.
    body_limit: |_| Limit::of(3 * template::MAX_BYTES + (1 << 20)),
    error_reply: |request, error, id| model::API.protocol(request).error(error, id),
    ..Api::of_model("cloudformation", &model::API, Handler::Buffered(|call| Box::pin(answer(call))))
};

const ERRORS: ErrorTable = ErrorTable {
    invalid: &errors::VALIDATION_ERROR,
    constraint: &errors::VALIDATION_ERROR,
    not_found: &errors::VALIDATION_ERROR,
    conflict: &errors::VALIDATION_ERROR,
    unavailable: &errors::SERVICE_UNAVAILABLE,
    ..ErrorTable::DEFAULT
};

async fn answer(call: &Call<'_>) -> Result<Reply, ApiError> {
    let service = call.services.get::<CloudFormation>();
    service::serve(&model::API, &ERRORS, call, &|operation, input| model::run(service, call, operation, input)).await
}
