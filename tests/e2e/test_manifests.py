"""`fit` reads a manifest as kubectl does: its answer is that for the pod which the server gets."""

import json
import textwrap

import pytest

from lab import REPOSITORY, numawatch

HEAD = "apiVersion: v1\nkind: Pod\nmetadata: {name: NAME}\n"
LIMITS = "limits: {cpu: 4, memory: 1Gi}"
SMALL = {"name": "app", "image": "a", "resources": {"limits": {"cpu": 4, "memory": "1Gi"}}}
AS_JSON = json.dumps(
    {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "NAME"}}
    | {"spec": {"containers": [SMALL]}},
    indent="\t",
)


def manifest(resources=LIMITS, container="", spec=""):
    fields = f"name: app\nimage: a\nresources:\n{textwrap.indent(resources, '  ')}\n{container}"
    containers = "containers:\n-" + textwrap.indent(fields, "  ")[1:]
    return HEAD + "spec:\n" + textwrap.indent(f"{containers}\n{spec}\n", "  ")


def beside(data):
    other = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: NAME}}\ndata:\n  {data}\n"
    return other + "---\n" + manifest()


CPUS = (
    *("010", "08", "0o10", "0x4", "0b100", "+4", "4.", "4.0", ".5", "1e1", "4E0", "1_0", "0_4"),
    *("'010'", '"\\x34"', "!!str 010", "!!int '4'", "!!float 4", "! 4", "!size 4", "&n 4", "4 #c"),
    *("~", "null", "", "|-\n    4", ">-\n    4", "\n    4", "' 4'", "4000m", "0.1e2"),
)
CASES = {
    **{f"cpu: {cpu}": manifest(f"limits:\n  memory: 1Gi\n  cpu: {cpu}") for cpu in CPUS},
    "underscores": manifest("limits: {cpu: 4, memory: 1_073_741_824}"),
    "an exponent": manifest("limits: {cpu: 4, memory: 1.073741824e+09}"),
    "a repeated key": manifest("limits: {cpu: 12, memory: 1Gi, cpu: 4}"),
    "a repeated map": manifest(f"limits: {{cpu: 12, a.com/gpu: 9}}\n{LIMITS}"),
    "a merge": manifest("limits: &a {cpu: 4, memory: 1Gi}\nrequests: {<<: *a, cpu: 2}"),
    "a late merge": manifest("limits: &a {cpu: 4, memory: 1Gi}\nrequests: {cpu: 2, <<: *a}"),
    "a list of merges": manifest("limits: {<<: [{cpu: 4}, {cpu: 2, memory: 1Gi}]}"),
    "two merges": manifest("limits: {<<: {cpu: 4, memory: 1Gi}, <<: {cpu: 2}}"),
    "a nested merge": manifest("limits: {<<: {<<: {cpu: 2, memory: 1Gi}, cpu: 4}}"),
    "a tagged merge": manifest("limits: {!!merge <<: {cpu: 4, memory: 1Gi}}"),
    "an anchor used twice": manifest("limits: {memory: &a 1Gi, cpu: &a 4}\nrequests: {cpu: *a}"),
    "an alias as a key": manifest("limits: {&k cpu: 4, memory: 1Gi}\nrequests: {*k : 2}"),
    "an explicit key": manifest("limits:\n  ? cpu\n  : 4\n  memory: 1Gi"),
    "a tagged map": manifest("limits: !!map {cpu: 4, memory: 1Gi}"),
    "a local tag": manifest("limits: !size {cpu: 4, memory: 1Gi}"),
    "a trailing comma": manifest("limits: {cpu: 4, memory: 1Gi,}"),
    "a flow map at the margin": manifest().replace("4, memory: 1Gi}", "4,\nmemory: 1Gi\n}"),
    "tabs after a colon": manifest("limits:\t\n  cpu:\t4\t# c\n  memory: 1Gi"),
    "empty fields": manifest(container="env:\nports:", spec="nodeName:\nos:\ntolerations:"),
    "an empty label": manifest(spec="nodeSelector: {a: }\naffinity: {nodeAffinity: }"),
    "booleans": manifest(container="tty: on\nports: [{containerPort: 80}]", spec="hostNetwork: Y"),
    "a whole float": manifest(spec="terminationGracePeriodSeconds: 3e1"),
    "an octal port": manifest(container="ports: [{containerPort: 80, hostPort: 0120}]"),
    "a quoted text at the margin": manifest(container="args: ['aBREAKb']").replace("BREAK", "\n"),
    "odd keys": beside("9000: a\n  on: b\n  1.5: c\n  0x10: d\n  2024-01-01: e"),
    "binary": beside("a: !!binary /9j/4A=="),
    "a timestamp": beside("a: 2024-01-01\n  b: 2024-01-01T00:00:00Z\n  c: 12:30:45"),
    "signs": beside("a: =\n  b: <<\n  c: -a\n  d: ?a\n  e: a#b\n  f: a:b\n  g: 1e999\n  h: 0x"),
    "escapes": beside('a: "\\e\\_\\N\\L\\U0001F600\\ \\0"'),
    "a script": beside("a: |2+\n     x\n    \ty\n    ---\n\n  b: >\n    \n    c"),
    "a tab-led script": beside("a: |\n    #!/bin/sh\n    \techo\n\n  b: ''"),
    "markers": f"# c\n---\n--- # c\n{manifest()}...\n---\n",
    "windows": "\ufeff" + manifest().replace("\n", "\r\n"),
    "two byte order marks": "\ufeff" + beside("a: b").replace("---\n", "---\n\ufeff"),
    "an indented document": textwrap.indent(manifest(), "  "),
    "json": AS_JSON,
    "a json stream": AS_JSON.replace("NAME", "NAME-b") + AS_JSON,
    "json between markers": f"{AS_JSON.replace('NAME', 'NAME-b')}\n---\n{manifest()}",
    "json with a repeated key": AS_JSON.replace('"cpu"', '"cpu": 12, "cpu"'),
    "json with a surrogate pair": AS_JSON.replace('"a"', '"a", "args": ["\\ud83d\\ude00\\/"]'),
    "kyaml": "---\n" + AS_JSON.replace("\t", " ").replace('"cpu": 4', "cpu: 010"),
    "a list": "apiVersion: v1\nkind: List\nitems:\n-" + textwrap.indent(manifest(), "  ")[1:],
}


