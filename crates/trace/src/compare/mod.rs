//! Two turns side by side: their steps aligned, and what differs in each pair.

mod align;
mod facets;
#[cfg(test)]
mod tests;

use align::{Aligned, Node};
use facets::Moment;
use serde::{Deserialize, Serialize};

use crate::{
    Kind, SpanDetail, Status, Turn,
    diff::{Piece, changes},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Step {
    pub span_id: String,
    pub kind: Kind,
    pub name: String,
    pub status: Status,
    pub duration_ms: Option<f64>,
    pub reused: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Difference {
    pub label: String,
    /// The first turn's text, and the second's.
    pub sides: [Vec<Piece>; 2],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Pair {
    /// The step in each turn, or null where that turn has none.
    pub steps: [Option<Step>; 2],
    pub differences: Vec<Difference>,
}

impl Pair {
    pub fn diverges(&self) -> bool {
        !self.differences.is_empty() || self.steps.iter().any(Option::is_none)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Comparison {
    pub turns: [Turn; 2],
    /// What was said before each turn.
    pub history: Option<Difference>,
    pub message: Option<Difference>,
    pub answer: Option<Difference>,
    /// Why each turn failed.
    pub error: Option<Difference>,
    pub pairs: Vec<Pair>,
    /// The index in `pairs` of the first cause.
    pub first_divergence: Option<usize>,
}

pub fn compare(turns: [Turn; 2], spans: [&[SpanDetail]; 2]) -> Comparison {
    let steps = spans.map(align::steps);
    let aligned = align::align(&steps[0], &steps[1]);
    let pairs: Vec<Pair> = aligned.iter().map(pair).collect();
    let of_turns = |label, text: fn(&Turn) -> &Option<String>| {
        let [left, right] = turns.each_ref().map(|turn| text(turn).as_deref().unwrap_or_default());
        difference(label, left, right)
    };
    Comparison {
        history: difference("Earlier messages", &facets::history(spans[0]), &facets::history(spans[1])),
        message: of_turns("Message", |turn| &turn.user_message),
        answer: of_turns("Answer", |turn| &turn.final_text),
        error: of_turns("Error", |turn| &turn.error),
        first_divergence: first_cause(&aligned, &pairs),
        pairs,
        turns,
    }
}

/// A step that began alike and ended differently only passes on what differed within it.
fn first_cause(aligned: &[Aligned<'_, '_>], pairs: &[Pair]) -> Option<usize> {
    let diverging: Vec<usize> = (0..pairs.len()).filter(|&at| pairs[at].diverges()).collect();
    let only_passes_on = |at: usize| {
        let [Some(left), Some(right)] = aligned[at] else { return false };
        let mut facets = left.facets.iter().zip(&right.facets);
        let began_alike = facets.all(|(ours, theirs)| ours.moment == Moment::End || ours.text == theirs.text);
        let is_within = |&other: &usize| {
            let mut sides = aligned[other].into_iter().zip([left, right]);
            sides.any(|(step, outer)| step.is_some_and(|step| outer.contains(step)))
        };
        began_alike && diverging.iter().any(is_within)
    };
    diverging.iter().copied().find(|&at| !only_passes_on(at))
}

fn pair(nodes: &Aligned<'_, '_>) -> Pair {
    let text = |side: usize, at: usize| nodes[side].map_or("", |node| &node.facets[at].text);
    let facets = nodes.iter().flatten().next().map_or(&[][..], |node| &node.facets);
    let differences =
        facets.iter().zip(0..).filter_map(|(facet, at)| difference(facet.label, text(0, at), text(1, at)));
    Pair { differences: differences.collect(), steps: nodes.map(|node| node.map(step)) }
}

fn step(node: &Node<'_>) -> Step {
    let span = node.span;
    Step {
        span_id: span.id.clone(),
        kind: span.kind,
        name: span.name.clone(),
        status: span.status,
        duration_ms: span.duration_ms(),
        reused: span.reused,
    }
}

fn difference(label: &str, left: &str, right: &str) -> Option<Difference> {
    if left == right {
        return None;
    }
    Some(Difference { label: label.into(), sides: changes(left, right) })
}
