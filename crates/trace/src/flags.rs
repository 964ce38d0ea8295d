//! Signs of trouble in a turn that may have ended well, each on the step that shows it.
//!
//! Invariant: what the sender did not record raises no flag.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    Kind, Span, Status,
    gist::{Gave, Sent},
    gist_rules::with_sorted_keys,
};

/// The same tool with the same arguments this often in one turn is a loop.
const LOOP_CALLS: u32 = 3;
const MOST_FLAGGED_STEPS: usize = 20;
const DOCUMENT_WORDS: [&str; 12] = [
    "doc",
    "documentation",
    "document",
    "kb",
    "knowledge",
    "knowledgebase",
    "article",
    "faq",
    "vector",
    "passage",
    "context",
    "chunk",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Flag {
    NoAnswer,
    ErrorInResult,
    EmptyRetrieval,
    PromptLost,
    CutReply,
    Loop,
}

impl Flag {
    pub const ALL: [Self; 6] =
        [Self::NoAnswer, Self::ErrorInResult, Self::EmptyRetrieval, Self::PromptLost, Self::CutReply, Self::Loop];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoAnswer => "no_answer",
            Self::ErrorInResult => "error_in_result",
            Self::EmptyRetrieval => "empty_retrieval",
            Self::PromptLost => "prompt_lost",
            Self::CutReply => "cut_reply",
            Self::Loop => "loop",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|flag| flag.as_str() == name)
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::NoAnswer => "No answer",
            Self::ErrorInResult => "Error in the result",
            Self::EmptyRetrieval => "Nothing retrieved",
            Self::PromptLost => "System prompt lost",
            Self::CutReply => "Reply cut off",
            Self::Loop => "Same call repeated",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct FlaggedStep {
    pub flag: Flag,
    pub span_id: String,
    /// The step's name, if it is a tool call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
}

fn is_shown(span: &Span) -> bool {
    !span.folded && span.repeats.is_none()
}

/// Each tool that loops, with how often it made its most repeated call, and the last of those.
pub fn loops<'a>(spans: impl Iterator<Item = &'a Span>) -> Vec<(&'a Span, u32)> {
    let mut by_tool = BTreeMap::<&str, Vec<&Span>>::new();
    spans.filter(|span| span.kind.is_tool_call()).for_each(|span| by_tool.entry(&span.name).or_default().push(span));
    let mut calls = BTreeMap::<_, (u32, &Span)>::new();
    for span in by_tool.into_values().filter(|calls| calls.len() >= LOOP_CALLS as usize).flatten() {
        if let Some(input) = &span.input_preview {
            let arguments = span
                .gist
                .arguments
                .clone()
                .or_else(|| input.value().map(with_sorted_keys))
                .unwrap_or_else(|| input.text.clone());
            let (times, last) = calls.entry((&span.name, arguments)).or_insert((0, span));
            *times += 1;
            *last = std::cmp::max_by_key(*last, span, |span| span.order());
        }
    }
    let mut looping: Vec<(u32, &Span)> = calls.into_values().filter(|(times, _)| *times >= LOOP_CALLS).collect();
    looping.sort_by_key(|(times, span)| (&span.name, std::cmp::Reverse(*times)));
    looping.dedup_by_key(|(_, span)| span.name.clone());
    looping.into_iter().map(|(times, span)| (span, times)).collect()
}

/// A search for orders may well find none. One for documents leaves the model with nothing to go on.
fn is_retrieval(span: &Span) -> bool {
    let words = words_of(&span.name);
    let is_verb = |word: &String| word == "search" || word.starts_with("retriev");
    let is_noun = |word: &String| DOCUMENT_WORDS.contains(&word.trim_end_matches('s'));
    let is_retriever = words == ["retrieve"] || words.iter().any(|word| word == "retriever" || word == "retrieval");
    span.kind == Kind::Knowledge || is_retriever || words.iter().any(is_verb) && words.iter().any(is_noun)
}

