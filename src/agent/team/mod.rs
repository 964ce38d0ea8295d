//! A team: plan, assign, inspect, and assign again until the plan is done or its attempts run out; then answer.
//!
//! Invariant: only the mentalist and the response generator can fail the team.

mod board;
mod consultation;
mod roles;

use board::{Board, Task};
use consultation::Consultation;
use futures::future::join_all;
use parking_lot::Mutex;
use roles::{Assignment, Feedback, Orders, Plan, Review, Role, Unusable};
use serde_json::{Value, json};
use trace::{
    Kind, PlanTask, SpanUpdate, TeamRole, format,
    message::{self, Message},
};

use super::{
    agent_loop::converse,
    limits::within_time,
    place::Place,
    run::{Run, Stop, settle},
};
use crate::{
    config::UnknownName,
    journal::{AgentRecipe, StepId, TeamRecipe},
};

const MOST_TASKS: usize = 20;

struct Work<'a> {
    run: &'a Run,
    team: &'a TeamRecipe,
    /// The card that shows the board.
    plan_step: StepId,
    board: Mutex<Board>,
}

pub async fn work(run: &Run, team: &TeamRecipe) -> Result<String, Stop> {
    let mut work = Work { run, team, plan_step: StepId::root(), board: Mutex::new(Board::new(team.max_attempts)) };
    let all = async {
        work.plan().await?;
        work.orchestrate().await?;
        work.respond().await
    };
    let answer = within_time(run, &StepId::root(), team.limits, all).await?;
    run.state().after.history.push(Message::new(message::Role::Assistant, &answer));
    Ok(answer)
}

/// A role that failed has its own red card, and the team goes on without its answer.
fn optional<T>(outcome: Result<T, Stop>) -> Result<Option<T>, Stop> {
    if let Err(Stop::Failed(_)) = outcome { Ok(None) } else { outcome.map(Some) }
}

