"""What `sinkd setup --print` writes for a lake."""

import itertools
import os
import subprocess
import tempfile
import unittest
from decimal import Decimal
from pathlib import Path

import fakesnow
import snowflake.connector
from grammar import statements

PLACES = {
    "url = 's3://b/raw'\nkms_key_id = 'k'": "'s3://b/raw/'",
    "url = \"gs://b/it's\"": "'gcs://b/it''s/'",
    "url = 'az://c'\naccount = 'a'": "'azure://a.blob.core.windows.net/c/'",
}


def script(lake: str, layout: str) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        config, sample = Path(name, "sink.toml"), Path(name, "sample")
        config.write_text(f"name = 'p'\nkafka.topics = 'a.b'\n[defaults]\ndestination = 'lake'\nlayout = '{layout}'\n[lake]\n{lake}")
        sample.write_text('{"price": 10, "say \\"hi\\"": "x"}\n')
        command = [os.environ["SINKD_BIN"], "setup", "--print", "--config", config, "--sample", sample]
        # Snowflake takes an empty list, and sqlfluff does too, except for Parquet.
        return statements(subprocess.check_output(command, text=True).replace("NULL_IF = ()", "NULL_IF = ('')"))


class Lake(unittest.TestCase):
    def test_it_parses_for_every_cloud_format_and_layout(self) -> None:
        for (place, url), kind, layout in itertools.product(PLACES.items(), ["ndjson", "parquet"], ["columns", "variant"]):
            with self.subTest(place=place, kind=kind, layout=layout):
                [stage] = [it for it in script(f"{place}\nformat = '{kind}'", layout) if it.startswith("CREATE STAGE")]
                self.assertIn(f"URL = {url}", stage)

    def test_each_format_has_a_pipe_of_its_own(self) -> None:
        scripts = [script(f"url = 's3://b'\nformat = '{kind}'", "columns") for kind in ("ndjson", "parquet")]
        pipes = [it.split()[5] for statements in scripts for it in statements if it.startswith("CREATE PIPE")]
        self.assertEqual(pipes, ['"A_B_LAKE_PIPE"', '"A_B_PARQUET_PIPE"'])

    def test_a_column_that_began_with_whole_numbers_rounds_no_fraction(self) -> None:
        [table] = [it for it in script("url = 's3://b'", "columns") if it.startswith("CREATE TABLE")]
        with fakesnow.patch(), snowflake.connector.connect(database="d", schema="s") as connection:
            cursor = connection.cursor()
            cursor.execute(table)
            cursor.execute("INSERT INTO A_B (PRICE) VALUES (10.125)")
            self.assertEqual(cursor.execute("SELECT PRICE FROM A_B").fetchall(), [(Decimal("10.125"),)])
