//! A turn's spans as the tree that people read: plumbing folded away, iterations derived where the source has
//! none, and a gap where a parent is missing.
//!
//! Invariant: parent cycles and absurd depth still give a finite tree that holds every span not folded away.

use foldhash::HashMap;

use crate::{Kind, Origin, Span, Status, Turn};

/// Anything deeper is shown at this depth.
const DEEPEST: usize = 24;

/// Numbers are positions in the list of spans, so an item keeps its identity as the turn grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    Top,
    Span(usize),
    /// A derived iteration, named after its model call.
    Iteration(usize),
    /// A model call's text, where the source sends no message spans.
    Reply(usize),
    /// Holds the spans whose parent never arrived.
    Gap,
}

impl Item {
    pub fn position(self) -> Option<usize> {
        match self {
            Self::Span(at) | Self::Iteration(at) | Self::Reply(at) => Some(at),
            Self::Top | Self::Gap => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Iteration {
    pub number: usize,
    pub exit_reason: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outline {
    children: HashMap<Item, Vec<Item>>,
    iterations: HashMap<Item, Iteration>,
}

impl Outline {
    /// The tree of cards.
    pub fn of(turn: &Turn, spans: &[impl AsRef<Span>]) -> Self {
        let spans: Vec<&Span> = spans.iter().map(AsRef::as_ref).collect();
        let mut outline = Self::nest(turn, &spans, false);
        let has = |kind: Kind| spans.iter().any(|span| span.kind == kind);
        if turn.origin != Origin::BuiltIn {
            if !has(Kind::Iteration) {
                outline.derive_iterations(&spans);
            }
            if !has(Kind::Message) {
                outline.derive_replies(&spans);
            }
        }
        outline.number_iterations(turn, &spans);
        outline
    }

    /// Every span under its own parent, with nothing hidden or derived.
    pub fn raw(turn: &Turn, spans: &[impl AsRef<Span>]) -> Self {
        let spans: Vec<&Span> = spans.iter().map(AsRef::as_ref).collect();
        let mut outline = Self::nest(turn, &spans, true);
        outline.number_iterations(turn, &spans);
        outline
    }

    /// Without the steps of team members, and of agents that work as tools.
    pub fn without_members(mut self, spans: &[impl AsRef<Span>]) -> Self {
        let is_member = |item: &Item| matches!(item, Item::Span(at) if spans[*at].as_ref().is_member());
        self.children.values_mut().for_each(|items| items.retain(|item| !is_member(item)));
        self
    }

    /// Only what the user was told.
    pub fn content_only(self, spans: &[impl AsRef<Span>]) -> Self {
        let is_message = |item: &Item| match item {
            Item::Span(at) => spans[*at].as_ref().kind == Kind::Message,
            other => matches!(other, Item::Reply(_)),
        };
        let rows = self.without_members(spans).rows(Item::Top);
        let messages = rows.into_iter().map(|(item, _)| item).filter(is_message).collect();
        Self { children: [(Item::Top, messages)].into_iter().collect(), ..Self::default() }
    }

    pub fn children(&self, item: Item) -> &[Item] {
        self.children.get(&item).map_or(&[], Vec::as_slice)
    }

    pub fn iteration(&self, item: Item) -> Option<&Iteration> {
        self.iterations.get(&item)
    }

    /// The items below `item` in reading order, each with its depth.
    pub fn rows(&self, item: Item) -> Vec<(Item, usize)> {
        let mut rows = Vec::new();
        let mut stack: Vec<_> = self.children(item).iter().rev().map(|&child| (child, 0)).collect();
        while let Some((item, depth)) = stack.pop() {
            rows.push((item, depth));
            stack.extend(self.children(item).iter().rev().map(|&child| (child, depth + 1)));
        }
        rows
    }

    /// The items from the top down to the span at `position`, itself included.
    pub fn path(&self, position: usize) -> Vec<Item> {
        let mut path = Vec::new();
        for (item, depth) in self.rows(Item::Top) {
            path.truncate(depth);
            path.push(item);
            if item == Item::Span(position) {
                return path;
            }
        }
        Vec::new()
    }

    fn nest(turn: &Turn, spans: &[&Span], raw: bool) -> Self {
        let positions: HashMap<&str, usize> = spans.iter().enumerate().map(|(at, s)| (s.id.as_str(), at)).collect();
        let mut order: Vec<usize> = (0..spans.len()).collect();
        order.sort_by_key(|&at| spans[at].order());
        let mut children = vec![Vec::new(); spans.len()];
        let mut tops = Vec::new();
        let has_root = spans.iter().any(|span| span.may_be_root());
        // While the root is still to come, its absence is no gap.
        let orphanage = if has_root || turn.status.is_finished() { Item::Gap } else { Item::Top };
        for &at in &order {
            match spans[at].parent_id.as_deref().and_then(|id| positions.get(id)) {
                Some(&parent) => children[parent].push(at),
                None => tops.push((at, if spans[at].may_be_root() { Item::Top } else { orphanage })),
            }
        }
        // Members of a parent cycle hang under nothing, so they are the ones left over at the end.
        let starts = tops.into_iter().chain(order.iter().map(|&at| (at, Item::Gap)));

        let mut outline = Self::default();
        let mut seen = vec![false; spans.len()];
        let mut stack = Vec::new();
        for (start, holder) in starts {
            stack.push((start, holder, 0));
            while let Some((at, holder, depth)) = stack.pop() {
                if std::mem::replace(&mut seen[at], true) {
                    continue;
                }
                let failed = |at: usize| spans[at].status == Status::Error && spans[at].repeats.is_none();
                let is_cause = failed(at) && !children[at].iter().any(|&child| failed(child));
                let shown = raw || !spans[at].folded || is_cause;
                if shown {
                    outline.children.entry(holder).or_default().push(Item::Span(at));
                }
                let (holder, depth) =
                    if shown && depth < DEEPEST { (Item::Span(at), depth + 1) } else { (holder, depth) };
                stack.extend(children[at].iter().rev().map(|&child| (child, holder, depth)));
            }
        }
        let mut ranks = vec![0; spans.len()];
        order.iter().enumerate().for_each(|(rank, &at)| ranks[at] = rank);
        for items in outline.children.values_mut() {
            items.sort_by_key(|item| item.position().map(|at| ranks[at]));
        }
        if outline.children.contains_key(&Item::Gap) {
            outline.children.entry(Item::Top).or_default().push(Item::Gap);
        }
        outline
    }

    /// Each model call opens an iteration, which takes the steps that follow it.
    fn derive_iterations(&mut self, spans: &[&Span]) {
        let kind = |item: Item| item.position().map(|at| spans[at].kind);
        let loops = |holder: Item| {
            matches!(kind(holder), None | Some(Kind::Handler | Kind::Trigger | Kind::Agent | Kind::Other))
        };
        let holders: Vec<Item> = self.children.keys().copied().filter(|&holder| loops(holder)).collect();
        for holder in holders {
            let (mut kept, mut open) = (Vec::new(), None);
            for item in self.children.remove(&holder).unwrap_or_default() {
                if let (Item::Span(at), Some(Kind::Llm)) = (item, kind(item)) {
                    open = Some(Item::Iteration(at));
                    kept.extend(open);
                }
                match open.filter(|_| !matches!(kind(item), None | Some(Kind::State | Kind::Agent))) {
                    Some(iteration) => self.children.entry(iteration).or_default().push(item),
                    None => kept.push(item),
                }
            }
            self.children.insert(holder, kept);
        }
    }

    fn derive_replies(&mut self, spans: &[&Span]) {
        let is_iteration = |item: Item| match item {
            Item::Span(at) => spans[at].kind == Kind::Iteration,
            other => matches!(other, Item::Iteration(_)),
        };
        for (_, items) in self.children.iter_mut().filter(|(holder, _)| is_iteration(**holder)) {
            let reply = |item: Item| {
                item.position().filter(|&at| spans[at].kind == Kind::Llm && spans[at].output_preview.is_some())
            };
            *items = items.iter().flat_map(|&item| [Some(item), reply(item).map(Item::Reply)]).flatten().collect();
        }
    }

    fn number_iterations(&mut self, turn: &Turn, spans: &[&Span]) {
        let real = |item: Item| if let Item::Span(at) = item { Some(spans[at]) } else { None };
        let is = |item: Item, kind: Kind| real(item).is_some_and(|span| span.kind == kind);
        // Such as a judge's verdict, after the answer that the root gave.
        let is_unsent_reply = |item: Item| {
            let Item::Reply(at) = item else { return false };
            let said = spans[at].output_preview.as_ref().map_or("", |reply| reply.text.trim());
            let is_in_node =
                spans.iter().any(|it| it.inferred && it.kind == Kind::State && it.parent_id == spans[at].parent_id);
            is_in_node && turn.final_text.as_ref().is_none_or(|answer| !answer.contains(said))
        };
        let mut iterations = HashMap::default();
        // A graph's nodes are groups within one loop, so derived iterations count on from one to the next.
        let is_group = |item: Item| real(item).is_some_and(|span| span.kind == Kind::Other && !span.may_be_root());
        for &holder in self.children.keys() {
            let mut rounds = Vec::new();
            let mut stack: Vec<(Item, bool)> = self.children(holder).iter().rev().map(|&item| (item, true)).collect();
            while let Some((item, is_child)) = stack.pop() {
                match item {
                    Item::Iteration(_) if !is_group(holder) => rounds.push(item),
                    _ if is_child && is(item, Kind::Iteration) => rounds.push(item),
                    _ if is_group(item) && !is_group(holder) => {
                        stack.extend(self.children(item).iter().rev().map(|&item| (item, false)));
                    }
                    _ => {}
                }
            }
            for (index, &item) in rounds.iter().enumerate() {
                let Some(lead) = item.position().map(|at| spans[at]) else { continue };
                let steps = self.children(item);
                let ended = real(item).or(real(holder)).map_or(turn.status, |span| span.status).is_finished();
                let exit_reason = if lead.status == Status::Error {
                    Some("errored")
                } else if index + 1 < rounds.len() {
                    Some("continued")
                } else if lead.exit_reason.is_some() || !ended || lead.status != Status::Ok {
                    lead.exit_reason.as_deref()
                } else if steps.iter().any(|&step| is_unsent_reply(step)) {
                    None
                } else if steps.iter().any(|&step| matches!(step, Item::Reply(_)) || is(step, Kind::Message)) {
                    Some("message_sent")
                } else if steps.iter().any(|&step| is(step, Kind::Tool) || is(step, Kind::Knowledge)) {
                    Some("tool_called")
                } else {
                    turn.final_text.as_ref().map(|_| "message_sent")
                };
                iterations.insert(item, Iteration { number: index + 1, exit_reason: exit_reason.map(Into::into) });
            }
        }
        self.iterations = iterations;
    }
}
