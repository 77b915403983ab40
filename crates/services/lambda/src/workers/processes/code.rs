//! The code of functions and layers. The zip in the store is the original, and a folder in the work directory is its unpacked copy.

use std::{
    collections::{HashMap, HashSet},
    io::{Cursor, Write},
    path::Path,
    sync::Arc,
};

use base::{Error, Result};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use parking_lot::Mutex;
use runtime::{
    Folder, WorkDir,
    zips::{cannot_unpack, unzipped_bytes},
};
use sha2::{Digest, Sha256};
use storage::Store;
use tokio::sync::OnceCell;
use uuid::Uuid;
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::definitions::Code;

/// This limit holds for a zip in a request. One in a bucket may be as large as its files may be.
pub const MAX_ZIP_BYTES: usize = 50 << 20;
/// Code up to this size may be unpacked for a run on a full disk, so that its mappings can drain their queues.
const MAX_BYTES_FROM_RESERVE: u64 = 16 << 20;
const PREFIX: &str = "code/";

/// Unpacked code, which stays on disk until its upload is removed and its last process has ended.
pub type Unpacked = Arc<Folder>;

pub struct CodeStore {
    store: Arc<dyn Store>,
    pub(super) work_dir: WorkDir,
    unpacked: Mutex<HashMap<Uuid, Arc<OnceCell<Unpacked>>>>,
}

impl CodeStore {
    pub fn open(store: Arc<dyn Store>, work_dir: &Path) -> Result<Self> {
        let work_dir = store
            .write_small_files(&mut || WorkDir::prepare(work_dir))
            .and_then(|()| WorkDir::at(work_dir))
            .map_err(|error| Error::Unavailable(format!("cannot prepare {}: {error}", work_dir.display())))?;
        Ok(Self { store, work_dir, unpacked: Default::default() })
    }

    /// Stores a zip, once it has been shown to unpack.
    pub async fn add(&self, zip: Bytes) -> Result<Code> {
        let (code, folder) = self.examine(&zip).await?;
        self.store.blobs().put_whole(&blob(code.upload), zip).await?;
        self.unpacked.lock().insert(code.upload, Arc::new(folder.into()));
        Ok(code)
    }

    /// Checks that a zip unpacks, without storing it.
    pub async fn examine(&self, zip: &Bytes) -> Result<(Code, Unpacked)> {
        let (work_dir, zip, store) = (self.work_dir.clone(), zip.clone(), self.store.clone());
        blocking(move || {
            let (sha256, size) = (STANDARD.encode(Sha256::digest(&zip)), zip.len() as u64);
            let folder = unpacked(&zip, &work_dir, &*store, 0)?;
            Ok((Code { upload: cluster::new_id(), sha256, size, unzipped_bytes: unzipped_bytes(&zip) }, folder))
        })
        .await
    }

    pub async fn zip(&self, code: &Code) -> Result<Bytes> {
        let zip = self.store.blobs().get_whole(&blob(code.upload)).await?;
        zip.ok_or_else(|| Error::NotFound("The function's code is no longer in the store.".into()))
    }

    pub async fn unpack(&self, code: &Code) -> Result<Unpacked> {
        let slot = self.unpacked.lock().entry(code.upload).or_default().clone();
        let unpack = async || {
            let (zip, work_dir, store) = (self.zip(code).await?, self.work_dir.clone(), self.store.clone());
            blocking(move || unpacked(&zip, &work_dir, &*store, MAX_BYTES_FROM_RESERVE)).await
        };
        slot.get_or_try_init(unpack).await.cloned()
    }

    /// An upload that can't be removed now is removed at the next start.
    pub async fn remove(&self, uploads: impl IntoIterator<Item = Uuid>) {
        for upload in Vec::from_iter(uploads) {
            self.unpacked.lock().remove(&upload);
            let _ = self.store.blobs().delete(&blob(upload)).await;
        }
    }

    /// Removes an upload if the change that was to use it has been refused.
    pub async fn remove_if_refused<T>(&self, result: &Result<T>, upload: Uuid) {
        // If the store was unavailable, the change may have been stored after all.
        if !matches!(result, Ok(_) | Err(Error::Unavailable(_))) {
            self.remove([upload]).await;
        }
    }

    /// Removes every stored upload that is not in `used`.
    pub async fn keep_only(&self, used: HashSet<Uuid>) -> Result<()> {
        let stored = self.store.blobs().list(PREFIX).await?;
        let uploads = stored.iter().filter_map(|(name, _)| name[PREFIX.len()..].parse().ok());
        self.remove(Vec::from_iter(uploads.filter(|upload| !used.contains(upload)))).await;
        Ok(())
    }
}

/// Makes a zip for code that is given as text, from the name and the text of each file.
pub fn zip_of(files: &[(&str, &str)]) -> Result<Bytes> {
    let write = || {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        for (file, code) in files {
            zip.start_file(file, SimpleFileOptions::default().unix_permissions(0o755))?;
            zip.write_all(code.as_bytes())?;
        }
        zip.finish()
    };
    write().map(|zip| zip.into_inner().into()).map_err(|error| Error::invalid(error.to_string()))
}

fn blob(upload: Uuid) -> String {
    format!("{PREFIX}{upload}")
}

pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Unavailable(error.to_string()))?
}

/// Code that is larger than `from_reserve` must fit on the disk without making the store full.
fn unpacked(zip: &[u8], work_dir: &WorkDir, store: &dyn Store, from_reserve: u64) -> Result<Unpacked> {
    let make_room = |bytes: u64| {
        let may_be_tried =
            bytes <= from_reserve || store.disk().is_none_or(|disk| disk.free_bytes >= disk.headroom_bytes + bytes);
        if may_be_tried && store.free_for_other_files(bytes) {
            return Ok(());
        }
        Err(cannot_unpack(format!("it takes {} MiB, and the disk is too full for that", bytes.div_ceil(1 << 20))))
    };
    work_dir.unpack(zip, &make_room).map(Arc::new)
}
