"""What the chart derives from values, and which it refuses."""

import re
import textwrap
import tomllib
import unittest
from typing import Any

from chart import CHART, LAKE_EXAMPLE, MONITORED, WORKER_EXAMPLE, helm
from processes import ROOT


def render(values: object, *options: str) -> str:
    return helm("template", "sales", CHART, *options, values=values)


def sink_toml(values: object, *options: str) -> dict[str, Any]:
    manifest = render(values, "--show-only", "templates/configmap.yaml", *options)
    return tomllib.loads(textwrap.dedent(manifest.split("sink.toml: |\n")[1]))


def limit(memory: object) -> dict[str, object]:
    return {"resources": {"limits": {"memory": memory}}}


def kafka(**settings: object) -> dict[str, object]:
    return {"config": {"kafka": settings}}


def render_worker(values: object) -> str:
    return helm("template", "main", CHART, values=values, base=WORKER_EXAMPLE)


def orders(**settings: object) -> dict[str, object]:
    return {"worker": {"pipelines": {"orders": settings}}}


class Values(unittest.TestCase):
    def test_lint_passes_with_everything_on(self) -> None:
        self.assertIn("0 chart(s) failed", helm("lint", "--strict", CHART, values=MONITORED))
        self.assertIn("0 chart(s) failed", helm("lint", "--strict", CHART, values=MONITORED, base=WORKER_EXAMPLE))

    def test_the_default_tag_is_the_version_of_sinkd(self) -> None:
        version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
        self.assertIn(f'"registry:5000/sinkd:{version}"', render({"image": {"repository": "registry:5000/sinkd"}}))

    def test_text_stays_as_it_was_written(self) -> None:
        texts = ['"My Table"', r"shop\.(.*)", "A_$1", "a\n[http]\nb = 1", "'''", "{{ .Values }}", "<&>", "0123", "1e3"]
        texts += ["yes", "null", "", " é雪🎿\t", "\x00\x1b\x7f\x85\u2028", "%s %d", "# not a comment"]
        routes = [{"table": text, "topics": [text, "b"]} for text in texts]
        client = {'an "odd" key': "x", "client.id": "y"}
        config = sink_toml({"config": {"route": routes, "kafka": {"client": client}}})
        self.assertEqual(config["route"], routes)
        self.assertLessEqual(client.items(), config["kafka"]["client"].items())

    def test_numbers_and_flags_keep_their_types(self) -> None:
        table = {"large": 52428800, "huge": 2**53 - 1, "zero": 0, "negative": -1, "fraction": 0.25, "off": False}
        config = sink_toml(kafka(client={**table, "unset": None}), "--set", "config.buffer.count=10000000")
        for key, value in table.items():
            self.assertEqual(repr(config["kafka"]["client"][key]), repr(value))
        self.assertNotIn("unset", config["kafka"]["client"])
        self.assertEqual(repr(config["buffer"]["count"]), "10000000")

    def test_the_memory_budget_follows_the_limit(self) -> None:
        for memory, budget in [("96Mi", 72), ("1.5Gi", 1152), ("2G", 1430), ("500M", 357), (1073741824, 768)]:
            with self.subTest(memory):
                self.assertEqual(sink_toml(limit(memory))["buffer"]["memory"], f"{budget}MiB")

    def test_a_budget_that_fits_is_kept(self) -> None:
        for budget in ("800 MiB", 268435456):
            config = sink_toml({**limit("1000Mi"), "config": {"buffer": {"memory": budget}}})
            self.assertEqual(config["buffer"]["memory"], str(budget))

    def test_the_grace_period_follows_the_drain(self) -> None:
        cases: list[tuple[object, int]] = [({}, 20), ({"terminationGracePeriodSeconds": 16}, 16)]
        drains = {"500ms": 11, "45s": 55, "1m 30s": 100, "2 Minutes": 130, "1.5m": 100, "1h": 3610}
        cases += [(kafka(drain_timeout=drain), grace) for drain, grace in drains.items()]
        for values, grace in cases:
            with self.subTest(values):
                self.assertIn(f"terminationGracePeriodSeconds: {grace}\n", render(values))

    def test_long_release_names_stay_apart(self) -> None:
        names = [re.findall(r"^  name: (.*)", helm("template", "a" * 52 + end, CHART), re.MULTILINE)[0] for end in "xy"]
        self.assertNotEqual(*names)
        self.assertEqual(len(names[0]), 52)

    def test_mistakes_are_refused_by_name(self) -> None:
        scaled = {"enabled": True, "prometheusUrl": "http://prometheus:9090"}
        mistakes: list[tuple[object, str]] = [
            ({"replica": 2}, "replica"),
            ({"image": {"repository": ""}}, "repository"),
            ({"image": {"tag": 1.10}}, "tag"),
            ({"image": {"repository": "registry:5000/sinkd:0.1.0"}}, "move it to image.tag"),
            ({"image": {"repository": "sinkd@sha256:00"}}, "move it to image.tag"),
            (kafka(Drain_Timeout="2m"), "lower case, as drain_timeout"),
            ({"config": {"buffer": {"Memory": "64MiB"}}}, "lower case, as memory"),
            ({"config": {"route": [{"Table": "T"}]}}, "lower case, as table"),
            ({"env": [{"name": "N", "value": 4}]}, "value"),
            ({"config": {"name": ""}}, "name"),
            ({"config": {"http": {"listen": "127.0.0.1:8083"}}}, "listen"),
            (limit(None), "memory"),
            (limit("64Mi"), "at least 96Mi"),
            (limit("512m"), "written like 512Mi"),
            ({**limit("1000Mi"), "config": {"buffer": {"memory": "801MiB"}}}, "within 80%"),
            ({"config": {"buffer": {"memory": "lots"}}}, "must be a size"),
            ({"terminationGracePeriodSeconds": 15}, "over the 15 seconds"),
            (kafka(drain_timeout="10"), "drain_timeout"),
            (kafka(client={"n": 2**53 + 1}), "put it in quotes"),
            (kafka(client={"group.instance.id": "a"}), "set staticMembership"),
            (kafka(client={"group": {"instance": {"id": "a"}}}), "set staticMembership"),
            ({"env": [{"name": "SINKD_BUFFER__MEMORY", "value": "9GiB"}]}, "set config.buffer.memory"),
            ({"autoscaling": scaled}, "set autoscaling.maxReplicas"),
            ({"autoscaling": {**scaled, "minReplicas": 3, "maxReplicas": 2}}, "is below"),
            ({"autoscaling": {"enabled": True, "maxReplicas": 2}}, "set autoscaling.prometheusUrl"),
            ({"prometheusRule": {"enabled": True, "disabled": ["SinkdIdle"]}}, "no alert SinkdIdle"),
        ]
        for values, advice in mistakes:
            with self.subTest(values), self.assertRaisesRegex(AssertionError, f"(?s)Error: .*{advice}"):
                render(values)

    def test_azures_workload_identity_labels_the_pods_and_its_keys_are_secrets(self) -> None:
        label, identity = 'azure.workload.identity/use: "true"', {"azure.workload.identity/client-id": "a"}
        self.assertNotIn(label, helm("template", "sales", CHART, base=LAKE_EXAMPLE))
        self.assertIn(label, helm("template", "sales", CHART, values={"serviceAccount": {"annotations": identity}}, base=LAKE_EXAMPLE))
        for key in ("account_key", "sas_token"):
            with self.assertRaisesRegex(Exception, key):
                helm("template", "sales", CHART, values={"config": {"lake": {key: "hunter2"}}}, base=LAKE_EXAMPLE)

    def test_a_lake_needs_no_snowflake_but_the_benchmark_does(self) -> None:
        manifest = helm("template", "sales", CHART, values=MONITORED, base=LAKE_EXAMPLE)
        self.assertIn('url = "s3://bucket/raw"', manifest)
        self.assertNotIn("[snowflake]", manifest)
        for values, advice in [
            ({"monitor": {"enabled": True}}, "need config.snowflake"),
            ({"config": {"lake": {"url": "file:///data"}}}, "extraVolumeMounts"),
        ]:
            with self.subTest(values), self.assertRaisesRegex(AssertionError, advice):
                helm("template", "sales", CHART, values=values, base=LAKE_EXAMPLE)

    def test_a_url_may_refer_to_its_password(self) -> None:
        for url in ("https://u:${file:/secrets/a/b}@host:8081", "https://host:8081/a@b"):
            self.assertEqual(sink_toml({"config": {"registry": {"url": url}}})["registry"]["url"], url)

    def test_a_secret_in_the_config_is_refused_without_being_shown(self) -> None:
        keys = ("private_key", "private_key_passphrase", "token")
        hashing = {"transform": [{"type": "Hash$Value", "key": "hunter2"}]}
        configs: list[object] = [{"snowflake": {key: "hunter2"}} for key in keys]
        configs += [{"snowflake": {"oauth": {"refresh_token": "hunter2"}}}, {"registry": {"token": "hunter2"}}]
        settings = [{"config": config} for config in (*configs, {"defaults": hashing}, {"route": [hashing]})]
        properties = ("sasl.password", "SASL.Password", "sasl.jaas.config", "sasl.oauthbearer.config")
        urls = [{"config": {"lake": {"endpoint": "u:hunter2@host"}}}]
        urls += [{"config": {"registry": {"url": "https://u:hunter2@host"}}}]
        for values in [*settings, *urls, *(kafka(client={key: "hunter2"}) for key in properties)]:
            with self.assertRaisesRegex(AssertionError, "readable in a ConfigMap") as refusal:
                render(values)
            self.assertNotIn("hunter2", str(refusal.exception))