/// In lower case, from `search_docs` or `searchDocs`.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (c, before) in name.chars().zip(" ".chars().chain(name.chars())) {
        spaced.extend((c.is_uppercase() && before.is_lowercase()).then_some(' '));
        spaced.extend(c.to_lowercase());
    }
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(Into::into).collect()
}

fn own_flag(span: &Span) -> Option<Flag> {
    let is_good_call = span.kind.is_tool_call() && span.status == Status::Ok;
    match span.gist.gave {
        Gave::CutReply => Some(Flag::CutReply),
        Gave::Error if is_good_call => Some(Flag::ErrorInResult),
        Gave::Nothing if is_good_call && is_retrieval(span) => Some(Flag::EmptyRetrieval),
        _ => None,
    }
}

/// A call that goes on with the work of one that had a system prompt. A guard or a summary beside it needs none.
fn without_prompt<'a>(calls: &[&'a Span]) -> Option<&'a Span> {
    let mut prompted = BTreeSet::new();
    for &call in calls {
        let gist = &call.gist;
        let work = (&call.agent, &call.model, &gist.tools);
        if gist.prompt.is_some() {
            prompted.insert(work);
            continue;
        }
        let goes_on = gist.sent == Sent::History || gist.sent == Sent::Question && gist.tools.is_some();
        if gist.had_prompt || goes_on && prompted.contains(&work) {
            return Some(call);
        }
    }
    None
}

/// `root` has ended well, after a user's message.
fn without_answer<'a>(root: &'a Span, spans: &[&'a Span], calls: &[&'a Span], has_answer: bool) -> Option<&'a Span> {
    let is_blank = |span: &Span| span.output_preview.as_ref().map(|it| matches!(it.text.trim(), "" | "null"));
    let has_output = is_blank(root) == Some(false) && root.exit_reason.as_deref() != Some(Span::NO_ANSWER);
    let Some(&last) = calls.last() else { return Some(root).filter(|_| !has_answer && is_blank(root) == Some(true)) };
    let has_later = |is_so: fn(Kind) -> bool| {
        spans.iter().any(|it| is_so(it.kind) && it.order() > last.order() && it.output_preview.is_some())
    };
    let is_unanswered = match last.gist.gave {
        _ if has_output || has_later(|kind| kind == Kind::Message) => false,
        Gave::Nothing => true,
        // With no tool after it, the caller runs the tool and asks again in another trace.
        Gave::Calls => !has_answer && has_later(Kind::is_tool_call),
        _ => !has_answer && is_blank(root) == Some(true),
    };
    Some(last).filter(|_| is_unanswered)
}

/// `answering_root` is the root, if the turn has ended well and was asked something.
pub fn flagged_steps(spans: &[&Span], answering_root: Option<&Span>, has_answer: bool) -> Vec<FlaggedStep> {
    let mut shown: Vec<&Span> = spans.iter().copied().filter(|span| is_shown(span)).collect();
    shown.sort_by_key(|span| span.order());
    let calls: Vec<&Span> = shown.iter().copied().filter(|span| span.kind == Kind::Llm).collect();

    let mut flagged = Vec::new();
    flagged.extend(
        answering_root
            .and_then(|root| without_answer(root, &shown, &calls, has_answer))
            .map(|span| (Flag::NoAnswer, span)),
    );
    flagged.extend(without_prompt(&calls).map(|span| (Flag::PromptLost, span)));
    flagged.extend(loops(shown.iter().copied()).into_iter().map(|(span, _)| (Flag::Loop, span)));
    flagged.extend(shown.iter().filter_map(|&span| Some((own_flag(span)?, span))));

    // Beyond the limit, only a step that says something new is kept.
    let mut seen = BTreeSet::new();
    let mut steps = Vec::new();
    for (flag, span) in flagged {
        let tool = Some(&span.name).filter(|_| span.kind.is_tool_call());
        if seen.insert((flag, tool)) || steps.len() < MOST_FLAGGED_STEPS {
            steps.push(FlaggedStep { flag, span_id: span.id.clone(), tool: tool.cloned() });
        }
    }
    steps
}
