//! Two turns side by side: their steps aligned, and what differs in each pair.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use similar::{Algorithm, capture_diff_slices};

use crate::{
    Kind, SpanDetail, Status, Turn, chat,
    diff::{Piece, words},
    shorten,
};

/// Longer values are compared whole, but only this much around the first difference is shown.
const SHOWN_CHARS: usize = 3_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub span_id: String,
    pub kind: Kind,
    pub name: String,
    pub status: Status,
    pub duration_ms: Option<f64>,
    pub reused: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub label: String,
    pub sides: [Vec<Piece>; 2],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    pub steps: [Option<Step>; 2],
    pub differences: Vec<Difference>,
}

impl Pair {
    pub fn diverges(&self) -> bool {
        !self.differences.is_empty() || self.steps.iter().any(Option::is_none)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub turns: [Turn; 2],
    pub message: Option<Difference>,
    pub answer: Option<Difference>,
    pub pairs: Vec<Pair>,
    /// An index into `pairs`.
    pub first_divergence: Option<usize>,
}

pub fn compare(turns: [Turn; 2], spans: [&[SpanDetail]; 2]) -> Comparison {
    let [left, right] = spans.map(|spans| {
        let is_step = |detail: &&SpanDetail| {
            !detail.span.folded && !matches!(detail.span.kind, Kind::Handler | Kind::Trigger | Kind::Iteration)
        };
        let mut steps: Vec<&SpanDetail> = spans.iter().filter(is_step).collect();
        steps.sort_by_key(|detail| detail.span.order());
        steps
    });
    // Model calls and messages align whatever they are called, so that two models can be compared.
    let [left_keys, right_keys] = [&left, &right].map(|steps| {
        let named = |kind: Kind| !matches!(kind, Kind::Llm | Kind::Message | Kind::Reasoning);
        steps.iter().map(|step| (step.span.kind, named(step.span.kind).then_some(&step.span.name))).collect::<Vec<_>>()
    });
    let mut pairs = Vec::new();
    for op in capture_diff_slices(Algorithm::Myers, &left_keys, &right_keys) {
        let (tag, old, new) = op.as_tag_tuple();
        if tag == similar::DiffTag::Equal {
            pairs.extend(old.zip(new).map(|(l, r)| pair([Some(left[l]), Some(right[r])])));
        } else {
            pairs.extend(old.map(|l| pair([Some(left[l]), None])).chain(new.map(|r| pair([None, Some(right[r])]))));
        }
    }
    let of_turns = |label, text: fn(&Turn) -> &Option<String>| {
        difference(label, turns.each_ref().map(|turn| text(turn).clone().unwrap_or_default()))
    };
    Comparison {
        message: of_turns("Message", |turn| &turn.user_message),
        answer: of_turns("Answer", |turn| &turn.final_text),
        first_divergence: pairs.iter().position(Pair::diverges),
        pairs,
        turns,
    }
}

fn pair(details: [Option<&SpanDetail>; 2]) -> Pair {
    let [left, right] = details.map(|detail| detail.map(facets).unwrap_or_default());
    let labels = if left.is_empty() { &right } else { &left }.iter().enumerate();
    let text = |side: &[(&str, String)], at: usize| side.get(at).map(|facet| facet.1.clone()).unwrap_or_default();
    let differences = labels.filter_map(|(at, (label, _))| difference(label, [text(&left, at), text(&right, at)]));
    let step = |SpanDetail { span, .. }: &SpanDetail| Step {
        span_id: span.id.clone(),
        kind: span.kind,
        name: span.name.clone(),
        status: span.status,
        duration_ms: span.duration_ms(),
        reused: span.reused,
    };
    Pair { differences: differences.collect(), steps: details.map(|detail| detail.map(step)) }
}

/// What is compared of a step. Call ids, and the history that each model call repeats, would always differ.
fn facets(SpanDetail { span, payload }: &SpanDetail) -> Vec<(&'static str, String)> {
    let (input, output) = (readable(payload.input.as_ref()), readable(payload.output.as_ref()));
    let mut facets = match span.kind {
        Kind::Llm => {
            let sent = payload.input.as_ref().map(chat::listed).unwrap_or_default();
            let instructions = sent.iter().filter(|message| message["role"] == "system").map(chat::text).collect();
            let replies = payload.output.as_ref().map(chat::listed).unwrap_or_default();
            let calls = replies.iter().flat_map(|reply| chat::Message::read(reply, "assistant").tool_calls);
            let mut reply: Vec<_> = payload.output.as_ref().and_then(chat::reply_text).into_iter().collect();
            reply.extend(calls.map(|call| format!("{} {}", call.name, call.arguments)));
            vec![
                ("Model", span.model.clone().unwrap_or_default()),
                ("Instructions", instructions),
                ("Reply", reply.join("\n")),
            ]
        }
        Kind::Tool | Kind::Knowledge => vec![("Arguments", input), ("Result", output)],
        Kind::State => vec![("State before", input), ("State after", output)],
        Kind::Message => vec![("Text", output)],
        _ => vec![("Input", input), ("Output", output)],
    };
    facets.push(("Error", payload.error.clone().unwrap_or_default()));
    facets
}

fn readable(value: Option<&Value>) -> String {
    match value.cloned() {
        None => String::new(),
        Some(Value::String(text)) => text,
        Some(mut other) => {
            other.sort_all_objects();
            format!("{other:#}")
        }
    }
}

fn difference(label: &str, [left, right]: [String; 2]) -> Option<Difference> {
    if left == right {
        return None;
    }
    let shared = left.chars().zip(right.chars()).take_while(|(l, r)| l == r).count();
    let skipped = shared.saturating_sub(SHOWN_CHARS / 2);
    let [left, right] = [left, right].map(|text| {
        let rest: String = text.chars().skip(skipped).take(SHOWN_CHARS + 1).collect();
        format!("{}{}", if skipped > 0 { "… " } else { "" }, shorten(&rest, SHOWN_CHARS))
    });
    Some(Difference { label: label.into(), sides: words(&left, &right) })
}
