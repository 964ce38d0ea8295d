//! The chunks of a Gemini stream.

use serde_json::{Value, json};
use trace::{Usage, message::Part};

use super::{Gemini, signature_of, with_id};
use crate::{
    json::Loose,
    wire::{
        codec::{Codec, arguments_object},
        reply::{Block, BlockKind, Ending, Reply},
    },
};

const FILTERS: [&str; 7] =
    ["SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY"];

pub fn read(chunk: &Value, reply: &mut Reply) {
    let candidate = &chunk["candidates"][0];
    for part in candidate["content"]["parts"].items() {
        read_part(part, reply);
    }
    if let Some(reason) = candidate["finishReason"].as_str() {
        let ending = match reason {
            "STOP" => Ending::Done,
            "MAX_TOKENS" => Ending::TokenLimit,
            filter if FILTERS.contains(&filter) => Ending::Refused(candidate["finishMessage"].text()),
            other => Ending::Failed(other.into()),
        };
        reply.end(Some(reason), ending);
    }
    let feedback = &chunk["promptFeedback"];
    if let Some(reason) = feedback["blockReason"].as_str() {
        reply.end(Some(reason), Ending::Refused(feedback["blockReasonMessage"].text()));
    }
    if let Some(usage) = chunk["usageMetadata"].present() {
        let sum = |keys: [&str; 2]| keys.iter().filter_map(|key| usage[key].as_u64()).reduce(u64::saturating_add);
        reply.usage = Usage {
            input_tokens: sum(["promptTokenCount", "toolUsePromptTokenCount"]),
            output_tokens: sum(["candidatesTokenCount", "thoughtsTokenCount"]),
            cached_tokens: usage["cachedContentTokenCount"].as_u64(),
            cache_write_tokens: None,
            reasoning_tokens: usage["thoughtsTokenCount"].as_u64(),
        };
    }
    reply.name_reply(&chunk["responseId"]);
    reply.name_model(&chunk["modelVersion"]);
}

fn read_part(sent: &Value, reply: &mut Reply) {
    let signature = signature_of(sent);
    let (kind, text) = match Gemini.read_part(sent) {
        Some(Part::Call(call)) => {
            reply.add_call(call);
            reply.latest(BlockKind::Call).native = signature;
            return;
        }
        Some(Part::Text(text)) => (BlockKind::Text, text),
        Some(Part::Reasoning(text)) => (BlockKind::Reasoning, text),
        _ => return,
    };
    // A signed part must go back as it came, joined to no other.
    let follows_signed = reply.blocks.last().is_some_and(|block| !block.native.is_empty());
    let block = if signature.is_empty() && !follows_signed { reply.latest(kind) } else { reply.begin(kind, None) };
    block.text.push_str(&text);
    block.native = signature;
}

fn write_part(block: &Block) -> Value {
    let mut part = match block.kind {
        BlockKind::Text => json!({"text": block.text}),
        BlockKind::Reasoning => json!({"text": block.text, "thought": true}),
        BlockKind::Call => {
            let function = json!({"name": block.name, "args": arguments_object(&block.text)});
            json!({"functionCall": with_id(function, &block.call_id)})
        }
    };
    json_patch::merge(&mut part, &block.native.clone().into());
    part
}

pub fn write(reply: &Reply, sent: &Reply) -> Value {
    let finish_reason = match &reply.ending {
        Some(Ending::Done) => "STOP",
        Some(Ending::TokenLimit | Ending::ContextWindow) => "MAX_TOKENS",
        Some(Ending::Refused(_)) => "SAFETY",
        Some(Ending::Failed(_)) | None => "OTHER",
    };
    let count = Option::<u64>::unwrap_or_default;
    let usage = reply.usage;
    let parts: Vec<Value> = reply.blocks.iter().skip(sent.blocks.len()).map(write_part).collect();
    json!({
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": finish_reason}],
        "responseId": reply.id,
        "modelVersion": reply.model,
        "usageMetadata": {
            "promptTokenCount": count(usage.input_tokens),
            "cachedContentTokenCount": count(usage.cached_tokens),
            "candidatesTokenCount": count(usage.output_tokens).saturating_sub(count(usage.reasoning_tokens)),
            "thoughtsTokenCount": count(usage.reasoning_tokens),
            "totalTokenCount": count(usage.input_tokens).saturating_add(count(usage.output_tokens)),
        },
    })
}
