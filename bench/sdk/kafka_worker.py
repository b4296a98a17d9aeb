"""Moves a topic through confluent-kafka and Snowflake's SDK, as the rows that sinkd would make.

bench/run confines it to a network with only loopback, as the SDK probes cloud metadata addresses.
Starting Python and connecting the SDK are left out of its CPU.
"""

import collections
import gc
import os
import re
import sys
import time
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import msgspec  # type: ignore[import-not-found, unused-ignore]
from confluent_kafka import Consumer  # type: ignore[import-not-found, unused-ignore]
from sdk_worker import PATIENCE_SECONDS, connect, try_append

BATCH_BYTES = 300_000


def to_rows(messages: list[Any], topic: str, next_offsets: dict[int, int]) -> list[object]:
    decode, now_ms = msgspec.json.Decoder().decode, int(time.time() * 1000)
    rows: list[object] = []
    for message in messages:
        partition, offset = message.partition(), message.offset()
        if offset != next_offsets[partition]:
            raise SystemExit(f"partition {partition} has a gap before {offset}: {message.error()}")
        next_offsets[partition] = offset + 1
        row = decode(message.value())
        row["RECORD_METADATA"] = {
            "topic": topic,
            "partition": partition,
            "offset": offset,
            "CreateTime": message.timestamp()[1],
            "SnowflakeConnectorPushTime": now_ms,
            "key": message.key().decode(),
        }
        rows.append(row)
    return rows


def main() -> None:
    url, key, broker, topic, total, record_bytes = sys.argv[1:]
    channel = (client := connect(url, key)).get_elastic_channel()
    # Rows have no cycles, and looking for them is a large part of Python's cost.
    gc.disable()
    began, left = time.process_time(), int(total)
    settings = {"bootstrap.servers": broker, "group.id": f"sdk-{time.time_ns()}", "auto.offset.reset": "earliest"}
    tuning = {"enable.auto.commit": False, "fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 100}
    # A small queue stays in the processor's cache.
    queue = {"fetch.max.bytes": 2 << 20, "queued.max.messages.kbytes": 8192, "queued.min.messages": 16384}
    consumer = Consumer({**settings, **tuning, **queue})
    consumer.subscribe([topic])
    next_offsets: dict[int, int] = collections.defaultdict(int)
    pending: list[Future[object]] = []
    while left:
        rows = to_rows(consumer.consume(min(left, BATCH_BYTES // int(record_bytes) + 1), 1), topic, next_offsets)
        if not rows:
            continue
        while not (receipt := try_append(channel, rows)):
            pass
        if not pending:
            receipt.add_done_callback(lambda _: os.write(1, b"first row\n"))
        pending.append(receipt)
        left -= len(rows)
    channel.initiate_flush()
    for receipt in pending:
        receipt.result(PATIENCE_SECONDS)
    [peak_kib] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(f"done {time.process_time() - began} {int(peak_kib) / 1024}", flush=True)
    client.close()


if __name__ == "__main__":
    main()
