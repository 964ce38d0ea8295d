//! A team: plan, assign, inspect, and assign again until the plan is done or its attempts run out; then answer.
//!
//! Invariant: only the mentalist and the response generator can fail the team.

mod roles;

use futures::future::join_all;
use parking_lot::Mutex;
use roles::{Assignment, Consultation, Feedback, Orders, Plan, Review, Role};
use serde_json::{Value, json};
use trace::{Kind, PlanTask, SpanUpdate, TaskStatus, chat, format};

use super::{
    agent_loop::{Place, converse, settle, within_time},
    run::{Run, Stop},
};
use crate::config::{Agent, Team, did_you_mean};

const MOST_TASKS: usize = 20;

#[derive(Clone, Default)]
struct Task {
    shown: PlanTask,
    depends_on: Vec<usize>,
    result: Option<String>,
    feedback: Option<String>,
}

struct Work<'a> {
    run: &'a Run,
    team: &'a Team,
    goal: String,
    plan_span: String,
    tasks: Mutex<Vec<Task>>,
}

pub async fn work(run: &Run, team: &Team) -> Result<String, Stop> {
    let mut work = Work { run, team, goal: run.request.user_text(), plan_span: String::new(), tasks: Mutex::default() };
    let all = async {
        work.plan().await?;
        work.orchestrate().await?;
        work.respond().await
    };
    let answer = within_time(run, &Place::top(&run.request.agent), team.limits, all).await?;
    run.after.lock().history.push(json!({"role": "assistant", "content": answer}));
    Ok(answer)
}

/// A role that failed has its own red card, and the team goes on without its answer.
fn optional<T>(outcome: Result<T, Stop>) -> Result<Option<T>, Stop> {
    if let Err(Stop::Failed(_)) = outcome { Ok(None) } else { outcome.map(Some) }
}

