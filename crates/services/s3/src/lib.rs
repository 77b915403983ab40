//! Amazon S3, as much of it as the SQS Extended Clients, `aws s3` and the deploy tools need.
//!
//! Buckets are rows of the catalogue. An object is a small blob, its manifest, that lists the blobs of its data. Those
//! are written first and never change, so an object shows whole or not at all.
//!
//! - `api`: requests and replies, with the streaming of their bodies.
//! - `calls`: the authorized calls on buckets, objects and multipart uploads, and the outbox of their events.
//! - `definitions`: what is stored, the names of its blobs, and when it expires.
//! - `resources`: buckets and their policies in templates.
//! - `workers`: the cleanup of what has expired, and of the data and the events that are left behind.

mod api;
mod calls;
mod definitions;
pub mod resources;
#[cfg(test)]
mod testing;
mod workers;

use std::sync::{Arc, Weak};

use auth::Access;
use cluster::{Node, Table};
use delivery::Engine;
use queue::EventSource;
use service::{Definition, Service, Services};
use storage::StoreError;
use tokio::sync::{Mutex, Notify, RwLock};

pub use api::api_error;
pub use calls::{ListOptions, Page, Reader};
pub use definitions::{Bucket, Object, Precondition, Rule};

pub static SERVICE: Definition = Definition {
    apis: &[api::API],
    resources: resources::RESOURCES,
    start: |services| {
        Box::pin(async move {
            services.add(S3::start(services).await?);
            Ok(())
        })
    },
};

const KEY_LOCKS: usize = 256;

pub struct S3 {
    node: Arc<Node>,
    access: Arc<Access>,
    engine: Arc<Engine>,
    buckets: Table<Bucket>,
    outbox: calls::Outbox,
    /// A write to any bucket shares this lock, and the deletion of a bucket takes it exclusively.
    bucket_deletion: RwLock<()>,
    key_locks: [Mutex<()>; KEY_LOCKS],
    in_use: calls::InUse,
    clean_up_now: Notify,
}

impl Service for S3 {}

impl S3 {
    async fn start(services: &Services) -> Result<Arc<Self>, StoreError> {
        let engine = services.get::<Engine>().clone();
        let s3 = Arc::new(Self::open(services.node.clone(), services.access.clone(), engine).await?);
        s3.engine.connect_producer(EventSource::Bucket, Arc::downgrade(&s3) as Weak<Self>);
        s3.engine.connect_buckets(Arc::downgrade(&s3) as Weak<Self>);
        s3.node.spawn(s3.clone().keep_settling());
        s3.node.spawn(s3.clone().keep_cleaning_up());
        Ok(s3)
    }

    async fn open(node: Arc<Node>, access: Arc<Access>, engine: Arc<Engine>) -> Result<Self, StoreError> {
        Ok(Self {
            buckets: Table::open(&node, "buckets")?,
            outbox: calls::Outbox::open(node.store.blobs()).await?,
            node,
            access,
            engine,
            bucket_deletion: RwLock::default(),
            key_locks: std::array::from_fn(|_| Mutex::default()),
            in_use: calls::InUse::default(),
            clean_up_now: Notify::new(),
        })
    }
}
