//! The configuration in force. Edits to its file apply at once; a broken edit leaves the last good one serving.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{
    check,
    checked::{Config, ToolKind},
    model::Model,
    problem::Problem,
    toml_file,
};

pub const FILE_NAME: &str = "agent-steps.toml";

struct Loaded {
    text: Result<String, Problem>,
    other_files: check::FilesRead,
    config: Arc<Config>,
    problem: Option<Problem>,
}

pub struct Source {
    path: PathBuf,
    must_exist: bool,
    instead_of_demo: Option<Model>,
    tool_kinds: Vec<ToolKind>,
    loaded: Mutex<Loaded>,
}

impl Source {
    /// With no `path`, `agent-steps.toml` is read from the working directory whenever it is there.
    pub fn load(path: Option<PathBuf>, instead_of_demo: Option<Model>, tool_kinds: Vec<ToolKind>) -> Self {
        let source = Self {
            must_exist: path.is_some(),
            path: path.unwrap_or(FILE_NAME.into()),
            instead_of_demo,
            tool_kinds,
            loaded: Mutex::new(Loaded {
                text: Ok(String::new()),
                other_files: Vec::new(),
                config: Arc::default(),
                problem: None,
            }),
        };
        source.adopt(&mut source.loaded.lock(), source.read(source.must_exist));
        source
    }

    /// Fails if the file is broken.
    pub fn checked(mut self) -> Result<Self, Problem> {
        self.loaded.get_mut().problem.take().map_or(Ok(self), Err)
    }

    pub fn config(&self) -> Arc<Config> {
        self.loaded.lock().config.clone()
    }

    pub fn problem(&self) -> Option<Problem> {
        self.loaded.lock().problem.clone()
    }

    /// The file's full path, if there is such a file.
    pub fn file(&self) -> Option<PathBuf> {
        self.path.canonicalize().ok()
    }

    fn read(&self, must_exist: bool) -> Result<String, Problem> {
        if must_exist || self.path.exists() { toml_file::read(&self.path) } else { Ok(String::new()) }
    }

    /// The configuration as its file now stands. A new one goes to `on_change` before any other caller can see it.
    pub fn reload(&self, on_change: impl FnOnce(&Config)) -> Arc<Config> {
        let mut loaded = self.loaded.lock();
        // Without the file that was in force, the demo would take over and nothing would be redacted.
        let text = self.read(self.must_exist || !loaded.text.as_ref().is_ok_and(String::is_empty));
        // An editor empties the file before it writes it.
        let is_being_written = text.as_ref().is_ok_and(String::is_empty) && self.path.exists();
        let are_others_same = loaded.other_files.iter().all(|(path, known)| toml_file::read(path) == *known);
        if text == loaded.text && are_others_same || is_being_written {
            return loaded.config.clone();
        }
        self.adopt(&mut loaded, text);
        match &loaded.problem {
            None => {
                on_change(&loaded.config);
                tracing::info!("reloaded {}", self.path.display());
            }
            Some(problem) => tracing::error!("{problem} (the last good configuration keeps serving)"),
        }
        loaded.config.clone()
    }

    fn adopt(&self, loaded: &mut Loaded, text: Result<String, Problem>) {
        loaded.text = text.clone();
        let absolute = std::path::absolute(&self.path).unwrap_or_default();
        let files_read = RefCell::default();
        let surroundings = check::Surroundings {
            path: &self.path,
            directory: absolute.parent().unwrap_or(Path::new("")),
            instead_of_demo: self.instead_of_demo.as_ref(),
            tool_kinds: &self.tool_kinds,
            files_read: &files_read,
        };
        match text.and_then(|text| check::config(&text, &surroundings)) {
            Ok(config) => {
                loaded.config = config.into();
                loaded.problem = None;
            }
            Err(problem) => loaded.problem = Some(problem),
        }
        loaded.other_files = files_read.take();
    }
}
