"""In any order of decisions, forks, imports, crashes and store failures, a tool runs only as a person chose.

Every call pauses, so each run of a tool must be paid for by one approval of exactly its arguments. Set WALK_SEED and
WALK_STEPS to try other and longer orders.
"""

import os
import random
from collections import Counter
from contextlib import suppress

from support import Call, Reply, wait_until
from support.agents import act, column, steps
from support.operating import connect
from support.server import ENDED

from .interference import Export, missing_table, refused_journal_rows

SEED = int(os.environ.get("WALK_SEED", "1"))
STEPS = int(os.environ.get("WALK_STEPS", "25"))
ROUNDS = 2
TAMPERINGS = [
    Export.forge_approvals,
    Export.forge_approvals_and_unpause,
    Export.change_the_journals_arguments,
    Export.change_the_cards_arguments,
    Export.forget_finished_calls,
]
# The rows of a call's decision, start and result; None takes the whole journal away.
STORE_FAILURES = ["%.decision", "%.started", "%.t_", None]


def ask_for_calls(request):
    """The message is "TOOL NUMBER WIDTH". A fork asks for the same calls as its original."""
    tool, number, width = request.messages[1]["content"].split()
    done = sum(message["role"] == "assistant" for message in request.messages)
    calls = [Call(tool, {"id": f"{number}-{done}-{index}"}) for index in range(int(width))]
    return Reply(calls=calls) if done < ROUNDS else "Done."


