//! Gives a new request its place: in a turn that goes on, under a tool, beside a turn, or in a new one.

use std::sync::Arc;

use trace::{
    Kind, SpanUpdate, Status, TeamRole, Time,
    message::{Message, Request, Role, ToolResult},
};

use super::{
    amendment::Amendment,
    kinship::Predecessor,
    prints::{Trail, dialogue, of_text, print},
    quoting::Words,
    recordings::system_prompt,
    round::{Asker, Card, Place, Round, RoundId, Texts},
    tracker::{Key, Reach, Tracker},
};

const NO_RESULT: &str = "The program went on without a result for this call.";

/// What a request's headers say of it.
#[derive(Clone, Debug, Default)]
pub struct Labels {
    pub project: Option<String>,
    pub conversation: Option<String>,
    pub user: Option<String>,
    pub trace_id: Option<String>,
}

pub struct Asked<'a> {
    /// As the program sent it.
    pub request: &'a Request,
    pub bytes: &'a [u8],
    /// The name of a new turn, where the program has none.
    pub provider: &'a str,
    pub previous_response_id: Option<&'a str>,
    pub forces_tool: bool,
    pub labels: &'a Labels,
}

/// A call whose result the request brings.
pub struct Answered {
    pub place: Place,
    pub card: Card,
    pub result: ToolResult,
}

pub struct Begun {
    pub round: RoundId,
    pub place: Place,
    pub amendments: Vec<Arc<Amendment>>,
    pub answered: Vec<Answered>,
}

/// A request while it is being placed.
struct Newcomer<'a> {
    asked: &'a Asked<'a>,
    asker: Asker,
    texts: Texts,
    /// The user's message.
    message: String,
    now: Time,
}

impl<'a> Newcomer<'a> {
    fn of(asked: &'a Asked<'a>, dialogue: &[Message], now: Time) -> Self {
        let Asked { request, labels, .. } = asked;
        let instructions = system_prompt(request);
        let from_user = dialogue.iter().rev().filter(|message| message.role == Role::User).map(Message::text);
        let message = from_user.into_iter().find(|text| !text.trim().is_empty()).unwrap_or_default();
        let asker = Asker {
            system: of_text(&instructions),
            tools: print(request.tools.iter().map(|tool| &tool.name).collect::<Vec<_>>()),
            has_tools: !request.tools.is_empty() && !asked.forces_tool,
            forces_tool: asked.forces_tool,
            project: labels.project.clone(),
            conversation: labels.conversation.clone(),
        };
        let texts = Texts {
            asked: Words::of(&message),
            instructions: if asker.has_tools { Words::default() } else { Words::of(&instructions) },
            message: Words::to_find(&message),
            answer: Words::default(),
        };
        Self { asked, asker, texts, message, now }
    }
}

impl Tracker {
    pub fn begin(&mut self, asked: &Asked, now: Time) -> Begun {
        let dialogue = dialogue(&asked.request.messages);
        let new = Newcomer::of(asked, &dialogue, now);
        let request_print = print(asked.bytes);
        let retried = self.retried(request_print, &new.asker, now);
        let predecessor = match retried {
            Some(id) => Some(Predecessor { id, news_from: dialogue.len() }),
            None => self.predecessor(&dialogue, asked.previous_response_id, &new.asker),
        };
        let after = predecessor.as_ref().map(|earlier| earlier.id);
        let answered = predecessor.map(|earlier| self.take_results(&earlier, &dialogue, now)).unwrap_or_default();
        let goes_on = retried.is_some() || !answered.is_empty();

        let (place, starts_turn) = match after.filter(|_| goes_on) {
            Some(id) => (self.reopened(id), retried.is_some() && self.rounds[&id].starts_turn),
            None => self.new_place(&new, after, dialogue.last().is_some_and(|last| last.role == Role::Assistant)),
        };
        let earlier = after.and_then(|id| self.rounds.get_mut(&id));
        let amendments = earlier.as_ref().map(|round| round.amendments.clone()).unwrap_or_default();
        let Newcomer { asker, mut texts, .. } = new;
        let mut earlier_count = 0;
        if let Some(earlier) = earlier {
            earlier.is_followed = true;
            if goes_on {
                earlier_count = earlier.earlier_count + 1;
                texts.message = earlier.texts.message.clone();
            }
        }
        let trail = Trail::of(&dialogue);
        let round = Round {
            place: place.clone(),
            asker,
            trail,
            texts,
            amendments: amendments.clone(),
            starts_turn,
            earlier_count,
            ..Round::default()
        };
        let round = self.start_round(round, now);
        self.list_under(round, Key::Request(request_print));
        if let Some(trace_id) = &asked.labels.trace_id {
            self.list_under(round, Key::Trace(trace_id));
            let span_id = self.span_of(round);
            self.updates.push(SpanUpdate { same_turn_as: vec![trace_id.clone()], ..place.update(&span_id) });
        }
        Begun { round, place, amendments, answered }
    }

