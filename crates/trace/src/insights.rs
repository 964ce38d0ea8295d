//! Figures over many turns, added up from a small digest of each.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::{
    Span, Status, Time, Turn, shorten,
    stats::{Part, Stats, causes, plus},
};

/// The same tool with the same arguments this often in one turn is a loop.
const LOOP_CALLS: u32 = 3;
const MOST_ROWS: usize = 50;
const MOST_BUCKETS: i64 = 60;
const BUCKET_MINUTES: [i64; 9] = [1, 5, 15, 30, 60, 180, 360, 720, 1_440];

/// What Insights and the filters need of one turn. Stored in a positional encoding: never reorder the fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    pub started_at: i64,
    pub failed: bool,
    pub simulated: bool,
    pub duration_ms: Option<f64>,
    pub ttft_ms: Vec<f32>,
    pub total: Part,
    pub agents: Vec<Part>,
    pub models: Vec<Part>,
    pub tools: Vec<Part>,
    pub causes: Vec<String>,
    pub repeated: Option<(String, u32)>,
}

impl Digest {
    pub fn of(turn: &Turn, spans: &[impl AsRef<Span>]) -> Self {
        let stats = Stats::of(turn, spans);
        let mut calls = HashMap::<_, u32>::new();
        for span in spans.iter().map(AsRef::as_ref).filter(|span| span.kind.is_tool_call()) {
            // Calls whose arguments were not recorded cannot be told to be the same.
            if let Some(input) = &span.input_preview {
                *calls.entry((&span.name, &input.text, input.bytes)).or_default() += 1;
            }
        }
        let repeated = calls.into_iter().map(|((tool, ..), times)| (times, tool)).max();
        let unpriced: u64 = stats.by_model.iter().map(|model| model.unpriced_calls).sum();
        Self {
            started_at: turn.started_at.micros(),
            failed: turn.status == Status::Error,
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
            repeated: repeated.filter(|&(times, _)| times >= LOOP_CALLS).map(|(times, tool)| (tool.clone(), times)),
        }
    }
}

