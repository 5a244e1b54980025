"""A small Kubernetes client. Objects are plain dictionaries, and are named by their URL paths."""

import http.client
import json
import socket
import ssl
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from lab.process import Closing
from lab.waiting import TIMEOUT, wait_until

Json = dict[str, Any]

NODES = "/api/v1/nodes"
NRTS = "/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def pod_path(name: str, namespace: str = "default") -> str:
    return f"/api/v1/namespaces/{namespace}/pods/{name}"


def says_ready(found: Json) -> bool:
    """Whether a pod's or a Node's Ready condition is true."""
    conditions = found.get("status", {}).get("conditions", [])
    return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)


def load_manifests(file: Path) -> list[Json]:
    return [document for document in yaml.safe_load_all(file.read_text()) if document]


class ApiError(Exception):
    def __init__(self, request: str, status: int, body: str) -> None:
        super().__init__(f"{request} answered {status}: {body}")
        self.status = status
        self.body = body


class Api:
    """One user's view of the API server. Threads may share it."""

    def __init__(self, port: int, authority: Path, token: str) -> None:
        self._port = port
        self._tls = ssl.create_default_context(cafile=authority)
        self._authorization = {"Authorization": f"Bearer {token}"}
        self._thread = threading.local()
        self._resources: dict[tuple[str, str], Json] = {}

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = "application/json",
    ) -> str:
        """Returns the reply's text, or raises `ApiError`."""
        payload = None if body is None else json.dumps(body).encode()
        headers = self._authorization | {"Content-Type": content_type}
        kept = vars(self._thread).pop("connection", None)
        connection = kept or self._connect()
        try:
            connection.request(method, path, payload, headers)
            reply = connection.getresponse()
            text = reply.read().decode()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            if not kept or isinstance(error, TimeoutError):
                raise
            return self.request(method, path, body, content_type)  # the server has restarted
        self._thread.connection = connection
        if reply.status >= http.HTTPStatus.MULTIPLE_CHOICES:
            raise ApiError(f"{method} {path}", reply.status, text)
        return text

    def get(self, path: str) -> Json:
        return self._json("GET", path)

    def find(self, path: str) -> Json | None:
        """The object, or None if there is none."""
        return self._unless_absent("GET", path)

    def items(self, path: str) -> list[Json]:
        """A collection's objects; none if the server lacks that kind."""
        return list((self.find(path) or {}).get("items", []))

    def post(self, path: str, body: Json) -> Json:
        return self._json("POST", path, body)

    def put(self, path: str, body: Json) -> Json:
        return self._json("PUT", path, body)

    def patch(self, path: str, change: Json) -> Json:
        """A JSON merge patch."""
        return self._json("PATCH", path, change, "application/merge-patch+json")

    def delete(self, path: str, grace: int | None = None) -> None:
        """Deletes an object or a collection, if it exists."""
        self._unless_absent(
            "DELETE", path, None if grace is None else {"gracePeriodSeconds": grace}
        )

    def create(self, manifest: Json) -> Json:
        return self.post(self.collection_of(manifest), manifest)

    def apply(self, manifest: Json) -> Json:
        """Creates or updates by server-side apply."""
        path = f"{self.path_of(manifest)}?fieldManager=lab&force=true"
        return self._json("PATCH", path, manifest, "application/apply-patch+yaml")

    def apply_file(self, file: Path) -> None:
        for manifest in load_manifests(file):
            self.apply(manifest)

    def collection_of(self, manifest: Json) -> str:
        version, kind = manifest["apiVersion"], manifest["kind"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"

        def discover() -> Json | None:
            served = (self.find(root) or {}).get("resources", [])
            return next((r for r in served if r["kind"] == kind and "/" not in r["name"]), None)

        if (version, kind) not in self._resources:
            self._resources[version, kind] = wait_until(discover, f"{kind} to be served")
        resource = self._resources[version, kind]
        if resource["namespaced"]:
            root += f"/namespaces/{manifest['metadata'].get('namespace', 'default')}"
        return f"{root}/{resource['name']}"

    def path_of(self, manifest: Json) -> str:
        return f"{self.collection_of(manifest)}/{manifest['metadata']['name']}"

    def watch(self, collection: str, since: str = "") -> "Watch":
        """Records every change to a collection from now on, or from a resource version."""
        joint = "&" if "?" in collection else "?"

        def opened() -> Watch | None:
            try:
                first = f"{collection}{joint}limit=1"
                version = since or self.get(first)["metadata"]["resourceVersion"]
                connection = self._connect()
                path = f"{collection}{joint}watch=true&resourceVersion={version}"
                connection.request("GET", path, headers=self._authorization)
                return Watch(connection)
            except ApiError as error:
                if error.status != http.HTTPStatus.TOO_MANY_REQUESTS:
                    raise
                return None

        return wait_until(opened, "the server's cache to be filled")

    def stall(self, path: str) -> http.client.HTTPSConnection:
        """Begins a POST and withholds its body, until the connection is closed."""
        connection = self._connect()
        headers = {"Content-Type": "application/json", "Content-Length": "2"}
        connection.request("POST", path, headers=self._authorization | headers)
        return connection

    def _connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(
            "127.0.0.1", self._port, timeout=TIMEOUT, context=self._tls
        )

    def _json(
        self, method: str, path: str, body: object = None, content_type: str = "application/json"
    ) -> Json:
        reply: Json = json.loads(self.request(method, path, body, content_type))
        return reply

    def _unless_absent(self, method: str, path: str, body: object = None) -> Json | None:
        try:
            return self._json(method, path, body)
        except ApiError as error:
            if error.status != http.HTTPStatus.NOT_FOUND:
                raise
            return None


class Watch(Closing):
    """`events` grows in the background: `type`, `object`, and `time` on the monotonic clock."""

    def __init__(self, connection: http.client.HTTPSConnection) -> None:
        super().__init__()
        self.events: list[Json] = []
        self._socket = connection.sock
        reply = connection.getresponse()
        if reply.status != http.HTTPStatus.OK:
            raise ApiError("a watch", reply.status, reply.read().decode())
        self._socket.settimeout(None)
        self._reader = threading.Thread(target=self._record, args=(reply,), daemon=True)
        self._reader.start()
        self.cleanup.callback(connection.close)
        self.cleanup.callback(self._reader.join)
        self.cleanup.callback(self._hang_up)

    def has_ended(self) -> bool:
        return not self._reader.is_alive()

    def objects(self) -> list[Json]:
        """Every version that was stored."""
        return [event["object"] for event in self.events if event["type"] in ("ADDED", "MODIFIED")]

    def _record(self, reply: http.client.HTTPResponse) -> None:
        with suppress(OSError, ValueError, http.client.HTTPException):  # cut off mid-line
            for line in reply:
                self.events.append({"time": time.monotonic()} | json.loads(line))

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
