//! Merging one update into one span.
//!
//! Invariant: order and repeats do not matter. Where updates disagree, a given time beats a defaulted one, the
//! update that ends the span beats one that does not, and otherwise the later arrival wins.

use serde::{Deserialize, Serialize};

use crate::{Kind, Payload, Preview, Span, SpanUpdate, Status, Time, Usage, chat, shorten};

/// Cards show these kinds in full, so their previews are long enough to hold most values whole.
const LONG_PREVIEW: usize = 4_000;
const REPLY_PREVIEW: usize = 1_000;
const SHORT_PREVIEW: usize = 300;
const LONGEST_NAME: usize = 300;

/// What merging must remember about a span beyond its values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Marks(u64);

impl Marks {
    const START_GIVEN: u64 = 1;
    const COST_GIVEN: u64 = 1 << 1;
    /// Bit `FIRST_FIELD + n` says that field `n` was set by an update that ended the span.
    const FIRST_FIELD: u32 = 8;

    fn has(self, mark: u64) -> bool {
        self.0 & mark != 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    pub input_usd: f64,
    pub output_usd: f64,
}

/// Gives the cost of a model's usage, if its price is known.
pub type Pricer<'a> = &'a (dyn Fn(&str, &Usage) -> Option<Cost> + Sync);

struct Fields<'a> {
    marks: &'a mut Marks,
    ends: bool,
    payload_changed: bool,
}

impl Fields<'_> {
    /// The given value, unless the span's ending has already settled this field. Field numbers are stored.
    fn admit<T>(&mut self, field: u32, given: Option<T>) -> Option<T> {
        let settled = 1 << (Marks::FIRST_FIELD + field);
        let given = given.filter(|_| self.ends || !self.marks.has(settled))?;
        self.marks.0 |= if self.ends { settled } else { 0 };
        Some(given)
    }

    fn set<T>(&mut self, field: u32, slot: &mut T, given: Option<T>) {
        if let Some(value) = self.admit(field, given) {
            *slot = value;
        }
    }

    fn set_some<T>(&mut self, field: u32, slot: &mut Option<T>, given: Option<T>) {
        self.set(field, slot, given.map(Some));
    }

    fn set_heavy<T: PartialEq>(&mut self, field: u32, slot: &mut T, given: Option<T>) {
        if let Some(value) = self.admit(field, given).filter(|value| value != slot) {
            *slot = value;
            self.payload_changed = true;
        }
    }
}

pub(super) fn new_span(update: &SpanUpdate, arrival: Time) -> Span {
    Span { turn_id: update.turn_id.clone(), id: update.id.clone(), started_at: arrival, ..Span::default() }
}

