"""Figures as people read them. A missing one is a dash."""

from datetime import UTC, datetime

MISSING = "–"


def whole(value: float | None) -> str:
    return MISSING if value is None else f"{value:,.0f}"


def count(value: float | None) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M")):
        if value is not None and abs(value) >= size:
            return f"{value / size:,.2f}{suffix}"
    return whole(value)


def dollars(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"${value:,.2f}" if abs(value) < 10_000 else f"${count(value)}"


def byte_rate(value: float | None) -> str:
    if value is None:
        return MISSING
    for size, unit in ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB")):
        if value >= size:
            return f"{value / size:,.2f} {unit}/s"
    return f"{value:,.0f} B/s"


def milliseconds(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{value / 1000:,.2f} s" if value >= 1000 else f"{value:,.1f} ms"


def moment(second: float) -> str:
    return f"{datetime.fromtimestamp(float(second), UTC):%Y-%m-%d %H:%M:%S} UTC"


def clock(second: float) -> str:
    return f"{datetime.fromtimestamp(float(second), UTC):%H:%M:%S}"
