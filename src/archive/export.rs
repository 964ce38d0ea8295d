//! Exports, streamed a turn at a time.

use std::sync::Arc;

use formats::{
    rules::Identity,
    sources::{archive::Record, otlp, report, table},
};
use futures::Stream;
use serde::Deserialize;
use trace::{Turn, TurnFilter};

use crate::{
    live::{Live, Scope, View},
    refusal::Refusal,
};

const PAGE: u32 = 200;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Jsonl,
    Csv,
    Otlp,
    Html,
    Markdown,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Jsonl => "application/x-ndjson",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Otlp => "application/json",
            Self::Html => "text/html; charset=utf-8",
            Self::Markdown => "text/markdown; charset=utf-8",
        }
    }

    pub fn file_name(self) -> &'static str {
        match self {
            Self::Jsonl => "turns.jsonl",
            Self::Csv => "turns.csv",
            Self::Otlp => "turns.otlp.json",
            Self::Html => "turns.html",
            Self::Markdown => "turns.md",
        }
    }
}

/// An error in the stream must break the connection, so that a partial file cannot pass for a whole one.
pub async fn export(
    live: Arc<Live>,
    format: Format,
    asked: TurnFilter,
) -> Result<impl Stream<Item = Result<Vec<u8>, Refusal>>, Refusal> {
    let is_everything = asked == TurnFilter::default();
    let run_label = asked.run.clone();
    let takes_runs = format == Format::Jsonl && (is_everything || run_label.is_some() || asked.tests == Some(true));
    let mut left = asked.limit.map_or(usize::MAX, |limit| limit as usize);
    let mut filter = TurnFilter { limit: Some(PAGE), ..asked };
    // An export of everything is how a store is moved, so nothing may stay behind.
    if is_everything && format == Format::Jsonl {
        filter.tests = Some(true);
    }
    let mut page = live.turns(&filter).await?;
    let (opening, between, closing) = match format {
        Format::Jsonl => (Vec::new(), "", ""),
        Format::Csv => (table::header(), "", ""),
        Format::Otlp => ("{\"resourceSpans\":[\n".into(), ",\n", "\n]}\n"),
        Format::Html => (report::HTML_START.into(), "", report::HTML_END),
        Format::Markdown => (Vec::new(), "---\n\n", ""),
    };
    Ok(async_stream::try_stream! {
        yield opening;
        let mut separator = "";
        let mut has_pseudonyms = false;
        loop {
            for turn in std::mem::take(&mut page.turns).into_iter().take(left) {
                left -= 1;
                has_pseudonyms |= goes_by_pseudonym(&turn);
                if let Some(piece) = piece(&live, format, turn).await? {
                    yield [separator.as_bytes(), &piece].concat();
                    separator = between;
                }
            }
            filter.cursor = page.next_cursor.take().filter(|_| left > 0);
            if filter.cursor.is_none() {
                break;
            }
            page = live.turns(&filter).await?;
        }
        if is_everything && format == Format::Jsonl {
            yield shared_line(&live, has_pseudonyms).await?;
        }
        if takes_runs {
            for run in live.run_ids(run_label.as_deref()).await? {
                yield live.stored_run(&run).await?.map(|run| line(&Record::of_run(run))).unwrap_or_default();
            }
        }
        yield closing.into();
    })
}

fn goes_by_pseudonym(turn: &Turn) -> bool {
    turn.user_id.as_ref().is_some_and(|id| Identity::User.is_pseudonym(id))
        || turn.conversation_id.as_ref().is_some_and(|id| Identity::Conversation.is_pseudonym(id))
}

fn line(record: &Record) -> Vec<u8> {
    let mut line = serde_json::to_vec(record).expect("a record is JSON");
    line.push(b'\n');
    line
}

/// `None` if the turn has been deleted meanwhile.
async fn piece(live: &Live, format: Format, listed: Turn) -> Result<Option<Vec<u8>>, Refusal> {
    Ok(match format {
        Format::Csv if listed.shortened => live.turn(&listed.id).await?.map(|detail| table::row(&detail.turn)),
        Format::Csv => Some(table::row(&listed)),
        Format::Otlp => {
            let whole = live.whole(&listed.id, View::Shown).await?;
            whole.map(|(turn, spans)| otlp::resource_spans(&turn, spans).to_string().into())
        }
        Format::Html => {
            live.whole(&listed.id, View::Shown).await?.map(|(turn, spans)| report::html(&turn, &spans).into())
        }
        Format::Markdown => {
            live.whole(&listed.id, View::Shown).await?.map(|(turn, spans)| report::markdown(&turn, &spans).into())
        }
        Format::Jsonl => {
            let Some((turn, spans)) = live.whole(&listed.id, View::Stored).await? else { return Ok(None) };
            let rows = if turn.origin.is_own() { live.journal(&turn.id, None).await? } else { Vec::new() };
            let mut record = Record::of_turn(turn, spans, rows.into_iter().map(|row| (row.step, row.body)).collect());
            if let Some(proxied) = record.spans.iter_mut().find(|span| span.proxied == Some(true)) {
                proxied.same_turn_as = live.other_ids(&listed.id).await?;
            }
            Some(line(&record))
        }
    })
}

/// Empty if conversations share nothing.
async fn shared_line(live: &Live, turns_have_pseudonyms: bool) -> Result<Vec<u8>, Refusal> {
    let shared = live.shared(None).await?;
    let mut users = shared.iter().filter_map(|value| Scope::user_in(&value.scope));
    let needs_keys = turns_have_pseudonyms || users.any(|id| Identity::User.is_pseudonym(&id));
    if shared.is_empty() && !needs_keys {
        return Ok(Vec::new());
    }
    let keys = if needs_keys { live.pseudonym_keys().iter().map(hex::encode).collect() } else { Vec::new() };
    Ok(line(&Record::of_shared(shared.into_iter().map(|it| (it.scope, it.name, it.value)).collect(), keys)))
}
