//! `search_knowledge`: ranks the passages of a folder's markdown and text files by BM25.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use trace::shorten;

use super::Outcome;
use crate::{agent::demo, config::DEMO_KNOWLEDGE, store::distinct_words};

const RESULTS: usize = 3;
const PASSAGE_CHARS: usize = 900;
const LARGEST_FOLDER: u64 = 64 << 20;
const DEEPEST_FOLDER: usize = 12;
const COMMON_WORDS: &str =
    "a an and are as at be by can do does for from how i if in is it me my of on or the to what when with you your";

struct Passage<'a> {
    source: &'a str,
    heading: &'a str,
    text: String,
    terms: HashSet<String>,
}

/// The folder is read for each search, so that edits apply at once.
pub(super) async fn search(folder: PathBuf, query: &str) -> Result<Outcome, String> {
    let query = query.to_owned();
    let work = move || {
        let (mut files, mut budget) = (Vec::new(), LARGEST_FOLDER);
        if folder == Path::new(DEMO_KNOWLEDGE) {
            files.extend(demo::ARTICLES.map(|(name, text)| (name.to_owned(), text.to_owned())));
        } else {
            read_folder(&folder, "", &mut files, &mut budget)
                .map_err(|error| format!("Cannot read {}: {error}.", folder.display()))?;
        }
        files.sort();
        Ok(Outcome::of(rank(&files, &query)))
    };
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}

fn read_folder(
    folder: &Path,
    prefix: &str,
    files: &mut Vec<(String, String)>,
    budget: &mut u64,
) -> std::io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        let name = format!("{prefix}{}", path.file_name().unwrap_or_default().to_string_lossy());
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        if name[prefix.len()..].starts_with('.') {
            continue;
        } else if path.is_dir() && prefix.matches('/').count() < DEEPEST_FOLDER {
            read_folder(&path, &format!("{name}/"), files, budget)?;
        } else if path.is_file() && ["md", "markdown", "mdx", "txt", "text"].contains(&extension.as_str()) {
            *budget = budget
                .checked_sub(path.metadata()?.len())
                .ok_or_else(|| std::io::Error::other("it holds more than 64 MiB of text"))?;
            files.push((name, String::from_utf8_lossy(&std::fs::read(path)?).into_owned()));
        }
    }
    Ok(())
}

fn terms(text: &str) -> HashSet<String> {
    let stem = |word: &str| {
        let stem = ["ing", "ed", "es", "s", "e"]
            .iter()
            .find_map(|ending| word.strip_suffix(ending).filter(|stem| stem.len() > 2));
        stem.unwrap_or(word).to_owned()
    };
    distinct_words(text)
        .split_ascii_whitespace()
        .filter(|word| COMMON_WORDS.split(' ').all(|common| common != *word))
        .map(stem)
        .collect()
}

/// A line longer than a passage is cut between words, so that no match lies beyond what a result shows.
fn pieces(line: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(line);
    std::iter::from_fn(move || {
        let line = rest.take()?;
        if line.len() <= PASSAGE_CHARS {
            return Some(line);
        }
        let limit = line.floor_char_boundary(PASSAGE_CHARS);
        let (piece, more) = line.split_at(line[..limit].rfind(' ').filter(|&space| space > 0).unwrap_or(limit));
        rest = Some(more);
        Some(piece)
    })
}

fn passages<'a>(source: &'a str, text: &'a str) -> Vec<Passage<'a>> {
    let (mut passages, mut heading, mut title, mut body) = (Vec::new(), "", "", String::new());
    for line in text.trim_start_matches('\u{feff}').lines().flat_map(pieces).chain(["# "]) {
        let new_heading =
            line.trim_start_matches('#').strip_prefix(' ').filter(|_| line.starts_with('#')).map(str::trim);
        if new_heading.is_some()
            || body.len() > PASSAGE_CHARS / 2 && line.trim().is_empty()
            || body.len() > PASSAGE_CHARS
        {
            let text = std::mem::take(&mut body).trim().to_owned();
            passages.extend((!text.is_empty()).then(|| Passage {
                source,
                heading,
                terms: terms(&format!("{title} {heading} {text}")),
                text,
            }));
        }
        match new_heading {
            Some(new) => (heading, title) = (new, if title.is_empty() { new } else { title }),
            None if line.trim().is_empty() && body.ends_with("\n\n") => {}
            None => body.extend([line.trim_end(), "\n"]),
        }
    }
    passages
}

fn rank(files: &[(String, String)], query: &str) -> String {
    let passages: Vec<Passage> = files.iter().flat_map(|(source, text)| passages(source, text)).collect();
    let total = passages.len() as f64;
    let average_length = passages.iter().map(|passage| passage.terms.len()).sum::<usize>() as f64 / total;
    let rarity = |term: String| {
        let found = passages.iter().filter(|passage| passage.terms.contains(&term)).count() as f64;
        (term, (1.0 + (total - found + 0.5) / (found + 0.5)).ln())
    };
    let mut weights: Vec<_> = terms(query).into_iter().map(rarity).collect();
    weights.sort_by(|a, b| a.0.cmp(&b.0));
    let score = |passage: &Passage| {
        let matched: f64 =
            weights.iter().filter(|(term, _)| passage.terms.contains(term)).map(|(_, weight)| weight).sum();
        matched * 2.2 / (1.3 + 0.9 * passage.terms.len() as f64 / average_length)
    };
    let mut ranked: Vec<_> =
        passages.iter().map(|passage| (score(passage), passage)).filter(|(score, _)| *score > 0.0).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let show = |(_, passage): &(f64, &Passage)| {
        let heading = if passage.heading.is_empty() { String::new() } else { format!("**{}** ", passage.heading) };
        format!("{heading}`{}`\n\n{}", passage.source, shorten(&passage.text, 4 * PASSAGE_CHARS))
    };
    ranked
        .iter()
        .take(RESULTS)
        .map(show)
        .reduce(|all, next| format!("{all}\n\n---\n\n{next}"))
        .unwrap_or_else(|| "No passage matches.".into())
}
