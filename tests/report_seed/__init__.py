"""Seeds an API server with every kind that the report reads, and says what each entry must be."""

import base64
import gzip
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from lab import Cluster, Json, load_manifests, numawatch, wait_until
from lab.api import CRDS
from lab.cluster import SERVICE_ADDRESS

HERE = Path(__file__).parent
NAMESPACES = ("batch", "shop", "shop-eu")
SECRET = "hunter2"
MANIFEST = json.dumps({"spec": {"containers": [{"env": [{"name": "KEY", "value": SECRET}]}]}})
LAST_APPLIED = {
    "kubectl.kubernetes.io/last-applied-configuration": SECRET,
    "kapp.k14s.io/original": MANIFEST,
    "example.com/encoded": base64.b64encode(MANIFEST.encode()).decode(),
    "objectset.rio.cattle.io/applied": base64.b64encode(gzip.compress(MANIFEST.encode())).decode(),
}
BUILT_IN_GROUPS = ("v1", "apps", "batch", "networking.k8s.io")
PLAIN_POD = {"restartPolicy": "Never", "containers": [{"name": "app", "image": "app"}]}
DEFAULT_SPECS = {"Pod": PLAIN_POD, "Job": {"template": {"spec": PLAIN_POD}}}
NOTHING = {"CPU": "0", "Memory": "0"}


def report(kubeconfig: Path, *flags: str) -> Json:
    parsed: Json = json.loads(numawatch("report", "--kubeconfig", kubeconfig, *flags).stdout)
    return parsed


def section(of: Json, path: str) -> Any:
    for key in path.split("/"):
        of = of[key]
    return of


def owner_reference(owner: Json, controller: bool = True) -> Json:
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    kind = {key: owner[key] for key in ("apiVersion", "kind")}
    return identity | kind | {"controller": controller}


def open_definition(manifest: Json) -> Json:
    """A CRD for this object's kind that accepts any content."""
    group, version = manifest["apiVersion"].split("/")
    singular = manifest["kind"].lower()
    endings = {"policy": "policies", "class": "classes", "parameters": "parameters"}
    ending = next((ending for ending in endings if singular.endswith(ending)), "")
    plural = singular.removesuffix(ending) + endings.get(ending, "s")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "metadata": {
            "name": f"{plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
        },
        "spec": {
            "group": group,
            "names": {"kind": manifest["kind"], "plural": plural},
            "scope": "Namespaced" if "namespace" in manifest["metadata"] else "Cluster",
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


class Seed:
    """`expected` holds each array of the report by its path, and `objects` what was stored."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.objects: dict[str, Json] = {}
        self.expected: dict[str, list[Json]] = defaultdict(list)
        files = (HERE / "inventory.yaml", HERE / "workloads.yaml")
        documents = [document for file in files for document in load_manifests(file)]
        self._prepare(documents)
        for document in documents:
            self._create(document)
        for document in documents:
            if path := document.get("section"):
                self.expected[path].append(self._entry(document))
        self.expected["Services"].append(self._own_service())
        for entries in self.expected.values():
            entries.sort(key=lambda e: [e.get(key, "") for key in ("Namespace", "Kind", "Name")])

    def _prepare(self, documents: list[Json]) -> None:
        api = self.cluster.api
        custom = {
            document["kind"]: document
            for document in documents
            if document["apiVersion"].split("/")[0] not in BUILT_IN_GROUPS
        }
        for document in custom.values():
            api.post(CRDS, open_definition(document))
        for name in NAMESPACES:
            metadata = {"name": name, "annotations": LAST_APPLIED}
            api.post("/api/v1/namespaces", {"metadata": metadata})
        sandbox = {"handler": "sandbox", "overhead": {"podFixed": {"cpu": "50m"}}}
        api.post("/apis/node.k8s.io/v1/runtimeclasses", sandbox | {"metadata": {"name": "sandbox"}})

    def _create(self, document: Json) -> None:
        api, kind = self.cluster.api, document["kind"]
        owners = document.get("owners", [])
        metadata = dict(document["metadata"])
        metadata["annotations"] = metadata.get("annotations", {}) | LAST_APPLIED
        metadata.setdefault(
            "ownerReferences",
            [owner_reference(self.objects[name], name == owners[-1]) for name in owners],
        )
        manifest = {
            "apiVersion": document["apiVersion"],
            "kind": kind,
            "metadata": metadata,
            "spec": document.get("spec", DEFAULT_SPECS.get(kind, {})),
            "status": document.get("status", {}),
        }
        self.objects[f"{kind}/{metadata['name']}"] = api.create(manifest)
        if "status" in document and document["apiVersion"].split("/")[0] in BUILT_IN_GROUPS:
            api.patch(f"{api.path_of(manifest)}/status", {"status": document["status"]})

    def _entry(self, document: Json) -> Json:
        written = document["metadata"]
        stored = self.objects[f"{document['kind']}/{written['name']}"]["metadata"]
        annotations = {k: v for k, v in stored["annotations"].items() if k not in LAST_APPLIED}
        entry = {
            "Name": written["name"],
            "UID": stored["uid"],
            "Labels": written.get("labels"),
            "Annotations": annotations or None,
        }
        if document["section"] == "Nodes":
            entry["CreationTimestamp"] = stored["creationTimestamp"]
        elif document["section"] == "Controllers":
            entry |= {"Kind": document["kind"], "Annotations": annotations}
            return entry | self._controller(stored, document["expect"])
        else:
            entry |= {"Kind": document["kind"], "APIVersion": document["apiVersion"]}
            entry |= {"Namespace": written["namespace"]} if "namespace" in written else {}
        return {**entry, **document["expect"]}

    def _own_service(self) -> Json:
        """The one that the API server makes for itself."""
        path = "/api/v1/namespaces/default/services/kubernetes"
        stored = wait_until(lambda: self.cluster.api.find(path), path)["metadata"]
        port = {"Name": "https", "Protocol": "TCP", "Port": 443}
        return {
            "Kind": "Service",
            "APIVersion": "v1",
            "Name": "kubernetes",
            "Namespace": "default",
            "UID": stored["uid"],
            "Labels": stored["labels"],
            "Annotations": None,
            "Type": "ClusterIP",
            "ClusterIP": SERVICE_ADDRESS,
            "ClusterIPs": [SERVICE_ADDRESS],
            "Ports": [port | {"TargetPort": str(self.cluster.port)}],
        }

    def _controller(self, stored: Json, expect: Json) -> Json:
        """Unless `expect` says otherwise, it has one plain container and no running pod."""
        unset = {"Requests": NOTHING, "Limits": NOTHING, "SpecAppliedConvergedCount": 0}
        entry = {
            "Namespace": stored.get("namespace", ""),
            "ParentUID": stored.get("ownerReferences", [{"uid": ""}])[0]["uid"],
            "PodLabels": None,
            "PodAnnotations": None,
            "PodCount": 0,
            "Containers": [{"Name": "app", "Image": "app", "Resource": unset}],
        } | expect
        for container in entry["Containers"]:
            container |= {"ImageID": "", "CreationTime": stored["creationTimestamp"]}
            for pod in container["Resource"].get("SpecAppliedSkewPods", []):
                pod["UID"] = self.objects[f"Pod/{pod['Name']}"]["metadata"]["uid"]
        return entry
