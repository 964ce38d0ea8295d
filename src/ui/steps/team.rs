//! A turn's plan, joined with the steps that carried it out.

use std::collections::HashSet;

use leptos::prelude::*;
use serde::Deserialize;
use trace::{
    Kind, PlanTask,
    team::{Try, tries_by_task},
};

use super::output::json_output;
use crate::ui::live_turn::LiveTurn;

/// Numbers are positions in the turn's list of spans.
#[derive(Clone, PartialEq)]
pub struct Team {
    pub plan: usize,
    pub tasks: Vec<PlanTask>,
    /// Of each task.
    pub tries: Vec<Vec<Try>>,
    /// The roles and members that stand beside the plan, and the plan itself.
    pub cards: HashSet<usize>,
}

impl Team {
    pub fn of(live: LiveTurn) -> Memo<Option<Self>> {
        let live = StoredValue::new(live);
        let plan = Memo::new(move |_| {
            live.read_value().with_shape(|spans| spans.iter().position(|it| it.kind == Kind::Plan && !it.may_be_root()))
        });
        let plan_span =
            Signal::derive(move || plan.get().map(|at| live.read_value().cell(at).span.get()).unwrap_or_default());
        let output = json_output(plan_span);
        Memo::new(move |_| {
            let (plan, live) = (plan.get()?, live.get_value());
            let mut tasks =
                output.read().as_ref().and_then(|it| Vec::<PlanTask>::deserialize(it).ok()).unwrap_or_default();
            tasks.iter_mut().for_each(|task| task.settle(live.turn.read().status));
            live.with_spans(|spans| {
                let is_card = |&at: &usize| {
                    spans[at].parent_id == spans[plan].parent_id
                        && matches!(spans[at].kind, Kind::Agent | Kind::Plan | Kind::Review)
                };
                let cards = (0..spans.len()).filter(is_card).collect();
                Some(Self { plan, tries: tries_by_task(&spans[plan], &tasks, spans), tasks, cards })
            })
        })
    }

    /// The number of the task that a member or a review is about, and the try.
    pub fn try_of(&self, at: usize) -> Option<(usize, &Try)> {
        let mut numbered =
            self.tries.iter().zip(1..).flat_map(|(tries, number)| tries.iter().map(move |it| (number, it)));
        numbered.find(|(_, it)| it.member == at || it.reviews.contains(&at))
    }
}
