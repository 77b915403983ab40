//! The store in a local directory: a redb file and two logs for each shard, since redb has one writer a file, one for the
//! catalogue and one for blobs.

mod blobs;
mod catalogue;
mod directory;
mod disk;
mod file;
mod shard;

use std::{path::Path, sync::Arc};

use async_trait::async_trait;

use crate::{Blobs, Catalogue, Disk, Lease, Result, ShardId, Store};
use blobs::BlobFile;
use catalogue::CatalogueFile;
use directory::Directory;
pub use directory::{OpenError, lock_directory};
use shard::ShardFile;

pub struct Embedded {
    shards: Vec<Arc<ShardFile>>,
    catalogue: CatalogueFile,
    blobs: BlobFile,
    /// Last, so that its lock outlasts the files.
    directory: Directory,
}

impl Embedded {
    pub fn is_in(path: &Path) -> bool {
        path.join(directory::STAMP).exists()
    }

    /// Opens the store in `path`, creating it if there is none.
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        Self::in_directory(Directory::claim(path)?)
    }

    /// A new store in its place.
    pub fn emptied(self) -> Result<Self, OpenError> {
        let Self { shards, catalogue, blobs, directory } = self;
        drop((shards, catalogue, blobs));
        Self::in_directory(directory.emptied()?)
    }

    fn in_directory(directory: Directory) -> Result<Self, OpenError> {
        let shard = |n| {
            let [database, a, b] = directory::shard_files(n);
            let file = directory.open(&database, shard::LAYOUT)?;
            Ok(ShardFile::new(file, [directory.plain_file(&a)?, directory.plain_file(&b)?]))
        };
        let shards = (0..directory.shard_count()).map(shard).collect::<Result<_, _>>()?;
        let catalogue = CatalogueFile(directory.open(directory::CATALOGUE, catalogue::LAYOUT)?);
        let blobs = BlobFile::new(directory.open(directory::BLOBS, blobs::LAYOUT)?);
        directory.stamp()?;
        Ok(Self { shards, catalogue, blobs, directory })
    }
}

#[async_trait]
impl Store for Embedded {
    fn shard_count(&self) -> ShardId {
        self.shards.len() as ShardId
    }

    async fn acquire(&self, shard: ShardId) -> Result<Arc<dyn Lease>> {
        self.shards[usize::from(shard)].acquire().await
    }

    fn catalogue(&self) -> &dyn Catalogue {
        &self.catalogue
    }

    fn blobs(&self) -> &dyn Blobs {
        &self.blobs
    }

    fn disk(&self) -> Option<Disk> {
        disk::measure(&self.directory.path).ok()
    }
}
