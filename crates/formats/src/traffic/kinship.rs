//! How a request is related to the rounds before it.

use trace::{
    Time,
    message::{Message, Role},
};

use super::{
    prints::{ReplyPrint, Trail, real_call_ids},
    quoting::Words,
    round::{Asker, Card, Round, RoundId, Texts},
    tracker::{Key, RECENT_ROUNDS, Tracker},
};
use crate::wire::is_made_up;

/// SDKs wait at most about a minute before they try again.
const RETRY_MS: f64 = 120_000.0;
const NEXT_IN_TIME_MS: f64 = 30_000.0;
/// A program may have added replies of its own after the model's last.
const REPLIES_TRIED: usize = 4;

/// The round whose reply a request has in its history.
pub(super) struct Predecessor {
    pub id: RoundId,
    /// Where what is new begins in the request's dialogue.
    pub news_from: usize,
}

impl Asker {
    fn may_share_turn_with(&self, other: &Self) -> bool {
        let agree =
            |ours: &Option<String>, theirs: &Option<String>| ours.is_none() || theirs.is_none() || ours == theirs;
        agree(&self.project, &other.project) && agree(&self.conversation, &other.conversation)
    }
}

impl Texts {
    /// A word or two may stand in any instructions by chance.
    fn quote(&self, words: &Words) -> bool {
        self.asked.quotes(words) || words.count() > 2 && self.instructions.quotes(words)
    }
}

impl Tracker {
    /// The failed round that an equal request tries again.
    pub(super) fn retried(&self, request_print: u64, asker: &Asker, now: Time) -> Option<RoundId> {
        let is_waiting = |round: &Round| {
            let is_recent = now.ms_since(round.active_at) < RETRY_MS;
            round.has_failed && !round.is_followed && is_recent && asker.may_share_turn_with(&round.asker)
        };
        self.find(Key::Request(request_print)).find(|(_, round)| is_waiting(round)).map(|(id, _)| id)
    }

    pub(super) fn predecessor(&self, dialogue: &[Message], named: Option<&str>, asker: &Asker) -> Option<Predecessor> {
        if let Some((id, _)) = named.and_then(|response_id| self.find(Key::ProviderId(response_id)).next()) {
            return Some(Predecessor { id, news_from: 0 });
        }
        let replies = (0..dialogue.len()).rev().filter(|&at| dialogue[at].role == Role::Assistant);
        let by_history = replies.take(REPLIES_TRIED).find_map(|at| {
            Some(Predecessor { id: self.author_of(&dialogue[at], &dialogue[..at], asker)?, news_from: at + 1 })
        });
        // Where the provider keeps the history, only the results name the calls.
        by_history.or_else(|| {
            let call_id = &dialogue.first()?.results().next().filter(|result| !is_made_up(&result.call_id))?.call_id;
            let mut rounds = self.find(Key::ProviderId(call_id));
            let (id, _) = rounds.find(|(_, round)| !round.is_followed && asker.may_share_turn_with(&round.asker))?;
            Some(Predecessor { id, news_from: 0 })
        })
    }

    /// Some servers give every call the same id, so an id alone does not settle it.
    fn author_of(&self, reply: &Message, before: &[Message], asker: &Asker) -> Option<RoundId> {
        let print = ReplyPrint::of(reply);
        let trail = Trail::of(before);
        let call_ids = real_call_ids(reply);
        let question = before.iter().rfind(|message| message.role == Role::User).map(|it| Words::to_find(&it.text()));
        let by_id = call_ids.iter().take(1).flat_map(|call_id| self.find(Key::ProviderId(call_id)));
        let by_history = self.find(Key::ReplyAfter { gist: print.gist, text: trail.latest() });
        let by_reply = self.find(Key::Reply { gist: print.gist }).take(RECENT_ROUNDS);

        let ranked = by_id.chain(by_history).chain(by_reply).filter_map(|(id, round)| {
            let has_id = round.cards.iter().any(|card| call_ids.contains(&card.call_id.as_str()));
            let depth = trail.shared_depth(&round.trail);
            // A program may send the question with documents around it, and remember it without them.
            let was_asked = question.as_ref().is_none_or(|question| round.texts.asked.quotes(question));
            if !(has_id || depth > 0 || was_asked) || !asker.may_share_turn_with(&round.asker) {
                return None;
            }
            let is_same_reply = round.reply.as_ref() == Some(&print);
            let likeness = (has_id, depth, is_same_reply, trail.likeness(&round.trail));
            Some(((likeness, round.asker.system == asker.system, !round.is_followed, std::cmp::Reverse(id)), id))
        });
        ranked.max().map(|(_, id)| id)
    }

