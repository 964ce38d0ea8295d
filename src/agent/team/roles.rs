//! The model calls that run a team. Each is a card, and answers in JSON, except the last.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use trace::{Kind, SpanUpdate, chat};

use crate::{
    agent::{
        agent_loop::{Place, check_cost},
        model_step::{self, Ask},
        run::{Run, Stop},
    },
    config::Team,
};

/// Tries at getting an answer that can be read.
const TRIES: u32 = 3;

pub struct Role {
    pub name: &'static str,
    kind: Kind,
    duty: &'static str,
}

pub const MENTALIST: Role = Role {
    name: "mentalist",
    kind: Kind::Plan,
    duty: r#"Break the goal into the fewest tasks that reach it, each for one of the workers. Tasks are numbered from 1.
Answer with JSON only: {"thought": "…", "tasks": [{"task": "…", "worker": "…", "expected_outcome": "…", "depends_on": [numbers of earlier tasks]}]}"#,
};
pub const ORCHESTRATOR: Role = Role {
    name: "orchestrator",
    kind: Kind::Agent,
    duty: r#"Assign every task that is ready; they run in parallel. Retry a failed task with its feedback, give it to another worker, or leave it. Assign nothing to finish.
Answer with JSON only: {"thought": "…", "assignments": [{"task": number, "worker": "…", "instruction": "…"}]}"#,
};
pub const INSPECTOR: Role = Role {
    name: "inspector",
    kind: Kind::Review,
    duty: r#"Review the worker's result against the goal, the expected outcome and your check.
Answer with JSON only: {"thought": "…", "approved": true or false, "feedback": "what must change, if anything"}"#,
};
pub const FEEDBACK_COMBINER: Role = Role {
    name: "feedback_combiner",
    kind: Kind::Review,
    duty: r#"Merge the inspectors' comments into one instruction for the worker.
Answer with JSON only: {"thought": "…", "feedback": "…"}"#,
};
pub const RESPONSE_GENERATOR: Role = Role {
    name: "response_generator",
    kind: Kind::Agent,
    duty: "Answer the user from the tasks' results, in markdown. Say plainly what could not be done.",
};

#[derive(Deserialize)]
pub struct Plan {
    pub tasks: Vec<PlannedTask>,
}

#[derive(Deserialize)]
pub struct PlannedTask {
    pub task: String,
    pub worker: String,
    #[serde(default)]
    pub expected_outcome: String,
    #[serde(default)]
    pub depends_on: Vec<usize>,
}

#[derive(Deserialize)]
pub struct Orders {
    pub assignments: Vec<Assignment>,
}

#[derive(Deserialize)]
pub struct Assignment {
    pub task: usize,
    pub worker: Option<String>,
    pub instruction: Option<String>,
}

#[derive(Deserialize)]
pub struct Review {
    pub approved: bool,
    pub feedback: Option<String>,
}

#[derive(Deserialize)]
pub struct Feedback {
    pub feedback: String,
}

/// One use of a role.
pub struct Consultation<'a> {
    pub run: &'a Run,
    pub team: &'a Team,
    pub role: &'a Role,
    pub id: String,
    pub task: String,
    pub input: Value,
}

/// Models wrap JSON in prose and code fences.
fn json_in(text: &str) -> Result<Value, String> {
    let object =
        text.find('{').and_then(|start| text.get(start..=text.rfind('}')?)).ok_or("it holds no JSON object")?;
    serde_json::from_str(object).map_err(|error| error.to_string())
}

impl Consultation<'_> {
    /// The checked answer, and the id of the card that gave it.
    pub async fn for_json<T: DeserializeOwned>(
        &self,
        check: impl Fn(&T) -> Result<(), String>,
    ) -> Result<(T, String), Stop> {
        let (mut messages, mut error) = (self.messages(), String::new());
        for attempt in 1..=TRIES {
            let id = if attempt == 1 { self.id.clone() } else { format!("{}-try{attempt}", self.id) };
            let (text, ending) = self.call(&id, &messages, false).await?;
            let answer = json_in(&text).and_then(|json| {
                let answer = T::deserialize(&json).map_err(|error| error.to_string())?;
                check(&answer).map(|()| (answer, json))
            });
            match answer {
                Ok((answer, mut json)) => {
                    let thought = json
                        .as_object_mut()
                        .and_then(|fields| fields.shift_remove("thought")?.as_str().map(Into::into));
                    self.run.show(vec![SpanUpdate { thought, output: Some(json), ..ending }]).await;
                    return Ok((answer, id));
                }
                Err(cause) => {
                    error = format!("The {}'s reply could not be used: {cause}.", self.role.name);
                    let failed = self.run.ending(&id, Some(&error));
                    self.run
                        .show(vec![SpanUpdate {
                            output: Some(text.clone().into()),
                            status: failed.status,
                            error: failed.error,
                            ..ending
                        }])
                        .await;
                    messages.push(json!({"role": "assistant", "content": text}));
                    messages.push(json!({"role": "user", "content": format!("That could not be used: {cause}. Answer again, with JSON only.")}));
                }
            }
        }
        Err(Stop::Failed(error))
    }

    /// The text is the team's answer to the user.
    pub async fn for_answer(&self) -> Result<String, Stop> {
        let (text, ending) = self.call(&self.id, &self.messages(), true).await?;
        self.run.show(vec![SpanUpdate { output: Some(text.clone().into()), ..ending }]).await;
        Ok(text)
    }

    fn messages(&self) -> Vec<Value> {
        let system = format!(
            "You are the {} of a team of agents. {}\n\n{}",
            self.role.name, self.role.duty, self.team.instructions
        );
        vec![
            json!({"role": "system", "content": system.trim()}),
            json!({"role": "user", "content": format!("{:#}", self.input)}),
        ]
    }

    /// The reply's text, and the update that would end its card well.
    async fn call(&self, id: &str, messages: &[Value], speaks: bool) -> Result<(String, SpanUpdate), Stop> {
        let (run, place) = (self.run, Place::top(self.role.name));
        let spent_usd = *run.spent_usd.lock();
        if run.recorded::<Value>(&format!("{id}.llm")).is_none() {
            check_cost(self.team.limits, spent_usd)?;
        }
        let card = place.span(run, id, self.role.kind, self.role.name);
        run.show(vec![SpanUpdate {
            input: Some(self.input.clone()),
            task: Some(self.task.clone()),
            reused: run.reused(id),
            ..card
        }])
        .await;
        match model_step::call(run, &place.within(id), Ask { model: &self.team.model, messages, tools: &[], speaks })
            .await
        {
            Ok(record) => Ok((chat::text(&record.message), record.bill(run.ending(id, None), &run.agents.live))),
            Err(Stop::Failed(error)) => {
                run.show(vec![run.ending(id, Some(&error))]).await;
                Err(Stop::Failed(format!("The {} failed. {error}", self.role.name)))
            }
            Err(other) => Err(other),
        }
    }
}