impl Work<'_> {
    fn consult<'a>(&'a self, role: &'a Role, id: String, task: &str, mut input: Value) -> Consultation<'a> {
        input["goal"] = self.run.request.user_text().into();
        Consultation { run: self.run, team: self.team, role, id, task: task.into(), input }
    }

    fn member(&self, name: &str) -> Result<&AgentRecipe, UnknownName> {
        let members = &self.team.members;
        let found = members.iter().find(|member| member.name.eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| UnknownName::new("worker", name, members.iter().map(|member| member.name.as_str())))
    }

    fn workers(&self) -> Value {
        let describe = |member: &AgentRecipe| {
            let about = if member.description.is_empty() { &member.instructions } else { &member.description };
            json!({"name": member.name, "description": about})
        };
        self.team.members.iter().map(describe).collect()
    }

    fn earlier_messages(&self) -> Value {
        let spoken = self.run.before.history.iter().filter(|message| message.role != message::Role::Tool);
        spoken.map(|message| json!({"role": message.role, "content": message.text()})).collect()
    }

    async fn change_board(&self, change: impl FnOnce(&mut Board)) -> Result<(), Stop> {
        change(&mut self.board.lock());
        let checklist = self.board.lock().checklist();
        self.run.show(vec![SpanUpdate { output: Some(checklist), ..self.run.ending(&self.plan_step, None) }]).await
    }

    fn check_plan(&self, plan: &Plan) -> Result<(), Unusable> {
        if plan.tasks.len() > MOST_TASKS {
            return Err(Unusable::TooManyTasks(MOST_TASKS));
        }
        for (task, number) in plan.tasks.iter().zip(1..) {
            if task.depends_on.iter().any(|other| !(1..number).contains(other)) {
                return Err(Unusable::DependsOnLater(number));
            }
            self.member(&task.worker)?;
        }
        Ok(())
    }

    async fn plan(&mut self) -> Result<(), Stop> {
        let input = json!({"workers": self.workers(), "conversation": self.earlier_messages()});
        let mentalist = self.consult(&roles::MENTALIST, "plan".into(), "Plan the work", input);
        let (plan, step) = mentalist.for_json(|plan| self.check_plan(plan)).await?;
        self.plan_step = step;
        self.change_board(|board| board.adopt(plan)).await
    }

    fn check_orders(&self, orders: &Orders) -> Result<(), Unusable> {
        for name in orders.assignments.iter().filter_map(|order| order.worker.as_deref()) {
            self.member(name)?;
        }
        let board = self.board.lock();
        let assigns_ready_task = orders.assignments.iter().any(|order| board.is_ready(order.task));
        if !orders.assignments.is_empty() && !assigns_ready_task && board.has_ready_task() {
            return Err(Unusable::NoneReady);
        }
        Ok(())
    }

    /// Each round uses up an attempt of some task, which bounds the rounds.
    async fn orchestrate(&self) -> Result<(), Stop> {
        for round in 1.. {
            let input = json!({"workers": self.workers(), "tasks": self.board.lock().progress()});
            let orchestrator =
                self.consult(&roles::ORCHESTRATOR, format!("round{round}"), "Assign the tasks that are ready", input);
            let Some((orders, _)) = optional(orchestrator.for_json(|orders| self.check_orders(orders)).await)? else {
                break;
            };
            let assignments = self.board.lock().startable(orders.assignments);
            if assignments.is_empty() {
                break;
            }
            settle(join_all(assignments.iter().map(|order| self.attempt(order))).await)?;
        }
        self.change_board(Board::skip_untried).await
    }

    async fn attempt(&self, order: &Assignment) -> Result<(), Stop> {
        let run = self.run;
        let Task { shown: task, .. } = self.board.lock().task(order.task).clone();
        let member = self.member(order.worker.as_deref().unwrap_or(&task.worker)).map_err(Stop::failed)?;
        let brief = self.board.lock().brief(order, &run.request.user_text());
        self.change_board(|board| board.begin(order.task, &member.name)).await?;

        let attempt = task.attempts + 1;
        let step = StepId::team_attempt(order.task, attempt);
        let card = SpanUpdate {
            input: Some(brief.as_str().into()),
            task: Some(task.task.clone()),
            role: Some(TeamRole::Member),
            note: if attempt > 1 { Some(format!("attempt {attempt}")) } else { None },
            ..Place::top(&member.name).opening(run, &step, Kind::Agent, &member.name)
        };
        run.show(vec![card]).await?;

        let place = Place { parent: step.clone(), agent: member.name.clone(), in_member: true };
        let (result, feedback) = match converse(run, &place, member, vec![run.request.with_images(brief)]).await {
            Ok(result) => {
                run.show(vec![SpanUpdate { output: Some(result.as_str().into()), ..run.ending(&step, None) }]).await?;
                let feedback = self.inspect(&step, &task, &result).await?;
                (Some(result), feedback)
            }
            Err(Stop::Failed(error)) => {
                run.show(vec![run.ending(&step, Some(&error))]).await?;
                (None, Some(format!("The worker failed: {error}")))
            }
            Err(other) => return Err(other),
        };
        self.change_board(|board| board.end(order.task, result, feedback)).await
    }

    /// The feedback, if any inspector sends the result back.
    async fn inspect(&self, attempt: &StepId, task: &PlanTask, result: &str) -> Result<Option<String>, Stop> {
        let mut reviews = Vec::new();
        for (check, number) in self.team.inspectors.iter().zip(1..) {
            let input =
                json!({"check": check, "task": task.task, "expected_outcome": task.expected_outcome, "result": result});
            let inspector = self.consult(&roles::INSPECTOR, format!("{attempt}-review{number}"), check, input);
            reviews.push(async move { optional(inspector.for_json(|_: &Review| Ok(())).await) });
        }
        let reviews: Vec<Review> =
            settle(join_all(reviews).await)?.into_iter().flatten().map(|(review, _)| review).collect();
        if reviews.iter().all(|review| review.approved) {
            return Ok(None);
        }
        let comments: Vec<String> =
            reviews.into_iter().filter_map(|review| review.feedback).filter(|text| !text.is_empty()).collect();
        let duty = format!("Merge {}", format::count(comments.len() as u64, "comment"));
        let input = json!({"task": task.task, "comments": comments});
        let combiner = self.consult(&roles::FEEDBACK_COMBINER, format!("{attempt}-feedback"), &duty, input);
        let combined = optional(combiner.for_json(|_: &Feedback| Ok(())).await)?;
        Ok(Some(combined.map_or_else(|| comments.join(" "), |(combined, _)| combined.feedback)))
    }

    async fn respond(&self) -> Result<String, Stop> {
        let input = json!({"tasks": self.board.lock().progress(), "conversation": self.earlier_messages()});
        self.consult(&roles::RESPONSE_GENERATOR, "answer".into(), "Answer the user", input).for_answer().await
    }
}
