//! Where Pydantic AI departs from the GenAI conventions.

use trace::{Kind, SpanUpdate, Usage, chat};

use super::{
    super::{logs::Exchange, messages},
    Raw, content, fill,
};
use crate::json::Loose;

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    if raw.scope != "pydantic-ai" {
        return;
    }
    fill(&mut update.cost_usd, || raw.get(&["operation.cost"]).number());
    if raw.name == "running tools" {
        update.folded = Some(true);
    } else if raw.name == "agent run" || raw.get(&["gen_ai.operation.name"]) == "invoke_agent" {
        let history = messages::list(raw.get(&["pydantic_ai.all_messages"]), "user");
        let count = |name| raw.get(&[name]).count();
        let (input_tokens, output_tokens) =
            (count("gen_ai.aggregated_usage.input_tokens"), count("gen_ai.aggregated_usage.output_tokens"));
        fill(&mut update.kind, || Some(Kind::Agent));
        fill(&mut update.agent, || raw.get(&["agent_name"]).text());
        fill(&mut update.model, || raw.get(&["model_name"]).text());
        fill(&mut update.usage, || Usage { input_tokens, output_tokens, ..Usage::default() }.normalized());
        fill(&mut update.input, || chat::last_user_text(&history.into()).map(Into::into));
        fill(&mut update.output, || raw.get(&["final_result"]).present().cloned());
    } else if raw.name == "running tool" || !raw.get(&["tool_arguments"]).is_null() {
        fill(&mut update.kind, || Some(Kind::Tool));
        fill(&mut update.input, || content(raw, &["tool_arguments"]));
        fill(&mut update.output, || content(raw, &["tool_response"]));
    } else if let Some(events) = content(raw, &["events"]) {
        let mut exchange = Exchange::default();
        events.items().iter().for_each(|event| exchange.add(&Raw { attributes: event.clone(), ..Raw::default() }));
        exchange.attach(update);
    }
}
