"""The lab as pytest fixtures. pyproject.toml loads them for every suite."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from lab.agent import Agent
from lab.cluster import Cluster
from lab.kubelet import Kubelet
from lab.node import Node
from lab.peers import Exporter
from lab.process import Process
from lab.scripted import ScriptedKubelet

PROCESSES = pytest.StashKey[list[Process]]()


@pytest.fixture(scope="session")
def shared_cluster() -> Iterator[Cluster]:
    """One API server for all of this worker's tests, since it is the slowest part to start."""
    with Cluster() as started:
        yield started


@pytest.fixture
def bare_cluster(shared_cluster: Cluster) -> Cluster:
    """The shared API server, running, with no pods, Nodes, NRT objects or Events."""
    shared_cluster.reset()
    return shared_cluster


@pytest.fixture
def cluster(bare_cluster: Cluster) -> Cluster:
    """The same, with the shipped CRD and RBAC."""
    bare_cluster.install_manifests()
    return bare_cluster


@pytest.fixture
def cleanup() -> Iterator[ExitStack]:
    """Closes what is put on it when the test ends."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_kubelet(
    bare_cluster: Cluster, cleanup: ExitStack, request: pytest.FixtureRequest
) -> Callable[..., Kubelet]:
    """Takes `Kubelet`'s arguments, less the cluster."""

    def start(*args: Any, **options: Any) -> Kubelet:
        started = cleanup.enter_context(Kubelet(bare_cluster, *args, **options))
        request.node.stash.setdefault(PROCESSES, []).append(started.process)
        return started

    return start


@pytest.fixture
def kubelet(start_kubelet: Callable[..., Kubelet]) -> Kubelet:
    """A real kubelet on the default machine."""
    return start_kubelet()


@pytest.fixture
def scripted(bare_cluster: Cluster, cleanup: ExitStack) -> ScriptedKubelet:
    """A scripted kubelet on the default machine."""
    return cleanup.enter_context(ScriptedKubelet(bare_cluster))


@pytest.fixture
def start_agent(
    cluster: Cluster, cleanup: ExitStack, request: pytest.FixtureRequest
) -> Callable[..., Agent]:
    """Takes `Agent`'s arguments."""

    def start(node: Node, *args: Any, **options: Any) -> Agent:
        started = cleanup.enter_context(Agent(node, *args, **options))
        request.node.stash.setdefault(PROCESSES, []).append(started.process)
        return started

    return start


@pytest.fixture
def start_exporter(
    cluster: Cluster, cleanup: ExitStack, request: pytest.FixtureRequest
) -> Callable[..., Exporter]:
    """Takes `Exporter`'s arguments."""

    def start(*args: Any) -> Exporter:
        started = cleanup.enter_context(Exporter(*args))
        request.node.stash.setdefault(PROCESSES, []).append(started.process)
        return started

    return start


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Shows the end of each program's log under a failed test."""
    report = yield
    if report.failed:
        for process in item.stash.get(PROCESSES, []):
            report.sections.append((process.log_file.name, process.tail()))
    return report
