//! A fork of a `command` agent: its program runs again, and the recording answers it up to the step.

use std::sync::Arc;

use formats::{rules::unmask::unmask, sources::RecordedCall, traffic::system_prompt};
use serde_json::Value;
use trace::{
    Kind, MASK, SpanDetail, Time,
    commands::{Fork, ForkOptions},
};

use super::change;
use crate::{
    agent::{Host, NewTurn},
    config::{Config, Model, Runner},
    journal::{Context, Entry, Forked, Journal, Outcome, Request, StepId, ToolCallRecord},
    live::View,
    playback::{
        self, ModelChange, Playback, PlayedReply, PlayedTool, Purpose, Rewrite, SpanTree, attribute, is_wrapped,
    },
    refusal::Refusal,
};

pub struct ProgramPoint {
    turn_id: String,
    /// Only the proxy's.
    spans: Vec<SpanDetail>,
    /// With its masks.
    journal: Journal,
    step: SpanDetail,
    /// What began before this is reused.
    cut: Time,
}

fn text_attribute(detail: &SpanDetail, key: &str) -> Option<String> {
    detail.payload.attributes.get(key)?.as_str().map(Into::into)
}

fn sent_instructions(model_call: &SpanDetail) -> String {
    system_prompt(&RecordedCall::read(&model_call.payload).request)
}

fn own_instructions(model_call: &SpanDetail) -> String {
    text_attribute(model_call, attribute::OWN_INSTRUCTIONS).unwrap_or_else(|| sent_instructions(model_call))
}

fn sent_model(model_call: &SpanDetail) -> String {
    let elsewhere = text_attribute(model_call, "provider_model");
    elsewhere.or_else(|| text_attribute(model_call, attribute::ASKED_MODEL)).unwrap_or_default()
}

impl ProgramPoint {
    pub async fn load(host: &Host, turn_id: &str, span_id: &str) -> Result<Self, Refusal> {
        let (_, mut spans) = host.live.whole(turn_id, View::Shown).await?.ok_or_else(|| Refusal::no_turn(turn_id))?;
        let tree = SpanTree::of(&spans);
        let step = tree.step(span_id).ok_or_else(|| Refusal::no_span(turn_id, span_id))?.clone();
        let ended_at = step.span.ended_at.filter(|_| step.span.status.is_finished()).ok_or_else(change::unfinished)?;
        let cut = match step.span.kind {
            Kind::Tool | Kind::Knowledge => ended_at,
            Kind::Message | Kind::Reasoning => tree.ancestors(&step).next().unwrap_or(&step).span.started_at,
            _ => step.span.started_at,
        };
        spans.retain(|detail| detail.span.proxied);
        Ok(Self {
            turn_id: turn_id.into(),
            spans,
            journal: Journal::load_masked(&host.live, turn_id).await?,
            step,
            cut,
        })
    }

    fn reuses_steps(&self) -> bool {
        playback::model_calls(&self.spans, &self.journal).iter().any(|(detail, _)| detail.span.started_at < self.cut)
    }

    /// The recorded calls, less those that the step lies within, each with whether it comes before the step.
    fn tools(&self, journal: &Journal) -> Vec<(&SpanDetail, PlayedTool)> {
        let tree = SpanTree::of(&self.spans);
        let calls = playback::tool_calls(&self.spans, journal).into_iter();
        let played = calls.filter(|(detail, _)| !tree.is_within(&self.step, detail)).map(|(detail, call)| {
            let is_sibling = self.step.span.kind.is_tool_call() && detail.span.parent_id == self.step.span.parent_id;
            (detail, PlayedTool { call, is_reused: detail.span.started_at < self.cut || is_sibling, is_edited: false })
        });
        played.collect()
    }

    pub fn options(&self) -> ForkOptions {
        let model_call = SpanTree::of(&self.spans).model_call_of(&self.step).cloned().unwrap_or_default();
        let tools = self.tools(&self.journal);
        let reused =
            tools.iter().filter(|(_, tool)| tool.is_reused).map(|(detail, tool)| (*detail, &tool.call.outcome));
        let again = match playback::unwrapped_tools(reused).join(", ") {
            names if names.is_empty() => String::new(),
            names => {
                format!(" These earlier tools really run again, though the model gets their recorded results: {names}.")
            }
        };
        let request = self.journal.request();
        let mut options = ForkOptions {
            message: request.filter(|it| !self.reuses_steps() && it.trigger.is_none()).map(|it| it.text.clone()),
            instructions: sent_instructions(&model_call),
            model: sent_model(&model_call),
            step_mode: request.is_some_and(|request| request.step_mode),
            consequences: format!(
                "The program runs again, with earlier model calls answered from the recording.{again} Later tools will really run: step mode pauses before each."
            ),
            ..ForkOptions::default()
        };
        if self.step.span.kind.is_tool_call() {
            change::offer_result(&mut options, self.step.payload.output.as_ref().unwrap_or(&"".into()));
        }
        options
    }

