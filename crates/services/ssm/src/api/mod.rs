//! The API of Systems Manager, over JSON.

pub mod model;
mod operations;

use aws_protocol::{ApiError, ErrorTable, Reply};
use base::Error;
use service::{Api, Call, Handler};

use crate::ParameterStore;
use model::errors;

pub const API: Api = Api {
    error_reply: |request, error, id| model::API.protocol(request).error(error, id),
    ..Api::of_model("ssm", &model::API, Handler::Buffered(|call| Box::pin(answer(call))))
};

const ERRORS: ErrorTable = ErrorTable {
    invalid: &errors::VALIDATION_EXCEPTION,
    not_found: &errors::PARAMETER_NOT_FOUND,
    conflict: &errors::PARAMETER_ALREADY_EXISTS,
    denied: &errors::ACCESS_DENIED_EXCEPTION,
    unavailable: &errors::INTERNAL_SERVER_ERROR,
    adjust: |operation, error| match (operation, error) {
        ("AddTagsToResource" | "RemoveTagsFromResource" | "ListTagsForResource", Error::NotFound(why)) => {
            errors::INVALID_RESOURCE_ID.error(why)
        }
        (_, error) => error,
    },
    ..ErrorTable::DEFAULT
};

async fn answer(call: &Call<'_>) -> Result<Reply, ApiError> {
    let store = call.services.get::<ParameterStore>();
    service::serve(&model::API, &ERRORS, call, &|operation, input| model::run(store, call, operation, input)).await
}
