//! OpenInference: the OpenAI Agents SDK, LangGraph, Agno and many more.

use trace::{Kind, SpanUpdate, Usage};

use super::{
    super::{contents, documents, messages, usage},
    Raw, content, fill,
};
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
    fill(&mut update.model, || text(&["llm.model_name", "embedding.model_name"]));
    fill(&mut update.usage, || usage::with_total(usage, count("llm.token_count.total"), update.model.as_deref()));
    fill(&mut update.cost_usd, || raw.get(&["llm.cost.total"]).number());
    fill(&mut update.conversation_id, || text(&["session.id"]));

    let known = match kind.as_str() {
        // LlamaIndex gives this kind to every method of a model's class.
        "LLM" if raw.name.contains("._prepare_") => {
            update.folded = Some(true);
            Kind::Other
        }
        "LLM" => {
            model_call(raw, update);
            Kind::Llm
        }
        "TOOL" => {
            fill(&mut update.name, || text(&["tool.name"]));
            Kind::Tool
        }
        // The OpenAI Agents SDK wraps a trace in an agent span that is no agent.
        "AGENT"
            if raw.has_parent()
                || !raw.get(&["agent.name", "input.value"]).is_null()
                || !raw.scope.contains("openai_agents") =>
        {
            fill(&mut update.agent, || text(&["agent.name"]).or_else(|| Some(agent_name(raw).into())));
            fill(&mut update.name, || update.agent.clone());
            Kind::Agent
        }
        "RETRIEVER" => {
            fill(&mut update.output, || documents::flattened(&raw.attributes, "retrieval.documents."));
            Kind::Knowledge
        }
        "GUARDRAIL" | "EVALUATOR" => Kind::Review,
        _ if !raw.has_parent() => Kind::Handler,
        _ => {
            // A chain that the application made itself says something; a framework's does not.
            let is_plumbing = ["CHAIN", "PROMPT", "UNKNOWN"].contains(&kind.as_str())
                && ["openinference.instrumentation", "@arizeai/"].iter().any(|s| raw.scope.starts_with(s));
            fill(&mut update.folded, || is_plumbing.then_some(true));
            Kind::Other
        }
    };
    fill(&mut update.kind, || Some(known));
    contents::fill(update, || content(raw, &["input.value"]), || content(raw, &["output.value"]));
}

/// smolagents names a span after the agent's method.
fn agent_name(raw: &Raw) -> &str {
    raw.name.strip_suffix(".run").filter(|_| raw.scope.contains("smolagents")).unwrap_or(&raw.name)
}

fn model_call(raw: &Raw, update: &mut SpanUpdate) {
    // Past the limit on attributes, some of the flattened messages are gone.
    let is_whole = raw.dropped_attributes == 0 || raw.get(&["input.value"]).is_null();
    let attributes = raw.attributes.as_object().into_iter().flatten();
    let schemas = attributes.filter(|(key, _)| key.starts_with("llm.tools.")).map(|(_, schema)| json::unpacked(schema));
    let sent = || messages::flattened(&raw.attributes, "llm.input_messages.", "user");
    fill(&mut update.input, || is_whole.then(|| messages::request(sent(), schemas.collect()))?);
    fill(&mut update.output, || {
        messages::reply(messages::flattened(&raw.attributes, "llm.output_messages.", "assistant"))
    });
}
