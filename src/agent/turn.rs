//! A run from loading its journal to the commit that ends its turn.

use std::{collections::HashSet, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use trace::{Kind, Origin, SpanUpdate, Status, message::Part};

use super::{
    agent_loop,
    host::Host,
    place::Place,
    program,
    rehearsal::Rehearsal,
    remote,
    run::{CUT_OFF, RETRY_STORE, Run, Setup, Stop},
    shared_state::SharedState,
    team,
};
use crate::{
    journal::{self, Context, Entry, Journal, Recipe, Request, StepId},
    live::{Condition, Control, Live},
    playback::Playback,
    refusal::Refusal,
    store::RunChange,
};

const STOP_NOTICE_PATIENCE: Duration = Duration::from_secs(2);

pub enum Ending {
    Over,
    /// With the calls whose decision would let it go on.
    Paused(Vec<StepId>),
}

/// What a new turn brings along. A resumed one reads its journal from the store.
pub struct Fresh {
    pub journal: Journal,
    pub rehearsal: Option<Arc<Rehearsal>>,
    pub playback: Option<Arc<Playback>>,
}

pub async fn perform(host: &Arc<Host>, turn_id: &str, fresh: Option<Fresh>, stop: &CancellationToken) -> Ending {
    let closing = &host.live.closing;
    let run = match closing.run_until_cancelled(load_patiently(host, turn_id, fresh)).await {
        Some(Ok(setup)) => Run::new(host.clone(), setup),
        Some(Err(refusal)) => {
            end(&host.live, turn_id, Status::Error, Some(refusal.to_string()), vec![Condition::Held]).await.ok();
            return Ending::Over;
        }
        None => return Ending::Over,
    };
    let bug = |_| Err(Stop::failed("The run hit a bug in agent-steps; see its log."));
    let outcome = tokio::select! {
        outcome = AssertUnwindSafe(answer(&run)).catch_unwind() => outcome.unwrap_or_else(bug),
        () = stop.cancelled() => Err(Stop::Cancelled),
        () = closing.cancelled() => {
            let only_if = unless_it_can_wait(run.request.recipe.origin());
            let finish = Finish { error: Some(CUT_OFF.into()), only_if, ..Finish::of(Status::Incomplete) };
            return if finish.commit(&run).await { Ending::Over } else { Ending::Paused(Vec::new()) };
        }
    };
    let finish = match outcome {
        Ok(answer) => Finish { answer: Some(answer).filter(|answer| !answer.is_empty()), ..Finish::of(Status::Ok) },
        Err(Stop::Failed(error)) => Finish { error: Some(error), ..Finish::of(Status::Error) },
        Err(Stop::Paused) => return Ending::Paused(std::mem::take(&mut run.state().awaited)),
        Err(Stop::Cancelled) => {
            let notice = run.state().stop_notice.take();
            if let Some(notice) = notice {
                notice.timeout(STOP_NOTICE_PATIENCE).send().await.ok();
            }
            Finish::of(Status::Cancelled)
        }
    };
    finish.commit(&run).await;
    Ending::Over
}

/// A paused turn outlasts its server, but a program that waits does not.
pub fn unless_it_can_wait(origin: Origin) -> Vec<Condition> {
    if origin == Origin::Program { Vec::new() } else { vec![Condition::NotPaused] }
}

/// Ends a turn without running it.
pub async fn end(
    live: &Live,
    turn_id: &str,
    status: Status,
    error: Option<String>,
    only_if: Vec<Condition>,
) -> Result<bool, Refusal> {
    let run = Some(RunChange::End { shared: Vec::new() });
    Ok(live.control(Control { only_if, end_unfinished: Some((status, error)), run, ..Control::of(turn_id) }).await?)
}

async fn answer(run: &Run) -> Result<String, Stop> {
    match &run.request.recipe {
        Recipe::Agent(agent) => {
            let history = run.state().after.history.clone();
            agent_loop::converse(run, &Place::top(&agent.name), agent, history).await
        }
        Recipe::Trace(trace) => {
            let history = run.state().after.history.clone();
            agent_loop::converse(run, &Place::top(&trace.agent.name), &trace.agent, history).await
        }
        Recipe::Program => program::drive(run).await,
        Recipe::Team(team) => team::work(run, team).await,
        Recipe::Remote => remote::drive(run).await,
    }
}

/// A store that fails for a moment must not end a run that someone has approved.
async fn load_patiently(host: &Host, turn_id: &str, mut fresh: Option<Fresh>) -> Result<Setup, Refusal> {
    let rehearsal = fresh.as_ref().and_then(|fresh| fresh.rehearsal.clone());
    let playback = fresh.as_ref().and_then(|fresh| fresh.playback.clone());
    loop {
        match load(host, turn_id, fresh.take().map(|fresh| fresh.journal)).await {
            Err(Refusal::Live(error)) if !error.is_damage() => tokio::time::sleep(RETRY_STORE).await,
            loaded => return loaded.map(|setup| Setup { rehearsal, playback, ..setup }),
        }
    }
}

async fn load(host: &Host, turn_id: &str, fresh: Option<Journal>) -> Result<Setup, Refusal> {
    let live = &host.live;
    let mut earlier_spans = HashSet::new();
    let mut is_stopping = false;
    let mut journal = match fresh {
        Some(journal) => journal,
        None => {
            let turn = live.stored_turn(turn_id).await?.ok_or_else(|| Refusal::no_turn(turn_id))?;
            earlier_spans.extend(turn.state.shown_spans().iter().map(|span| span.id.clone()));
            is_stopping = live.leases().await?.iter().any(|lease| lease.turn_id == turn_id && lease.stop_asked);
            Journal::load(live, turn_id).await?
        }
    };
    let mut request =
        journal.request().cloned().ok_or_else(|| Refusal::conflict("The turn's journal has no request."))?;
    if let Ok(today) = host.config().entry(Some(&request.agent)) {
        request.recipe.replace_masked(&(&today.runner).into());
    }
    let before = match journal.before() {
        Some(context) => context.clone(),
        None => {
            let context = first_context(host, &request).await?;
            let row = journal.put(Entry::Before(context.clone()), live);
            live.control(Control { journal: vec![row], ..Control::of(turn_id) }).await?;
            context
        }
    };
    Ok(Setup {
        project: live.listed_turn(turn_id).await?.and_then(|turn| turn.project),
        turn_id: turn_id.into(),
        journal,
        request,
        before,
        earlier_spans,
        rehearsal: None,
        playback: None,
        is_stopping,
    })
}

async fn first_context(host: &Host, request: &Request) -> Result<Context, Refusal> {
    let mut context = journal::last_context(&host.live, &request.conversation_id).await?.unwrap_or_default();
    forget_deleted_turns(&host.live, &mut context).await?;
    if !context.isolated {
        SharedState::of(host, &request.agent, request.user_id.as_deref()).load_into(&mut context.state).await?;
    }
    Ok(context)
}

/// Retention deletes the oldest turns first, and their words must not be written again as history.
async fn forget_deleted_turns(live: &Live, context: &mut Context) -> Result<(), Refusal> {
    let mut deleted = 0;
    while let Some(start) = context.turn_starts.get(deleted)
        && live.listed_turn(&start.turn_id).await?.is_none()
    {
        deleted += 1;
    }
    if deleted > 0 {
        context.turn_starts.drain(..deleted);
        let kept_from = context.turn_starts.first().map_or(usize::MAX, |start| start.at).min(context.history.len());
        context.history.drain(..kept_from);
        context.turn_starts.iter_mut().for_each(|start| start.at = start.at.saturating_sub(kept_from));
        context.thread.clear();
    }
    Ok(())
}

/// How a turn ends.
struct Finish {
    status: Status,
    answer: Option<String>,
    error: Option<String>,
    only_if: Vec<Condition>,
}

impl Finish {
    fn of(status: Status) -> Self {
        Self { status, answer: None, error: None, only_if: Vec::new() }
    }

    /// Saves state and history and ends the turn, all in one commit.
    async fn commit(self, run: &Run) -> bool {
        let mut after = run.state().after.clone();
        if self.status == Status::Error {
            forget_sent_images(&mut after);
        }
        let shared = SharedState::of(&run.host, &run.request.agent, run.request.user_id.as_deref());
        let changes = if after.isolated { Vec::new() } else { shared.changes(&run.before.state, &after.state) };
        let mut updates = state_cards(run, &after);
        updates.push(SpanUpdate {
            output: self.answer.map(Into::into),
            error: self.error.clone(),
            ..run.update(&StepId::root())
        });
        let mut control = Control {
            only_if: self.only_if,
            end_unfinished: Some((self.status, self.error)),
            run: Some(RunChange::End { shared: shared.rows(&changes, &run.turn_id) }),
            ..run.recording(Entry::After(after), updates)
        };
        if changes.is_empty() {
            return run.try_commit(control).await;
        }
        let mut unless_changed = control.clone();
        unless_changed.only_if.extend(changes.iter().map(|change| change.is_still_current()));
        if run.try_commit(unless_changed).await {
            return true;
        }
        for (number, (change, theirs)) in shared.conflicts(&changes).await.into_iter().enumerate() {
            let step = StepId::of_span(&format!("state.conflict{number}"));
            let error = format!(
                "State conflict: another turn changed {}.{} while this one ran, and this turn's value replaced it.",
                change.owner, change.key
            );
            control.updates.push(SpanUpdate {
                status: Some(Status::Error),
                error: Some(error),
                input: Some(json!({&change.key: theirs})),
                output: Some(json!({&change.key: change.after()})),
                ..run.opening(&step, &StepId::root(), Kind::State, change.owner, &run.request.agent)
            });
        }
        run.try_commit(control).await
    }
}

/// A model that has refused an image would refuse it again with every later message.
fn forget_sent_images(context: &mut Context) {
    let opening = context.turn_starts.last().and_then(|start| context.history.get_mut(start.at));
    for part in opening.into_iter().flat_map(|message| &mut message.parts) {
        if matches!(part, Part::Image(_)) {
            *part = Part::Text("[image]".into());
        }
    }
}

/// A card for each scope that changed. A remote agent's stream has shown its own.
fn state_cards(run: &Run, after: &Context) -> Vec<SpanUpdate> {
    let mut cards = Vec::new();
    for ((scope, old), (_, new)) in run.before.state.scopes().into_iter().zip(after.state.scopes()) {
        if old != new && !run.request.recipe.is_remote() {
            let step = StepId::of_span(&format!("state.{scope}"));
            cards.push(SpanUpdate {
                status: Some(Status::Ok),
                input: Some(old.clone().into()),
                output: Some(new.clone().into()),
                ..run.opening(&step, &StepId::root(), Kind::State, scope, &run.request.agent)
            });
        }
    }
    cards
}
