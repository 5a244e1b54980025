"""A real API server and real kubelets on made-up NUMA machines. See docs/testing.md."""

import os

# Read when gRPC loads. Its fork handlers would stop the lab's servers at each new process.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

from lab.agent import Agent
from lab.api import NODES, NRTS, Api, ApiError, Json, load_manifests, pod_path
from lab.cluster import AGENT_NAMESPACE, Cluster
from lab.kubelet import CPU_CHECKPOINT, DEVICE_CHECKPOINT, MEMORY_CHECKPOINT, Kubelet
from lab.machine import GIB, KIB, MIB, NIC, Device, Machine, Zone
from lab.network import free_port
from lab.node import Node
from lab.nrt import attributes, available, figures, quantity, version
from lab.oracle import wait_for_truth
from lab.pods import container, guaranteed, pod
from lab.process import Process
from lab.programs import REPOSITORY, numawatch, numawatch_binary, program, run
from lab.rpc import RpcError
from lab.scripted import ScriptedKubelet, listed_pod, memory_block
from lab.waiting import stays, wait_equal, wait_until

__all__ = [
    "AGENT_NAMESPACE",
    "CPU_CHECKPOINT",
    "DEVICE_CHECKPOINT",
    "GIB",
    "KIB",
    "MEMORY_CHECKPOINT",
    "MIB",
    "NIC",
    "NODES",
    "NRTS",
    "REPOSITORY",
    "Agent",
    "Api",
    "ApiError",
    "Cluster",
    "Device",
    "Json",
    "Kubelet",
    "Machine",
    "Node",
    "Process",
    "RpcError",
    "ScriptedKubelet",
    "Zone",
    "attributes",
    "available",
    "container",
    "figures",
    "free_port",
    "guaranteed",
    "listed_pod",
    "load_manifests",
    "memory_block",
    "numawatch",
    "numawatch_binary",
    "pod",
    "pod_path",
    "program",
    "quantity",
    "run",
    "stays",
    "version",
    "wait_equal",
    "wait_for_truth",
    "wait_until",
]
