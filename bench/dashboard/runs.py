"""Reads runs and their windows from the table that `sinkd monitor` writes."""

from collections.abc import Iterable
from dataclasses import dataclass

from dialect import literal
from source import Row, Source

TABLE = "ELASTIC_K8S_METRICS"
RUNS_MAX = 200
# 13 hours of 10-second windows.
WINDOWS_MAX = 5000

FIGURES = (
    "WORKERS_REPORTING",
    "WORKERS_EXPECTED",
    "ROWS_PER_SEC",
    "UNCOMPRESSED_BYTES_PER_SEC",
    "COMPRESSED_BYTES_PER_SEC",
    "AVG_BATCH_ACK_MS",
    "MAX_BATCH_ACK_MS",
    "ERRORS_TOTAL",
    "RETRYABLE_ERRORS_TOTAL",
    "AVG_COMMIT_LATENCY_MS",
    "MAX_COMMIT_LATENCY_MS",
    "COMMIT_LATENCY_ROWS_SAMPLED",
)


@dataclass(frozen=True)
class Run:
    """A run's windows, oldest first. A figure that no window has is `None`."""

    windows: list[Row]

    def having(self, *columns: str) -> Iterable[Row]:
        return (row for row in self.windows if all(row[name] is not None for name in columns))

    def peak(self, column: str) -> float | None:
        return max((row[column] for row in self.having(column)), default=None)

    def total(self, rate: str, weight: str = "SECONDS") -> float:
        return float(sum(row[rate] * row[weight] for row in self.having(rate, weight)))

    def mean(self, column: str, weight: str = "SECONDS") -> float | None:
        weights = sum(row[weight] for row in self.having(column, weight))
        return self.total(column, weight) / weights if weights else None


def recent(source: Source) -> list[Row]:
    """One row for each run, newest first."""
    return source.query(f"""
        SELECT RUN_ID, {source.dialect.epoch.format("MIN(WINDOW_START)")} AS STARTED,
            MAX(WORKERS_REPORTING)::FLOAT AS WORKERS, MAX(ROWS_PER_SEC)::FLOAT AS PEAK_ROWS,
            MAX(UNCOMPRESSED_BYTES_PER_SEC)::FLOAT AS PEAK_BYTES, MAX(ERRORS_TOTAL)::FLOAT AS ERRORS
        FROM {source.table(TABLE)}
        WHERE RUN_ID IS NOT NULL AND WINDOW_START IS NOT NULL AND WINDOW_END IS NOT NULL
        GROUP BY RUN_ID ORDER BY STARTED DESC, RUN_ID LIMIT {RUNS_MAX}
    """)


def load(source: Source, run_id: str) -> Run:
    start, end = map(source.dialect.epoch.format, ["WINDOW_START", "WINDOW_END"])
    # ACKS weights a window's mean by rows, as the monitor does.
    newest_first = source.query(f"""
        SELECT {start} AS STARTED, {end} - {start} AS SECONDS,
            (ROWS_PER_SEC * ({end} - {start}))::FLOAT AS ACKS,
            {", ".join(f"{name}::FLOAT AS {name}" for name in FIGURES)}
        FROM {source.table(TABLE)}
        WHERE RUN_ID = {literal(run_id)} AND WINDOW_START IS NOT NULL AND WINDOW_END IS NOT NULL
        ORDER BY STARTED DESC LIMIT {WINDOWS_MAX}
    """)
    return Run(newest_first[::-1])
