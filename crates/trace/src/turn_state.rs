//! A turn while it is being written: takes updates, and says how the turn and its spans now stand.
//!
//! Invariant: staleness and inherited pauses are derived when shown and never stored in a span, so a later
//! update undoes them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::{Arc, OnceLock},
};

use crate::{
    Head, Kind, Marks, Origin, Payload, PayloadChange, Pricer, Span, SpanUpdate, Status, Time, Turn,
    flags::{Flag, flagged_steps},
    gist::{Gist, Sent},
    ledger::Ledger,
    merge::{gist_of, leaves_payload, merge, new_span, summarize},
    neighbours::Neighbours,
};

const STALE: &str = "No update for 5 seconds: the sender went silent.";
const UNFINISHED: &str = "The trace stops before this step ended.";
const ROOTLESS: &str = "The root span never arrived.";
const NO_MESSAGES: &str = "The sender left out the messages. Most record them only when asked, such as with \
    OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY.";
const NEAREST_ANCESTORS: usize = 16;

/// Higher is better; `None` is no candidate.
type Rank<'a> = Option<(u8, i64, Reverse<&'a str>)>;

fn root_rank(span: &Span) -> Rank<'_> {
    // Where one trace joins several proxied turns, the whole goes on while any of them does.
    let is_at_work = span.proxied && !span.status.is_finished();
    let tier = u8::from(span.root) + u8::from(is_at_work);
    span.may_be_root().then(|| (tier, -span.started_at.micros(), Reverse(span.id.as_str())))
}

fn start_rank(span: &Span) -> Rank<'_> {
    Some((0, -span.started_at.micros(), Reverse(&span.id)))
}

fn end_rank(span: &Span) -> Rank<'_> {
    Some((0, span.ended_at.unwrap_or(span.started_at).micros(), Reverse(&span.id)))
}

/// The user's message is the root's text input, else that of the first agent or model call.
fn message_rank(span: &Span) -> Rank<'_> {
    let speaks = span.may_be_root() || matches!(span.kind, Kind::Handler | Kind::Agent | Kind::Llm);
    span.input_preview.as_ref().filter(|input| speaks && input.is_prose())?;
    Some((u8::from(span.may_be_root()) + u8::from(span.root), -span.started_at.micros(), Reverse(&span.id)))
}

/// The answer is the root's text output, else the last message, else the last reply of an agent or model.
fn answer_rank(span: &Span) -> Rank<'_> {
    span.output_preview.as_ref().filter(|output| output.is_prose())?;
    let tier = match span.kind {
        _ if span.may_be_root() => 2 + u8::from(span.root),
        Kind::Message => 1,
        Kind::Handler | Kind::Agent | Kind::Llm => 0,
        _ => return None,
    };
    end_rank(span).map(|(_, end, id)| (tier, end, id))
}

const RANKS: [fn(&Span) -> Rank<'_>; 5] = [root_rank, start_rank, end_rank, message_rank, answer_rank];

#[derive(Clone, Copy)]
enum Pick {
    Root,
    First,
    Last,
    Message,
    Answer,
}

/// An update that changed something.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Applied {
    /// The position of its span.
    pub at: usize,
    pub payload: PayloadChange,
}

#[derive(Clone, Debug)]
pub struct TurnState {
    pub head: Head,
    ledger: Ledger<Arc<Span>>,
    marks: Vec<Marks>,
    /// The best span under each of [`RANKS`]. One that loses its place is looked for again when it is next asked for.
    picks: [OnceLock<Option<usize>>; 5],
    running: BTreeSet<usize>,
    paused: BTreeSet<usize>,
    /// Running spans with a paused one below them. Worked out when asked, so once for a batch of updates.
    waiting: OnceLock<HashSet<usize>>,
    /// Each agent's first span, looked for in the same way.
    agents: OnceLock<BTreeMap<String, usize>>,
    /// Made when first asked for, and then kept up.
    neighbours: OnceLock<Neighbours>,
    has_proxied_spans: bool,
}

fn note_agent(agents: &mut BTreeMap<String, usize>, ledger: &Ledger<Arc<Span>>, at: usize) {
    let span = ledger.span(at);
    if let Some(agent) = &span.agent
        && agents.get(agent).is_none_or(|&first| span.order() < ledger.span(first).order())
    {
        agents.insert(agent.clone(), at);
    }
}

