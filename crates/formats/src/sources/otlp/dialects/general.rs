//! What any instrumented program sends: sessions, users and HTTP calls.

use trace::{Kind, SpanUpdate};

use super::{Raw, content, fill};
use crate::json::Loose;

/// Prefixes under which applications pick their own keys.
const METADATA: [&str; 3] = ["traceloop.association.properties.", "ai.telemetry.metadata.", "metadata."];

fn metadata(raw: &Raw, names: &[&str]) -> Option<String> {
    raw.attributes.as_object()?.iter().find_map(|(key, value)| {
        let name = METADATA.iter().find_map(|prefix| key.strip_prefix(prefix))?;
        names.contains(&name.to_lowercase().replace(['_', '.', '-'], "").as_str()).then(|| value.text())?
    })
}

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    fill(&mut update.conversation_id, || raw.get(&["session.id", "langfuse.session.id"]).text());
    fill(&mut update.conversation_id, || metadata(raw, &["sessionid", "conversationid", "threadid", "chatid"]));
    fill(&mut update.user_id, || raw.get(&["user.id", "enduser.id"]).text().or_else(|| metadata(raw, &["userid"])));
    fill(&mut update.input, || content(raw, &["input.value"]));
    fill(&mut update.output, || content(raw, &["output.value"]));
    let is_http_call = raw.has_parent() && !raw.get(&["http.request.method", "http.method"]).is_null();
    fill(&mut update.folded, || (is_http_call && update.kind.is_none()).then_some(true));
    fill(&mut update.kind, || Some(if raw.has_parent() { Kind::Other } else { Kind::Handler }));
}
