"""Commands and the agent reach a real API server through the kinds of proxy that kubectl uses."""

import base64
import json
import select
import socket
import socketserver
import threading
from urllib.parse import urlsplit

import pytest

from lab import numawatch
from lab.web import server_tls

TLS_HANDSHAKE = b"\x16"


class Proxy(socketserver.BaseRequestHandler):
    """Takes CONNECT, with or without TLS, or SOCKS5, and relays to the lab's API server."""

    def handle(self):
        if self.request.recv(1, socket.MSG_PEEK) == TLS_HANDSHAKE:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
            is_socks = False
        else:
            is_socks = self.request.recv(1, socket.MSG_PEEK) == b"\x05"
        self.server.seen.append(self.greet_socks() if is_socks else self.greet_http())
        with socket.create_connection(self.server.target) as upstream:
            other = {self.request: upstream, upstream: self.request}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)

    def greet_http(self):
        request, *lines = self.request.recv(4096).decode().strip().split("\r\n")
        headers = {name.lower(): value for name, value in (line.split(": ") for line in lines)}
        self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        credentials = base64.b64decode(headers["proxy-authorization"].split()[1]).decode()
        return request.split()[1].split(":")[0], credentials

    def greet_socks(self):
        def text():
            return self.request.recv(self.request.recv(1)[0]).decode()

        self.request.recv(256)
        self.request.sendall(b"\x05\x02")
        self.request.recv(1)
        credentials = f"{text()}:{text()}"
        self.request.sendall(b"\x01\x00")
        self.request.recv(4)
        host, _port = text(), self.request.recv(2)
        self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
        return host, credentials


@pytest.fixture
def proxy(cluster):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as server:
        url = urlsplit(cluster.url)
        server.target, server.seen, server.daemon_threads = (url.hostname, url.port), [], True
        server.tls = server_tls(cluster.authority.issue("proxy", "/CN=proxy", ("127.0.0.1",)))
        server.address = f"me:p%40ss@127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def with_cluster_settings(kubeconfig, settings):
    config = json.loads(kubeconfig.read_text())
    config["clusters"][0]["cluster"] |= settings
    return json.dumps(config)


def report_namespaces(cluster, folder, settings, env=None):
    (folder / "kubeconfig").write_text(with_cluster_settings(cluster.kubeconfig, settings))
    report = numawatch("report", "--kubeconfig", folder / "kubeconfig", "-o", "json", env=env)
    return [each["metadata"]["name"] for each in json.loads(report.stdout)["Namespaces"]]


ONLY_THE_PROXY_KNOWS = {"server": "https://api.test:6443", "tls-server-name": "localhost"}


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
@pytest.mark.parametrize("source", ["kubeconfig", "environment"])
def test_a_command_goes_through_the_proxy(cluster, proxy, tmp_path, scheme, source):
    url = f"{scheme}://{proxy.address}"
    settings, env = (
        ({"proxy-url": url}, {}) if source == "kubeconfig" else ({}, {"https_proxy": url})
    )
    assert "default" in report_namespaces(cluster, tmp_path, ONLY_THE_PROXY_KNOWS | settings, env)
    assert set(proxy.seen) == {("api.test", "me:p@ss")}


def test_a_local_server_is_not_asked_through_the_environments_proxy(cluster, proxy, tmp_path):
    env = {"HTTPS_PROXY": f"http://{proxy.address}"}
    assert "default" in report_namespaces(cluster, tmp_path, {}, env)
    assert not proxy.seen


def test_the_kubeconfigs_proxy_has_no_exceptions(cluster, proxy, tmp_path):
    url = f"http://{proxy.address}"
    env = {"HTTPS_PROXY": url, "NO_PROXY": "*"}
    assert "default" in report_namespaces(cluster, tmp_path, {"proxy-url": url}, env)
    assert set(proxy.seen) == {("127.0.0.1", "me:p@ss")}


def test_a_starting_agent_opens_one_connection(scripted, start_agent, proxy):
    agent = start_agent(scripted, start=False)
    settings = {"proxy-url": f"http://{proxy.address}"}
    agent.kubeconfig.write_text(with_cluster_settings(agent.kubeconfig, settings))
    agent.process.start()
    agent.wait_for_nrt()
    assert len(proxy.seen) == 1
