//! Holds a reply's tool calls until each is decided, and works out what the program then gets.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use axum::body::Bytes;
use formats::{
    rules::unmask::holds_mask,
    traffic::Card,
    wire::{Framing, Reply},
};
use futures::{StreamExt, future::try_join_all};
use serde_json::Value;
use tokio::time::Instant;
use trace::{
    GivenOutput, Pause, SpanUpdate, Status, Verdict,
    message::{Message, ToolResult},
    text_of,
};

use super::{exchange::Exchange, host::Undelivered, reading::Trouble, source::written, state::Proxy};
use crate::{
    journal::{Decided, Outcome},
    pause::{FROM_A_FILE, MASK_WARNING, STOPPED, released_arguments},
    playback::Purpose,
};

/// A server that restarts within this time still has the pause.
const LONGEST_ABSENCE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(50);
/// A model may repeat a call that a recording rejects, without end.
const MOST_HIDDEN_ROUNDS: usize = 50;

/// A reply that has ended, and of which the program lacks the calls.
pub struct Held {
    /// What the program has of it already.
    pub sent: Reply,
    /// The rest, as it came.
    pub bytes: Vec<u8>,
    pub framing: Framing,
}

/// What becomes of one call.
#[expect(clippy::large_enum_variant, reason = "it is made once for a call, and never kept")]
enum Course {
    Hand,
    HandEdited(Value),
    Withhold(Outcome),
}

/// Why the program gets an error in place of its reply.
struct Stopped(Status, String);

/// While it lives, the program's time does not count.
struct Holding(Arc<Proxy>);

impl Drop for Holding {
    fn drop(&mut self) {
        self.0.replies_held.fetch_sub(1, Ordering::Relaxed);
    }
}

/// The rest of the body.
pub async fn settle(exchange: &mut Exchange, held: Held) -> Bytes {
    let framing = held.framing;
    match rest_of_reply(exchange, held).await {
        Ok(bytes) => {
            exchange.close();
            bytes
        }
        Err(Stopped(status, cause)) => {
            exchange.abandon(status, &cause);
            let error = exchange.codec.write_error(&format!("agent-steps: {cause}"));
            if framing == Framing::Events { error.to_text().into() } else { error.data.into() }
        }
    }
}

async fn rest_of_reply(exchange: &mut Exchange, Held { sent, bytes, framing }: Held) -> Result<Bytes, Stopped> {
    let mut truth: Vec<Message> = Vec::new();
    for hidden_rounds in 0..MOST_HIDDEN_ROUNDS {
        check_whole(exchange)?;
        exchange.end_call();
        let mut reply = exchange.reading.reply.clone();
        let (cards, courses) = decide(exchange).await?;
        if hidden_rounds == 0 && courses.iter().all(|course| matches!(course, Course::Hand)) {
            exchange.hand_over(&reply, cards, None);
            return Ok(bytes.into());
        }

        let message = exchange.message_of(&reply);
        let asked = || message.calls().zip(&courses);
        let arguments = |(call, course): (&trace::message::ToolCall, &Course)| match course {
            Course::HandEdited(edited) => text_of(edited).into_owned(),
            Course::Hand | Course::Withhold(_) => call.arguments.clone(),
        };
        reply.revise_calls(asked().map(arguments).map(Some));
        let mut exchanged = vec![exchange.message_of(&reply)];
        exchanged.extend(asked().filter_map(|(call, course)| result_message(&call.id, course)));
        truth.extend(exchanged.iter().cloned());

        let is_withheld = |at: &usize| matches!(courses[*at], Course::Withhold(_));
        let withheld: Vec<usize> = (0..courses.len()).filter(is_withheld).collect();
        if !courses.is_empty() && withheld.len() == courses.len() {
            ask_again(exchange, &exchanged).await?;
            continue;
        }
        reply.revise_calls(asked().enumerate().map(|(at, call)| Some(arguments(call)).filter(|_| !is_withheld(&at))));
        if hidden_rounds == 0 {
            reply = reply.without(&sent);
        } else if !sent.text().is_empty() {
            reply.begin_paragraph();
        }
        let reply = reply.after(&sent);
        let handed = cards.into_iter().enumerate().filter(|(at, _)| !is_withheld(at)).map(|(_, card)| card);
        exchange.hand_over(&reply, handed.collect(), Some((truth, withheld)));
        return Ok(written(exchange.codec, framing, &reply, &sent));
    }
    Err(Stopped(
        Status::Error,
        format!("The model made {MOST_HIDDEN_ROUNDS} replies in a row whose calls were all withheld."),
    ))
}

