"""An emulator with the benchmark's tables, and ways to fill them."""

import json
import os
import sqlite3
import subprocess
import tempfile
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

ROOT = Path(__file__).parents[2]
SINKD = str(Path(os.environ["SINKD_BIN"]).resolve())
METRICS = "ELASTIC_K8S_METRICS"
NOON = int(datetime(2026, 1, 15, 12, tzinfo=UTC).timestamp())
# Means something in SQL, in Markdown and in HTML.
MARKUP = "x\\' OR 1=1 -- **b** <img src=x> ![i](y) $a$"


def stamp(second):
    return f"{datetime.fromtimestamp(second, UTC):%Y-%m-%dT%H:%M:%S}"


def sale(second, amount, **changes):
    return {
        "TXID": f"{second:032x}",
        "RESORT": "Alderwind Peak",
        "CATEGORY": "DAY_TICKET",
        "ITEM": "Adult Day Ticket",
        "CUSTOMER_TYPE": "DAY_VISITOR",
        "PAYMENT_METHOD": "CASH",
        "QUANTITY": 1,
        "UNIT_PRICE": amount,
        "AMOUNT": amount,
        "SALE_TIME": stamp(second),
        **changes,
    }


def window(run_id, second, seconds, **figures):
    times = {"WINDOW_START": stamp(second), "WINDOW_END": stamp(second + seconds)}
    return {"RUN_ID": run_id, **times, "INSERTED_AT": stamp(second + seconds), **figures}


class Rig(ExitStack):
    def start(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        command = [SINKD, "emulator", "--listen", "127.0.0.1:0", "--data", self.folder]
        self.emulator = self.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        )
        self.callback(self.emulator.kill)
        self.url = self.emulator.stdout.readline().strip()
        assert self.url, "the emulator did not start"
        self.config = self.folder / "sink.toml"
        self.config.write_text(f"""
            name = "dashboard"
            [snowflake]
            account = "myorg-myaccount"
            url = "{self.url}"
            user = "SINKD"
            role = "INGEST"
            database = "SC_DB"
            schema = "SC_SCHEMA"
            private_key_file = "{self.folder}/rsa_key.p8"
        """)
        return self

    def sinkd(self, command, *options, stdin=""):
        line = [SINKD, command, "--config", self.config, *map(str, options)]
        done = subprocess.run(
            line, input=stdin, capture_output=True, text=True, timeout=120, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def benchmark(self, run_id):
        """A short run by the real commands. Returns the worker's own summary."""
        load = ["--to", "snowflake", "--duration-seconds", 3, "--target-bps", 400_000]
        log = self.sinkd("loadgen", *load, "--interval-seconds", 1, "--run-id", run_id)
        self.sinkd("monitor", "-", "--window-seconds", 1, stdin=log)
        return json.loads(log.splitlines()[-1])

    def insert(self, table, rows):
        """For rows that the commands never write."""
        with closing(sqlite3.connect(self.folder / "emulator.db")) as database, database:
            for row in rows:
                columns, places = ", ".join(row), ", ".join("?" * len(row))
                sql = f'INSERT INTO "SC_DB.SC_SCHEMA.{table}" ({columns}) VALUES ({places})'
                database.execute(sql, list(row.values()))

    def rows(self, table):
        with closing(sqlite3.connect(self.folder / "emulator.db")) as database:
            database.row_factory = sqlite3.Row
            return database.execute(f'SELECT * FROM "SC_DB.SC_SCHEMA.{table}"').fetchall()
