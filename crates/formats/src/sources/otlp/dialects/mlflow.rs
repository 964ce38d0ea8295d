//! MLflow, which writes every attribute as JSON, strings too.

use trace::{Kind, SpanUpdate};

use super::{
    super::{contents, usage},
    Raw, fill, json_content, take_type,
};
use crate::json::Loose;

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    let text = |names: &[&str]| json_content(raw, names)?.text();
    let Some(name) = text(&["mlflow.spanType"]) else { return };
    take_type(raw, update, &name);
    fill(&mut update.folded, || (name == "PARSER").then_some(true));
    fill(&mut update.conversation_id, || text(&["mlflow.trace.session", "session.id"]));
    fill(&mut update.user_id, || text(&["mlflow.trace.user", "user.id"]));
    fill(&mut update.model, || text(&["mlflow.llm.model"]));
    fill(&mut update.usage, || usage::read(&json_content(raw, &["mlflow.chat.tokenUsage"])?, update.model.as_deref()));
    fill(&mut update.cost_usd, || json_content(raw, &["mlflow.llm.cost"])?["total_cost"].number());
    let side = |name: &str| json_content(raw, &[name]).filter(|value| *value != "null");
    contents::fill(update, || side("mlflow.spanInputs"), || side("mlflow.spanOutputs"));
    if update.kind == Some(Kind::Llm)
        && let Some(request) = update.input.as_mut().and_then(|input| input.as_object_mut())
        && let Some(tools) = json_content(raw, &["mlflow.chat.tools"])
    {
        request.entry("tools").or_insert(tools);
    }
}
