"""`agent-steps test` with repeats, labels and baselines."""

import fcntl
import itertools
import os
import pty
import struct
import subprocess
import sys
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from support import Hold, fail, say, wait_until
from support.process import clean_env
from support.server import binary

from .suite import AGENT, JUDGE, asked, by_case, is_for_judge, ruling

PROGRAM = """
import sys
from pathlib import Path
print(Path("answer").read_text(), "for", sys.stdin.read())
"""


def wrong_for(*names):
    return lambda request: "Wrong" if asked(request) in names else "Right"


def test_a_case_that_goes_from_always_to_never_passing_is_worse_with_no_server_running(suite, model):
    for name in ["breaks", "mends", "stays"]:
        suite.add(name)
    model.respond(wrong_for("mends"))
    first = suite.json("--repeat", "6", "--label", "main", exits=1)
    assert (first["label"], by_case(first, "passed")) == ("main", {"breaks": 6, "mends": 0, "stays": 6})
    assert set(by_case(first, "change").values()) == {None}
    assert len({turn_id for case in first["cases"] for turn_id in case["turn_ids"]}) == len(model.requests) == 18

    unchanged = suite.run("--repeat", "6", "--baseline", "main")
    assert "no difference beyond noise" in unchanged.stdout and unchanged.stderr == ""

    suite.add("added")
    model.respond(wrong_for("breaks"))
    changed = suite.json("--repeat", "6", "--baseline", "main", exits=1)
    assert by_case(changed, "change") == {"added": "new", "breaks": "worse", "mends": "better", "stays": "same"}
    told = suite.run("--repeat", "6", "--baseline", "main", exits=1).stdout.partition("Against main:\n")[2]
    assert told.splitlines()[:2] == [
        "  worse  breaks: 0 of 6 passed, from 6 of 6",
        "  better mends: 6 of 6 passed, from 0 of 6",
    ]


def test_a_small_difference_is_noise_and_too_few_repeats_are_named(suite, model):
    suite.add("one")
    suite.add("gone")
    model.respond(wrong_for())
    suite.run("--repeat", "6", "--label", "main")
    (suite.folder / "gone.toml").unlink()

    model.script("Wrong", "Wrong")
    assert by_case(suite.json("--repeat", "6", "--baseline", "main"), "change") == {"one": "same"}
    model.script("Wrong")
    warnings = suite.run("--baseline", "main").stderr
    assert "--repeat 6" in warnings and "did not run now: gone" in warnings


def test_a_test_passes_if_its_share_of_the_repeats_does(suite, model):
    answers = itertools.cycle(["Right", "Right", "Wrong", "Right", "Right"])
    model.respond(lambda _: next(answers))
    for top, exits in [("", 1), ("min_pass_rate = 0.8", 0), ("min_pass_rate = 0.81", 1)]:
        suite.add("one", top=top)
        assert "4 of 5 passed" in suite.run("--repeat", "5", exits=exits).stdout
    suite.add("one", top="min_pass_rate = 80")
    assert "a share from 0 to 1" in suite.run(exits=1).stdout
    assert not (suite.directory / "data").exists()


def test_no_more_than_the_jobs_run_at_once(suite, model):
    suite.add("one")
    holds = [Hold(0) for _ in range(5)]
    model.script(*(say("Right", hold=hold) for hold in holds))
    with ThreadPoolExecutor() as pool:
        run = pool.submit(suite.json, "--repeat", "5", "--jobs", "3")
        for ended, hold in enumerate(holds):
            started = min(ended + 3, 5)
            holds[started - 1].wait()
            assert len(model.requests) == started
            hold.release()
    assert by_case(run.result(), "passed") == {"one": 5}


def test_a_terminal_gets_a_progress_bar(suite, model):
    suite.add("one")
    model.respond(wrong_for())
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    env = clean_env(suite.directory, {**suite.env, "TERM": "xterm"})
    command = [binary(), "test", "--repeat", "3", "--json", "cases"]
    result = subprocess.run(command, cwd=suite.directory, env=env, stdout=subprocess.PIPE, stderr=terminal, timeout=60)
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    assert b"0 of 3" in shown and b"1 of 3" in shown
    assert result.returncode == 0 and result.stdout.startswith(b"{")


