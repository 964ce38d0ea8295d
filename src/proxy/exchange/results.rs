//! Ends a card with the result that a request brings for it.

use formats::traffic::{Amendment, Answered};
use serde_json::json;
use trace::{SpanUpdate, Time, shorten};

use crate::{journal::Outcome, playback::result_value, proxy::steps::Reporter};

/// In a playback the model is sent the recorded result, so the request may need an amendment.
pub fn take(reporter: &Reporter, Answered { place, card, result }: &Answered, at: Time) -> Option<Amendment> {
    if card.has_ended {
        return None;
    }
    let mut update = SpanUpdate { ended_at: Some(at), ..place.update(&card.span_id) };
    let real = if result.is_error { Outcome::failed(&result.text) } else { Outcome::of(result_value(&result.text)) };
    let Some(playback) = reporter.proxy.settings.playback.as_ref().filter(|playback| !playback.has_real_tools()) else {
        reporter.end_card(update, card, real);
        return None;
    };
    let Some(played) = card.recording.map(|at| playback.tool(at)).filter(|played| played.is_reused) else {
        let arguments = shorten(&card.arguments.to_string(), 200);
        playback.note(format!("{} {arguments} was not recorded, so the model got its real result", card.name));
        reporter.end_card(update, card, real);
        return None;
    };

    let recorded = &played.call.outcome;
    let text = recorded.error.clone().unwrap_or_else(|| playback.text_of_result(&recorded.result));
    let is_same = text == result.text || recorded.error.is_none() && recorded.result == real.result;
    update.note = Some(if played.is_edited { "result edited" } else { "ran again" }.into());
    if !is_same {
        update.attributes = json!({"real_result": result.text}).as_object().cloned();
        let given = shorten(&result.text, 200);
        playback.note(format!("{} really ran and gave {given:?}, but the model got the recorded result", card.name));
    }
    reporter.end_card(update, card, Outcome { is_given: false, ..recorded.clone() });
    let amendment =
        Amendment::Result { tool: card.name.clone(), arguments: card.arguments.clone(), given: result.clone(), text };
    Some(amendment).filter(|_| !is_same)
}
