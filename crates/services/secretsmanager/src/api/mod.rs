//! The API of Secrets Manager, over JSON.

pub mod model;
mod operations;

use aws_protocol::{ApiError, ErrorTable, Reply};
use service::{Api, Call, Handler};

use crate::SecretsManager;
use model::errors;

pub const API: Api = Api {
    error_reply: |request, error, id| model::API.protocol(request).error(error, id),
    ..Api::of_model("secretsmanager", &model::API, Handler::Buffered(|call| Box::pin(answer(call))))
};

const ERRORS: ErrorTable = ErrorTable {
    invalid: &errors::INVALID_PARAMETER_EXCEPTION,
    not_found: &errors::RESOURCE_NOT_FOUND_EXCEPTION,
    conflict: &errors::RESOURCE_EXISTS_EXCEPTION,
    denied: &errors::ACCESS_DENIED_EXCEPTION,
    unavailable: &errors::INTERNAL_SERVICE_ERROR,
    ..ErrorTable::DEFAULT
};

async fn answer(call: &Call<'_>) -> Result<Reply, ApiError> {
    let manager = call.services.get::<SecretsManager>();
    service::serve(&model::API, &ERRORS, call, &|operation, input| model::run(manager, call, operation, input)).await
}
