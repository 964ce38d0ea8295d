//! The events of a Messages stream.

use serde_json::{Value, json};

use crate::{
    json::Loose,
    wire::{
        codec::{Event, arguments_object},
        native,
        reply::{Block, BlockKind, Ending, Reply},
    },
};

/// Not a field on the wire: the input of a server-side tool, until its block ends.
/// SDKs expect a signature, which another provider's thinking lacks.
const UNSIGNED: &str = "unsigned";
const PARTIAL_INPUT: &str = "partial_json";

pub fn read(event: &Value, reply: &mut Reply) {
    let index = event["index"].as_u64();
    match event["type"].as_str().unwrap_or_default() {
        "message_start" => read_message(&event["message"], reply),
        "message" => read_message(event, reply),
        "content_block_start" => begin_block(&event["content_block"], index, reply),
        "content_block_delta" => read_delta(&event["delta"], index, reply),
        "content_block_stop" => end_block(index, reply),
        "message_delta" => {
            read_ending(&event["delta"], reply);
            read_usage(&event["usage"], reply);
        }
        "message_stop" => reply.close(),
        _ => {}
    }
}

fn read_message(message: &Value, reply: &mut Reply) {
    reply.event_count += 1;
    reply.name_reply(&message["id"]);
    reply.name_model(&message["model"]);
    for block in message["content"].items() {
        begin_block(block, None, reply);
    }
    read_ending(message, reply);
    read_usage(&message["usage"], reply);
}

fn begin_block(sent: &Value, index: Option<u64>, reply: &mut Reply) {
    let text = |key: &str| sent[key].text().unwrap_or_default();
    match sent["type"].as_str() {
        Some("text") => reply.begin(BlockKind::Text, index).text = text("text"),
        Some("tool_use") => {
            let block = reply.begin(BlockKind::Call, index);
            block.call_id = text("id");
            block.name = text("name");
            if sent["input"].as_object().is_some_and(|input| !input.is_empty()) {
                block.text = sent["input"].to_string();
            }
        }
        // Thinking goes back whole, and so does any block that we do not know.
        Some(_) => {
            let block = reply.begin(BlockKind::Reasoning, index);
            block.text = text("thinking");
            block.native = sent.as_object().cloned().unwrap_or_default();
        }
        None => {}
    }
}

fn read_delta(delta: &Value, index: Option<u64>, reply: &mut Reply) {
    if let Some(text) = delta["text"].as_str() {
        return reply.block(BlockKind::Text, index).text.push_str(text);
    }
    let Some(block) = reply.blocks.iter_mut().rfind(|block| block.index == index) else { return };
    match block.kind {
        BlockKind::Call => block.text.push_str(delta[PARTIAL_INPUT].as_str().unwrap_or_default()),
        BlockKind::Reasoning => {
            block.text.push_str(delta["thinking"].as_str().unwrap_or_default());
            for key in ["thinking", "signature", PARTIAL_INPUT] {
                if let Some(more) = delta[key].as_str() {
                    native::append(&mut block.native, key, more);
                }
            }
        }
        BlockKind::Text => {}
    }
}

fn end_block(index: Option<u64>, reply: &mut Reply) {
    if let Some(block) = reply.blocks.iter_mut().rfind(|block| block.index == index)
        && let Some(Value::String(json)) = block.native.remove(PARTIAL_INPUT)
        && let Ok(input) = serde_json::from_str(&json)
    {
        block.native.insert("input".into(), input);
    }
}

fn read_ending(sent: &Value, reply: &mut Reply) {
    let Some(reason) = sent["stop_reason"].as_str() else { return };
    let ending = match reason {
        "end_turn" | "tool_use" | "stop_sequence" => Ending::Done,
        "max_tokens" => Ending::TokenLimit,
        "model_context_window_exceeded" => Ending::ContextWindow,
        "refusal" => Ending::Refused(sent["stop_details"]["explanation"].text()),
        other => Ending::Failed(other.into()),
    };
    reply.end(Some(reason), ending);
}

