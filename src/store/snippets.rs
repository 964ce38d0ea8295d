//! The text around a search's match in a turn.

use trace::{Kind, Span, Turn};

use super::{
    Key, Result,
    db::{Connection, sql},
    record::Record,
    search::{self, Highlighter, Searched},
};
use crate::memory::metered;

/// A match is shown if it lies in this many of a turn's first spans.
const SNIPPET_SPANS: i64 = 2_000;
/// Of model calls with a long history, only this many are read beyond their previews.
const MOST_HISTORIES: usize = 16;

pub async fn snippet(db: &mut Connection, key: Key, turn: &Turn, highlighter: &Highlighter) -> Result<Option<String>> {
    let mut listed = [&turn.user_message, &turn.final_text, &turn.error].into_iter().flatten();
    if let Some(found) = listed.find_map(|text| highlighter.snippet(text)) {
        return Ok(Some(found));
    }
    let first = key.rows().start;
    let mut with_histories = Vec::new();
    for row in db.rows(sql!("SELECT body FROM spans WHERE key >= ? AND key < ?", first, first + SNIPPET_SPANS)).await? {
        let record = Record::open(row.get(0)?)?;
        let (_, span) = record.span()?;
        let found = if span.kind == Kind::Llm && record.is_chunked() {
            let found = [&span.input_preview, &span.output_preview]
                .into_iter()
                .flatten()
                .find_map(|it| highlighter.snippet(&it.with_ellipsis()));
            with_histories.push((record, span));
            found
        } else {
            in_payload(db, &record, &span, highlighter).await?
        };
        if found.is_some() {
            return Ok(found);
        }
    }
    for (record, span) in with_histories.iter().take(MOST_HISTORIES) {
        if let Some(found) = in_payload(db, record, span, highlighter).await? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

async fn in_payload(
    db: &mut Connection,
    record: &Record,
    span: &Span,
    highlighter: &Highlighter,
) -> Result<Option<String>> {
    let mut text = String::new();
    search::push_text(span, &metered(record.heavy::<Searched>(db)).await?.into(), &mut text);
    Ok(highlighter.snippet(&text))
}
