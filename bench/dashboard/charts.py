"""The charts, as plain Vega-Lite, so that they do not depend on Snowflake's version of Altair."""

from collections.abc import Mapping, Sequence
from typing import Any

import streamlit as st

PALETTE = ("#2f74d0", "#e8833a", "#159a74", "#9b62d9", "#d6497a", "#8793a6")

Spec = dict[str, Any]
# Seconds since 1970, and a value.
Series = Sequence[tuple[int, float]]

# Vega expressions for the figures on an axis.
COUNT = "replace(format(datum.value, '~s'), 'G', 'B')"
DOLLARS = f"'$' + {COUNT}"
MILLISECONDS = "format(datum.value, ',~f') + ' ms'"
PLAIN = "format(datum.value, ',~f')"
WHOLE = "datum.value % 1 ? '' : format(datum.value, ',d')"

_REVENUE = {"field": "value", "type": "quantitative", "format": "$,.2f", "title": "Revenue"}
_LEGEND = {"orient": "top", "title": None, "offset": 12, "padding": 0, "symbolOpacity": 1}


def over_time(series: Mapping[str, Series], labels: str, *, filled: bool = False) -> None:
    """A line for each series. `labels` is one of the expressions above."""
    rows = [
        {"time": second * 1000, "series": name, "value": value}
        for name, points in series.items()
        for second, value in points
    ]
    # A short run has a window or two, which a line alone would not show.
    has_points = all(len(points) <= 40 for points in series.values())
    layers: list[Spec] = [{"mark": {"type": "line", "strokeWidth": 2, "point": has_points}}]
    if filled:
        layers.insert(0, {"mark": {"type": "area", "opacity": 0.12}})
    layers.append({"mark": {"type": "circle", "size": 200, "opacity": 0}})  # Easier to hover over.
    time = {"field": "time", "type": "temporal", "scale": {"type": "utc"}}
    value = {"field": "value", "type": "quantitative"}
    ticks = {"expr": "max(1, min(max(4, width / 90), span(domain('x')) / 1000))"}
    encoding = {
        "x": {
            **time,
            "title": None,
            "axis": {"format": "%H:%M:%S", "tickCount": ticks, "labelSeparation": 8},
        },
        "y": {**value, "title": None, "stack": None, "axis": {"labelExpr": labels, "tickCount": 4}},
        "color": _colour("series", list(series), _LEGEND if len(series) > 1 else None),
        "tooltip": [
            {
                "field": "time",
                "type": "temporal",
                "timeUnit": "utchoursminutesseconds",
                "title": "UTC",
            },
            {**value, "format": ",.1f", "title": "Value"},
        ],
    }
    _draw(rows, {"layer": layers, "encoding": encoding}, 240)


def ranking(amounts: Mapping[str, float], groups: Mapping[str, str], order: Sequence[str]) -> None:
    """A bar of dollars for each name, in the order given, coloured by the name's group."""
    rows = [
        {"name": name, "value": value, "group": groups[name]} for name, value in amounts.items()
    ]
    encoding = {
        "y": {
            "field": "name",
            "type": "nominal",
            "sort": None,
            "title": None,
            "axis": {"labelLimit": 150},
        },
        "x": {
            "field": "value",
            "type": "quantitative",
            "title": None,
            "axis": {"labelExpr": DOLLARS, "tickCount": 3},
        },
        "color": _colour("group", order, None),
        "tooltip": [{"field": "name", "title": "Name"}, _REVENUE],
    }
    mark = {"type": "bar", "cornerRadiusEnd": 3, "height": {"band": 0.7}}
    _draw(rows, {"mark": mark, "encoding": encoding}, max(240, 29 * len(rows)))


def shares(amounts: Mapping[str, float]) -> None:
    total = sum(amounts.values()) or 1
    rows = [
        {"name": f"{name} {value / total:.0%}", "value": value}
        for name, value in sorted(amounts.items())
    ]
    encoding = {
        "theta": {"field": "value", "type": "quantitative"},
        "color": _colour(
            "name", [str(row["name"]) for row in rows], {"orient": "right", "title": None}
        ),
        "tooltip": [{"field": "name", "title": "Share"}, _REVENUE],
    }
    mark = {"type": "arc", "innerRadius": {"expr": "min(width, height) * 0.3"}, "padAngle": 0.02}
    _draw(rows, {"mark": mark, "encoding": encoding}, 150)


def _colour(field: str, names: Sequence[str], legend: Mapping[str, Any] | None) -> Spec:
    scale = {"domain": list(names), "range": list(PALETTE)}
    return {"field": field, "type": "nominal", "scale": scale, "legend": legend}


def _draw(rows: Sequence[Mapping[str, Any]], spec: Spec, height: int) -> None:
    st.vega_lite_chart(
        list(rows), {**spec, "height": height, "background": "transparent"}, width="stretch"
    )
