//! Merging one update into one span.
//!
//! Invariant: order and repeats do not matter. Where updates disagree, a given time beats a defaulted one, the
//! update that ends the span beats one that does not, and otherwise the later arrival wins. There are two exceptions:
//! only a decision changes a paused call's name and arguments, and the proxy, which sends in order, can reopen a span.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    Kind, Object, Payload, Preview, Span, SpanUpdate, Status, Time, Usage, chat,
    gist::Gist,
    marks::{Field, Marks},
    shorten, stack_trace,
};

/// Cards show these kinds in full, so their previews are long enough to hold most values whole.
const LONG_PREVIEW: usize = 4_000;
const REPLY_PREVIEW: usize = 1_000;
const SHORT_PREVIEW: usize = 300;
const LONGEST_NAME: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    pub input_usd: f64,
    pub output_usd: f64,
}

impl Cost {
    pub fn total_usd(self) -> f64 {
        self.input_usd + self.output_usd
    }
}

/// Gives the cost of a model's usage at that time, if its price is known.
pub type Pricer<'a> = &'a (dyn Fn(&str, &Usage, Time) -> Option<Cost> + Sync);

/// What an update did to a span's payload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum PayloadChange {
    #[default]
    None,
    Added,
    /// Some of the text that it had is gone.
    Replaced,
}

struct Merger<'a> {
    marks: &'a mut Marks,
    ends_span: bool,
    change: PayloadChange,
}

impl Merger<'_> {
    /// The given value, unless the span's ending has already settled this field.
    fn admit<T>(&mut self, field: Field, given: Option<T>) -> Option<T> {
        let given = given?;
        if self.ends_span {
            self.marks.add(Marks::settled(field));
        } else if self.marks.has(Marks::settled(field)) {
            return None;
        }
        Some(given)
    }

    fn set<T>(&mut self, field: Field, slot: &mut T, given: Option<T>) {
        if let Some(value) = self.admit(field, given) {
            *slot = value;
        }
    }

    fn set_some<T>(&mut self, field: Field, slot: &mut Option<T>, given: Option<T>) {
        self.set(field, slot, given.map(Some));
    }

    fn set_text<T: PartialEq>(&mut self, field: Field, slot: &mut Option<T>, given: Option<T>) {
        let Some(value) = self.admit(field, given) else { return };
        match slot {
            Some(old) if *old == value => return,
            Some(_) => self.note(PayloadChange::Replaced),
            None => self.note(PayloadChange::Added),
        }
        *slot = Some(value);
    }

    fn set_unsearched<T: PartialEq>(&mut self, field: Field, slot: &mut T, given: Option<T>) {
        if let Some(value) = self.admit(field, given).filter(|value| value != slot) {
            *slot = value;
            self.note(PayloadChange::Added);
        }
    }

    fn note(&mut self, change: PayloadChange) {
        self.change = self.change.max(change);
    }

    fn add_attributes(&mut self, attributes: &mut Object, given: Option<Object>) {
        let Some(given) = given else { return };
        let overrides = self.admit(Field::Attributes, Some(())).is_some();
        if attributes.is_empty() && !given.is_empty() {
            *attributes = given;
            return self.note(PayloadChange::Added);
        }
        for (key, value) in given {
            if attributes.get(&key).is_none_or(|old| overrides && *old != value) {
                attributes.insert(key, value);
                self.note(PayloadChange::Added);
            }
        }
    }

    fn add_message_pieces(&mut self, payload: &mut Payload, given: BTreeMap<String, Value>) {
        if given.is_empty() {
            return;
        }
        payload.message_pieces.extend(given);
        let messages: Vec<&Value> = payload.message_pieces.values().collect();
        let input = json!({"messages": messages});
        self.set_text(Field::Input, &mut payload.input, Some(input));
    }
}

pub(crate) fn new_span(update: &SpanUpdate, arrival: Time) -> Span {
    Span { turn_id: update.turn_id.clone(), id: update.id.clone(), started_at: arrival, ..Span::default() }
}

fn name(text: Option<String>) -> Option<String> {
    let text = text.filter(|text| !text.is_empty())?;
    Some(shorten(&text, LONGEST_NAME).replace('\0', " "))
}

fn amount(number: Option<f64>) -> Option<f64> {
    number.filter(|number| (0.0..1e12).contains(number))
}

