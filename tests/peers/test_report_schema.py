"""The report against the JSON schema of Fairwinds' workloads plugin (its `results.schema`).

NUMAWATCH_REPORT_SCHEMA=FILE tests/run e2e tests/peers/test_report_schema.py
"""

import copy
import json
import os
from pathlib import Path

import pytest
from jsonschema import Draft4Validator

from lab import Cluster, Kubelet, guaranteed, wait_for_truth
from lab.agent import Agent
from report_seed import Seed, report


def for_every_element(schema):
    """The schema mostly describes an array's first element alone. This holds all to that."""
    if isinstance(schema, list):
        return [for_every_element(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if isinstance(schema.get("items"), list) and schema["items"]:
        schema = schema | {"items": schema["items"][0]}
    return {key: for_every_element(part) for key, part in schema.items()}


@pytest.fixture(scope="module")
def schema():
    path = os.environ.get("NUMAWATCH_REPORT_SCHEMA")
    assert path, "set NUMAWATCH_REPORT_SCHEMA to the schema's file"
    return json.loads(Path(path).read_text())


@pytest.fixture(scope="module")
def whole():
    """Of every seeded kind, and of a node with a real kubelet and its zones."""
    with Cluster() as cluster:
        cluster.install_manifests()
        Seed(cluster)
        with Kubelet(cluster) as kubelet, Agent(kubelet) as agent:
            kubelet.run(guaranteed("db"))
            wait_for_truth(agent)
            return report(cluster.kubeconfig, "--zones")


def violations(schema, found):
    errors = Draft4Validator(schema).iter_errors(found)
    return [f"{error.json_path}: {error.message}" for error in errors]


def test_the_report_is_valid(schema, whole):
    assert violations(schema, whole) == []


def test_every_element_is_as_valid_as_the_first(schema, whole):
    spoiled = copy.deepcopy(whole)
    del spoiled["Nodes"][-1]["Name"]

    assert violations(for_every_element(schema), whole) == []
    assert len(violations(for_every_element(schema), spoiled)) == 1
