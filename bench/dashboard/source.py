"""Where queries run: the app's own session in Snowflake, or a local emulator."""

import json
import os
from http.client import HTTPException
from importlib import import_module
from typing import Any, Protocol
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import dialect

Row = dict[str, Any]


class SourceError(Exception):
    """`advice` is our own Markdown. `detail` comes from elsewhere, and is shown as plain text."""

    def __init__(self, advice: str, detail: str) -> None:
        super().__init__(detail)
        self.advice = advice
        self.detail = detail


class Source(Protocol):
    dialect: dialect.Dialect
    # Above this many sales, a sample is added up in their place.
    rows_max: int

    def table(self, name: str) -> str: ...

    def query(self, sql: str) -> list[Row]: ...


class Emulator:
    dialect = dialect.EMULATOR
    rows_max = 200_000

    def __init__(self, url: str, schema: str) -> None:
        self.url = url.rstrip("/")
        self.schema = schema

    def table(self, name: str) -> str:
        return ".".join(map(dialect.identifier, [*self.schema.split("."), name]))

    def query(self, sql: str) -> list[Row]:
        # The emulator is local, so a proxy from the environment would not find it.
        opener = build_opener(ProxyHandler({}))
        try:
            try:
                with opener.open(f"{self.url}/_emulator/sql", sql.encode(), timeout=60) as reply:
                    result = json.load(reply)
            except HTTPError as error:
                if error.code != 422:
                    raise
                raise refusal(json.load(error)["message"]) from error
            return [dict(zip(result["columns"], row, strict=True)) for row in result["rows"]]
        except (OSError, HTTPException, ValueError, KeyError) as error:
            advice = "The emulator is not answering. Start `sinkd emulator` at this address."
            raise SourceError(advice, f"{self.url}: {error}") from error


class Snowflake:
    dialect = dialect.SNOWFLAKE
    # Enough to span some hundreds of micro-partitions, which are what a sample picks from.
    rows_max = 200_000_000

    def __init__(self, session: Any) -> None:
        self.session = session

    def table(self, name: str) -> str:
        """An app's session starts in the schema that holds the app."""
        return dialect.identifier(name)

    def query(self, sql: str) -> list[Row]:
        try:
            return [row.as_dict() for row in self.session.sql(sql).collect()]
        except Exception as error:  # Snowpark and its connector share no narrower class.
            raise refusal(str(error)) from error


def refusal(message: str) -> SourceError:
    if "does not exist" in message:
        advice = "The table is missing, or this role may not read it. `sinkd setup` creates it."
    else:
        advice = "The query failed. Check that the table has the columns that `sinkd setup` makes."
    return SourceError(advice, message)


def connect() -> Source:
    if url := os.environ.get("DASHBOARD_EMULATOR_URL"):
        return Emulator(url, os.environ.get("DASHBOARD_EMULATOR_SCHEMA") or "SC_DB.SC_SCHEMA")
    try:
        # Snowpark is installed only in Snowflake.
        return Snowflake(import_module("snowflake.snowpark.context").get_active_session())
    except Exception as error:
        advice = (
            "There is no Snowflake session. Outside Snowflake, use `bench/dashboard/run-local`."
        )
        raise SourceError(advice, str(error)) from error
