"""sqlfluff's Snowflake dialect, with the five documented statements that it lacks.

The additions follow Snowflake's SQL reference, but are this project's own, so they catch a slip
in these statements and are no second opinion on them.
"""

from sqlfluff.core import FluffConfig, Linter
from sqlfluff.core.parser import (
    Bracketed,
    Delimited,
    KeywordSegment,
    OneOf,
    Ref,
    Sequence,
    StringParser,
)
from sqlfluff.dialects.dialect_snowflake import StatementSegment

NAME = Ref("ObjectReferenceSegment")
TEXT = Ref("QuotedLiteralSegment")


def words(phrase):
    return Sequence(*(StringParser(word, KeywordSegment) for word in phrase.split()))


def setting(name, *values, optional=False):
    return Sequence(words(name), Ref("EqualsSegment"), OneOf(*values), optional=optional)


SOURCE = Sequence(words("DATA_SOURCE"), Bracketed(words("TYPE"), Ref("ParameterAssignerSegment"), words("'STREAMING'")))
ADDED = [
    Sequence(
        words("CREATE PIPE IF NOT EXISTS"),
        NAME,
        words("AS COPY INTO"),
        NAME,
        words("FROM TABLE"),
        Bracketed(SOURCE),
        setting("MATCH_BY_COLUMN_NAME", words("CASE_SENSITIVE"), words("CASE_INSENSITIVE")),
        setting("CLUSTER_AT_INGEST_TIME", Ref("BooleanLiteralGrammar"), optional=True),
    ),
    Sequence(words("GRANT SELECT ERROR TABLE ON TABLE"), NAME, words("TO ROLE"), NAME),
    Sequence("GRANT", Delimited("INSERT", "SELECT"), words("ON ICEBERG TABLE"), NAME, words("TO ROLE"), NAME),
    Sequence(words("ALTER NETWORK RULE"), NAME, "SET", setting("VALUE_LIST", Bracketed(Delimited(TEXT)))),
    Sequence(words("DESCRIBE NETWORK RULE"), NAME),
]
StatementSegment.match_grammar = StatementSegment.match_grammar.copy(insert=ADDED)

# sqlfluff's optional Rust parser has its grammar compiled in.
SETTINGS = {"dialect": "snowflake", "templater": "raw", "use_rust_parser": False}
LINTER = Linter(config=FluffConfig(overrides=SETTINGS))


def statements(script):
    """The text of each statement. Raises SyntaxError unless the whole script parses."""
    parsed = LINTER.parse_string(script)
    if parsed.violations:
        raise SyntaxError(parsed.violations[0].desc())
    return [segment.raw for segment in parsed.tree.segments if segment.is_type("statement")]
