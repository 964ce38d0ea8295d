//! The limits on an agent's or a team's time and cost.

use std::time::{Duration, Instant};

use trace::format;

use super::run::{Run, Spend, Stop};
use crate::journal::{Clock, Entry, Limits, ModelCall, StepId};

/// Runs the work that lies within `step`. Its working time adds up across pauses, and the pauses do not count.
pub async fn within_time<T>(
    run: &Run,
    step: &StepId,
    limits: Limits,
    work: impl Future<Output = Result<T, Stop>>,
) -> Result<T, Stop> {
    let error =
        format!("Stopped at the time limit of {} (`max_seconds`).", format::duration(Some(limits.seconds * 1e3)));
    let clock = run.state().journal.clock(step);
    if clock.has_run_out {
        return Err(Stop::Failed(error));
    }
    let left = Duration::try_from_secs_f64((limits.seconds - clock.worked_seconds).max(0.0)).unwrap_or(Duration::MAX);
    let started = Instant::now();
    match tokio::time::timeout(left, work).await {
        Ok(Err(Stop::Paused)) => {
            let worked_seconds = clock.worked_seconds + started.elapsed().as_secs_f64();
            run.record(Entry::Clock(step.clone(), Clock { worked_seconds, ..clock }), Vec::new()).await?;
            Err(Stop::Paused)
        }
        Ok(outcome) => outcome,
        Err(_) => {
            let entry = Entry::Clock(step.clone(), Clock { has_run_out: true, ..clock });
            run.record(entry, run.endings_within(step, &error)).await?;
            Err(Stop::Failed(error))
        }
    }
}

impl Spend {
    pub fn add(&mut self, call: &ModelCall) {
        match call.cost_usd {
            Some(usd) => self.usd += usd,
            None if call.error.is_none() => self.unpriced_model = Some(call.model.clone()),
            None => {}
        }
    }

    /// A limit cannot be kept once a cost is unknown.
    pub fn check_known(&self, limits: Limits) -> Result<(), Stop> {
        match (&self.unpriced_model, limits.cost_usd) {
            (Some(model), Some(_)) => Err(Stop::Failed(format!(
                "Stopped, since `max_cost_usd` is set and the cost of a call to {model} is unknown. Give the model a price under [prices], and check that its server reports usage."
            ))),
            _ => Ok(()),
        }
    }

    pub fn check(&self, limits: Limits) -> Result<(), Stop> {
        self.check_known(limits)?;
        match limits.cost_usd {
            Some(limit) if self.usd >= limit => {
                let spent = format::usd(Some(self.usd));
                Err(Stop::Failed(format!(
                    "Stopped at the cost limit of ${limit} (`max_cost_usd`), having spent {spent}."
                )))
            }
            _ => Ok(()),
        }
    }
}
