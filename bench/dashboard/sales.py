"""Reads the newest sales, at a cost that does not grow with the table."""

import math
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime

from source import Row, Source

TARGETS = (
    "RESORT_SALES",
    "RESORT_SALES_ICEBERG",
    "RESORT_SALES_FDN_CLUSTERED",
    "RESORT_SALES_ICEBERG_CLUSTERED",
    "RESORT_SALES_ICEBERG_CLUSTERED_16MB",
)
DIMENSIONS = ("RESORT", "CATEGORY", "CUSTOMER_TYPE", "PAYMENT_METHOD")
# For each dimension. The longest span has 900 seconds.
GROUPS_MAX = 1000
FEED_ROWS = 10
BUSY_SECONDS = 60


@dataclass(frozen=True)
class Sales:
    # The span in seconds since 1970, with both ends included.
    first: int
    last: int
    count: int
    revenue: float
    # Revenue was worked out from about one sale in this many.
    every: int
    # Revenue by dimension, then by that dimension's value.
    revenue_by: dict[str, dict[str, float]]
    revenue_by_second: dict[int, float]
    feed: list[Row]


def load(source: Source, name: str, seconds: int) -> Sales | None:
    """The `seconds` up to the newest sale, so that a finished run still shows. `None` if empty."""
    table = source.table(name)
    newest = source.dialect.epoch.format("MAX(SALE_TIME)")
    last = source.query(f"SELECT {newest} AS NEWEST FROM {table}")[0]["NEWEST"]
    if last is None:
        return None
    last = int(last)

    # A table that is too busy to add up for one minute is not searched any further back.
    first = last - min(seconds, BUSY_SECONDS) + 1
    count = _count(source, table, first, last)
    if seconds > BUSY_SECONDS and count <= source.rows_max:
        first = last - seconds + 1
        count = _count(source, table, first, last)

    every = max(1, math.ceil(count / source.rows_max))
    groups = _groups(source, table, first, last, every)
    total = next(row for row in groups if row["DIMENSION"] == "ALL")
    if not total["SALES"]:
        return None
    if every == 1:
        count = int(total["SALES"])  # Rows may have landed since they were counted.
    # A sample of blocks is never quite the share that was asked for, so scale by what it held.
    scale = count / int(total["SALES"])
    by: dict[str, dict[str, float]] = defaultdict(dict)
    for row in groups:
        by[row["DIMENSION"]][row["LABEL"] or "Unknown"] = float(row["REVENUE"] or 0) * scale

    # When there are too many to sort, any sales of the newest second will do.
    since, candidates = (first, source.rows_max) if every == 1 else (last, FEED_ROWS)
    return Sales(
        first=first,
        last=last,
        count=count,
        revenue=by["ALL"]["ALL"],
        every=every,
        revenue_by={dimension: by[dimension] for dimension in DIMENSIONS},
        revenue_by_second={int(second): amount for second, amount in by["SOLD"].items()},
        feed=_feed(source, table, since, last, candidates),
    )


def _during(source: Source, first: int, last: int) -> str:
    start, end = (
        f"'{datetime.fromtimestamp(second, UTC):%Y-%m-%d %H:%M:%S}'::TIMESTAMP_NTZ"
        for second in (first, last + 1)
    )
    time, start, end = map(source.dialect.comparable.format, ["SALE_TIME", start, end])
    return f"{time} >= {start} AND {time} < {end}"


def _count(source: Source, table: str, first: int, last: int) -> int:
    sql = f"SELECT COUNT(*) AS SALES FROM {table} WHERE {_during(source, first, last)}"
    return int(source.query(sql)[0]["SALES"])


def _groups(source: Source, table: str, first: int, last: int, every: int) -> list[Row]:
    """Every breakdown in one statement, so that they agree while rows keep landing."""
    if every > 1:
        table = source.dialect.sample.format(table=table, every=every, percent=100 / every)
    sums = "COUNT(*) AS SALES, SUM(AMOUNT) AS REVENUE FROM RECENT"
    breakdowns = "".join(
        f"""
        UNION ALL SELECT * FROM (
            SELECT '{name}' AS DIMENSION, {name}::VARCHAR AS LABEL, {sums}
            GROUP BY {name} ORDER BY REVENUE DESC LIMIT {GROUPS_MAX}
        )"""
        for name in ("SOLD", *DIMENSIONS)
    )
    return source.query(f"""
        WITH RECENT AS (
            SELECT {source.dialect.epoch.format("SALE_TIME")} AS SOLD, {", ".join(DIMENSIONS)}, AMOUNT
            FROM {table} WHERE {_during(source, first, last)}
        )
        SELECT 'ALL' AS DIMENSION, 'ALL' AS LABEL, {sums}{breakdowns}
    """)


def _feed(source: Source, table: str, first: int, last: int, candidates: int) -> list[Row]:
    return source.query(f"""
        SELECT * FROM (
            SELECT {source.dialect.epoch.format("SALE_TIME")} AS SOLD, TXID, RESORT, ITEM,
                QUANTITY::FLOAT AS QUANTITY, AMOUNT::FLOAT AS AMOUNT
            FROM {table} WHERE {_during(source, first, last)} LIMIT {candidates}
        )
        ORDER BY SOLD DESC, TXID DESC LIMIT {FEED_ROWS}
    """)
