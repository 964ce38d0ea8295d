//! A model's reply as far as it has come.

use std::collections::HashSet;

use trace::{
    Object, Usage,
    message::{Message, Part, Role, ToolCall},
};

use super::native;
use crate::json::Nesting;

/// How a reply ended. Only one that is `Done` is an answer, and only its calls may run.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Done,
    TokenLimit,
    ContextWindow,
    /// By the model or by a filter, with the reason if one was given.
    Refused(Option<String>),
    /// With the server's word for what went wrong.
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum BlockKind {
    Text,
    Reasoning,
    Call,
}

/// One part of a reply while it streams.
#[derive(Clone, Debug)]
pub(super) struct Block {
    pub kind: BlockKind,
    /// The number that the stream knows it by.
    pub index: Option<u64>,
    /// For a call, its arguments.
    pub text: String,
    pub call_id: String,
    pub name: String,
    /// What the provider wants back with it.
    pub native: Object,
    pub nesting: Nesting,
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub id: Option<String>,
    /// The name that the server gave its model.
    pub model: Option<String>,
    pub usage: Usage,
    /// As the server reported it.
    pub cost_usd: Option<f64>,
    pub ending: Option<Ending>,
    /// The server's own word for the ending.
    pub finish_reason: Option<String>,
    /// Nothing more will come.
    pub is_closed: bool,
    pub(super) blocks: Vec<Block>,
    pub(super) refusal: String,
    /// How many events have begun or added to it.
    pub(super) event_count: usize,
}

impl Reply {
    /// A whole reply that says this, with what a provider of this API attached to its parts.
    pub fn of(message: &Message, api: &str, usage: Usage) -> Self {
        let mut reply = Self { usage, ending: Some(Ending::Done), ..Self::default() };
        let mut message = message.clone();
        native::forget_model(&mut message);
        for (part, fields) in native::parts(&message, api, "") {
            let (kind, text) = match part {
                Part::Text(text) => (BlockKind::Text, text),
                Part::Reasoning(text) if !text.is_empty() || !fields.is_empty() => (BlockKind::Reasoning, text),
                Part::Call(call) => (BlockKind::Call, &call.arguments),
                _ => continue,
            };
            let block = reply.begin(kind, None);
            block.text.clone_from(text);
            block.native = fields;
            if let Part::Call(call) = part {
                block.call_id.clone_from(&call.id);
                block.name.clone_from(&call.name);
            }
        }
        reply
    }

    /// Takes out what a client was `sent` of this same reply.
    pub fn without(mut self, sent: &Self) -> Self {
        let later = self.blocks.split_off(sent.blocks.len().min(self.blocks.len()));
        let text = self.text();
        self.blocks.clear();
        self.add_text(text.strip_prefix(&sent.text()).unwrap_or_default());
        self.blocks.extend(later);
        self
    }

    /// This reply as it ends for a client that was first `sent` something else.
    pub fn after(mut self, sent: &Self) -> Self {
        self.blocks.splice(0..0, sent.blocks.iter().cloned());
        self.id = sent.id.clone().or(self.id);
        self
    }

    /// Sets its text apart from an earlier one that it will be joined to.
    pub fn begin_paragraph(&mut self) {
        if let Some(block) = self.blocks.iter_mut().find(|block| block.kind == BlockKind::Text) {
            block.text.insert_str(0, "\n\n");
        }
    }

    /// For each call in order: the arguments that it gets, or `None` to take it out.
    pub fn revise_calls(&mut self, arguments: impl IntoIterator<Item = Option<String>>) {
        let mut arguments = arguments.into_iter();
        self.blocks.retain_mut(|block| {
            if block.kind != BlockKind::Call {
                return true;
            }
            let Some(revised) = arguments.next().flatten() else { return false };
            block.text = revised;
            true
        });
    }

    pub fn has_calls(&self) -> bool {
        self.of_kind(BlockKind::Call).next().is_some()
    }

    pub fn add_text(&mut self, text: &str) {
        if !text.is_empty() {
            self.latest(BlockKind::Text).text.push_str(text);
        }
    }

