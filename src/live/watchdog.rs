//! Notices senders that have gone silent. Silence counts only while this server could have heard them.

use std::{sync::Arc, time::Duration};

use super::{Live, Receipt, jobs::Job, now};

const INTERVAL: Duration = Duration::from_millis(250);
/// A longer gap between rounds means that the process was suspended or starved.
const LONGEST_GAP_MS: f64 = 2_000.0;

pub(super) async fn watch(live: Arc<Live>) {
    let (mut hearing_since, mut last_round) = (now(), now());
    loop {
        tokio::time::sleep(INTERVAL).await;
        let (round, silent) = (now(), live.store.silent_turns(now()).await);
        if silent.is_err() || now().ms_since(last_round) > LONGEST_GAP_MS {
            hearing_since = now();
        }
        last_round = round;
        // Another process may have made the first, which ends the streams that showed none.
        if silent.is_ok() {
            live.look_for_keys().await;
        }
        let heard_for = round.ms_since(hearing_since);
        let due =
            silent.into_iter().flatten().filter(|&(_, heard_at, silent_at)| heard_for >= silent_at.ms_since(heard_at));
        let due: Vec<_> = due.map(|(id, heard_at, _)| (id, heard_at)).collect();
        if due.is_empty() {
            continue;
        }

        // While commits fail, heartbeats are being refused too.
        if live.commit(Job::Silence(due), Receipt::default()).await.is_err() {
            hearing_since = now();
        }
    }
}
