//! Authorizes calls under a bucket's policy.

use std::{fmt::Display, sync::Arc};

use auth::{AuthRequest, Caller};
use base::{Error, Result};
use policy::Key;

use crate::{Bucket, S3, definitions::arn};

const NEEDS_TLS: &str = "The bucket's policy demands TLS. Start the server with --tls-cert, or call it over loopback.";

impl S3 {
    /// Authorizes an action on a bucket, or on its object with this key, and returns the bucket.
    pub fn bucket(&self, caller: &Caller, action: &str, name: &str, key: Option<&str>) -> Result<Arc<Bucket>> {
        self.bucket_in_context(caller, action, name, key, &[])
    }

    /// Works like [`Self::bucket`], for an action that has condition keys of its own.
    pub(crate) fn bucket_in_context(
        &self,
        caller: &Caller,
        action: &str,
        name: &str,
        key: Option<&str>,
        context: &[(Key, &str)],
    ) -> Result<Arc<Bucket>> {
        let bucket = self.buckets.get(name);
        let arn = arn(name, key);
        let request = AuthRequest { context, ..request(caller, action, &arn, bucket.as_deref()) };
        caller.authorize_request(request).map_err(|denied| {
            let lacks_only_tls = caller.check(AuthRequest { counts_as_secure: true, ..request }).is_ok();
            if lacks_only_tls { Error::from(denied).with_hint(NEEDS_TLS) } else { denied.into() }
        })?;
        bucket.ok_or_else(Bucket::not_found)
    }
}

impl Bucket {
    /// Tells whether the caller may do something to an object. A denial is not logged.
    pub(crate) fn allows(&self, caller: &Caller, action: &str, key: &str) -> bool {
        caller.check(request(caller, action, &arn(&self.name, Some(key)), Some(self))).is_ok()
    }
}

/// The buckets of the deploy tools demand TLS, and those tools must work with a server on the same machine.
fn request<'a>(caller: &Caller, action: &'a str, arn: &'a dyn Display, bucket: Option<&'a Bucket>) -> AuthRequest<'a> {
    let request = AuthRequest::new(action, arn).under(bucket.and_then(|bucket| bucket.policy.as_ref()));
    let is_on_loopback = caller.address().is_some_and(|address| address.is_loopback());
    AuthRequest { counts_as_secure: is_on_loopback || caller.is_on_dev_server(), ..request }
}

#[cfg(test)]
mod tests {
    use auth::{Access, Credentials, Mode, Origin};

    use super::*;
    use crate::definitions::bucket_policy;

    /// The black-box tests dial only from loopback.
    #[tokio::test]
    async fn a_plain_client_elsewhere_is_told_of_tls_unless_the_server_is_under_dev() {
        let s3 = S3::with_bucket().await;
        let statement = r#"{"Effect": "Deny", "Principal": "*", "Action": "s3:*", "Resource": "arn:aws:s3:::b",
            "Condition": {"Bool": {"aws:SecureTransport": "false"}}}"#;
        let policy = bucket_policy::parse(format!(r#"{{"Statement": {statement}}}"#).as_bytes());
        s3.set_policy(&s3.caller(), "b", policy).await.unwrap();

        let list = |mode, is_secure| {
            let key = Credentials::generate().unwrap();
            let origin = Origin { address: Some([192, 0, 2, 1].into()), is_secure };
            let access = Access::open(&s3.node, mode, key.clone()).unwrap();
            let root = access.authenticate_secret(&key.key_id, &key.secret, origin).unwrap();
            s3.bucket(&root, "s3:ListBucket", "b", None)
        };
        assert!(list(Mode::Closed, false).unwrap_err().to_string().contains("--tls-cert"));
        assert!(list(Mode::Closed, true).is_ok());
        assert!(list(Mode::Dev { on_loopback: false }, false).is_ok());
    }
}
