"""The chart's workers and monitor, in a cluster that enforces Pod Security's `restricted`."""

import unittest
from typing import Any

from chart import CHART, EXAMPLE, helm
from cluster import shared_cluster

WITHOUT_KAFKA = "{image: {repository: sinkd}, sink: {enabled: false}, config: {snowflake: {account: a, user: u}}}"
LOADGEN = {"enabled": True, "runId": "r"}


class BenchmarkChart(unittest.TestCase):
    def install(self, namespace: str, values: object, base: str = WITHOUT_KAFKA, release: str = "sales") -> None:
        self.cluster = shared_cluster()
        self.cluster.restricted_namespace(namespace)
        arguments = ["install", release, CHART, "--namespace", namespace]
        helm(*arguments, values=values, kubeconfig=self.cluster.kubeconfig, base=base)

    def pods(self, namespace: str, count: int) -> list[Any]:
        self.cluster.wait_for(f"{count} pods", lambda: len(self.cluster.objects(namespace, "pods")) == count)
        return self.cluster.objects(namespace, "pods")

    def test_the_sinks_selectors_match_neither_workers_nor_monitor(self) -> None:
        loadgen = {**LOADGEN, "to": "kafka", "workers": 3, "targetBps": 40000000000}
        self.install("beside", {"loadgen": loadgen, "monitor": {"enabled": True}}, EXAMPLE, release="a" * 53)
        pods = self.pods("beside", 2 + 3 + 1)
        selectors = [self.cluster.objects("beside", "services")[0]["spec"]["selector"]]
        for plural in ("poddisruptionbudgets", "deployments"):
            selectors += [item["spec"]["selector"]["matchLabels"] for item in self.cluster.objects("beside", plural)]
        matched = [
            [pod["spec"]["containers"][0]["name"] for pod in pods if labels.items() <= pod["metadata"]["labels"].items()]
            for labels in selectors
        ]
        self.assertCountEqual(matched, [["sinkd", "sinkd"]] * 3 + [["monitor"]])

        workers = [pod for pod in pods if pod["metadata"]["labels"].get("app.kubernetes.io/component") == "loadgen"]
        ids = [pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"] for pod in workers]
        self.assertCountEqual(ids, "012")
        self.assertFalse(workers[0]["spec"]["automountServiceAccountToken"])
        expected = "--to=kafka --run-id=r --workers=3 --duration-seconds=60 --target-bps=40000000000"
        self.assertEqual(workers[0]["spec"]["containers"][0]["args"][2:], expected.split())

    def test_the_monitor_may_read_its_namespaces_pods_and_logs_and_nothing_else(self) -> None:
        self.install("watched", {"monitor": {"enabled": True}})
        [pod] = self.pods("watched", 1)

        def rights(account: str, namespace: str) -> set[tuple[str, str, str]]:
            review = {"kind": "SelfSubjectRulesReview", "spec": {"namespace": namespace}}
            token = self.cluster.token_of("watched", account)
            status = self.cluster.call("apis/authorization.k8s.io/v1/selfsubjectrulesreviews", review, token=token)["status"]
            return {
                (group, resource, verb)
                for rule in status["resourceRules"]
                for group in rule["apiGroups"]
                for resource in rule["resources"]
                for verb in rule["verbs"]
            }

        # The workers' account has only what Kubernetes gives to everyone.
        everyone, monitor = rights("sinkd-sales", "watched"), pod["spec"]["serviceAccountName"]
        self.assertEqual([right for right in everyone if not right[1].startswith("selfsubject")], [])
        needed = {("", "pods", "get"), ("", "pods", "list"), ("", "pods", "watch"), ("", "pods/log", "get")}
        self.assertEqual(rights(monitor, "watched") - everyone, needed)
        self.assertEqual(rights(monitor, "default"), everyone)

    def test_mistakes_are_refused_by_name(self) -> None:
        mistakes: list[tuple[object, str]] = [
            ({}, "would run nothing"),
            ({"sink": {"enabled": True}}, "kafka"),
            ({"loadgen": {**LOADGEN, "to": "kafka"}}, "kafka"),
            ({"loadgen": {"enabled": True}}, "set loadgen.runId"),
            ({"loadgen": {**LOADGEN, "workers": 0}}, "workers"),
            ({"loadgen": {**LOADGEN, "targetBps": "fast"}}, "targetBps"),
            ({"monitor": {"enabled": True, "window": 5}}, "window"),
        ]
        for values, advice in mistakes:
            with self.subTest(values), self.assertRaisesRegex(AssertionError, f"(?s)Error: .*{advice}"):
                helm("template", "sales", CHART, values=values, base=WITHOUT_KAFKA)
