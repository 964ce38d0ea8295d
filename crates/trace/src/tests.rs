use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::{
    outline::{Item, Outline},
    stats::Stats,
    *,
};

fn at(ms: i64) -> Time {
    Time::from_micros(1_700_000_000_000_000 + ms * 1_000)
}

fn update(fields: Value) -> SpanUpdate {
    let mut whole = json!({"turn_id": "t"});
    whole.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    serde_json::from_value(whole).unwrap()
}

fn price(model: &str, usage: &Usage, _: Time) -> Option<Cost> {
    (model == "priced").then(|| Cost { input_usd: usage.input_tokens.unwrap_or(0) as f64 * 1e-6, output_usd: 0.1 })
}

fn merged(updates: impl IntoIterator<Item = SpanUpdate>) -> (TurnState, Vec<Payload>) {
    let mut state = TurnState::new(Head { id: "t".into(), ..Head::default() }, []);
    let mut payloads = std::collections::BTreeMap::<String, Payload>::new();
    for update in updates {
        let payload = payloads.entry(update.id.clone()).or_default();
        state.apply(update, Some(payload), at(10_000), &price);
    }
    (state, payloads.into_values().collect())
}

fn turn_of(spans: &[Value]) -> (Turn, Vec<std::sync::Arc<Span>>) {
    let (state, _) = merged(spans.iter().cloned().map(update));
    (state.turn(), state.shown_spans())
}

/// The updates of a random tree. A span's start and end disagree on purpose, and either may lack fields.
fn updates() -> impl Strategy<Value = Vec<SpanUpdate>> {
    let kinds = vec!["agent", "iteration", "llm", "tool", "message"];
    let span = (any::<prop::sample::Index>(), prop::sample::select(kinds), 0..5_i64, any::<[bool; 7]>(), 1..1_000_u64);
    prop::collection::vec(span, 1..12).prop_map(|spans| {
        let mut updates = Vec::new();
        for (n, (parent, kind, start, [ends, fails, used, priced, timed, named, spoke], tokens)) in spans.into_iter().enumerate() {
            let (id, parent_id) = (format!("s{n}"), (n > 0).then(|| format!("s{}", parent.index(n))));
            updates.push(update(json!({
                "id": id, "parent_id": parent_id, "kind": kind, "name": "starting", "status": "running", "output": "partial",
                "started_at": timed.then(|| at(start)), "input": spoke.then(|| format!("question {n}")),
                "agent": named.then(|| format!("agent {}", n % 3)), "conversation_id": "c", "attributes": {"a": 1, "b": 1},
            })));
            updates.push(update(json!({"id": id, "model": if priced { "priced" } else { "new" }})));
            updates.extend(ends.then(|| {
                update(json!({
                    "id": id, "name": "done", "status": if fails { "error" } else { "ok" }, "ended_at": at(start + 5),
                    "output": format!("answer {n}"), "usage": used.then(|| json!({"input_tokens": tokens})), "attributes": {"b": 2},
                }))
            }));
        }
        updates
    })
}

