//! The messages of an AG-UI thread. A client keeps them, and sends them back whole under the agent's own ids.

use serde_json::{Value, json};

use crate::json::Loose;

const NO_RESULT: &str = "This call ended without a result.";

#[derive(Clone, Debug, Default)]
pub struct Thread {
    messages: Vec<Value>,
    /// A chunk may leave out the id of what it continues.
    last_message_id: Value,
    last_call_id: Value,
}

impl Thread {
    pub fn new(messages: Vec<Value>) -> Self {
        Self { messages, ..Self::default() }
    }

    pub fn messages(&self) -> &[Value] {
        &self.messages
    }

    /// The thread to go on from. Models refuse a history with an unanswered call, so each gets a result.
    pub fn closed(mut self) -> Vec<Value> {
        let calls = self.messages.iter().flat_map(|message| message["toolCalls"].items());
        let is_answered = |id: &Value| self.messages.iter().any(|message| message["toolCallId"] == *id);
        let unanswered: Vec<Value> = calls.map(|call| call["id"].clone()).filter(|id| !is_answered(id)).collect();
        for call_id in unanswered {
            self.answer(&call_id, NO_RESULT);
        }
        self.messages
    }

    /// Gives a call the result that the client has for it.
    pub fn answer(&mut self, call_id: &Value, content: &str) {
        let id = format!("result-{}", trace::text_of(call_id));
        self.add_result(json!({"id": id, "role": "tool", "toolCallId": call_id, "content": content}));
    }

    pub fn push(&mut self, event: &Value) {
        // A subagent's messages are its own, and reach the thread as a tool's result.
        if !event["subagentRunId"].is_null() {
            return;
        }
        match event["type"].as_str().unwrap_or_default() {
            "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK" => self.add_text(event, "assistant"),
            "REASONING_MESSAGE_CONTENT" | "REASONING_MESSAGE_CHUNK" => self.add_text(event, "reasoning"),
            "REASONING_ENCRYPTED_VALUE" => self.add_encrypted(event),
            "TOOL_CALL_START" | "TOOL_CALL_ARGS" | "TOOL_CALL_CHUNK" => self.add_to_call(event),
            "TOOL_CALL_RESULT" => self.add_result(json!({
                "id": event.field(&["messageId", "toolCallId"]), "role": "tool", "toolCallId": event["toolCallId"],
                "content": event["content"],
            })),
            "MESSAGES_SNAPSHOT" if event["messages"].is_array() => {
                self.messages = event["messages"].items().iter().filter(|it| it.is_object()).cloned().collect();
            }
            _ => {}
        }
    }

    /// Where the answer to the user's last message begins. Agents may use an id again in a later run.
    fn reply_start(&self) -> usize {
        self.messages.iter().rposition(|message| message["role"] == "user").map_or(0, |at| at + 1)
    }

    fn message(&mut self, id: &Value, role: &str) -> &mut Value {
        let start = self.reply_start();
        let known = self.messages[start..].iter().rposition(|message| message["id"] == *id && message["role"] == role);
        let at = known.map_or(self.messages.len(), |at| start + at);
        if known.is_none() {
            self.messages.push(json!({"id": id, "role": role}));
        }
        &mut self.messages[at]
    }

    fn call(&mut self, id: &Value) -> Option<&mut Value> {
        let start = self.reply_start();
        let lists =
            self.messages[start..].iter_mut().filter_map(|message| message.get_mut("toolCalls")?.as_array_mut());
        lists.flatten().rfind(|call| call["id"] == *id && call["function"].is_object())
    }

    fn add_text(&mut self, event: &Value, role: &str) {
        if let Some(id) = event["messageId"].present() {
            self.last_message_id = id.clone();
        }
        let id = self.last_message_id.clone();
        append(&mut self.message(&id, role)["content"], &event["delta"]);
    }

    fn add_encrypted(&mut self, event: &Value) {
        let id = &event["entityId"];
        let entity = if event["subtype"] == "tool-call" { self.call(id) } else { Some(self.message(id, "reasoning")) };
        if let Some(entity) = entity {
            entity["encryptedValue"] = event["encryptedValue"].clone();
            if entity["role"] == "reasoning" {
                append(&mut entity["content"], &Value::Null);
            }
        }
    }

    fn add_to_call(&mut self, event: &Value) {
        if let Some(id) = event["toolCallId"].present() {
            self.last_call_id = id.clone();
        }
        let id = self.last_call_id.clone();
        if self.call(&id).is_none() && event["toolCallName"].is_string() {
            let call =
                json!({"id": id, "type": "function", "function": {"name": event["toolCallName"], "arguments": ""}});
            let parent_id = event["parentMessageId"].text().map_or(id.clone(), Value::from);
            match &mut self.message(&parent_id, "assistant")["toolCalls"] {
                Value::Array(calls) => calls.push(call),
                none => *none = json!([call]),
            }
        }
        let Some(call) = self.call(&id) else { return };
        // A confirmed call is streamed again.
        if event["type"] == "TOOL_CALL_START" {
            call["function"]["arguments"] = "".into();
        }
        append(&mut call["function"]["arguments"], &event["delta"]);
    }

    /// A result follows the message that made its call, whatever was said meanwhile.
    fn add_result(&mut self, result: Value) {
        let call_id = &result["toolCallId"];
        let makes_call = |message: &Value| message["toolCalls"].items().iter().any(|call| call["id"] == *call_id);
        let Some(caller) = self.messages.iter().rposition(makes_call) else { return };
        let others = self.messages[caller + 1..].iter().take_while(|message| message["role"] == "tool");
        let at = caller + 1 + others.clone().take_while(|other| other["toolCallId"] != *call_id).count();
        let replaced = usize::from(at < caller + 1 + others.count());
        self.messages.splice(at..at + replaced, [result]);
    }
}

fn append(text: &mut Value, more: &Value) {
    let more = more.as_str().unwrap_or_default();
    match text {
        Value::String(so_far) => so_far.push_str(more),
        other => *other = more.into(),
    }
}
