"""What the two pages share: tiles, cards, and showing a failure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from html import escape

import streamlit as st
from source import SourceError

STYLE = """<style>
[data-testid="stMainBlockContainer"] { padding: 3.5rem 2rem 2rem; max-width: 1500px; }
.tiles { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fit, minmax(10rem, 1fr)); margin: 0; }
.tile { border: 1px solid #dde3ec; border-radius: .5rem; padding: .8rem 1rem; background: #f7f9fc; }
.tile dt, .tile .note { color: #5b687c; font-size: .85rem; font-weight: 400; }
.tile dd { margin: 0; }
.tile .figure { font-size: 1.7rem; font-weight: 600; white-space: nowrap; }
.listing { overflow: auto; max-height: 26rem; }
.listing table { width: 100%; border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums; }
.listing th { color: #5b687c; font-weight: 400; }
.listing th, .listing td { padding: .3rem .5rem; border-bottom: 1px solid #edf0f5; text-align: left; }
.listing .number { text-align: right; white-space: nowrap; }
</style>"""


def tiles(*figures: tuple[str, str, str]) -> None:
    """Each is a title, a figure and a note."""
    cells = "".join(
        f'<div class="tile"><dt>{escape(title)}</dt><dd class="figure">{escape(figure)}</dd>'
        f'<dd class="note">{escape(note)}</dd></div>'
        for title, figure, note in figures
    )
    st.html(f'<dl class="tiles">{cells}</dl>')


def listing(headings: Sequence[str], rows: Sequence[Sequence[str]], numbers_from: int) -> None:
    """A table of plain text, where `st.table` would read each cell as Markdown."""

    def line(tag: str, cells: Sequence[str]) -> str:
        return "".join(
            f'<{tag} class="{"number" if index >= numbers_from else ""}">{escape(cell)}</{tag}>'
            for index, cell in enumerate(cells)
        )

    body = "".join(f"<tr>{line('td', row)}</tr>" for row in rows)
    head = f"<thead><tr>{line('th', headings)}</tr></thead>"
    st.html(f'<div class="listing"><table>{head}<tbody>{body}</tbody></table></div>')


@contextmanager
def card(title: str) -> Iterator[None]:
    with st.container(border=True, height="stretch"):
        st.markdown(f"**{title}**")
        yield


@contextmanager
def failures_explained() -> Iterator[None]:
    try:
        yield
    except SourceError as error:
        st.error(error.advice)
        st.code(error.detail, language=None, wrap_lines=True)
