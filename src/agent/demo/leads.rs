//! The demo model's rules for a team's roles, and for the members of the `leads` team.

use serde_json::{Value, json};
use trace::text_of;

use super::situation::{Move, Situation, call};

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn choose(it: &Situation) -> Option<Move> {
    let role = it.system.strip_prefix("You are the ").and_then(|rest| rest.split_once(" of a team of agents."));
    let Some((role, _)) = role else { return work(it) };
    let input: Value = serde_json::from_str(&it.text).ok()?;
    Some(Move::Report(match role {
        "mentalist" => plan(&input),
        "orchestrator" => assign(&input),
        "inspector" => inspect(&input),
        "feedback_combiner" => {
            let comments: Vec<_> = list(&input["comments"]).iter().map(text_of).collect();
            json!({"thought": "The comments do not conflict, so they can be joined.", "feedback": comments.join(" ")})
        }
        _ => return Some(Move::Say(respond(&input))),
    }))
}

fn plan(input: &Value) -> Value {
    let (goal, workers) = (text_of(&input["goal"]), list(&input["workers"]));
    if !workers.iter().any(|worker| worker["name"] == "lead_finder") {
        let tasks: Value = workers
            .iter()
            .map(|worker| json!({"task": goal, "worker": worker["name"], "expected_outcome": "An answer"}))
            .collect();
        return json!({"thought": "The demo model cannot divide this goal, so every worker gets it whole.", "tasks": tasks});
    }
    if !["lead", "edtech", "compan", "prospect"].iter().any(|word| goal.to_lowercase().contains(word)) {
        return json!({"thought": "This is not about leads, so there is nothing to assign.", "tasks": []});
    }
    json!({"thought": "Companies must be found before they can be ranked.", "tasks": [
        {"task": "Find EdTech companies", "worker": "lead_finder", "expected_outcome": "Companies with contact details"},
        {"task": "Score and rank the leads", "worker": "lead_analyzer", "expected_outcome": "A ranked table", "depends_on": [1]},
    ]})
}

fn assign(input: &Value) -> Value {
    let ready: Vec<&Value> = list(&input["tasks"]).iter().filter(|task| task["ready"] == true).collect();
    let sent_back: Vec<&Value> = ready.iter().copied().filter(|task| task["status"] == "failed").collect();
    let (thought, tasks) = match (sent_back.is_empty(), ready.is_empty()) {
        (false, _) => ("A result was sent back, so its task runs again with the feedback.", sent_back),
        (true, false) => ("Nothing stands in the way of these tasks.", ready),
        (true, true) => ("No task is left to assign, so the team can answer.", ready),
    };
    let assignments: Value = tasks
        .iter()
        .map(|task| json!({"task": task["number"], "worker": task["worker"], "instruction": task["task"]}))
        .collect();
    json!({"thought": thought, "assignments": assignments})
}

fn inspect(input: &Value) -> Value {
    let (result, wants_contacts) = (text_of(&input["result"]), text_of(&input["check"]).contains("contact"));
    match (wants_contacts, result.contains('@')) {
        (true, false) => {
            json!({"thought": "No lead can be reached.", "approved": false, "feedback": "Add a contact address for every company."})
        }
        (true, true) => json!({"thought": "Every lead has an address.", "approved": true}),
        _ => {
            json!({"thought": "There is a result, which is all that the demo model can judge.", "approved": !result.trim().is_empty()})
        }
    }
}

fn respond(input: &Value) -> String {
    let tasks = list(&input["tasks"]);
    let is_input_to_another = |task: &Value| {
        tasks.iter().any(|other| other["status"] == "done" && list(&other["depends_on"]).contains(&task["number"]))
    };
    let report = |task: &Value| match task["result"].as_str().filter(|_| task["status"] == "done") {
        Some(result) => result.to_owned(),
        None => format!("The task “{}” could not be done.", text_of(&task["task"])),
    };
    let parts = tasks
        .iter()
        .filter(|task| !is_input_to_another(task))
        .map(report)
        .reduce(|all, next| format!("{all}\n\n{next}"));
    parts.unwrap_or_else(|| {
        "I am an offline demo model and can do one thing here: *Identify and qualify EdTech leads*.".into()
    })
}

fn work(it: &Situation) -> Option<Move> {
    let tool = ["findCompanies", "scoreCompanies"].into_iter().find(|tool| it.has_tool(tool))?;
    Some(match it.result_of(tool) {
        None if tool == "findCompanies" => {
            call(tool, json!({"sector": "EdTech", "withContacts": it.lowered.contains("feedback")}))
        }
        None => call(tool, json!({"sector": "EdTech"})),
        Some(Err(error)) => Move::Say(format!("The directory failed: {error}")),
        Some(Ok(companies)) => {
            let columns = list(companies)
                .first()
                .and_then(Value::as_object)
                .map(|first| first.keys().map(String::as_str).collect::<Vec<_>>());
            let Some(columns) = columns else {
                return Some(Move::Say(format!("The directory returned: {}", text_of(companies))));
            };
            let row = |company: &Value| {
                format!(
                    "| {} |\n",
                    columns.iter().map(|column| text_of(&company[column])).collect::<Vec<_>>().join(" | ")
                )
            };
            let lead = if tool == "findCompanies" {
                "These companies match:"
            } else {
                "These are the EdTech leads, best fit first:"
            };
            Move::Say(format!(
                "{lead}\n\n| {} |\n|{}\n{}",
                columns.join(" | "),
                "---|".repeat(columns.len()),
                list(companies).iter().map(row).collect::<String>()
            ))
        }
    })
}
