"""`docker compose up`, as plain processes, with Prometheus scraping it."""

import json
import re
import unittest
import urllib.parse
from typing import Any

from compose import Stack
from processes import ROOT, SINKD, get, run

DASHBOARD = json.loads((ROOT / "config/grafana/lag.json").read_text())
RULES = (ROOT / "config/prometheus/alerts.yml").read_text()
# What Grafana would fill in.
VARIABLES = {"$namespace": ".*", "$job": "sinkd", "$topic": ".*", "$__rate_interval": "20s", "$__range": "30m"}


class RunningStack(unittest.TestCase):
    stack: Stack

    @classmethod
    def setUpClass(cls) -> None:
        cls.stack = stack = Stack()
        cls.addClassCleanup(stack.close)
        for service in ("prometheus", "sinkd", "loadgen"):
            stack.up(service)
        delivering = 'sum(rate(sinkd_records_total{outcome="delivered"}[20s])) > 0'
        stack.wait_for("Prometheus to see deliveries", lambda: cls.query(delivering))

    @classmethod
    def api(cls, call: str, **parameters: str) -> Any:
        url = f"http://{cls.stack.address('prometheus')}/api/v1/{call}?{urllib.parse.urlencode(parameters)}"
        status, reply = get(url)
        assert status == 200, f"{parameters}: {reply}"
        return json.loads(reply)["data"]

    @classmethod
    def query(cls, expression: str) -> list[dict[str, str]]:
        """The labels of each series that has a number."""
        for name, value in VARIABLES.items():
            expression = expression.replace(name, value)
        found = cls.api("query", query=expression)["result"]
        return [series["metric"] for series in found if series["value"][1] != "NaN"]

    def assert_have_data(self, expressions: list[str]) -> None:
        def empty() -> list[str]:
            return [expression for expression in expressions if not self.query(expression)]

        self.assertTrue(expressions)
        try:
            self.stack.wait_for("data", lambda: not empty(), seconds=40)
        except TimeoutError:
            self.fail("no data for:\n" + "\n".join(empty()))

    def sql(self, statement: str) -> list[list[Any]]:
        status, reply = get(f"http://{self.stack.address('emulator')}/_emulator/sql", statement)
        self.assertEqual(status, 200, reply)
        return list(json.loads(reply)["rows"])

    def test_sales_of_every_partition_reach_the_table(self) -> None:
        partitions = "SELECT DISTINCT RECORD_METADATA:partition::int FROM RESORT_SALES ORDER BY 1"
        self.stack.wait_for("six partitions", lambda: self.sql(partitions) == [[n] for n in range(6)])

    def test_every_dashboard_query_has_data_and_the_labels_of_its_legend(self) -> None:
        targets = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
        self.assert_have_data([target["expr"] for target in targets])
        for target in targets:
            wanted = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
            for labels in self.query(target["expr"]):
                self.assertLessEqual(wanted, set(labels), target["expr"])

    def test_the_dashboard_menus_offer_this_pipeline(self) -> None:
        offered = {}
        for variable in DASHBOARD["templating"]["list"]:
            if variable["type"] == "query":
                [(selector, label)] = re.findall(r"^label_values\((.*), (\w+)\)$", variable["query"])
                offered[variable["name"]] = {series.get(label) for series in self.query(selector)}
        self.assertEqual(offered, {"namespace": {None}, "job": {"sinkd"}, "topic": {"resort_sales"}})

    def test_every_series_that_the_rules_read_exists(self) -> None:
        # promtool's tests make their own series, so only this would notice a renamed one.
        self.assert_have_data(sorted(set(re.findall(r"[\w:]+{job=[^}]*}", RULES))))

    def test_the_rules_load_and_a_healthy_run_fires_none(self) -> None:
        self.assert_have_data(["partition:sinkd_overdue_seconds:max"])
        [group] = self.api("rules")["groups"]
        loaded = [(rule["name"], rule["health"]) for rule in group["rules"]]
        self.assertEqual(loaded, [(name, "ok") for name in re.findall(r"- (?:alert|record): (\S+)", RULES)])
        self.assertEqual(self.query('ALERTS{alertstate="firing"}'), [])

    def test_the_published_broker_and_status_answer(self) -> None:
        settings = self.stack.arguments("sinkd")
        report = run([SINKD, "check", *settings], {"SINKD_KAFKA__BROKERS": self.stack.address("kafka")})
        self.assertIn("6 partitions", report)
        self.assertIn("resort_sales", run([SINKD, "status", "--json", "--url", self.stack.address("sinkd")]))

    def test_the_example_env_switches_to_another_account(self) -> None:
        # A second emulator stands for the account, and this stack's broker for the one that stays.
        account = Stack()
        self.addCleanup(account.close)
        account.up("emulator")
        pem = (account.folder / "volumes/emulator/rsa_key.p8").read_text()
        key = "".join(line for line in pem.splitlines() if not line.startswith("-----"))
        switched = Stack((ROOT / ".env.example").read_text().replace("PRIVATE_KEY=\n", f"PRIVATE_KEY={key}\n"))
        self.addCleanup(switched.close)
        del switched.services["sinkd"]["depends_on"]
        elsewhere = {
            "SINKD_SNOWFLAKE__URL": f"http://{account.address('emulator')}",
            "SINKD_KAFKA__BROKERS": self.stack.address("kafka"),
        }
        switched.up("sinkd", environment=elsewhere)

        count = (f"http://{account.address('emulator')}/_emulator/sql", "SELECT 'landed' FROM RESORT_SALES LIMIT 1")
        switched.wait_for("rows in the other account", lambda: '[["landed"]]' in get(*count)[1])
        self.assertIn("MYORG-MYACCOUNT.SINKD", switched.log("sinkd"))
        self.assertNotIn("environment", switched.services["loadgen"])
        grace_seconds = int(switched.services["sinkd"]["stop_grace_period"].removesuffix("s"))
        self.assertEqual(switched.stop("sinkd", grace_seconds), 0)