class WorkerValues(unittest.TestCase):
    def test_mistakes_are_refused_by_name(self) -> None:
        certificate = {"config": {"http": {"cert_file": "/secrets/a/b"}}}
        plain, grouped = {"tls": {"secret": ""}}, {"kafka": {"group": "g"}}
        mistakes: list[tuple[object, str]] = [
            ({"worker": {"enabled": False}}, "set worker.enabled"),
            ({"worker": {"pipelines": {"a/b": {}}}}, "a/b"),
            ({"worker": {"pipelines": {"a": grouped, "b": grouped}}}, "same consumer group"),
            (orders(name="clicks"), "same name"),
            (kafka(group="g"), "a group of its own"),
            ({"config": {"worker": {"pipelines": "/mine"}}}, "folder of your own"),
            (orders(buffer={"memory": "1GiB"}), "belong to the process"),
            (orders(kafka={"drain_timeout": "15s"}), "orders can take 20 seconds"),
            (orders(kafka={"client": {"sasl.password": "hunter2"}}), "readable in a ConfigMap"),
            (orders(kafka={"client": {"group.instance.id": "a"}}), "set staticMembership"),
            (orders(lake={"url": "file:///data"}), "orders.lake.url is a folder"),
            ({"config": {"http": {"token": "hunter2"}}}, "readable in a ConfigMap"),
            ({"config": {"http": {"token": "${env:T}"}}}, "keep one"),
            (plain, "unencrypted"),
            (certificate, "tls.secret sets"),
            ({**plain, **certificate, "serviceMonitor": {"enabled": True}}, "set serviceMonitor.tlsConfig"),
            ({"loadgen": {"enabled": True, "runId": "r", "to": "kafka"}}, "a release of its own"),
        ]
        for values, advice in mistakes:
            with self.subTest(values):
                with self.assertRaisesRegex(AssertionError, f"(?s)Error: .*{advice}") as refusal:
                    render_worker(values)
                self.assertNotIn("hunter2", str(refusal.exception))

    def test_a_token_may_go_without_tls_if_that_is_asked_for(self) -> None:
        manifest = render_worker({**MONITORED, "tls": {"secret": ""}, "config": {"http": {"allow_plaintext": True}}})
        self.assertIn("token = ", manifest)
        self.assertNotRegex(manifest, "(?i)scheme: https|tlsConfig")

    def test_a_single_pipeline_may_have_a_token_and_its_own_certificate(self) -> None:
        monitor = {"enabled": True, "tlsConfig": {"serverName": "mine"}}
        http = {"cert_file": "/secrets/a/both.pem"}
        manifest = render({"token": {"secret": "a", "key": "b"}, "config": {"http": http}, "serviceMonitor": monitor})
        self.assertEqual(manifest.count("scheme: HTTPS"), 2)
        self.assertIn("serverName: mine\n", manifest)
        self.assertNotIn("[worker]", manifest)

    def test_only_a_worker_needs_no_destination_and_it_may_have_a_folder_of_its_own(self) -> None:
        base = "{image: {repository: a}, config: {name: a, kafka: {brokers: [a]}}}"
        with self.assertRaisesRegex(AssertionError, "snowflake"):
            helm("template", "main", CHART, base=base)
        self.assertIn("name: sinkd-main-pipelines", helm("template", "main", CHART, values={"worker": {"enabled": True}}, base=base))
        config = {"worker": {"pipelines": "/mine"}}
        mounts = [{"name": "mine", "mountPath": "/mine"}]
        manifest = render({"worker": {"enabled": True}, "config": config, "extraVolumeMounts": mounts})
        self.assertIn('pipelines = "/mine"', manifest)
        self.assertNotIn("-pipelines", manifest)