    /// The one tool call that is at work, unless the asker is another conversation of the agent that made it.
    pub(super) fn only_open_card(&self, asker: &Asker) -> Option<(&Round, &Card)> {
        let rounds = self.open_rounds().filter(|round| !round.asker.forces_tool);
        let open: Vec<(&Round, &Card)> = rounds
            .flat_map(|round| round.cards.iter().filter(|card| !card.has_ended).map(move |card| (round, card)))
            .collect();
        let is_innermost = |card: &Card| !open.iter().any(|(round, _)| round.place.within.contains(&card.span_id));
        let mut innermost = open.iter().filter(|(_, card)| is_innermost(card));
        let &(round, card) = innermost.next().filter(|_| innermost.next().is_none())?;
        let is_same_agent =
            |(other, _): &(&Round, &Card)| (other.asker.system, other.asker.tools) == (asker.system, asker.tools);
        Some((round, card)).filter(|_| !open.iter().any(is_same_agent) && asker.may_share_turn_with(&round.asker))
    }

    /// The latest round of each turn's own agent that has other instructions, and is next to the asker in time.
    fn neighbours(&self, asker: &Asker, now: Time) -> Vec<(RoundId, &Round)> {
        let mut latest: Vec<(RoundId, &Round)> = Vec::new();
        for (&id, round) in self.rounds.iter().rev().take(RECENT_ROUNDS) {
            if !round.place.is_member() && latest.iter().all(|(_, other)| other.place.turn_id != round.place.turn_id) {
                latest.push((id, round));
            }
        }
        latest.retain(|(id, round)| {
            let is_near = self.open.contains(id) || now.ms_since(round.active_at) < NEXT_IN_TIME_MS;
            is_near && round.asker.system != asker.system && asker.may_share_turn_with(&round.asker)
        });
        latest
    }

    /// Turns of one call that, it now shows, only guarded the turn that this request begins.
    pub(super) fn guards_before(
        &self,
        asker: &Asker,
        texts: &Texts,
        after: Option<RoundId>,
        now: Time,
    ) -> Vec<RoundId> {
        let is_guard = |(id, round): &(RoundId, &Round)| {
            let answer = &round.texts.answer;
            let is_judged = !asker.has_tools && (answer.count() > 1 && texts.quote(answer) || *answer == texts.message);
            let is_alone = round.starts_turn && !round.asker.has_tools && !round.is_followed && Some(*id) != after;
            is_alone && round.texts.quote(&texts.message) && !is_judged
        };
        self.neighbours(asker, now).into_iter().filter(is_guard).map(|(id, _)| id).collect()
    }

    /// A round of the turn that this request guards or judges. A history that it extends is not a quotation.
    pub(super) fn checked_turn(
        &self,
        asker: &Asker,
        texts: &Texts,
        after: Option<RoundId>,
        now: Time,
    ) -> Option<RoundId> {
        let extended = after.and_then(|id| self.rounds.get(&id)).map(|round| &round.place.turn_id);
        let is_quoted = |round: &Round| texts.quote(&round.texts.answer) || texts.quote(&round.texts.message);
        let mut neighbours = self.neighbours(asker, now).into_iter().filter(|_| !asker.has_tools);
        neighbours.find(|(_, round)| Some(&round.place.turn_id) != extended && is_quoted(round)).map(|(id, _)| id)
    }
}
