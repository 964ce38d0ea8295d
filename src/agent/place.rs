//! Where in a turn a step's spans go.

use trace::{Kind, SpanUpdate};

use super::run::Run;
use crate::journal::StepId;

#[derive(Clone)]
pub struct Place {
    pub parent: StepId,
    pub agent: String,
    pub in_member: bool,
}

impl Place {
    pub fn top(agent: &str) -> Self {
        Self { parent: StepId::root(), agent: agent.into(), in_member: false }
    }

    pub fn within(&self, parent: &StepId) -> Self {
        Self { parent: parent.clone(), ..self.clone() }
    }

    pub fn opening(&self, run: &Run, step: &StepId, kind: Kind, name: &str) -> SpanUpdate {
        run.opening(step, &self.parent, kind, name, &self.agent)
    }
}
