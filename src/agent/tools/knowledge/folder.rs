//! The text of a knowledge folder's files.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use formats::{sheet, text};
use regex::Regex;
use walkdir::{DirEntry, WalkDir};

const LARGEST_FOLDER: u64 = 64 << 20;
const DEEPEST_FOLDER: usize = 13;
const PLAIN: [&str; 9] = ["md", "markdown", "mdx", "txt", "text", "rst", "adoc", "csv", "tsv"];

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error("Cannot read {0}: {1}.")]
    Unreadable(PathBuf, std::io::Error),
    #[error("Cannot read {0}: it holds more than 64 MiB of text.")]
    TooLarge(PathBuf),
}

#[derive(Default)]
pub struct Folder {
    /// Each file's name within the folder, and its text.
    pub files: Vec<(String, String)>,
    /// Each a name and the reason.
    pub left_out: Vec<String>,
}

fn is_hidden(entry: &DirEntry) -> bool {
    entry.depth() > 0 && entry.file_name().to_string_lossy().starts_with('.')
}

impl Folder {
    pub fn of(files: &[(&str, &str)]) -> Self {
        Self { files: files.iter().map(|&(name, text)| (name.into(), text.into())).collect(), left_out: Vec::new() }
    }

    pub fn read(root: &Path) -> Result<Self, FolderError> {
        std::fs::read_dir(root).map_err(|error| FolderError::Unreadable(root.into(), error))?;
        let name_of = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_string_lossy().replace('\\', "/");
        let walk = WalkDir::new(root).follow_links(true).max_depth(DEEPEST_FOLDER).sort_by_file_name();
        let mut folder = Self::default();
        let mut size = 0;
        for entry in walk.into_iter().filter_entry(|entry| !is_hidden(entry)) {
            let entry = match entry {
                Ok(entry) if entry.file_type().is_file() => entry,
                Ok(entry) => {
                    if entry.depth() == DEEPEST_FOLDER {
                        folder.left_out.push(format!("`{}`: it lies too deep", name_of(entry.path())));
                    }
                    continue;
                }
                Err(error) => {
                    folder.left_out.push(format!("`{}`: it cannot be opened", name_of(error.path().unwrap_or(root))));
                    continue;
                }
            };
            let name = name_of(entry.path());
            let extension = entry.path().extension().unwrap_or_default().to_string_lossy().to_lowercase();
            let is_html = extension == "html" || extension == "htm";
            if !is_html && !PLAIN.contains(&extension.as_str()) {
                folder.left_out.push(format!("`{name}`: this kind of file is not read"));
                continue;
            }
            size += entry.metadata().map_or(0, |metadata| metadata.len());
            if size > LARGEST_FOLDER {
                return Err(FolderError::TooLarge(root.into()));
            }
            match read_text(entry.path()) {
                Ok(text) if is_html => folder.files.push((name, without_tags(&text))),
                Ok(text) if extension == "csv" || extension == "tsv" => {
                    folder.files.push((name, sheet::as_paragraphs(&text)))
                }
                Ok(text) => folder.files.push((name, text)),
                Err(cause) => folder.left_out.push(format!("`{name}`: {cause}")),
            }
        }
        Ok(folder)
    }
}

fn read_text(path: &Path) -> std::io::Result<String> {
    let bytes = std::fs::read(path)?;
    Ok(text::with_plain_line_ends(&text::decode(&bytes).map_err(std::io::Error::other)?))
}

/// Headings become markdown's, so that they name their passages.
fn without_tags(html: &str) -> String {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?is)<script.*?</script>|<style.*?</style>|<!--.*?-->|(?<heading><h[1-6][^>]*>\s*)|(?<block></?(?:p|div|li|tr|[bh]r|h[1-6]|title|d[tdl]|[uo]l|section|article|header|footer|nav|main|aside|blockquote|pre|table|(?:fig)?caption|summary|option)\b[^>]*>)|(?<cell></t[dh]>)|<[/!?a-z][^>]*>";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let text = MARKUP.replace_all(html, |tag: &regex::Captures| {
        let replacements = [("heading", "\n# "), ("block", "\n"), ("cell", " ")];
        replacements.into_iter().find(|(group, _)| tag.name(group).is_some()).map_or("", |(_, text)| text)
    });
    html_escape::decode_html_entities(&text).into_owned()
}
