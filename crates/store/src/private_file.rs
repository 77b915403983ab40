//! Files that only their owner can read, and that after any crash are either whole or as they were.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::Path,
};

use tempfile::NamedTempFile;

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

pub fn write(directory: &Path, name: &str, content: &[u8]) -> io::Result<()> {
    let path = directory.join(name);
    let mut file = WholeFile::begin(&path)?;
    file.draft.write_all(content)?;
    file.finish()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
