//! The chunks of a Chat Completions stream, with the habits of the servers that send them.

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use trace::{Object, Usage, text_of};

use super::{THINKING_CHUNK, THINKING_FIELDS};
use crate::{
    json::Loose,
    wire::{
        codec::Event,
        native,
        reply::{Block, BlockKind, Ending, Reply},
    },
};

pub fn read(chunk: &Value, reply: &mut Reply) {
    // Of several choices, only the first is followed.
    let is_first = |choice: &&Value| choice["index"].as_u64().unwrap_or(0) == 0;
    let choice = chunk["choices"].items().iter().find(is_first).unwrap_or(&Value::Null);
    reply.event_count += usize::from(!choice.is_null());
    reply.name_reply(&chunk["id"]);
    read_delta(choice.field(&["delta", "message"]), reply);
    if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
        reply.end(Some(reason), ending(reason));
    }
    if let Some(usage) = [&chunk["usage"], &chunk["x_groq"]["usage"]].into_iter().find(|usage| usage.is_object()) {
        reply.usage = read_usage(usage);
        reply.cost_usd = usage["cost"].as_f64();
    }
    reply.name_model(&chunk["model"]);
}

/// Servers have many words for an ordinary end, so it is the others that are listed.
fn ending(reason: &str) -> Ending {
    match reason.to_lowercase().as_str() {
        "length" | "max_tokens" => Ending::TokenLimit,
        "model_length" | "model_context_window_exceeded" => Ending::ContextWindow,
        "refusal" | "safety" | "sensitive" | "recitation" | "guardrail_intervened" => Ending::Refused(None),
        other if other.starts_with("content_filter") => Ending::Refused(None),
        "abort" | "insufficient_system_resource" => Ending::Failed(reason.into()),
        other if other.contains("error") || other.contains("malformed") => Ending::Failed(reason.into()),
        _ => Ending::Done,
    }
}

fn read_usage(usage: &Value) -> Usage {
    let details = &usage["prompt_tokens_details"];
    let mut read = Usage {
        input_tokens: usage["prompt_tokens"].as_u64(),
        output_tokens: usage["completion_tokens"].as_u64(),
        cached_tokens: details["cached_tokens"].as_u64().or(usage["prompt_cache_hit_tokens"].as_u64()),
        cache_write_tokens: details["cache_write_tokens"].as_u64(),
        reasoning_tokens: usage["completion_tokens_details"]["reasoning_tokens"].as_u64(),
    };
    // Google and xAI count thinking in the total, and not in the completion.
    let all_output =
        usage["total_tokens"].as_u64().zip(read.input_tokens).map(|(all, input)| all.saturating_sub(input));
    if let Some((all_output, completion)) =
        all_output.zip(read.output_tokens).filter(|(all, completion)| all > completion)
    {
        read.output_tokens = Some(all_output);
        read.reasoning_tokens.get_or_insert(all_output - completion);
    }
    read
}

pub fn read_delta(delta: &Value, reply: &mut Reply) {
    read_thinking(delta, reply);
    let content = &delta["content"];
    add_text(reply, content.as_str());
    for chunk in content.items() {
        add_text(reply, chunk["text"].as_str());
        for thought in chunk["thinking"].items().iter().filter_map(|piece| piece["text"].as_str()) {
            let block = reply.block(BlockKind::Reasoning, None);
            block.text.push_str(thought);
            native::append(&mut block.native, THINKING_CHUNK, thought);
        }
    }
    reply.refusal.push_str(delta["refusal"].as_str().unwrap_or_default());
    for fragment in delta["tool_calls"].items() {
        add_fragment(reply, fragment);
    }
}

fn add_text(reply: &mut Reply, text: Option<&str>) {
    if let Some(text) = text.filter(|text| !text.is_empty()) {
        reply.block(BlockKind::Text, None).text.push_str(text);
    }
}

fn read_thinking(delta: &Value, reply: &mut Reply) {
    let is_empty = |value: &Value| value.is_null() || *value == "" || *value == json!([]);
    if THINKING_FIELDS.iter().all(|name| is_empty(&delta[name])) {
        return;
    }
    let block = reply.block(BlockKind::Reasoning, None);
    // Some servers send the same thinking under both names.
    let named = ["reasoning_content", "reasoning"].into_iter().find_map(|name| Some((name, delta[name].text()?)));
    if let Some((name, thought)) = named {
        block.text.push_str(&thought);
        native::append(&mut block.native, name, &thought);
    }
    for piece in delta["reasoning_details"].items().iter().filter_map(Value::as_object) {
        add_detail(&mut block.native, piece);
    }
    block.native.extend(native::pick(delta, &["extra_content", "thought_signature"]));
}

/// OpenRouter streams a block of thinking in pieces that share a type and an index, and wants it back whole.
fn add_detail(fields: &mut Object, piece: &Object) {
    let Value::Array(details) = fields.entry("reasoning_details").or_insert_with(|| json!([])) else { return };
    let continues = |last: &&mut Object| {
        let is_same_block = ["type", "index"].iter().all(|key| last.get(*key) == piece.get(*key));
        is_same_block && !piece.contains_key("data")
    };
    let Some(last) = details.last_mut().and_then(Value::as_object_mut).filter(continues) else {
        return details.push(piece.clone().into());
    };
    for (key, value) in piece {
        match value.as_str() {
            Some(more) if ["text", "summary", "signature"].contains(&key.as_str()) => native::append(last, key, more),
            _ if value.is_null() => {}
            _ => drop(last.insert(key.clone(), value.clone())),
        }
    }
}

