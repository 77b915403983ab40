//! Writes a file that is either whole or not there. One that breaks off leaves any older file as it was.

use std::{
    fs::File,
    io::{self, BufWriter},
    path::Path,
};

use tempfile::NamedTempFile;

/// Only its owner can read it.
pub struct WholeFile<'a> {
    path: &'a Path,
    pub draft: BufWriter<NamedTempFile>,
}

impl<'a> WholeFile<'a> {
    pub fn begin(path: &'a Path) -> io::Result<Self> {
        Ok(Self { path, draft: BufWriter::new(NamedTempFile::new_in(folder_of(path))?) })
    }

    pub fn finish(self) -> io::Result<()> {
        let file = self.draft.into_inner()?;
        file.as_file().sync_all()?;
        file.persist(self.path)?;
        File::open(folder_of(self.path))?.sync_all()
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
