"""Sends a file's rows through Snowflake's SDK, over and over, and prints what that cost.

Run it through scripts/bench-sdk, which confines it to a network with only loopback: the SDK probes
cloud metadata addresses. CPU is counted from the first append to the last acknowledgement, so
starting Python and reading the rows are left out.
"""

import argparse
import collections
import itertools
import json
import os
import time
import types
from concurrent.futures import Future
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from server import DATABASE, PIPE, SCHEMA

# The SDK reads these on import, and it bundles cloud storage clients.
os.environ["SS_ENABLE_METRICS"] = "false"
os.environ["SS_CHECK_KUBECTL_MEMORY"] = "false"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["SS_LOG_LEVEL"] = "error"

from snowflake.ingest.streaming import (  # type: ignore[import-not-found, import-untyped, unused-ignore]
    StreamingIngestClient,
    StreamingIngestError,
)

BATCH_ROWS = 1000
UNACKNOWLEDGED_BATCHES = 2000
PATIENCE_SECONDS = 60


def connect(url: str, key: str) -> Any:
    properties = {
        "url": url,
        "host": urlsplit(url).hostname,
        "port": urlsplit(url).port,
        "account": "BENCH-BENCH",
        "user": "BENCH",
        "private_key_file": key,
        "enable_telemetry_reporting": "false",
        # Large flushes become file uploads all the same, and those go to the server under test.
        "ignore_switch_to_file_mode": "true",
        "file_upload_endpoint": url,
    }
    return StreamingIngestClient("bench", DATABASE, SCHEMA, PIPE, properties=properties)


def try_append(channel: Any, rows: list[object]) -> Future[object] | None:
    """None, after a pause, if the SDK's own back-pressure refuses them."""
    try:
        receipt: Future[object] = channel.append_rows_with_wait(rows, None)
    except StreamingIngestError as error:
        if error.http_status_code != 429:
            raise
        time.sleep(0.01)
        return None
    return receipt


def send(channel: Any, batches: list[list[object]], seconds: float) -> int:
    """Returns the number of rows, all of which have been acknowledged."""
    pending: collections.deque[Future[object]] = collections.deque()
    rows, ends, turns = 0, time.monotonic() + seconds, itertools.cycle(batches)
    batch = next(turns)
    while time.monotonic() < ends:
        if not (receipt := try_append(channel, batch)):
            continue
        pending.append(receipt)
        rows += len(batch)
        batch = next(turns)
        if len(pending) > UNACKNOWLEDGED_BATCHES:
            pending.popleft().result(PATIENCE_SECONDS)
    channel.initiate_flush()
    for future in pending:
        future.result(PATIENCE_SECONDS)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("key")
    parser.add_argument("rows", type=Path)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--pre-encoded", action="store_true", help="skip JSON encoding, by a private attribute")
    args = parser.parse_args()

    with args.rows.open("rb") as file:
        texts = list(iter(lambda: b"".join(itertools.islice(file, BATCH_ROWS)), b""))
    batches = [[json.loads(line) for line in text.splitlines()] for text in texts]
    client = connect(args.url, args.key)
    channel = client.get_elastic_channel()
    if args.pre_encoded:
        ready = {id(batch): text for batch, text in zip(batches, texts, strict=True)}
        channel._serializer = types.SimpleNamespace(encode_lines=lambda batch: ready[id(batch)])
    del texts

    began = time.process_time()
    rows = send(channel, batches, args.seconds)
    print(json.dumps({"rows": rows, "cpu_seconds": time.process_time() - began}), flush=True)
    client.close()


if __name__ == "__main__":
    main()
