//! Seeded fuzzing of the parsers written here. Whole samples are tested through the API, in `tests/`.

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use trace::Time;

use super::{otlp, read_file};
use crate::python_literal;

const FIELDS: [&str; 24] = [
    "run_id",
    "parent_run_id",
    "tool",
    "tools",
    "tool_call_id",
    "tool_name",
    "metrics",
    "duration",
    "created_at",
    "content",
    "requirements",
    "session_state",
    "delta",
    "toolCallId",
    "messageId",
    "outcome",
    "interrupts",
    "snapshot",
    "path",
    "op",
    "agent",
    "runTime",
    "output",
    "tool_steps",
];
const EVENTS: [&str; 18] = [
    "RunStarted",
    "RunContent",
    "RunPaused",
    "RunCompleted",
    "RunError",
    "ToolCallStarted",
    "ToolCallCompleted",
    "ModelRequestCompleted",
    "StepStarted",
    "RUN_STARTED",
    "RUN_FINISHED",
    "RUN_ERROR",
    "TOOL_CALL_START",
    "TOOL_CALL_CHUNK",
    "TOOL_CALL_RESULT",
    "TEXT_MESSAGE_CHUNK",
    "STATE_DELTA",
    "SUBAGENT_STARTED",
];

fn any_json() -> impl Strategy<Value = Value> {
    let text = prop_oneof!["[ab]", "\\PC{0,8}", "['\"\\\\\n]{0,4}"];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 24, 5, |inner| {
        let fields = prop::collection::vec((prop::sample::select(FIELDS.to_vec()), inner.clone()), 0..6);
        prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Value::from), fields.prop_map(Value::from_iter)]
    })
}

fn as_python(value: &Value) -> String {
    let joined = |items: Vec<String>| items.join(", ");
    match value {
        Value::Null => "None".into(),
        Value::Bool(flag) => if *flag { "True" } else { "False" }.into(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'").replace('\n', "\\n")),
        Value::Array(items) => format!("[{}]", joined(items.iter().map(as_python).collect())),
        Value::Object(fields) => format!(
            "{{{}}}",
            joined(fields.iter().map(|(key, field)| format!("'{key}': {}", as_python(field))).collect())
        ),
    }
}

fn now() -> Time {
    Time::from_seconds(1.7e9)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 400, ..ProptestConfig::default() })]

    #[test]
    fn a_python_literal_reads_back_whole_and_is_refused_when_cut(value in any_json(), cut in any::<prop::sample::Index>()) {
        let text = as_python(&json!([value]));
        prop_assert_eq!(python_literal::parse(&text), Ok(json!([value])));
        prop_assert!(python_literal::parse(&text[..text.floor_char_boundary(cut.index(text.len()))]).is_err());
    }

    #[test]
    fn events_of_any_shape_in_any_order_read_the_same_each_time(
        events in prop::collection::vec((prop::sample::select(EVENTS.to_vec()), "[ab]", prop::collection::vec((prop::sample::select(FIELDS.to_vec()), any_json()), 0..5)), 1..12),
    ) {
        for key in ["event", "type", "intermediate_steps"] {
            let line = |(name, run, fields): &(&str, String, Vec<(&str, Value)>)| {
                let mut event = json!({key: name, "run_id": run});
                fields.iter().for_each(|(field, value)| event[*field] = value.clone());
                format!("{event}\n")
            };
            let file: String = events.iter().map(line).collect();
            let [first, second] = [(); 2].map(|()| read_file(file.as_bytes(), now()).ok().map(|reading| (reading.updates, json!(reading.records))));
            prop_assert_eq!(first, second);
        }
    }

    #[test]
    fn noise_is_refused_with_a_reason_and_never_becomes_spans(tail in prop::collection::vec(any::<u8>(), 0..60), start in prop::sample::select(vec!["\n", "{", "data: ", "{\"resourceSpans\":[", "AgentResponse(data='AgentResponseData(input="])) {
        let bytes = [start.as_bytes(), &tail].concat();
        prop_assert!(read_file(&bytes, now()).is_err_and(|reason| !reason.to_string().is_empty()));
        for encoding in [otlp::Encoding::Protobuf, otlp::Encoding::Json] {
            prop_assert!(otlp::read(&bytes, encoding, otlp::Signal::Traces).map_or(true, |reading| reading.updates.is_empty()));
        }
    }
}