    pub fn add_reasoning(&mut self, text: &str) {
        if !text.is_empty() {
            self.latest(BlockKind::Reasoning).text.push_str(text);
        }
    }

    pub fn add_call(&mut self, call: ToolCall) {
        let block = self.begin(BlockKind::Call, None);
        block.call_id = call.id;
        block.name = call.name;
        block.text = call.arguments;
    }

    pub fn text(&self) -> String {
        self.of_kind(BlockKind::Text).map(|block| block.text.as_str()).collect()
    }

    pub fn reasoning(&self) -> String {
        let thoughts = self.of_kind(BlockKind::Reasoning).map(|block| block.text.as_str());
        thoughts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    pub fn has_output(&self) -> bool {
        self.blocks.iter().any(|block| block.kind == BlockKind::Call || !block.text.is_empty())
    }

    /// The assistant's message. A call that came with no id, or with another's, gets one from `new_call_id`.
    pub fn message(&self, api: &str, asked_model: &str, mut new_call_id: impl FnMut() -> String) -> Message {
        let mut parts = Vec::new();
        let mut used_ids = HashSet::new();
        for block in &self.blocks {
            let part = match block.kind {
                _ if block.text.is_empty() && block.native.is_empty() && block.kind != BlockKind::Call => continue,
                BlockKind::Text => Part::Text(block.text.clone()),
                BlockKind::Reasoning => Part::Reasoning(block.text.clone()),
                BlockKind::Call => {
                    let is_usable = !block.call_id.is_empty() && used_ids.insert(&block.call_id);
                    let id = if is_usable { block.call_id.clone() } else { new_call_id() };
                    Part::Call(ToolCall { id, name: block.name.clone(), arguments: block.arguments().into() })
                }
            };
            native::push(&mut parts, part, block.native.clone(), api, Some(asked_model));
        }
        Message { role: Role::Assistant, parts }
    }

    /// Some servers close a whole reply without saying how it ended.
    pub(super) fn close(&mut self) {
        self.is_closed = true;
        if self.ending.is_none() {
            self.end(None, Ending::Done);
        }
    }

    pub(super) fn end(&mut self, finish_reason: Option<&str>, ending: Ending) {
        self.finish_reason = finish_reason.map(Into::into);
        self.ending = Some(if self.refusal.is_empty() { ending } else { Ending::Refused(Some(self.refusal.clone())) });
    }

    pub(super) fn name_model(&mut self, model: &serde_json::Value) {
        if let Some(name) = model.as_str().filter(|name| !name.is_empty()) {
            self.model = Some(name.into());
        }
    }

    pub(super) fn name_reply(&mut self, id: &serde_json::Value) {
        if let Some(id) = id.as_str().filter(|id| !id.is_empty() && self.id.is_none()) {
            self.id = Some(id.into());
        }
    }

    pub(super) fn of_kind(&self, kind: BlockKind) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(move |block| block.kind == kind)
    }

    pub(super) fn begin(&mut self, kind: BlockKind, index: Option<u64>) -> &mut Block {
        let at = self.blocks.len();
        let (text, call_id, name, native, nesting) = Default::default();
        self.blocks.push(Block { kind, index, text, call_id, name, native, nesting });
        &mut self.blocks[at]
    }

    /// The block with this index, which begins now if the stream did not announce it.
    pub(super) fn block(&mut self, kind: BlockKind, index: Option<u64>) -> &mut Block {
        match self.blocks.iter().rposition(|block| block.kind == kind && block.index == index) {
            Some(at) => &mut self.blocks[at],
            None => self.begin(kind, index),
        }
    }

    /// The last block, or a new one if that is of another kind.
    pub(super) fn latest(&mut self, kind: BlockKind) -> &mut Block {
        match self.blocks.len().checked_sub(1).filter(|&at| self.blocks[at].kind == kind) {
            Some(at) => &mut self.blocks[at],
            None => self.begin(kind, None),
        }
    }
}

impl Block {
    pub fn arguments(&self) -> &str {
        if self.text.trim().is_empty() { "{}" } else { &self.text }
    }
}
