//! Small files in the data directory that only their owner can read.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

/// Writes `directory/name` so that after any crash it is either whole or as it was.
pub fn write(directory: &Path, name: &str, content: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(directory.join(name))?;
    File::open(directory)?.sync_all()
}
