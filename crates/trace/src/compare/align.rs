//! Which step of one turn answers to which of the other.

use std::collections::{HashMap, HashSet, VecDeque};

use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::facets::{self, Facet};
use crate::{Kind, Span, SpanDetail};

/// A step, at its place in a walk that visits each step before those within it.
pub struct Node<'a> {
    pub span: &'a Span,
    pub facets: Vec<Facet>,
    position: usize,
    /// The position after the last step within this one.
    end: usize,
    /// For a model call, how many the same agent made before it.
    earlier_calls: usize,
}

impl Node<'_> {
    pub fn contains(&self, other: &Self) -> bool {
        (self.position + 1..self.end).contains(&other.position)
    }

    /// Model calls and messages align whatever they are called, so that two models can be compared.
    fn likeness(&self) -> (Kind, &str) {
        let is_nameless = matches!(self.span.kind, Kind::Llm | Kind::Message | Kind::Reasoning);
        (self.span.kind, if is_nameless { "" } else { &self.span.name })
    }

    fn identity(&self) -> ((Kind, &str), usize, &[Facet]) {
        (self.likeness(), self.earlier_calls, &self.facets)
    }
}

pub type Aligned<'n, 'a> = [Option<&'n Node<'a>>; 2];

enum Visit<'a> {
    /// With the position of the nearest step that encloses it.
    Enter(&'a SpanDetail, Option<usize>),
    Leave(usize),
}

pub fn steps(spans: &[SpanDetail]) -> Vec<Node<'_>> {
    let mut latest_first: Vec<&SpanDetail> = spans.iter().collect();
    latest_first.sort_by_key(|detail| std::cmp::Reverse(detail.span.order()));
    let known: HashSet<&str> = spans.iter().map(|detail| detail.span.id.as_str()).collect();
    let mut children: HashMap<Option<&str>, Vec<&SpanDetail>> = HashMap::new();
    for &detail in &latest_first {
        let parent = detail.span.parent_id.as_deref().filter(|id| known.contains(id));
        children.entry(parent).or_default().push(detail);
    }

    // Spans in a cycle of parents have no top, so every span is also a place to start from.
    let starts = latest_first.into_iter().chain(children.remove(&None).unwrap_or_default());
    let mut visits: Vec<Visit> = starts.map(|detail| Visit::Enter(detail, None)).collect();
    let mut visited = HashSet::new();
    let mut calls_by_owner: HashMap<Option<usize>, usize> = HashMap::new();
    let mut nodes: Vec<Node> = Vec::new();
    while let Some(visit) = visits.pop() {
        let (detail, mut owner) = match visit {
            Visit::Enter(detail, owner) if visited.insert(&detail.span.id) => (detail, owner),
            Visit::Enter(..) => continue,
            Visit::Leave(position) => {
                nodes[position].end = nodes.len();
                continue;
            }
        };
        let span = &detail.span;
        if !span.folded && !matches!(span.kind, Kind::Handler | Kind::Trigger | Kind::Iteration) {
            let mut earlier_calls = 0;
            if span.kind == Kind::Llm {
                let calls = calls_by_owner.entry(owner).or_default();
                earlier_calls = *calls;
                *calls += 1;
            }
            let position = nodes.len();
            nodes.push(Node { span, facets: facets::of(detail), position, end: position, earlier_calls });
            visits.push(Visit::Leave(position));
            owner = Some(position);
        }
        let within = children.remove(&Some(span.id.as_str())).unwrap_or_default();
        visits.extend(within.into_iter().map(|child| Visit::Enter(child, owner)));
    }
    nodes
}

/// In the order of the left turn. A step that only the right one has follows the step before it.
pub fn align<'n, 'a>(left: &'n [Node<'a>], right: &'n [Node<'a>]) -> Vec<Aligned<'n, 'a>> {
    let mut partners = equal_steps(left, right);
    pair_similar_steps(left, right, &mut partners);

    let paired: HashSet<usize> = partners.iter().flatten().copied().collect();
    let unpaired_from = |start: usize| {
        let unpaired = right[start..].iter().take_while(|node| !paired.contains(&node.position));
        unpaired.map(|node| [None, Some(node)]).collect::<Vec<_>>()
    };
    let mut aligned = Vec::new();
    let mut right_only = unpaired_from(0);
    for (node, partner) in left.iter().zip(partners) {
        if let Some(partner) = partner {
            aligned.append(&mut right_only);
            right_only = unpaired_from(partner + 1);
        }
        aligned.push([Some(node), partner.map(|at| &right[at])]);
    }
    aligned.append(&mut right_only);
    aligned
}

/// Steps that ran in parallel come in any order, so equal ones are paired wherever they stand.
fn equal_steps(left: &[Node<'_>], right: &[Node<'_>]) -> Vec<Option<usize>> {
    let mut waiting: HashMap<_, VecDeque<usize>> = HashMap::new();
    for node in right {
        waiting.entry(node.identity()).or_default().push_back(node.position);
    }
    left.iter().map(|node| waiting.get_mut(&node.identity())?.pop_front()).collect()
}

fn pair_similar_steps(left: &[Node<'_>], right: &[Node<'_>], partners: &mut [Option<usize>]) {
    let paired: HashSet<usize> = partners.iter().flatten().copied().collect();
    let left: Vec<&Node> = left.iter().filter(|node| partners[node.position].is_none()).collect();
    let right: Vec<&Node> = right.iter().filter(|node| !paired.contains(&node.position)).collect();
    let left_keys: Vec<_> = left.iter().map(|node| node.likeness()).collect();
    let right_keys: Vec<_> = right.iter().map(|node| node.likeness()).collect();
    for stretch in capture_diff_slices(Algorithm::Myers, &left_keys, &right_keys) {
        if let (DiffTag::Equal, in_left, in_right) = stretch.as_tag_tuple() {
            for (ours, theirs) in in_left.zip(in_right) {
                partners[left[ours].position] = Some(right[theirs].position);
            }
        }
    }
}
