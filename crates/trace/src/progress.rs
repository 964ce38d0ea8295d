//! What a running turn is doing now, in a few words.

use crate::{Kind, Span, Status, Time, format, shorten};

/// After this long without a word, a model is waited for rather than thinking.
const PATIENCE_MS: f64 = 5_000.0;
const NAMES_SHOWN: usize = 3;
/// How the error of a model call ends if another attempt follows.
pub const TRYING_AGAIN: &str = "Trying again in";

fn listed(spans: &[&Span]) -> String {
    let mut names: Vec<&str> = spans.iter().map(|span| span.name.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    let more = names.len().saturating_sub(NAMES_SHOWN);
    names.truncate(NAMES_SHOWN);
    if more > 0 { format!("{} and {more} more", names.join(", ")) } else { names.join(", ") }
}

/// `None` while there is no more to say than that the model thinks.
pub fn describe(spans: &[impl AsRef<Span>], now: Time) -> Option<String> {
    let all = || spans.iter().map(AsRef::as_ref).filter(|span| !span.folded);
    let running = |is_so: fn(&Span) -> bool| {
        all().filter(|span| span.status == Status::Running && is_so(span)).collect::<Vec<_>>()
    };
    let last_call = all().filter(|span| span.kind == Kind::Llm).max_by_key(|span| span.order());
    let setback = last_call.and_then(|call| call.error_preview.as_ref()).filter(|error| error.contains(TRYING_AGAIN));
    if let Some(error) = setback {
        return Some(format!("Waiting to ask the model again. {}", shorten(error, 200)));
    }

    let members = running(Span::is_member);
    let mut tools = running(|span| span.kind.is_tool_call());
    tools.retain(|tool| members.iter().all(|member| member.parent_id.as_ref() != Some(&tool.id)));
    let is_writing = !running(|span| matches!(span.kind, Kind::Message | Kind::Reasoning)).is_empty();
    let silent_call = last_call
        .filter(|call| call.status == Status::Running && !is_writing && now.ms_since(call.started_at) > PATIENCE_MS);
    let activity = match silent_call {
        _ if !tools.is_empty() => Some(format!("Using {}", listed(&tools))),
        Some(call) => {
            let waited = format::duration(Some((now.ms_since(call.started_at) / 1e3).floor() * 1e3));
            Some(format!(
                "Waiting for {} to answer, {} so far",
                call.model.as_ref().unwrap_or(&call.name),
                waited.replace(".0s", "s")
            ))
        }
        None if !running(|span| span.kind == Kind::Review).is_empty() => Some("Reviewing the result".into()),
        None if !running(|span| span.kind == Kind::Plan).is_empty() => Some("Planning".into()),
        None => None,
    };
    if members.is_empty() {
        return activity;
    }
    let working = format!("{} {} working", listed(&members), if members.len() == 1 { "is" } else { "are" });
    Some(activity.map_or(working.clone(), |activity| format!("{working}. {activity}")))
}
