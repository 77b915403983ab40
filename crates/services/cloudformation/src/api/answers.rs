//! Takes a custom resource's answer. As with the presigned URL on AWS, the token in its path is the only proof.

use aws_protocol::{Reply, plain};
use http_body_util::Either;
use hyper::{Method, StatusCode, body::Incoming};
use service::{Api, Handler, RawCall, body};

use crate::resources::{ANSWERS_PATH, Answers};

/// This is well above AWS's limit, so that an answer which is too long fails its resource with that cause.
const MAX_BODY_BYTES: usize = 1 << 20;

pub const API: Api = Api {
    path_prefix: Some(ANSWERS_PATH),
    ..Api::new(
        "custom-resources",
        Handler::Streaming {
            answer: |call, body| Box::pin(async move { answer(call, body).await.map(Either::Left) }),
            names_resource: |_, _| false,
        },
    )
};

async fn answer(RawCall { services, request, .. }: RawCall<'_>, body: Incoming) -> Reply {
    let (answers, token) =
        (services.get::<Answers>(), request.uri.path().strip_prefix(ANSWERS_PATH).unwrap_or_default());
    if request.method != Method::PUT || !answers.expects(token) {
        body::discard(body).await;
        return plain(StatusCode::FORBIDDEN, "No custom resource waits for an answer at this URL.\n");
    }
    match body::read_form(&services.budget, body, MAX_BODY_BYTES).await {
        Ok((bytes, _share)) => {
            answers.deliver(token, bytes);
            plain(StatusCode::OK, "")
        }
        Err(_) => plain(StatusCode::BAD_REQUEST, "The answer is too long, or has not arrived whole.\n"),
    }
}
