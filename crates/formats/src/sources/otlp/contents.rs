//! Gives a span's input and output the form that its kind shows, whichever dialect found them.

use serde_json::Value;
use trace::{Kind, SpanUpdate, Status, chat, text_of};

use super::{Raw, documents, losses::HIDDEN, messages, outcome, usage, wrappers};
use crate::json::Loose;

/// Takes what a sender recorded of a call, where no dialect has found better. The kind must be known by now.
pub fn fill(update: &mut SpanUpdate, input: impl FnOnce() -> Option<Value>, output: impl FnOnce() -> Option<Value>) {
    let is_model_call = update.kind == Some(Kind::Llm);
    if update.input.is_none() {
        update.input = input()
            .filter(|input| input != HIDDEN)
            .map(|input| if is_model_call { model_input(update, input) } else { input });
    }
    if update.output.is_none() {
        update.output = output()
            .filter(|output| output != HIDDEN)
            .map(|output| if is_model_call { model_output(update, output) } else { output });
    }
}

fn model_input(update: &mut SpanUpdate, input: Value) -> Value {
    let body = wrappers::arguments(input);
    update.model = update.model.take().or_else(|| body["model"].text());
    messages::request_in(&body).unwrap_or(body)
}

fn model_output(update: &mut SpanUpdate, body: Value) -> Value {
    let counts = body.field(&["usage", "usageMetadata", "usage_metadata"]).present();
    let model = body.field(&["model", "modelVersion", "model_version"]).text();
    update.model = update.model.take().or(model);
    update.usage = update.usage.or_else(|| {
        usage::read(counts.unwrap_or(body["llm_output"].field(&["token_usage", "usage"])), update.model.as_deref())
    });
    update.note = update.note.take().or_else(|| outcome::note_on_reply(&body));
    messages::reply(messages::replies_in(&body)).unwrap_or(body)
}

/// Runs after the dialects.
pub fn unwrap(raw: &Raw, update: &mut SpanUpdate) {
    let may_be_root = !raw.has_parent() || raw.has_remote_parent;
    match update.kind.unwrap_or_default() {
        Kind::Llm => {
            let images = update.input.as_ref().map(messages::newest_images);
            update.images = images.filter(|images| !images.is_empty());
        }
        Kind::Tool | Kind::Knowledge => unwrap_call(update),
        Kind::Agent => unwrap_exchange(update),
        Kind::Handler if may_be_root => unwrap_exchange(update),
        // It still holds the user's message once its parent has come.
        Kind::Other if may_be_root && update.input.is_some() => {
            update.kind = Some(Kind::Handler);
            unwrap_exchange(update);
        }
        _ => update.input = update.input.take().map(wrappers::arguments),
    }
}

fn unwrap_call(update: &mut SpanUpdate) {
    update.input = update.input.take().map(wrappers::arguments);
    let Some((output, has_failed)) = update.output.take().map(wrappers::result) else { return };
    let parts = output.get("content").unwrap_or(&output);
    if has_failed {
        let words = Some(chat::text(parts)).filter(|words| !words.is_empty());
        update.status = Some(Status::Error);
        update.error = update.error.take().or(words).or_else(|| Some(text_of(&output).into_owned()));
    }
    update.images = Some(messages::images_among(parts)).filter(|images| !images.is_empty());
    let found = (update.kind == Some(Kind::Knowledge)).then(|| documents::listed(&output)).flatten();
    update.output = found.or(Some(output));
}

fn unwrap_exchange(update: &mut SpanUpdate) {
    let input = update.input.take().map(wrappers::arguments);
    let given = input.as_ref().unwrap_or(&Value::Null);
    if let Some(output) = update.output.take().filter(|it| !it.as_str().is_some_and(wrappers::is_printed_object)) {
        update.output = Some(wrappers::answer(&output, given).map_or(output, Value::from));
    }
    update.input = wrappers::question(given).map(Value::from).or(input);
}
