//! Finding the test files, and naming each as a case.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::{cli::outcome::Result, config::toml_file, evals::SavedTest};

pub struct TestCase {
    pub path: PathBuf,
    pub name: String,
    /// Or why it cannot be read.
    pub test: std::result::Result<SavedTest, String>,
}

impl TestCase {
    pub fn min_pass_rate(&self) -> f64 {
        self.test.as_ref().ok().and_then(|test| test.min_pass_rate).unwrap_or(1.0)
    }
}

/// A case is named after its file. Where two files have one name, both go by their paths.
pub fn cases(named: &[PathBuf]) -> Result<Vec<TestCase>> {
    let mut paths = find_tests(named)?;
    let mut seen = std::collections::HashSet::new();
    paths.retain(|path| seen.insert(path.canonicalize().unwrap_or(path.clone())));
    let case = |path: &PathBuf| {
        let is_unique = paths.iter().filter(|other| other.file_stem() == path.file_stem()).count() == 1;
        let name = if is_unique {
            Path::new(path.file_stem().unwrap_or_default()).to_owned()
        } else {
            path.with_extension("")
        };
        TestCase { path: path.clone(), name: name.to_string_lossy().trim_start_matches("./").into(), test: read(path) }
    };
    Ok(paths.iter().map(case).collect())
}

fn read(path: &Path) -> std::result::Result<SavedTest, String> {
    let test: SavedTest =
        toml_file::read(path).and_then(|text| toml_file::parse(&text, path)).map_err(|problem| problem.0)?;
    if test.min_pass_rate.is_some_and(|rate| !(0.0..=1.0).contains(&rate)) {
        return Err(format!("{}: `min_pass_rate` is a share from 0 to 1, such as 0.8", path.display()));
    }
    Ok(test)
}

fn find_tests(named: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut tests = Vec::new();
    for root in named {
        let is_visible =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
        for entry in WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_visible) {
            let entry = entry.map_err(|error| format!("cannot read {}: {error}", root.display()))?;
            if !entry.path().is_dir() && (entry.depth() == 0 || may_be_test(entry.path())) {
                tests.push(entry.into_path());
            }
        }
    }
    Ok(tests)
}

/// A TOML file that cannot be read may be a test, and so must fail.
fn may_be_test(path: &Path) -> bool {
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        return false;
    }
    let Ok(table) = toml_file::read(path).and_then(|text| toml_file::parse::<toml::Table>(&text, path)) else {
        return true;
    };
    if table.is_empty() {
        eprintln!("warning: {} is empty, and was skipped", path.display());
    }
    SavedTest::is_meant_by(&table)
}
