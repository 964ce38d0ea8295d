//! The tool calls that a program is working on: those that its wrapped functions report, and those that never end.

use serde_json::Value;
use trace::{Kind, SpanUpdate, Status, Time, text_of};

use super::{
    prints::canonical,
    round::{Card, Ending, Place, RoundId},
    tracker::{Reach, Tracker},
};

/// The card that a call of a wrapped function has.
pub struct Claim {
    pub place: Place,
    pub card: Card,
    /// No model asked for this call.
    pub is_programs_own: bool,
}

/// How many arguments the two have in common, unless they disagree on one. A program may add some, or convert them.
fn agreement(asked: &Value, given: &Value) -> Option<usize> {
    let shared = asked.as_object().into_iter().flatten().filter_map(|(key, value)| Some((value, given.get(key)?)));
    let agree = |(asked, given): (&Value, &Value)| {
        let is_filled_in = asked.is_null() || asked.is_object() && agreement(asked, given).is_some();
        is_filled_in || text_of(&canonical(asked)) == text_of(&canonical(given))
    };
    shared.clone().all(agree).then(|| shared.count())
}

impl Tracker {
    pub fn claim(&mut self, name: &str, input: &Value, now: Time) -> Claim {
        let mut fits = Vec::new();
        for &id in &self.open {
            for (at, card) in self.rounds[&id].cards.iter().enumerate().filter(|(_, card)| !card.is_claimed) {
                // A function may go by another name than its tool.
                let shared = agreement(&card.arguments, input).filter(|&count| count > 0 || card.name == name);
                let is_equal = canonical(&card.arguments) == canonical(input);
                if let Some(shared) = shared.filter(|_| card.name == name || is_equal && !self.was_offered(name)) {
                    fits.push(((card.name == name, shared, std::cmp::Reverse((id, at))), id, at));
                }
            }
        }
        let Some((round, at)) = fits.into_iter().max().and_then(|(_, id, at)| Some((self.rounds.get_mut(&id)?, at)))
        else {
            return self.own_card(name, input, now);
        };
        round.cards[at].is_claimed = true;
        Claim { place: round.place.clone(), card: round.cards[at].clone(), is_programs_own: false }
    }

    fn was_offered(&self, name: &str) -> bool {
        self.open_rounds().flat_map(|round| &round.cards).any(|card| card.name == name)
    }

    /// It goes under the one call at work, or else in the one turn at work. Otherwise it is a turn of its own.
    fn own_card(&mut self, name: &str, input: &Value, now: Time) -> Claim {
        let span_id = self.new_id(12);
        let turn_id = self.new_id(32);
        let cards = self.open_rounds().flat_map(|round| round.cards.iter().map(move |card| (round, card)));
        let at_work: Vec<_> = cards.filter(|(_, card)| !card.has_ended).collect();
        let (place, parent_id) = match (&at_work[..], &self.reach, self.open_rounds().next()) {
            ([(round, card)], ..) => (round.place.clone(), Some(card.span_id.clone())),
            (_, Reach::Turn(place), _) => (place.clone(), Some(place.root_id.clone())),
            (_, _, Some(round)) if self.open_turns().len() == 1 => {
                (round.place.clone(), Some(round.place.root_id.clone()))
            }
            _ => (Place { turn_id, ..Place::default() }, None),
        };
        let opening = Self::opening(&place, &span_id, Kind::Tool, name, now);
        self.updates.push(SpanUpdate { parent_id, input: Some(input.clone()), ..opening });
        let card = Card { span_id, name: name.into(), arguments: input.clone(), is_claimed: true, ..Card::default() };
        Claim { place, card, is_programs_own: true }
    }

    pub fn end_claim(&mut self, span_id: &str) {
        for id in &self.open {
            let cards = self.rounds.get_mut(id).into_iter().flat_map(|round| &mut round.cards);
            cards.filter(|card| card.span_id == span_id).for_each(|card| card.has_ended = true);
        }
    }

    /// Ends the rounds whose calls have waited since before `cutoff`. A late result still finds its card.
    pub fn give_up_before(&mut self, cutoff: Time, cause: &str, now: Time) {
        let is_overdue = |id: &RoundId| !self.rounds[id].cards.is_empty() && self.rounds[id].active_at <= cutoff;
        let overdue: Vec<RoundId> = self.open.iter().rev().copied().filter(is_overdue).collect();
        overdue.into_iter().for_each(|id| self.give_up(id, cause, now));
    }

    pub(super) fn give_up(&mut self, id: RoundId, cause: &str, now: Time) {
        let Some(round) = self.rounds.get(&id).filter(|_| self.open.contains(&id)) else { return };
        let (place, cards) = (round.place.clone(), round.cards.clone());
        let ending = match &cards[..] {
            [card] if round.asker.forces_tool => Ending::Answer(card.arguments.to_string()),
            // A tool's result may be the program's answer, with no further model call.
            _ if cards.iter().all(|card| card.has_ended) => Ending::Answer(String::new()),
            _ => Ending::Short(Status::Incomplete, cause.into()),
        };
        self.end_cards(&place, &cards, cause, now);
        self.finish(id, ending, now);
    }

    pub fn end_cards(&mut self, place: &Place, cards: &[Card], cause: &str, now: Time) {
        let ending = |card: &Card| SpanUpdate {
            status: Some(Status::Incomplete),
            ended_at: Some(now),
            error: Some(cause.into()),
            ..place.update(&card.span_id)
        };
        self.updates.extend(cards.iter().filter(|card| !card.has_ended).map(ending));
    }
}
