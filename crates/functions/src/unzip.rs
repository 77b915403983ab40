//! Unpacks a function's zip, and refuses one that is unsound. The library keeps links inside the folder, and stops a
//! file that grows past its declared size; the checks here come first in order to name the entry.

use std::{
    fs,
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::{Component, Path},
};

use service::{Error, Result};
use zip::{ZipArchive, read::ExtractOptions, result::ZipError};

pub const MAX_UNZIPPED_BYTES: u64 = 250 << 20;
pub const MAX_FILES: usize = 100_000;
const MAX_DEPTH: usize = 100;
const MAX_LINK_BYTES: u64 = 4096;

fn refuse(error: impl Into<ZipError>) -> Error {
    match error.into() {
        ZipError::Io(error) if error.kind() == io::ErrorKind::StorageFull => {
            Error::Unavailable(format!("cannot unpack the code: {error}"))
        }
        _ => Error::invalid("Could not unzip uploaded file. Please check your file, then try to upload again."),
    }
}

/// `folder` is empty, and its path has no links in it.
pub fn unzip(zip: &[u8], folder: &Path) -> Result<()> {
    let mut archive = ZipArchive::new(io::Cursor::new(zip)).map_err(refuse)?;
    if !(1..=MAX_FILES).contains(&archive.len()) {
        return Err(Error::invalid(format!("Uploaded file must be a non-empty zip of at most {MAX_FILES} files")));
    }
    let mut size = 0u64;
    for index in 0..archive.len() {
        let file = archive.by_index(index).map_err(refuse)?;
        let name = file.name().map_err(refuse)?.into_owned();
        size = size.saturating_add(file.size());
        if name != "/" && !is_inside(Path::new(&name)) || name.matches('/').count() > MAX_DEPTH {
            return Err(Error::invalid(format!(
                "The zip's entry '{name}' leaves its folder, or is over {MAX_DEPTH} folders deep."
            )));
        }
        if file.is_symlink() {
            let target = io::read_to_string(file.take(MAX_LINK_BYTES)).map_err(refuse)?;
            if !is_inside(&Path::new(&name).with_file_name(&target)) {
                return Err(Error::invalid(format!(
                    "The zip's entry '{name}' is a link to '{target}', outside the zip. Leave it out."
                )));
            }
        }
    }
    if size >= MAX_UNZIPPED_BYTES {
        return Err(Error::invalid(format!("Unzipped size must be smaller than {MAX_UNZIPPED_BYTES} bytes")));
    }
    let extracted = archive.extract_with_options(folder, ExtractOptions::default().with_size_limit(MAX_UNZIPPED_BYTES));
    let tidied = tidy(folder, folder);
    extracted.map_err(refuse)?;
    tidied.map_err(|error| Error::invalid(format!("The zip cannot be used: {error}")))
}

fn is_inside(path: &Path) -> bool {
    let step = |depth: usize, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        _ => None,
    };
    path.components().try_fold(0, step).is_some()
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