impl TurnState {
    /// Spans keep the positions they are given in, and new ones follow.
    pub fn new(head: Head, spans: impl IntoIterator<Item = (Span, Marks)>) -> Self {
        let mut state = Self {
            head,
            ledger: Ledger::new([]),
            marks: Vec::new(),
            picks: Default::default(),
            running: BTreeSet::new(),
            paused: BTreeSet::new(),
            waiting: OnceLock::new(),
            agents: OnceLock::new(),
            neighbours: OnceLock::new(),
            has_proxied_spans: false,
        };
        for (span, marks) in spans {
            state.push(span, marks);
        }
        state
    }

    pub fn span_count(&self) -> usize {
        self.marks.len()
    }

    pub fn position(&self, id: &str) -> Option<usize> {
        self.ledger.position(id)
    }

    pub fn stored(&self, at: usize) -> (&Span, Marks) {
        (self.ledger.span(at), self.marks[at])
    }

    /// Whether the span is a team member or one of its steps.
    pub fn is_in_member(&self, at: usize) -> bool {
        let ancestry = std::iter::successors(Some(at), |&at| self.ledger.parent(at));
        ancestry.take(NEAREST_ANCESTORS).any(|at| self.ledger.span(at).is_member())
    }

    fn is_kept_from_user(&self, at: usize) -> bool {
        let gave_no_answer = |span: &Span| span.exit_reason.as_deref() == Some(Span::NO_ANSWER);
        self.is_in_member(at) || self.ancestors(self.ledger.span(at)).any(gave_no_answer)
    }

    pub fn unfinished(&self) -> impl Iterator<Item = usize> {
        self.running.iter().chain(&self.paused).copied()
    }

    pub fn has_paused(&self) -> bool {
        !self.paused.is_empty()
    }

    /// Whether a call waits that a decision made here would reach.
    pub fn awaits_answer(&self) -> bool {
        self.paused.iter().any(|&at| self.ledger.span(at).pause.as_ref().is_some_and(|pause| pause.answerable))
    }

    /// Whether more is expected from the sender without anyone stepping in.
    pub fn is_open(&self) -> bool {
        let is_working = self.running.len() > self.waiting().len();
        let lacks_root = self.root().is_none() && !self.has_paused();
        is_working || lacks_root || self.head.is_polled && self.awaits_answer()
    }

    /// A trace made of plumbing alone, such as a health check, is not listed as a turn.
    pub fn is_listed(&self) -> bool {
        self.ledger.totals().unfolded > 0
    }

    pub fn root(&self) -> Option<usize> {
        self.pick(Pick::Root)
    }

    /// Whether the turn was worked out from a program's model traffic.
    pub fn is_proxied(&self) -> bool {
        self.has_proxied_spans && self.picked(Pick::Root).is_some_and(|root| root.proxied)
    }

    /// Positions of the spans that hold the user's message and the answer.
    pub fn text_spans(&self) -> (Option<usize>, Option<usize>) {
        (self.pick(Pick::Message), self.pick(Pick::Answer))
    }

    fn pick(&self, pick: Pick) -> Option<usize> {
        *self.picks[pick as usize].get_or_init(|| {
            let rank = RANKS[pick as usize];
            (0..self.span_count()).filter_map(|at| Some((rank(self.ledger.span(at))?, at))).max().map(|(_, at)| at)
        })
    }

    fn agents(&self) -> &BTreeMap<String, usize> {
        self.agents.get_or_init(|| {
            let mut agents = BTreeMap::new();
            (0..self.span_count()).for_each(|at| note_agent(&mut agents, &self.ledger, at));
            agents
        })
    }

    pub(crate) fn neighbours(&self) -> &Neighbours {
        self.neighbours.get_or_init(|| {
            let mut neighbours = Neighbours::default();
            (0..self.span_count()).for_each(|at| neighbours.note(at, self.ledger.span(at), None));
            neighbours
        })
    }

    fn picked(&self, pick: Pick) -> Option<&Span> {
        self.pick(pick).map(|at| self.ledger.span(at))
    }

    /// Whether the update can be applied without the payload of its span, which then stays as it is.
    pub fn leaves_payload(&self, update: &SpanUpdate) -> bool {
        self.position(&update.id).is_some_and(|at| leaves_payload(self.stored(at), update))
    }

