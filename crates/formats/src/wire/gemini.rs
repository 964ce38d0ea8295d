//! Google's Gemini API.

mod events;

use std::collections::HashMap;

use serde_json::{Value, json};
use trace::{
    Image, Object, links,
    message::{Message, Part, Request, Role, Settings, ToolCall, ToolResult, ToolSpec},
    text_of,
};

use super::{
    codec::{
        Codec, Edit, Event, Framing, Maker, WireRequest, add_extra, arguments_object, is_made_up, made_up_id, set,
        version_of,
    },
    errors::CodecError,
    native,
    reply::Reply,
};
use crate::json::Loose;

const API: &str = "gemini";
const STREAM_METHOD: &str = ":streamGenerateContent";
const RESULT_KEYS: [&str; 2] = ["functionResponse", "function_response"];
const SIGNATURE: &str = "thoughtSignature";
/// What Google asks for in place of a signature, on a call that its model did not make.
pub(super) const UNSIGNED: &str = "skip_thought_signature_validator";

pub struct Gemini;

impl Codec for Gemini {
    fn api(&self) -> &'static str {
        API
    }

    fn maker(&self) -> Option<Maker> {
        Some(Maker {
            name: "gemini",
            base_url: "https://generativelanguage.googleapis.com",
            base_url_variables: &["GOOGLE_GEMINI_BASE_URL", "GEMINI_BASE_URL", "GEMINI_API_BASE"],
            key_variable: "GEMINI_API_KEY",
        })
    }

    fn key_header(&self, key: &str) -> (&'static str, String) {
        ("x-goog-api-key", key.into())
    }

    fn write_request(&self, model: &str, request: &Request) -> WireRequest {
        let instructions = request.messages.iter().filter(|message| message.role == Role::System);
        let system: Vec<Value> =
            instructions.flat_map(|message| write_parts(model, message, &HashMap::new())).collect();
        let contents = self.write_history(model, &request.messages);
        let mut body = json!({"contents": contents, "generationConfig": write_settings(model, &request.settings)});
        if !system.is_empty() {
            body["systemInstruction"] = json!({"parts": system});
        }
        if !request.tools.is_empty() {
            let functions = request.tools.iter().map(|tool| {
                json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters})
            });
            body["tools"] = json!([{"functionDeclarations": functions.collect::<Value>()}]);
        }
        add_extra(&mut body, request);
        let path =
            format!("/v1beta/models/{}:streamGenerateContent", links::encode(model.trim_start_matches("models/")));
        WireRequest { path, query: Some("alt=sse"), headers: Vec::new(), body }
    }

    fn read_request(&self, body: &Value) -> Result<Request, CodecError> {
        let contents = body["contents"].as_array().ok_or(CodecError::NoMessages("contents"))?;
        let system = body.field(&["systemInstruction", "system_instruction"]);
        let mut unnamed = UnnamedCalls::default();
        let mut messages = read_content(system, Role::System, &mut unnamed);
        for content in contents {
            let role = if self.is_reply_item(content) { Role::Assistant } else { Role::User };
            messages.extend(read_content(content, role, &mut unnamed));
        }
        let tools = body["tools"].items().iter();
        let functions = tools.flat_map(|tool| tool.field(&["functionDeclarations", "function_declarations"]).items());
        let config = body.field(&["generationConfig", "generation_config"]);
        let level = config.field(&["thinkingConfig", "thinking_config"]).field(&["thinkingLevel", "thinking_level"]);
        Ok(Request {
            messages,
            tools: functions.filter_map(read_function).collect(),
            settings: Settings {
                temperature: config["temperature"].as_f64(),
                max_output_tokens: config.field(&["maxOutputTokens", "max_output_tokens"]).as_u64(),
                reasoning_effort: level.as_str().map(str::to_lowercase),
                extra: Object::new(),
            },
        })
    }

    fn read_part(&self, part: &Value) -> Option<Part> {
        if let Some(call) = part.field(&["functionCall", "function_call"]).present() {
            let id = call["id"].text().unwrap_or_default();
            let arguments = call["args"].present().map_or("{}".into(), Value::to_string);
            return Some(Part::Call(ToolCall { id, name: call["name"].text()?, arguments }));
        }
        if let Some(result) = part.field(&RESULT_KEYS).present() {
            let response = &result["response"];
            let text = text_of(wrapper_key(response).map_or(response, |key| &response[key])).into_owned();
            let call_id = result["id"].text().unwrap_or_default();
            return Some(Part::Result(ToolResult { call_id, text, is_error: !response["error"].is_null() }));
        }
        if let Some(inline) = part.field(&["inlineData", "inline_data"]).present() {
            let mime_type = inline.field(&["mimeType", "mime_type"]).text().filter(|it| it.starts_with("image/"))?;
            return Some(Part::Image(Image { mime_type, data: inline["data"].text()? }));
        }
        if let Some(url) = part.field(&["fileData", "file_data"]).field(&["fileUri", "file_uri"]).text() {
            return Some(Part::ImageUrl(url));
        }
        // Other APIs' parts have a `text` too, and a `type` that says what it is.
        let text = part["text"].as_str().filter(|_| part["type"].is_null())?.to_owned();
        Some(if part["thought"] == true { Part::Reasoning(text) } else { Part::Text(text) })
    }

    fn edit_request(&self, body: &mut Value, edit: &Edit) -> Result<(), CodecError> {
        let results = self.read_request(body)?.messages.into_iter().filter(|message| message.role == Role::Tool);
        let call_ids: Vec<String> = results.filter_map(|it| Some(it.results().next()?.call_id.clone())).collect();
        match edit {
            Edit::Instructions(text) => {
                let change = json!({"system_instruction": null, "systemInstruction": {"parts": [{"text": text}]}});
                json_patch::merge(body, &change);
            }
            Edit::Result { call_id, text } => {
                let contents = body["contents"].as_array_mut().into_iter().flatten();
                let parts = contents.filter_map(|content| content.get_mut("parts")?.as_array_mut()).flatten();
                let fields = parts.filter_map(Value::as_object_mut).flatten();
                let mut results =
                    fields.filter(|(key, field)| RESULT_KEYS.contains(&key.as_str()) && field.is_object());
                let position = call_ids.iter().rposition(|id| id == call_id);
                let (_, result) =
                    position.and_then(|at| results.nth(at)).ok_or_else(|| CodecError::NoSuchResult(call_id.clone()))?;
                let wrapper = wrapper_key(&result["response"]);
                let key = wrapper.filter(|&key| key != "error").unwrap_or("output");
                let value = serde_json::from_str(text).ok().filter(|it: &Value| it.is_object() || it.is_array());
                result["response"] = match value {
                    Some(object) if object.is_object() && wrapper.is_none() => object,
                    _ => json!({key: value.unwrap_or_else(|| text.as_str().into())}),
                };
            }
        }
        Ok(())
    }

    fn read_event(&self, event: &Value, reply: &mut Reply) -> Result<(), CodecError> {
        events::read(event, reply);
        Ok(())
    }

    fn write_events(&self, reply: &Reply, sent: &Reply) -> Vec<Event> {
        vec![Event::unnamed(&events::write(reply, sent))]
    }

    fn write_whole(&self, reply: &Reply) -> Value {
        events::write(reply, &Reply::default())
    }

    fn serves(&self, path: &str) -> bool {
        path.ends_with(":generateContent") || path.ends_with(STREAM_METHOD)
    }

    fn read_framing(&self, path_and_query: &str, _body: &Value) -> Framing {
        match (path_and_query.contains(STREAM_METHOD), path_and_query.contains("alt=sse")) {
            (true, true) => Framing::Events,
            (true, false) => Framing::List,
            (false, _) => Framing::Whole,
        }
    }

    fn read_model(&self, path_and_query: &str, _body: &Value) -> String {
        path_and_query[model_in(path_and_query)].into()
    }

    fn set_model(&self, path_and_query: &mut String, _body: &mut Value, model: &str) {
        path_and_query.replace_range(model_in(path_and_query), &links::encode(model.trim_start_matches("models/")));
    }

    fn history_key(&self) -> &'static str {
        "contents"
    }

    fn results_key(&self) -> Option<&'static str> {
        Some("parts")
    }

    fn is_reply_item(&self, item: &Value) -> bool {
        item["role"] == "model"
    }

    fn write_history(&self, model: &str, messages: &[Message]) -> Vec<Value> {
        let mut turns: Vec<(Role, Vec<Value>)> = Vec::new();
        let mut tool_names = HashMap::new();
        for message in messages.iter().filter(|message| message.role != Role::System) {
            tool_names.extend(message.calls().map(|call| (call.id.as_str(), call.name.as_str())));
            let parts = write_parts(model, message, &tool_names);
            match turns.last_mut() {
                Some((role, earlier)) if *role == message.role => earlier.extend(parts),
                _ if parts.is_empty() => {}
                _ => turns.push((message.role, parts)),
            }
        }
        let content =
            |(role, parts)| json!({"role": if role == Role::Assistant { "model" } else { "user" }, "parts": parts});
        turns.into_iter().map(content).collect()
    }
}

