//! aiXplain's agent and team responses. One response is one turn, whose steps are laid end to end.

mod printed;

use std::collections::HashMap;

pub(super) use printed::parse_printed;
use serde_json::{Value, json};
use trace::{Kind, PlanTask, SpanUpdate, Status, TaskStatus, Time, Usage, text_of};

use super::archive::Record;
use crate::json::{self, Loose};

const STEPS: [&str; 3] = ["intermediate_steps", "intermediateSteps", "steps"];
const STATS: [&str; 2] = ["executionStats", "execution_stats"];
/// Steps have no status, so a failure shows only in what they say.
const FAILURE_TEXTS: [&str; 4] = [
    "It was not possible to run the requested function",
    "schema is not valid",
    "Invalid or incomplete response",
    "Agent stopped due to iteration limit or time limit",
];

fn is_step(value: &Value) -> bool {
    value.get("agent").is_some()
        && ["tool_steps", "runTime", "usedCredits", "unit"].iter().any(|key| value.get(key).is_some())
}

pub(super) fn is_response(value: &Value) -> bool {
    let has_parts =
        |data: &Value| STEPS[..2].iter().chain(&STATS).any(|key| data.get(key).is_some()) || is_step(&data["steps"][0]);
    let has_failed = value["status"] == "FAILED" && value.get("completed").is_some();
    has_parts(value) || has_parts(&json::unpacked(&value["data"])) || is_step(value) || has_failed
}

pub(super) fn read(values: Vec<Value>, now: Time) -> Vec<Record> {
    let (steps, responses): (Vec<_>, Vec<_>) = values.into_iter().filter(is_response).partition(is_step);
    let of_steps = steps.first().zip(steps.last());
    let of_steps =
        of_steps.map(|(first, last)| json!({"input": first["input"], "output": last["output"], "steps": steps}));
    responses.iter().chain(&of_steps).map(|response| turn(response, now)).collect()
}

fn seconds(value: &Value) -> Option<f64> {
    value.field(&["runtime", "runTime", "run_time"]).number().filter(|seconds| *seconds >= 0.0)
}

fn credits(value: &Value) -> Option<f64> {
    value.field(&["credits", "usedCredits", "used_credits"]).number()
}

fn api_calls(value: &Value) -> Option<u32> {
    value.field(&["apiCalls", "api_calls"]).count().and_then(|calls| calls.try_into().ok())
}

fn turn(response: &Value, now: Time) -> Record {
    let inner = json::unpacked(&response["data"]);
    let data = if inner.is_object() { &inner } else { response };
    let stats = json::unpacked(data.field(&STATS));
    let steps =
        STEPS.iter().map(|key| json::unpacked(&data[key])).find(|steps| !steps.items().is_empty()).unwrap_or_default();
    let steps: Vec<Value> = steps.items().iter().map(json::unpacked).collect();

    // The same run must get the same id however it was saved.
    let mut identity =
        json!([data["session_id"], data["input"], data["output"], stats.field(&["timeStamp", "time_stamp"]), steps]);
    let error = [&stats, response, data].iter().find_map(|part| part.field(&["error", "error_message"]).text());
    // A failure may carry nothing but its error.
    if steps.is_empty() && error.is_some() {
        identity = json!([identity, error]);
    }
    identity.sort_all_objects();
    let id = blake3::hash(identity.to_string().as_bytes()).to_hex()[..32].to_owned();

    let step_seconds: f64 = steps.iter().filter_map(seconds).sum();
    let duration_ms =
        [&stats, data, response].into_iter().filter_map(seconds).find(|&s| s > 0.0).unwrap_or(step_seconds) * 1e3;
    let started_at = json::time(stats.field(&["timeStamp", "time_stamp"])).unwrap_or(now).plus_ms(-duration_ms);
    let said = [response, &stats].map(|part| part["status"].as_str().unwrap_or_default().to_uppercase());
    let status = match said {
        said if said.iter().any(|status| status.ends_with("FAILED")) => Status::Error,
        said if said.iter().any(|status| status.ends_with("IN_PROGRESS")) => Status::Incomplete,
        _ => Status::Ok,
    };
    let input = json::unpacked(&data["input"]);
    let mut attributes = stats.as_object().cloned().unwrap_or_default();
    attributes.extend(input.is_object().then(|| ("request".to_owned(), input.clone())));
    attributes.extend(data["critiques"].text().map(|critiques| ("critiques".to_owned(), critiques.into())));
    let root = SpanUpdate {
        kind: Some(Kind::Handler),
        name: Some("run".into()),
        status: Some(status),
        started_at: Some(started_at),
        ended_at: Some(started_at.plus_ms(duration_ms)),
        input: input.get("input").unwrap_or(&data["input"]).present().cloned(),
        output: data["output"].present().map(|output| text_of(output).into_owned().into()),
        error,
        // A team's own figure is 0 even when its steps cost something.
        credits: credits(&stats)
            .or_else(|| credits(response).filter(|_| steps.iter().all(|step| credits(step).is_none()))),
        api_calls: api_calls(&stats),
        attributes: Some(attributes),
        conversation_id: data["session_id"].text().or(stats.field(&["sessionId", "session_id"]).text()),
        environment: stats["environment"].text(),
        ..SpanUpdate::new(&id, "run")
    };

    let mut layout = Layout { spans: vec![root], clock: started_at };
    let outcome = |step| if failure(step).is_some() { TaskStatus::Failed } else { TaskStatus::Done };
    let workers: Workers = steps.iter().map(|step| (agent_name(step), outcome(step))).collect();
    let tasks = plan(&json::unpacked(&data["plan"]), &workers);
    for step in &steps {
        layout.add_step(step, &workers, &tasks);
    }
    if !tasks.is_empty() && layout.spans.iter().all(|span| span.kind != Some(Kind::Plan)) {
        layout.add("run", Kind::Plan, "plan", &Value::Null, 0.0).output = Some(json!(tasks));
    }
    if let Some(answer) = layout.spans[0].output.clone() {
        layout.add("run", Kind::Message, "message", &Value::Null, 0.0).output = Some(answer);
    }
    Record::of_updates(id, layout.spans)
}

