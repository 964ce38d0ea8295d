//! Execution stats: where a turn's or a conversation's time and money went.
//!
//! Invariant: time that overlaps, in parallel or by nesting, counts once within each figure.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Kind, Span, Status, Time, Turn,
    ledger::{Ledger, Share},
};

/// One agent's, model's or tool's part.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Part {
    pub name: String,
    pub api_calls: u64,
    pub errors: u64,
    pub runtime_ms: f64,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    pub credits: Option<f64>,
    /// Calls whose cost is unknown, and so not in `cost_usd`.
    pub unpriced_calls: u64,
}

pub fn plus<T: std::ops::Add<Output = T> + Copy>(sum: &mut Option<T>, term: Option<T>) {
    *sum = sum.zip(term).map(|(a, b)| a + b).or(*sum).or(term);
}

impl Part {
    pub fn add(&mut self, other: &Self) {
        self.api_calls += other.api_calls;
        self.errors += other.errors;
        self.runtime_ms += other.runtime_ms;
        self.unpriced_calls += other.unpriced_calls;
        plus(&mut self.input_tokens, other.input_tokens);
        plus(&mut self.output_tokens, other.output_tokens);
        plus(&mut self.cost_usd, other.cost_usd);
        plus(&mut self.credits, other.credits);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Standout {
    pub turn_id: String,
    pub span_id: String,
    pub name: String,
    pub agent: Option<String>,
    pub duration_ms: Option<f64>,
    pub cost_usd: Option<f64>,
    pub credits: Option<f64>,
}

impl Standout {
    fn spend(&self) -> f64 {
        self.cost_usd.or(self.credits).unwrap_or(0.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Stats {
    pub status: Status,
    pub error: Option<String>,
    pub turns: u64,
    pub api_calls: u64,
    pub runtime_ms: f64,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    pub cost_incomplete: bool,
    #[serde(skip)]
    pub simulated: bool,
    pub credits: Option<f64>,
    pub by_agent: Vec<Part>,
    pub by_model: Vec<Part>,
    pub by_tool: Vec<Part>,
    pub assets_used: Vec<String>,
    pub session_id: Option<String>,
    pub environment: Option<String>,
    pub finished_at: Option<Time>,
    /// The root span's `params` attribute.
    pub params: Option<Value>,
    pub slowest: Option<Standout>,
    pub dearest: Option<Standout>,
}

type Interval = (Time, Time);

fn merged(mut intervals: Vec<Interval>) -> Vec<Interval> {
    intervals.sort_unstable();
    intervals.dedup_by(|next, kept| {
        let overlaps = next.0 <= kept.1;
        kept.1 = if overlaps { kept.1.max(next.1) } else { kept.1 };
        overlaps
    });
    intervals
}

fn length_ms(intervals: Vec<Interval>) -> f64 {
    merged(intervals).into_iter().fold(0.0, |sum, (start, end)| sum + end.ms_since(start))
}

/// The stretches of `whole` that none of `holes` covers.
fn without((mut start, end): Interval, holes: Vec<Interval>) -> Vec<Interval> {
    let mut rest = Vec::new();
    for hole in merged(holes).into_iter().chain([(end, end)]) {
        rest.extend((start < hole.0.min(end)).then_some((start, hole.0.min(end))));
        start = start.max(hole.1);
    }
    rest
}

#[derive(Default)]
struct Groups<'a>(BTreeMap<&'a str, (Share, Vec<Interval>)>);

impl<'a> Groups<'a> {
    fn add(&mut self, name: &'a str, share: &Share, time: impl IntoIterator<Item = Interval>) {
        let group = self.0.entry(name).or_default();
        group.0.add(share, 1);
        group.1.extend(time);
    }

    fn into_parts(self) -> Vec<Part> {
        let part = |(name, (share, time)): (&str, (Share, _))| Part {
            name: name.into(),
            api_calls: share.api_calls(),
            errors: share.errors as u64,
            runtime_ms: length_ms(time),
            input_tokens: share.input_tokens.count(),
            output_tokens: share.output_tokens.count(),
            cost_usd: share.cost.money(),
            credits: share.credits.money(),
            unpriced_calls: share.unpriced as u64,
        };
        self.0.into_iter().map(part).collect()
    }
}

/// Each span's agent: its own, else that of its nearest ancestor that names one.
fn agents_by_position<'a>(ledger: &Ledger<&'a Span>) -> Vec<Option<&'a str>> {
    let spans = ledger.spans();
    let mut agents: Vec<_> = spans.iter().map(|span| span.agent.as_deref()).collect();
    let mut resolved: Vec<bool> = agents.iter().map(Option::is_some).collect();
    for start in 0..spans.len() {
        let (mut path, mut next) = (Vec::new(), Some(start));
        while let Some(at) = next.filter(|&at| !std::mem::replace(&mut resolved[at], true)) {
            path.push(at);
            next = ledger.parent(at);
        }
        let inherited = next.and_then(|at| agents[at]);
        path.into_iter().for_each(|at| agents[at] = inherited);
    }
    agents
}

/// The span of a streamed model call may stay open while the tools that it asked for run beside it.
fn tools_within_model_calls<'a>(spans: &[&'a Span]) -> Vec<(usize, &'a Span)> {
    let mut order: Vec<usize> = (0..spans.len()).collect();
    order.sort_by_key(|&at| spans[at].order());
    let mut latest_calls = BTreeMap::new();
    let mut within = Vec::new();
    for at in order {
        let span = spans[at];
        if span.kind == Kind::Llm {
            latest_calls.insert(&span.parent_id, at);
        } else if span.kind.is_tool_call() && span.ended_at.is_some() {
            let call = latest_calls.get(&span.parent_id).filter(|&&call| span.ended_at <= spans[call].ended_at);
            within.extend(call.map(|&call| (call, span)));
        }
    }
    within
}

