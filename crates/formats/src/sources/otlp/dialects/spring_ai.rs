//! What Spring AI adds to the GenAI conventions.

use trace::{Kind, SpanUpdate};

use super::{Raw, content, fill, json_content, plain_kind};
use crate::json::Loose;

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    let Some(kind) = raw.get(&["spring.ai.kind"]).as_str() else { return };
    fill(&mut update.conversation_id, || raw.get(&["spring.ai.chat.client.conversation.id"]).text());
    match kind {
        "tool_call" => {
            update.kind = Some(Kind::Tool);
            update.name = raw.get(&["spring.ai.tool.definition.name"]).text();
            update.input = content(raw, &["spring.ai.tool.call.arguments"]);
            update.output = json_content(raw, &["spring.ai.tool.call.result"]);
        }
        "vector_store" if raw.get(&["db.operation.name"]) == "query" => {
            update.kind = Some(Kind::Knowledge);
            update.input = content(raw, &["db.vector.query.content"]);
            update.output = content(raw, &["db.vector.query.response.documents"]);
        }
        "advisor" => update.folded = Some(true),
        _ => {}
    }
    fill(&mut update.kind, || Some(plain_kind(raw)));
}
