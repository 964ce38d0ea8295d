//! A file with trace content: only its owner can read it, and it replaces the old one only once it is whole.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
pub struct CannotWrite {
    path: PathBuf,
    cause: std::io::Error,
}

pub enum PrivateFile {
    Replacing {
        draft: NamedTempFile,
        path: PathBuf,
    },
    /// A pipe or a device, which cannot be replaced.
    Stream(File),
}

impl PrivateFile {
    pub fn create(path: &Path) -> Result<Self, CannotWrite> {
        let open = || {
            if path.exists() && !path.is_file() {
                return File::create(path).map(Self::Stream);
            }
            // A link stays, and what it points to is replaced.
            let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            Ok(Self::Replacing { draft: NamedTempFile::new_in(path.parent().unwrap_or(&path))?, path })
        };
        open().map_err(|cause| CannotWrite { path: path.into(), cause })
    }

    pub fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Replacing { draft, .. } => draft,
            Self::Stream(file) => file,
        }
    }

    pub fn finish(self) -> Result<(), CannotWrite> {
        let Self::Replacing { draft, path } = self else { return Ok(()) };
        let stored = draft.as_file().sync_all().and_then(|()| Ok(draft.persist(&path)?));
        stored.map(drop).map_err(|cause| CannotWrite { path, cause })
    }
}
