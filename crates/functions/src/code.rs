//! Function code. The zip in the store is the truth; a folder in the work directory is its unpacked copy.

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
    sync::{Arc, Weak},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use sha2::{Digest, Sha256};
use store::Store;
use tempfile::TempDir;
use tokio::sync::Mutex;
use uuid::Uuid;
use zip::{ZipArchive, read::ExtractOptions, result::ZipError};

use crate::{Error, Result, definitions::Code};

const MAX_ZIP_BYTES: usize = 50 << 20;
const MAX_UNZIPPED_BYTES: u64 = 250 << 20;
const MAX_FILES: usize = 100_000;
const MAX_DEPTH: usize = 100;
const PREFIX: &str = "code/";

const FILES: [(&str, &str); 3] = [
    ("runtime/bootstrap.py", include_str!("../bootstraps/bootstrap.py")),
    ("runtime/bootstrap.mjs", include_str!("../bootstraps/bootstrap.mjs")),
    // Node looks upward for a package.json, and must not take the module type from a project around the data directory.
    ("package.json", "{}"),
];

/// Unpacked code, which stays on disk for as long as someone holds it.
pub type Unpacked = Arc<TempDir>;

pub struct CodeStore {
    store: Arc<dyn Store>,
    work_dir: PathBuf,
    /// A lock for each upload, so that one is unpacked once and holds up no other.
    unpacked: parking_lot::Mutex<HashMap<Uuid, Arc<Mutex<Weak<TempDir>>>>>,
}

impl CodeStore {
    pub fn open(store: Arc<dyn Store>, work_dir: &Path) -> Result<Self> {
        let prepare = || {
            // What a crash left behind. Some of it staying does no harm, as new folders get new names.
            let _ = fs::remove_dir_all(work_dir);
            fs::create_dir_all(work_dir.join("runtime"))?;
            fs::set_permissions(work_dir, fs::Permissions::from_mode(0o700))?;
            FILES.iter().try_for_each(|(name, text)| fs::write(work_dir.join(name), text))?;
            work_dir.canonicalize()
        };
        let work_dir =
            prepare().map_err(|error| Error::Unavailable(format!("cannot prepare {}: {error}", work_dir.display())))?;
        Ok(Self { store, work_dir, unpacked: Default::default() })
    }

    pub fn runtime_dir(&self) -> PathBuf {
        self.work_dir.join("runtime")
    }

    /// Stores a zip, once it has been shown to unpack.
    pub async fn add(&self, zip: Bytes) -> Result<Code> {
        let code = self.examine(&zip).await?;
        self.store.blobs().put_whole(&blob(code.upload), zip).await?;
        Ok(code)
    }

    pub async fn examine(&self, zip: &Bytes) -> Result<Code> {
        if zip.len() >= MAX_ZIP_BYTES {
            return Err(Error::TooLarge(format!("Zipped size must be smaller than {MAX_ZIP_BYTES} bytes.")));
        }
        let (work_dir, zip) = (self.work_dir.clone(), zip.clone());
        blocking(move || {
            unzip(&zip, &work_dir)?;
            Ok(Code {
                upload: cluster::new_id(),
                sha256: STANDARD.encode(Sha256::digest(&zip)),
                size: zip.len() as u64,
            })
        })
        .await
    }

    pub async fn zip(&self, code: &Code) -> Result<Bytes> {
        let zip = self.store.blobs().get_whole(&blob(code.upload)).await?;
        zip.ok_or_else(|| Error::NotFound("The function's code is no longer in the store.".into()))
    }

    pub async fn unpack(&self, code: &Code) -> Result<Unpacked> {
        let slot = self.unpacked.lock().entry(code.upload).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some(unpacked) = slot.upgrade() {
            return Ok(unpacked);
        }
        let (zip, work_dir) = (self.zip(code).await?, self.work_dir.clone());
        let unpacked = Arc::new(blocking(move || unzip(&zip, &work_dir)).await?);
        *slot = Arc::downgrade(&unpacked);
        Ok(unpacked)
    }

    /// An upload that can't be removed now is removed at the next start.
    pub async fn remove(&self, uploads: impl IntoIterator<Item = Uuid>) {
        for upload in Vec::from_iter(uploads) {
            self.unpacked.lock().remove(&upload);
            let _ = self.store.blobs().delete(&blob(upload)).await;
        }
    }

    pub async fn keep_only(&self, used: HashSet<Uuid>) -> Result<()> {
        let stored = self.store.blobs().list(PREFIX).await?;
        let uploads = stored.iter().filter_map(|(name, _)| name[PREFIX.len()..].parse().ok());
        self.remove(Vec::from_iter(uploads.filter(|upload| !used.contains(upload)))).await;
        Ok(())
    }
}

fn blob(upload: Uuid) -> String {
    format!("{PREFIX}{upload}")
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Unavailable(error.to_string()))?
}

/// The library keeps links inside the folder, and stops a file that grows past its declared size.
fn unzip(zip: &[u8], work_dir: &Path) -> Result<TempDir> {
    let unwritable = |error: io::Error| Error::Unavailable(format!("cannot unpack the code: {error}"));
    let refuse = |error: ZipError| match error {
        ZipError::Io(error) if error.kind() == io::ErrorKind::StorageFull => unwritable(error),
        _ => Error::invalid("Could not unzip uploaded file. Please check your file, then try to upload again."),
    };
    let mut archive = ZipArchive::new(io::Cursor::new(zip)).map_err(refuse)?;
    if !(1..=MAX_FILES).contains(&archive.len()) {
        return Err(Error::invalid(format!("Uploaded file must be a non-empty zip of at most {MAX_FILES} files")));
    }
    let mut size = 0u64;
    for index in 0..archive.len() {
        let file = archive.by_index_raw(index).map_err(refuse)?;
        let name = file.name().map_err(refuse)?;
        let inside =
            Path::new(&*name).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        if !inside || name.matches('/').count() > MAX_DEPTH {
            return Err(Error::invalid(format!(
                "The zip's entry '{name}' leaves its folder, or is over {MAX_DEPTH} folders deep."
            )));
        }
        size = size.saturating_add(file.size());
    }
    if size >= MAX_UNZIPPED_BYTES {
        return Err(Error::invalid(format!("Unzipped size must be smaller than {MAX_UNZIPPED_BYTES} bytes")));
    }
    let folder = TempDir::with_prefix_in("task-", work_dir).map_err(unwritable)?;
    let extracted =
        archive.extract_with_options(folder.path(), ExtractOptions::default().with_size_limit(MAX_UNZIPPED_BYTES));
    let tidied = tidy(folder.path(), &folder.path().canonicalize().map_err(unwritable)?);
    extracted.map_err(refuse)?;
    tidied.map_err(|error| Error::invalid(format!("The zip cannot be used: {error}")))?;
    Ok(folder)
}

/// Gives everything plain permissions, so that it can be read and removed, keeping which files are executable. Looks
/// at each link once more, since a later entry can change where an earlier link leads.
fn tidy(path: &Path, root: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(path)?;
    if metadata.is_symlink() {
        let outside = path.canonicalize().is_ok_and(|target| !target.starts_with(root));
        return if outside { Err(io::Error::other("a link in it leaves its folder")) } else { Ok(()) };
    }
    let runnable = metadata.is_dir() || metadata.permissions().mode() & 0o111 != 0;
    fs::set_permissions(path, fs::Permissions::from_mode(if runnable { 0o755 } else { 0o644 }))?;
    if metadata.is_dir() { fs::read_dir(path)?.try_for_each(|entry| tidy(&entry?.path(), root)) } else { Ok(()) }
}
