"""Nodes for the test cluster. The real scheduler places pods; this runs them as processes and serves their logs."""

import base64
import json
import re
import ssl
import subprocess
import threading
import time
import urllib.parse
from collections.abc import Callable
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from cluster import Cluster
from processes import ENVIRONMENT, SINKD

# What bench/eks/cluster.yaml gives a worker node, less the DaemonSets' share.
WORKER = {"sinkd/role": "worker"}
TAINT = {"key": "sinkd/role", "value": "worker", "effect": "NoSchedule"}
WORKER_SIZE = {"cpu": "31700m", "memory": "120Gi", "pods": "230"}


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z")


class Container:
    def __init__(self, arguments: list[str], environment: dict[str, str], root: Path) -> None:
        self.lines: list[tuple[str, bytes]] = []
        self.reported = False
        self.process = subprocess.Popen(
            [SINKD, *arguments], env=ENVIRONMENT | environment, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def _read(self) -> None:
        with self.process:
            for line in self.process.stdout or []:
                self.lines.append((now(), line))


class Kubelet:
    def __init__(self, cluster: Cluster, namespace: str, worker_nodes: Callable[[], int]) -> None:
        self._cluster, self._namespace, self._worker_nodes = cluster, namespace, worker_nodes
        self._api = f"api/v1/namespaces/{namespace}"
        self._containers: dict[str, Container] = {}
        self._workers = 0
        self._closing = threading.Event()
        # The node of each pod that was started, by the pod's name.
        self.placed: dict[str, str] = {}
        self._server = self._serve_logs()
        # Large, because the other tests' pods land here too.
        self._add_node("system", {}, [], {"cpu": "100", "memory": "100Gi", "pods": "200"})
        options = [f"--kubeconfig={cluster.kubeconfig}", "--secure-port=0", "--leader-elect=false"]
        cluster.start("scheduler", ["kube-scheduler", *options])
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._cluster.stop("scheduler", 10)
        for container in self._containers.values():
            container.process.kill()
            container.reader.join()
        self._server.shutdown()
        self._server.server_close()

    def _add_node(self, name: str, labels: object, taints: object, size: object) -> None:
        status = {
            "capacity": size,
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._server.server_port}},
        }
        self._cluster.call("api/v1/nodes", {"metadata": {"name": name, "labels": labels}, "status": status})
        # This also takes off the not-ready taint that a new node gets.
        self._cluster.call(f"api/v1/nodes/{name}", {"spec": {"taints": taints}}, "PATCH")

    def _run(self) -> None:
        while not self._closing.wait(0.1):
            while self._workers < self._worker_nodes():
                self._add_node(f"worker-{self._workers}", WORKER, [TAINT], WORKER_SIZE)
                self._workers += 1
            while self._workers > self._worker_nodes():
                self._workers -= 1
                self._cluster.call(f"api/v1/nodes/worker-{self._workers}", method="DELETE")
            for pod in self._cluster.objects(self._namespace, "pods"):
                try:
                    self._tend(pod)
                except AssertionError as refusal:
                    if json.loads(str(refusal))["reason"] != "NotFound":
                        raise

    def _tend(self, pod: Any) -> None:
        name, deleted = pod["metadata"]["name"], "deletionTimestamp" in pod["metadata"]
        container = self._containers.get(name)
        if container is None and not deleted:
            if "nodeName" in pod["spec"]:
                self._containers[name] = self._start(pod)
                self.placed[name] = pod["spec"]["nodeName"]
                self._report(pod, "Running", {"running": {}})
        elif container and container.reader.is_alive():
            if deleted:
                container.process.terminate()
        elif container and not container.reported:
            container.reported, code = True, container.process.returncode
            self._report(pod, "Failed" if code else "Succeeded", {"terminated": {"exitCode": code}})
        elif deleted:
            self._cluster.call(f"{self._api}/pods/{name}?gracePeriodSeconds=0", method="DELETE")

    def _report(self, pod: Any, phase: str, state: object) -> None:
        [container], ready = pod["spec"]["containers"], phase == "Running"
        detail = {"name": container["name"], "image": container["image"], "ready": ready, "state": state}
        # A deployment's minReadySeconds counts from this time.
        condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": f"{datetime.now(UTC):%FT%TZ}"}
        status = {"phase": phase, "conditions": [condition], "containerStatuses": [detail]}
        self._cluster.call(f"{self._api}/pods/{pod['metadata']['name']}/status", {"status": status}, "PATCH")

    def _start(self, pod: Any) -> Container:
        """A folder stands for the container's root."""
        [container], root = pod["spec"]["containers"], self._cluster.folder / pod["metadata"]["name"]
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        environment = {variable["name"]: variable.get("value") or field(pod, variable) for variable in container["env"]}
        for mount in container["volumeMounts"]:
            volume, folder = volumes[mount["name"]], root / mount["mountPath"].lstrip("/")
            if "secret" in volume:
                data = self._cluster.call(f"{self._api}/secrets/{volume['secret']['secretName']}")["data"]
                files = {name: base64.b64decode(value).decode() for name, value in data.items()}
            elif "configMap" in volume:
                files = self._cluster.call(f"{self._api}/configmaps/{volume['configMap']['name']}")["data"]
            else:
                # sinkd looks for these at absolute paths unless it is told.
                files = {"token": self._cluster.token_of(self._namespace, pod["spec"]["serviceAccountName"])}
                container["args"] += [f"--api-server={self._cluster.url}", f"--token-file={folder}/token"]
                container["args"] += [f"--ca-file={self._cluster.folder}/certs/apiserver.crt"]
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in files.items():
                (folder / name).write_text(text.replace("/secrets/", f"{root}/secrets/"))

        def expand(word: str) -> str:
            word = re.sub(r"\$\$|\$\((\w+)\)", lambda it: environment.get(it[1], it[0]) if it[1] else "$", word)
            return word.replace("=/etc/", "=etc/")

        return Container([expand(word) for word in container["args"]], environment, root)

    def _serve_logs(self) -> ThreadingHTTPServer:
        containers = self._containers

        class Logs(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                url = urllib.parse.urlsplit(self.path)
                options = dict(urllib.parse.parse_qsl(url.query))
                container = containers.get(url.path.split("/")[3])
                if container is None:
                    return self.send_error(400)
                self.send_response(200)
                self.end_headers()
                sent = max(0, len(container.lines) - int(options.get("tailLines", 10**9)))
                while True:
                    more = "follow" in options and container.reader.is_alive()
                    for stamp, line in container.lines[sent:]:
                        self.wfile.write(f"{stamp} ".encode() + line if "timestamps" in options else line)
                        sent += 1
                    if not more:
                        return None
                    time.sleep(0.05)

            def log_message(self, *_: object, **__: object) -> None:
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Logs)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._cluster.folder / "certs/apiserver.crt", self._cluster.folder / "certs/apiserver.key")
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        return server


def field(pod: Any, variable: Any) -> str:
    """Follows a path such as metadata.labels['a.b']."""
    value = pod
    for quoted, plain in re.findall(r"\['(.*?)'\]|(\w+)", variable["valueFrom"]["fieldRef"]["fieldPath"]):
        value = value[quoted or plain]
    return str(value)