impl Stats {
    pub fn of(turn: &Turn, spans: &[impl AsRef<Span>]) -> Self {
        let ledger = Ledger::new(spans.iter().map(AsRef::as_ref));
        let interval = |span: &Span| span.ended_at.map(|end| (span.started_at, end.max(span.started_at)));
        let mut nested = vec![Vec::new(); spans.len()];
        for (at, span) in ledger.spans().iter().enumerate() {
            if let Some(parent) = ledger.parent(at) {
                nested[parent].extend(interval(span));
            }
        }

        for (model_call, tool) in tools_within_model_calls(ledger.spans()) {
            nested[model_call].extend(interval(tool));
        }

        let (mut by_agent, mut by_model, mut by_tool) = <(Groups, Groups, Groups)>::default();
        let (mut slowest, mut dearest) = (None::<(f64, &Span)>, None::<(f64, &Span)>);
        let agents = agents_by_position(&ledger);
        for (at, (&span, nested)) in ledger.spans().iter().zip(nested).enumerate() {
            let share = ledger.share(at);
            // Where an agent's model calls are not listed, the agent stands for them.
            let is_billed_whole = share.credits.money().is_some() && !span.may_be_root();
            let is_step = nested.is_empty() || span.kind == Kind::Llm || span.kind.is_tool_call() || is_billed_whole;
            let own_time = interval(span).map(|whole| without(whole, nested)).unwrap_or_default();
            let own_ms = own_time.iter().map(|&(start, end)| end.ms_since(start)).sum::<f64>();
            // A message only shows what its model call wrote, over the same time.
            if is_step && span.kind != Kind::Message && own_ms > slowest.map_or(0.0, |best| best.0) {
                slowest = Some((own_ms, span));
            }
            let spend = share.cost.money().or(share.credits.money()).unwrap_or(0.0);
            if spend > dearest.map_or(0.0, |best| best.0) {
                dearest = Some((spend, span));
            }
            if let Some(agent) = agents[at] {
                by_agent.add(agent, &share, own_time);
            }
            if span.kind.is_tool_call() && !span.reused {
                // A tool that failed has failed, though the cause may lie in a step below it.
                let mut share = share;
                share.errors = (span.status == Status::Error).into();
                by_tool.add(&span.name, &share, interval(span));
            } else if share.llm_calls > 0 || share.input_tokens.count().is_some() {
                by_model.add(span.model.as_deref().unwrap_or(&span.name), &share, interval(span));
            }
        }

        let standout = |(_, span): (f64, &Span)| Standout {
            turn_id: span.turn_id.clone(),
            span_id: span.id.clone(),
            name: span.model.clone().filter(|_| span.kind == Kind::Llm).unwrap_or_else(|| span.name.clone()),
            agent: span.agent.clone(),
            duration_ms: span.duration_ms(),
            cost_usd: span.cost_usd,
            credits: span.credits,
        };
        let so_far = || length_ms(ledger.spans().iter().filter_map(|span| interval(span)).collect());
        let mut stats = Self {
            status: turn.status,
            error: turn.error.clone(),
            turns: 1,
            api_calls: turn.api_calls.unwrap_or(0),
            runtime_ms: turn.duration_ms.unwrap_or_else(so_far),
            input_tokens: turn.input_tokens,
            output_tokens: turn.output_tokens,
            cost_usd: turn.cost_usd,
            cost_incomplete: turn.cost_incomplete,
            simulated: turn.simulated,
            credits: turn.credits,
            by_agent: by_agent.into_parts(),
            by_model: by_model.into_parts(),
            by_tool: by_tool.into_parts(),
            assets_used: Vec::new(),
            session_id: turn.conversation_id.clone(),
            environment: turn.environment.clone(),
            finished_at: turn.duration_ms.map(|ms| turn.started_at.plus_ms(ms)),
            params: None,
            slowest: slowest.map(|(own_ms, span)| match span.kind {
                Kind::Llm => Standout { duration_ms: Some(own_ms), ..standout((own_ms, span)) },
                _ => standout((own_ms, span)),
            }),
            dearest: dearest.map(standout),
        };
        stats.list_assets();
        stats
    }

