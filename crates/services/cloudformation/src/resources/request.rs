//! Calls a custom resource's handler, and waits for the answer that it sends to the request's `ResponseURL`.

use std::{collections::HashMap, pin::pin, time::Duration};

use base::{Error, Result, brief};
use bytes::Bytes;
use lambda::{Finished, Invocation, Lambda};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use service::resource::{Deploy, as_text};
use template::Members;
use tokio::{sync::oneshot, time::timeout};
use tokio_util::sync::CancellationToken;

use super::Custom;

/// Our bootstraps know an answer by this too.
pub const ANSWERS_PATH: &str = "/_yukue/responses/";
/// These two limits are AWS's.
const MAX_ANSWER_BYTES: usize = 4096;
const MAX_PHYSICAL_ID_BYTES: usize = 1024;
/// If a handler that has failed has said the first of a pair, it lacks the second.
const SIGNS: [(&str, &str); 5] = [
    ("yukue does not implement", "a call that yukue lacks"),
    ("yukue does not support", "a setting that yukue lacks"),
    ("Cannot find module '@aws-sdk/", SDK),
    ("Cannot find package '@aws-sdk/", SDK),
    ("No module named 'boto", SDK),
];
const SDK: &str = "the SDK that AWS preinstalls. Run `yukue runtime install`, and deploy again";
/// A handler that has answered gets this long to return, so that its log is whole before its function may be removed.
const RETURN_WITHIN: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Serialize)]
pub(super) enum RequestType {
    Create,
    Update,
    Delete,
}

/// The requests that wait for an answer.
#[derive(Default)]
pub struct Answers {
    /// Each is under the secret token that ends its URL.
    waiting: Mutex<HashMap<String, oneshot::Sender<Bytes>>>,
    /// This is cancelled with the first request.
    pub(crate) is_awaited: CancellationToken,
}

impl Answers {
    pub fn expects(&self, token: &str) -> bool {
        self.waiting.lock().get(token).is_some_and(|sender| !sender.is_closed())
    }

    pub fn deliver(&self, token: &str, body: Bytes) {
        self.waiting.lock().remove(token).map(|sender| sender.send(body));
    }

    fn expect(&self) -> (String, oneshot::Receiver<Bytes>) {
        let (token, (sender, receiver)) = (cluster::random_hex::<16>(), oneshot::channel());
        let mut waiting = self.waiting.lock();
        waiting.retain(|_, sender| !sender.is_closed());
        waiting.insert(token.clone(), sender);
        self.is_awaited.cancel();
        (token, receiver)
    }
}

#[derive(Default)]
pub(super) struct Answer {
    pub failure: Option<String>,
    pub physical_id: Option<String>,
    pub data: Members,
    pub is_secret: bool,
    /// The handler's log shows that it has asked for this in vain.
    pub lacks: Option<&'static str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Response {
    status: String,
    reason: Option<String>,
    physical_resource_id: Option<String>,
    no_echo: Option<serde_json::Value>,
    data: Option<Members>,
}

impl Answer {
    fn failed(why: String) -> Self {
        Self { failure: Some(why), ..Self::default() }
    }

    fn parse(body: &[u8]) -> Self {
        if body.len() > MAX_ANSWER_BYTES {
            return Self::failed(format!("Response object is too long. It can have {MAX_ANSWER_BYTES} bytes."));
        }
        // serde's error may quote a secret.
        let Ok(Response { status, reason, physical_resource_id, no_echo, data }) = serde_json::from_slice(body) else {
            return Self::failed("Its handler's answer is no JSON object with a Status, and a map as its Data.".into());
        };
        let physical_id = physical_resource_id.filter(|id| (1..=MAX_PHYSICAL_ID_BYTES).contains(&id.len()));
        let failure = match (&*status, &physical_id) {
            ("SUCCESS", Some(_)) => None,
            ("SUCCESS", None) => Some("Invalid PhysicalResourceId".into()),
            _ => Some(format!(
                "Received response status [{status}] from custom resource. Message returned: {}",
                reason.unwrap_or_default()
            )),
        };
        let is_secret = no_echo.is_some_and(|flag| as_text(&flag).eq_ignore_ascii_case("true"));
        Self { failure, physical_id, data: data.unwrap_or_default(), is_secret, lacks: None }
    }
}

impl Custom {
    /// The error is for a handler that could not be called, or has not answered in time.
    pub(super) async fn ask(&self, deploy: &Deploy<'_>, request_type: RequestType) -> Result<Answer> {
        let limit = Duration::from_secs(self.timeout_secs);
        timeout(limit, self.invoke_and_wait(deploy, request_type)).await.unwrap_or_else(|_| {
            Err(Error::Invalid(format!(
                "Its handler has not answered at the ResponseURL within {}. Look at `yukue logs {}`.",
                brief(limit),
                self.function.name
            )))
        })
    }

    async fn invoke_and_wait(&self, deploy: &Deploy<'_>, request_type: RequestType) -> Result<Answer> {
        let (token, mut answered) = deploy.get::<Answers>().expect();
        let mut invoking = pin!(self.invoke(deploy, request_type, &token));
        let (body, finished) = tokio::select! {
            biased;
            body = &mut answered => (body.ok(), timeout(RETURN_WITHIN, invoking).await.ok().and_then(Result::ok)),
            finished = &mut invoking => match finished? {
                // AWS would wait an hour for a handler that has crashed.
                finished if finished.outcome.is_failure() => (answered.try_recv().ok(), Some(finished)),
                finished => (answered.await.ok(), Some(finished)),
            },
        };
        let mut answer = body.as_deref().map(Answer::parse).unwrap_or_else(|| {
            let error = finished.as_ref().map(|it| it.outcome.json()).unwrap_or_default();
            let [kind, message] = ["errorType", "errorMessage"].map(|name| as_text(&error[name]));
            Answer::failed(format!("Its handler has failed without an answer. {kind}: {message}"))
        });
        let said = finished.iter().flat_map(|it| &it.log).chain(&answer.failure);
        answer.lacks =
            SIGNS.iter().find(|(sign, _)| said.clone().any(|text| text.contains(sign))).map(|(_, lacks)| *lacks);
        Ok(answer)
    }

    async fn invoke(&self, deploy: &Deploy<'_>, request_type: RequestType, token: &str) -> Result<Finished> {
        let mut event = json!({
            "RequestType": request_type,
            "ServiceToken": self.properties["ServiceToken"],
            "ResponseURL": format!("{}{ANSWERS_PATH}{token}", deploy.get::<lambda::Options>().endpoint),
            "StackId": self.stack_arn,
            "RequestId": cluster::new_id(),
            "LogicalResourceId": self.logical_id,
            "ResourceType": self.kind,
            "ResourceProperties": self.properties,
        });
        if !matches!(request_type, RequestType::Create) {
            event["PhysicalResourceId"] = json!(self.physical_id);
        }
        if let RequestType::Update = request_type {
            event["OldResourceProperties"] = json!(self.old_properties);
        }
        loop {
            let payload = event.to_string().into();
            let invocation = Invocation { id: cluster::new_id(), payload, ..Invocation::default() };
            match deploy.get::<Lambda>().invoke(deploy.caller, &self.function, invocation).await {
                Err(Error::Throttled | Error::Overloaded(_)) => tokio::time::sleep(RETRY_AFTER).await,
                finished => return finished,
            }
        }
    }
}
