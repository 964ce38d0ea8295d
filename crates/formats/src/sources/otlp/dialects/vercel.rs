//! The Vercel AI SDK.

use serde_json::json;
use trace::{Kind, SpanUpdate, Usage, chat};

use super::{
    super::{messages, usage},
    Raw, content, fill, json_content,
};
use crate::json::{self, Loose};

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    let Some(operation) = raw.get(&["ai.operationId"]).as_str() else { return };
    let text = |names: &[&str]| raw.get(names).text();
    let count = |names: &[&str]| raw.get(names).count();
    let usage = Usage {
        input_tokens: count(&["ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"]),
        output_tokens: count(&["ai.usage.outputTokens", "ai.usage.completionTokens"]),
        cached_tokens: count(&["ai.usage.cachedInputTokens", "ai.usage.inputTokenDetails.cacheReadTokens"]),
        cache_write_tokens: count(&["ai.usage.inputTokenDetails.cacheWriteTokens"]),
        reasoning_tokens: count(&["ai.usage.reasoningTokens"]),
    };
    fill(&mut update.model, || text(&["ai.response.model", "ai.model.id"]));
    fill(&mut update.usage, || usage::with_total(usage, count(&["ai.usage.totalTokens"]), update.model.as_deref()));
    fill(&mut update.agent, || text(&["ai.telemetry.functionId"]));
    let answer = raw.get(&["ai.response.text", "ai.response.object", "ai.result.text"]);

    if operation == "ai.toolCall" {
        fill(&mut update.kind, || Some(Kind::Tool));
        fill(&mut update.name, || text(&["ai.toolCall.name"]));
        fill(&mut update.input, || content(raw, &["ai.toolCall.args", "ai.toolCall.input"]));
        fill(&mut update.output, || json_content(raw, &["ai.toolCall.result", "ai.toolCall.output"]));
    } else if operation.ends_with(".doGenerate") || operation.ends_with(".doStream") {
        let tools = raw.get(&["ai.prompt.tools"]).items().iter().map(json::unpacked).collect();
        let reply = json!({"content": answer, "tool_calls": raw.get(&["ai.response.toolCalls"]), "reasoning": raw.get(&["ai.response.reasoning"])});
        fill(&mut update.kind, || Some(Kind::Llm));
        fill(&mut update.input, || messages::request(messages::list(raw.get(&["ai.prompt.messages"]), "user"), tools));
        fill(&mut update.output, || messages::reply(messages::list(&reply, "assistant")));
        fill(&mut update.ttft_ms, || raw.get(&["ai.response.msToFirstChunk"]).number());
    } else if !operation.starts_with("ai.embed") {
        fill(&mut update.kind, || Some(Kind::Agent));
        fill(&mut update.name, || update.agent.clone());
        fill(&mut update.input, || {
            let sent = messages::list(content(raw, &["ai.prompt"])?.field(&["prompt", "messages"]), "user");
            chat::last_user_text(&sent.into()).map(Into::into)
        });
        fill(&mut update.output, || answer.present().cloned());
    }
}
