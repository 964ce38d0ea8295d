//! What Insights and the filters need of one turn.

use serde::{Deserialize, Serialize};

use crate::{
    Span, Status, Turn,
    condition::score_label,
    flags, shorten,
    stats::{Part, Stats, causes},
};

/// Stored in a positional encoding. A change of fields needs a migration that has every digest made again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    pub started_at: i64,
    pub failed: bool,
    pub stale: bool,
    pub simulated: bool,
    pub duration_ms: Option<f64>,
    pub ttft_ms: Vec<f32>,
    pub total: Part,
    pub agents: Vec<Part>,
    pub models: Vec<Part>,
    pub tools: Vec<Part>,
    pub causes: Vec<String>,
    pub repeated: Vec<(String, u32)>,
    pub flags: Vec<String>,
    pub labels: Vec<(String, String)>,
    /// Each score's name and value.
    pub scores: Vec<(String, String)>,
}

impl Digest {
    pub fn of(turn: &Turn, spans: &[impl AsRef<Span>]) -> Self {
        let stats = Stats::of(turn, spans);
        let unpriced: u64 = stats.by_model.iter().map(|model| model.unpriced_calls).sum();
        let looping = flags::loops(spans.iter().map(AsRef::as_ref));
        Self {
            started_at: turn.started_at.micros(),
            failed: turn.status == Status::Error,
            stale: turn.stale,
            simulated: turn.simulated,
            duration_ms: turn.duration_ms,
            ttft_ms: spans.iter().filter_map(|span| span.as_ref().ttft_ms).map(|ms| ms as f32).collect(),
            total: Part {
                name: String::new(),
                api_calls: stats.api_calls,
                errors: turn.error_count,
                runtime_ms: stats.runtime_ms,
                input_tokens: turn.input_tokens,
                output_tokens: turn.output_tokens,
                cost_usd: turn.cost_usd,
                credits: turn.credits,
                unpriced_calls: if turn.cost_incomplete { unpriced.max(1) } else { 0 },
            },
            agents: stats.by_agent,
            models: stats.by_model,
            tools: stats.by_tool,
            causes: causes(spans).into_iter().map(cause).collect(),
            repeated: looping.into_iter().map(|(span, times)| (span.name.clone(), times)).collect(),
            flags: turn.flag_labels(),
            labels: turn.labels(),
            scores: turn
                .scores
                .iter()
                .filter_map(|score| Some((score.name.clone(), score_label(score.value_text()?))))
                .collect(),
        }
    }

    /// The first value of one of the sender's labels.
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// Every filter that finds this turn, as its name and its value, each once.
    pub fn all_labels(&self) -> Vec<(String, &str)> {
        let mut all: Vec<(String, &str)> =
            self.labels.iter().map(|(name, value)| (name.clone(), value.as_str())).collect();
        for (name, parts) in [("agent", &self.agents), ("model", &self.models), ("tool", &self.tools)] {
            all.extend(parts.iter().map(|part| (name.to_owned(), part.name.as_str())));
            all.extend(
                parts.iter().filter(|part| part.errors > 0).map(|part| (format!("failed_{name}"), part.name.as_str())),
            );
        }
        all.extend(self.causes.iter().map(|cause| ("cause".to_owned(), cause.as_str())));
        all.extend(self.flags.iter().map(|flag| ("flag".to_owned(), flag.as_str())));
        all.extend(self.scores.iter().map(|(name, value)| (format!("score.{name}"), value.as_str())));
        all.sort_unstable();
        all.dedup();
        all
    }

    pub(super) fn forget_costs(&mut self) {
        let parts = self.agents.iter_mut().chain(&mut self.models).chain(&mut self.tools);
        for part in parts.chain([&mut self.total]) {
            part.cost_usd = None;
        }
    }
}

/// The step and the first line of its error, less the ids, addresses and amounts that make each one unique.
fn cause(span: &Span) -> String {
    let line = span.error_preview.as_deref().and_then(|error| error.lines().find(|line| !line.trim().is_empty()));
    let mut words: Vec<&str> = line.unwrap_or("failed with no message").split_whitespace().collect();
    for at in 0..words.len() {
        let is_status_code =
            at > 0 && ["http", "status", "code", "code:"].contains(&words[at - 1].to_lowercase().as_str());
        let is_address = words[at].contains('@') || words[at].contains("://") || words[at].matches('/').count() > 1;
        if is_address || !is_status_code && words[at].contains(|c: char| c.is_ascii_digit()) {
            words[at] = "…";
        }
    }
    shorten(&format!("{}: {}", span.name, words.join(" ")), 160).replace('\0', " ")
}
