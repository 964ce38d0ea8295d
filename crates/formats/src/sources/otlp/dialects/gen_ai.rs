//! The OpenTelemetry GenAI conventions, with the names they have replaced.

use serde_json::{Value, json};
use trace::{Kind, SpanUpdate, Usage, chat};

use super::{
    super::{contents, logs::Exchange, messages, usage},
    Raw, content, fill, json_content,
};
use crate::json::Loose;

/// One round of an agent's loop, which the panel shows as an iteration.
const ROUNDS: [&str; 2] = ["agent_step", "execute_event_loop_cycle"];

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    if !raw.has_prefix("gen_ai.") {
        return;
    }
    let text = |names: &[&str]| raw.get(names).text();
    fill(&mut update.model, || text(&["gen_ai.response.model", "gen_ai.request.model"]));
    fill(&mut update.usage, || tokens(raw, update.model.as_deref()));
    fill(&mut update.cost_usd, || raw.get(&["gen_ai.usage.cost", "gen_ai.cost.total_cost"]).number());
    fill(&mut update.ttft_ms, || {
        raw.get(&["gen_ai.response.time_to_first_chunk"]).number().map(|seconds| seconds * 1e3)
    });
    fill(&mut update.agent, || text(&["gen_ai.agent.name"]));
    fill(&mut update.conversation_id, || text(&["gen_ai.conversation.id"]));
    let operation = raw.get(&["gen_ai.operation.name"]).as_str();
    fill(&mut update.folded, || operation.is_some_and(|name| ROUNDS.contains(&name)).then_some(true));
    fill(&mut update.kind, || match operation {
        Some("chat" | "text_completion" | "generate_content") => Some(Kind::Llm),
        Some("execute_tool") => Some(Kind::Tool),
        Some("invoke_agent") => Some(Kind::Agent),
        Some("invoke_workflow") => Some(Kind::Handler),
        Some("retrieval") => Some(Kind::Knowledge),
        None if text(&["gen_ai.tool.name"]).is_some() => Some(Kind::Tool),
        None if update.model.is_some() => Some(Kind::Llm),
        _ => None,
    });
    match update.kind {
        Some(Kind::Llm) => model_call(raw, update),
        Some(Kind::Tool | Kind::Knowledge) => tool_call(raw, update),
        Some(Kind::Agent | Kind::Handler) => agent(raw, update),
        _ => {}
    }
}

fn tokens(raw: &Raw, model: Option<&str>) -> Option<Usage> {
    let count = |names: &[&str]| raw.get(names).count();
    let usage = Usage {
        input_tokens: count(&["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"]),
        output_tokens: count(&["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"]),
        cached_tokens: count(&[
            "gen_ai.usage.cache_read.input_tokens",
            "gen_ai.usage.cache_read_input_tokens",
            "gen_ai.usage.details.cache_read_tokens",
        ]),
        cache_write_tokens: count(&[
            "gen_ai.usage.cache_creation.input_tokens",
            "gen_ai.usage.cache_creation_input_tokens",
            "gen_ai.usage.cache_write.input_tokens",
            "gen_ai.usage.cache_write_input_tokens",
            "gen_ai.usage.details.cache_write_tokens",
        ]),
        reasoning_tokens: count(&["gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens"]),
    };
    usage::with_total(usage, count(&["gen_ai.usage.total_tokens", "llm.usage.total_tokens"]), model)
}

fn model_call(raw: &Raw, update: &mut SpanUpdate) {
    fill(&mut update.input, || {
        let sent = [
            messages::instructions(raw.get(&["gen_ai.system_instructions"])),
            messages::list(raw.get(&["gen_ai.input.messages"]), "user"),
            messages::flattened(&raw.attributes, "gen_ai.prompt.", "user"),
        ];
        let tools = content(raw, &["gen_ai.tool.definitions"]).unwrap_or_default();
        messages::request(sent.into_iter().flatten().collect(), tools.items().to_vec())
    });
    fill(&mut update.output, || {
        messages::reply(messages::flattened(&raw.attributes, "gen_ai.completion.", "assistant"))
    });
    contents::fill(
        update,
        || content(raw, &["gen_ai.prompt"]),
        || content(raw, &["gen_ai.output.messages", "gen_ai.completion"]).filter(|replies| *replies != json!([])),
    );
    Exchange::of(&raw.events).attach(update);
}

fn tool_call(raw: &Raw, update: &mut SpanUpdate) {
    fill(&mut update.name, || {
        raw.get(&["gen_ai.tool.name"]).text().or_else(|| raw.name.strip_prefix("execute_tool ").map(Into::into))
    });
    fill(&mut update.input, || content(raw, &["gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text"]));
    fill(&mut update.output, || json_content(raw, &["gen_ai.tool.call.result", "gen_ai.retrieval.documents"]));
}

fn agent(raw: &Raw, update: &mut SpanUpdate) {
    fill(&mut update.name, || update.agent.clone().filter(|_| update.kind == Some(Kind::Agent)));
    let Exchange { mut sent, mut replies } = Exchange::of(&raw.events);
    sent.extend(messages::list(raw.get(&["gen_ai.input.messages", "gen_ai.prompt"]), "user"));
    replies.extend(messages::list(raw.get(&["gen_ai.output.messages", "gen_ai.completion"]), "assistant"));
    replies.retain(|message| message["role"] != "tool");
    fill(&mut update.input, || chat::last_user_text(&sent.into()).map(Value::from));
    fill(&mut update.output, || chat::reply_text(&replies.into()).map(Value::from));
}
