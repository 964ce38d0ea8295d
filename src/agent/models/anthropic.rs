//! Anthropic's streamed Messages API.

use serde_json::{Value, json};
use trace::chat::Message;

use super::{Failure, Fragment, Provider, Reply};

const PROVIDER: Provider = Provider {
    base_variable: "ANTHROPIC_BASE_URL",
    default_base: "https://api.anthropic.com",
    key_variable: "ANTHROPIC_API_KEY",
};
/// The API requires a limit, and every current model allows this one.
const MAX_TOKENS: u32 = 8_192;
/// Signed thinking, which must go back unchanged with the tool calls it led to.
const THINKING: &str = "thinking_blocks";

fn blocks(source: &Value, message: Message) -> Vec<Value> {
    if message.role == "tool" {
        let is_error = source["is_error"] == true;
        return vec![
            json!({"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.text, "is_error": is_error}),
        ];
    }
    let text = (!message.text.trim().is_empty()).then(|| json!({"type": "text", "text": message.text}));
    let calls = message.tool_calls.iter().map(|call| {
        let input = serde_json::from_str(&call.arguments).ok().filter(Value::is_object).unwrap_or_else(|| json!({}));
        json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input})
    });
    source[THINKING].as_array().into_iter().flatten().cloned().chain(text).chain(calls).collect()
}

pub async fn send(
    http: &reqwest::Client,
    model: &str,
    messages: &[Value],
    tools: &[Value],
) -> Result<reqwest::Response, Failure> {
    let (base, key) = PROVIDER.address()?;
    let (mut system, mut turns) = (Vec::new(), Vec::<(&str, Vec<Value>)>::new());
    for source in messages {
        let message = Message::read(source, "user");
        let role = if message.role == "assistant" { "assistant" } else { "user" };
        match turns.last_mut() {
            _ if message.role == "system" => system.push(message.text),
            Some((last, content)) if *last == role => content.extend(blocks(source, message)),
            _ => turns.extend(Some((role, blocks(source, message))).filter(|(_, content)| !content.is_empty())),
        }
    }
    let turns: Value = turns.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect();
    let mut body = json!({"model": model, "max_tokens": MAX_TOKENS, "stream": true, "messages": turns});
    if !system.is_empty() {
        body["system"] = system.join("\n\n").into();
    }
    if !tools.is_empty() {
        let convert = |tool: &Value| json!({"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]});
        body["tools"] = tools.iter().map(|tool| convert(&tool["function"])).collect();
    }
    let request =
        http.post(format!("{}/v1/messages", base.trim_end_matches("/v1"))).header("anthropic-version", "2023-06-01");
    PROVIDER
        .send(key.into_iter().fold(request, |request, key| request.header("x-api-key", key)).json(&body), &base)
        .await
}

pub fn read(reply: &mut Reply, event: &Value) {
    let (index, delta) = (event["index"].as_u64(), &event["delta"]);
    match event["type"].as_str().unwrap_or_default() {
        "message_start" => read_message(reply, &event["message"]),
        "message" => read_message(reply, event),
        "content_block_start" => start_block(reply, index, &event["content_block"]),
        "content_block_delta" => {
            let text = |key: &str| delta[key].as_str().unwrap_or_default();
            reply.text.push_str(text("text"));
            reply.reasoning.push_str(text("thinking"));
            if let Some(call) = reply.calls.iter_mut().rfind(|call| call.index == index) {
                call.arguments.push_str(text("partial_json"));
            }
            let block = reply.extra.get_mut(THINKING).and_then(|blocks| blocks.as_array_mut()?.last_mut());
            if let Some((block, key)) =
                block.zip(["thinking", "signature"].into_iter().find(|key| !text(key).is_empty()))
            {
                match &mut block[key] {
                    Value::String(so_far) => so_far.push_str(text(key)),
                    absent => *absent = text(key).into(),
                }
            }
        }
        "message_delta" => read_ending(reply, delta, &event["usage"]),
        "message_stop" => reply.is_complete = true,
        _ => {}
    }
}

fn read_message(reply: &mut Reply, message: &Value) {
    reply.model = message["model"].as_str().map(Into::into);
    message["content"].as_array().into_iter().flatten().for_each(|block| start_block(reply, None, block));
    read_ending(reply, message, &message["usage"]);
}

fn start_block(reply: &mut Reply, index: Option<u64>, block: &Value) {
    let text = |key: &str| block[key].as_str().unwrap_or_default().to_owned();
    match block["type"].as_str() {
        Some("text") => reply.text.push_str(&text("text")),
        Some("tool_use") => {
            let arguments =
                block["input"].as_object().filter(|input| !input.is_empty()).map(|_| block["input"].to_string());
            reply.calls.push(Fragment {
                index,
                id: text("id"),
                name: text("name"),
                arguments: arguments.unwrap_or_default(),
                ..Fragment::default()
            });
        }
        Some("thinking" | "redacted_thinking") => {
            reply.reasoning.push_str(&text("thinking"));
            reply
                .extra
                .entry(THINKING)
                .or_insert_with(|| json!([]))
                .as_array_mut()
                .into_iter()
                .for_each(|all| all.push(block.clone()));
        }
        _ => {}
    }
}

fn read_ending(reply: &mut Reply, ending: &Value, usage: &Value) {
    if let Some(reason) = ending["stop_reason"].as_str() {
        (reply.finish_reason, reply.is_complete) = (Some(reason.into()), true);
    }
    let so_far = &mut reply.usage;
    so_far.output_tokens = usage["output_tokens"].as_u64().or(so_far.output_tokens);
    // Here the input count leaves the cache out.
    if let Some(fresh) = usage["input_tokens"].as_u64().filter(|&fresh| fresh > 0 || so_far.input_tokens.is_none()) {
        so_far.cached_tokens = usage["cache_read_input_tokens"].as_u64().or(so_far.cached_tokens);
        so_far.cache_write_tokens = usage["cache_creation_input_tokens"].as_u64().or(so_far.cache_write_tokens);
        so_far.input_tokens = Some(
            [so_far.cached_tokens, so_far.cache_write_tokens].into_iter().flatten().fold(fresh, u64::saturating_add),
        );
    }
}