    /// Ends the round that the request goes on from. Empty unless this is the first to bring results for its calls.
    fn take_results(&mut self, earlier: &Predecessor, dialogue: &[Message], now: Time) -> Vec<Answered> {
        let Some(round) = self.rounds.get(&earlier.id).filter(|it| !it.is_followed && !it.cards.is_empty()) else {
            return Vec::new();
        };
        let (before, news) = dialogue.split_at(earlier.news_from);
        let calls: Vec<_> = before.last().into_iter().flat_map(Message::calls).collect();
        let mut waiting = round.cards.clone();
        let mut answered = Vec::new();
        for result in news.iter().flat_map(Message::results) {
            // A framework may have given the calls ids of its own, but keeps their order.
            let by_order = || {
                let at = calls.iter().position(|call| call.id == result.call_id)?;
                let nth = calls[..at].iter().filter(|call| call.name == calls[at].name).count();
                round.cards.iter().filter(|card| card.name == calls[at].name).nth(nth)
            };
            let has_id = |card: &&Card| card.call_id == result.call_id && !crate::wire::is_made_up(&card.call_id);
            let Some(card) = round.cards.iter().find(has_id).or_else(by_order) else { continue };
            waiting.retain(|other| other.span_id != card.span_id);
            answered.push(Answered { place: round.place.clone(), card: card.clone(), result: result.clone() });
        }
        if answered.is_empty() {
            self.give_up(earlier.id, NO_RESULT, now);
            return answered;
        }
        let place = round.place.clone();
        self.end_cards(&place, &waiting, NO_RESULT, now);
        self.end_round(earlier.id, Status::Ok, None, now);
        for card in self.rounds.get_mut(&earlier.id).into_iter().flat_map(|round| &mut round.cards) {
            card.arguments.take();
        }
        answered
    }

    fn reopened(&mut self, id: RoundId) -> Place {
        let place = self.rounds[&id].place.clone();
        if !matches!(self.reach, Reach::Turn(_)) || place.is_member() {
            self.updates.push(SpanUpdate { reopens: true, ..place.update(&place.span_id) });
        }
        place
    }

    /// For a request that answers no call. Also returns whether it starts a turn.
    fn new_place(&mut self, new: &Newcomer, after: Option<RoundId>, ends_with_reply: bool) -> (Place, bool) {
        if let Some(place) = self.within_tool(new, after) {
            return (place, false);
        }
        let guards = match &self.reach {
            Reach::Turn(place) => return (place.clone(), false),
            Reach::Server => Vec::new(),
            Reach::Process(_) => self.guards_before(&new.asker, &new.texts, after, new.now),
        };
        if guards.is_empty() {
            if let Some(place) = self.beside_turn(new, after.filter(|_| ends_with_reply), after) {
                return (place, false);
            }
            let trace_id = new.asked.labels.trace_id.as_deref();
            let same_trace = trace_id.and_then(|id| self.find(Key::Trace(id)).find(|(_, it)| !it.place.is_member()));
            if let Some((id, _)) = same_trace {
                return (self.reopened(id), false);
            }
        }
        let place = self.open_turn(new, after, &guards);
        guards.into_iter().for_each(|guard| self.adopt(guard, &place));
        (place, true)
    }

