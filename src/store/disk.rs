//! Room on a SQLite store's disk. Deleting takes room before it frees any, so on a disk that is nearly full some is
//! held back in a file, and given up only for that.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{Result, StoreError};

const NEARLY_FULL: u64 = 256 << 20;
const RESERVE: u64 = 8 << 20;

pub struct Disk {
    directory: PathBuf,
    /// Held while the reserve is written or removed.
    loans: Mutex<usize>,
}

/// While it lasts, the room that was held back is free, and nothing new may take it.
pub struct Loan(Arc<Disk>);

impl Disk {
    pub fn new(directory: &Path) -> Arc<Self> {
        Arc::new(Self { directory: directory.into(), loans: Mutex::new(0) })
    }

    fn reserve(&self) -> PathBuf {
        self.directory.join("reserve")
    }

    /// The free bytes and the size of the reserve, if the disk is nearly full.
    fn shortage(&self) -> Option<(u64, u64)> {
        let stats = fs4::statvfs(&self.directory).ok().filter(|stats| stats.total_space() > 0)?;
        let free = stats.available_space();
        (free < NEARLY_FULL).then(|| (free, RESERVE.min(stats.total_space() / 8)))
    }

    pub fn is_nearly_full(&self) -> bool {
        self.shortage().is_some()
    }

    pub fn is_cramped(&self) -> bool {
        self.shortage().is_some_and(|(free, _)| free < RESERVE)
    }

    /// Call before storing anything new.
    pub fn hold_room(&self) -> Result<()> {
        let loans = self.loans.lock();
        let Some((free, size)) = self.shortage() else { return Ok(()) };
        if self.reserve().metadata().is_ok_and(|file| file.len() >= size) {
            return Ok(());
        }
        if *loans > 0 {
            return if free > 2 * size { Ok(()) } else { Err(StoreError::DiskFull) };
        }
        if free < size || std::fs::write(self.reserve(), vec![0xa5; size as usize]).is_err() {
            std::fs::remove_file(self.reserve()).ok();
            return Err(StoreError::DiskFull);
        }
        Ok(())
    }

    pub fn lend_room(self: &Arc<Self>) -> Loan {
        let mut loans = self.loans.lock();
        *loans += 1;
        if self.shortage().is_none_or(|(free, size)| free < 2 * size) {
            std::fs::remove_file(self.reserve()).ok();
        }
        Loan(self.clone())
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        *self.0.loans.lock() -= 1;
        self.0.hold_room().ok();
    }
}
