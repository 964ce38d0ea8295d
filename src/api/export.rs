//! Exports, streamed a turn at a time.

use axum::{
    body::Body,
    extract::{Query, RawQuery, State},
    http::header,
    response::{IntoResponse, Response},
};
use formats::sources::{archive::Record, otlp, table};
use serde::Deserialize;
use trace::{Turn, TurnFilter};

use super::{App, error::Result, turns::filter};
use crate::agent::Refusal;

const PAGE: u32 = 200;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Jsonl,
    Csv,
    Otlp,
}

#[derive(Deserialize)]
pub struct Options {
    #[serde(default)]
    format: Format,
}

fn line(record: &Record) -> Vec<u8> {
    let mut line = serde_json::to_vec(record).unwrap_or_default();
    line.push(b'\n');
    line
}

/// `None` if the turn has been deleted meanwhile.
async fn piece(app: &App, format: Format, listed: Turn) -> std::result::Result<Option<Vec<u8>>, Refusal> {
    if format == Format::Csv {
        let turn =
            if listed.shortened { app.live.turn(&listed.id).await?.map(|detail| detail.turn) } else { Some(listed) };
        return Ok(turn.as_ref().map(table::row));
    }
    let Some((turn, spans)) = app.live.whole(&listed.id, format == Format::Jsonl).await? else { return Ok(None) };
    if format == Format::Otlp {
        return Ok(Some(otlp::resource_spans(&turn, spans).to_string().into()));
    }
    let journal = if turn.origin.is_own() { app.live.journal(&turn.id, None).await? } else { Vec::new() };
    Ok(Some(line(&Record::of_turn(turn, spans, journal.into_iter().map(|entry| (entry.step, entry.body)).collect()))))
}

pub async fn export(
    State(app): State<App>,
    Query(Options { format }): Query<Options>,
    RawQuery(query): RawQuery,
) -> Result<Response> {
    let asked = filter(query)?;
    let (is_everything, mut left) =
        (asked == TurnFilter::default(), asked.limit.map_or(usize::MAX, |limit| limit as usize));
    let mut filter = TurnFilter { limit: Some(PAGE), ..asked };
    let mut page = app.live.turns(&filter).await?;
    let (content_type, file_name, opening, between, closing) = match format {
        Format::Jsonl => ("application/x-ndjson", "turns.jsonl", Vec::new(), "", ""),
        Format::Csv => ("text/csv; charset=utf-8", "turns.csv", table::header(), "", ""),
        Format::Otlp => ("application/json", "turns.otlp.json", "{\"resourceSpans\":[\n".into(), ",\n", "\n]}\n"),
    };
    // An error breaks the connection, so that a partial file cannot pass for a whole one.
    let pieces = async_stream::try_stream! {
        yield opening;
        let mut separator = "";
        loop {
            for turn in std::mem::take(&mut page.turns).into_iter().take(left) {
                left -= 1;
                if let Some(piece) = piece(&app, format, turn).await? {
                    yield [std::mem::replace(&mut separator, between).as_bytes(), &piece].concat();
                }
            }
            filter.cursor = page.next_cursor.take().filter(|_| left > 0);
            if filter.cursor.is_none() {
                break;
            }
            page = app.live.turns(&filter).await?;
        }
        let shared = if is_everything && format == Format::Jsonl { app.live.shared(None).await? } else { Vec::new() };
        if !shared.is_empty() {
            yield line(&Record::of_shared(shared.into_iter().map(|it| (it.scope, it.name, it.value)).collect()));
        }
        yield closing.into();
    };
    let headers = [
        (header::CONTENT_TYPE, content_type.into()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{file_name}\"")),
    ];
    Ok((headers, Body::from_stream(futures::TryStreamExt::map_err(pieces, |error: Refusal| error))).into_response())
}
