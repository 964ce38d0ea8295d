//! A fork of a turn whose program is not here: the server goes on from the messages that one model call was sent.

use formats::{rules::unmask::holds_mask, sources::RecordedCall, traffic::system_prompt, wire::is_made_up};
use serde_json::json;
use trace::{
    MASK, SpanDetail, Turn,
    commands::{Fork, ForkOptions},
    message::{Message, Part, Role, ToolCall, ToolSpec},
    shown,
};

use super::{change, replay::original_model};
use crate::{
    agent::{Host, NewTurn, new_id},
    config::Model,
    journal::{
        AgentRecipe, Context, Entry, Forked, Journal, Limits, ModelCall, Outcome, Recipe, Request, StepId,
        ToolCallRecord, TraceRecipe,
    },
    live::View,
    playback::{
        self, SpanTree, result_value,
        told::{Iteration, is_same_call, iterations_in, record, tool_calls_in},
    },
    refusal::Refusal,
};

const NO_MESSAGES: &str =
    "this trace has no model call with its messages at that step, so there is nothing to go on from";
const MORE_ITERATIONS: u32 = 25;
const SECONDS: f64 = 600.0;

pub struct TracePoint {
    turn: Turn,
    model_call: SpanDetail,
    recorded: RecordedCall,
    history: Vec<Message>,
    opening: Message,
    iterations: Vec<Iteration>,
    /// Where the step is a tool call, its position in the last iteration.
    call_index: Option<usize>,
    tool_calls: Vec<ToolCallRecord>,
}

/// The model call that asked for a tool, its reply, and the call's position in that.
fn asked_for<'a>(spans: &'a [SpanDetail], tool: &SpanDetail) -> Option<(&'a SpanDetail, Message, usize)> {
    let SpanDetail { span, payload } = tool;
    let unedited = payload.decision.as_ref().and_then(|decision| decision.original_input.as_ref());
    let mut replies = playback::model_calls(spans, &Journal::default());
    replies.retain(|(detail, _)| detail.span.started_at <= span.started_at);
    let named = replies.iter().rev().flat_map(|(detail, recorded)| {
        let calls = recorded.call.message.calls().enumerate().filter(|(_, call)| call.name == span.name);
        calls.map(move |(index, call)| (*detail, &recorded.call.message, index, call))
    });
    let has_id = |call: &ToolCall| !is_made_up(&call.id) && payload.attributes.values().any(|value| *value == call.id);
    let has_arguments = |call: &ToolCall| call.parsed_arguments().ok().as_ref() == unedited.or(payload.input.as_ref());
    let (detail, reply, index, _) = named.min_by_key(|(.., call)| (!has_id(call), !has_arguments(call)))?;
    Some((detail, reply.clone(), index))
}

/// The reply with its calls as a person edited them, which is how the model then saw it.
fn with_edits(mut reply: Message, spans: &[SpanDetail]) -> Message {
    for part in &mut reply.parts {
        let Part::Call(call) = part else { continue };
        let same_tool = spans.iter().filter(|detail| detail.span.name == call.name);
        let mut decisions = same_tool.filter_map(|detail| detail.payload.decision.as_deref());
        let edit =
            decisions.find(|it| it.original_input.is_some() && it.original_input == call.parsed_arguments().ok());
        if let Some(edited) = edit.and_then(|decision| decision.input.as_ref()) {
            call.arguments = edited.to_string();
        }
    }
    reply
}

impl TracePoint {
    pub async fn load(host: &Host, turn_id: &str, span_id: &str) -> Result<Self, Refusal> {
        let (turn, spans) = host.live.whole(turn_id, View::Shown).await?.ok_or_else(|| Refusal::no_turn(turn_id))?;
        let tree = SpanTree::of(&spans);
        let step = tree.step(span_id).ok_or_else(|| Refusal::no_span(turn_id, span_id))?;
        if !step.span.status.is_finished() {
            return Err(change::unfinished());
        }
        let asked = if step.span.kind.is_tool_call() { asked_for(&spans, step) } else { None };
        let model_call = asked.as_ref().map(|(detail, ..)| *detail).or_else(|| tree.model_call_of(step));
        let model_call = model_call.ok_or_else(|| Refusal::conflict(NO_MESSAGES))?.clone();
        let recorded = RecordedCall::read(&model_call.payload);
        let tool_calls = tool_calls_in(&spans);

        let messages = &recorded.request.messages;
        let start = messages.iter().take_while(|message| message.role == Role::System).count();
        let (history, opening) = match messages.iter().rposition(|message| message.role == Role::User) {
            Some(at) => (messages[start..at].to_vec(), messages[at].clone()),
            None => (Vec::new(), Message { role: Role::User, parts: Vec::new() }),
        };
        let mut point = Self {
            turn,
            model_call,
            history,
            opening,
            iterations: iterations_in(messages),
            call_index: None,
            recorded,
            tool_calls,
        };
        if let Some((_, reply, index)) = asked {
            point.add_reply(with_edits(reply, &spans));
            point.call_index = Some(index);
        }
        Ok(point)
    }

    /// With the results that its calls had.
    fn add_reply(&mut self, reply: Message) {
        let mut made: Vec<&ToolCall> = self.iterations.iter().flat_map(|iteration| iteration.reply.calls()).collect();
        let mut outcomes = Vec::new();
        for call in reply.calls() {
            let made_before = made.iter().filter(|it| it.name == call.name && it.arguments == call.arguments).count();
            let equal = self.tool_calls.iter().filter(|recorded| is_same_call(recorded, call));
            outcomes.push(equal.take(made_before + 1).last().map(|recorded| recorded.outcome.clone()));
            made.push(call);
        }
        self.iterations.push(Iteration { reply, outcomes });
    }

