//! Masks the content of an entry. Its names, ids and signatures stay as they are.

use formats::rules::{Identity, Redactor};
use serde_json::Value;

use super::{
    entry::{Context, Decided, Entry, Request},
    outcome::ToolCallRecord,
    recipe::Recipe,
    state::State,
};
use crate::live::Live;

pub fn entry(entry: &mut Entry, live: &Live) {
    let redactor = &live.rules().redactor;
    match entry {
        Entry::Request(it) => request(it, live, redactor),
        Entry::Before(it) | Entry::After(it) => context(it, live, redactor),
        Entry::Model(_, call) => {
            redactor.message(&mut call.message);
            redactor.optional_text(&mut call.error);
            call.request_print = None;
        }
        Entry::Tool(_, call) => tool_call(call, redactor),
        Entry::Decision(_, it) => decision(it, redactor),
        Entry::Leg(_, events) => leg(events.iter_mut().map(|(_, event)| event), redactor),
        Entry::Started(_) | Entry::Paused(_) | Entry::Clock(..) => {}
    }
}

fn identity(kind: Identity, id: Option<&mut String>, live: &Live) {
    if let Some(id) = id {
        *id = live.stored_id(kind, id);
    }
}

fn request(request: &mut Request, live: &Live, redactor: &Redactor) {
    identity(Identity::Conversation, Some(&mut request.conversation_id), live);
    identity(Identity::User, request.user_id.as_mut(), live);
    redactor.string(&mut request.text);
    if let Some(fired) = &mut request.trigger {
        redactor.value(&mut fired.payload);
    }
    for call in request.fork.iter_mut().flat_map(|fork| &mut fork.already_ran) {
        tool_call(call, redactor);
    }
    for agent in request.recipe.agents_mut() {
        redactor.string(&mut agent.instructions);
        redactor.string(&mut agent.description);
        redactor.fields(&mut agent.settings.extra);
    }
    if let Recipe::Trace(trace) = &mut request.recipe {
        trace.recorded.iter_mut().for_each(|call| tool_call(call, redactor));
        redactor.message(&mut trace.opening);
    }
    if let Recipe::Team(team) = &mut request.recipe {
        redactor.string(&mut team.instructions);
        team.inspectors.iter_mut().for_each(|check| redactor.string(check));
        redactor.fields(&mut team.settings.extra);
    }
}

fn context(context: &mut Context, live: &Live, redactor: &Redactor) {
    identity(Identity::Conversation, context.conversation_id.as_mut(), live);
    identity(Identity::User, context.user_id.as_mut(), live);
    context.history.iter_mut().for_each(|message| redactor.message(message));
    context.thread.iter_mut().for_each(|message| redactor.value(message));
    state(&mut context.state, redactor);
}

fn state(state: &mut State, redactor: &Redactor) {
    state.scopes_mut().into_iter().for_each(|values| redactor.fields(values));
}

fn tool_call(call: &mut ToolCallRecord, redactor: &Redactor) {
    let outcome = &mut call.outcome;
    for value in [&mut call.arguments, &mut outcome.result].into_iter().chain(&mut outcome.edited_arguments) {
        redactor.value(value);
    }
    redactor.optional_text(&mut outcome.error);
    redactor.optional_text(&mut outcome.message);
    redactor.optional_text(&mut outcome.stderr);
    state(&mut outcome.state, redactor);
}

fn decision(decided: &mut Decided, redactor: &Redactor) {
    redactor.optional_text(&mut decided.reason);
    let values = [&mut decided.shown].into_iter().chain(&mut decided.edited);
    values.chain(decided.output.iter_mut().flatten()).for_each(|value| redactor.value(value));
}

/// A secret may be cut across the pieces of a streamed text, where no piece alone gives it away. So where the
/// pieces of one text hold a secret, the first becomes the whole masked text and the others are emptied.
fn leg<'a>(events: impl Iterator<Item = &'a mut Value>, redactor: &Redactor) {
    let mut events: Vec<&mut Value> = events.collect();
    let text_of =
        |event: &Value| ["type", "event", "messageId", "toolCallId", "run_id"].map(|key| event[key].to_string());
    for key in ["delta", "content", "reasoning_content"] {
        let mut texts = std::collections::BTreeMap::<_, Vec<&mut String>>::new();
        for event in &mut events {
            let text = text_of(event);
            if let Some(Value::String(piece)) = event.get_mut(key) {
                texts.entry(text).or_default().push(piece);
            }
        }
        for pieces in texts.into_values() {
            let whole: String = pieces.iter().map(|piece| piece.as_str()).collect();
            let mut masked = whole.clone();
            redactor.string(&mut masked);
            if masked != whole {
                pieces.into_iter().for_each(|piece| *piece = std::mem::take(&mut masked));
            }
        }
    }
    events.into_iter().for_each(|event| redactor.value(event));
}
