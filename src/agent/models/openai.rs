//! Streamed Chat Completions, as OpenAI and every compatible server speak them.

use serde_json::{Value, json};
use trace::{Usage, text_of};

use super::{Failure, Fragment, Provider, Reply};

const PROVIDER: Provider = Provider {
    base_variable: "OPENAI_BASE_URL",
    default_base: "https://api.openai.com/v1",
    key_variable: "OPENAI_API_KEY",
};

pub async fn send(
    http: &reqwest::Client,
    model: &str,
    messages: &[Value],
    tools: &[Value],
) -> Result<reqwest::Response, Failure> {
    let (base, key) = PROVIDER.address()?;
    let mut messages = messages.to_vec();
    for fields in messages.iter_mut().filter_map(Value::as_object_mut) {
        fields.retain(|key, _| !["thinking_blocks", "is_error", "reasoning"].contains(&key.as_str()));
    }
    let mut body =
        json!({"model": model, "messages": messages, "stream": true, "stream_options": {"include_usage": true}});
    if !tools.is_empty() {
        body["tools"] = tools.into();
    }
    let request =
        key.into_iter().fold(http.post(format!("{base}/chat/completions")), |request, key| request.bearer_auth(key));
    PROVIDER.send(request.json(&body), &base).await
}

pub fn read(reply: &mut Reply, chunk: &Value) {
    let choice = &chunk["choices"][0];
    let delta = choice.get("delta").unwrap_or(&choice["message"]);
    let text = |key: &str| delta[key].as_str().unwrap_or_default();
    reply.text.extend([text("content"), text("refusal")]);
    let parts = delta["content"].as_array().into_iter().flatten();
    reply.text.extend(parts.filter_map(|part| part["text"].as_str()));
    // Some servers send the same thinking under both names.
    reply.reasoning.push_str(if text("reasoning_content").is_empty() {
        text("reasoning")
    } else {
        text("reasoning_content")
    });
    for (key, value) in delta.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        match (key.as_str(), reply.extra.get_mut(key), value) {
            ("role" | "content" | "refusal" | "reasoning" | "tool_calls" | "function_call" | "annotations", ..) => {}
            ("reasoning_content", Some(Value::String(so_far)), Value::String(more)) => so_far.push_str(more),
            (_, Some(Value::Array(so_far)), Value::Array(more)) => so_far.extend(more.iter().cloned()),
            ("reasoning_content" | "reasoning_details" | "extra_content" | "thought_signature", ..) => {
                reply.extra.insert(key.clone(), value.clone());
            }
            _ => {}
        }
    }
    delta["tool_calls"].as_array().into_iter().flatten().for_each(|fragment| join(&mut reply.calls, fragment));

    if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
        (reply.finish_reason, reply.is_complete) = (Some(reason.into()), true);
    }
    if let Some(usage) = chunk.get("usage").or(chunk["x_groq"].get("usage")).filter(|usage| usage.is_object()) {
        reply.cost_usd = usage["cost"].as_f64();
        reply.usage = Usage {
            input_tokens: usage["prompt_tokens"].as_u64(),
            output_tokens: usage["completion_tokens"].as_u64(),
            cached_tokens: usage["prompt_tokens_details"]["cached_tokens"]
                .as_u64()
                .or(usage["prompt_cache_hit_tokens"].as_u64()),
            cache_write_tokens: None,
            reasoning_tokens: usage["completion_tokens_details"]["reasoning_tokens"].as_u64(),
        };
    }
    reply.model = chunk["model"].as_str().filter(|model| !model.is_empty()).map(Into::into).or(reply.model.take());
}

/// Servers leave out the index or the id, or give every call the same one. So a fragment starts a new call when
/// it has a new id, a new index, or a name while the call it would join is already whole.
fn join(calls: &mut Vec<Fragment>, fragment: &Value) {
    let (index, id) = (fragment["index"].as_u64(), fragment["id"].as_str().unwrap_or_default());
    let name = fragment["function"]["name"].as_str().unwrap_or_default();
    let arguments = Some(&fragment["function"]["arguments"])
        .filter(|arguments| !arguments.is_null())
        .map(text_of)
        .unwrap_or_default();
    let same_index = |call: &Fragment| index.is_none() || call.index.is_none() || call.index == index;
    let same_id = |call: &Fragment| id.is_empty() || call.id.is_empty() || call.id == id;
    let is_another = |call: &Fragment| {
        let is_whole = || serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok();
        let is_repeat = call.name == name && !id.is_empty() && call.id == id && arguments.is_empty();
        !name.is_empty()
            && !call.name.is_empty()
            && !is_repeat
            && (is_whole() || call.name != name && index.is_none() && id.is_empty())
    };
    let known = calls.iter().rposition(|call| same_index(call) && same_id(call)).filter(|&at| !is_another(&calls[at]));
    let at = known.unwrap_or_else(|| {
        calls.push(Fragment { index, ..Fragment::default() });
        calls.len() - 1
    });
    let call = &mut calls[at];
    if call.id.is_empty() {
        call.id = id.into();
    }
    if call.name != name {
        call.name.push_str(name);
    }
    call.arguments.push_str(&arguments);
    let is_extra = |(key, value): &(&String, &Value)| {
        !["index", "id", "type", "function"].contains(&key.as_str()) && !value.is_null()
    };
    call.extra.extend(
        fragment.as_object().into_iter().flatten().filter(is_extra).map(|(key, value)| (key.clone(), value.clone())),
    );
}
