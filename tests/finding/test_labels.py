"""Release, tags, metadata and the prompt's version, from native spans and each OTLP convention."""

import json

from finding.turns import ask, found, llm, page, plant, tool, turn
from support.traces import at, otlp_request, otlp_span, pick

TAGS = ["beta", "eu"]
CONVENTIONS = {
    "openinference": {
        "openinference.span.kind": "AGENT",
        "tag.tags": TAGS,
        "metadata": json.dumps({"plan": "pro", "langgraph_step": 2, "ls_provider": "openai"}),
        "llm.prompt_template.version": "7",
    },
    "openinference-as-text": {
        "openinference.span.kind": "CHAIN",
        "tag.tags": json.dumps([*TAGS, "seq:step:1"]),
        "metadata": json.dumps({"plan": "pro", "prompt_version": 7, "session_id": "s1"}),
    },
    "langfuse": {
        "langfuse.observation.type": "agent",
        "langfuse.trace.tags": TAGS,
        "langfuse.trace.metadata.plan": '"pro"',
        "langfuse.observation.prompt.version": 7,
    },
    "langsmith": {
        "langsmith.span.kind": "chain",
        "langsmith.span.tags": "beta, eu",
        "langsmith.metadata.plan": "pro",
        "langsmith.metadata.prompt_version": "7",
    },
    "laminar": {
        "lmnr.span.type": "DEFAULT",
        "lmnr.association.properties.tags": TAGS,
        "lmnr.association.properties.metadata.plan": "pro",
        "lmnr.association.properties.metadata.promptVersion": "7",
    },
    "openllmetry": {
        "traceloop.span.kind": "agent",
        "traceloop.association.properties.tags": TAGS,
        "traceloop.association.properties.plan": "pro",
        "traceloop.association.properties.user_id": "u1",
        "traceloop.prompt.version": 7,
    },
    "vercel": {
        "ai.operationId": "ai.generateText",
        "ai.telemetry.metadata.tags": TAGS,
        "ai.telemetry.metadata.plan": "pro",
        "ai.telemetry.metadata.promptVersion": "7",
    },
    "pydantic-ai": {
        "gen_ai.operation.name": "invoke_agent",
        "logfire.tags": TAGS,
        "metadata": json.dumps({"plan": "pro"}),
        "gen_ai.prompt.version": "7",
    },
}


def test_each_convention_gives_the_same_labels_and_none_of_its_own_bookkeeping(store):
    ids = {name: f"{number:032x}" for number, name in enumerate(CONVENTIONS, 1)}
    for name, attributes in CONVENTIONS.items():
        resource = {"service.name": "conventions", "service.version": "1.4.0"}
        store.post("/v1/traces", otlp_request(otlp_span(1, attributes, traceId=ids[name]), resource=resource))
    labels = {name: pick(store.turn(id), "release", "tags", "metadata", "prompt") for name, id in ids.items()}
    assert labels == dict.fromkeys(CONVENTIONS, ("1.4.0", TAGS, {"plan": "pro"}, "7"))
    assert found(store, ("release", "1.4.0"), ("tag", "eu"), ("meta.plan", "pro"), ("prompt", "7")) == {*ids.values()}


def test_a_release_that_langfuse_names_stands_in_for_the_services_version(store):
    span = otlp_span(1, {"langfuse.observation.type": "agent", "langfuse.release": "canary"}, traceId="f" * 32)
    store.post("/v1/traces", otlp_request(span))
    assert store.turn("f" * 32)["release"] == "canary"


def test_the_root_has_the_last_word_and_other_spans_fill_in_whichever_comes_first(store):
    for id, order in [("root-first", 1), ("root-last", -1)]:
        step = tool("step", release="old", tags=["a", "b"], metadata={"plan": "free", "region": "eu"})
        for span in turn(id, step, release="new", tags=["b", "c"], metadata={"plan": "pro"})[::order]:
            plant(store, [span])
        stored = store.turn(id)
        assert pick(stored, "release", "metadata") == ("new", {"plan": "pro", "region": "eu"})
        assert sorted(stored["tags"]) == ["a", "b", "c"]
    assert found(store, ("release", "new"), ("tag", "a")) == {"root-first", "root-last"}
    assert found(store, ("release", "old")) == found(store, ("meta.plan", "free")) == set()


def test_awkward_labels_find_their_own_turn_and_no_other(store):
    values = ["a", "A", "a ", "%", "a_b", "it's", '"q"', "a&b=c", "订单", "\\", "x" * 900 + "1", "x" * 900 + "2"]
    signed = ["<5", ">=", "=a", ""]
    plant(store, *(turn(f"odd{n}", metadata={"odd": value}) for n, value in enumerate(values + signed)))
    for n, written in enumerate(values + [f"={value}" for value in signed]):
        assert found(store, ("meta.odd", written)) == {f"odd{n}"}, written


