//! What the crate's own tests share.

use std::sync::Arc;

use auth::{Access, Caller, Credentials, Mode};
use base::{Result, Timestamp};
use broker::Broker;
use bytes::Bytes;
use cluster::{Clock, Node};
use delivery::Engine;
use futures_util::stream;
use storage::faulty::Faulty;

use crate::{
    Precondition, S3,
    calls::StagedData,
    definitions::{
        Metadata,
        event::{EventKind, Requester},
    },
};

pub const DAY_MS: u64 = 86_400_000;
/// The tests' clock starts at this time.
pub const NOON: u64 = 20_000 * DAY_MS + DAY_MS / 2;

/// The tests' one bucket is called `b`, and is in the region `r`.
impl S3 {
    /// Opens the service without its workers.
    pub async fn on(store: Faulty) -> (Self, Arc<Broker>) {
        let (clock, account) = (Clock::starting_at(Timestamp(NOON)), "000000000000".parse().unwrap());
        let node = Node::join(Arc::new(store), clock, account).await.unwrap();
        let access = Access::open(&node, Mode::Dev { on_loopback: true }, Credentials::generate().unwrap()).unwrap();
        let broker = Arc::new(Broker::start(node.clone()).await.unwrap());
        let engine = Engine::start(node.clone(), access.clone(), broker.clone());
        let s3 = Self::open(node, access, engine).await.unwrap();
        if !s3.has_bucket("b") {
            s3.create_bucket(&s3.caller(), "b", "r", Default::default(), Default::default()).await.unwrap();
        }
        (s3, broker)
    }

    pub async fn with_bucket() -> Self {
        Self::on(Faulty::new(1)).await.0
    }

    pub fn caller(&self) -> Caller {
        self.access.server()
    }

    pub(crate) async fn data(&self, key: &str, text: &'static str) -> Result<StagedData> {
        self.stage(self.buckets.get("b").unwrap(), key, stream::iter([Ok(Bytes::from(text))])).await
    }

    pub async fn put(&self, key: &str, text: &'static str) -> Result<()> {
        let (data, caller) = (self.data(key, text).await?, self.caller());
        let change = Requester::of(&caller).change(EventKind::Put);
        self.put_object(data, Metadata::default(), None, Precondition::None, change).await.map(drop)
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        self.delete_object(Requester::of(&self.caller()), "b", key, Precondition::None).await
    }
}
