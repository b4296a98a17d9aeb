"""Both pages, served by run-local, in Chromium. Run by scripts/test-dashboard."""

import os
import re
import shutil
import socket
import subprocess
import unittest
from collections import Counter
from contextlib import contextmanager
from decimal import Decimal

from playwright.sync_api import expect, sync_playwright
from regions import REGIONS
from rig import MARKUP, METRICS, NOON, ROOT, SINKD, Rig, sale, window

expect.set_options(timeout=60_000)

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def dashboard(*options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [ROOT / "bench/dashboard/run-local", "--port", str(port), *options]
    environment = {**os.environ, "SINKD_BIN": SINKD, "PYTHONUNBUFFERED": "1"}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=environment, **output) as server:
        try:
            url, said = f"http://127.0.0.1:{port}", ""
            while url not in said:
                line = server.stdout.readline()
                assert line, f"run-local ended after {said!r}"
                said += line
            yield url
        finally:
            server.terminate()
            # The pipe closes only once run-local's children have gone too.
            rest, _ = server.communicate(timeout=60)
    assert "Traceback" not in rest, rest


class Pages(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
        assert chromium, "install chromium, or give its path in CHROMIUM"
        playwright = cls.enterClassContext(sync_playwright())
        cls.browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        cls.addClassCleanup(cls.browser.close)

    def setUp(self):
        self.rig = self.enterContext(Rig()).start()

    def open(self, *options):
        url = self.enterContext(dashboard(*options))
        self.page = self.enterContext(
            self.browser.new_page(viewport={"width": 1400, "height": 1300})
        )
        problems = []
        self.page.on("pageerror", problems.append)
        self.page.on(
            "request", lambda request: request.url.startswith(url) or problems.append(request.url)
        )
        self.addCleanup(self.assertEqual, problems, [])
        self.page.clock.install()
        self.page.goto(url)

    def visit(self, title):
        self.page.get_by_role("link", name=title).click()
        expect(self.page.get_by_role("heading", name=title)).to_be_visible()
        self.says("These figures come from sinkd emulator, not from Snowflake")

    def choose(self, label, text):
        self.page.get_by_role("combobox", name=re.compile(f"{label}$")).fill(text)
        self.page.keyboard.press("Enter")

    def let_refresh(self):
        self.page.clock.fast_forward("10")

    def says(self, text):
        expect(self.page.get_by_test_id("stMain")).to_contain_text(text)

    def tile(self, title, figure, note=None):
        tile = self.page.locator(".tile", has=self.page.get_by_text(title, exact=True))
        expect(tile.locator(".figure")).to_have_text(figure)
        if note:
            expect(tile.locator(".note")).to_have_text(note)

    def test_a_real_run_shows_its_own_figures(self):
        self.rig.sinkd("setup")
        summary = self.rig.benchmark("smoke")
        sold, windows = self.rig.rows("RESORT_SALES"), self.rig.rows(METRICS)
        self.assertGreater(summary["rows"], 1000)
        self.rig.emulator.terminate()
        self.rig.emulator.wait()

        self.open("--data", self.rig.folder)
        self.says("Emulator data")
        self.tile("Rows acknowledged", f"{summary['rows']:,}", "0 errors, 0 retries")
        self.tile("Peak rows a second", f"{max(row['ROWS_PER_SEC'] for row in windows):,.0f}")
        expect(self.page.get_by_label(re.compile("series: Rows")).first).to_be_attached()

        self.visit("Live sales")
        by_region = Counter()
        for row in sold:
            by_region[REGIONS[row["RESORT"]]] += Decimal(str(row["AMOUNT"]))
        self.tile("Sales", f"{summary['rows']:,}")
        # Fifty cents can round either way.
        low, high = (f"{by_region.total() + Decimal(nudge):,.0f}" for nudge in ["-.001", ".001"])
        self.tile("Revenue", re.compile(rf"^\$({low}|{high})$"))
        self.tile("Leading region", by_region.most_common(1)[0][0])
        for region, amount in by_region.items():
            expect(
                self.page.get_by_label(f"Name: {region}; Revenue: ${amount:,.2f}")
            ).to_be_attached()
        cash = sum(row["AMOUNT"] for row in sold if row["PAYMENT_METHOD"] == "CASH")
        self.says(f"Cash {cash / float(by_region.total()):.0%}")
        newest = max(sold, key=lambda row: (row["SALE_TIME"], row["TXID"]))
        cells = [
            newest["SALE_TIME"][11:19],
            newest["RESORT"],
            newest["ITEM"],
            str(newest["QUANTITY"]),
        ]
        expect(self.page.locator("tbody tr").first.locator("td")).to_have_text(
            [*cells, f"${newest['AMOUNT']:,.2f}"]
        )

    def test_from_no_tables_through_odd_rows_to_a_stopped_emulator(self):
        self.open("--url", self.rig.url)
        self.says("The table is missing")
        self.rig.sinkd("setup")
        self.visit("Live sales")
        self.says("No sales to show yet")
        self.visit("Throughput and latency")
        self.says("No runs yet")

        first = {
            "ROWS_PER_SEC": 130e6,
            "AVG_BATCH_ACK_MS": 100,
            "MAX_BATCH_ACK_MS": 1500,
        }
        second = {
            "ROWS_PER_SEC": 100e6,
            "AVG_BATCH_ACK_MS": 500,
            "ERRORS_TOTAL": 7,
        }
        commits = {
            "AVG_COMMIT_LATENCY_MS": 4200,
            "MAX_COMMIT_LATENCY_MS": 9000,
            "COMMIT_LATENCY_ROWS_SAMPLED": 5,
        }
        large = [
            window(
                "large", NOON, 10, **first, ERRORS_TOTAL=5, UNCOMPRESSED_BYTES_PER_SEC=38 * 2**30
            ),
            window("large", NOON + 10, 20, **second, **commits, RETRYABLE_ERRORS_TOTAL=2),
        ]
        self.rig.insert(METRICS, [*large, window(MARKUP, NOON + 100, 10)])
        self.rig.insert(
            "RESORT_SALES", [sale(NOON, 12.5, RESORT=MARKUP, ITEM=MARKUP, CATEGORY=MARKUP)]
        )

        self.let_refresh()
        self.tile("Mean commit latency", "–", "not sampled")
        self.says("No commit latency was sampled")
        expect(self.page.locator("tbody td").first).to_have_text(MARKUP)
        self.choose("Run", "large")
        self.tile("Peak rows a second", "130.00M", "mean 110.00M")
        self.tile("Peak throughput", "38.00 GiB/s")
        self.tile("Rows acknowledged", "3.30B", "7 errors, 2 retries")
        # Weighted by rows: (1.3 x 100 + 2 x 500) / 3.3.
        self.tile("Mean acknowledgement", "342.4 ms", "slowest 1.50 s")
        self.tile("Mean commit latency", "4.20 s", "slowest 9.00 s")
        # A lone sample among nulls is still drawn.
        points = self.page.locator("[aria-roledescription=point]")
        expect(points.and_(self.page.get_by_label("Value: 4,200.0"))).to_be_visible()

        self.visit("Live sales")
        self.tile("Leading region", "Elsewhere", "$12.50")
        expect(self.page.locator("tbody td")).to_have_text(
            ["12:00:00", MARKUP, MARKUP, "1", "$12.50"]
        )
        expect(self.page.get_by_label(f"Name: {MARKUP}; Revenue: $12.50")).to_be_attached()
        expect(self.page.locator("img")).to_have_count(0)
        self.rig.insert("RESORT_SALES", [sale(NOON + 1, 40, RESORT="Duskmere Basin")])
        self.let_refresh()
        self.tile("Revenue", "$52.50", "in 2 s")
        expect(self.page.get_by_label("Name: Andes; Revenue: $40.00")).to_be_visible()
        self.choose("Table", MARKUP)
        self.says("The table is missing")
        expect(self.page.get_by_test_id("stCode")).to_contain_text(MARKUP.upper())

        self.rig.emulator.kill()
        self.rig.emulator.wait()
        self.let_refresh()
        self.says("The emulator is not answering")