    pub fn options(&self, host: &Host) -> ForkOptions {
        let model = original_model(&self.model_call, &self.recorded, &host.config());
        let advice = if model.is_ok() { "" } else { " Name a model that this server can ask, as PROVIDER:NAME." };
        let mut options = ForkOptions {
            message: Some(self.opening.text()).filter(|_| self.iterations.is_empty()),
            instructions: system_prompt(&self.recorded.request),
            model: model.map(|model| model.to_string()).unwrap_or_default(),
            consequences: format!("{}{advice}", change::NOTHING_RUNS),
            ..ForkOptions::default()
        };
        if let Some((index, last)) = self.call_index.zip(self.iterations.last()) {
            let result = last.outcomes[index].as_ref().map(|outcome| trace::text_of(&outcome.result).into_owned());
            change::offer_result(&mut options, &result_value(&result.unwrap_or_default()));
        }
        options
    }

    pub fn new_turn(mut self, host: &Host, change: Fork) -> Result<NewTurn, Refusal> {
        let text = change::message(&change, &self.opening.text(), !self.iterations.is_empty())?;
        let mut fork =
            Forked { turn_id: self.turn.id.clone(), reused: Default::default(), edited: None, already_ran: Vec::new() };
        if let Some(output) = &change.output {
            let (index, last) = self.call_index.zip(self.iterations.last_mut()).ok_or_else(change::not_a_call)?;
            last.outcomes[index] = Some(Outcome::given(output.clone()));
            fork.edited = Some(iteration_step(self.iterations.len() - 1).tool_call(index));
        }
        let journal = self.journal(&mut fork);
        let agent = self.agent(host, &change)?;
        let mut warnings = Vec::new();
        if holds_mask(&shown::write_request(&self.recorded.request)) {
            warnings.push(format!("The model was sent {MASK} where the original had a secret."));
        }
        if !self.recorded.dropped_settings.is_empty() {
            warnings.push(format!(
                "These settings of the original were not sent: {}.",
                self.recorded.dropped_settings.join(", ")
            ));
        }
        let request = Request {
            agent: agent.name.clone(),
            conversation_id: String::new(),
            user_id: None,
            text,
            images: Vec::new(),
            test_run: None,
            trigger: None,
            step_mode: change.step_mode.unwrap_or(false),
            debug: None,
            fork: Some(fork),
            recipe: Recipe::Trace(Box::new(TraceRecipe {
                agent,
                tools: self.tools(),
                recorded: self.tool_calls,
                opening: self.opening,
            })),
        };
        Ok(NewTurn { journal, warnings, ..request.into() })
    }

    fn journal(&self, fork: &mut Forked) -> Journal {
        let mut journal = Journal::default();
        journal.add(Entry::Before(Context { history: self.history.clone(), isolated: true, ..Context::default() }));
        let model = self.model_call.span.model.as_deref().unwrap_or(&self.model_call.span.name);
        for (at, Iteration { reply, outcomes }) in self.iterations.iter().enumerate() {
            let step = iteration_step(at);
            let mut reply = reply.clone();
            for part in &mut reply.parts {
                if let Part::Call(call) = part
                    && is_made_up(&call.id)
                {
                    call.id = format!("call_{}", &new_id()[..20]);
                }
            }
            fork.reused.insert(step.model_call());
            journal.add(Entry::Model(step.model_call(), ModelCall::of(model, reply.clone())));
            for (index, (call, outcome)) in reply.calls().zip(outcomes).enumerate() {
                if let Some(outcome) = outcome {
                    fork.reused.insert(step.tool_call(index));
                    journal.add(Entry::Tool(step.tool_call(index), record(call, outcome.clone())));
                }
            }
        }
        journal
    }

    fn agent(&self, host: &Host, change: &Fork) -> Result<AgentRecipe, Refusal> {
        let config = host.config();
        let model = match &change.model {
            Some(model) => model.parse::<Model>().map_err(Refusal::invalid)?,
            None => original_model(&self.model_call, &self.recorded, &config).map_err(Refusal::invalid)?,
        };
        config.check_model(&model).map_err(Refusal::invalid)?;
        let iterations = u32::try_from(self.iterations.len()).unwrap_or(u32::MAX).saturating_add(MORE_ITERATIONS);
        let mut settings = self.recorded.request.settings.clone();
        // Anyone can send a trace, and these would go into the request as they are.
        settings.extra.clear();
        Ok(AgentRecipe {
            name: self.model_call.span.agent.clone().unwrap_or_else(|| self.turn.name.clone()),
            description: String::new(),
            model,
            settings,
            instructions: change.instructions.clone().unwrap_or_else(|| system_prompt(&self.recorded.request)),
            tools: Vec::new(),
            reasoning: false,
            state: false,
            writable_scopes: Vec::new(),
            limits: Limits { iterations, seconds: SECONDS, cost_usd: None },
        })
    }

    /// Some senders record no definitions, and then the calls give at least the names.
    fn tools(&self) -> Vec<ToolSpec> {
        let mut tools = self.recorded.request.tools.clone();
        let is_unrecorded = tools.is_empty() && !self.model_call.span.proxied;
        for call in self.tool_calls.iter().filter(|_| is_unrecorded) {
            if tools.iter().all(|tool| tool.name != call.name) {
                let names = call.arguments.as_object().into_iter().flat_map(|arguments| arguments.keys());
                let properties: trace::Object = names.map(|name| (name.clone(), json!({}))).collect();
                let parameters = json!({"type": "object", "properties": properties});
                tools.push(ToolSpec { name: call.name.clone(), description: String::new(), parameters });
            }
        }
        tools
    }
}

fn iteration_step(position: usize) -> StepId {
    StepId::root().child(&format!("i{}", position + 1))
}
