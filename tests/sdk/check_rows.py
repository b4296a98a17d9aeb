#!/usr/bin/env python3
"""Check that each table holds exactly the rows that sdk_client.py sends.

  SSL_CERT_FILE=ca.pem check_rows.py URL ROWS TABLE...
"""
import json
import sys
from collections import Counter
from urllib.request import urlopen


def call(url, body=None):
    with urlopen(url, body, timeout=30) as response:
        return json.load(response)


def main(url, count, *tables):
    sent = Counter((mode, n) for mode in ("elastic", "named") for n in range(int(count)))
    for table in tables:
        rows = call(f"{url}/_emulator/sql", f"SELECT MODE, ID FROM {table}".encode())["rows"]
        found = Counter(map(tuple, rows))
        if found != sent:
            sys.exit(f"{table}: missing {list(sent - found)[:10]}, extra {list(found - sent)[:10]}")
        print(f"{table}: all {len(rows)} rows landed, each once")
    if refused := call(f"{url}/_emulator/stats")["refused"]:
        sys.exit(f"the emulator refused {refused} of the SDK's requests")


if __name__ == "__main__":
    main(*sys.argv[1:])
