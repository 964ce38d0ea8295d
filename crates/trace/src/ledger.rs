//! A turn's totals, kept current one span at a time.
//!
//! Invariant: each measure counts once, at the innermost span that has it, since parents often repeat what
//! their children report. An update costs amortised constant time.

use std::{collections::HashMap, sync::OnceLock};

use crate::{Kind, Span, Status};

const TOKENS: u8 = 1;
const COST: u8 = 1 << 1;
const CREDITS: u8 = 1 << 2;
const API_CALLS: u8 = 1 << 3;
const MODEL_CALL: u8 = 1 << 4;
const ERROR: u8 = 1 << 5;

const LONGEST_CYCLE: usize = 64;

/// Money is summed in whole trillionths, so that the order of additions cannot show.
const PARTS_PER_UNIT: f64 = 1e12;

/// A sum that tells "nothing was reported" from zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sum {
    total: i128,
    terms: i64,
}

impl Sum {
    fn of(term: Option<i128>) -> Self {
        term.map_or_else(Self::default, |total| Self { total, terms: 1 })
    }

    fn of_money(amount: Option<f64>) -> Self {
        Self::of(amount.map(|amount| (amount * PARTS_PER_UNIT).round() as i128))
    }

    fn add(&mut self, other: Self, sign: i64) {
        self.total += other.total * i128::from(sign);
        self.terms += other.terms * sign;
    }

    pub fn count(self) -> Option<u64> {
        (self.terms > 0).then_some(self.total as u64)
    }

    pub fn money(self) -> Option<f64> {
        (self.terms > 0).then_some(self.total as f64 / PARTS_PER_UNIT)
    }
}

/// What one span, or several, add to the totals.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Share {
    pub input_tokens: Sum,
    pub output_tokens: Sum,
    pub cost: Sum,
    pub credits: Sum,
    pub api_calls: Sum,
    pub llm_calls: i64,
    pub tool_calls: i64,
    pub iterations: i64,
    pub errors: i64,
    pub unpriced: i64,
    /// Spans whose sender gave a cost that covers the calls below them.
    bills: i64,
    /// The part of `cost` that the demo model made up.
    simulated_cost: Sum,
    pub unfolded: i64,
}

impl Share {
    fn of(span: &Span, counted: u8) -> Self {
        let counts = |measure: u8| counted & measure != 0 && span.repeats.is_none();
        let usage = span.usage.filter(|_| counts(TOKENS)).unwrap_or_default();
        let was_billed = counts(TOKENS) || counts(MODEL_CALL) && span.status == Status::Ok;
        // A provider bills what it wrote before the stop, and never reports it.
        let was_stopped = counts(MODEL_CALL) && span.status == Status::Cancelled;
        Self {
            input_tokens: Sum::of(usage.input_tokens.map(Into::into)),
            output_tokens: Sum::of(usage.output_tokens.map(Into::into)),
            cost: Sum::of_money(span.cost_usd.filter(|_| counts(COST))),
            credits: Sum::of_money(span.credits.filter(|_| counts(CREDITS))),
            api_calls: Sum::of(span.api_calls.filter(|_| counts(API_CALLS)).map(Into::into)),
            llm_calls: counts(MODEL_CALL).into(),
            tool_calls: (span.kind.is_tool_call() && !span.reused).into(),
            iterations: (span.kind == Kind::Iteration).into(),
            errors: counts(ERROR).into(),
            unpriced: (was_stopped || was_billed && span.cost_usd.is_none() && span.credits.is_none()).into(),
            bills: 0,
            simulated_cost: Sum::of_money(span.cost_usd.filter(|_| counts(COST) && span.simulated)),
            unfolded: (!span.folded).into(),
        }
    }

    pub fn add(&mut self, other: &Self, sign: i64) {
        self.input_tokens.add(other.input_tokens, sign);
        self.output_tokens.add(other.output_tokens, sign);
        self.cost.add(other.cost, sign);
        self.credits.add(other.credits, sign);
        self.api_calls.add(other.api_calls, sign);
        self.llm_calls += other.llm_calls * sign;
        self.tool_calls += other.tool_calls * sign;
        self.iterations += other.iterations * sign;
        self.errors += other.errors * sign;
        self.unpriced += other.unpriced * sign;
        self.bills += other.bills * sign;
        self.simulated_cost.add(other.simulated_cost, sign);
        self.unfolded += other.unfolded * sign;
    }

    pub fn is_simulated(&self) -> bool {
        self.simulated_cost.terms > 0
    }

    /// As reported, else one for each model call and tool call.
    pub fn api_calls(&self) -> u64 {
        self.api_calls.count().unwrap_or((self.llm_calls + self.tool_calls) as u64)
    }
}

fn measures(span: &Span) -> u8 {
    let bit = |has: bool, measure: u8| if has { measure } else { 0 };
    // Its ancestors may add up what the span that it repeats has counted already.
    if span.repeats.is_some() {
        return bit(span.model.is_some(), TOKENS | COST | MODEL_CALL) | bit(span.status == Status::Error, ERROR);
    }
    let billed = bit(span.usage.is_some(), TOKENS)
        | bit(span.cost_usd.is_some(), COST)
        | bit(span.credits.is_some(), CREDITS)
        | bit(span.api_calls.is_some(), API_CALLS)
        | bit(span.kind == Kind::Llm, MODEL_CALL);
    bit(!span.reused, billed) | bit(span.status == Status::Error, ERROR)
}

/// A turn's spans by position, with the totals over them.
#[derive(Clone, Debug)]
pub struct Ledger<S> {
    spans: Vec<S>,
    positions: HashMap<String, usize>,
    /// Worked out when asked, so once for a batch of changes that each make it start over.
    counts: OnceLock<Counts>,
}

