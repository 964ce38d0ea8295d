//! Fires the triggers that have a schedule, once among all replicas. A time that passes while no server runs is not made up for.

use std::{sync::Arc, time::Duration};

use jiff::{Timestamp, civil::DateTime, tz::Offset};
use serde_json::json;
use trace::commands::FireEvent;

use super::supervisor::Agents;
use crate::{config::Trigger, refusal::Refusal};

const TICK: Duration = Duration::from_millis(500);

fn utc_now() -> DateTime {
    Offset::UTC.to_datetime(Timestamp::now())
}

impl Agents {
    pub fn keep_schedules(self: &Arc<Self>) {
        let agents = self.clone();
        let rounds = async move {
            let mut last_look = utc_now();
            loop {
                tokio::time::sleep(TICK).await;
                let now = utc_now();
                for trigger in &agents.host.source.config().triggers {
                    let next = trigger
                        .schedule
                        .as_ref()
                        .and_then(|(_, cron)| cron.find_next_occurrence(&last_look, false).ok());
                    if let Some(due) = next.filter(|due| *due <= now)
                        && let Err(error) = agents.fire_due(trigger, due).await
                    {
                        tracing::warn!(%error, trigger = trigger.name, "a scheduled trigger did not fire");
                    }
                }
                last_look = now;
            }
        };
        tokio::spawn(self.live().closing.clone().run_until_cancelled_owned(rounds));
    }

    async fn fire_due(self: &Arc<Self>, trigger: &Trigger, due: DateTime) -> Result<(), Refusal> {
        let time = format!("{due:.0}Z");
        if self.live().claim_once(&format!("schedule {} {time}", trigger.name)).await? {
            let event = FireEvent {
                event: trigger.event.clone(),
                payload: json!({"scheduled_at": time}),
                ..FireEvent::default()
            };
            self.fire_one(trigger, &event).await?;
        }
        Ok(())
    }
}
