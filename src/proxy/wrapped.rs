//! What the packages' `tool` asks before its function runs, and tells afterwards.

use std::sync::Arc;

use formats::traffic::Claim;
use serde::Deserialize;
use serde_json::{Value, json};
use trace::{SpanUpdate, shorten};

use super::{state::Proxy, steps::Reporter};
use crate::{
    journal::Outcome,
    live::{flatten_deep, now},
    playback::attribute,
};

#[derive(Deserialize)]
pub struct Start {
    name: String,
    #[serde(default)]
    input: Value,
}

#[derive(Deserialize)]
pub struct End {
    id: String,
    #[serde(default)]
    output: Value,
    error: Option<String>,
}

/// Answers with the id of the call's card, or with what to give in place of running.
pub fn start(proxy: &Arc<Proxy>, Start { name, input }: Start) -> Value {
    let reporter = Reporter { proxy: proxy.clone(), secrets: proxy.latest_secrets() };
    let claim = proxy.change(&reporter.secrets, |traffic| traffic.tracker.claim(&name, &input, now()));
    let Claim { place, card, .. } = &claim;
    let mut attributes = json!({attribute::WRAPPED: true});
    if input != card.arguments {
        attributes[attribute::MODEL_ARGUMENTS] = card.arguments.clone();
    }
    let update = place.update(&card.span_id);
    reporter.show(vec![SpanUpdate {
        input: Some(input),
        attributes: attributes.as_object().cloned(),
        ..update.clone()
    }]);

    let Some((outcome, note)) = played(proxy, &claim) else {
        let id = card.span_id.clone();
        proxy.change(&reporter.secrets, |traffic| traffic.claims.insert(id.clone(), claim));
        return json!({"id": id});
    };
    let answer =
        outcome.error.as_ref().map_or_else(|| json!({"output": outcome.result}), |error| json!({"error": error}));
    proxy.change(&reporter.secrets, |traffic| traffic.tracker.end_claim(&card.span_id));
    reporter.end_card(SpanUpdate { reused: Some(true), note: note.map(Into::into), ..update }, card, outcome);
    json!({"recorded": answer})
}

/// `None` if the function is to run.
fn played(proxy: &Proxy, Claim { card, is_programs_own, .. }: &Claim) -> Option<(Outcome, Option<&'static str>)> {
    let playback = proxy.settings.playback.as_ref().filter(|playback| !playback.has_real_tools())?;
    let position = if *is_programs_own { playback.take_tool(&card.name, &card.arguments) } else { card.recording };
    // A person's decision stands only before a fork's step, and says nothing of what the function returns.
    let is_usable = |played: &&crate::playback::PlayedTool| {
        let outcome = &played.call.outcome;
        let ran_with = outcome.edited_arguments.as_ref().unwrap_or(&played.call.arguments);
        !outcome.rejected && !outcome.is_given && formats::rules::unmask::shows(ran_with, &card.arguments)
    };
    match position.map(|at| playback.tool(at)).filter(is_usable) {
        Some(played) => Some((played.call.outcome.clone(), Some("result edited").filter(|_| played.is_edited))),
        None if playback.is_test() => {
            let arguments = shorten(&card.arguments.to_string(), 200);
            let error = format!("The test has no recorded result for {} {arguments}.", card.name);
            playback.fail(error.clone());
            Some((Outcome::failed(error), None))
        }
        None => None,
    }
}

pub fn end(proxy: &Arc<Proxy>, End { id, mut output, error }: End) {
    let reporter = Reporter { proxy: proxy.clone(), secrets: proxy.latest_secrets() };
    let claim = proxy.change(&reporter.secrets, |traffic| {
        traffic.tracker.end_claim(&id);
        traffic.claims.remove(&id)
    });
    if let Some(Claim { place, card, .. }) = claim {
        flatten_deep(&mut output);
        reporter.end_card(place.update(&id), &card, error.map_or_else(|| Outcome::of(output), Outcome::failed));
    }
}