/// The model's name stands before the method, as in `/models/NAME:generateContent`.
fn model_in(path_and_query: &str) -> std::ops::Range<usize> {
    let path = path_and_query.split('?').next().unwrap_or_default();
    let end = path.rfind(':').unwrap_or(path.len());
    path[..end].rfind('/').map_or(0, |slash| slash + 1)..end
}

/// A response must be an object, so SDKs put any other result under a key of their own.
fn wrapper_key(response: &Value) -> Option<&'static str> {
    let fields = response.as_object().filter(|fields| fields.len() == 1)?;
    ["output", "result", "error"].into_iter().find(|key| fields.contains_key(*key))
}

fn with_id(mut function: Value, call_id: &str) -> Value {
    if !is_made_up(call_id) {
        function["id"] = call_id.into();
    }
    function
}

/// Calls with no id, whose results come under the same names and in the same order.
#[derive(Default)]
struct UnnamedCalls {
    count: usize,
    /// The name and the made-up id of each one that has no result yet.
    unanswered: Vec<(String, String)>,
}

impl UnnamedCalls {
    fn name(&mut self, call: &mut ToolCall) {
        call.id = made_up_id(self.count);
        self.count += 1;
        self.unanswered.push((call.name.clone(), call.id.clone()));
    }

    fn answered_by(&mut self, part: &Value) -> String {
        let name = &part.field(&RESULT_KEYS)["name"];
        let position = self.unanswered.iter().position(|(called, _)| name == called);
        position.map(|at| self.unanswered.remove(at).1).unwrap_or_default()
    }
}

