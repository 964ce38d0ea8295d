//! What any instrumented program sends: sessions, users, HTTP calls and MCP's handshake.

use trace::SpanUpdate;

use super::{super::contents, Raw, content, fill, metadata, plain_kind};
use crate::json::Loose;

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    let chosen = |names: &[&str]| metadata::find(&raw.metadata, names);
    fill(&mut update.conversation_id, || raw.get(&["session.id", "langfuse.session.id"]).text());
    fill(&mut update.conversation_id, || chosen(&["sessionid", "threadid", "conversationid", "chatid"]));
    fill(&mut update.user_id, || raw.get(&["user.id", "enduser.id", "langfuse.user.id"]).text());
    fill(&mut update.user_id, || chosen(&["userid"]));
    fill(&mut update.agent, || raw.metadata["lc_agent_name"].text());
    contents::fill(update, || content(raw, &["input.value"]), || content(raw, &["output.value"]));
    let is_transport =
        raw.has_parent() && !raw.get(&["http.request.method", "http.method", "mcp.method.name"]).is_null();
    fill(&mut update.folded, || (is_transport && update.kind.is_none()).then_some(true));
    fill(&mut update.kind, || Some(plain_kind(raw)));
}
