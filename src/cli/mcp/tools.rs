//! The tools that an assistant is offered.

use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Value, json};

pub const MOST_TURNS: u64 = 25;
const TEXT_FILTERS: [&str; 15] = [
    "q",
    "phrase",
    "without",
    "project",
    "environment",
    "conversation",
    "user",
    "agent",
    "model",
    "tool",
    "release",
    "tag",
    "prompt",
    "from",
    "to",
];

fn text(description: &str) -> Value {
    if description.is_empty() {
        json!({"type": "string"})
    } else {
        json!({"type": "string", "description": description})
    }
}

fn query(purpose: &str) -> Value {
    text(&format!(
        "{purpose}, as a query string: release=1.4&meta.plan=pro&score.helpful=0&input.amount=>1000&duration_ms=>5000"
    ))
}

/// The properties that choose turns. All but `link` and `filters` are filters of the API.
pub fn filters() -> Value {
    let mut filters: Value = TEXT_FILTERS.iter().map(|name| (*name, text(""))).collect();
    filters["q"] = text("Words to find in inputs, outputs and errors");
    let statuses = trace::Status::ALL.iter().map(|status| status.as_str()).chain(["stale"]);
    filters["status"] = json!({"type": "string", "enum": statuses.collect::<Value>()});
    filters["flag"] = text(&trace::flags::Flag::ALL.map(|flag| flag.as_str()).join(", "));
    filters["failed"] = json!({"type": "boolean", "description": "Only turns with a failed step"});
    filters["filters"] = query("Any other filters");
    filters["link"] = text("A link to Traces or Insights, whose filters apply");
    filters
}

fn tool(name: &'static str, description: &'static str, properties: [Value; 2], required: &[&str]) -> Tool {
    let properties: trace::Object =
        properties.iter().filter_map(Value::as_object).flatten().map(|(key, it)| (key.clone(), it.clone())).collect();
    let schema =
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
    let annotations = ToolAnnotations::new().read_only(name != "score_turn").destructive(false);
    Tool::new(name, description, schema.as_object().cloned().unwrap_or_default()).with_annotations(annotations)
}

pub fn tools(allows_scores: bool) -> Vec<Tool> {
    let long =
        || json!({"offset": {"type": "integer", "minimum": 0, "description": "Where to go on with a long answer"}});
    let turn = || text("A turn's id, or a link to it");
    let paging = json!({
        "sort": {"type": "string", "enum": ["time", "duration", "cost"]},
        "limit": {"type": "integer", "minimum": 1, "description": format!("At most {MOST_TURNS} are given")},
        "cursor": text(""),
    });
    let label =
        text("release, prompt, user, tag, flag, project, environment, agent, model, tool, meta.KEY or score.NAME");
    let mut tools = vec![
        tool("search_turns", "Find an agent's turns, newest first. Times are RFC 3339.", [filters(), paging], &[]),
        tool(
            "count_turns",
            "Count turns, with their users, failures, cost and latency: in all, or for each value of a label.",
            [filters(), json!({"group_by": label, "offset": long()["offset"]})],
            &[],
        ),
        tool(
            "list_problems",
            "List causes of failure, flags, loops and jumps, each with its turns, first release, users and cost.",
            [filters(), long()],
            &[],
        ),
        tool(
            "compare_groups",
            "Set two groups of turns, or two periods, side by side.",
            [filters(), json!({"first": query("The first group"), "second": query("The second group")})],
            &["first", "second"],
        ),
        tool(
            "compare_turns",
            "Show where two turns part. A link to a comparison names both.",
            [json!({"turn_id": turn(), "other_turn_id": turn()}), long()],
            &["turn_id"],
        ),
        tool(
            "read_turn",
            "Read a turn as a tree of steps, each with its span id.",
            [json!({"turn_id": turn()}), long()],
            &["turn_id"],
        ),
        tool(
            "read_span",
            "Read one step's full input, output and error. A link to a step needs no span_id.",
            [json!({"turn_id": turn(), "span_id": text("")}), long()],
            &["turn_id"],
        ),
        tool(
            "get_test",
            "Get a turn as a TOML test, to save in the repository and run with `agent-steps test`.",
            [json!({"turn_id": turn()}), long()],
            &["turn_id"],
        ),
        tool(
            "read_run",
            "Read a stored test run, the worse cases first. With no label, list the runs.",
            [json!({"label": text("A run's label, or a link to it"), "baseline": text("Another run's label")}), long()],
            &[],
        ),
    ];
    if allows_scores {
        let score = json!({"turn_id": turn(), "name": text(""), "value": {"type": ["number", "string"]}, "comment": text(""), "span_id": text("")});
        tools.push(tool(
            "score_turn",
            "Give a turn or a step a score, or with no value a note.",
            [score, json!({})],
            &["turn_id", "name"],
        ));
    }
    tools
}