pub(crate) fn merge(
    span: &mut Span,
    marks: &mut Marks,
    payload: &mut Payload,
    mut update: SpanUpdate,
    arrival: Time,
    pricer: Pricer<'_>,
) -> PayloadChange {
    let change = if update.reopens && span.proxied { reopen(span, marks, payload) } else { PayloadChange::None };
    let was_finished = span.status.is_finished();
    let ending = update.ending();
    marks.add(Marks::SECOND_FORMAT);
    let mut merger = Merger { marks, ends_span: ending.is_some(), change };

    // The person must decide on what the waiting program holds.
    let is_undecided = span.pause.as_ref().is_some_and(|pause| pause.answerable) && payload.decision.is_none();
    if is_undecided && update.decision.is_none() && ending.is_none() && payload.input.is_some() {
        update.input = None;
        update.name = None;
    }

    let parent_id = update.parent_id.filter(|id| !id.is_empty() && *id != update.id);
    merger.set(Field::Status, &mut span.status, ending.or(update.status));
    merger.set_some(Field::ParentId, &mut span.parent_id, parent_id);
    merger.set(Field::Kind, &mut span.kind, update.kind);
    merger.set(Field::Name, &mut span.name, name(update.name));
    merger.set_some(Field::Agent, &mut span.agent, name(update.agent));
    merger.set_some(Field::Model, &mut span.model, name(update.model));
    merger.set_some(Field::Usage, &mut span.usage, update.usage.and_then(Usage::normalized));
    merger.set_some(Field::Credits, &mut span.credits, amount(update.credits));
    merger.set_some(Field::ApiCalls, &mut span.api_calls, update.api_calls);
    merger.set_some(Field::Ttft, &mut span.ttft_ms, amount(update.ttft_ms));
    merger.set_some(Field::ExitReason, &mut span.exit_reason, name(update.exit_reason));
    merger.set_some(Field::Note, &mut span.note, name(update.note));
    merger.set(Field::Simulated, &mut span.simulated, update.simulated);
    merger.set(Field::Folded, &mut span.folded, update.folded);
    merger.set(Field::Root, &mut span.root, update.root);
    merger.set(Field::Reused, &mut span.reused, update.reused);
    merger.set(Field::Proxied, &mut span.proxied, update.proxied);
    merger.set_some(Field::Role, &mut span.role, update.role);
    merger.set_some(Field::Pause, &mut span.pause, update.pause);

    merger.set_text(Field::Input, &mut payload.input, update.input);
    merger.set_text(Field::Output, &mut payload.output, update.output);
    merger.set_text(Field::Error, &mut payload.error, update.error);
    merger.set_text(Field::Thought, &mut payload.thought, update.thought);
    merger.set_text(Field::Task, &mut payload.task, update.task);
    merger.set_unsearched(Field::Images, &mut payload.images, update.images);
    merger.set_unsearched(Field::Decision, &mut payload.decision, update.decision.map(Some));
    merger.add_attributes(&mut payload.attributes, update.attributes);
    merger.add_message_pieces(payload, update.message_pieces);

    if let Some(start) = merger.admit(Field::StartedAt, update.started_at.filter(|time| time.is_plausible())) {
        span.started_at = start;
        merger.marks.add(Marks::START_GIVEN);
    }
    if ending.is_some() {
        match update.ended_at.filter(|time| time.is_plausible()) {
            Some(end) => span.ended_at = Some(end),
            None if !was_finished => span.ended_at = Some(arrival),
            None => {}
        }
    }
    if let Some(end) = span.ended_at.filter(|_| !merger.marks.has(Marks::START_GIVEN)) {
        span.started_at = span.started_at.min(end);
    }

    if let Some(cost) = merger.admit(Field::Cost, amount(update.cost_usd)) {
        span.cost_usd = Some(cost);
        span.input_cost_usd = amount(update.input_cost_usd);
        span.output_cost_usd = amount(update.output_cost_usd);
        merger.marks.add(Marks::COST_GIVEN);
    } else if !merger.marks.has(Marks::COST_GIVEN) {
        price(span, pricer);
    }

    span.remote_parent = update.remote_parent.unwrap_or(span.remote_parent);
    span.inferred |= update.inferred == Some(true);
    span.call_id = name(update.call_id).or(span.call_id.take());
    span.repeats = update.repeats.or(span.repeats.take());
    if span.repeats.is_some() {
        stand_back(span);
    }
    settle_pause(span, payload);
    merger.change
}

/// Brings what the span says of its payload up to date.
pub(crate) fn summarize(span: &mut Span, payload: &Payload) {
    refresh_previews(span, payload);
    span.gist = gist_of(span, payload);
}

