"""Whether memory stays flat while pods come and go, no name twice."""

from collections import deque

from lab import wait_equal
from lab.agent_pod import AgentPod
from lab.measure import Bounds, Held, installed_cluster, memory_mib, print_table, progress
from scripted_node import ScriptedNode

CHANGES, SAMPLES = 100_000, 10
API_SHARE = 10
"""One pod in this many is in the API too. The API server is the slowest part by far."""
FLAT_MIB = 0.25
"""Over 90,000 changes, this is a leak of three bytes each."""


def run(effort: float) -> Bounds:
    pods_per_sample = max(1, round(CHANGES * effort / SAMPLES / 2))
    heaps, rows = [], []
    with installed_cluster() as (cluster, stack):
        node = stack.enter_context(ScriptedNode(cluster, "endurance", bulky=False))
        node.fill(10)
        passing = deque(node.invent() for _ in range(100))
        node.admit(*passing)
        agent = stack.enter_context(AgentPod(node))
        agent.wait_for_nrt()
        for sample in range(1, SAMPLES + 1):
            for number in range(pods_per_sample):
                passing.append(node.invent() if number % API_SHARE else node.create())
                node.admit(passing[-1])
                node.release(oldest := passing.popleft())
                if "spec" in oldest:
                    node.delete(oldest)
            wait_equal(lambda: Held.shown_by(node.nrt() or {}), node.held)
            resident = memory_mib(agent.process, "VmRSS")
            heaps.append(memory_mib(agent.process, "RssAnon"))
            written = agent.metric("numawatch_writes_total")
            changes = f"{2 * sample * pods_per_sample:,}"
            rows.append([changes, f"{written:,.0f}", f"{resident:.2f} MiB", f"{heaps[-1]:.2f} MiB"])
            progress(", ".join(rows[-1]))

    print_table(["Changes", "Writes", "Resident", "Of which heap and stack"], rows)
    # The rest is the program's own file, which the kernel maps and drops as it likes.
    growth = heaps[-1] - heaps[0]
    return {f"the heap grew {growth:.2f} MiB, at most {FLAT_MIB}": growth <= FLAT_MIB}