fn shuffled_with_repeats() -> impl Strategy<Value = (Vec<SpanUpdate>, Vec<SpanUpdate>)> {
    updates().prop_flat_map(|updates| {
        let repeats = prop::sample::subsequence(updates.clone(), 0..=updates.len());
        let all = updates.clone();
        (Just(updates), repeats.prop_flat_map(move |repeats| Just([all.clone(), repeats].concat()).prop_shuffle()))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn merging_ignores_order_and_repeats((in_order, shuffled) in shuffled_with_repeats()) {
        let [(expected, expected_payloads), (actual, payloads)] = [in_order, shuffled].map(merged);
        prop_assert_eq!(actual.turn(), expected.turn());
        prop_assert_eq!(actual.shown_spans(), expected.shown_spans());
        prop_assert_eq!(payloads, expected_payloads);
    }

    #[test]
    fn merging_each_update_alone_first_changes_nothing((_, mut updates) in shuffled_with_repeats()) {
        for update in updates.iter_mut().filter(|update| update.ended_at.is_some()) {
            update.started_at = Some(at(0));
            update.model = Some("priced".into());
        }
        let mut state = TurnState::new(Head { id: "t".into(), ..Head::default() }, []);
        let mut payloads = std::collections::BTreeMap::<String, Payload>::new();
        for mut update in updates.clone() {
            let stored = payloads.entry(update.id.clone()).or_default();
            if update.can_be_merged_alone() {
                let (span, marks, payload) = update.merge_alone(&price);
                if state.position(&update.id).is_none() {
                    *stored = payload;
                    state.add(update, span, marks);
                    continue;
                }
                update.take_back(payload);
            }
            state.apply(update, Some(stored), at(10_000), &price);
        }
        let (expected, expected_payloads) = merged(updates);
        prop_assert_eq!((state.turn(), state.shown_spans()), (expected.turn(), expected.shown_spans()));
        prop_assert_eq!(Vec::from_iter(payloads.into_values()), expected_payloads);
    }

    #[test]
    fn looking_around_a_change_finds_what_reading_the_whole_turn_does(
        spans in prop::collection::vec((0..14_usize, 0..14_usize, 0..4_usize, 0..30_i64, 0..8_i64, any::<[bool; 3]>()), 1..30)
    ) {
        let mut state = TurnState::new(Head { id: "t".into(), ..Head::default() }, []);
        for (id, parent, kind, start, length, [is_done, is_named, has_input]) in spans {
            let had_nothing_to_mend = state.reconciled().is_empty();
            let fields = json!({
                "id": id.to_string(), "parent_id": parent.to_string(), "kind": (["llm", "llm", "tool", "other"][kind]),
                "name": if is_named { "one" } else { "another" }, "model": "priced", "usage": {"input_tokens": 1},
                "started_at": at(start * 10), "ended_at": is_done.then(|| at((start + length) * 10)), "input": has_input.then(|| json!({})),
            });
            let Some(changed) = state.apply(update(fields), Some(&mut Payload::default()), at(0), &price) else { continue };
            prop_assert!(!had_nothing_to_mend || state.may_have_twin_or_children(changed.at) || state.reconciled().is_empty());

            let mut expected = state.askers(&(0..state.span_count()).collect());
            expected.retain(|(lacking, askers)| *lacking == changed.at || askers.contains(&changed.at));
            prop_assert_eq!(state.askers(&[changed.at].into()), expected);
        }
    }

    #[test]
    fn a_turn_that_is_read_back_equals_the_one_built_update_by_update((_, shuffled) in shuffled_with_repeats()) {
        let (built, _) = merged(shuffled);
        let stored = (0..built.span_count()).map(|at| (built.stored(at).0.clone(), built.stored(at).1));
        prop_assert_eq!(TurnState::new(built.head.clone(), stored).turn(), built.turn());
    }

    #[test]
    fn tokens_count_once_at_the_innermost_span_that_has_them((_, shuffled) in shuffled_with_repeats()) {
        let (state, _) = merged(shuffled);
        let spans = state.shown_spans();
        let parent = |span: &Span| spans.iter().find(|other| Some(&other.id) == span.parent_id.as_ref());
        let is_below = |span, ancestor: &Span| std::iter::successors(parent(span), |it| parent(it)).any(|it| it.id == ancestor.id);
        let innermost = spans.iter().filter(|span| !spans.iter().any(|other| other.usage.is_some() && is_below(other, span)));
        prop_assert_eq!(state.turn().input_tokens, innermost.filter_map(|span| span.usage?.input_tokens).reduce(|a, b| a + b));
    }

    #[test]
    fn every_span_is_in_the_tree_once_whatever_its_parents_are(parents in prop::collection::vec(0..45_usize, 1..40)) {
        let spans: Vec<_> = parents.iter().enumerate().map(|(n, parent)| json!({"id": n.to_string(), "parent_id": parent.to_string()})).collect();
        let (turn, spans) = turn_of(&spans);
        let mut shown: Vec<_> = Outline::of(&turn, &spans).rows(Item::Top).iter().filter_map(|(item, _)| item.position()).collect();
        shown.sort_unstable();
        prop_assert_eq!(shown, Vec::from_iter(0..spans.len()));
    }
}

#[test]
fn iterations_are_derived_with_their_exit_reasons() {
    let step = |id: &str, kind: &str, start: i64, status: &str, output: Option<&str>| json!({"id": id, "parent_id": "root", "kind": kind, "started_at": at(start), "status": status, "output": output});
    let reasons = |last: Value| {
        let first = [
            json!({"id": "root", "status": "ok"}),
            step("a", "llm", 1, "ok", None),
            step("b", "tool", 2, "error", None),
        ];
        let mut all = first.to_vec();
        all.extend(last.as_array().unwrap().iter().cloned());
        let (turn, spans) = turn_of(&all);
        let outline = Outline::of(&turn, &spans);
        outline
            .rows(Item::Top)
            .iter()
            .filter_map(|(item, _)| outline.iteration(*item)?.exit_reason.clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(reasons(json!([])), ["tool_called"]);
    assert_eq!(reasons(json!([step("c", "llm", 3, "ok", Some("Hello"))])), ["continued", "message_sent"]);
    assert_eq!(reasons(json!([step("c", "llm", 3, "error", None)])), ["continued", "errored"]);
}

#[test]
fn parallel_and_nested_time_counts_once() {
    let span = |id: &str, parent: Option<&str>, kind: &str, agent: &str, from: i64, to: i64| json!({"id": id, "parent_id": parent, "kind": kind, "name": kind, "agent": agent, "started_at": at(from), "ended_at": at(to)});
    let (turn, spans) = turn_of(&[
        span("root", None, "agent", "leader", 0, 100),
        span("member", Some("root"), "agent", "member", 10, 90),
        span("a", Some("member"), "tool", "member", 20, 60),
        span("b", Some("member"), "tool", "member", 40, 70),
    ]);
    let stats = Stats::of(&turn, &spans);
    assert_eq!(stats.by_agent.iter().map(|part| part.runtime_ms).collect::<Vec<_>>(), [20.0, 80.0]);
    assert_eq!((stats.by_tool[0].runtime_ms, stats.slowest.unwrap().span_id.as_str()), (50.0, "a"));
}

#[test]
fn money_is_never_shown_as_zero_when_it_is_unknown_or_small() {
    assert_eq!(
        [None, Some(0.000_01), Some(0.0), Some(0.003_44)].map(format::usd),
        ["–", "<$0.0001", "$0.0000", "$0.0034"]
    );
}

#[test]
fn shortening_never_splits_a_character() {
    assert_eq!(shorten("ab👍🏽cd", 3), "ab…");
    assert_eq!(shorten("ab👍🏽cd", 4), "ab👍🏽…");
}

fn reconciled(spans: &[Value]) -> (Turn, Vec<String>) {
    let updates: Vec<SpanUpdate> = spans.iter().cloned().map(update).collect();
    let more = merged(updates.clone()).0.reconciled();
    let (state, _) = merged(updates.into_iter().chain(more));
    assert_eq!(state.reconciled(), []);
    (state.turn(), state.shown_spans().iter().filter(|span| !span.folded).map(|span| span.id.clone()).collect())
}

fn model_call(id: &str, name: &str, start: i64, end: i64) -> Value {
    json!({
        "id": id, "parent_id": "root", "kind": "llm", "name": name, "model": "priced", "started_at": at(start),
        "ended_at": at(end), "usage": {"input_tokens": 100, "output_tokens": 10},
    })
}

#[test]
fn parallel_calls_that_two_libraries_record_count_once_each() {
    let (turn, shown) = reconciled(&[
        model_call("a", "ChatOpenAI", 0, 100),
        model_call("b", "ChatOpenAI", 1, 99),
        model_call("c", "ChatCompletion", 2, 98),
        model_call("d", "ChatCompletion", 3, 97),
    ]);
    assert_eq!((turn.llm_calls, turn.input_tokens, shown), (2, Some(200), vec!["a".into(), "b".into()]));
}

#[test]
fn a_tool_that_calls_itself_is_no_twin_of_itself() {
    let tool = |id: &str, parent: &str, input: Value| json!({"id": id, "parent_id": parent, "kind": "tool", "name": "walk", "status": "ok", "input": input});
    let (_, shown) =
        reconciled(&[tool("a", "root", json!([1])), tool("b", "a", json!([1])), tool("c", "b", json!([2]))]);
    assert_eq!(shown, ["a", "c"]);
}

#[test]
fn a_reported_cost_covers_the_calls_below_it_and_no_others() {
    let mut unpriced = model_call("unpriced", "chat", 0, 1);
    unpriced["model"] = "other".into();
    let mut beside = model_call("beside", "chat", 4, 5);
    beside["parent_id"] = "top".into();
    let agent = json!({"id": "root", "parent_id": "top", "kind": "agent", "status": "ok", "cost_usd": 0.5});
    let (turn, _) = turn_of(&[agent, unpriced, model_call("priced", "chat", 2, 3), beside]);
    assert_eq!((turn.cost_usd, turn.cost_incomplete), (Some(0.6001), false));
}

#[test]
fn a_span_stands_as_the_root_only_until_its_remote_parent_comes() {
    let child = json!({"id": "child", "parent_id": "far", "remote_parent": true, "status": "ok"});
    assert_eq!(reconciled(std::slice::from_ref(&child)).0.status, Status::Ok);
    assert_eq!(
        reconciled(&[child, json!({"id": "far", "parent_id": "top", "status": "ok"})]).0.status,
        Status::Running
    );
}

#[test]
fn a_model_call_that_stays_open_for_its_tool_is_not_the_slowest_step() {
    let tool = json!({"id": "tool", "parent_id": "root", "kind": "tool", "started_at": at(400), "ended_at": at(853)});
    let (turn, spans) = turn_of(&[model_call("call", "chat", 0, 856), tool]);
    assert_eq!(Stats::of(&turn, &spans).slowest.unwrap().span_id, "tool");
}