#[derive(Clone, Debug, Default)]
struct Counts {
    /// By position: the measures that some descendant has.
    below: Vec<u8>,
    /// The same for parents that have not been counted.
    below_missing: HashMap<String, u8>,
    totals: Share,
}

/// A cost that we worked out has its two sides.
fn bill(span: &Span, below: u8) -> Option<f64> {
    let covers_calls = below & (TOKENS | COST | MODEL_CALL) != 0;
    span.cost_usd.filter(|_| covers_calls && span.input_cost_usd.is_none() && !span.reused)
}

fn share(span: &Span, below: u8) -> Share {
    Share { bills: bill(span, below).is_some().into(), ..Share::of(span, measures(span) & !below) }
}

impl<S: AsRef<Span>> Ledger<S> {
    pub fn new(spans: impl IntoIterator<Item = S>) -> Self {
        let mut ledger = Self { spans: Vec::new(), positions: HashMap::new(), counts: OnceLock::new() };
        for span in spans {
            ledger.push(span);
        }
        ledger
    }

    fn counts(&self) -> &Counts {
        self.counts.get_or_init(|| {
            let mut counts = Counts::default();
            (0..self.spans.len()).for_each(|at| self.count_new(&mut counts, at));
            counts
        })
    }

    pub fn spans(&self) -> &[S] {
        &self.spans
    }

    pub fn span(&self, at: usize) -> &Span {
        self.spans[at].as_ref()
    }

    pub fn position(&self, id: &str) -> Option<usize> {
        self.positions.get(id).copied()
    }

    pub fn parent(&self, at: usize) -> Option<usize> {
        self.position(self.span(at).parent_id.as_ref()?)
    }

    pub fn totals(&self) -> Share {
        self.real_money_alone(self.counts().totals)
    }

    pub fn share(&self, at: usize) -> Share {
        self.real_money_alone(share(self.span(at), self.counts().below[at]))
    }

    /// Where the turn has any real cost, simulated ones are left out.
    fn real_money_alone(&self, mut share: Share) -> Share {
        let totals = &self.counts().totals;
        if totals.cost.total > totals.simulated_cost.total {
            share.cost.add(std::mem::take(&mut share.simulated_cost), -1);
        }
        share
    }

    fn bill(&self, at: usize) -> Option<f64> {
        bill(self.span(at), self.counts().below[at])
    }

    /// The total, and whether some call is missing from it. A bill stands for the calls below it, unless they cost more.
    pub fn cost(&self) -> (Option<f64>, bool) {
        let totals = self.totals();
        if totals.bills == 0 {
            return (totals.cost.money(), totals.unpriced > 0);
        }
        let mut by_bill = HashMap::<Option<usize>, Share>::new();
        for at in 0..self.spans.len() {
            let ancestry = std::iter::successors(Some(at), |&at| self.parent(at)).take(LONGEST_CYCLE);
            let outermost_bill = ancestry.filter(|&at| self.bill(at).is_some()).last();
            by_bill.entry(outermost_bill).or_default().add(&self.share(at), 1);
        }
        let Share { mut cost, unpriced, .. } = by_bill.remove(&None).unwrap_or_default();
        for (at, calls) in by_bill {
            let billed = Sum::of_money(at.and_then(|at| self.bill(at)));
            cost.add(if billed.total >= calls.cost.total { billed } else { calls.cost }, 1);
        }
        (cost.money(), unpriced > 0)
    }

    pub fn push(&mut self, span: S) -> usize {
        let at = self.spans.len();
        self.positions.insert(span.as_ref().id.clone(), at);
        self.spans.push(span);
        if let Some(mut counts) = self.counts.take() {
            self.count_new(&mut counts, at);
            self.counts = counts.into();
        }
        at
    }

    pub fn replace(&mut self, at: usize, span: S) {
        let old = std::mem::replace(&mut self.spans[at], span);
        let counts = self.counts.take();
        let (old, new) = (old.as_ref(), self.span(at));
        // What ancestors were told cannot be taken back, so these rare changes start over.
        let starts_over =
            old.parent_id.is_some() && (old.parent_id != new.parent_id || measures(old) & !measures(new) != 0);
        if let Some(mut counts) = counts.filter(|_| !starts_over) {
            counts.totals.add(&share(old, counts.below[at]), -1);
            self.enter(&mut counts, at);
            self.counts = counts.into();
        }
    }

    fn count_new(&self, counts: &mut Counts, at: usize) {
        counts.below.push(counts.below_missing.remove(&self.span(at).id).unwrap_or(0));
        self.enter(counts, at);
    }

    fn enter(&self, Counts { below, below_missing, totals }: &mut Counts, start: usize) {
        totals.add(&share(self.span(start), below[start]), 1);
        let counted = below.len();
        let counted_parent = |at: usize| self.parent(at).filter(|&parent| parent < counted);
        // In a cycle of parents, what came from below would be passed back to the span that has it.
        let ancestors = || std::iter::successors(counted_parent(start), |&at| counted_parent(at)).take(LONGEST_CYCLE);
        if below[start] != 0 && ancestors().any(|at| at == start) {
            return;
        }
        let news = measures(self.span(start)) | below[start];
        let mut at = start;
        while let Some(parent_id) = self.span(at).parent_id.as_ref().filter(|_| news != 0) {
            let Some(parent) = counted_parent(at) else {
                *below_missing.entry(parent_id.clone()).or_default() |= news;
                return;
            };
            if parent == start || news & !below[parent] == 0 {
                return;
            }
            totals.add(&share(self.span(parent), below[parent]), -1);
            below[parent] |= news;
            totals.add(&share(self.span(parent), below[parent]), 1);
            at = parent;
        }
    }
}