    /// Merges an update into the span and its `payload`, which one that [leaves it](Self::leaves_payload) can do without.
    /// Returns `None` if nothing changed.
    pub fn apply(
        &mut self,
        mut update: SpanUpdate,
        payload: Option<&mut Payload>,
        arrival: Time,
        pricer: Pricer<'_>,
    ) -> Option<Applied> {
        let known = self.position(&update.id);
        let old = known.map(|at| self.ledger.spans()[at].clone());
        let mut span = old.as_deref().cloned().unwrap_or_else(|| new_span(&update, arrival));
        let mut marks = known.map(|at| self.marks[at]).unwrap_or_default();
        let says_root = update.root == Some(true);
        let is_parentless = update.parent_id.is_none() && span.may_be_root();
        let is_joined = self.is_proxied() && !span.proxied;
        self.head.take_from(&mut update, says_root || is_parentless && !is_joined);

        let change = match payload {
            Some(payload) => {
                let change = merge(&mut span, &mut marks, payload, update, arrival, pricer);
                summarize(&mut span, payload);
                change
            }
            None => merge(&mut span, &mut marks, &mut Payload::default(), update, arrival, pricer),
        };
        let is_same = |at: usize| marks == self.marks[at] && span == *self.ledger.span(at);
        if change == PayloadChange::None && known.is_some_and(is_same) {
            return None;
        }
        span.revision = self.head.revision + 1;
        let Some(at) = known else { return Some(Applied { at: self.push(span, marks), payload: change }) };
        self.ledger.replace(at, Arc::new(span));
        self.marks[at] = marks;
        self.note(at, old.as_deref());
        Some(Applied { at, payload: change })
    }

    /// For an update whose span is new, and has been [merged alone](SpanUpdate::merge_alone). Returns its position.
    pub fn add(&mut self, mut update: SpanUpdate, span: Span, marks: Marks) -> usize {
        let is_from_root = update.root == Some(true) || update.parent_id.is_none() && !self.is_proxied();
        self.head.take_from(&mut update, is_from_root);
        self.push(Span { revision: self.head.revision + 1, ..span }, marks)
    }

    fn push(&mut self, span: Span, marks: Marks) -> usize {
        self.marks.push(marks);
        let at = self.ledger.push(Arc::new(span));
        self.note(at, None);
        at
    }

    /// Works a span's gist out again, for one that an earlier version stored. Returns whether it changed.
    pub fn refresh(&mut self, at: usize, payload: &Payload) -> bool {
        let gist = gist_of(self.ledger.span(at), payload);
        self.set_gist(at, gist)
    }

    /// Notes that a model call lacks the system prompt that its agent had in earlier turns.
    pub fn note_lost_prompt(&mut self, at: usize) -> bool {
        let gist = Gist { had_prompt: true, ..self.ledger.span(at).gist.clone() };
        self.set_gist(at, gist)
    }

    fn set_gist(&mut self, at: usize, gist: Gist) -> bool {
        let span = self.ledger.span(at);
        let differs = span.gist != gist;
        if differs {
            self.ledger.replace(at, Arc::new(Span { gist, revision: self.head.revision + 1, ..span.clone() }));
        }
        differs
    }

    /// The first model call with the turn's main system prompt, or else the first whose messages were recorded. A guard,
    /// a router and a sub-agent have prompts too: the main one is the outermost, offers tools, and is used the most.
    pub fn main_call(&self) -> Option<&Span> {
        let is_recorded =
            |span: &&Span| span.kind == Kind::Llm && (span.gist.prompt.is_some() || span.gist.sent != Sent::Unknown);
        let calls: Vec<&Span> = self.ledger.spans().iter().map(AsRef::as_ref).filter(is_recorded).collect();
        let mut uses = BTreeMap::<_, usize>::new();
        for call in &calls {
            *uses.entry(&call.gist.prompt).or_default() += 1;
        }
        let depth =
            |call: &Span| self.ancestors(call).filter(|span| span.is_member() || span.kind.is_tool_call()).count();
        calls.into_iter().max_by_key(|call| {
            let gist = &call.gist;
            (
                gist.prompt.is_some(),
                Reverse(depth(call)),
                gist.tools.is_some(),
                uses[&gist.prompt],
                Reverse(call.order()),
            )
        })
    }

