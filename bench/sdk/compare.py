"""Runs sinkd and Snowflake's SDK by turns against one local server, and compares what they cost.

Exits with 1 if sinkd misses a target. Run it through scripts/bench-sdk.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import zstandard  # type: ignore[import-not-found, unused-ignore]
from server import DATABASE, SCHEMA, Server

# 6 MB, well beyond the window of either compressor, so that going round gains nothing.
POOL_ROWS = 20_000
GRACE_SECONDS = 90
SINKD, SINKD_SAMPLE = "sinkd, making its rows", "sinkd, `--sample`"
PUBLIC, PRE_ENCODED = "SDK, public API", "SDK, pre-encoded"


@dataclass
class Result:
    rows_per_cpu_second: float
    peak_mib: float
    wire_bytes_per_row: float


def fail(problem: str) -> SystemExit:
    return SystemExit(f"bench-sdk: {problem}")


def watch(command: list[str], seconds: int) -> tuple[dict[str, Any], float, float]:
    """Returns a process's last line of JSON, its CPU seconds, and its peak memory in MiB."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=out, stderr=log)
        deadline, peak_kib = time.monotonic() + seconds + GRACE_SECONDS, 0
        try:
            while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
                # The peak that wait4 reports can be this process's own, inherited at the fork.
                found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                peak_kib = int(found[1]) if found else peak_kib
                if time.monotonic() > deadline:
                    raise fail(f"{command[0]} did not finish")
                time.sleep(0.02)
            process.returncode = os.waitstatus_to_exitcode(ended[1])
        finally:
            process.kill()
        out.seek(0)
        log.seek(0)
        if process.returncode != 0:
            raise fail(f"{command[0]} exited with {process.returncode}:\n{log.read()}")
        last = [line for line in out if line.startswith("{")][-1]
        return json.loads(last), ended[2].ru_utime + ended[2].ru_stime, peak_kib / 1024


class Bench:
    def __init__(self, sinkd: str, folder: Path, ids: list[str]) -> None:
        self.sinkd, self.ids = sinkd, ids
        self.server, self.config, self.pool = Server(folder), folder / "sink.toml", folder / "rows.ndjson"
        self.key, certificate = self.server.key, self.server.certificate
        os.environ["SSL_CERT_FILE"] = str(certificate)
        self.config.write_text(
            f"[snowflake]\naccount = 'bench-bench'\nuser = 'BENCH'\nurl = '{self.server.url}'\n"
            f"database = '{DATABASE}'\nschema = '{SCHEMA}'\n"
            f"private_key_file = '{self.key.name}'\nca_file = '{certificate.name}'\n"
        )
        self.fill_pool()

    def loadgen(self, seconds: int, options: list[str]) -> list[str]:
        command = [self.sinkd, "loadgen", "--config", str(self.config), "--to", "snowflake"]
        return [*command, "--duration-seconds", str(seconds), *options]

    def fill_pool(self) -> None:
        """Takes the rows from sinkd's own requests, so that all send the same."""
        lines: list[bytes] = []
        worker = 0
        while len(lines) < POOL_ROWS:
            watch(self.loadgen(1, [*self.ids, "--workers", str(worker + 1), "--worker-id", str(worker)]), 1)
            lines += zstandard.decompress(self.server.take_received().first_body).splitlines(keepends=True)
            worker += 1
        self.pool.write_bytes(b"".join(lines[:POOL_ROWS]))

    def run_sinkd(self, seconds: int, options: list[str]) -> Result:
        summary, cpu_seconds, peak_mib = watch(self.loadgen(seconds, options), seconds)
        rows, received = summary["rows"], self.server.take_received()
        if summary["errors"] or received.raw_bytes != summary["bytes"] + rows:
            raise fail(f"the server got {received.raw_bytes} bytes, which is not what sinkd reports: {summary}")
        return Result(rows / cpu_seconds, peak_mib, received.wire_bytes / rows)

    def run_sdk(self, seconds: int, options: list[str]) -> Result:
        worker = [sys.executable, str(Path(__file__).with_name("sdk_worker.py"))]
        report, _, peak_mib = watch(
            [*worker, self.server.url, str(self.key), str(self.pool), str(seconds), *options], seconds
        )
        rows, received = report["rows"], self.server.take_received()
        if received.unknown_requests or not received.wire_bytes:
            raise fail("the SDK sent nothing, or made calls that the server does not know")
        return Result(rows / report["cpu_seconds"], peak_mib, received.wire_bytes / rows)


def spread(figures: list[float], decimals: int) -> str:
    median, least, most = (f"{it:.{decimals}f}" for it in (statistics.median(figures), min(figures), max(figures)))
    return f"{median} ({least} to {most})"


def report(results: dict[str, list[Result]]) -> bool:
    """Prints the figures, and returns whether every target is met."""
    print("| Against a local server | Million rows per CPU-second | Peak memory, MiB | Bytes sent per row |")
    print("|---|---|---|---|")
    speed, memory = {}, {}
    for name, runs in results.items():
        speeds, peaks = [run.rows_per_cpu_second / 1e6 for run in runs], [run.peak_mib for run in runs]
        speed[name], memory[name] = statistics.median(speeds), statistics.median(peaks)
        wire = statistics.median(run.wire_bytes_per_row for run in runs)
        print(f"| {name} | {spread(speeds, 2)} | {spread(peaks, 0)} | {wire:.0f} |")

    # The worse of sinkd's two ways, and for memory the better of the SDK's.
    slower = min(speed[SINKD], speed[SINKD_SAMPLE])
    over_public, over_pre_encoded = slower / speed[PUBLIC], slower / speed[PRE_ENCODED]
    share = max(memory[SINKD], memory[SINKD_SAMPLE]) / min(memory[PUBLIC], memory[PRE_ENCODED])
    targets = [
        (over_public >= 2, f"{over_public:.2f} x the public API's rows per CPU-second; the target is 2"),
        (over_pre_encoded > 1, f"{over_pre_encoded:.2f} x the pre-encoded path's; the target is over 1"),
        (share <= 0.25, f"{share:.0%} of the SDK's memory; the target is at most 25%"),
    ]
    print()
    for is_met, text in targets:
        print(f"{'met' if is_met else 'MISSED':6}  {text}")
    return all(is_met for is_met, _ in targets)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench-sdk", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="runs of each contestant (default: 3)")
    parser.add_argument("--seconds", type=int, default=4, help="of sending in each run (default: 4)")
    parser.add_argument("--random-ids", action="store_true", help="ids that compress as badly as real ones")
    args = parser.parse_args()
    if min(args.rounds, args.seconds) < 1:
        parser.error("--rounds and --seconds must be at least 1")

    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(os.environ["SINKD_BIN"], Path(folder), ["--random-ids"] if args.random_ids else [])
        contestants: dict[str, Callable[[], Result]] = {
            SINKD: lambda: bench.run_sinkd(args.seconds, bench.ids),
            PUBLIC: lambda: bench.run_sdk(args.seconds, []),
            SINKD_SAMPLE: lambda: bench.run_sinkd(args.seconds, ["--sample", str(bench.pool)]),
            PRE_ENCODED: lambda: bench.run_sdk(args.seconds, ["--pre-encoded"]),
        }
        results: dict[str, list[Result]] = {name: [] for name in (SINKD, SINKD_SAMPLE, PUBLIC, PRE_ENCODED)}
        for number in range(1, args.rounds + 1):
            for name, run in contestants.items():
                print(f"round {number} of {args.rounds}: {name}", file=sys.stderr)
                results[name].append(run())
    return 0 if report(results) else 1


if __name__ == "__main__":
    sys.exit(main())