fn agent_name(step: &Value) -> String {
    step["agent"].text().or(step["agent"]["name"].text()).unwrap_or_else(|| "agent".into())
}

/// How each agent's last step ended.
type Workers = HashMap<String, TaskStatus>;

/// A task counts as done once its worker has taken a step.
fn plan(tasks: &Value, workers: &Workers) -> Vec<PlanTask> {
    let task = |task: &Value| {
        let task = json::unpacked(task);
        let worker = task.field(&["worker", "agent"]).text().unwrap_or_default();
        Some(PlanTask {
            task: task.field(&["step", "description", "name", "task"]).text()?,
            expected_outcome: task.field(&["expectedOutput", "expected_output"]).text().unwrap_or_default(),
            status: workers.get(&worker).copied().unwrap_or(TaskStatus::Skipped),
            worker,
            ..PlanTask::default()
        })
    };
    tasks.items().iter().take(200).filter_map(task).collect()
}

fn failure(step: &Value) -> Option<String> {
    let said = step["output"].as_str().filter(|output| {
        let start = trace::shorten(output, 300);
        FAILURE_TEXTS.iter().any(|text| start.contains(text))
    });
    let has_failed =
        step["status"].as_str().is_some_and(|s| ["failed", "failure", "error"].contains(&s.to_lowercase().as_str()));
    let error = step.field(&["error", "error_message"]).text().or(said.map(Into::into));
    error.or_else(|| has_failed.then(|| "The step failed.".into()))
}

struct Layout {
    spans: Vec<SpanUpdate>,
    clock: Time,
}

impl Layout {
    /// Starts a span at the clock, which then moves on by a microsecond only.
    fn add(&mut self, parent: &str, kind: Kind, name: &str, step: &Value, ms: f64) -> &mut SpanUpdate {
        self.clock = self.clock.plus_ms(0.001);
        let (error, at) = (failure(step), self.spans.len());
        let content = |value: &Value| value.present().filter(|value| *value != "").map(json::unpacked);
        self.spans.push(SpanUpdate {
            parent_id: Some(parent.into()),
            kind: Some(kind),
            name: Some(name.into()),
            status: Some(if error.is_some() { Status::Error } else { Status::Ok }),
            started_at: Some(self.clock),
            ended_at: Some(self.clock.plus_ms(ms)),
            input: content(&step["input"]),
            output: content(&step["output"]),
            thought: step["thought"].text().or(step["reason"].text()),
            task: step["task"].text(),
            credits: credits(step),
            api_calls: api_calls(step),
            error,
            ..SpanUpdate::new(&self.spans[0].turn_id, format!("step-{at}"))
        });
        &mut self.spans[at]
    }

    fn add_step(&mut self, step: &Value, workers: &Workers, given_plan: &[PlanTask]) {
        let (agent, ms, start) = (agent_name(step), seconds(step).unwrap_or(0.0) * 1e3, self.clock);
        let unit = step["unit"]["name"].text();
        let kind = match (step["unit"]["type"].as_str(), agent.to_lowercase().replace([' ', '-'], "_").as_str()) {
            (Some("tool"), _) => Kind::Tool,
            (_, "mentalist") => Kind::Plan,
            (_, role) if role.contains("inspector") || role == "feedback_combiner" => Kind::Review,
            (Some("model" | "llm"), _) => Kind::Llm,
            _ => Kind::Agent,
        };
        let name = unit.clone().filter(|_| matches!(kind, Kind::Tool | Kind::Llm)).unwrap_or_else(|| agent.clone());
        let span = self.add("run", kind, &name, step, ms);
        let role = agent.to_lowercase().replace([' ', '-'], "_");
        if kind == Kind::Agent && ["orchestrator", "response_generator"].contains(&role.as_str()) {
            span.role = Some(trace::TeamRole::Lead);
        }
        span.agent = Some(agent);
        span.model = unit.filter(|_| kind != Kind::Tool);
        span.usage = Some(Usage {
            input_tokens: step["input_tokens"].count(),
            output_tokens: step["output_tokens"].count(),
            ..Usage::default()
        });
        span.note = step["action"].text();
        if kind == Kind::Plan {
            let written = plan(span.output.as_ref().unwrap_or(&Value::Null), workers);
            let tasks = if written.is_empty() { given_plan } else { &written };
            span.output = (!tasks.is_empty()).then(|| json!(tasks)).or(span.output.take());
        }
        let id = span.id.clone();
        for tool in json::unpacked(&step["tool_steps"]).items() {
            let ms = seconds(tool).unwrap_or(0.0) * 1e3;
            let span = self.add(&id, Kind::Tool, tool["tool"].as_str().unwrap_or("tool"), tool, ms);
            // The agent's figures include its tools' and its model's, so they are the ones to count.
            (span.credits, span.api_calls) = (None, None);
            self.clock = self.clock.plus_ms(ms);
        }
        self.clock = self.clock.max(start.plus_ms(ms));
    }
}