    fn waiting_calls(&self) -> Vec<String> {
        let paused = self.paused.iter().map(|&at| self.ledger.span(at));
        let holders: HashSet<&str> = paused.clone().filter_map(|span| span.parent_id.as_deref()).collect();
        let waits = |span: &&Span| {
            let is_answerable =
                span.pause.as_ref().is_some_and(|pause| pause.answerable) && self.head.origin != Origin::File;
            is_answerable && span.kind.is_tool_call() && !holders.contains(span.id.as_str())
        };
        paused.filter(waits).map(|span| span.name.clone()).collect()
    }

    fn note(&mut self, at: usize, old: Option<&Span>) {
        self.waiting.take();
        if let Some(neighbours) = self.neighbours.get_mut() {
            neighbours.note(at, self.ledger.span(at), old);
        }
        let ledger = &self.ledger;
        let span = ledger.span(at);
        self.has_proxied_spans |= span.proxied;
        for (slot, rank) in self.picks.iter_mut().zip(RANKS) {
            let Some(pick) = slot.get_mut() else { continue };
            if *pick == Some(at) && old.is_some_and(|old| rank(old) > rank(span)) {
                slot.take();
            } else if rank(span) > pick.and_then(|best| rank(ledger.span(best))) {
                *pick = Some(at);
            }
        }
        for (set, status) in [(&mut self.running, Status::Running), (&mut self.paused, Status::Paused)] {
            if span.status == status {
                set.insert(at);
            } else {
                set.remove(&at);
            }
        }

        let Some(agents) = self.agents.get_mut() else { return };
        let led_its_agent = old.and_then(|old| agents.get(old.agent.as_ref()?)) == Some(&at);
        if led_its_agent && old.is_some_and(|old| old.agent != span.agent || old.started_at < span.started_at) {
            self.agents.take();
        } else {
            note_agent(agents, ledger, at);
        }
    }

    fn waiting(&self) -> &HashSet<usize> {
        self.waiting.get_or_init(|| {
            let mut above = HashSet::new();
            for &paused in &self.paused {
                let mut at = paused;
                while let Some(parent) = self.ledger.parent(at).filter(|&parent| above.insert(parent)) {
                    at = parent;
                }
            }
            above.retain(|at| self.running.contains(at));
            above
        })
    }

    /// The span as readers see it.
    pub fn shown(&self, at: usize) -> Arc<Span> {
        let stored = &self.ledger.spans()[at];
        if stored.status.is_finished() {
            return stored.clone();
        }
        let mut span = Span { revision: self.head.revision, ..Span::clone(stored) };
        let has_stopped_asking = self.head.is_polled && self.head.silent_since.is_some();
        if !has_stopped_asking && (span.status == Status::Paused || self.waiting().contains(&at)) {
            span.status = Status::Paused;
        } else if let Some(last_heard) = self.head.silent_since {
            span.stale = self.head.origin == Origin::Live;
            span.status = if span.stale { Status::Error } else { Status::Incomplete };
            span.error_preview = Some(if span.stale { STALE } else { UNFINISHED }.into());
            span.ended_at = Some(if span.stale { last_heard } else { self.last_moment() }.max(span.started_at));
        }
        Arc::new(span)
    }

    /// Every span as readers see it, in start order.
    pub fn shown_spans(&self) -> Vec<Arc<Span>> {
        let mut spans: Vec<_> = (0..self.span_count()).map(|at| self.shown(at)).collect();
        spans.sort_by(|a, b| a.order().cmp(&b.order()));
        spans
    }

    fn last_moment(&self) -> Time {
        self.picked(Pick::Last).map(|span| span.ended_at.unwrap_or(span.started_at)).unwrap_or_default()
    }

