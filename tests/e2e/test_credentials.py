"""Whom credentials are shown to, and where they come from."""

import json

import pytest

from lab import attributes, numawatch, numawatch_binary, run, wait_equal
from lab.pki import Authority
from lab.web import WebServer

HERE = ("127.0.0.1",)


def configz(_path):
    return 200, {"kubeletconfig": {"topologyManagerPolicy": "restricted"}}


@pytest.fixture
def node(cluster, scripted):
    """With no file, the configuration can only be asked for."""
    (scripted.dir / "config.yaml").unlink()
    return scripted


@pytest.fixture
def stranger(tmp_path):
    return Authority(tmp_path)


def scan(node, server, *flags):
    flags = [*node.flags, "--kubeconfig", node.cluster.kubeconfig, "-o", "json", *flags]
    done = numawatch("scan", "--kubelet-url", server.url, *flags)
    return attributes(json.loads(done.stdout)).get("topologyManagerPolicy"), done.stderr


@pytest.mark.parametrize("whose", ["a stranger's", "another host's"])
def test_a_kubelet_that_nothing_vouches_for_gets_no_request(
    node, stranger, start_agent, cleanup, whose
):
    if whose == "a stranger's":
        pair = stranger.issue("kubelet", "/CN=kubelet", HERE)
    else:
        pair = node.cluster.authority.issue("other", "/CN=other", ("192.0.2.254",))
    server = cleanup.enter_context(WebServer(configz, pair))

    policy, warnings = scan(node, server)
    agent = start_agent(node, "--kubelet-url", server.url)
    agent.wait_for_nrt()

    assert server.credentials == []
    assert policy is None
    assert "--kubelet-ca" in warnings
    agent.wait_for_log("sent no credential")


@pytest.mark.parametrize("voucher", ["the cluster", "--kubelet-ca", "its own file"])
def test_a_kubelet_that_is_vouched_for_is_asked(node, stranger, cleanup, voucher):
    authority = node.cluster.authority if voucher == "the cluster" else stranger
    # A kubelet's own certificate does not name its address.
    pair = authority.issue("kubelet", "/CN=kubelet", () if voucher == "its own file" else HERE)
    if voucher == "its own file":
        (node.dir / "pki").mkdir()
        (node.dir / "pki/kubelet.crt").write_text(pair.certificate.read_text())
    flags = [voucher, stranger.certificate] if voucher == "--kubelet-ca" else []
    server = cleanup.enter_context(WebServer(configz, pair))

    assert scan(node, server, *flags)[0] == "restricted"
    assert server.credentials == [f"Bearer {node.cluster.admin_token}"]


def test_plain_http_carries_no_credential(node, cleanup):
    server = cleanup.enter_context(WebServer(configz))

    scan(node, server)

    assert server.credentials == [None]


def test_a_kubeconfig_can_come_from_a_pipe(cluster):
    script = '"$0" report --kubeconfig <(cat "$1")'

    assert "Namespaces" in run("bash", "-c", script, numawatch_binary(), cluster.kubeconfig).stdout


def test_a_refused_client_certificate_is_fetched_again(scripted, stranger, start_agent, tmp_path):
    def issue(authority):
        pair = authority.issue("client", "/O=system:masters/CN=client")
        status = {"clientCertificateData": pair.certificate, "clientKeyData": pair.key}
        status = {key: file.read_text() for key, file in status.items()}
        credential = {"apiVersion": version, "kind": "ExecCredential", "status": status}
        (tmp_path / "draft").write_text(json.dumps(credential))
        (tmp_path / "draft").replace(tmp_path / "credential")

    version = "client.authentication.k8s.io/v1"
    plugin = {"apiVersion": version, "command": "cat", "args": [str(tmp_path / "credential")]}
    config = json.loads(scripted.cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"exec": plugin | {"interactiveMode": "Never"}}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    issue(stranger)  # The server refuses it as it does an expired one.
    agent = start_agent(scripted, "--kubeconfig", tmp_path / "kubeconfig")
    agent.wait_for_log("401")

    issue(scripted.cluster.authority)

    wait_equal(lambda: bool(scripted.nrt()), True)
