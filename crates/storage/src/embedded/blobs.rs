//! A blob is a run of chunks under an upload number, and a name that points to that number once all have arrived.

use std::{
    ops::{Bound, Range},
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use redb::{ReadTransaction, ReadableTable, TableDefinition, WriteTransaction};
use tokio::sync::{Mutex, OnceCell, oneshot};

use super::file::{DatabaseFile, Layout, RedbResult, blocking, transact};
use crate::{
    Blobs, Result, Space, StoreError,
    backup::{Item, Sink},
};

type Upload = u64;

/// This table maps a blob's name to its upload and its size.
const NAMES: TableDefinition<&str, (Upload, u64)> = TableDefinition::new("names");
/// This table maps an upload and an offset to a checksum and the bytes there.
const CHUNKS: TableDefinition<(Upload, u64), (u32, &[u8])> = TableDefinition::new("chunks");
const UNFINISHED: TableDefinition<Upload, ()> = TableDefinition::new("unfinished");
const LAST_UPLOAD: TableDefinition<(), Upload> = TableDefinition::new("last_upload");

/// A chunk is just under a power of two, to which redb rounds up.
const CHUNK_BYTES: usize = (256 << 10) - 256;
/// This much of an upload is held in memory before it is written.
const BUFFER_BYTES: usize = 4 * CHUNK_BYTES;
/// Above this size, commits are of a costlier kind, without which a start after a crash would read the whole file.
const QUICK_REPAIR_BYTES: u64 = 64 << 20;

pub const LAYOUT: Layout = Layout {
    cache_bytes: 2 << 20,
    is_checked_at_start: false,
    create_tables: |transaction| {
        transaction.open_table(NAMES)?;
        transaction.open_table(CHUNKS)?;
        Ok(())
    },
};

pub struct BlobFile {
    pub file: Arc<DatabaseFile>,
    /// This is set once the uploads that the last process left unfinished are gone.
    swept: OnceCell<()>,
    /// redb takes one writer. The others wait here in order, and not each on a thread with a heap of its own.
    pub write_lock: Arc<Mutex<()>>,
    /// Whoever gets the lock commits all of these together, in their order.
    waiting: parking_lot::Mutex<Vec<Write>>,
}

struct Write {
    work: Work,
    committed: oneshot::Sender<Result<()>>,
}

type Work = Box<dyn FnOnce(&WriteTransaction) -> RedbResult<()> + Send>;

impl BlobFile {
    pub fn new(file: Arc<DatabaseFile>) -> Self {
        Self { file, swept: OnceCell::new(), write_lock: Arc::default(), waiting: Default::default() }
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&WriteTransaction) -> RedbResult<T> + Send + 'static,
    ) -> Result<T> {
        let (done, result) = oneshot::channel();
        let (committed, mut commit) = oneshot::channel();
        let work = Box::new(move |transaction: &WriteTransaction| work(transaction).map(|it| drop(done.send(it))));
        self.waiting.lock().push(Write { work, committed });
        let write_lock = self.write_lock.clone().lock_owned().await;
        let cut_off = |_| StoreError::Failed("the write was cut off".into());
        match commit.try_recv() {
            Ok(outcome) => outcome?,
            Err(_) => {
                let (file, writes) = (self.file.clone(), std::mem::take(&mut *self.waiting.lock()));
                // The lock goes along, so that the others are answered even if this caller leaves.
                blocking(move || {
                    commit_together(&file, writes);
                    drop(write_lock);
                    Ok(())
                })
                .await?;
                commit.await.map_err(cut_off)??;
            }
        }
        result.await.map_err(cut_off)
    }

    /// Blobs must not take the room that the shards need to drain.
    fn check_room(&self) -> Result<()> {
        if self.file.volume.measure() == Space::Full { Err(StoreError::Full) } else { Ok(()) }
    }

    async fn sweep(&self) -> Result<()> {
        let sweep = self.write(|transaction| {
            let unfinished: RedbResult<Vec<Upload>> =
                transaction.open_table(UNFINISHED)?.iter()?.map(|row| Ok(row?.0.value())).collect();
            unfinished?.into_iter().try_for_each(|upload| discard(transaction, upload))
        });
        sweep.await
    }

    async fn upload(
        &self,
        name: &str,
        mut content: BoxStream<'_, Result<Bytes>>,
        upload: &mut Option<Upload>,
    ) -> Result<()> {
        let (mut buffer, mut offset) = (Vec::new(), 0);
        while let Some(mut bytes) = content.next().await.transpose()? {
            while buffer.len() + bytes.len() > BUFFER_BYTES {
                self.check_room()?;
                buffer.reserve_exact(BUFFER_BYTES - buffer.len());
                buffer.extend_from_slice(&bytes.split_to(BUFFER_BYTES - buffer.len()));
                let (name, so_far) = (name.to_owned(), *upload);
                let write = self.write(move |it| Ok((Some(append(it, &name, so_far, offset, &buffer)?), buffer)));
                (*upload, buffer) = write.await?;
                buffer.clear();
                offset += BUFFER_BYTES as u64;
            }
            // Content that comes in parts gets the whole buffer at once, since growing would double it.
            buffer.reserve_exact(if buffer.is_empty() { bytes.len() } else { BUFFER_BYTES - buffer.len() });
            buffer.extend_from_slice(&bytes);
        }
        self.check_room()?;
        // Should this last write be in doubt, the chunks may have a name by now and must stay.
        let (name, so_far) = (name.to_owned(), upload.take());
        let finish = self.write(move |transaction| {
            let upload = append(transaction, &name, so_far, offset, &buffer)?;
            transaction.open_table(UNFINISHED)?.remove(upload)?;
            unlink(transaction, &name)?;
            transaction.open_table(NAMES)?.insert(name.as_str(), (upload, offset + buffer.len() as u64))?;
            Ok(())
        });
        finish.await
    }
}

