use std::{
    io,
    path::{Path, PathBuf},
};

/// A folder in the work directory that goes when this is dropped. Removing many files takes seconds, so that happens
/// in the background; what a stop leaves is removed at the next start.
pub struct Folder(PathBuf);

impl Folder {
    pub fn new(work_dir: &Path, prefix: &str) -> io::Result<Self> {
        Ok(Self(tempfile::TempDir::with_prefix_in(prefix, work_dir)?.keep()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.0);
        let _ = std::thread::Builder::new().spawn(|| std::fs::remove_dir_all(path));
    }
}