    /// Adds an earlier turn of the same conversation. The status stays that of the latest.
    pub fn add_earlier(&mut self, mut other: Self) {
        if self.has_real_cost() || other.has_real_cost() {
            self.forget_simulated_costs();
            other.forget_simulated_costs();
        }
        self.simulated |= other.simulated;
        self.turns += other.turns;
        self.api_calls += other.api_calls;
        self.runtime_ms += other.runtime_ms;
        self.cost_incomplete |= other.cost_incomplete;
        plus(&mut self.input_tokens, other.input_tokens);
        plus(&mut self.output_tokens, other.output_tokens);
        plus(&mut self.cost_usd, other.cost_usd);
        plus(&mut self.credits, other.credits);
        for (parts, more) in [
            (&mut self.by_agent, other.by_agent),
            (&mut self.by_model, other.by_model),
            (&mut self.by_tool, other.by_tool),
        ] {
            for part in more {
                match parts.binary_search_by(|known| known.name.cmp(&part.name)) {
                    Ok(at) => parts[at].add(&part),
                    Err(at) => parts.insert(at, part),
                }
            }
        }
        let duration = |step: &Option<Standout>| step.as_ref().and_then(|step| step.duration_ms);
        if duration(&other.slowest) > duration(&self.slowest) {
            self.slowest = other.slowest;
        }
        if other.dearest.as_ref().map(Standout::spend) > self.dearest.as_ref().map(Standout::spend) {
            self.dearest = other.dearest;
        }
        self.list_assets();
    }

    fn has_real_cost(&self) -> bool {
        !self.simulated && self.cost_usd > Some(0.0)
    }

    fn forget_simulated_costs(&mut self) {
        if std::mem::take(&mut self.simulated) {
            self.cost_usd = None;
            self.dearest = None;
            for part in self.by_agent.iter_mut().chain(&mut self.by_model).chain(&mut self.by_tool) {
                part.cost_usd = None;
            }
        }
    }

    fn list_assets(&mut self) {
        let kinds = [("agent", &self.by_agent), ("model", &self.by_model), ("tool", &self.by_tool)];
        let named = kinds.into_iter().flat_map(|(kind, parts)| parts.iter().map(move |p| format!("{kind}:{}", p.name)));
        self.assets_used = named.collect();
    }
}

/// The failures that are not just a parent repeating its child's.
pub fn causes(spans: &[impl AsRef<Span>]) -> Vec<&Span> {
    let ledger = Ledger::new(spans.iter().map(AsRef::as_ref));
    let mut failed: Vec<&Span> =
        (0..spans.len()).filter(|&at| ledger.share(at).errors > 0).map(|at| spans[at].as_ref()).collect();
    failed.sort_by_key(|span| span.order());
    failed
}