    pub fn turn(&self) -> Turn {
        let (head, totals) = (&self.head, self.ledger.totals());
        let root = self.root().map(|at| self.shown(at));
        let root = root.as_deref();
        let first = self.picked(Pick::First);
        let started_at = root.or(first).map(|span| span.started_at).unwrap_or_default();
        let (status, error, duration_ms) = match root {
            Some(root) => (root.status, root.error_preview.clone(), root.ended_at.map(|end| end.ms_since(started_at))),
            None if self.has_paused() && !(head.is_polled && head.silent_since.is_some()) => {
                (Status::Paused, None, None)
            }
            None if head.silent_since.is_none() => (Status::Running, None, None),
            None => (Status::Incomplete, Some(ROOTLESS.into()), Some(self.last_moment().ms_since(started_at))),
        };
        let stale = root.is_some_and(|root| root.stale);
        let trigger = root.filter(|root| root.kind == Kind::Trigger).map(|root| root.note.clone().unwrap_or_default());
        let message = self.picked(Pick::Message).filter(|_| trigger.is_none()).and_then(|s| s.input_preview.as_ref());
        let answer = self.picked(Pick::Answer).filter(|span| status.is_finished() || span.may_be_root());
        let is_unsent = self.pick(Pick::Answer).is_some_and(|at| self.is_kept_from_user(at));
        let answer = answer.filter(|_| !is_unsent).and_then(|span| span.output_preview.as_ref());
        let mut agents: Vec<_> = self.agents().iter().collect();
        agents.sort_by_key(|&(_, &first)| self.ledger.span(first).order());
        let (cost_usd, cost_incomplete) = self.ledger.cost();
        let is_wordless = self.pick(Pick::Message).or(self.pick(Pick::Answer)).is_none();
        let lacks_words = is_wordless && status == Status::Ok && head.origin == Origin::Batch && totals.llm_calls > 0;
        let mut warnings = head.warnings.clone();
        if lacks_words && warnings.is_empty() {
            warnings.push(NO_MESSAGES.into());
        }
        // These read every span, which a turn that is still growing must not pay for at each update.
        let mut flagged = Vec::new();
        let mut prompt = head.prompt.clone();
        if status != Status::Running {
            let spans: Vec<&Span> = self.ledger.spans().iter().map(AsRef::as_ref).collect();
            flagged =
                flagged_steps(&spans, root.filter(|_| status == Status::Ok && message.is_some()), answer.is_some());
            // What the server's own agents are sent also holds their state, which is no part of a version.
            prompt =
                prompt.or_else(|| self.main_call().filter(|_| head.origin != Origin::BuiltIn)?.gist.prompt.clone());
        }
        let flags: BTreeSet<Flag> = flagged.iter().map(|step| step.flag).collect();
        let derives_iterations = totals.iterations == 0 && head.origin != Origin::BuiltIn;
        Turn {
            id: head.id.clone(),
            project: head.project.clone(),
            environment: head.environment.clone(),
            conversation_id: head.conversation_id.clone(),
            user_id: head.user_id.clone(),
            release: head.release.clone(),
            tags: head.tags.clone(),
            metadata: head.metadata.clone(),
            prompt,
            flags: flags.into_iter().collect(),
            flagged_steps: flagged,
            scores: head.scores.clone(),
            test_run: head.test_run.clone(),
            key_name: head.key_name.clone(),
            waiting_calls: if status == Status::Paused { self.waiting_calls() } else { Vec::new() },
            origin: head.origin,
            name: root.or(first).map(|span| span.name.clone()).unwrap_or_default(),
            status,
            stale,
            error_count: totals.errors.max(stale.into()) as u64,
            error,
            user_message: message.map(|text| text.with_ellipsis()),
            final_text: answer.map(|text| text.with_ellipsis()),
            started_at,
            duration_ms,
            iterations: if derives_iterations { totals.llm_calls } else { totals.iterations } as u64,
            llm_calls: totals.llm_calls as u64,
            agents: agents.into_iter().map(|(name, _)| name.clone()).collect(),
            input_tokens: totals.input_tokens.count(),
            output_tokens: totals.output_tokens.count(),
            cost_usd,
            cost_incomplete,
            // A run's own bill covers work that its steps do not list.
            credits: root.and_then(|root| root.credits).or(totals.credits.money()),
            api_calls: root.and_then(|root| root.api_calls).map(u64::from).or(Some(totals.api_calls())),
            span_count: self.span_count(),
            revision: head.revision,
            warnings,
            trigger,
            forked_from: head.forked_from.clone(),
            simulated: totals.is_simulated(),
            shortened: [message, answer].into_iter().flatten().any(|text| text.is_cut()),
            snippet: None,
        }
    }
}
