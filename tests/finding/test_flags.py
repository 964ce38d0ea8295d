"""Each flag is raised on the step that shows it, and not on what only looks like it."""

from finding.turns import ask, found, llm, plant, tool, turn
from support import wait_until

CALLS = {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "name": "refund", "arguments": {}}]}
DAY = 86_400


def flagged(store, cases):
    """Plants each case, a list of steps with perhaps the root's fields last, in a project of its own."""
    turns = []
    for id, steps in cases.items():
        root = {} if "kind" in steps[-1] else steps[-1]
        turns.append(turn(id, *(step for step in steps if "kind" in step), project=id, **root))
    plant(store, *turns)
    steps = {id: store.turn(id).get("flagged_steps", []) for id in cases}
    return {id: [(step["flag"], step["span_id"]) for step in steps[id]] for id in cases}


def check(store, flag, suspect, fine):
    """In each suspect case the step `it` has the flag, and nothing else has any."""
    assert flagged(store, suspect | fine) == {id: [(flag, "it")] for id in suspect} | {id: [] for id in fine}
    assert found(store, ("flag", flag), *(("id", id) for id in suspect | fine)) == set(suspect)


def test_an_error_in_a_result_is_flagged_and_talk_of_errors_is_not(store):
    errors = [
        {"error": "card declined"},
        '{"success": false}',
        {"status": "error"},
        {"status_code": 503},
        {"isError": True, "content": [{"type": "text", "text": "No such order"}]},
        "Error: no such order",
        "Traceback (most recent call last):\n  File",
        "java.lang.NullPointerException: order",
    ]
    alike = [
        {"error": None, "errors": [], "ok": True},
        {"errors": 0},
        {"job": 4, "status": "failed"},
        {"status": 200},
        [{"level": "error", "error": "a line of a log"}],
        "Error rates fell today: 0.1%",
        "No errors found",
        "Terror: a history",
    ]
    fine = {f"speaks{n}": [tool("it", output)] for n, output in enumerate(alike)}
    fine["thrown"] = [tool("it", {"error": "no"}, status="error", error="no")]
    fine["model"] = [llm("it", reply="Error: that is what your log says.")]
    check(store, "error_in_result", {f"error{n}": [tool("a"), tool("it", it)] for n, it in enumerate(errors)}, fine)


def test_finding_no_documents_is_flagged_and_finding_no_records_is_not(store):
    suspect = {
        "retriever": [tool("it", [], kind="knowledge")],
        "documents": [tool("it", {"query": "lamps", "documents": []}, name="search_docs")],
        "in-words": [tool("it", "No results found.", name="search_knowledge_base")],
    }
    fine = {
        "some": [tool("it", [{"text": "Lamps"}], kind="knowledge")],
        "orders": [tool("it", [], name="search_orders")],
        "unrecorded": [tool("it", None, kind="knowledge")],
        "doctors": [tool("it", [], name="search_doctors")],
        "a-record": [tool("it", [], name="retrieve_open_invoices")],
    }
    check(store, "empty_retrieval", suspect, fine)


def test_a_missing_answer_is_flagged_and_an_unrecorded_one_is_not(store):
    silent = {"output": None}
    suspect = {
        "blank": [llm("a"), tool("b"), llm("it", reply=" "), silent],
        "ends-on-a-tool": [llm("it", output=CALLS), tool("refund"), silent],
    }
    fine = {
        "answered-by-the-model": [llm("it"), silent],
        "answered-by-the-root": [llm("it", reply="")],
        "reply-unrecorded": [llm("it", output=None), silent],
        "caller-runs-the-tool": [llm("it", output=CALLS), silent],
        "failed": [llm("it", reply=""), {**silent, "status": "error", "error": "no"}],
        "stopped": [llm("it", reply=""), {**silent, "status": "cancelled"}],
    }
    check(store, "no_answer", suspect, fine)


def test_a_reply_is_flagged_only_if_the_token_limit_cut_it(store):
    def ending(reason):
        return [llm("a"), llm("it", attributes={"finish_reason": reason})]

    suspect = {reason: ending(reason) for reason in ["length", "max_tokens", "MAX_TOKENS"]}
    fine = {reason: ending(reason) for reason in ["stop", "tool_calls"]}
    fine["of-a-tool"] = [tool("it", {"finish_reason": "length"})]
    check(store, "cut_reply", suspect, fine)


def test_only_the_same_call_three_times_is_a_loop(store):
    def calls(*arguments, names=("a", "b", "it")):
        return [tool(id, name="track", input=input) for id, input in zip(names, arguments, strict=False)]

    suspect = {
        "thrice": calls({"id": 1}, {"id": 1}, {"id": 1}),
        "keys-reordered": calls({"id": 1, "a": 2}, {"a": 2, "id": 1}, {"id": 1, "a": 2}),
    }
    fine = {
        "twice": calls({"id": 1}, {"id": 1}),
        "paging": calls({"page": 1}, {"page": 2}, {"page": 3}),
        "arguments-unrecorded": calls(None, None, None),
        "three-tools": [tool(name, input={"id": 1}) for name in "abc"],
    }
    check(store, "loop", suspect, fine)


def test_a_prompt_lost_within_a_turn_is_flagged_and_a_side_call_is_not(store):
    first = llm("a", input=ask("Be brief.", tools=["refund"]))
    suspect = {"dropped": [first, tool("b"), llm("it", input=ask(None, history=True, tools=["refund"]))]}
    fine = {
        "kept": [first, llm("it", input=ask("Be brief.", history=True, tools=["refund"]))],
        "a-summary": [first, llm("it", None)],
        "never-had-one": [llm("a", None), llm("it", input=ask(None, history=True))],
        "messages-unrecorded": [first, llm("it", input=None)],
    }
    check(store, "prompt_lost", suspect, fine)


def test_a_prompt_lost_between_turns_is_flagged_for_a_week_and_for_that_agent_alone(store):
    def bare(id, start, **fields):
        return turn(id, llm("it", None), start=start, **{"project": "across", **fields})

    plant(store, turn("had", llm("it"), start=DAY, project="across"))
    others = [bare("earlier", 0), bare("much-later", 9 * DAY), bare("other-agent", 2 * DAY, name="triage")]
    plant(store, *others, bare("other-project", 2 * DAY, project="apart"), bare("lost", 2 * DAY))
    wait_until(lambda: found(store, ("flag", "prompt_lost"), ("project", "across")), "the flag")
    assert found(store, ("flag", "prompt_lost"), ("from", "2026-03-02T00:00:00Z")) == {"lost"}
    assert store.turn("earlier")["flags"] == []
    assert store.turn("lost")["flagged_steps"] == [{"flag": "prompt_lost", "span_id": "it"}]


def test_a_flag_goes_when_a_later_update_mends_its_step(store):
    plant(store, turn("mended", tool("it", {"error": "busy"}), project="mended"))
    assert found(store, ("project", "mended"), ("has", "flag")) == {"mended"}
    plant(store, [{"turn_id": "mended", "id": "it", "status": "ok", "output": {"refunded": 5}}])
    assert found(store, ("project", "mended"), ("has", "flag")) == set() and store.turn("mended")["flags"] == []
