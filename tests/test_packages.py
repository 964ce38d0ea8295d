"""The wheel and the npm packages, made from the binary under test and installed outside the checkout, offline."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import tarfile
from contextlib import ExitStack

import pytest

from support import wait_until
from support.process import ROOT, Process, clean_env
from support.server import ADDRESS, binary

# Prints each signal that it gets, and exits with 7 at SIGTERM. They are read from a pipe, since Python would put off a
# handler whose signal came just before a wait.
LISTENER = """
import os, signal, sys
arrived, wakeup = os.pipe()
os.set_blocking(wakeup, False)
signal.set_wakeup_fd(wakeup)
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGTERM):
    signal.signal(number, lambda *_: None)
print("awaiting signals", flush=True)
while (number := os.read(arrived, 1)[0]) != signal.SIGTERM:
    print("got", signal.Signals(number).name, flush=True)
sys.exit(7)
"""


def run(*command, cwd, stdin=""):
    return subprocess.run(command, cwd=cwd, env=clean_env(cwd), input=stdin, capture_output=True, text=True)


def output_of(*command, cwd):
    result = run(*command, cwd=cwd)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def npm_install(folder, *arguments):
    output_of("npm", "install", "--offline", "--no-audit", "--no-fund", "--prefix", folder, *arguments, cwd=folder)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    yield folder
    # It holds several copies of a large binary.
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def dist(workspace):
    if not (ROOT / "typescript/node_modules").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run scripts/prepare-tests")
    folder = workspace / "dist"
    folder.mkdir()
    (folder / "agent_steps-0.0.1-py3-none-any.whl").write_text("from an earlier run")
    options = ["--binary", binary(), "--output", folder, "--compression", "0"]
    output_of(sys.executable, ROOT / "scripts/package", *options, cwd=workspace)
    return folder


@pytest.fixture(scope="module")
def launcher_tarball(dist):
    [tarball] = dist.glob("agent-steps-[0-9]*.tgz")
    return tarball


@pytest.fixture(scope="module")
def from_pip(workspace, dist):
    """The installed command."""
    [wheel] = dist.glob("*.whl")
    output_of(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=workspace)
    output_of(sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", "--no-index", wheel, cwd=workspace)
    return workspace / "venv/bin/agent-steps"


@pytest.fixture(scope="module")
def from_npm(workspace, dist):
    """The installed command."""
    project = workspace / "project"
    project.mkdir()
    npm_install(project, *dist.glob("*.tgz"))
    return project / "node_modules/.bin/agent-steps"


@pytest.fixture(params=["from_pip", "from_npm"])
def command(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start(*words):
            process = Process(words, tmp_path, clean_env(tmp_path), tmp_path / "log")
            stack.callback(process.kill)
            return process

        yield start


def test_the_command_records_a_first_turn_of_a_program(command, tmp_path):
    shutil.copy(ROOT / "examples/program/agent.py", tmp_path)
    answer = output_of(command, "run", "--port", "0", "--", sys.executable, "agent.py", 'Find "Emma"', cwd=tmp_path)
    assert "B1" in answer
    [turn] = json.loads(output_of(command, "traces", "--json", cwd=tmp_path))["turns"]
    assert (turn["status"], turn["user_message"]) == ("ok", 'Find "Emma"')


def test_the_command_serves_until_it_is_told_to_stop(command, start):
    server = start(command, "serve", "--port", "0")
    server.wait_ready(lambda: ADDRESS.search(server.output))
    assert server.stop() == 0


def test_the_wheel_has_the_python_api(from_pip, server, tmp_path):
    code = f"import agent_steps; agent_steps.tool(url={server.url!r})(lambda: 1)(); print(agent_steps.__file__)"
    imported = output_of(from_pip.with_name("python"), "-c", code, cwd=tmp_path)
    assert imported.startswith(str(from_pip.parents[1]))
    wait_until(server.turns)


def test_the_npm_package_has_the_typescript_api(from_npm, server):
    project = from_npm.parents[2]
    code = f"import {{ tool }} from 'agent-steps'; await tool('one', () => 1, {{ url: {server.url!r} }})();"
    output_of("node", "--input-type=module", "--eval", code, cwd=project)
    wait_until(server.turns)
    assert (project / "node_modules/agent-steps/dist/index.d.ts").is_file()


def test_the_launcher_asks_for_each_platform_at_its_own_version(launcher_tarball):
    with tarfile.open(launcher_tarball) as archive:
        manifest = json.load(archive.extractfile("package/package.json"))
    platforms = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64", "windows-x64"]
    assert manifest["optionalDependencies"] == {f"agent-steps-{name}": manifest["version"] for name in platforms}
    assert "scripts" not in manifest


def test_the_launcher_passes_on_arguments_streams_and_the_exit_code(from_npm, tmp_path):
    program = ["sh", "-c", 'cat; echo "$0"; exit 3', "two words"]
    result = run(from_npm, "run", "--port", "0", "--", *program, cwd=tmp_path, stdin="typed\n")
    assert (result.returncode, result.stdout) == (3, "typed\ntwo words\n")


def test_the_launcher_passes_on_signals(from_npm, start):
    launcher = start(from_npm, "run", "--port", "0", "--", sys.executable, "-c", LISTENER)
    launcher.wait_ready(lambda: "awaiting signals" in launcher.output)
    for sent in (signal.SIGHUP, signal.SIGINT, signal.SIGUSR1):
        os.kill(launcher.pid, sent)
        wait_until(lambda sent=sent: f"got {sent.name}" in launcher.output, sent.name)
    assert launcher.stop() == 7


def test_the_launcher_ends_by_the_signal_that_ended_the_binary(from_npm, tmp_path):
    result = run(from_npm, "run", "--port", "0", "--", "sh", "-c", "kill -KILL $PPID", cwd=tmp_path)
    assert result.returncode == -signal.SIGKILL


def test_ctrl_c_in_a_terminal_reaches_a_program_once(from_npm, start):
    keyboard, terminal = pty.openpty()
    # The first terminal that a session's leader opens becomes its controlling terminal.
    in_terminal = ["sh", "-c", 'exec "$@" <>"$0"', os.ttyname(terminal)]
    launcher = start(*in_terminal, from_npm, "run", "--port", "0", "--", sys.executable, "-c", LISTENER)
    launcher.wait_ready(lambda: "awaiting signals" in launcher.output)
    os.write(keyboard, b"\x03")
    wait_until(lambda: "got SIGINT" in launcher.output)
    # This takes the way that a second SIGINT would, and comes after it.
    os.kill(launcher.pid, signal.SIGUSR1)
    wait_until(lambda: "got SIGUSR1" in launcher.output)
    assert launcher.stop() == 7
    assert launcher.output.count("got SIGINT") == 1
    os.close(keyboard)
    os.close(terminal)


def test_the_launcher_names_the_package_that_is_missing(launcher_tarball, tmp_path):
    npm_install(tmp_path, launcher_tarball)
    result = run(tmp_path / "node_modules/.bin/agent-steps", "--version", cwd=tmp_path)
    assert result.returncode == 1
    assert re.search(r"the package agent-steps-\w+-\w+, which holds the binary, is not installed", result.stderr)


def test_a_file_that_is_not_a_binary_is_not_packed(tmp_path):
    options = ["--binary", ROOT / "LICENSE", "--output", "dist"]
    result = run(sys.executable, ROOT / "scripts/package", *options, cwd=tmp_path)
    assert result.returncode == 1 and "is not a program for any of" in result.stderr
    assert not (tmp_path / "dist").exists()
