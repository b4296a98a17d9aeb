"""The page for one run's throughput and latency."""

import charts
import runs
import streamlit as st
from layout import card, listing, tiles
from runs import Run
from source import Row, Source
from wording import byte_rate, count, milliseconds, moment, whole

NO_COMMIT_LATENCY = (
    "No commit latency was sampled. "
    "`sinkd monitor` samples it only from a table with `ROW_TIMESTAMP = TRUE`."
)


def show(source: Source) -> None:
    recent = runs.recent(source)
    if not recent:
        st.info("No runs yet. `sinkd monitor` adds a row for each window while a run goes on.")
        return
    picker, span = st.columns([1, 2], vertical_alignment="bottom")
    run = runs.load(source, picker.selectbox("Run", [row["RUN_ID"] for row in recent], key="run"))
    if not run.windows:
        st.info("This run's rows have just been removed.")
        return
    first, last = run.windows[0], run.windows[-1]
    span.caption(f"{moment(first['STARTED'])} to {moment(last['STARTED'] + last['SECONDS'])}")
    if len(run.windows) == runs.WINDOWS_MAX:
        st.info(f"These figures cover only the run's newest {runs.WINDOWS_MAX:,} windows.")
    _headlines(run)
    _throughput(run)
    _latency(run)
    _comparison(recent)


def _headlines(run: Run) -> None:
    raw, sent = run.total("UNCOMPRESSED_BYTES_PER_SEC"), run.total("COMPRESSED_BYTES_PER_SEC")
    tiles(
        (
            "Peak rows a second",
            count(run.peak("ROWS_PER_SEC")),
            f"mean {count(run.mean('ROWS_PER_SEC'))}",
        ),
        (
            "Peak throughput",
            byte_rate(run.peak("UNCOMPRESSED_BYTES_PER_SEC")),
            f"compressed {raw / sent:.1f} to 1" if sent else "before compression",
        ),
        (
            "Rows acknowledged",
            count(run.total("ROWS_PER_SEC")),
            f"{whole(run.peak('ERRORS_TOTAL'))} errors, {whole(run.peak('RETRYABLE_ERRORS_TOTAL'))} retries",
        ),
        (
            "Mean acknowledgement",
            milliseconds(run.mean("AVG_BATCH_ACK_MS", "ACKS")),
            f"slowest {milliseconds(run.peak('MAX_BATCH_ACK_MS'))}",
        ),
        (
            "Mean commit latency",
            milliseconds(run.mean("AVG_COMMIT_LATENCY_MS", "COMMIT_LATENCY_ROWS_SAMPLED")),
            "not sampled"
            if run.peak("MAX_COMMIT_LATENCY_MS") is None
            else f"slowest {milliseconds(run.peak('MAX_COMMIT_LATENCY_MS'))}",
        ),
    )


def _series(run: Run, column: str, unit: float = 1) -> charts.Series:
    return [(int(row["STARTED"]), row[column] / unit) for row in run.having(column)]


def _throughput(run: Run) -> None:
    left, right = st.columns(2)
    with left, card("Rows a second"):
        charts.over_time({"Rows": _series(run, "ROWS_PER_SEC")}, charts.COUNT, filled=True)
    is_large = (run.peak("UNCOMPRESSED_BYTES_PER_SEC") or 0) >= 2**30
    name, unit = ("GiB", 2**30) if is_large else ("MiB", 2**20)
    with right, card(f"{name} a second"):
        series = {
            "Uncompressed": _series(run, "UNCOMPRESSED_BYTES_PER_SEC", unit),
            "Compressed": _series(run, "COMPRESSED_BYTES_PER_SEC", unit),
        }
        charts.over_time(series, charts.PLAIN, filled=True)


def _latency(run: Run) -> None:
    left, middle, right = st.columns(3)
    for column, title, figure, if_missing in (
        (left, "Acknowledgement latency", "BATCH_ACK_MS", "No row was acknowledged."),
        (middle, "Commit latency", "COMMIT_LATENCY_MS", NO_COMMIT_LATENCY),
    ):
        with column, card(title):
            if run.peak(f"AVG_{figure}") is None:
                st.info(if_missing)
            else:
                series = {
                    "Mean": _series(run, f"AVG_{figure}"),
                    "Slowest": _series(run, f"MAX_{figure}"),
                }
                charts.over_time(series, charts.MILLISECONDS)
    with right, card("Workers"):
        series = {
            "Expected": _series(run, "WORKERS_EXPECTED"),
            "Reporting": _series(run, "WORKERS_REPORTING"),
        }
        charts.over_time(series, charts.WHOLE)


def _comparison(recent: list[Row]) -> None:
    with card("Recent runs"):
        rows = [
            (
                row["RUN_ID"],
                moment(row["STARTED"]),
                whole(row["WORKERS"]),
                count(row["PEAK_ROWS"]),
                byte_rate(row["PEAK_BYTES"]),
                whole(row["ERRORS"]),
            )
            for row in recent
        ]
        headings = ("Run", "Started", "Workers", "Peak rows a second", "Peak throughput", "Errors")
        listing(headings, rows, numbers_from=2)
