"""Tests in a virtual machine: `tests/run vm`. tests/lab/vm.py says how to drive it."""

from collections.abc import Iterator

import pytest

from lab import numawatch_binary
from lab.vm import VirtualMachine


@pytest.fixture(scope="session")
def shared_vm() -> Iterator[VirtualMachine]:
    """One boot for all tests, with the CRD installed and `numawatch` on the guest's PATH."""
    with VirtualMachine() as booted:
        booted.cluster.install_crd()
        booted.install(numawatch_binary())
        yield booted


@pytest.fixture
def vm(shared_vm: VirtualMachine) -> VirtualMachine:
    """The shared machine, with no pod in the default namespace."""
    shared_vm.clear()
    return shared_vm
