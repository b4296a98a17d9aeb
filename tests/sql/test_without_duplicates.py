"""Runs sql/without_duplicates.sql on fakesnow, which translates Snowflake's SQL for DuckDB."""

import json
import unittest
from pathlib import Path

import fakesnow
import snowflake.connector

VIEW = (Path(__file__).parents[2] / "sql" / "without_duplicates.sql").read_text()


class WithoutDuplicates(unittest.TestCase):
    def test_copies_go_and_records_that_share_an_offset_stay(self):
        # Offset, timestamp, time of sending, content.
        original = (7, 1000, 5000, "a")
        copies = [original, (7, 1000, 6000, "a")]
        others = [(8, 1000, 5000, "a"), (7, 2000, 7000, "a"), (7, 1000, 7000, "b"), (7, 1000, 7000, None)]

        with fakesnow.patch(), snowflake.connector.connect(database="D", schema="S") as connection:
            cursor = connection.cursor()
            # fakesnow lacks this function.
            cursor._duck_conn.execute("CREATE MACRO object_delete(o, k) AS json_merge_patch(o::JSON, json_object(k::VARCHAR, NULL))")
            cursor.execute("CREATE TABLE EVENTS (RECORD_METADATA VARIANT, ITEM VARCHAR)")
            for offset, created, sent, item in [original, *copies, *others]:
                metadata = {"topic": "t", "partition": 0, "offset": offset, "CreateTime": created}
                metadata["SnowflakeConnectorPushTime"] = sent
                cursor.execute("INSERT INTO EVENTS SELECT PARSE_JSON(%s), %s", (json.dumps(metadata), item))
            cursor.execute(VIEW)
            cursor.execute("SELECT RECORD_METADATA:offset::INT, RECORD_METADATA:CreateTime::INT, ITEM FROM EVENTS_ONCE")
            found = cursor.fetchall()

        self.assertCountEqual(found, [(offset, created, item) for offset, created, _, item in [original, *others]])


if __name__ == "__main__":
    unittest.main()
