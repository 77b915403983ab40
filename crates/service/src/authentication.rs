//! Finds the caller of a request, by the signature over its body.

use auth::{Caller, PendingAuthentication, Rejection, sigv4::RequestSignature};
use aws_protocol::ApiError;
use hyper::StatusCode;
use storage::StoreError;

use crate::{
    RawCall,
    body::{self, Arrived, Limit, RequestBody},
};

impl<'a> RawCall<'a> {
    pub async fn read_and_authenticate(
        &self,
        body: &mut RequestBody,
        limit: Limit,
    ) -> Result<(Caller, Arrived<'a>), ApiError> {
        let Self { services, peer, signature, .. } = *self;
        let mut pending = services.access.begin_authentication(signature, peer.origin).map_err(rejected)?;
        // Anyone can name a key, and the signature that proves it can only be checked against the whole body.
        let hash = |part: &[u8]| pending.hash_body(part);
        let arrived = body::read(&services.budget, body, limit, peer.is_authenticated(), hash).await?;
        services.node.until_current().await.map_err(unavailable)?;
        Ok((self.authenticate(pending)?, arrived))
    }

    #[inline]
    pub fn authenticate(&self, pending: PendingAuthentication) -> Result<Caller, ApiError> {
        let caller = self.services.access.authenticate(pending, self.request).map_err(rejected)?;
        self.peer.set_authenticated();
        Ok(caller.in_region(self.signature.as_ref().ok().map(RequestSignature::region)))
    }
}

pub fn unavailable(why: StoreError) -> ApiError {
    ApiError::unavailable(format!("The service is not available just now, because {why}. Try again."))
}

pub fn rejected(rejection: Rejection) -> ApiError {
    let (status, code, shape) = match rejection {
        Rejection::Unsigned => {
            (StatusCode::FORBIDDEN, "MissingAuthenticationToken", "MissingAuthenticationTokenException")
        }
        Rejection::Incomplete(_) => (StatusCode::BAD_REQUEST, "IncompleteSignature", "IncompleteSignatureException"),
        Rejection::UnknownKey | Rejection::Revoked => {
            (StatusCode::FORBIDDEN, "InvalidClientTokenId", "UnrecognizedClientException")
        }
        Rejection::ExpiredToken => (StatusCode::FORBIDDEN, "ExpiredToken", "ExpiredTokenException"),
        Rejection::OutsideTimeWindow { .. } => (StatusCode::BAD_REQUEST, "RequestExpired", "RequestExpired"),
        Rejection::Mismatch => (StatusCode::FORBIDDEN, "SignatureDoesNotMatch", "InvalidSignatureException"),
    };
    ApiError::common(status, code, rejection.to_string()).shaped(shape)
}
