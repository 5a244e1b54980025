"""200 changes in one second, which must be coalesced."""

import time
from collections.abc import Callable
from statistics import median

from lab import Json
from lab.agent_pod import AgentPod
from lab.measure import Bounds, Stored, installed_cluster, print_table, sleep_until, spread
from scripted_node import ScriptedNode

CHANGES, BURSTS = 200, 10
AT_ONCE = 0.05


def run(effort: float) -> Bounds:
    firsts, lasts, lengths, writes = [], [], [], []
    with installed_cluster() as (cluster, stack):
        node = stack.enter_context(ScriptedNode(cluster, "burst", bulky=False))
        node.fill(10)
        pods = [node.create() for _ in range(CHANGES)]
        stored = Stored(node)
        agent = stack.enter_context(AgentPod(node))
        agent.wait_for_nrt()
        changes: list[Callable[[Json], None]] = [node.admit, node.release]
        for change in changes * max(1, round(BURSTS * effort / 2)):
            time.sleep(1.5)
            start = last_change = time.monotonic()
            for number, pod in enumerate(pods):
                sleep_until(start + number / CHANGES)
                last_change = time.monotonic()
                change(pod)
            lasts.append(stored.wait(agent.process, last_change, node.held, 10))
            versions = stored.since(start)
            firsts.append(versions[0][0] - start)
            lengths.append(last_change - start)
            writes.append(len(versions))

    print_table(
        [f"A burst of {CHANGES} changes", "numawatch"],
        [
            ["Its length", spread(lengths)],
            ["First change to first object", spread(firsts)],
            ["Last change to true object", spread(lasts)],
            ["Writes", f"{min(writes)} to {max(writes)}"],
        ],
    )
    return {
        "a burst's first change goes out within 50 ms": median(firsts) <= AT_ONCE,
        "a burst takes under a third as many writes, and ends true": median(writes) < CHANGES / 3,
    }