fn read_usage(sent: &Value, reply: &mut Reply) {
    let usage = &mut reply.usage;
    usage.output_tokens = sent["output_tokens"].as_u64().or(usage.output_tokens);
    usage.reasoning_tokens = sent["output_tokens_details"]["thinking_tokens"].as_u64().or(usage.reasoning_tokens);
    // Some servers repeat the input count as 0 at the end.
    let Some(fresh) = sent["input_tokens"].as_u64().filter(|&count| count > 0 || usage.input_tokens.is_none()) else {
        return;
    };
    usage.cached_tokens = sent["cache_read_input_tokens"].as_u64().or(usage.cached_tokens);
    usage.cache_write_tokens = sent["cache_creation_input_tokens"].as_u64().or(usage.cache_write_tokens);
    // Here the input count leaves the cache out.
    let cache = [usage.cached_tokens, usage.cache_write_tokens].into_iter().flatten();
    usage.input_tokens = Some(cache.fold(fresh, u64::saturating_add));
}

/// The block as it begins, and the deltas that fill it.
fn write_block(block: &Block) -> (Value, Vec<Value>) {
    match block.kind {
        BlockKind::Text => {
            (json!({"type": "text", "text": ""}), vec![json!({"type": "text_delta", "text": block.text})])
        }
        BlockKind::Call => (
            json!({"type": "tool_use", "id": block.call_id, "name": block.name, "input": {}}),
            vec![json!({"type": "input_json_delta", "partial_json": block.arguments()})],
        ),
        BlockKind::Reasoning if block.native.get("type").is_some_and(|kind| kind != "thinking") => {
            (block.native.clone().into(), Vec::new())
        }
        BlockKind::Reasoning => {
            let mut deltas = vec![json!({"type": "thinking_delta", "thinking": block.text})];
            let signature = block.native.get("signature").cloned().unwrap_or_else(|| UNSIGNED.into());
            deltas.push(json!({"type": "signature_delta", "signature": signature}));
            (json!({"type": "thinking", "thinking": "", "signature": ""}), deltas)
        }
    }
}

fn write_usage(reply: &Reply) -> Value {
    let count = Option::<u64>::unwrap_or_default;
    let cached = count(reply.usage.cached_tokens);
    let written = count(reply.usage.cache_write_tokens);
    json!({
        "input_tokens": count(reply.usage.input_tokens).saturating_sub(cached.saturating_add(written)),
        "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": written,
        "output_tokens": count(reply.usage.output_tokens),
        "output_tokens_details": {"thinking_tokens": count(reply.usage.reasoning_tokens)},
    })
}

fn write_ending(reply: &Reply) -> Value {
    match &reply.ending {
        Some(Ending::Done) if reply.has_calls() => json!({"stop_reason": "tool_use"}),
        Some(Ending::Done) => json!({"stop_reason": "end_turn"}),
        Some(Ending::TokenLimit) => json!({"stop_reason": "max_tokens"}),
        Some(Ending::ContextWindow) => json!({"stop_reason": "model_context_window_exceeded"}),
        Some(Ending::Refused(explanation)) => {
            json!({"stop_reason": "refusal", "stop_details": {"type": "refusal", "explanation": explanation}})
        }
        Some(Ending::Failed(_)) | None => json!({"stop_reason": "error"}),
    }
}

fn empty_message(reply: &Reply) -> Value {
    json!({
        "id": reply.id.as_deref().unwrap_or("msg_0"), "type": "message", "role": "assistant", "model": reply.model,
        "content": [], "stop_reason": null, "stop_sequence": null, "usage": write_usage(reply),
    })
}

pub fn whole(reply: &Reply) -> Value {
    let whole_block = |block: &Block| {
        let (mut written, _) = write_block(block);
        match block.kind {
            BlockKind::Text => written["text"] = block.text.as_str().into(),
            BlockKind::Call => written["input"] = arguments_object(&block.text),
            BlockKind::Reasoning if block.native.is_empty() => {
                written = json!({"type": "thinking", "thinking": block.text, "signature": UNSIGNED});
            }
            BlockKind::Reasoning => written = block.native.clone().into(),
        }
        written
    };
    let mut message = empty_message(reply);
    message["content"] = reply.blocks.iter().map(whole_block).collect();
    json_patch::merge(&mut message, &write_ending(reply));
    message
}

pub fn write(reply: &Reply, sent: &Reply) -> Vec<Event> {
    let mut events = Vec::new();
    if sent.event_count == 0 {
        events.push(json!({"type": "message_start", "message": empty_message(reply)}));
    }
    for (index, block) in reply.blocks.iter().enumerate().skip(sent.blocks.len()) {
        let (begun, deltas) = write_block(block);
        events.push(json!({"type": "content_block_start", "index": index, "content_block": begun}));
        events
            .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": write_ending(reply), "usage": write_usage(reply)}));
    events.push(json!({"type": "message_stop"}));
    events.iter().map(Event::typed).collect()
}
