//! The turns that a page shows, with all their spans. Only the pages use this route.

use axum::{
    extract::{Query, RawQuery},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use trace::{Snapshot, TurnFilter, TurnPage};

use super::{app::App, error::Result, turns::filter};
use crate::refusal::Refusal;

const TURNS_AT_ONCE: u32 = 30;

#[derive(Deserialize)]
pub struct Known {
    known: Option<String>,
}

pub async fn snapshot(
    App { live, .. }: App,
    Query(Known { known }): Query<Known>,
    RawQuery(query): RawQuery,
) -> Result<Response> {
    let filter = filter(query)?;
    let TurnPage { turns: listed, next_cursor, .. } = match &filter.turn {
        // A link opens a turn even if lists leave it out.
        Some(id) => {
            let turn = live.listed_turn(id).await?.ok_or_else(|| Refusal::no_turn(id))?;
            TurnPage { turns: vec![turn], ..TurnPage::default() }
        }
        None => live.turns(&TurnFilter { limit: Some(TURNS_AT_ONCE), ..filter }).await?,
    };
    let revisions: Vec<_> = listed.iter().map(|turn| (&turn.id, turn.revision)).collect();
    let version = blake3::hash(&serde_json::to_vec(&revisions)?).to_string();
    if known.as_ref() == Some(&version) {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }

    let (mut turns, mut spans) = (Vec::new(), Vec::new());
    for turn in listed {
        if let Some(detail) = live.turn(&turn.id).await? {
            turns.push((detail.turn, detail.forks));
            spans.extend(detail.spans);
        }
    }
    let mut lines = serde_json::to_vec(&Snapshot { version, turns, next_cursor })?;
    for span in spans {
        lines.push(b'\n');
        serde_json::to_writer(&mut lines, &span)?;
    }
    Ok(([(header::CONTENT_TYPE, "application/jsonl")], lines).into_response())
}
