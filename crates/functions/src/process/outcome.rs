use bytes::Bytes;
use serde_json::{Value, json};
use uuid::Uuid;

const TAIL_BYTES: usize = 4096;

#[derive(Clone, Debug)]
pub enum Outcome {
    Returned(Bytes),
    /// With the error as JSON: the handler's own, or the platform's for a timeout or an exit.
    Failed(Bytes),
}

/// An invocation that is over.
#[derive(Debug)]
pub struct Finished {
    pub id: Uuid,
    /// The version that ran.
    pub label: String,
    pub outcome: Outcome,
    /// With what the process printed while it started, if this was its first.
    pub log: Vec<String>,
}

impl Outcome {
    pub fn error(kind: &str, message: impl Into<String>) -> Self {
        Self::Failed(json!({ "errorType": kind, "errorMessage": message.into() }).to_string().into())
    }

    pub fn payload(&self) -> &Bytes {
        let (Self::Returned(payload) | Self::Failed(payload)) = self;
        payload
    }

    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failed(_))
    }

    /// The payload as JSON, or as a string if it is none.
    pub fn json(&self) -> Value {
        serde_json::from_slice(self.payload()).unwrap_or_else(|_| String::from_utf8_lossy(self.payload()).into())
    }
}

impl Finished {
    /// What `LogType: Tail` returns.
    pub fn log_tail(&self) -> String {
        let mut text = self.log.join("\n") + "\n";
        text.split_off(text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES)))
    }
}
