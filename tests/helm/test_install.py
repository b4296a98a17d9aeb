"""The chart in a cluster that enforces Pod Security's `restricted`."""

import json
import re
import tomllib
import unittest
from typing import Any

from chart import CHART, MONITORED, helm
from cluster import Cluster, shared_cluster
from processes import ROOT, SINKD, Processes, free_port, get, run

JOB = "sinkd-sales"


class Install(unittest.TestCase):
    cluster: Cluster

    @classmethod
    def setUpClass(cls) -> None:
        cls.cluster = shared_cluster()

    def setUp(self) -> None:
        self.namespace = self._testMethodName.replace("_", "-")[5:45].strip("-")
        self.cluster.restricted_namespace(self.namespace)

    def install(self, values: object = None) -> str:
        arguments = ["upgrade", "--install", "sales", CHART, "--namespace", self.namespace]
        return helm(*arguments, values=values, kubeconfig=self.cluster.kubeconfig)

    def one(self, plural: str, name: str = JOB) -> Any:
        [found] = [item for item in self.cluster.objects(self.namespace, plural) if item["metadata"]["name"] == name]
        return found

    def pods(self, count: int) -> list[Any]:
        self.cluster.wait_for(f"{count} pods", lambda: len(self.cluster.objects(self.namespace, "pods")) == count)
        return self.cluster.objects(self.namespace, "pods")

    def promtool(self, rules: object, series: dict[str, str], expected: dict[str, dict[str, int]]) -> None:
        """Checks each expression's samples, ten minutes into the series."""
        checks = [
            {"expr": query, "eval_time": "10m", "exp_samples": [{"labels": k, "value": v} for k, v in samples.items()]}
            for query, samples in expected.items()
        ]
        inputs = [{"series": name, "values": values} for name, values in series.items()]
        case = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}
        (self.cluster.folder / "rules.json").write_text(json.dumps(rules))
        (self.cluster.folder / "case.json").write_text(json.dumps({"rule_files": ["rules.json"], "tests": [case]}))
        self.assertIn("SUCCESS", run(["promtool", "test", "rules", self.cluster.folder / "case.json"]))

    def test_pods_are_admitted_where_a_plain_one_is_not(self) -> None:
        self.install({"podLabels": {"team": "1"}, "tolerations": [{"operator": "Exists"}]})
        pod, _ = self.pods(2)
        self.assertEqual(pod["metadata"]["labels"]["team"], "1")
        self.assertIn({"operator": "Exists"}, pod["spec"]["tolerations"])
        self.assertLessEqual(self.one("services")["spec"]["selector"].items(), pod["metadata"]["labels"].items())
        self.cluster.wait_for("the budget", lambda: self.one("poddisruptionbudgets")["status"]["expectedPods"] == 2)

        plain = {"serviceAccountName": JOB, "containers": [{"name": "a", "image": "a"}]}
        with self.assertRaisesRegex(AssertionError, "violates PodSecurity"):
            self.cluster.call(f"api/v1/namespaces/{self.namespace}/pods", {"metadata": {"name": "a"}, "spec": plain})

    def test_only_a_change_of_config_restarts_the_pods(self) -> None:
        templates = []
        for values in ({}, {"replicas": 3}, {"config": {"buffer": {"flush_time": "5m"}}}):
            self.install(values)
            templates.append(self.one("deployments")["spec"]["template"])
        self.assertEqual(templates[0], templates[1])
        self.assertNotEqual(templates[0], templates[2])

    def test_static_members_have_stable_names(self) -> None:
        self.install()
        self.assertNotIn("group.instance.id", self.one("configmaps")["data"]["sink.toml"])
        self.install({"staticMembership": True})
        names = [f"{JOB}-0", f"{JOB}-1"]
        self.cluster.wait_for(
            "only the StatefulSet's pods",
            lambda: [pod["metadata"]["name"] for pod in self.cluster.objects(self.namespace, "pods")] == names,
        )
        client = tomllib.loads(self.one("configmaps")["data"]["sink.toml"])["kafka"]["client"]
        self.assertIn("${env:POD_NAME}", client["group.instance.id"])

    def test_an_assignor_of_another_protocol_needs_a_full_stop(self) -> None:
        self.install()
        self.install({"config": {"kafka": {"assignor": "sticky"}}})
        eager = {"config": {"kafka": {"assignor": "range"}}}
        with self.assertRaisesRegex(AssertionError, "can't share a group"):
            self.install(eager)
        self.install({"replicas": 0})
        self.install(eager)
        self.assertIn('assignor = "range"', self.one("configmaps")["data"]["sink.toml"])

    def test_sinkd_runs_on_what_the_pod_would_mount(self) -> None:
        config = {"kafka": {"client": {"fetch.max.bytes": 52428800}}, "buffer": {"count": 10000000}}
        self.install({"staticMembership": True, "config": config})
        pod = self.pods(2)[0]
        [container] = pod["spec"]["containers"]
        node = Processes()
        self.addCleanup(node.close)
        snowflake, listen = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
        node.start("emulator", [SINKD, "emulator", "--listen", snowflake, "--data", "emulator"])
        node.wait_for("the emulator", lambda: get(f"http://{snowflake}/_emulator/stats")[0] == 200)

        # What a kubelet would do, with the node's folder for the container's root.
        key = (node.folder / "emulator/rsa_key.p8").read_text()
        secrets = {"snowflake": {"rsa_key.p8": key}, "kafka": {"password": "made-up"}}
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        for mount in container["volumeMounts"]:
            volume, folder = volumes[mount["name"]], node.folder / mount["mountPath"].lstrip("/")
            if "secret" in volume:
                self.assertEqual(volume["secret"]["defaultMode"], 0o440)
                files = secrets[volume["secret"]["secretName"]]
            else:
                files = self.one("configmaps", volume["configMap"]["name"])["data"]
            folder.mkdir(parents=True)
            for name, text in files.items():
                (folder / name).write_text(text.replace("/secrets/", f"{node.folder}/secrets/"))
        environment = {
            variable["name"]: variable.get("value")
            or pod["metadata"][variable["valueFrom"]["fieldRef"]["fieldPath"].removeprefix("metadata.")]
            for variable in container["env"]
        }
        environment |= {
            "SINKD_KAFKA__BROKERS": f"127.0.0.1:{free_port()}",
            "SINKD_SNOWFLAKE__URL": f"http://{snowflake}",
            "SINKD_HTTP__LISTEN": listen,
        }
        node.start("sinkd", [SINKD, *(word.lstrip("/") for word in container["args"])], environment)

        def probe(name: str) -> int:
            return get(f"http://{listen}{container[name]['httpGet']['path']}")[0]

        node.wait_for("a login", lambda: json.loads(get(f"http://{snowflake}/_emulator/stats")[1])["tokens_issued"])
        node.wait_for("liveness", lambda: probe("livenessProbe") == 200)
        # There is no broker, which must keep the pod from being ready and must not get it killed.
        self.assertEqual(probe("readinessProbe"), 503)
        [budget] = re.findall(r"^sinkd_memory_budget_bytes (\S+)", get(f"http://{listen}/metrics")[1], re.MULTILINE)
        self.assertEqual((container["resources"]["limits"]["memory"], float(budget)), ("1Gi", 768 * 2**20))
        self.assertEqual(node.stop("sinkd", pod["spec"]["terminationGracePeriodSeconds"]), 0)

    def test_monitoring_sees_this_release_alone(self) -> None:
        rule_settings = {"enabled": True, "disabled": ["SinkdIdleTasks"], "runbookUrl": "https://example.com/r"}
        self.assertNotIn("WARNING", self.install({**MONITORED, "prometheusRule": rule_settings}))
        service, monitor = self.one("services"), self.one("servicemonitors")
        self.assertEqual(monitor["metadata"]["labels"]["release"], "prometheus")
        self.assertLessEqual(monitor["spec"]["selector"]["matchLabels"].items(), service["metadata"]["labels"].items())
        self.assertEqual(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][0]["name"])

        rules = self.one("prometheusrules")["spec"]
        links = {rule["alert"]: rule["annotations"]["runbook_url"] for rule in rules["groups"][0]["rules"] if "alert" in rule}
        shipped = set(re.findall(r"- alert: (\w+)", (ROOT / "config/prometheus/alerts.yml").read_text()))
        self.assertEqual(links, {name: f"https://example.com/r#{name.lower()}" for name in shipped - {"SinkdIdleTasks"}})
        ours = f'namespace="{self.namespace}", job="{JOB}"'
        for rule in rules["groups"][0]["rules"]:
            selectors = re.findall(r"(?:(?:sinkd|process)_[\w:]+|\bup\b)({[^}]*})?", rule["expr"])
            self.assertTrue(selectors and all(ours in selector for selector in selectors), rule)
        series = {f"sinkd_partitions_held{{{labels}}}": "1x10" for labels in (ours, f'namespace="b", job="{JOB}"')}
        firing = {f'{{alertname="SinkdPartitionsHeld", {ours}}}': 1}
        self.promtool(rules, series | {f"up{{{ours}}}": "1x10"}, {"count by (alertname, namespace, job) (ALERTS)": firing})

        [text] = self.one("configmaps", f"{JOB}-dashboard")["data"].values()
        dashboard, original = json.loads(text), json.loads((ROOT / "config/grafana/lag.json").read_text())
        self.assertEqual(dashboard["panels"], original["panels"])
        self.assertNotEqual(dashboard["uid"], original["uid"])
        chosen = {variable["name"]: variable.get("current", {}).get("value") for variable in dashboard["templating"]["list"]}
        self.assertEqual((chosen["namespace"], chosen["job"]), (self.namespace, JOB))

    def test_scaling_counts_only_lag_that_more_pods_would_cure(self) -> None:
        scaling = {"enabled": True, "prometheusUrl": "http://prometheus:9090", "maxReplicas": 4}
        scaling |= {"unreadRecordsPerPod": 20000000, "bearerAuthentication": "prometheus"}
        notes = self.install({"staticMembership": True, "autoscaling": scaling})
        self.assertIn("WARNING: serviceMonitor.enabled is false", notes)
        # `replicas`, which is 2, is left to the scaler.
        self.assertEqual(self.one("statefulsets")["spec"]["replicas"], 1)
        scaler = self.one("scaledobjects")["spec"]
        self.assertEqual(scaler["scaleTargetRef"], {"kind": "StatefulSet", "name": JOB})
        [trigger] = scaler["triggers"]
        self.assertEqual(trigger["metadata"]["threshold"], "20000000")
        self.assertEqual((trigger["metadata"]["authModes"], trigger["authenticationRef"]["name"]), ("bearer", "prometheus"))

        # No data keeps the number of pods.
        for last, expected in [("channel_limit", {"{}": 703}), ("destination_down", {}), ("throttled", {})]:
            series = {}
            for pod, cause, unread in [("a", "cpu", 700), ("b", "none", 3), ("c", "held", 50), ("d", last, 9)]:
                labels = f'namespace="{self.namespace}", job="{JOB}", instance="{pod}"'
                series[f'sinkd_lag_records{{{labels}, stage="unread"}}'] = f"{unread}x10"
                series[f'sinkd_lag_records{{{labels}, stage="buffered"}}'] = "10000x10"
                for known in ("cpu", "none", "held", "channel_limit", "destination_down", "throttled"):
                    series[f'sinkd_diagnosis{{{labels}, cause="{known}"}}'] = f"{int(known == cause)}x10"
            self.promtool({"groups": []}, series, {trigger["metadata"]["query"]: expected})