    pub async fn new_turn(self, host: &Host, change: Fork) -> Result<NewTurn, Refusal> {
        let real = Journal::load(&host.live, &self.turn_id).await?;
        let (Some(original), Some(before)) = (real.request(), real.before()) else {
            return Err(Refusal::conflict(
                "this turn has no record of its message, so its program cannot be run again",
            ));
        };
        let config = host.config();
        if !matches!(config.entry(Some(&original.agent)).map(|entry| &entry.runner), Ok(Runner::Program(_))) {
            let agent = trace::shorten(&original.agent, 80);
            return Err(Refusal::Conflict(format!(
                "the configuration has no `command` agent named `{agent}` to run again"
            )));
        }
        let text = change::message(&change, &original.text, self.reuses_steps())?;
        let mut warnings = Vec::new();
        if text.contains(MASK) {
            warnings.push(format!("The program was sent {MASK} where the original's message had a secret."));
        }
        let fork =
            Forked { turn_id: self.turn_id.clone(), reused: Default::default(), edited: None, already_ran: Vec::new() };
        let step_mode = change.step_mode.unwrap_or(original.step_mode);
        let request =
            Request { text, step_mode, fork: Some(fork), recipe: crate::journal::Recipe::Program, ..original.clone() };
        let mut journal = Journal::default();
        journal.add(Entry::Before(Context { isolated: true, turn_starts: Vec::new(), ..before.clone() }));
        let playback = self.playback(&real, &change, &config)?;
        Ok(NewTurn { journal, playback: Some(Arc::new(playback)), warnings, ..request.into() })
    }

    fn playback(&self, real: &Journal, change: &Fork, config: &Config) -> Result<Playback, Refusal> {
        let tree = SpanTree::of(&self.spans);
        let mut purpose = Purpose::Fork;
        let mut replies = Vec::new();
        for (detail, recorded) in playback::model_calls(&self.spans, real) {
            // Only a call that this server saw has an entry that is not marked as imported.
            if real.model_call(&StepId::of_span(&detail.span.id)).is_none_or(|call| call.is_imported) {
                purpose = Purpose::ImportedFork;
            }
            let may_be_skipped = tree.ancestors(detail).any(|it| is_wrapped(it) && !tree.is_within(&self.step, it));
            replies.push(PlayedReply { recorded, is_reused: detail.span.started_at < self.cut, may_be_skipped });
        }
        let mut tools = self.tools(real);
        if let Some(output) = &change.output {
            let at = tools.partition_point(|(detail, _)| detail.span.order() < self.step.span.order());
            let recorded = tools.get(at).filter(|(detail, _)| detail.span.id == self.step.span.id);
            let edited = self.edited_tool(recorded.map(|(_, tool)| &tool.call), output)?;
            tools.splice(at..at + usize::from(recorded.is_some()), [(&self.step, edited)]);
        }
        let tools = tools.into_iter().map(|(_, tool)| tool).collect();
        Ok(Playback::new(purpose, replies, tools, self.rewrite(change, config)?))
    }

    /// A call that never had a result can still be given one.
    fn edited_tool(&self, recorded: Option<&ToolCallRecord>, output: &Value) -> Result<PlayedTool, Refusal> {
        let SpanDetail { span, payload } = &self.step;
        if !span.kind.is_tool_call() || !span.proxied {
            return Err(change::not_a_call());
        }
        let arguments = payload.input.clone().unwrap_or_default();
        let unanswered = ToolCallRecord { name: span.name.clone(), arguments, outcome: Outcome::default() };
        let call = recorded.cloned().unwrap_or(unanswered);
        let shown = payload.output.as_ref().unwrap_or(&Value::Null);
        let result = unmask(output, shown, &call.outcome.result).map_err(Refusal::invalid)?;
        // A call that the program never saw is kept from it again.
        let is_given = call.outcome.rejected || call.outcome.is_given;
        let outcome =
            Outcome { is_given, edited_arguments: call.outcome.edited_arguments.clone(), ..Outcome::of(result) };
        Ok(PlayedTool { call: ToolCallRecord { outcome, ..call }, is_reused: true, is_edited: true })
    }

    /// A fork of a fork keeps what that one had rewritten by this step.
    fn rewrite(&self, change: &Fork, config: &Config) -> Result<Rewrite, Refusal> {
        let tree = SpanTree::of(&self.spans);
        let Some(model_call) = tree.model_call_of(&self.step) else {
            return match change.model {
                Some(_) => Err(Refusal::invalid("this turn made no model call, so there is no `model` to change")),
                None => Ok(Rewrite { instructions: change.instructions.clone(), ..Rewrite::default() }),
            };
        };
        let own_prompt = own_instructions(model_call);
        let inherited = Some(sent_instructions(model_call)).filter(|sent| *sent != own_prompt && !sent.contains(MASK));
        let others = self.spans.iter().filter(|detail| detail.span.kind == Kind::Llm).map(own_instructions);
        let own_model = text_attribute(model_call, attribute::OWN_MODEL);
        let model = change.model.clone().or(own_model.as_ref().map(|_| sent_model(model_call)));
        let from = own_model.or_else(|| text_attribute(model_call, attribute::ASKED_MODEL)).unwrap_or_default();
        let provider = text_attribute(model_call, "gen_ai.provider.name").unwrap_or_default();
        Ok(Rewrite {
            instructions: change.instructions.clone().or(inherited),
            other_prompts: others.filter(|prompt| *prompt != own_prompt).collect(),
            own_prompt,
            is_within_tool: tree.is_within_tool(model_call),
            model: model.map(|name| model_change(from, name.trim(), provider, config)).transpose()?,
        })
    }
}

/// A name with no provider is one that the program's own upstream serves. It may have a colon, as Ollama's do.
fn model_change(from: String, name: &str, own_provider: String, config: &Config) -> Result<ModelChange, Refusal> {
    if name.is_empty() {
        return Err(Refusal::invalid("`model` is empty; write a model's name, or PROVIDER:NAME"));
    }
    let named = name.parse::<Model>().ok().filter(|model| config.check_model(model).is_ok());
    let to = named.unwrap_or_else(|| Model::Served { provider: own_provider.clone(), name: name.into() });
    let provider = to.provider().filter(|&it| it != own_provider).and_then(|it| config.provider(it).ok()).cloned();
    Ok(ModelChange { from, to, provider })
}
