//! The agents that this server runs or drives.
//!
//! Invariant: a run is data. Its code is replayed over a stored journal, in which each model call and tool call
//! happens at most once, so pausing, restarting, forking and saved tests are all the same mechanism.
//!
//! Calls go one way: the supervisor starts a turn, the turn calls a loop, and the loop calls a step, which returns.

mod agent_loop;
mod debug_log;
mod demo;
mod gate;
mod host;
mod limits;
mod model_step;
mod news;
mod place;
mod process;
mod program;
mod rehearsal;
mod remote;
mod roster;
mod run;
mod schedule;
mod shared_state;
mod start;
mod state_inspector;
mod supervisor;
mod team;
mod tool_step;
mod tools;
mod turn;

pub use demo::FOR_PROXY as DEMO;
pub use host::{Host, Options};
pub use news::TurnNews;
pub use rehearsal::{RealTools, Recording, Rehearsal};
pub use start::{NewTurn, check_text, new_id, new_request};
pub use supervisor::{Agents, Charge};
pub use tools::kinds as tool_kinds;