/// Whether the update changes neither the payload nor anything that [`summarize`] or a pause goes by.
pub(crate) fn leaves_payload((span, marks): (&Span, Marks), update: &SpanUpdate) -> bool {
    let has_values =
        update.input.is_some() || update.output.is_some() || update.attributes.is_some() || update.images.is_some();
    let has_texts = [&update.error, &update.thought, &update.task, &update.note, &update.exit_reason]
        .iter()
        .any(|text| text.is_some());
    let is_about_pause = span.pause.is_some()
        || span.waited_ms.is_some()
        || update.pause.is_some()
        || update.decision.is_some()
        || update.status == Some(Status::Paused);
    let changes_role = update.kind.is_some_and(|kind| kind != span.kind)
        || update.parent_id.is_some() && (span.parent_id.is_none() || span.remote_parent)
        || update.root.is_some()
        || update.remote_parent.is_some()
        || update.repeats.is_some()
        || update.reopens;
    !has_values
        && !has_texts
        && !is_about_pause
        && !changes_role
        && update.message_pieces.is_empty()
        && !marks.is_first_format()
}

fn reopen(span: &mut Span, marks: &mut Marks, payload: &mut Payload) -> PayloadChange {
    if !span.status.is_finished() {
        return PayloadChange::None;
    }
    marks.unsettle();
    span.status = Status::Running;
    span.ended_at = None;
    payload.output = None;
    payload.error = None;
    PayloadChange::Replaced
}

/// A span that repeats another keeps its place and its payload, and claims nothing.
fn stand_back(span: &mut Span) {
    span.kind = Kind::Other;
    span.folded = true;
    span.usage = None;
    span.cost_usd = None;
    span.input_cost_usd = None;
    span.output_cost_usd = None;
}

fn price(span: &mut Span, pricer: Pricer<'_>) {
    let billed = span.model.as_ref().zip(span.usage.as_ref());
    let cost = billed.and_then(|(model, usage)| pricer(model, usage, span.started_at));
    span.cost_usd = cost.map(Cost::total_usd);
    span.input_cost_usd = cost.map(|cost| cost.input_usd);
    span.output_cost_usd = cost.map(|cost| cost.output_usd);
}

fn settle_pause(span: &mut Span, payload: &Payload) {
    if let Some(decision) = &payload.decision {
        span.waited_ms = Some(decision.at.ms_since(span.started_at).max(0.0));
        // Senders of a decision's outcome may still repeat the pause that it ended.
        if span.status == Status::Paused {
            span.status = Status::Running;
        }
    }
    if span.status.is_finished() || payload.decision.is_some() {
        span.pause = None;
    } else if span.status == Status::Paused {
        span.pause.get_or_insert_default();
    }
}

pub(crate) fn gist_of(span: &Span, payload: &Payload) -> Gist {
    match span.kind {
        Kind::Llm => {
            let gist = Gist::of_model_call(payload, [span.note.as_deref(), span.exit_reason.as_deref()]);
            Gist { had_prompt: span.gist.had_prompt && gist.prompt.is_none(), ..gist }
        }
        Kind::Tool | Kind::Knowledge => {
            Gist::of_tool_call(payload, span.input_preview.as_ref().is_some_and(Preview::is_cut))
        }
        _ => Gist::default(),
    }
}

fn refresh_previews(span: &mut Span, payload: &Payload) {
    let input = payload.input.as_ref();
    let output = payload.output.as_ref();
    if span.kind == Kind::Llm {
        span.input_preview = input.and_then(chat::last_user_text).map(|text| Preview::of_text(&text, SHORT_PREVIEW));
        span.output_preview = output.and_then(chat::reply_text).map(|text| Preview::of_text(&text, REPLY_PREVIEW));
    } else {
        let is_shown_whole = matches!(
            span.kind,
            Kind::Message | Kind::State | Kind::Plan | Kind::Review | Kind::Reasoning | Kind::Knowledge
        );
        let is_exchange = span.may_be_root() && span.kind != Kind::Tool;
        let chars = if is_shown_whole || is_exchange { LONG_PREVIEW } else { SHORT_PREVIEW };
        span.input_preview = input.map(|value| Preview::of(value, chars));
        span.output_preview = output.map(|value| Preview::of(value, chars));
    }
    let short = |text: Option<&str>| text.filter(|text| !text.is_empty()).map(|text| shorten(text, SHORT_PREVIEW));
    let cause = payload.error.as_deref().map(|error| stack_trace::exception(error).unwrap_or(error));
    span.error_preview = short(cause);
    span.thought_preview = short(payload.thought.as_deref());
    span.task_preview = short(payload.task.as_deref());
    span.image_count = payload.images.len();
}
