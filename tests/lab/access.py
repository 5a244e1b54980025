"""Someone with fewer rights than the administrator."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from lab.api import Json
from lab.cluster import Cluster
from lab.waiting import wait_until

RBAC = "rbac.authorization.k8s.io"
REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_numbers = itertools.count()


@contextmanager
def user_with(cluster: Cluster, verbs: Sequence[str], resources: Sequence[str]) -> Iterator[Path]:
    """The kubeconfig of an account with these verbs on these resources, in any API group."""
    name = f"user-{next(_numbers)}"
    account = {"name": name, "namespace": "default"}
    rbac: Json = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
    rule = {"apiGroups": ["*"], "resources": resources, "verbs": verbs}
    binding = {
        "roleRef": {"kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", **account}],
    }
    manifests: list[Json] = [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account},
        rbac | {"kind": "ClusterRole", "rules": [rule]},
        rbac | {"kind": "ClusterRoleBinding"} | binding,
    ]
    with ExitStack() as cleanup:
        for manifest in manifests:
            cluster.api.create(manifest)
            cleanup.callback(cluster.api.delete, cluster.api.path_of(manifest))
        token = cluster.token(name)
        review = {"spec": {"resourceAttributes": {"verb": verbs[0], "resource": resources[0]}}}
        api = cluster.api_as(token)
        wait_until(lambda: api.post(REVIEWS, review)["status"]["allowed"], "the role to apply")
        yield cluster.write_kubeconfig(cluster.dir / name, token)
