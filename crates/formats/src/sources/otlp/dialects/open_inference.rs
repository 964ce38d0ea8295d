//! OpenInference: the OpenAI Agents SDK, LangGraph, Agno and many more.

use serde_json::Value;
use trace::{Kind, SpanUpdate, Usage};

use super::{super::messages, Raw, content, fill};
use crate::json::{self, Loose};

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    let Some(kind) = raw.get(&["openinference.span.kind"]).as_str().map(str::to_uppercase) else { return };
    let text = |names: &[&str]| raw.get(names).text();
    let count = |name: &str| raw.get(&[name]).count();
    let usage = Usage {
        input_tokens: count("llm.token_count.prompt"),
        output_tokens: count("llm.token_count.completion"),
        cached_tokens: count("llm.token_count.prompt_details.cache_read"),
        cache_write_tokens: count("llm.token_count.prompt_details.cache_write"),
        reasoning_tokens: count("llm.token_count.completion_details.reasoning"),
    };
    fill(&mut update.usage, || usage.normalized());
    fill(&mut update.model, || text(&["llm.model_name", "embedding.model_name"]));
    fill(&mut update.cost_usd, || raw.get(&["llm.cost.total"]).number());
    fill(&mut update.conversation_id, || text(&["session.id"]));
    let metadata = content(raw, &["metadata"]).unwrap_or_default();
    fill(&mut update.conversation_id, || metadata.field(&["session_id", "thread_id", "conversation_id"]).text());
    fill(&mut update.agent, || metadata["lc_agent_name"].text());

    let known = match kind.as_str() {
        "LLM" => {
            let schemas =
                raw.attributes.as_object().into_iter().flatten().filter(|(key, _)| key.starts_with("llm.tools."));
            let sent = messages::flattened(&raw.attributes, "llm.input_messages.", "user");
            fill(&mut update.input, || {
                messages::request(sent, schemas.map(|(_, schema)| json::unpacked(schema)).collect())
            });
            fill(&mut update.output, || {
                messages::reply(messages::flattened(&raw.attributes, "llm.output_messages.", "assistant"))
            });
            Kind::Llm
        }
        "TOOL" => {
            fill(&mut update.name, || text(&["tool.name"]));
            fill(&mut update.output, || content(raw, &["output.value"]).map(tool_result));
            Kind::Tool
        }
        // The OpenAI Agents SDK wraps a trace in an agent span that is no agent.
        "AGENT"
            if raw.has_parent()
                || !raw.get(&["agent.name", "input.value"]).is_null()
                || !raw.scope.contains("openai_agents") =>
        {
            fill(&mut update.agent, || text(&["agent.name"]).or(Some(raw.name.clone())));
            fill(&mut update.name, || update.agent.clone());
            Kind::Agent
        }
        "RETRIEVER" => {
            fill(&mut update.output, || documents(raw));
            Kind::Knowledge
        }
        "GUARDRAIL" | "EVALUATOR" => Kind::Review,
        _ if !raw.has_parent() => Kind::Handler,
        _ => {
            // A chain that the application made itself says something; a framework's does not.
            let is_plumbing = kind == "CHAIN"
                && ["openinference.instrumentation", "@arizeai/"].iter().any(|s| raw.scope.starts_with(s));
            fill(&mut update.folded, || is_plumbing.then_some(true));
            Kind::Other
        }
    };
    fill(&mut update.kind, || Some(known));
    fill(&mut update.input, || content(raw, &["input.value"]));
    fill(&mut update.output, || content(raw, &["output.value"]));
}

/// LangChain wraps a result in a tool message.
fn tool_result(output: Value) -> Value {
    let wrapped = (output["type"] == "tool").then(|| output.get("data").unwrap_or(&output).get("content")).flatten();
    wrapped.map(json::unpacked).unwrap_or(output)
}

fn documents(raw: &Raw) -> Option<Value> {
    let is_text = |key: &str| key.starts_with("retrieval.documents.") && key.ends_with(".content");
    let texts = raw.attributes.as_object()?.iter().filter(|(key, _)| is_text(key)).filter_map(|(_, text)| text.text());
    texts.reduce(|all, next| format!("{all}\n\n{next}")).map(Into::into)
}
