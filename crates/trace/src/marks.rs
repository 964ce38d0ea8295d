//! What is stored with a span so that later updates merge into it in any order.

use serde::{Deserialize, Serialize};

/// A field that the end of a span settles. The order is stored: add to the end.
#[derive(Clone, Copy)]
pub(crate) enum Field {
    Status,
    ParentId,
    Kind,
    Name,
    Agent,
    Model,
    Usage,
    Credits,
    ApiCalls,
    Ttft,
    ExitReason,
    Note,
    Simulated,
    Folded,
    Root,
    Reused,
    Input,
    Output,
    Error,
    Thought,
    Task,
    Images,
    Decision,
    Attributes,
    StartedAt,
    Cost,
    Role,
    Pause,
    Proxied,
}

/// What merging must remember about a span beyond its values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Marks(u64);

impl Marks {
    pub(crate) const START_GIVEN: u64 = 1;
    pub(crate) const COST_GIVEN: u64 = 1 << 1;
    pub(crate) const SECOND_FORMAT: u64 = 1 << 2;
    const FIRST_FIELD_BIT: u32 = 8;

    /// Whether the span was last written in the store's first format.
    pub fn is_first_format(self) -> bool {
        !self.has(Self::SECOND_FORMAT)
    }

    pub(crate) fn settled(field: Field) -> u64 {
        1 << (Self::FIRST_FIELD_BIT + field as u32)
    }

    pub(crate) fn has(self, mark: u64) -> bool {
        self.0 & mark != 0
    }

    pub(crate) fn add(&mut self, mark: u64) {
        self.0 |= mark;
    }

    pub(crate) fn unsettle(&mut self) {
        self.0 &= (1 << Self::FIRST_FIELD_BIT) - 1;
    }
}