/// Part of a call may be enough for the program to run it.
fn check_whole(exchange: &Exchange) -> Result<(), Stopped> {
    match &exchange.reading.trouble {
        Some(Trouble::Failed(sentence)) => Err(Stopped(Status::Error, sentence.clone())),
        Some(Trouble::Unreadable(problem)) if exchange.reading.reply.ending.is_none() => {
            Err(Stopped(Status::Error, format!("The model's reply could not be held, since {problem}.")))
        }
        _ => Ok(()),
    }
}

fn result_message(call_id: &str, course: &Course) -> Option<Message> {
    let Course::Withhold(outcome) = course else { return None };
    let text = outcome.error.clone().unwrap_or_else(|| text_of(&outcome.result).into_owned());
    Some(Message::of_result(ToolResult { call_id: call_id.into(), text, is_error: outcome.error.is_some() }))
}

async fn ask_again(exchange: &mut Exchange, exchanged: &[Message]) -> Result<(), Stopped> {
    if !exchange.go_on_with(exchanged) {
        let cause = "The call was withheld, and the model cannot be told, since the request could not be read.";
        return Err(Stopped(Status::Error, cause.into()));
    }
    let mut source = exchange.ask().await.map_err(|refused| Stopped(Status::Error, refused.message))?;
    while let Some(chunk) = source.chunks.next().await {
        let chunk =
            chunk.map_err(|broken| Stopped(Status::Error, format!("The model's stream was cut short: {broken}.")))?;
        for event in exchange.reading.push(&chunk) {
            exchange.reading.read_event(&event);
        }
        exchange.stream_texts();
    }
    let last_event = exchange.reading.splitter.finish();
    exchange.reading.read_event(&last_event);
    exchange.reading.end();
    Ok(())
}

/// What a playback has on record for the call, if it came before the step.
fn recorded_course(proxy: &Proxy, card: &Card) -> Option<Course> {
    let played = proxy.settings.playback.as_ref()?.tool(card.recording?);
    let outcome = Some(&played.call.outcome).filter(|_| played.is_reused)?;
    Some(match &outcome.edited_arguments {
        _ if outcome.rejected || outcome.is_given => Course::Withhold(outcome.clone()),
        Some(edited) => Course::HandEdited(edited.clone()),
        None => Course::Hand,
    })
}

/// The pause that the call must have, if any.
fn pause_of(exchange: &Exchange, card: &Card, recorded: Option<&Course>) -> Option<Pause> {
    let settings = &exchange.proxy().settings;
    let purpose = settings.playback.as_ref().map(|playback| playback.purpose);
    let is_recorded_call = exchange.is_from_recording() && !matches!(recorded, Some(Course::Withhold(_)));
    let sends_mask = is_recorded_call && holds_mask(&card.arguments);
    let reason = match purpose {
        Some(Purpose::Test { .. }) => return None,
        Some(_) if sends_mask => Some(MASK_WARNING),
        Some(Purpose::ImportedFork) if is_recorded_call => Some(FROM_A_FILE),
        _ if recorded.is_some() => return None,
        _ if settings.step_mode || exchange.breakpoints().contains(&card.name) => None,
        _ => return None,
    };
    Some(Pause {
        editable: card.arguments.is_object()
            || exchange.schema_of(&card.name).is_some_and(|it| it["properties"] != serde_json::json!({})),
        schema: exchange.schema_of(&card.name),
        output: GivenOutput::Allowed,
        sends_mask,
        reason: reason.map(Into::into),
        ..Pause::default()
    })
}

