//! One redb file, used from async code. redb refuses all work after an I/O error, so the file is then opened anew.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::RwLock;
use redb::{Builder, Database, ReadTransaction, ReadableDatabase, WriteTransaction};

use crate::{Result, StoreError};

/// What redb's own operations return.
pub type Outcome<T> = Result<T, redb::Error>;

#[derive(Clone, Copy)]
pub struct Layout {
    /// redb's default is 1 GiB a file.
    pub cache_bytes: usize,
    pub create_tables: fn(&WriteTransaction) -> Outcome<()>,
}

pub struct DatabaseFile {
    path: PathBuf,
    layout: Layout,
    database: RwLock<Option<Database>>,
}

impl DatabaseFile {
    pub fn create(path: &Path, layout: Layout) -> Result<Arc<Self>> {
        let create = || {
            let database = builder(layout).create(path)?;
            transact(&database, layout.create_tables)?;
            Ok(database)
        };
        Self::new(path, layout, create())
    }

    pub fn open(path: &Path, layout: Layout) -> Result<Arc<Self>> {
        Self::new(path, layout, builder(layout).open(path).map_err(Into::into))
    }

    fn new(path: &Path, layout: Layout, database: Outcome<Database>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { path: path.into(), layout, database: RwLock::new(Some(database?)) }))
    }

    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&ReadTransaction) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        self.run(|database| work(&database.begin_read()?)).await
    }

    /// Returns once the transaction is synced.
    pub async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&WriteTransaction) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        self.run(|database| transact(database, work)).await
    }

    pub async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Database) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let file = self.clone();
        let task = tokio::task::spawn_blocking(move || {
            let outcome = file.with_database(work);
            if outcome.is_err() {
                *file.database.write() = None;
            }
            outcome
        });
        Ok(task.await.map_err(|error| StoreError::Failed(error.to_string()))??)
    }

    fn with_database<T>(&self, work: impl FnOnce(&Database) -> Outcome<T>) -> Outcome<T> {
        loop {
            if let Some(database) = &*self.database.read() {
                return work(database);
            }
            let mut closed = self.database.write();
            if closed.is_none() {
                *closed = Some(builder(self.layout).open(&self.path)?);
            }
        }
    }
}

fn builder(layout: Layout) -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(layout.cache_bytes);
    builder
}

fn transact<T>(database: &Database, work: impl FnOnce(&WriteTransaction) -> Outcome<T>) -> Outcome<T> {
    let transaction = database.begin_write()?;
    let result = work(&transaction)?;
    transaction.commit()?;
    Ok(result)
}

impl From<redb::Error> for StoreError {
    fn from(error: redb::Error) -> Self {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        match error {
            redb::Error::Io(error) if matches!(error.kind(), StorageFull | QuotaExceeded) => Self::Full,
            redb::Error::Corrupted(why) => Self::Damaged(why),
            other => Self::Failed(other.to_string()),
        }
    }
}