impl Work<'_> {
    fn consult<'a>(&'a self, role: &'a Role, id: String, task: &str, mut input: Value) -> Consultation<'a> {
        input["goal"] = self.goal.as_str().into();
        Consultation { run: self.run, team: self.team, role, id, task: task.into(), input }
    }

    fn member(&self, name: &str) -> Result<&Agent, String> {
        let members = || self.team.members.iter();
        let unknown = || {
            format!("there is no worker `{name}`{}", did_you_mean(name, members().map(|member| member.name.as_str())))
        };
        members().find(|member| member.name.eq_ignore_ascii_case(name.trim())).ok_or_else(unknown)
    }

    fn workers(&self) -> Value {
        let about = |member: &Agent| {
            if member.description.is_empty() { member.instructions.clone() } else { member.description.clone() }
        };
        self.team.members.iter().map(|member| json!({"name": member.name, "description": about(member)})).collect()
    }

    fn earlier_messages(&self) -> Value {
        let spoken = self.run.before.history.iter().filter(|message| message["role"] != "tool");
        spoken.map(|message| json!({"role": message["role"], "content": chat::text(message)})).collect()
    }

    fn can_try(&self, task: &Task) -> bool {
        task.shown.status != TaskStatus::Done && task.shown.attempts < self.team.max_attempts
    }

    /// A task can start once those it depends on have been tried.
    fn is_ready(&self, number: usize) -> bool {
        let tasks = self.tasks.lock();
        let task = number.checked_sub(1).and_then(|index| tasks.get(index));
        task.is_some_and(|task| {
            self.can_try(task) && task.depends_on.iter().all(|&other| tasks[other - 1].shown.attempts > 0)
        })
    }

    fn progress(&self) -> Value {
        let tasks = self.tasks.lock().clone();
        let describe = |(task, number): (Task, usize)| {
            json!({
                "number": number, "task": task.shown.task, "worker": task.shown.worker, "depends_on": task.depends_on,
                "status": task.shown.status, "ready": self.is_ready(number),
                "attempts_left": self.team.max_attempts - task.shown.attempts, "result": task.result, "feedback": task.feedback,
            })
        };
        tasks.into_iter().zip(1..).map(describe).collect()
    }

    async fn change_tasks(&self, change: impl FnOnce(&mut Vec<Task>)) {
        change(&mut self.tasks.lock());
        let checklist = json!(self.tasks.lock().iter().map(|task| &task.shown).collect::<Vec<_>>());
        self.run.show(vec![SpanUpdate { output: Some(checklist), ..self.run.ending(&self.plan_span, None) }]).await;
    }

    async fn plan(&mut self) -> Result<(), Stop> {
        let check = |plan: &Plan| {
            if plan.tasks.len() > MOST_TASKS {
                return Err(format!("a plan has at most {MOST_TASKS} tasks"));
            }
            plan.tasks.iter().zip(1..).try_for_each(|(task, number)| {
                match task.depends_on.iter().all(|other| (1..number).contains(other)) {
                    true => self.member(&task.worker).map(drop),
                    false => Err(format!("task {number} may depend only on earlier tasks")),
                }
            })
        };
        let input = json!({"workers": self.workers(), "conversation": self.earlier_messages()});
        let (plan, span) =
            self.consult(&roles::MENTALIST, "plan".into(), "Plan the work", input).for_json(check).await?;
        self.plan_span = span;
        let task = |planned: roles::PlannedTask| Task {
            shown: PlanTask {
                task: planned.task,
                worker: planned.worker,
                expected_outcome: planned.expected_outcome,
                ..PlanTask::default()
            },
            depends_on: planned.depends_on,
            ..Task::default()
        };
        self.change_tasks(|tasks| tasks.extend(plan.tasks.into_iter().map(task))).await;
        Ok(())
    }

    /// Each round uses up an attempt of some task, which bounds the rounds.
    async fn orchestrate(&self) -> Result<(), Stop> {
        for round in 1.. {
            let task_count = self.tasks.lock().len();
            let check = |orders: &Orders| {
                orders
                    .assignments
                    .iter()
                    .filter_map(|order| order.worker.as_deref())
                    .try_for_each(|name| self.member(name).map(drop))?;
                let is_stuck =
                    !orders.assignments.is_empty() && !orders.assignments.iter().any(|order| self.is_ready(order.task));
                if is_stuck && (1..=task_count).any(|number| self.is_ready(number)) {
                    Err("none of those tasks is ready".into())
                } else {
                    Ok(())
                }
            };
            let input = json!({"workers": self.workers(), "tasks": self.progress()});
            let orchestrator =
                self.consult(&roles::ORCHESTRATOR, format!("round{round}"), "Assign the tasks that are ready", input);
            let mut orders =
                optional(orchestrator.for_json(check).await)?.map(|(orders, _)| orders.assignments).unwrap_or_default();
            orders.retain(|order| self.is_ready(order.task));
            orders.sort_by_key(|order| order.task);
            orders.dedup_by_key(|order| order.task);
            // A task waits for the next round if one that it depends on is being tried again.
            let assigned: Vec<usize> = orders.iter().map(|order| order.task).collect();
            orders.retain(|order| {
                !self.tasks.lock()[order.task - 1].depends_on.iter().any(|other| assigned.contains(other))
            });
            if orders.is_empty() {
                break;
            }
            settle(join_all(orders.iter().map(|order| self.attempt(order))).await)?;
        }
        let skip = |task: &mut Task| task.shown.status = TaskStatus::Skipped;
        self.change_tasks(|tasks| tasks.iter_mut().filter(|task| task.shown.attempts == 0).for_each(skip)).await;
        Ok(())
    }

    async fn attempt(&self, order: &Assignment) -> Result<(), Stop> {
        let (run, index) = (self.run, order.task - 1);
        let tasks = self.tasks.lock().clone();
        let task = &tasks[index];
        let member = self.member(order.worker.as_deref().unwrap_or(&task.shown.worker)).map_err(Stop::Failed)?;
        let attempt = task.shown.attempts + 1;
        let running = PlanTask {
            worker: member.name.clone(),
            status: TaskStatus::Running,
            attempts: attempt,
            ..task.shown.clone()
        };
        self.change_tasks(|tasks| tasks[index].shown = running).await;

        let mut brief = vec![
            order.instruction.clone().filter(|text| !text.trim().is_empty()).unwrap_or_else(|| task.shown.task.clone()),
        ];
        brief.push(format!("Expected outcome: {}\nThe team's goal: {}", task.shown.expected_outcome, self.goal));
        brief.extend(
            task.depends_on
                .iter()
                .filter_map(|&other| Some(format!("Result of task {other}:\n{}", tasks[other - 1].result.as_ref()?))),
        );
        brief.extend(task.feedback.as_ref().map(|feedback| format!("Feedback on the last attempt: {feedback}")));
        let (brief, id) = (brief.join("\n\n"), format!("task{}-{attempt}", order.task));
        let card = SpanUpdate {
            input: Some(brief.as_str().into()),
            task: Some(task.shown.task.clone()),
            note: (attempt > 1).then(|| format!("attempt {attempt}")),
            ..Place::top(&member.name).span(run, &id, Kind::Agent, &member.name)
        };
        run.show(vec![card]).await;

        let place = Place { parent: id.clone(), agent: member.name.clone(), in_member: true };
        let (result, feedback) =
            match converse(run, &place, member, vec![json!({"role": "user", "content": brief})]).await {
                Ok(result) => {
                    run.show(vec![SpanUpdate { output: Some(result.as_str().into()), ..run.ending(&id, None) }]).await;
                    let feedback = self.inspect(&id, &task.shown, &result).await?;
                    (Some(result), feedback)
                }
                Err(Stop::Failed(error)) => {
                    run.show(vec![run.ending(&id, Some(&error))]).await;
                    (task.result.clone(), Some(format!("The worker failed: {error}")))
                }
                Err(other) => return Err(other),
            };
        let status = if feedback.is_some() { TaskStatus::Failed } else { TaskStatus::Done };
        self.change_tasks(|tasks| {
            (tasks[index].shown.status, tasks[index].result, tasks[index].feedback) = (status, result, feedback)
        })
        .await;
        Ok(())
    }

    /// The feedback, if any inspector sends the result back.
    async fn inspect(&self, attempt_id: &str, task: &PlanTask, result: &str) -> Result<Option<String>, Stop> {
        let review = async |(check, number): (&String, usize)| {
            let input =
                json!({"check": check, "task": task.task, "expected_outcome": task.expected_outcome, "result": result});
            optional(
                self.consult(&roles::INSPECTOR, format!("{attempt_id}-review{number}"), check, input)
                    .for_json(|_: &Review| Ok(()))
                    .await,
            )
        };
        let mut reviews = Vec::new();
        for inspector in self.team.inspectors.iter().zip(1..) {
            reviews.push(review(inspector));
        }
        let reviews: Vec<Review> =
            settle(join_all(reviews).await)?.into_iter().flatten().map(|(review, _)| review).collect();
        if reviews.iter().all(|review| review.approved) {
            return Ok(None);
        }
        let comments: Vec<String> =
            reviews.into_iter().filter_map(|review| review.feedback).filter(|text| !text.is_empty()).collect();
        let (duty, input) = (
            format!("Merge {}", format::count(comments.len() as u64, "comment")),
            json!({"task": task.task, "comments": comments}),
        );
        let combined = self
            .consult(&roles::FEEDBACK_COMBINER, format!("{attempt_id}-feedback"), &duty, input)
            .for_json(|_: &Feedback| Ok(()))
            .await;
        Ok(Some(optional(combined)?.map_or_else(|| comments.join(" "), |(combined, _)| combined.feedback)))
    }

    async fn respond(&self) -> Result<String, Stop> {
        let input = json!({"tasks": self.progress(), "conversation": self.earlier_messages()});
        self.consult(&roles::RESPONSE_GENERATOR, "answer".into(), "Answer the user", input).for_answer().await
    }
}