def fit(*files, stdin=""):
    node = REPOSITORY / "sysfs-fixtures/two-sockets"
    done = numawatch("fit", *files, "--from", node, "-o", "json", stdin=stdin, check=False)
    return json.loads(done.stdout) if done.stdout else done.stderr


@pytest.fixture(scope="module")
def submitted(shared_cluster, tmp_path_factory):
    """Each case's file, and the pods that the server made of it."""
    folder = tmp_path_factory.mktemp("manifests")
    files = {case: folder / f"case-{number:03}.yaml" for number, case in enumerate(CASES)}
    for case, file in files.items():
        file.write_bytes(CASES[case].replace("NAME", file.stem).encode())
    shared_cluster.start()
    done = shared_cluster.kubectl(
        "apply", "-f", folder, "--dry-run=server", "-o", "json", check=False
    )
    assert done.returncode == 0, done.stderr
    pods = [item for item in json.loads(done.stdout)["items"] if item["kind"] == "Pod"]
    return {
        case: (file, [pod for pod in pods if pod["metadata"]["name"].startswith(file.stem)])
        for case, file in files.items()
    }


@pytest.mark.parametrize("case", CASES)
def test_a_manifest_reads_as_it_does_in_kubectl(submitted, case):
    file, pods = submitted[case]

    expected = fit("-", stdin=json.dumps({"kind": "List", "items": pods}))

    assert isinstance(expected, dict), expected
    assert fit(file) == expected
