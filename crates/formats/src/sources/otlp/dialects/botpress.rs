//! The Botpress ADK, whose spans are told apart by name.

use trace::{Kind, SpanUpdate, Status, Usage};

use super::{Raw, content, json_content};
use crate::json::Loose;

const PLUMBING: [&str; 12] = [
    "request.incoming",
    "botpress.client",
    "http.client",
    "interruption.check",
    "chat.fetchTranscript",
    "chat.compactTranscript",
    "chat.saveTranscript",
    "state.load",
    "state.loadAll",
    "state.saveAllDirty",
    "autonomous.execution",
    "tags.",
];
const FAILED_ITERATIONS: [&str; 5] =
    ["generation_error", "execution_error", "invalid_code_error", "exit_error", "aborted"];

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    let is_distinct = ["autonomous.", "cognitive.", "handler.conversation", "handler.trigger"]
        .iter()
        .any(|p| raw.name.starts_with(p));
    if raw.scope != "adk" && !is_distinct && raw.get(&["botId", "adk.tier"]).is_null() {
        return;
    }
    let text = |name: &str| raw.get(&[name]).text();
    (update.conversation_id, update.user_id) = (text("conversationId"), text("userId"));
    match raw.name.as_str() {
        "handler.conversation" => {
            let payload = content(raw, &["message.payload"]);
            update.input = payload.as_ref().and_then(|payload| payload["text"].text()).map(Into::into).or(payload);
            (update.kind, update.root, update.note) = (Some(Kind::Handler), Some(true), text("integration"));
        }
        "handler.trigger" | "handler.event" => {
            (update.kind, update.root) = (Some(Kind::Trigger), Some(true));
            (update.name, update.note, update.input) =
                (text("trigger.name"), text("event.type"), content(raw, &["event.payload"]));
        }
        "handler.workflow" => {
            (update.kind, update.root, update.name) = (Some(Kind::Handler), Some(true), text("workflow.name"))
        }
        "handler.workflow.step" => {
            (update.name, update.output) = (text("workflow.step"), content(raw, &["workflow.step.output"]))
        }
        "handler.action" => {
            (update.kind, update.name, update.input) =
                (Some(Kind::Handler), text("action.name"), content(raw, &["action.input"]));
        }
        "autonomous.iteration" => {
            let status = text("autonomous.status").unwrap_or_default();
            update.kind = Some(Kind::Iteration);
            update.status = FAILED_ITERATIONS.contains(&status.as_str()).then_some(Status::Error);
            update.exit_reason = (status == "thinking_requested").then(|| "continued".into());
            (update.input, update.output) =
                (text("autonomous.code").map(Into::into), content(raw, &["autonomous.exit.value"]));
        }
        "cognitive.request" => {
            let (count, usd) = (|name| raw.get(&[name]).count(), |name| raw.get(&[name]).number());
            (update.kind, update.model) = (Some(Kind::Llm), text("ai.model"));
            update.usage = Some(Usage {
                input_tokens: count("ai.input_tokens"),
                output_tokens: count("ai.output_tokens"),
                ..Usage::default()
            });
            (update.cost_usd, update.input_cost_usd, update.output_cost_usd) =
                (usd("ai.cost"), usd("ai.cost_input"), usd("ai.cost_output"));
        }
        "autonomous.tool" => {
            let failed = text("autonomous.tool.status").is_some_and(|status| status == "error");
            (update.kind, update.name) = (Some(Kind::Tool), text("autonomous.tool.name"));
            update.input = json_content(raw, &["autonomous.tool.input"]);
            update.output = json_content(raw, &["autonomous.tool.output"]);
            (update.status, update.error) =
                (failed.then_some(Status::Error), text("autonomous.tool.error").filter(|_| failed));
        }
        "chat.sendMessage" => {
            (update.kind, update.note) = (Some(Kind::Message), text("message.type").filter(|kind| kind != "text"));
            update.output = text("message.preview").map(Into::into);
        }
        "state.save" => {
            (update.kind, update.name) = (Some(Kind::State), text("type"));
            (update.input, update.output) = (content(raw, &["state.previous_value"]), content(raw, &["state.value"]));
            update.folded = Some(raw.get(&["state.changed_keys"]).items().is_empty());
        }
        name => update.folded = PLUMBING.iter().any(|plumbing| name.starts_with(plumbing)).then_some(true),
    }
}
