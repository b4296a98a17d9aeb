"""The page for live sales: revenue, regions, mix and a feed."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping

import charts
import regions
import sales
import streamlit as st
from layout import card, listing, tiles
from sales import Sales
from source import Source
from wording import MISSING, clock, count, dollars, moment, whole

SPANS = {"1 minute": 60, "5 minutes": 300, "15 minutes": 900}
LIVE_SECONDS = 60
# Keeps each region the same colour in every chart.
REGION_ORDER = (*regions.PLACES, regions.ELSEWHERE)


def show(source: Source) -> None:
    left, middle, right = st.columns([3, 2, 4], vertical_alignment="bottom")
    table = left.selectbox("Table", sales.TARGETS, accept_new_options=True, key="table")
    seconds = SPANS[middle.selectbox("Span", list(SPANS), key="span")]
    recent = sales.load(source, table or sales.TARGETS[0], seconds)
    if recent is None:
        st.info("No sales to show yet. `sinkd loadgen` writes them.")
        return
    state = (
        ":green-badge[Live]" if time.time() - recent.last < LIVE_SECONDS else ":gray-badge[Idle]"
    )
    right.markdown(f"{state} Newest sale at {moment(recent.last)}")
    if recent.every > 1:
        is_cut = recent.last - recent.first + 1 < seconds
        st.info(
            f"Revenue is estimated from about 1 sale in {recent.every:,}. The number of sales is exact."
            + (" At this rate only the last minute is shown." if is_cut else "")
        )
    _headlines(recent)
    left, right = st.columns(2)
    with left, card("Revenue a second"):
        charts.over_time({"Revenue": revenue_rate(recent)}, charts.DOLLARS, filled=True)
    with right, card("Revenue by region"):
        by_region = revenue_by_region(recent)
        charts.ranking(by_region, {name: name for name in by_region}, REGION_ORDER)
    _mix(recent)
    _leaders_and_feed(recent)


def revenue_rate(recent: Sales) -> charts.Series:
    """From the span's first sale on. A sample is lumpy, so it gets fewer and wider steps."""
    start = min(recent.revenue_by_second)
    # The newest second is still filling, and would always look like a slump.
    end = max(recent.last, start + 1)
    step = math.ceil((end - start) / (60 if recent.every == 1 else 12))
    steps = (range(at, min(at + step, end)) for at in range(start, end, step))
    return [
        (seconds[0], sum(recent.revenue_by_second.get(at, 0) for at in seconds) / len(seconds))
        for seconds in steps
    ]


def revenue_by_region(recent: Sales) -> dict[str, float]:
    amounts: dict[str, float] = defaultdict(float)
    for resort, amount in recent.revenue_by["RESORT"].items():
        amounts[regions.region_of(resort)] += amount
    return _largest(amounts, len(amounts))


def _largest(amounts: Mapping[str, float], limit: int) -> dict[str, float]:
    return dict(sorted(amounts.items(), key=lambda pair: -pair[1])[:limit])


def _headlines(recent: Sales) -> None:
    seconds = recent.last - min(recent.revenue_by_second) + 1
    resorts = len(recent.revenue_by["RESORT"])
    region, amount = next(iter(revenue_by_region(recent).items()))
    tiles(
        ("Revenue", dollars(recent.revenue), f"in {seconds:,} s"),
        ("Sales", count(recent.count), f"{count(recent.count / seconds)} a second"),
        (
            "Average sale",
            dollars(recent.revenue / recent.count),
            f"at {resorts} resort{'' if resorts == 1 else 's'}",
        ),
        ("Leading region", region, dollars(amount)),
    )


def _mix(recent: Sales) -> None:
    titles = {"CATEGORY": "category", "CUSTOMER_TYPE": "customer", "PAYMENT_METHOD": "payment"}
    for column, (dimension, title) in zip(st.columns(3), titles.items(), strict=True):
        amounts = recent.revenue_by[dimension]
        largest = _largest(amounts, len(charts.PALETTE) - 1)
        slices: dict[str, float] = defaultdict(float)
        for name, amount in amounts.items():
            slices[name.replace("_", " ").capitalize() if name in largest else "Other"] += amount
        with column, card(f"Revenue by {title}"):
            charts.shares(slices)


def _leaders_and_feed(recent: Sales) -> None:
    left, right = st.columns(2)
    with left, card("Top resorts, coloured by region"):
        resorts = _largest(recent.revenue_by["RESORT"], 12)
        charts.ranking(resorts, {name: regions.region_of(name) for name in resorts}, REGION_ORDER)
    with right, card("Latest sales"):
        rows = [
            (
                clock(sale["SOLD"]),
                str(sale["RESORT"] or MISSING),
                str(sale["ITEM"] or MISSING),
                whole(sale["QUANTITY"]),
                dollars(sale["AMOUNT"]),
            )
            for sale in recent.feed
        ]
        listing(("UTC", "Resort", "Item", "Quantity", "Amount"), rows, numbers_from=3)
