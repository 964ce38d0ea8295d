//! A turn with all that is known of it but its spans' payloads.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{PlanTask, Span, Turn, span::joined_json, stats::Stats};

/// On the wire the turn's own fields stand beside the others; see [`TurnDetail::to_json`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = TurnContents))]
pub struct TurnDetail {
    #[serde(skip)]
    pub turn: Turn,
    pub spans: Vec<Arc<Span>>,
    pub stats: Stats,
    pub plan: Option<Vec<PlanTask>>,
    /// Ids of the turns forked from this one.
    pub forks: Vec<String>,
}

impl TurnDetail {
    pub fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        joined_json(&self.turn, self)
    }

    pub fn from_json(json: &str) -> serde_json::Result<Self> {
        Ok(Self { turn: serde_json::from_str(json)?, ..serde_json::from_str(json)? })
    }
}
