"""The few pieces of SQL that differ between Snowflake and the emulator, and quoting for both."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    """Templates for `str.format`."""

    # A timestamp as whole seconds since 1970.
    epoch: str
    # A timestamp in a form that compares by time.
    comparable: str
    # About one in `every` of a table's rows, which is `percent` of them.
    sample: str


SNOWFLAKE = Dialect(
    epoch="DATE_PART(EPOCH_SECOND, {})",
    # The bare column, so that Snowflake can skip micro-partitions by it.
    comparable="{}",
    # SYSTEM skips whole micro-partitions. Sampling by row would still read them all.
    sample="{table} SAMPLE SYSTEM ({percent:.6f}) SEED (1)",
)

EMULATOR = Dialect(
    epoch="UNIXEPOCH({})",
    # Timestamps are stored as the text that was sent, in more than one format.
    comparable="UNIXEPOCH({})",
    sample="(SELECT * FROM {table} WHERE ROWID % {every} = 0)",
)


def literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def identifier(name: str) -> str:
    """Quotes one name, which is upper-cased unless it is given in double quotes."""
    is_quoted = len(name) > 2 and name[0] == name[-1] == '"'
    exact = name[1:-1].replace('""', '"') if is_quoted else name.upper()
    return '"' + exact.replace('"', '""') + '"'
