"""A list that outlasts its paging token, on a real API server."""

import json
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from lab import ApiError, Cluster, numawatch
from lab.web import WebServer

MORE_THAN_A_PAGE = [f"team-{n:03}" for n in range(510)]


def compact(cluster):
    """Writes, and then has etcd forget all earlier versions."""
    written = cluster.api.patch("/api/v1/namespaces/default", {"metadata": {"labels": {"a": "b"}}})
    request = json.dumps({"revision": written["metadata"]["resourceVersion"]}).encode()
    urllib.request.urlopen(f"{cluster.etcd_url}/v3/kv/compaction", request).close()


def test_a_list_goes_on_where_its_token_expired(cleanup, tmp_path):
    cluster = cleanup.enter_context(Cluster(["--watch-cache=false"]))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(cluster.create_namespace, MORE_THAN_A_PAGE))
    refusals = []

    def relay(path):
        if "continue=" in path and 410 not in refusals:
            compact(cluster)
        try:
            return 200, cluster.api.get(path)
        except ApiError as error:
            refusals.append(error.status)
            return error.status, json.loads(error.body) if error.status == 410 else {}

    server = cleanup.enter_context(WebServer(relay))
    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(cluster.kubeconfig.read_text().replace(cluster.url, server.url))

    report = json.loads(numawatch("report", "--kubeconfig", kubeconfig).stdout)

    names = [each["metadata"]["name"] for each in report["Namespaces"]]
    assert [name for name in names if name.startswith("team-")] == MORE_THAN_A_PAGE
    assert refusals.count(410) == 1
    assert set(server.credentials) == {None}, "this connection has no TLS"
