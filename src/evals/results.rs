//! Compares what a test's tools gave with their recordings.

use formats::rules::unmask::shows;
use serde_json::Value;
use trace::shorten;

use crate::journal::{Outcome, ToolCallRecord};

const SHOWN_CHARS: usize = 300;

/// A call that fails where its recording did not is always a failure, whatever the model makes of it.
pub fn changed_results(recorded: &[ToolCallRecord], calls: &[ToolCallRecord], compares_results: bool) -> Vec<String> {
    let mut unused: Vec<&ToolCallRecord> = recorded.iter().collect();
    let mut failures = Vec::new();
    for call in calls {
        let is_its_recording = |recording: &&ToolCallRecord| {
            recording.name == call.name
                && (recording.arguments.is_null() || shows(&recording.arguments, &call.arguments))
        };
        let Some(at) = unused.iter().position(is_its_recording) else { continue };
        let (expected, actual) = (&unused.remove(at).outcome, &call.outcome);
        let fails_anew = actual.error.is_some() && expected.error.is_none();
        if fails_anew || compares_results && !is_same(expected, actual) {
            let [expected, actual] = around_difference([expected, actual].map(describe));
            failures.push(format!("result of {}:\n- {expected}\n+ {actual}", call.name));
        }
    }
    failures
}

/// The words of an error may hold a time or an address, so they are not compared.
fn is_same(expected: &Outcome, actual: &Outcome) -> bool {
    expected.error.is_some() == actual.error.is_some() && shows(&expected.result, &actual.result)
}

fn describe(outcome: &Outcome) -> String {
    match &outcome.error {
        Some(error) => format!("an error: {}", Value::from(error.as_str())),
        None => outcome.result.to_string(),
    }
}

/// Two long results may first differ beyond what a line can show.
fn around_difference(texts: [String; 2]) -> [String; 2] {
    let in_common = texts[0].chars().zip(texts[1].chars()).take_while(|(one, other)| one == other).count();
    let skipped = in_common.saturating_sub(SHOWN_CHARS / 2);
    texts.map(|text| {
        let rest: String = text.chars().skip(skipped).collect();
        format!("{}{}", if skipped > 0 { "…" } else { "" }, shorten(&rest, SHOWN_CHARS))
    })
}