/// Returns whether the payload changed.
pub(super) fn merge(
    span: &mut Span,
    marks: &mut Marks,
    payload: &mut Payload,
    update: SpanUpdate,
    arrival: Time,
    pricer: Pricer<'_>,
) -> bool {
    let (was_finished, ending) = (span.status.is_finished(), update.ending());
    let mut fields = Fields { marks, ends: ending.is_some(), payload_changed: false };
    let name =
        |text: Option<String>| text.filter(|t| !t.is_empty()).map(|t| shorten(&t, LONGEST_NAME).replace('\0', " "));
    let amount = |number: Option<f64>| number.filter(|n| (0.0..1e12).contains(n));

    fields.set(0, &mut span.status, ending.or(update.status));
    fields.set_some(1, &mut span.parent_id, update.parent_id.filter(|id| !id.is_empty() && *id != update.id));
    fields.set(2, &mut span.kind, update.kind);
    fields.set(3, &mut span.name, name(update.name));
    fields.set_some(4, &mut span.agent, name(update.agent));
    fields.set_some(5, &mut span.model, name(update.model));
    fields.set_some(6, &mut span.usage, update.usage.and_then(Usage::normalized));
    fields.set_some(7, &mut span.credits, amount(update.credits));
    fields.set_some(8, &mut span.api_calls, update.api_calls);
    fields.set_some(9, &mut span.ttft_ms, amount(update.ttft_ms));
    fields.set_some(10, &mut span.exit_reason, name(update.exit_reason));
    fields.set_some(11, &mut span.note, name(update.note));
    fields.set(12, &mut span.simulated, update.simulated);
    fields.set(13, &mut span.folded, update.folded);
    fields.set(14, &mut span.root, update.root);
    fields.set(15, &mut span.reused, update.reused);
    fields.set_some(26, &mut span.role, update.role);
    fields.set_some(27, &mut span.pause, update.pause);
    fields.set_heavy(16, &mut payload.input, update.input.map(Some));
    fields.set_heavy(17, &mut payload.output, update.output.map(Some));
    fields.set_heavy(18, &mut payload.error, update.error.map(Some));
    fields.set_heavy(19, &mut payload.thought, update.thought.map(Some));
    fields.set_heavy(20, &mut payload.task, update.task.map(Some));
    fields.set_heavy(21, &mut payload.images, update.images);
    fields.set_heavy(22, &mut payload.decision, update.decision.map(Some));

    if let Some(attributes) = update.attributes {
        let overrides = fields.admit(23, Some(())).is_some();
        let adds_messages = attributes.keys().any(|key| key.starts_with(chat::LOGGED_MESSAGE));
        if payload.attributes.is_empty() {
            fields.payload_changed |= !attributes.is_empty();
            payload.attributes = attributes;
        } else {
            for (key, value) in attributes {
                if payload.attributes.get(&key).is_none_or(|old| overrides && *old != value) {
                    payload.attributes.insert(key, value);
                    fields.payload_changed = true;
                }
            }
        }
        if adds_messages {
            let mut logged: Vec<_> =
                payload.attributes.iter().filter(|(key, _)| key.starts_with(chat::LOGGED_MESSAGE)).collect();
            logged.sort_by_key(|(key, _)| *key);
            let messages: Vec<_> = logged.into_iter().map(|(_, message)| message).collect();
            fields.set_heavy(16, &mut payload.input, Some(Some(serde_json::json!({"messages": messages}))));
        }
    }

    if let Some(start) = fields.admit(24, update.started_at.filter(|t| t.is_plausible())) {
        span.started_at = start;
        fields.marks.0 |= Marks::START_GIVEN;
    }
    if let Some(end) = update.ended_at.filter(|t| ending.is_some() && t.is_plausible()) {
        span.ended_at = Some(end);
    } else if ending.is_some() && !was_finished {
        span.ended_at = Some(arrival);
    }
    if !fields.marks.has(Marks::START_GIVEN) {
        span.started_at = span.started_at.min(span.ended_at.unwrap_or(span.started_at));
    }

    if let Some(cost) = fields.admit(25, amount(update.cost_usd)) {
        span.cost_usd = Some(cost);
        (span.input_cost_usd, span.output_cost_usd) = (amount(update.input_cost_usd), amount(update.output_cost_usd));
        fields.marks.0 |= Marks::COST_GIVEN;
    } else if !fields.marks.has(Marks::COST_GIVEN) {
        let cost = span.model.as_ref().zip(span.usage.as_ref()).and_then(|(model, usage)| pricer(model, usage));
        span.cost_usd = cost.map(|c| c.input_usd + c.output_usd);
        (span.input_cost_usd, span.output_cost_usd) = (cost.map(|c| c.input_usd), cost.map(|c| c.output_usd));
    }

    // Senders of a decision's outcome may still repeat the pause that it ended.
    if span.status == Status::Paused && payload.decision.is_some() {
        span.status = Status::Running;
    }
    refresh_previews(span, payload);
    fields.payload_changed
}

fn refresh_previews(span: &mut Span, payload: &Payload) {
    let (input, output) = (payload.input.as_ref(), payload.output.as_ref());
    if span.kind == Kind::Llm {
        let preview = |text: String, chars| Preview::of_text(&text, chars);
        span.input_preview = input.and_then(chat::last_user_text).map(|text| preview(text, SHORT_PREVIEW));
        span.output_preview = output.and_then(chat::reply_text).map(|text| preview(text, REPLY_PREVIEW));
    } else {
        let shown_whole =
            matches!(span.kind, Kind::Message | Kind::State | Kind::Plan | Kind::Reasoning | Kind::Knowledge);
        let is_exchange = span.may_be_root() && span.kind != Kind::Tool;
        let chars = if shown_whole || is_exchange { LONG_PREVIEW } else { SHORT_PREVIEW };
        span.input_preview = input.map(|value| Preview::of(value, chars));
        span.output_preview = output.map(|value| Preview::of(value, chars));
    }
    let short = |text: Option<&str>| text.filter(|text| !text.is_empty()).map(|text| shorten(text, SHORT_PREVIEW));
    span.error_preview =
        short(payload.error.as_deref().map(|error| crate::stack_trace::exception(error).unwrap_or(error)));
    span.thought_preview = short(payload.thought.as_deref());
    span.task_preview = short(payload.task.as_deref());
    span.image_count = payload.images.len();
}
