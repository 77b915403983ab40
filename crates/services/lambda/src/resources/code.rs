//! Where a template has the code of a function or a layer.

use base::{Error, Result};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use service::resource::{Deploy, StackBuilder, code_prefix};
use template::Properties;

use crate::api::code::read_object;

/// As on AWS, inline code can import these to answer for a custom resource. Each has its name, its file and its text.
const RESPONSE_MODULES: [(&str, &str, &str); 3] = [
    ("cfnresponse", "cfnresponse.py", include_str!("modules/cfnresponse.py")),
    ("cfn-response", "cfn-response.js", include_str!("modules/cfn-response.cjs")),
    ("cfn-response", "node_modules/cfn-response.js", include_str!("modules/cfn-response.cjs")),
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Code {
    /// The zip was uploaded with the stack, and has this digest.
    Packed(String),
    Inline {
        file: String,
        text: String,
        /// These are the files of the [`RESPONSE_MODULES`] that go into its zip.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        modules: Vec<String>,
    },
    Object {
        bucket: String,
        key: String,
    },
}

impl Code {
    pub(super) fn inline(file: String, text: &str) -> Self {
        let imported = RESPONSE_MODULES.into_iter().filter(|(name, ..)| text.contains(name));
        Self::Inline { file, text: text.into(), modules: imported.map(|(_, file, _)| file.into()).collect() }
    }

    /// Returns the zip that was packed for an entry, or else the object that it names. The error says why it has no zip.
    pub(super) fn find(stack: &StackBuilder, it: &Properties, written: &Value) -> Option<Result<Self, String>> {
        let in_uri = written.as_str().and_then(|uri| uri.strip_prefix("s3://")?.split_once('/'));
        let in_members = |bucket: &str, key: &str| written[bucket].as_str().zip(written[key].as_str());
        let object = in_uri.or(in_members("S3Bucket", "S3Key")).or(in_members("Bucket", "Key"));
        match (stack.packed_code(it), object) {
            (Some(packed), _) => Some(packed.map(Self::Packed)),
            (_, Some((bucket, key))) => Some(Ok(Self::Object { bucket: bucket.into(), key: key.into() })),
            // The doctor packs nothing.
            _ => stack.services.is_none().then(|| Ok(Self::Packed(String::new()))),
        }
    }

    pub(super) fn digest(&self) -> Option<&String> {
        if let Self::Packed(digest) = self { Some(digest) } else { None }
    }

    pub(super) async fn zip(&self, deploy: &Deploy<'_>) -> Result<Bytes> {
        match self {
            Self::Packed(digest) => {
                let zip = deploy.node.store.blobs().get_whole(&(code_prefix(deploy.stack) + digest)).await?;
                zip.ok_or_else(|| Error::invalid("Its code has not been uploaded."))
            }
            Self::Inline { file, text, modules } => {
                let modules = RESPONSE_MODULES.into_iter().filter(|(_, file, _)| modules.iter().any(|it| it == file));
                let modules = modules.map(|(_, file, text)| (file, text));
                crate::zip_of(&Vec::from_iter([(&**file, &**text)].into_iter().chain(modules)))
            }
            Self::Object { bucket, key } => read_object(deploy, deploy.caller, bucket, key).await,
        }
    }
}
