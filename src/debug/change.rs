//! What every kind of fork checks of the change that it is asked for.

use serde_json::Value;
use trace::{
    MASK,
    commands::{Fork, ForkOptions},
    text_of,
};

use crate::{agent::check_text, refusal::Refusal};

pub const NOTHING_RUNS: &str = "Only the model is asked, with this server's key, and no tool runs. A call gets the result that the trace has for it, or waits for you to type one.";

pub fn check(change: &Fork) -> Result<(), Refusal> {
    for (field, text) in [("message", &change.message), ("instructions", &change.instructions)] {
        if text.as_ref().is_some_and(|text| text.contains(MASK)) {
            return Err(Refusal::Invalid(format!(
                "`{field}` holds a {MASK}, which the model would be sent as it is; type the value in, or take it out"
            )));
        }
    }
    if change.drop_effects && change.output.is_none() {
        return Err(Refusal::invalid("`drop_effects` goes with an `output` that replaces the result"));
    }
    change.message.as_deref().map_or(Ok(()), check_text)
}

/// The message that the fork answers.
pub fn message(change: &Fork, original: &str, reuses_steps: bool) -> Result<String, Refusal> {
    match &change.message {
        Some(message) if message != original && reuses_steps => Err(Refusal::invalid(
            "the steps before this one answer the old message; to change `message`, fork from the turn's first step",
        )),
        message => Ok(message.as_deref().unwrap_or(original).into()),
    }
}

pub fn not_a_call() -> Refusal {
    Refusal::invalid("`output` replaces a tool's result, and this step is not a tool call that has one")
}

pub fn unfinished() -> Refusal {
    Refusal::conflict("this step has not finished; fork from one that has")
}

/// Puts a tool's result into the form.
pub fn offer_result(options: &mut ForkOptions, result: &Value) {
    options.is_result_json = result.is_object() || result.is_array();
    options.result = Some(if options.is_result_json { format!("{result:#}") } else { text_of(result).into() });
}
