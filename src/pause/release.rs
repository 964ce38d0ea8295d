//! From a decision to the arguments that may run.

use formats::rules::unmask::{UnclearMask, holds_mask, shows, unmask};
use serde_json::Value;

use crate::journal::Decided;

#[derive(Debug, thiserror::Error)]
pub enum Withheld {
    #[error("This call did not run: it is not the one that was shown for approval.")]
    NotAsShown,
    #[error(
        "This call did not run: its decision came from a file, or was sealed with a key that this server does not have."
    )]
    Unreliable,
    #[error("This call did not run: the real value of a `[redacted]` in its arguments is not available here.")]
    Masked,
    #[error(transparent)]
    Unclear(#[from] UnclearMask),
}

/// `asked` are the real arguments of the call that waited, which is named `name`.
pub fn released_arguments(decided: &Decided, name: &str, asked: &Value) -> Result<Value, Withheld> {
    if decided.is_unreliable {
        return Err(Withheld::Unreliable);
    }
    let is_named_alike = decided.shown_name.as_deref().is_none_or(|shown| shows(&shown.into(), &name.into()));
    if !is_named_alike || !shows(&decided.shown, asked) {
        return Err(Withheld::NotAsShown);
    }
    let arguments = match &decided.edited {
        Some(edited) => unmask(edited, &decided.shown, asked)?,
        None => asked.clone(),
    };
    if holds_mask(&arguments) && holds_mask(asked) && !decided.accepts_masks {
        return Err(Withheld::Masked);
    }
    Ok(arguments)
}
