//! What a fork changes in a program's requests, from its step on.

use formats::traffic::is_much_the_same;

use crate::config::{Model, Provider};

#[derive(Clone)]
pub struct ModelChange {
    /// The name that the program asks for.
    pub from: String,
    pub to: Model,
    /// Set where the program's own upstream cannot serve it.
    pub provider: Option<Provider>,
}

#[derive(Clone, Default)]
pub struct Rewrite {
    pub instructions: Option<String>,
    /// The system prompt of the agent whose step was forked.
    pub own_prompt: String,
    /// Those of the turn's other agents, such as its guards, which keep theirs.
    pub other_prompts: Vec<String>,
    pub is_within_tool: bool,
    pub model: Option<ModelChange>,
}

impl Rewrite {
    /// The program may have been edited since, so a prompt that nobody had counts as that of the agent in its place.
    pub fn instructions_for(&self, prompt: &str, is_within_tool: bool) -> Option<&str> {
        let is_anothers = self.other_prompts.iter().any(|other| other == prompt || is_much_the_same(other, prompt));
        let is_own = self.own_prompt == prompt
            || !self.other_prompts.iter().any(|other| other == prompt) && is_much_the_same(&self.own_prompt, prompt);
        self.instructions.as_deref().filter(|_| is_own || !is_anothers && is_within_tool == self.is_within_tool)
    }

    pub fn model_for(&self, asked: &str) -> Option<&ModelChange> {
        self.model.as_ref().filter(|change| change.from == asked)
    }
}