#[async_trait]
impl Blobs for BlobFile {
    async fn put(&self, name: &str, content: BoxStream<'_, Result<Bytes>>) -> Result<()> {
        self.swept.get_or_try_init(|| self.sweep()).await?;
        let mut abandoned = None;
        let result = self.upload(name, content, &mut abandoned).await;
        if let Some(upload) = abandoned {
            self.write(move |transaction| discard(transaction, upload)).await?;
        }
        result
    }

    async fn get(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let name = name.to_owned();
        self.file.read(move |transaction| read(transaction, &name, range.clone())).await
    }

    async fn page(&self, prefix: &str, after: &str, limit: usize) -> Result<Vec<(String, u64)>> {
        let (prefix, after) = (prefix.to_owned(), after.to_owned());
        let list = self.file.read(move |transaction| {
            let table = transaction.open_table(NAMES)?;
            let first = if after < prefix { Bound::Included(prefix.as_str()) } else { Bound::Excluded(after.as_str()) };
            let rows = table.range((first, Bound::Unbounded))?.take(limit);
            let rows = rows.map(|row| row.map(|(k, v)| (k.value().to_owned(), v.value().1)));
            let inside = rows.take_while(|row| row.as_ref().map_or(true, |(name, _)| name.starts_with(&prefix)));
            Ok(inside.collect::<Result<_, _>>()?)
        });
        list.await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        let name = name.to_owned();
        let (bytes, file) = (self.write(move |transaction| unlink(transaction, &name)).await?, self.file.clone());
        blocking(move || file.note_freed(bytes)).await
    }
}

/// Makes the writes whose callers still wait, all or none. This call blocks.
fn commit_together(file: &DatabaseFile, writes: Vec<Write>) {
    let awaited = writes.into_iter().filter(|write| !write.committed.is_closed());
    let (works, callers): (Vec<_>, Vec<_>) = awaited.map(|write| (write.work, write.committed)).unzip();
    let outcome = file.using(|database| {
        transact(database, |transaction| {
            transaction.set_quick_repair(file.bytes()? > QUICK_REPAIR_BYTES);
            works.into_iter().try_for_each(|work| work(transaction))
        })
    });
    callers.into_iter().for_each(|caller| drop(caller.send(outcome.clone())));
}