/// The step and the first line of its error, less the ids and amounts that make each one unique.
fn cause(span: &Span) -> String {
    let line = span.error_preview.as_deref().and_then(|error| error.lines().find(|line| !line.trim().is_empty()));
    let mut words: Vec<&str> = line.unwrap_or("failed with no message").split_whitespace().collect();
    for at in 0..words.len() {
        let is_status_code =
            at > 0 && ["http", "status", "code", "code:"].contains(&words[at - 1].to_lowercase().as_str());
        if !is_status_code && words[at].contains(|c: char| c.is_ascii_digit()) {
            words[at] = "…";
        }
    }
    shorten(&format!("{}: {}", span.name, words.join(" ")), 160).replace('\0', " ")
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Percentiles {
    pub p50: Option<f64>,
    pub p95: Option<f64>,
}

impl Percentiles {
    /// By nearest rank, so each is a value that occurred.
    fn of(values: &mut [f32]) -> Self {
        let mut rank = |percent: usize| {
            let at = (values.len() * percent).div_ceil(100).checked_sub(1)?;
            Some((f64::from(*values.select_nth_unstable_by(at, f32::total_cmp).1) * 1e3).round() / 1e3)
        };
        Self { p50: rank(50), p95: rank(95) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Period {
    pub from: Time,
    pub to: Time,
    pub turns: u64,
    pub failed_turns: u64,
    pub turns_with_failed_steps: u64,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    pub credits: Option<f64>,
    pub unpriced_calls: u64,
    pub latency_ms: Percentiles,
    pub ttft_ms: Percentiles,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Row {
    pub turns: u64,
    pub sum: Part,
}

/// An error cause or a looping tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Finding {
    pub name: String,
    pub turns: u64,
    pub times: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Insights {
    pub total: Period,
    /// Some of the cost is at the demo rate.
    pub simulated: bool,
    pub buckets: Vec<Period>,
    pub agents: Vec<Row>,
    pub models: Vec<Row>,
    pub tools: Vec<Row>,
    pub errors: Vec<Finding>,
    pub loops: Vec<Finding>,
}

#[derive(Default)]
struct Bucket {
    period: Period,
    latencies: Vec<f32>,
    ttfts: Vec<f32>,
}

impl Bucket {
    fn add(&mut self, digest: &Digest) {
        let (period, total) = (&mut self.period, &digest.total);
        period.turns += 1;
        period.failed_turns += u64::from(digest.failed);
        period.turns_with_failed_steps += u64::from(total.errors > 0);
        period.unpriced_calls += total.unpriced_calls;
        plus(&mut period.input_tokens, total.input_tokens);
        plus(&mut period.output_tokens, total.output_tokens);
        plus(&mut period.cost_usd, total.cost_usd);
        plus(&mut period.credits, total.credits);
        self.latencies.extend(digest.duration_ms.map(|ms| ms as f32));
        self.ttfts.extend(&digest.ttft_ms);
    }

    fn finish(mut self) -> Period {
        Period {
            latency_ms: Percentiles::of(&mut self.latencies),
            ttft_ms: Percentiles::of(&mut self.ttfts),
            ..self.period
        }
    }
}

/// Takes digests one at a time, so memory does not grow with their number beyond a few bytes each.
pub struct Tally {
    total: Bucket,
    buckets: Vec<Bucket>,
    first: i64,
    width: i64,
    simulated: bool,
    tables: [HashMap<String, Row>; 3],
    errors: HashMap<String, Finding>,
    loops: HashMap<String, Finding>,
}

impl Tally {
    /// Buckets start on round times in the reader's zone, which is `utc_offset_minutes` ahead of UTC.
    pub fn new(from: Time, to: Time, utc_offset_minutes: i64) -> Self {
        const MINUTE: i64 = 60_000_000;
        let range = (to.micros() - from.micros()).max(1);
        let whole_days = (range / (MOST_BUCKETS * 1_440 * MINUTE) + 1) * 1_440;
        let width =
            BUCKET_MINUTES.into_iter().find(|m| range / (m * MINUTE) < MOST_BUCKETS).unwrap_or(whole_days) * MINUTE;
        let first =
            from.micros() - (from.micros() + utc_offset_minutes.clamp(-1_440, 1_440) * MINUTE).rem_euclid(width);
        let bucket = |start: i64, end: i64| Bucket {
            period: Period {
                from: Time::from_micros(start).max(from),
                to: Time::from_micros(end).min(to),
                ..Period::default()
            },
            ..Bucket::default()
        };
        Self {
            total: bucket(from.micros(), to.micros()),
            buckets: (first..from.micros() + range).step_by(width as usize).map(|at| bucket(at, at + width)).collect(),
            first,
            width,
            simulated: false,
            tables: Default::default(),
            errors: HashMap::new(),
            loops: HashMap::new(),
        }
    }

    pub fn add(&mut self, mut digest: Digest) {
        self.total.add(&digest);
        let bucket = usize::try_from((digest.started_at - self.first) / self.width).ok();
        if let Some(bucket) = bucket.and_then(|at| self.buckets.get_mut(at)) {
            bucket.add(&digest);
        }
        self.simulated |= digest.simulated;
        for (table, parts) in self.tables.iter_mut().zip([digest.agents, digest.models, digest.tools]) {
            for mut part in parts {
                let row = table.entry(std::mem::take(&mut part.name)).or_default();
                row.turns += 1;
                row.sum.add(&part);
            }
        }
        let note = |findings: &mut HashMap<String, Finding>, name: &str, times: u64| {
            let finding = findings.entry(name.into()).or_default();
            (finding.turns, finding.times) = (finding.turns + 1, finding.times + times);
        };
        digest.causes.sort_unstable();
        for same in digest.causes.chunk_by(PartialEq::eq) {
            note(&mut self.errors, &same[0], same.len() as u64);
        }
        if let Some((tool, times)) = digest.repeated {
            note(&mut self.loops, &tool, times.into());
        }
    }

    pub fn finish(self) -> Insights {
        let [agents, models, tools] = self.tables.map(|table| {
            let mut rows: Vec<_> =
                table.into_iter().map(|(name, row)| Row { sum: Part { name, ..row.sum }, ..row }).collect();
            rows.sort_by(|a, b| b.sum.api_calls.cmp(&a.sum.api_calls).then_with(|| a.sum.name.cmp(&b.sum.name)));
            rows.truncate(MOST_ROWS);
            rows
        });
        let [errors, loops] = [self.errors, self.loops].map(|findings| {
            let mut rows: Vec<_> = findings.into_iter().map(|(name, finding)| Finding { name, ..finding }).collect();
            rows.sort_by(|a, b| b.turns.cmp(&a.turns).then_with(|| a.name.cmp(&b.name)));
            rows.truncate(MOST_ROWS);
            rows
        });
        let buckets = self.buckets.into_iter().map(Bucket::finish).collect();
        Insights {
            total: self.total.finish(),
            simulated: self.simulated,
            buckets,
            agents,
            models,
            tools,
            errors,
            loops,
        }
    }
}