/// Version 2.5 thinks on a budget of tokens, later ones at a level, and earlier ones not at all.
fn write_settings(model: &str, settings: &Settings) -> Value {
    let mut config = json!({});
    set(&mut config, "temperature", settings.temperature);
    set(&mut config, "maxOutputTokens", settings.max_output_tokens);
    let version = version_of(model, "gemini");
    if model.contains("gemini") && version.is_none_or(|version| version >= (2, 5)) {
        config["thinkingConfig"] = json!({"includeThoughts": true});
    }
    let budget = |tokens: u32| ("thinkingBudget", Value::from(tokens));
    let (name, value) = match (settings.reasoning_effort.as_deref(), version) {
        (None, _) => return config,
        (Some("none"), _) => budget(0),
        (Some("minimal" | "low"), Some((2, 5))) => budget(1_024),
        (Some("medium"), Some((2, 5))) => budget(8_192),
        (Some(_), Some((2, 5))) => budget(24_576),
        (Some(level), _) => ("thinkingLevel", level.to_uppercase().into()),
    };
    config["thinkingConfig"][name] = value;
    config
}

fn write_parts(model: &str, message: &Message, tool_names: &HashMap<&str, &str>) -> Vec<Value> {
    let mut parts = Vec::new();
    let mut has_call = false;
    for (part, mut fields) in native::parts(message, API, model) {
        let mut written = match part {
            Part::Text(text) if !text.is_empty() || !fields.is_empty() => json!({"text": text}),
            Part::Reasoning(text) if !fields.is_empty() => json!({"text": text, "thought": true}),
            Part::Image(Image { mime_type, data }) => json!({"inlineData": {"mimeType": mime_type, "data": data}}),
            Part::ImageUrl(url) => json!({"fileData": {"fileUri": url}}),
            Part::Call(call) => {
                // Of parallel calls, only the first is signed.
                if !has_call {
                    fields.entry(SIGNATURE).or_insert_with(|| UNSIGNED.into());
                }
                has_call = true;
                let function = json!({"name": call.name, "args": arguments_object(&call.arguments)});
                json!({"functionCall": with_id(function, &call.id)})
            }
            Part::Result(result) => {
                let name = tool_names.get(result.call_id.as_str()).copied().unwrap_or_default();
                let key = if result.is_error { "error" } else { "output" };
                json!({"functionResponse": with_id(json!({"name": name, "response": {key: result.text}}), &result.call_id)})
            }
            _ => continue,
        };
        json_patch::merge(&mut written, &fields.into());
        parts.push(written);
    }
    parts
}

fn signature_of(part: &Value) -> Object {
    let signature = part.field(&[SIGNATURE, "thought_signature"]).present().filter(|signature| *signature != UNSIGNED);
    signature.map(|signature| (SIGNATURE.to_owned(), signature.clone())).into_iter().collect()
}

fn read_content(content: &Value, role: Role, unnamed: &mut UnnamedCalls) -> Vec<Message> {
    let mut messages = Vec::new();
    let mut parts = Vec::new();
    for sent in content["parts"].items() {
        match Gemini.read_part(sent) {
            Some(Part::Result(mut result)) => {
                if result.call_id.is_empty() {
                    result.call_id = unnamed.answered_by(sent);
                }
                messages.push(Message::of_result(result));
            }
            Some(Part::Call(mut call)) if call.id.is_empty() => {
                unnamed.name(&mut call);
                native::push(&mut parts, Part::Call(call), signature_of(sent), API, None);
            }
            Some(part) => native::push(&mut parts, part, signature_of(sent), API, None),
            None => {}
        }
    }
    if !parts.is_empty() {
        messages.push(Message { role, parts });
    }
    messages
}

fn read_function(function: &Value) -> Option<ToolSpec> {
    let mut tool = trace::shown::read_tool(function)?;
    if let Some(schema) = function.field(&["parametersJsonSchema", "parameters_json_schema"]).present() {
        tool.parameters = schema.clone();
    }
    Some(tool)
}
