//! The one place where a Lambda error gets its AWS code.

use functions::Error;
use hyper::StatusCode;

use crate::protocol::Fault;

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        let (status, shape) = match error {
            Error::Invalid(_) => return Self::invalid_parameter(message),
            Error::TooLarge(_) => return Self::too_large(message),
            Error::Denied(denied) => return denied.into(),
            Error::Constraint { .. } => (StatusCode::BAD_REQUEST, "ValidationException"),
            Error::NotFound(_) => (StatusCode::NOT_FOUND, "ResourceNotFoundException"),
            Error::Conflict(_) => (StatusCode::CONFLICT, "ResourceConflictException"),
            Error::StaleRevision => (StatusCode::PRECONDITION_FAILED, "PreconditionFailedException"),
            Error::BadContent(_) => (StatusCode::BAD_REQUEST, "InvalidRequestContentException"),
            Error::Throttled => (StatusCode::TOO_MANY_REQUESTS, "TooManyRequestsException"),
            Error::Recursive => (StatusCode::BAD_REQUEST, "RecursiveInvocationException"),
            Error::Unavailable(_) => (StatusCode::INTERNAL_SERVER_ERROR, "ServiceException"),
        };
        Self::common(status, shape, message)
    }
}

/// Lambda has no error of its own for a missing member.
pub fn in_lambda_words(fault: Fault) -> Fault {
    if fault.code == "MissingParameter" { fault.shaped("ValidationException") } else { fault }
}
