//! How full the disk is, and how to write to it.

use std::{fs::File, io, os::unix::fs::OpenOptionsExt, path::Path};

use rustix::fs::FallocateFlags;

/// Room for every shard's logs and next checkpoint, without which consumers could not drain the queues.
const RESERVE_BYTES: u64 = 128 << 20;

/// Held in a file, for when another program takes the reserve too.
const BALLAST_BYTES: u64 = 32 << 20;

/// Gives the ballast up when less than that is free, and takes it again when there is room. It does what it can.
pub fn tend_ballast(directory: &Path) {
    let (path, free) = (directory.join("ballast"), rustix::fs::statvfs(directory).map(|it| it.f_bavail * it.f_frsize));
    match free {
        Ok(..BALLAST_BYTES) => drop(std::fs::remove_file(path)),
        Ok(bytes) if bytes > 2 * BALLAST_BYTES => {
            if let Ok(file) = File::options().write(true).create_new(true).mode(0o600).open(path) {
                let _ = rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, 0, BALLAST_BYTES);
            }
        }
        _ => {}
    }
}

/// Whether the disk that `path` is on has room beyond the reserve, which on a small disk is a quarter of it.
pub fn has_room(path: &Path) -> io::Result<bool> {
    let disk = rustix::fs::statvfs(path)?;
    Ok(disk.f_bavail * disk.f_frsize >= RESERVE_BYTES.min(disk.f_blocks * disk.f_frsize / 4))
}

pub fn measure(directory: &Path) -> io::Result<crate::Disk> {
    use std::os::unix::fs::MetadataExt;
    let (disk, files) = (rustix::fs::statvfs(directory)?, directory.read_dir()?);
    let used_bytes = files.filter_map(|file| Some(file.ok()?.metadata().ok()?.blocks() * 512)).sum();
    Ok(crate::Disk { used_bytes, free_bytes: disk.f_bavail * disk.f_frsize, has_room: has_room(directory)? })
}

/// Has writes skip the page cache, which makes a sync cheaper, if the file system allows it for writes whose place,
/// length and address in memory are all multiples of `block_bytes`.
#[cfg(target_os = "linux")]
pub fn write_directly(file: &File, block_bytes: u32) {
    use rustix::fs::{AtFlags, OFlags, StatxFlags, fcntl_setfl, statx};
    // Zero means that it does not.
    let fits = |alignment| block_bytes.is_multiple_of(alignment);
    let status = statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN);
    if status.is_ok_and(|it| fits(it.stx_dio_mem_align) && fits(it.stx_dio_offset_align)) {
        let _ = fcntl_setfl(file, OFlags::DIRECT);
    }
}

#[cfg(not(target_os = "linux"))]
pub fn write_directly(_file: &File, _block_bytes: u32) {}