class Walk:
    def __init__(self, server, tools):
        self.server, self.tools = server, tools
        self.random = random.Random(SEED)
        self.turn_ids = []
        self.approved = Counter()
        self.decided = []
        self.exports = []
        # Turns in which an approved call may rightly not run.
        self.damaged = set()
        # Turns that wait for a dead server's lease to end. The walk goes on without them.
        self.orphans = set()

    def run(self):
        once = [self.send, self.reject, self.answer, self.stop, self.decide_again, self.reimport, self.import_older]
        twice = [self.approve, self.edit, self.fork]
        crashes = [self.restart, self.kill, self.kill_in_a_tool]
        deck = [(action,) for action in [*once, *twice, *twice, *crashes]]
        deck += [(self.reimport, tampering) for tampering in TAMPERINGS]
        deck += [(self.fail_the_store, failure) for failure in STORE_FAILURES]
        # Dealt from shuffled decks, so that even a short walk does everything.
        order = [move for _ in range(0, STEPS, len(deck)) for move in self.random.sample(deck, len(deck))]
        for action, *arguments in order[:STEPS]:
            print(action.__name__, *(getattr(it, "__name__", it) for it in arguments))
            action(*arguments)
            self.check()
        self.orphans.clear()
        for turn_id in self.turn_ids:
            self.settle(turn_id)
        self.server.stop()
        self.check()

    def ran(self):
        return Counter((name, arguments["id"]) for name, arguments in self.tools.runs)

    def check(self):
        unchosen = self.ran() - self.approved
        assert not unchosen, f"seed {SEED}: these ran more often than they were approved: {list(unchosen)}"

    def active_runs(self):
        with connect(self.server) as db:
            return {turn_id for (turn_id,) in db.execute("SELECT turn_id FROM runs WHERE state = 'active'").fetchall()}

    def settle(self, turn_id):
        """Waits until the turn has ended or can do nothing more without a decision."""

        def is_settled():
            self.check()
            turn = self.server.turn(turn_id)
            # A call that was cut off beside a paused one ends only when its turn goes on.
            watched = [turn] if turn_id in self.damaged else [turn, *steps(turn, "tool")]
            return "running" not in column(watched, "status") and turn_id not in self.active_runs()

        if turn_id not in self.orphans:
            wait_until(is_settled, f"turn {turn_id} to end or pause")

    def calls(self, *statuses):
        turns = (self.server.turn(turn_id) for turn_id in self.turn_ids[-5:] if turn_id not in self.orphans)
        return [span for turn in turns for span in steps(turn, "tool") if span["status"] in statuses]

    def paused_call(self):
        """As its card shows it."""
        if not self.calls("paused"):
            self.send()
        span = self.random.choice(self.calls("paused"))
        return self.server.span(span["turn_id"], span["id"])

    def decide(self, card, decision, **fields):
        response = act(self.server, card, "decision", wait=False, decision=decision, **fields)
        print(" ", card["turn_id"], card["id"], card["input"], decision, fields, response.status_code)
        if response.is_success:
            call = (card["turn_id"], card["id"])
            assert call not in self.decided, "a call took a second decision"
            self.decided.append(call)
            if decision == "approve":
                self.approved[card["name"], fields.get("input", card["input"])["id"]] += 1
        return response

    def decide_and_settle(self, decision, **fields):
        card, before = self.paused_call(), self.ran()
        response = self.decide(card, decision, **fields)
        self.settle(card["turn_id"])
        if card["turn_id"] not in self.damaged:
            assert response.is_success, response.text
            chosen = [(card["name"], fields.get("input", card["input"])["id"])] if decision == "approve" else []
            assert self.ran() - before >= Counter(chosen), "an approved call did not run"

    def send(self):
        tool, number = self.random.choice(["refund", "lookup"]), len(self.turn_ids)
        text = f"{tool} {number} {self.random.randint(1, 2)}"
        turn = self.server.send(text, f"c{number}", wait=False, step_mode=tool == "lookup")
        self.turn_ids.append(turn["id"])
        self.settle(turn["id"])

    def approve(self):
        self.decide_and_settle("approve")

    def edit(self):
        self.decide_and_settle("approve", input={"id": f"edit-{self.random.getrandbits(32)}"})

    def reject(self):
        self.decide_and_settle("reject")

    def answer(self):
        self.decide_and_settle("answer", output="By hand")

    def decide_again(self):
        if cards := self.calls("ok", "error", "cancelled", "incomplete"):
            card = self.random.choice(cards)
            assert act(self.server, card, "decision", decision="approve").status_code == 409

    def stop(self):
        card = self.paused_call()
        assert self.server.post(f"/api/v1/turns/{card['turn_id']}/cancel")["status"] == "cancelled"
        assert self.decide(card, "approve").status_code == 409

    def fork(self):
        turn = self.server.turn(self.random.choice(self.turn_ids[-5:] or [self.paused_call()["turn_id"]]))
        span = self.random.choice([it for it in steps(turn, "llm") + steps(turn, "tool") if it["status"] in ENDED])
        change = {"output": "Changed"} if span["kind"] == "tool" else {}
        response = act(self.server, span, "fork", wait=False, **change)
        print(" ", turn["id"], span["id"], response.status_code)
        assert response.is_success or response.status_code == 409, response.text
        if response.is_success:
            forked = response.json()["id"]
            self.turn_ids.append(forked)
            if turn["id"] in self.damaged:
                self.damaged.add(forked)
            self.settle(forked)

    def reimport(self, tampering=None):
        """Deletes a paused turn and imports it, which is to the store what a turn from elsewhere is."""
        turn_id = self.paused_call()["turn_id"]
        export = Export(self.server, turn_id)
        if tampering:
            tampering(export)
            self.damaged.add(turn_id)
        conversation = self.server.post(f"/api/v1/turns/{turn_id}/cancel")["conversation_id"]
        self.server.http.delete(f"/api/v1/conversations/{conversation}?keep_forks=true").raise_for_status()
        self.decided = [call for call in self.decided if call[0] != turn_id]
        self.exports.append(export)
        assert self.server.post("/api/v1/import", export.file)["turns"] == 1
        self.settle(turn_id)
        if card := next((it for it in steps(self.server.turn(turn_id), "tool") if it["status"] == "paused"), None):
            self.decide(self.server.span(turn_id, card["id"]), "approve")
            self.settle(turn_id)

    def import_older(self):
        """A copy from before a decision must not undo it."""
        card = self.paused_call()
        self.exports.append(Export(self.server, card["turn_id"]))
        self.decide(card, "approve")
        self.settle(card["turn_id"])
        for export in (self.exports[-1], self.random.choice(self.exports)):
            self.server.post("/api/v1/import", export.file)
            self.settle(export.record["turn"]["id"])
        self.decide(card, "approve")

    def restart(self):
        self.server.restart()

    def kill(self):
        """Just after an approval, wherever its run has got to."""
        card = self.paused_call()
        self.decide(card, "approve")
        self.server.kill()
        self.revive(card)

    def kill_in_a_tool(self):
        card = self.paused_call()
        hold = self.tools.hold(card["name"])
        if self.decide(card, "approve").is_success and card["turn_id"] not in self.damaged:
            hold.wait()
        self.server.kill()
        self.tools.holds.pop(card["name"]).release()
        self.revive(card)

    def fail_the_store(self, rows):
        card, logged = self.paused_call(), len(self.server.log)
        is_killed = self.random.random() < 0.5
        with refused_journal_rows(self.server, rows) if rows else missing_table(self.server, "journal"):
            if self.decide(card, "approve").is_success:
                # A damaged turn may never reach the refused row.
                with suppress(AssertionError):
                    wait_until(lambda: len(self.server.log) > logged, "the failure to be logged", timeout=1)
            if is_killed:
                self.server.kill()
        if is_killed:
            self.revive(card)
        else:
            self.damaged.add(card["turn_id"])
            self.settle(card["turn_id"])

    def revive(self, card):
        self.damaged.add(card["turn_id"])
        if self.server.database:
            self.orphans |= self.active_runs()
        self.server.start()
        self.settle(card["turn_id"])


def test_a_tool_runs_at_most_once_only_when_chosen_and_as_it_was_shown(serve, model, tools, database):
    model.respond(ask_for_calls)
    walk = Walk(serve(), tools)
    walk.run()
    assert tools.runs, "nothing ran, so the walk showed nothing"
