//! Sends one recorded model call again, perhaps changed. Nothing is stored and no tool runs.

use std::time::Instant;

use serde_json::{Value, json};
use trace::{
    Kind, SpanDetail, chat,
    commands::{ModelAnswer, Replay, Replayed},
};

use super::{
    Agents, Refusal,
    model_step::ModelRecord,
    models::{Call, Reply},
};
use crate::config::Model;

impl Agents {
    pub async fn replay(&self, turn_id: &str, span_id: &str, change: Replay) -> Result<Replayed, Refusal> {
        let SpanDetail { span, payload } =
            self.live.span(turn_id, span_id).await?.ok_or_else(|| Refusal::no_span(turn_id, span_id))?;
        if span.kind != Kind::Llm {
            return Err(Refusal::Invalid("only a model call can be replayed".into()));
        }
        let input = payload.input.clone().unwrap_or_default();
        let as_message = |message: &Value| {
            if message.is_object() { message.clone() } else { chat::Message::read(message, "user").into_json() }
        };
        let messages: Vec<Value> =
            change.messages.as_deref().unwrap_or(chat::listed(&input)).iter().map(as_message).collect();
        if messages.is_empty() {
            return Err(Refusal::Invalid("the source did not record this call's messages; give `messages`".into()));
        }
        let model = change.model.or_else(|| chat::provider_model(&span, &payload));
        let model =
            model.ok_or_else(|| Refusal::Invalid("the source did not record the model; give `model`".into()))?;
        let model: Model = model.parse().map_err(Refusal::Invalid)?;
        let tools: Vec<Value> = input["tools"].as_array().into_iter().flatten().filter_map(function).collect();

        let (started, mut reply) = (Instant::now(), Reply::default());
        let whole = async {
            let mut call = Call::open(self, &model, &messages, &tools).await?;
            while call.advance(&mut reply).await? {}
            Ok(())
        };
        let redactor = &self.live.rules().redactor;
        whole.await.map_err(|failure: super::models::Failure| {
            Refusal::Upstream(redactor.text(&failure.message).into_owned())
        })?;
        let record = ModelRecord::of(reply, &model, &self.live);
        let mut output = record.output();
        redactor.value(&mut output);
        let duration_ms = Some(started.elapsed().as_secs_f64() * 1e3);
        Ok(Replayed {
            original: ModelAnswer {
                duration_ms: span.duration_ms(),
                model: span.model,
                output: payload.output,
                usage: span.usage,
                cost_usd: span.cost_usd,
            },
            replay: ModelAnswer {
                model: Some(record.model),
                output: Some(output),
                usage: record.usage,
                cost_usd: record.cost_usd,
                duration_ms,
            },
        })
    }
}

/// Each framework records a tool's definition in its own shape.
fn function(tool: &Value) -> Option<Value> {
    let tool = tool.get("function").unwrap_or(tool);
    let parameters =
        ["parameters", "input_schema", "inputSchema", "parameters_json_schema"].iter().find_map(|key| tool.get(key));
    let parameters = parameters.cloned().unwrap_or_else(|| json!({"type": "object", "properties": {}}));
    let description = tool["description"].as_str().unwrap_or_default();
    Some(
        json!({"type": "function", "function": {"name": tool.get("name")?, "description": description, "parameters": parameters}}),
    )
}