    fn within_tool(&mut self, new: &Newcomer, after: Option<RoundId>) -> Option<Place> {
        if matches!(self.reach, Reach::Server) {
            return None;
        }
        let earlier = after.map(|id| (id, &self.rounds[&id].place));
        if let Some((id, place)) = earlier {
            let tool = place.within.last()?;
            let is_at_work = |round: &Round| round.cards.iter().any(|card| card.span_id == *tool && !card.has_ended);
            if self.open_rounds().any(is_at_work) {
                return Some(self.reopened(id));
            }
        }
        let (round, card) = self.only_open_card(&new.asker)?;
        let mut outer = Place { agent: Some(card.name.clone()), ..round.place.clone() };
        let (parent_id, name) = (card.span_id.clone(), card.name.clone());
        outer.within.push(parent_id.clone());
        Some(self.open_member(outer, parent_id, &name, new))
    }

    /// `shown_whole` is a round whose whole exchange the request ends with, and adds nothing to.
    fn beside_turn(&mut self, new: &Newcomer, shown_whole: Option<RoundId>, after: Option<RoundId>) -> Option<Place> {
        let Reach::Process(_) = self.reach else { return None };
        let is_other = |id: &RoundId| !new.asker.has_tools && self.rounds[id].asker.system != new.asker.system;
        let id = shown_whole.filter(is_other).or_else(|| self.checked_turn(&new.asker, &new.texts, after, new.now))?;
        let name = if self.open.contains(&id) { "guard" } else { "judge" };
        let outer = Place { agent: Some(name.into()), within: Vec::new(), ..self.rounds[&id].place.clone() };
        let parent_id = outer.root_id.clone();
        Some(self.open_member(outer, parent_id, name, new))
    }

    fn open_member(&mut self, outer: Place, parent_id: String, name: &str, new: &Newcomer) -> Place {
        let place = Place { span_id: self.new_id(12), ..outer };
        self.updates.push(SpanUpdate {
            parent_id: Some(parent_id),
            role: Some(TeamRole::Member),
            task: Some(new.message.clone()),
            ..Self::opening(&place, &place.span_id, Kind::Agent, name, new.now)
        });
        place
    }

    fn open_turn(&mut self, new: &Newcomer, after: Option<RoundId>, guards: &[RoundId]) -> Place {
        let labels = new.asked.labels;
        let agent = if let Reach::Process(name) = &self.reach { Some(name.clone()) } else { None };
        let earlier = after.iter().chain(guards).next().map(|id| self.rounds[id].place.conversation_id.clone());
        let unused_trace_id = labels.trace_id.clone().filter(|id| self.find(Key::Trace(id)).next().is_none());
        let root_id = self.new_id(12);
        let place = Place {
            turn_id: unused_trace_id.unwrap_or_else(|| self.new_id(32)),
            span_id: root_id.clone(),
            root_id,
            conversation_id: labels.conversation.clone().or(earlier).unwrap_or_else(|| self.new_id(32)),
            agent,
            within: Vec::new(),
        };
        let started_at = guards.iter().map(|id| self.rounds[id].started_at).min().unwrap_or(new.now);
        let name = place.agent.as_deref().unwrap_or(new.asked.provider);
        self.updates.push(SpanUpdate {
            root: Some(true),
            input: Some(new.message.clone()).filter(|message| !message.is_empty()).map(Into::into),
            project: labels.project.clone(),
            conversation_id: Some(place.conversation_id.clone()),
            user_id: labels.user.clone(),
            ..Self::opening(&place, &place.root_id, Kind::Handler, name, started_at)
        });
        place
    }

    /// Makes a guard's turn a part of the turn that it guarded.
    fn adopt(&mut self, guard: RoundId, main: &Place) {
        let old = self.rounds[&guard].place.clone();
        self.updates.push(SpanUpdate {
            parent_id: Some(main.root_id.clone()),
            kind: Some(Kind::Agent),
            name: Some("guard".into()),
            agent: Some("guard".into()),
            role: Some(TeamRole::Member),
            root: Some(false),
            ..old.update(&old.root_id)
        });
        self.updates.push(SpanUpdate { same_turn_as: vec![old.turn_id.clone()], ..main.update(&main.root_id) });
        for round in self.rounds.range_mut(guard..).map(|(_, round)| round) {
            // Its updates keep their turn's id, so that none gets to the joined turn ahead of its span.
            if round.place.turn_id == old.turn_id {
                round.place.root_id.clone_from(&main.root_id);
                round.place.conversation_id.clone_from(&main.conversation_id);
            }
        }
    }
}
