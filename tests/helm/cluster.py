"""A Kubernetes control plane on loopback. It makes and admits pods; kubelet.py can run them."""

import atexit
import functools
import json
import secrets
import ssl
import urllib.error
import urllib.request
from typing import Any

from processes import Processes, free_port, run

# Stand-ins for the operators' definitions: they store any spec.
CUSTOM_KINDS = [
    ("monitoring.coreos.com", "v1", "ServiceMonitor"),
    ("monitoring.coreos.com", "v1", "PrometheusRule"),
    ("keda.sh", "v1alpha1", "ScaledObject"),
]
GROUPS = {
    "deployments": "apis/apps/v1",
    "statefulsets": "apis/apps/v1",
    "jobs": "apis/batch/v1",
    "poddisruptionbudgets": "apis/policy/v1",
    **{f"{kind.lower()}s": f"apis/{group}/{version}" for group, version, kind in CUSTOM_KINDS},
}
DEFINITIONS = "apis/apiextensions.k8s.io/v1/customresourcedefinitions"


class Cluster(Processes):
    def __init__(self) -> None:
        super().__init__()
        self._port, self._token = free_port(), secrets.token_hex()
        self._certificate = self.folder / "certs/apiserver.crt"
        self.url = f"https://127.0.0.1:{self._port}"
        self.kubeconfig = self.folder / "kubeconfig"

    def up(self) -> None:
        self._start_api_server()
        self.wait_for("the API server", self._is_ready)
        self._write_kubeconfig()
        controllers = "--controllers=deployment,replicaset,statefulset,job,disruption,garbagecollector"
        options = [f"--kubeconfig={self.kubeconfig}", "--secure-port=0", "--leader-elect=false", controllers]
        self.start("controllers", ["kube-controller-manager", *options, "--kube-api-qps=200"])
        for kind in CUSTOM_KINDS:
            self._define(*kind)

    def _start_api_server(self) -> None:
        store, peer = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        clients = [f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
        peers = [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
        self.start("etcd", ["etcd", *clients, *peers, f"--initial-cluster=default={peer}"])
        (self.folder / "tokens.csv").write_text(f"{self._token},admin,1,system:masters\n")
        run(["openssl", "genrsa", "-out", self.folder / "accounts.key", "2048"])
        options = {
            "etcd-servers": store,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self._port,
            "endpoint-reconciler-type": "none",
            "cert-dir": "certs",
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-key-file": "accounts.key",
            "service-account-signing-key-file": "accounts.key",
            "service-account-issuer": "https://127.0.0.1",
            "service-cluster-ip-range": "10.0.0.0/24",
        }
        self.start("api-server", ["kube-apiserver", *(f"--{name}={value}" for name, value in options.items())])

    def _is_ready(self) -> bool:
        try:
            return bool(self.call("api/v1/namespaces/default"))
        except (OSError, AssertionError):
            return False

    def _write_kubeconfig(self) -> None:
        server = {"server": self.url, "certificate-authority": str(self._certificate)}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.touch(mode=0o600)
        self.kubeconfig.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **config}))

    def _define(self, group: str, version: str, kind: str) -> None:
        plural = f"{kind.lower()}s"
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        versions = [{"name": version, "served": True, "storage": True, "schema": schema}]
        spec = {"group": group, "scope": "Namespaced", "names": {"plural": plural, "kind": kind}, "versions": versions}
        self.call(DEFINITIONS, {"metadata": {"name": f"{plural}.{group}"}, "spec": spec})
        self.wait_for(kind, lambda: "Established" in json.dumps(self.call(f"{DEFINITIONS}/{plural}.{group}")["status"]))

    def call(self, path: str, body: object = None, method: str | None = None, token: str | None = None) -> Any:
        """Gets, or posts the body, unless told a method. A refusal raises AssertionError."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {token or self._token}", "Content-Type": kind}
        data = None if body is None else json.dumps(body).encode()
        trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self._certificate))
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}), trust)
        try:
            request = urllib.request.Request(f"{self.url}/{path}", data, headers, method=method)
            with direct.open(request, timeout=30) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as refusal:
            raise AssertionError(refusal.read().decode()) from None

    def token_of(self, namespace: str, account: str) -> str:
        reply = self.call(f"api/v1/namespaces/{namespace}/serviceaccounts/{account}/token", {"spec": {}})
        return str(reply["status"]["token"])

    def restricted_namespace(self, name: str) -> None:
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.call("api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})

    def objects(self, namespace: str, plural: str) -> list[Any]:
        return list(self.call(f"{GROUPS.get(plural, 'api/v1')}/namespaces/{namespace}/{plural}")["items"])


@functools.cache
def shared_cluster() -> Cluster:
    """One for all the tests, which keep to their own namespaces."""
    cluster = Cluster()
    atexit.register(cluster.close)
    cluster.up()
    return cluster
