"""Fixtures and options of the agent's tests. The lab's own fixtures are in lab/fixtures.py."""

import pytest

from lab import NIC, guaranteed, wait_for_truth


def pytest_addoption(parser):
    parser.addoption("--chaos-steps", type=int, default=20, help="length of the fault schedule")
    parser.addoption("--chaos-seed", type=int, default=1, help="seed of the fault schedule")
    parser.addoption("--all-obstacles", action="store_true", help="every way to stop a kubelet")


@pytest.fixture
def settled_agent(kubelet, start_agent):
    """An agent that has published a node where the pod `db` holds 4 of zone 0's CPUs."""
    kubelet.run(guaranteed("db", cpu=4, extra={NIC: 1}))
    agent = start_agent(kubelet, "--poll-interval=1s")
    wait_for_truth(agent)
    return agent


@pytest.fixture
def scripted_agent(scripted, start_agent):
    """An agent that has published the scripted kubelet's empty node."""
    agent = start_agent(scripted, "--poll-interval=200ms")
    agent.wait_until_ready()
    return agent
