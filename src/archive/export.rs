//! Exports, streamed a turn at a time.

use std::sync::Arc;

use formats::{
    rules::Identity,
    sources::{
        archive::{Record, Writer},
        otlp, report, table,
    },
};
use futures::Stream;
use serde::Deserialize;
use trace::{Turn, TurnFilter};

use super::turn_records::{patiently, records};
use crate::{
    live::{Live, Scope, View},
    refusal::Refusal,
    store::StoreError,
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

/// No text holds this byte.
pub const DAMAGE_TRAILER: u8 = 0xff;

/// How an export ends that has left damaged turns out.
#[derive(Clone, Copy, PartialEq)]
pub enum OnDamage {
    BreakOff,
    /// After the whole file come [`DAMAGE_TRAILER`] and the turns' names, one on each line.
    AddTrailer,
}

/// An error in the stream must break the connection, so that a partial file cannot pass for a whole one.
pub async fn export(
    live: Arc<Live>,
    format: Format,
    asked: TurnFilter,
    on_damage: OnDamage,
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
        let mut lines = Writer::default();
        let mut separator = "";
        let mut has_pseudonyms = false;
        let mut damaged = Vec::new();
        loop {
            damaged.append(&mut page.damaged);
            for turn in std::mem::take(&mut page.turns).into_iter().take(left) {
                left -= 1;
                has_pseudonyms |= goes_by_pseudonym(&turn);
                if format == Format::Jsonl {
                    for await record in records(&live, &turn.id) {
                        if let Some(record) = unless_damaged(record, &turn, &mut damaged)? {
                            yield lines.push(record);
                        }
                    }
                } else if let Some(Some(piece)) = unless_damaged(patiently(|| piece(&live, format, &turn)).await, &turn, &mut damaged)? {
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
        let takes_shared = is_everything && format == Format::Jsonl && live.caller.project.is_none();
        let shared = if takes_shared { shared_record(&live, has_pseudonyms).await? } else { None };
        if let Some(record) = shared {
            yield lines.push(record);
        }
        if takes_runs {
            for id in live.run_ids(run_label.as_deref()).await? {
                if let Some(run) = live.stored_run(&id).await? {
                    yield lines.push(Record::of_run(run, live.run_project(&id).await?));
                }
            }
        }
        yield [&lines.finish(), closing.as_bytes()].concat();
        if !damaged.is_empty() {
            let names = damaged.join("\n");
            if on_damage == OnDamage::BreakOff {
                tracing::error!(turns = names, "an export left damaged turns out");
                // Or the error would overtake what was sent just before it.
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                Err(StoreError::Damaged(names.clone()))?;
            }
            yield [&[DAMAGE_TRAILER], names.as_bytes()].concat();
        }
    })
}

fn unless_damaged<T>(
    read: Result<T, StoreError>,
    turn: &Turn,
    damaged: &mut Vec<String>,
) -> Result<Option<T>, StoreError> {
    if read.as_ref().is_err_and(StoreError::is_damage) {
        damaged.push(turn.id.clone());
        return Ok(None);
    }
    read.map(Some)
}

fn goes_by_pseudonym(turn: &Turn) -> bool {
    turn.user_id.as_ref().is_some_and(|id| Identity::User.is_pseudonym(id))
        || turn.conversation_id.as_ref().is_some_and(|id| Identity::Conversation.is_pseudonym(id))
}

/// `None` if the turn has been deleted meanwhile. JSON lines are written by a [`Writer`].
async fn piece(live: &Live, format: Format, listed: &Turn) -> Result<Option<Vec<u8>>, StoreError> {
    Ok(match format {
        Format::Csv if listed.shortened => live.turn(&listed.id).await?.map(|detail| table::row(&detail.turn)),
        Format::Csv => Some(table::row(listed)),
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
        Format::Jsonl => None,
    })
}

/// `None` if conversations share nothing.
async fn shared_record(live: &Live, turns_have_pseudonyms: bool) -> Result<Option<Record>, Refusal> {
    let shared = live.shared(None).await?;
    let mut users = shared.iter().filter_map(|value| Scope::user_in(&value.scope));
    let needs_keys = turns_have_pseudonyms || users.any(|id| Identity::User.is_pseudonym(&id));
    if shared.is_empty() && !needs_keys {
        return Ok(None);
    }
    let keys = if needs_keys { live.pseudonym_keys().iter().map(hex::encode).collect() } else { Vec::new() };
    Ok(Some(Record::of_shared(shared.into_iter().map(|it| (it.scope, it.name, it.value)).collect(), keys)))
}