fn checksum(name: &str, at: u64, chunk: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    [name.as_bytes(), &at.to_le_bytes(), chunk].into_iter().for_each(|part| hasher.update(part));
    hasher.finalize()
}

fn read(transaction: &ReadTransaction, name: &str, range: Range<u64>) -> RedbResult<Option<Bytes>> {
    let Some((upload, size)) = transaction.open_table(NAMES)?.get(name)?.map(|row| row.value()) else {
        return Ok(None);
    };
    let (end, damaged) = (range.end.min(size), || redb::Error::Corrupted(format!("{name:?} fails its checksum")));
    let start = range.start.min(end);
    let (first, mut bytes) = (start - start % CHUNK_BYTES as u64, Vec::new());
    bytes.try_reserve_exact((end - start) as usize).map_err(|_| damaged())?;
    let table = transaction.open_table(CHUNKS)?;
    for at in (first..end).step_by(CHUNK_BYTES) {
        let row = table.get((upload, at))?.ok_or_else(damaged)?;
        let (expected, chunk) = row.value();
        if expected != checksum(name, at, chunk) || chunk.len() as u64 != (size - at).min(CHUNK_BYTES as u64) {
            return Err(damaged());
        }
        bytes.extend_from_slice(&chunk[start.saturating_sub(at) as usize..chunk.len().min((end - at) as usize)]);
    }
    Ok(Some(bytes.into()))
}

/// Sends every blob to the backup. This call blocks.
pub fn send_all(transaction: &ReadTransaction, to: &Sink) -> RedbResult<()> {
    for row in transaction.open_table(NAMES)?.iter()? {
        let (name, stored) = row?;
        to.send_blocking(Item::Blob(name.value().into()))?;
        for at in (0..stored.value().1).step_by(CHUNK_BYTES) {
            let chunk = read(transaction, name.value(), at..at + CHUNK_BYTES as u64)?;
            to.send_blocking(Item::BlobPart(chunk.unwrap_or_default()))?;
        }
    }
    Ok(())
}

/// Adds chunks to an upload, starting one if there is none.
fn append(
    transaction: &WriteTransaction,
    name: &str,
    upload: Option<Upload>,
    offset: u64,
    bytes: &[u8],
) -> RedbResult<Upload> {
    let upload = match upload {
        Some(upload) => upload,
        None => {
            let mut last = transaction.open_table(LAST_UPLOAD)?;
            let upload = last.get(())?.map_or(0, |last| last.value()) + 1;
            last.insert((), upload)?;
            transaction.open_table(UNFINISHED)?.insert(upload, ())?;
            upload
        }
    };
    let mut chunks = transaction.open_table(CHUNKS)?;
    for (at, chunk) in (offset..).step_by(CHUNK_BYTES).zip(bytes.chunks(CHUNK_BYTES)) {
        chunks.insert((upload, at), (checksum(name, at, chunk), chunk))?;
    }
    Ok(upload)
}

/// Deletes a blob, and returns the size that it had.
fn unlink(transaction: &WriteTransaction, name: &str) -> RedbResult<u64> {
    let blob = transaction.open_table(NAMES)?.remove(name)?.map(|row| row.value());
    blob.map_or(Ok(0), |(upload, size)| discard(transaction, upload).map(|()| size))
}

fn discard(transaction: &WriteTransaction, upload: Upload) -> RedbResult<()> {
    transaction.open_table(UNFINISHED)?.remove(upload)?;
    Ok(transaction.open_table(CHUNKS)?.retain_in((upload, 0)..(upload + 1, 0), |_, _| false)?)
}
