//! Claude Code and the Claude Agent SDK, whose spans are told apart by name.

use serde_json::Value;
use trace::{Kind, Object, SpanUpdate, Status, Usage};

use super::{super::messages, Raw, content};
use crate::json::Loose;

const ARGUMENTS: [(&str, &str); 4] = [
    ("full_command", "command"),
    ("file_path", "file_path"),
    ("skill_name", "skill"),
    ("subagent_type", "subagent_type"),
];

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    let Some(name) = raw.name.strip_prefix("claude_code.") else { return };
    // A sub-agent has a conversation id of its own.
    update.conversation_id = raw.get(&["session.id"]).text();
    if raw.get(&["success"]) == false || raw.get(&["success"]) == "false" {
        update.status = Some(Status::Error);
        update.error = raw.get(&["error"]).text();
    }
    match name {
        "interaction" => {
            update.kind = Some(Kind::Handler);
            update.name = Some("Claude Code".into());
            update.input = raw.get(&["user_prompt"]).present().filter(|prompt| *prompt != "<REDACTED>").cloned();
        }
        "llm_request" => model_call(raw, update),
        "tool" => {
            update.kind = Some(Kind::Tool);
            update.name = raw.get(&["tool_name"]).text();
            update.input = content(raw, &["tool_input"]).or_else(|| arguments(raw));
            update.agent = raw.get(&["subagent_type"]).text();
            let event = raw.events.iter().find(|event| event.name == "tool.output");
            update.output =
                event.map(|it| content(it, &["output", "content"]).unwrap_or_else(|| it.attributes.clone()));
        }
        _ => {
            update.kind = Some(Kind::Other);
            update.folded = Some(raw.get(&["decision"]) != "reject");
            update.note = raw.get(&["decision"]).text();
            update.call_id = raw.get(&["tool_use_id", "gen_ai.tool.call.id"]).text();
        }
    }
}

fn model_call(raw: &Raw, update: &mut SpanUpdate) {
    let count = |name: &str| raw.get(&[name]).count();
    let usage = Usage {
        input_tokens: count("input_tokens"),
        output_tokens: count("output_tokens"),
        cached_tokens: count("cache_read_tokens"),
        cache_write_tokens: count("cache_creation_tokens"),
        reasoning_tokens: None,
    };
    update.kind = Some(Kind::Llm);
    update.usage = usage.with_cache_added().normalized();
    update.cost_usd = raw.get(&["cost_usd"]).number();
    update.ttft_ms = raw.get(&["ttft_ms"]).number();
    update.output = messages::reply(messages::list(raw.get(&["response.model_output"]), "assistant"));
    update.model = raw.get(&["model"]).text();
    update.name.clone_from(&update.model);
}

fn arguments(raw: &Raw) -> Option<Value> {
    let given = |(attribute, name): (&str, &str)| Some((name.to_owned(), raw.get(&[attribute]).present()?.clone()));
    let arguments: Object = ARGUMENTS.into_iter().filter_map(given).collect();
    (!arguments.is_empty()).then(|| arguments.into())
}
