//! One use of a role: a card with a model call in it.

use serde::de::DeserializeOwned;
use serde_json::Value;
use trace::{
    SpanUpdate, Status, TeamRole,
    message::{self, Message, Request},
};

use super::roles::{Role, Unusable};
use crate::{
    agent::{
        model_step::{self, Ask, Speaker, billed},
        place::Place,
        run::{Run, Stop},
    },
    journal::{StepId, TeamRecipe},
};

/// Tries at getting an answer that can be read.
const TRIES: u32 = 3;

pub struct Consultation<'a> {
    pub run: &'a Run,
    pub team: &'a TeamRecipe,
    pub role: &'a Role,
    pub id: String,
    pub task: String,
    pub input: Value,
}

/// Models wrap JSON in prose and code fences.
fn json_in(text: &str) -> Result<Value, Unusable> {
    let object = text.find('{').and_then(|start| text.get(start..=text.rfind('}')?));
    Ok(serde_json::from_str(object.ok_or(Unusable::NoJson)?)?)
}

impl Consultation<'_> {
    /// The checked answer, and the card that gave it.
    pub async fn for_json<T: DeserializeOwned>(
        &self,
        check: impl Fn(&T) -> Result<(), Unusable>,
    ) -> Result<(T, StepId), Stop> {
        let read = |text: &str| -> Result<(T, Value), Unusable> {
            let json = json_in(text)?;
            let answer = T::deserialize(&json)?;
            check(&answer)?;
            Ok((answer, json))
        };
        let mut request = self.request();
        let mut error = String::new();
        for attempt in 1..=TRIES {
            let step =
                StepId::of_span(&if attempt == 1 { self.id.clone() } else { format!("{}-try{attempt}", self.id) });
            let (reply, ending) = self.call(&step, &request, Speaker::Program).await?;
            match read(&reply.text()) {
                Ok((answer, mut json)) => {
                    let thought = json.as_object_mut().and_then(|fields| fields.shift_remove("thought"));
                    let thought = thought.as_ref().and_then(Value::as_str).map(Into::into);
                    self.run.show(vec![SpanUpdate { thought, output: Some(json), ..ending }]).await?;
                    return Ok((answer, step));
                }
                Err(cause) => {
                    error = format!("The {}'s reply could not be used: {cause}.", self.role.name);
                    let output = Some(reply.text().into());
                    self.run
                        .show(vec![SpanUpdate {
                            output,
                            status: Some(Status::Error),
                            error: Some(error.clone()),
                            ..ending
                        }])
                        .await?;
                    let again = format!("That could not be used: {cause}. Answer again, with JSON only.");
                    request.messages.push(Message::new(message::Role::Assistant, reply.text()));
                    request.messages.push(Message::new(message::Role::User, again));
                }
            }
        }
        Err(Stop::Failed(error))
    }

    /// The text is the team's answer to the user.
    pub async fn for_answer(&self) -> Result<String, Stop> {
        let (reply, ending) = self.call(&StepId::of_span(&self.id), &self.request(), Speaker::User).await?;
        self.run.show(vec![SpanUpdate { output: Some(reply.text().into()), ..ending }]).await?;
        Ok(reply.text())
    }

    fn request(&self) -> Request {
        let Role { name, duty, .. } = self.role;
        let system = format!("You are the {name} of a team of agents. {duty}\n\n{}", self.team.instructions);
        let input = format!("{:#}", self.input);
        // Of the roles, only the planner needs to see the user's images. The members get them with their tasks.
        let asked = if self.role.kind == trace::Kind::Plan {
            self.run.request.with_images(input)
        } else {
            Message::new(message::Role::User, input)
        };
        let messages = vec![Message::new(message::Role::System, system.trim()), asked];
        Request { messages, tools: Vec::new(), settings: self.team.settings.clone() }
    }

    /// The reply, and the update that would end its card well.
    async fn call(&self, step: &StepId, request: &Request, speaks_to: Speaker) -> Result<(Message, SpanUpdate), Stop> {
        let run = self.run;
        let is_recorded = run.state().journal.model_call(&step.model_call()).is_some();
        if !is_recorded {
            run.state().spend.check(self.team.limits)?;
        }
        let place = Place::top(self.role.name);
        let card = SpanUpdate {
            input: Some(self.input.clone()),
            task: Some(self.task.clone()),
            role: Some(TeamRole::Lead),
            reused: Some(run.is_reused(step)),
            ..place.opening(run, step, self.role.kind, self.role.name)
        };
        run.show(vec![card]).await?;
        match model_step::call(run, &place.within(step), Ask { model: &self.team.model, request, speaks_to }).await {
            Ok(call) => {
                let ending = billed(run, &call, run.ending(step, None));
                Ok((call.message, ending))
            }
            Err(Stop::Failed(error)) => {
                run.show(vec![run.ending(step, Some(&error))]).await?;
                Err(Stop::Failed(format!("The {} failed. {error}", self.role.name)))
            }
            Err(other) => Err(other),
        }
    }
}