/// Shows each call of the round's reply, and returns its card and its course once all are known.
async fn decide(exchange: &mut Exchange) -> Result<(Vec<Card>, Vec<Course>), Stopped> {
    let proxy = exchange.proxy().clone();
    let mut cards = exchange.cards(&exchange.message_of(&exchange.reading.reply));
    let mut known = Vec::new();
    for (index, card) in cards.iter().enumerate() {
        let recorded = recorded_course(&proxy, card);
        let Some(pause) = pause_of(exchange, card, recorded.as_ref()) else {
            known.push(Some(recorded.unwrap_or(Course::Hand)));
            continue;
        };
        let opening = exchange.steps.card_opening(index, card);
        exchange.reporter.show(vec![SpanUpdate {
            status: Some(Status::Paused),
            pause: Some(Box::new(pause)),
            ..opening
        }]);
        exchange.waiting_cards.push(card.span_id.clone());
        known.push(None);
    }

    proxy.replies_held.fetch_add(1, Ordering::Relaxed);
    let holding = Holding(proxy.clone());
    let turn_id = exchange.steps.place.turn_id.clone();
    let courses = try_join_all(cards.iter().zip(known).map(async |(card, known)| match known {
        Some(course) => Ok(course),
        None => course_of(&decision(&proxy, &turn_id, card).await?, card),
    }))
    .await?;
    drop(holding);

    for (index, (card, course)) in cards.iter_mut().zip(&courses).enumerate() {
        if let Course::HandEdited(edited) = course {
            card.unedited_arguments = Some(std::mem::replace(&mut card.arguments, edited.clone()));
        }
        show_course(exchange, index, card, course);
    }
    Ok((cards, courses))
}

fn show_course(exchange: &mut Exchange, index: usize, card: &Card, course: &Course) {
    let mut update = exchange.steps.place.update(&card.span_id);
    if !exchange.waiting_cards.contains(&card.span_id) {
        let opening = exchange.steps.card_opening(index, card);
        let note = match course {
            Course::Hand => None,
            Course::HandEdited(_) => Some("edited"),
            Course::Withhold(outcome) if outcome.rejected => Some("rejected"),
            Course::Withhold(_) => Some("answered"),
        };
        exchange.reporter.show(vec![SpanUpdate { note: note.map(Into::into), ..opening }]);
        update.reused = Some(true);
    }
    if let Course::Withhold(outcome) = course {
        exchange.waiting_cards.retain(|id| *id != card.span_id);
        exchange.reporter.end_card(update, card, outcome.clone());
    }
}

async fn decision(proxy: &Proxy, turn_id: &str, card: &Card) -> Result<Decided, Stopped> {
    let mut absent_since = None;
    loop {
        match proxy.host.decision(turn_id, &card.span_id).await {
            Ok(Some(decided)) => return Ok(decided),
            Ok(None) => absent_since = None,
            // At first the card may not have arrived yet.
            Err(Undelivered::ForNow(_))
                if absent_since.get_or_insert_with(Instant::now).elapsed() < LONGEST_ABSENCE => {}
            Err(cause) => {
                let name = &card.name;
                return Err(Stopped(
                    Status::Error,
                    format!("The call of {name} did not run, since nobody could decide on it: {cause}."),
                ));
            }
        }
        tokio::time::sleep(RETRY).await;
    }
}

fn course_of(decided: &Decided, card: &Card) -> Result<Course, Stopped> {
    Ok(match (decided.verdict, decided.output()) {
        (Verdict::Reject, _) if decided.reason.as_deref() == Some(STOPPED) => {
            return Err(Stopped(Status::Cancelled, STOPPED.into()));
        }
        (Verdict::Reject, _) => Course::Withhold(Outcome::rejected(decided.reason.as_deref())),
        (Verdict::Answer, output) => Course::Withhold(Outcome::given(output.cloned().unwrap_or_default())),
        (Verdict::Approve, _) => match released_arguments(decided, &card.name, &card.arguments) {
            Ok(arguments) if arguments == card.arguments => Course::Hand,
            Ok(arguments) => Course::HandEdited(arguments),
            Err(withheld) => Course::Withhold(Outcome::failed(withheld)),
        },
    })
}
