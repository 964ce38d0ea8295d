//! `search_knowledge`: ranks the passages of a folder's text files by BM25.

mod folder;
mod passages;

use std::path::Path;

use bm25::{EmbedderBuilder, Scorer, Tokenizer};
use folder::Folder;
use formats::text::{each_word, folded};
use passages::{PASSAGE_BYTES, Passage};
use rust_stemmers::{Algorithm, Stemmer};
use trace::shorten;

use super::backend::Failure;
use crate::{agent::demo, config::DEMO_KNOWLEDGE, journal::Outcome};

const RESULTS: usize = 3;
const FILES_NAMED: usize = 50;
const COMMON_WORDS: &str =
    "a an and are as at be by can do does for from how i if in is it me my of on or the to what when with you your";

/// The folder is read for each search, so that edits apply at once.
pub async fn search(path: &Path, query: &str) -> Result<Outcome, Failure> {
    let path = path.to_owned();
    let query = query.to_owned();
    let work = move || {
        let folder = if path == Path::new(DEMO_KNOWLEDGE) { Folder::of(&demo::ARTICLES) } else { Folder::read(&path)? };
        Ok(Outcome::of(report(&folder, &query)))
    };
    tokio::task::spawn_blocking(work).await?
}

struct Terms(Stemmer);

impl Tokenizer for Terms {
    fn tokenize(&self, text: &str) -> Vec<String> {
        let mut terms = Vec::new();
        each_word(&folded(text), |word| {
            if COMMON_WORDS.split(' ').all(|common| common != word) {
                terms.push(self.0.stem(word).into_owned());
            }
        });
        terms
    }
}

/// The best first. Of equal ones, the earlier.
fn ranked<'a>(passages: &'a [Passage<'a>], query: &str) -> Vec<&'a Passage<'a>> {
    let texts: Vec<String> = passages.iter().map(Passage::searched_text).collect();
    let corpus: Vec<&str> = texts.iter().map(String::as_str).collect();
    let terms = Terms(Stemmer::create(Algorithm::English));
    let embedder = EmbedderBuilder::<u64, _>::with_tokenizer_and_fit_to_corpus(terms, &corpus).build();
    let mut scorer = Scorer::new();
    for (at, text) in corpus.iter().enumerate() {
        scorer.upsert(&at, embedder.embed(text));
    }
    let mut matches = scorer.matches(&embedder.embed(query));
    matches.sort_by(|one, other| other.score.total_cmp(&one.score).then(one.id.cmp(&other.id)));
    matches.iter().map(|found| &passages[found.id]).collect()
}

fn report(folder: &Folder, query: &str) -> String {
    let passages: Vec<Passage> = folder.files.iter().flat_map(|(name, text)| passages::split(name, text)).collect();
    let show = |passage: &Passage| {
        let heading = if passage.heading.is_empty() { String::new() } else { format!("**{}** ", passage.heading) };
        format!("{heading}`{}`\n\n{}", passage.source, shorten(&passage.text, 4 * PASSAGE_BYTES))
    };
    let mut sections: Vec<String> = ranked(&passages, query).into_iter().take(RESULTS).map(show).collect();
    if sections.is_empty() {
        sections.push("No passage matches.".into());
    }
    if !folder.left_out.is_empty() {
        let mut lines: Vec<String> = folder.left_out.iter().take(FILES_NAMED).map(|file| format!("- {file}")).collect();
        if folder.left_out.len() > FILES_NAMED {
            lines.push(format!("- and {} more", folder.left_out.len() - FILES_NAMED));
        }
        sections.push(format!("These files were not searched:\n\n{}", lines.join("\n")));
    }
    sections.join("\n\n---\n\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_finds_its_other_forms_and_more_mentions_rank_higher() {
        let folder = Folder::of(&[
            ("once.md", "We are shipping parcels, and a refund takes a week or so."),
            ("often.md", "Refunds: a refund is refunded to the card that paid."),
            ("city.md", "Our shop is in Zu\u{308}rich. Its policies are strict."),
        ]);
        for (query, first) in
            [("refund", "often.md"), ("shipped", "once.md"), ("ZÜRICH", "city.md"), ("policy", "city.md")]
        {
            assert!(report(&folder, query).starts_with(&format!("`{first}`")), "{query}");
        }
        assert_eq!(report(&folder, "what is the"), "No passage matches.");
    }
}
