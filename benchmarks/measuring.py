"""What a piece of work costs a server, and a table of such costs against their goals."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness import Server

IDLE_SECONDS = 0.25
# Less CPU than this is noise, so no ratio is taken against less.
LEAST_CPU_SECONDS = 0.02
HEADER = "| Scenario | Case | CPU | Peak memory | Disk | Goals | Result |\n|---|---|---|---|---|---|---|"


@dataclass
class Cost:
    cpu_seconds: float
    # Since the server started.
    peak_mib: float
    disk_bytes: int | None = None


@dataclass
class Goal:
    text: str
    is_met: bool


@dataclass
class Row:
    case: str
    cost: Cost
    goals: Sequence[Goal] = ()

    @property
    def is_met(self) -> bool:
        return all(goal.is_met for goal in self.goals)

    def markdown(self, scenario: str) -> str:
        cost = self.cost
        disk = "" if cost.disk_bytes is None else f"{cost.disk_bytes / 1e6:.1f} MB"
        goals = "; ".join(goal.text if goal.is_met else f"**{goal.text}**" for goal in self.goals)
        result = ("met" if self.is_met else "**missed**") if self.goals else ""
        cells = [f"`{scenario}`", self.case, f"{cost.cpu_seconds:.2f} s", f"{cost.peak_mib:,.0f} MiB", disk, goals]
        return f"| {' | '.join([*cells, result])} |"


def at_most(limit: float, unit: str, figure: float) -> Goal:
    return Goal(f"at most {limit:,g} {unit} ({figure:,.1f})", figure <= limit)


def memory_within(mib: int, cost: Cost) -> Goal:
    return Goal(f"within {mib:,} MiB", cost.peak_mib <= mib)


def cpu_within(seconds: float, cost: Cost) -> Goal:
    return Goal(f"within {seconds:g} s", cost.cpu_seconds <= seconds)


def cpu_grows(times: float, small: Cost, large: Cost) -> Goal:
    return at_most(times, "times the CPU", large.cpu_seconds / max(small.cpu_seconds, LEAST_CPU_SECONDS))


def answered(allowed: set[int], statuses: Sequence[int]) -> Goal:
    wanted, got = (" or ".join(map(str, sorted(set(it)))) for it in (allowed, statuses))
    return Goal(f"answers {wanted}" + ("" if got == wanted else f" ({got})"), allowed.issuperset(statuses))


def wait_until_idle(server: Server) -> None:
    while True:
        before = server.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        if server.cpu_seconds() - before < IDLE_SECONDS / 10:
            return


def measure(server: Server, work: Callable[[], object]) -> Cost:
    """Counts what the work leaves to the background, such as indexing, and nothing that earlier work left."""
    server.client.close()  # The server ends a connection that has been idle for long.
    server.client.get("/api/v1/turns?q=anything&limit=1")  # A search brings the index up to date.
    wait_until_idle(server)
    before = server.cpu_seconds()
    work()
    wait_until_idle(server)
    server.client.close()
    return Cost(server.cpu_seconds() - before, server.peak_memory_mib())
