//! A program's model traffic, read as turns: which request goes on from which reply, what must be put back into it,
//! and which recording answers it in a replay.

mod amendment;
mod cards;
mod kinship;
mod placing;
mod prints;
mod quoting;
mod recordings;
mod round;
mod stored;
#[cfg(test)]
mod tests;
mod tracker;

pub use amendment::{Amendment, PutBack, amend, follow_up, is_stateful};
pub use cards::Claim;
pub use placing::{Answered, Asked, Begun, Labels};
pub use recordings::{Found, Miss, RecordedRequest, Recordings, is_much_the_same, system_prompt};
pub use round::{Card, Ending, Handed, Place, RoundId};
pub use stored::StoredResponses;
pub use tracker::{Reach, Tracker};