def test_a_bad_flag_is_refused_before_any_model_is_asked(suite, model):
    suite.add("one")
    assert "--repeat" in suite.run("--repeat", "0", exits=2).stderr
    assert "--jobs" in suite.run("--jobs", "0", exits=2).stderr
    assert "label" in suite.run("--label", "two\nlines", exits=1).stderr
    assert "nightly" in suite.run("--label", "new", "--baseline", "nightly", exits=2).stderr
    assert "nightly" in suite.run("--baseline", "nightly", exits=2).stderr
    assert model.requests == []


def test_a_run_without_verdicts_is_neither_worse_nor_a_success(suite, model):
    suite.add("one", 'judge = ["It is polite."]')
    flags = ["--repeat", "6", "--judge-model", JUDGE]
    model.respond(lambda request: ruling(True) if is_for_judge(request) else "Right")
    suite.run(*flags, "--label", "main")
    model.respond(lambda request: fail(401) if is_for_judge(request) else "Right")
    run = suite.json(*flags, "--baseline", "main", exits=2)
    assert (by_case(run, "errors"), by_case(run, "change")) == ({"one": 6}, {"one": "same"})


def test_a_baseline_that_shares_no_case_with_the_run_is_no_success(suite, model):
    suite.add("one")
    model.respond(wrong_for("renamed"))
    suite.run("--label", "main")
    (suite.folder / "one.toml").unlink()
    suite.add("renamed")
    assert "no difference" not in suite.run("--baseline", "main", exits=2).stdout


def test_a_label_that_is_used_again_means_its_newest_finished_run(suite, model, server):
    suite.add("one")
    label = ["--url", server.url, "--repeat", "6", "--label", "fix/tone #2"]
    model.respond(wrong_for("one"))
    suite.run(*label, exits=1)
    model.respond(wrong_for())
    second = suite.json(*label, "--baseline", "fix/tone #2")
    assert by_case(second, "change") == {"one": "better"}

    hold = Hold(0)
    model.respond(lambda _: say("Right", hold=hold))
    command = [binary(), "test", *label, "cases"]
    with subprocess.Popen(command, cwd=suite.directory, env=clean_env(suite.directory, suite.env)) as stopped:
        hold.wait()
        stopped.terminate()
    assert stopped.returncode == 1
    wait_until(lambda: len(server.get("/api/v1/evals")["runs"]) == 3)
    model.respond(wrong_for("one"))
    assert suite.json(*label, "--baseline", "fix/tone #2", exits=1)["baseline"] == second["id"]


def test_files_of_one_name_in_two_folders_are_two_cases(suite, model):
    for folder in ["billing", "orders"]:
        (suite.folder / folder).mkdir()
        suite.add(f"{folder}/refund")
    suite.add("v1.2")
    model.respond(wrong_for("orders/refund"))
    assert by_case(suite.json(exits=1), "passed") == {"cases/billing/refund": 1, "cases/orders/refund": 0, "v1.2": 1}


def test_a_command_agent_is_repeated_and_compared(suite, server):
    (suite.directory / "agent.py").write_text(PROGRAM)
    suite.configure(f'{AGENT}[agents.program]\ncommand = ["{sys.executable}", "agent.py"]\n')
    suite.add("one")
    flags = ["--url", server.url, "--agent", "program", "--repeat", "6"]
    (suite.directory / "answer").write_text("Right")
    [case] = suite.json(*flags, "--label", "main")["cases"]
    assert [server.turn(id)["final_text"] for id in case["turn_ids"]] == ["Right for one"] * 6
    (suite.directory / "answer").write_text("Wrong")
    assert by_case(suite.json(*flags, "--baseline", "main", exits=1), "change") == {"one": "worse"}
    assert server.turns() == []


def test_remote_agents_are_repeated_and_compared(suite, server, agent_os):
    suite.configure(f'agents.helper.agno = "{agent_os.agent_url}"\nagents.other.ag_ui = "{agent_os.ag_ui_url}"')
    suite.add("Help me with order #123", 'answer_contains = ["shipped"]')
    flags = ["--url", server.url, "--repeat", "2"]
    runs = [
        suite.json(*flags, "--label", "agno"),
        suite.json(*flags, "--label", "ag-ui", "--agent", "other", "--baseline", "agno"),
    ]
    assert [(run["passed"], run["change"]) for run in runs] == [(2, None), (2, "same")]
    turns = [server.turn(id) for run in runs for id in run["cases"][0]["turn_ids"]]
    assert len({turn["conversation_id"] for turn in turns}) == 4
    assert server.turns() == []
