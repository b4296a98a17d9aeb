"""bench/eks from `create` to a run: the real control plane, sinkd and emulator, and stand-ins for AWS."""

import json
import unittest
from typing import Any

from cluster import Cluster, shared_cluster
from eks import Account, Script
from kubelet import Kubelet
from processes import SINKD, get, run

NAMESPACE = "sinkd-bench"


class EksRun(unittest.TestCase):
    aws: Account
    cluster: Cluster
    kubelet: Kubelet
    url: str

    @classmethod
    def setUpClass(cls) -> None:
        cls.cluster, cls.aws = shared_cluster(), Account()
        aws = cls.aws
        cls.addClassCleanup(aws.close)
        (aws.folder / "kubeconfig").write_text(cls.cluster.kubeconfig.read_text())
        aws.script("create").ends_with(0)
        no_capacity = aws.folder / "no-capacity"
        cls.kubelet = Kubelet(cls.cluster, NAMESPACE, lambda: 0 if no_capacity.exists() else int(aws.read("nodes")))
        cls.addClassCleanup(cls.kubelet.close)

        snowflake = aws.start_emulator()
        cls.url = snowflake["url"]
        run([SINKD, "setup", "--config", aws.folder / "admin.toml"])
        account = {"config": {"snowflake": snowflake}, "monitor": {"windowSeconds": 1}}
        (aws.folder / "account.yaml").write_text(json.dumps(account))
        account["loadgen"] = {"resources": {"requests": {"cpu": 16}}}
        (aws.folder / "large-pods.yaml").write_text(json.dumps(account))
        for script in (["push"], ["secret", "emulator/rsa_key.p8"], ["monitor"]):
            aws.script(*script).ends_with(0)

    def setUp(self) -> None:
        self.aws.forget_calls()
        self.addCleanup(self.aws.end_scripts)
        self.addCleanup(lambda: self.assertEqual(self.aws.read("misuse"), ""))

    def given(self, fault: str) -> None:
        (self.aws.folder / fault).touch()
        self.addCleanup((self.aws.folder / fault).unlink, missing_ok=True)

    def sql(self, statement: str) -> Any:
        status, reply = get(f"{self.url}/_emulator/sql", statement)
        self.assertEqual(status, 200, reply)
        return json.loads(reply)["rows"]

    def until(self, script: Script, text: str) -> None:
        self.aws.wait_for(text, lambda: text in script.output() or script.process.poll() is not None)
        self.assertIn(text, script.output())

    def assert_nothing_is_left(self) -> None:
        self.assertEqual(self.aws.read("nodes"), "0")
        self.assertEqual(self.cluster.objects(NAMESPACE, "jobs"), [])

    def test_the_namespace_is_restricted_and_the_key_is_only_in_the_secrets_data(self) -> None:
        self.assertIn("exists", self.aws.script("create").ends_with(0))
        self.assertIn("eksctl create nodegroup", self.aws.read("calls"))
        labels = self.cluster.call(f"api/v1/namespaces/{NAMESPACE}")["metadata"]["labels"]
        self.assertEqual(labels["pod-security.kubernetes.io/enforce"], "restricted")
        secret = self.cluster.call(f"api/v1/namespaces/{NAMESPACE}/secrets/snowflake")
        self.assertNotIn(secret["data"]["rsa_key.p8"], json.dumps(secret["metadata"]))

    def test_a_run_is_recorded_before_its_nodes_go(self) -> None:
        self.given("hold")
        prefix = "a,b $(POD_NAME) $$ `id` \\ \"é\""
        options = ["2", "--duration-seconds=1", "--target-bps", "20KB", "--run-id", prefix]
        probe = self.aws.script("scale-probe", *options, account="large-pods.yaml")
        self.until(probe, "Scaling the worker nodes to zero")
        ours = f"WHERE RUN_ID = '{prefix}-1-w2'".replace("\\", "\\\\")
        self.assertEqual(self.sql(f"SELECT DISTINCT WORKER_ID FROM RESORT_SALES {ours} ORDER BY 1"), [[0], [1]])
        self.assertEqual(self.sql(f"SELECT MAX(WORKERS_REPORTING) FROM ELASTIC_K8S_METRICS {ours}"), [[2]])
        (self.aws.folder / "hold").unlink()
        windows = [json.loads(line) for line in probe.ends_with(0).splitlines() if line.startswith("{")]
        self.assertEqual([[sum(window["rows"] for window in windows)]], self.sql(f"SELECT COUNT(*) FROM RESORT_SALES {ours}"))
        self.assertEqual(self.aws.scalings(), [2, 0])
        self.assertLessEqual({"system", "worker-0", "worker-1"}, set(self.kubelet.placed.values()))
        self.assert_nothing_is_left()

    def test_a_failed_preflight_starts_no_node_and_ends_the_probe(self) -> None:
        output = self.aws.script("scale-probe", "1,2", "--duration-seconds", "1", "--pipe-name", "NO_PIPE").ends_with(1)
        self.assertRegex(output, "(?s)NO_PIPE.*the preflight failed.*stopped at step 1")
        self.assertEqual(self.aws.scalings(), [0])
        self.assert_nothing_is_left()

    def test_ctrl_c_twice_still_scales_down_and_a_second_run_changes_nothing(self) -> None:
        for fault in ("no-capacity", "hold", "busy"):
            self.given(fault)
        first = self.aws.script("run", "--workers", "455", "--duration-seconds", "60")
        self.until(first, "Waiting for the nodes")
        self.assertIn("If a run is going on", self.aws.script("run", "--workers", "1", "--duration-seconds", "1").ends_with(1))
        first.ctrl_c()
        self.aws.wait_for("the call to scale down", lambda: 0 in self.aws.scalings())
        first.ctrl_c()
        (self.aws.folder / "hold").unlink()
        first.ends_with(130)
        # The one retry is for `busy`.
        self.assertEqual(self.aws.scalings(), [15, 0, 0])
        self.assert_nothing_is_left()

    def test_sigterm_stops_the_workers_and_a_failure_to_scale_down_is_loud(self) -> None:
        self.given("broken")
        options = ["--duration-seconds", "600", "--target-bps", "20KB", "--run-id", "cut"]
        probe = self.aws.script("scale-probe", "1,2", *options)
        self.aws.wait_for("rows", lambda: self.sql("SELECT 1 FROM RESORT_SALES WHERE RUN_ID = 'cut-1-w1' LIMIT 1"))
        probe.process.terminate()
        self.assertIn("SCALING DOWN FAILED", probe.ends_with(3))
        self.assertEqual((self.aws.read("nodes"), self.cluster.objects(NAMESPACE, "jobs")), ("1", []))
        (self.aws.folder / "broken").unlink()
        self.aws.script("stop").ends_with(0)
        self.assert_nothing_is_left()
