//! What the crate's own tests share.

use std::sync::Arc;

use auth::{Access, Caller, Credentials, Mode};
use base::Timestamp;
use cluster::{Clock, Node};
use storage::faulty::Faulty;

use crate::S3;

pub const DAY_MS: u64 = 86_400_000;
/// The tests' clock starts at this time.
pub const NOON: u64 = 20_000 * DAY_MS + DAY_MS / 2;

impl S3 {
    pub async fn with_bucket(name: &str) -> Self {
        let (clock, account) = (Clock::starting_at(Timestamp(NOON)), "000000000000".parse().unwrap());
        let s3 = Self::open(Node::join(Arc::new(Faulty::new(1)), clock, account).await.unwrap()).unwrap();
        s3.create_bucket(&s3.caller(), name, "r", Default::default(), Default::default()).await.unwrap();
        s3
    }

    pub fn caller(&self) -> Caller {
        Access::open(&self.node, Mode::Closed, Credentials::generate().unwrap()).unwrap().server()
    }
}
