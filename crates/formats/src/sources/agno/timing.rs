//! Times for a log whose events carry only whole seconds.
//!
//! Tool calls and run durations are exact. The time between them is shared evenly among the model calls.

use std::collections::HashMap;

use serde_json::Value;
use trace::Time;

use super::{event_name, is_top_level};
use crate::json::{self, Loose};

pub(super) fn estimate(events: &[&Value]) -> Vec<Option<Time>> {
    let second = |at: usize| json::time(&events[at]["created_at"]).map(|time| time.millis() / 1e3);
    let mut exact: Vec<Option<f64>> = vec![None; events.len()];
    let mut starts = HashMap::new();
    for (at, event) in events.iter().enumerate() {
        let key = (event["run_id"].as_str(), event["tool"]["tool_call_id"].as_str());
        match (event_name(event), starts.get(&key).copied()) {
            ("ToolCallStarted" | "RunStarted" | "WorkflowStarted", _) => drop(starts.insert(key, at)),
            ("ToolCallCompleted", Some(start)) => {
                exact[start] = event["tool"]["metrics"]["start_time"].number();
                // A delegation is timed as if it ended before its member began.
                let is_delegation =
                    event["tool"]["tool_name"].as_str().is_some_and(|name| name.starts_with("delegate_task"));
                exact[at] = event["tool"]["metrics"]["end_time"].number().filter(|_| !is_delegation);
            }
            ("RunCompleted" | "WorkflowCompleted", Some(start)) if is_top_level(event) => {
                let (Some(duration), Some(from), Some(to)) =
                    (event["metrics"]["duration"].number(), second(start), second(at))
                else {
                    continue;
                };
                let inside = || exact[start..at].iter().flatten().copied();
                let earliest = inside().fold(to, f64::max).max(from + duration) - duration;
                let latest = inside().fold(from + 1.0, f64::min).min(to + 1.0 - duration);
                let middle = (earliest + latest) / 2.0;
                // A run that paused is longer than its duration says.
                if earliest <= latest {
                    (exact[start], exact[at]) = (Some(middle), Some(middle + duration));
                }
                starts.remove(&key);
            }
            _ => {}
        }
    }

    let ends_a_call = |at: usize| event_name(events[at]) == "ModelRequestCompleted";
    let mut ahead = vec![None; events.len()];
    let mut next = None;
    for at in (0..events.len()).rev() {
        next = exact[at]
            .map(|time| (time, 0.0))
            .or(next)
            .map(|(time, calls)| (time, calls + f64::from(u8::from(ends_a_call(at)))));
        ahead[at] = next;
    }
    let mut clock = 0.0_f64;
    let time = |at: usize| {
        let (floor, before) = (second(at)?, clock);
        clock = clock.max(exact[at].unwrap_or(floor));
        if let Some((time, calls)) = ahead[at].filter(|_| ends_a_call(at)) {
            clock = clock.max((before + (time - before) / calls).min(floor + 1.0));
        }
        Some(Time::from_seconds(clock))
    };
    (0..events.len()).map(time).collect()
}
