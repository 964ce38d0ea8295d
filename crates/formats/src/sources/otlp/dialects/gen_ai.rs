//! The OpenTelemetry GenAI conventions, with the names they have replaced.

use serde_json::Value;
use trace::{Kind, SpanUpdate, Usage, chat};

use super::{
    super::{logs::Exchange, messages},
    Raw, content, fill,
};
use crate::json::Loose;

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    if !raw.attributes.as_object().is_some_and(|attributes| attributes.keys().any(|key| key.starts_with("gen_ai."))) {
        return;
    }
    let text = |names: &[&str]| raw.get(names).text();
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
        ]),
        reasoning_tokens: count(&["gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens"]),
    };
    fill(&mut update.usage, || usage.normalized());
    fill(&mut update.model, || text(&["gen_ai.response.model", "gen_ai.request.model"]));
    fill(&mut update.cost_usd, || raw.get(&["gen_ai.usage.cost", "gen_ai.cost.total_cost"]).number());
    fill(&mut update.ttft_ms, || {
        raw.get(&["gen_ai.response.time_to_first_chunk"]).number().map(|seconds| seconds * 1e3)
    });
    fill(&mut update.agent, || text(&["gen_ai.agent.name"]));
    fill(&mut update.conversation_id, || text(&["gen_ai.conversation.id"]));
    fill(&mut update.kind, || match raw.get(&["gen_ai.operation.name"]).as_str() {
        Some("chat" | "text_completion" | "generate_content") => Some(Kind::Llm),
        Some("execute_tool") => Some(Kind::Tool),
        Some("invoke_agent") => Some(Kind::Agent),
        Some("invoke_workflow") => Some(Kind::Handler),
        Some("retrieval") => Some(Kind::Knowledge),
        None if text(&["gen_ai.tool.name"]).is_some() => Some(Kind::Tool),
        None if update.model.is_some() => Some(Kind::Llm),
        _ => None,
    });

    let sent = || messages::list(raw.get(&["gen_ai.input.messages", "gen_ai.prompt"]), "user");
    let replies = || messages::list(raw.get(&["gen_ai.output.messages", "gen_ai.completion"]), "assistant");
    match update.kind {
        Some(Kind::Llm) => {
            fill(&mut update.input, || {
                let tools = content(raw, &["gen_ai.tool.definitions"]).unwrap_or_default();
                let flattened = messages::flattened(&raw.attributes, "gen_ai.prompt.", "user");
                let sent =
                    [messages::instructions(raw.get(&["gen_ai.system_instructions"])), sent(), flattened].concat();
                messages::request(sent, tools.items().to_vec())
            });
            fill(&mut update.output, || {
                messages::reply(
                    [replies(), messages::flattened(&raw.attributes, "gen_ai.completion.", "assistant")].concat(),
                )
            });
            let mut exchange = Exchange::default();
            raw.events.iter().for_each(|event| exchange.add(event));
            exchange.attach(update);
        }
        Some(Kind::Tool | Kind::Knowledge) => {
            fill(&mut update.name, || {
                text(&["gen_ai.tool.name"]).or_else(|| raw.name.strip_prefix("execute_tool ").map(Into::into))
            });
            fill(&mut update.input, || content(raw, &["gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text"]));
            fill(&mut update.output, || content(raw, &["gen_ai.tool.call.result", "gen_ai.retrieval.documents"]));
        }
        Some(kind @ (Kind::Agent | Kind::Handler)) => {
            fill(&mut update.name, || update.agent.clone().filter(|_| kind == Kind::Agent));
            fill(&mut update.input, || chat::last_user_text(&sent().into()).map(Value::from));
            fill(&mut update.output, || chat::reply_text(&replies().into()).map(Value::from));
        }
        _ => {}
    }
}