struct Fragment<'a> {
    index: Option<u64>,
    id: &'a str,
    name: &'a str,
    arguments: &'a str,
}

impl Fragment<'_> {
    /// Servers leave out the index or the id, or give every call the same one.
    fn may_continue(&self, call: &Block) -> bool {
        let has_same_index = self.index.is_none() || call.index.is_none() || call.index == self.index;
        let has_same_id = self.id.is_empty() || call.call_id.is_empty() || call.call_id == self.id;
        call.kind == BlockKind::Call && has_same_index && has_same_id
    }

    /// A name begins another call, unless the server repeats it on each fragment.
    fn begins_after(&self, call: &Block) -> bool {
        if self.name.is_empty() || call.name.is_empty() {
            return false;
        }
        let is_repeat = call.name == self.name && !self.id.is_empty() && call.call_id == self.id;
        if is_repeat && self.arguments.is_empty() {
            return false;
        }
        let is_whole = call.nesting.is_closed(&call.text) && serde_json::from_str::<IgnoredAny>(&call.text).is_ok();
        is_whole || call.name != self.name && self.index.is_none() && self.id.is_empty()
    }
}

fn add_fragment(reply: &mut Reply, sent: &Value) {
    let arguments = sent["function"]["arguments"].present().map(text_of).unwrap_or_default();
    let fragment = Fragment {
        index: sent["index"].as_u64(),
        id: sent["id"].as_str().unwrap_or_default(),
        name: sent["function"]["name"].as_str().unwrap_or_default(),
        arguments: &arguments,
    };
    let call = match reply.blocks.iter().rposition(|block| fragment.may_continue(block)) {
        Some(at) if !fragment.begins_after(&reply.blocks[at]) => &mut reply.blocks[at],
        _ => reply.begin(BlockKind::Call, fragment.index),
    };
    if call.call_id.is_empty() {
        call.call_id = fragment.id.into();
    }
    if call.name != fragment.name {
        call.name.push_str(fragment.name);
    }
    call.text.push_str(fragment.arguments);
    call.nesting.follow(&call.text);
    for (key, value) in sent.as_object().into_iter().flatten() {
        if !["index", "id", "type", "function"].contains(&key.as_str()) && !value.is_null() {
            call.native.insert(key.clone(), value.clone());
        }
    }
}

fn envelope(reply: &Reply, object: &str, choice: Value) -> Value {
    let id = reply.id.as_deref().unwrap_or("chatcmpl-0");
    json!({"id": id, "object": object, "created": 0, "model": reply.model, "choices": [choice]})
}

fn finish_reason(reply: &Reply) -> &'static str {
    match &reply.ending {
        Some(Ending::Done) if reply.has_calls() => "tool_calls",
        Some(Ending::Done) => "stop",
        Some(Ending::TokenLimit | Ending::ContextWindow) => "length",
        Some(Ending::Refused(_)) => "content_filter",
        Some(Ending::Failed(_)) | None => "error",
    }
}

pub fn whole(reply: &Reply, message: Value) -> Value {
    let choice = json!({"index": 0, "message": message, "finish_reason": finish_reason(reply)});
    let mut completion = envelope(reply, "chat.completion", choice);
    completion["usage"] = write_usage(reply.usage);
    completion
}

pub fn write(reply: &Reply, sent: &Reply) -> Vec<Event> {
    let chunk = |choice: Value| envelope(reply, "chat.completion.chunk", choice);
    // Clients join the pieces of every field, so the role must not come twice.
    let mut deltas = if sent.event_count == 0 { vec![json!({"role": "assistant"})] } else { Vec::new() };
    let mut call_count = 0;
    for block in reply.blocks.iter().skip(sent.blocks.len()) {
        let mut fields = Value::Object(block.native.clone());
        deltas.push(match block.kind {
            BlockKind::Text => json!({"content": block.text}),
            BlockKind::Reasoning if block.native.is_empty() => json!({"reasoning_content": block.text}),
            BlockKind::Reasoning => match block.native.get(THINKING_CHUNK) {
                Some(text) => json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}),
                None => fields,
            },
            BlockKind::Call => {
                let function = json!({"name": block.name, "arguments": block.arguments()});
                let call = json!({"index": call_count, "id": block.call_id, "type": "function", "function": function});
                json_patch::merge(&mut fields, &call);
                call_count += 1;
                json!({"tool_calls": [fields]})
            }
        });
    }
    let mut chunks: Vec<Value> = deltas.into_iter().map(|delta| chunk(json!({"index": 0, "delta": delta}))).collect();
    let mut last = chunk(json!({"index": 0, "delta": {}, "finish_reason": finish_reason(reply)}));
    last["usage"] = write_usage(reply.usage);
    chunks.push(last);
    chunks.iter().map(Event::unnamed).chain([Event { name: None, data: "[DONE]".into() }]).collect()
}

fn write_usage(usage: Usage) -> Value {
    let [input, output] = [usage.input_tokens, usage.output_tokens].map(Option::unwrap_or_default);
    json!({
        "prompt_tokens": input,
        "completion_tokens": output,
        "total_tokens": input.saturating_add(output),
        "prompt_tokens_details": {
            "cached_tokens": usage.cached_tokens.unwrap_or(0), "cache_write_tokens": usage.cache_write_tokens.unwrap_or(0),
        },
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens.unwrap_or(0)},
    })
}