def test_metadata_is_found_by_path_and_by_number(store):
    metadata = {"org": {"tier": 2, "sites": ["eu", "us"]}, "trial": True, "a.b": "dotted", "spend": 12.5}
    plant(store, turn("nested", metadata=metadata), turn("flat", metadata={"org": "none", "spend": "100"}))
    for pair in [("meta.org.tier", "2"), ("meta.org.sites", "us"), ("meta.trial", "true"), ("meta.a.b", "dotted")]:
        assert found(store, pair) == {"nested"}, pair
    assert found(store, ("meta.spend", "<20")) == {"nested"} and found(store, ("meta.spend", ">20")) == {"flat"}


def test_labels_beyond_the_limits_are_cut_with_a_warning(store):
    many = [f"k{n}" for n in range(70)]
    plant(store, turn("many", tags=many, metadata=dict.fromkeys(many, "v" * 3000), release="r\0" + "r" * 999))
    stored = store.turn("many")
    assert (len(stored["tags"]), len(stored["metadata"])) == (64, 64) and "64 tags" in stored["warnings"][0]
    assert found(store, ("release", stored["release"]), ("meta.k0", stored["metadata"]["k0"])) == {"many"}


def test_the_filter_bar_is_offered_the_labels_that_exist(store):
    plant(store, turn("offered", tool("ship", {"error": "no"}), tags=["offered"], metadata={"zone": 3}, user_id="u9"))
    labels = store.post("/ui/labels", {})
    assert "offered" in labels["tag"] and labels["meta.zone"] == ["3"] and "u9" in labels["user"]
    assert "error_in_result" in labels["flag"] and "prompt_of" not in labels


def test_labels_survive_an_export_as_otlp(store, start_server):
    plant(store, turn("moved", llm("call"), release="2.0", tags=TAGS, metadata={"plan": "pro", "seats": 4}))
    copy = start_server()
    copy.post("/v1/traces", page(store, [("format", "otlp"), ("turn", "moved")], "/api/v1/export"))
    names = ("release", "tags", "metadata", "prompt")
    assert pick(copy.turns()[0], *names) == pick(store.turn("moved"), *names)


def versions(store, name, prompts):
    plant(store, *(turn(f"{name}{n}", llm("call", text), project=name) for n, text in enumerate(prompts)))
    return [store.turn(f"{name}{n}")["prompt"] for n in range(len(prompts))]


def test_prompts_that_differ_only_in_dates_and_ids_are_one_version(store):
    facts = [("2026-03-01", "cus_9fK2"), ("2026-11-30", "cus_Zz01"), ("Monday, 2 March 2026", "cus_77aa")]
    (version,) = set(versions(store, "dated", [f"Today is {day}. You serve {who}." for day, who in facts]))
    assert found(store, ("prompt", version)) == {"dated0", "dated1", "dated2"}


def test_any_change_of_meaning_is_a_new_version(store):
    prompts = [
        "Refund if the total is < 50.",
        "Refund if the total is > 50.",
        "Refund if the total is > 500.",
        "Refund with refund_v1.",
        "Refund with refund_v2.",
    ]
    given = versions(store, "changed", prompts)
    assert [text for text, version in zip(prompts, given, strict=True) if given.count(version) > 1] == []


def test_the_main_prompt_is_the_one_with_tools_and_not_a_guards(store):
    main = llm("main", input=ask("You run the shop.", tools=["refund"]))
    plant(store, turn("guarded", llm("guard", "Is this rude?"), main), turn("unguarded", main))
    assert store.turn("guarded")["prompt"] == store.turn("unguarded")["prompt"] is not None


def test_a_version_tells_when_it_was_first_seen_and_what_changed(store):
    def using(id, unit, start, **fields):
        return turn(id, llm("call", f"Give amounts in {unit}."), start=start, **{"project": "history", **fields})

    plant(
        store,
        using("later", "cents", 300, release="1.6"),
        using("first", "cents", 200, release="1.5"),
        using("elsewhere", "euros", 150, project="other"),
        using("before", "dollars", 100, release="1.4"),
    )
    old, new = (store.get(f"/api/v1/prompts/{store.turn(id)['prompt']}") for id in ("before", "first"))
    assert pick(new, "first_turn", "first_release", "turns", "text") == ("first", "1.5", 2, "Give amounts in cents.")
    assert new["first_seen"][:19] == at(200)[:19] and new["previous"] == old["version"]
    changed = ["".join(piece["text"] for piece in side if piece["differs"]).strip(". ") for side in new["changes"]]
    assert changed == ["dollars", "cents"]
    assert pick(old, "previous", "changes") == (None, None)
    assert store.http.get("/api/v1/prompts/unknown").status_code == 404


def test_a_deleted_turn_takes_its_labels_and_its_prompt_with_it(store):
    steps = [llm("call", "Speak of walruses."), tool("pay", input={"iban": "X1"})]
    plant(store, turn("deleted", *steps, metadata={"nickname": "walrus"}))
    version = store.turn("deleted")["prompt"]
    assert found(store, ("input.iban", "X1")) == {"deleted"}
    assert store.http.delete("/api/v1/turns/deleted").is_success
    plant(store, turn("successor"))
    assert found(store, ("meta.nickname", "walrus")) == found(store, ("input.iban", "X1")) == set()
    assert "meta.nickname" not in store.post("/ui/labels", {})
    assert store.http.get(f"/api/v1/prompts/{version}").status_code == 404
