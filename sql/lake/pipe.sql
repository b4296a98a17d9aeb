-- Once for each topic. Replace EVENTS with its table, and `events` in the stage's path with its name.
-- This is the table that streaming would create. For layout = "variant", add RECORD_CONTENT VARIANT.
CREATE TABLE IF NOT EXISTS SC_DB.SC_SCHEMA.EVENTS (RECORD_METADATA VARIANT)
ENABLE_SCHEMA_EVOLUTION = TRUE
ERROR_LOGGING = TRUE;

-- Never replaced, as that would forget which files it has loaded. The path's last slash keeps out
-- topics whose names begin with this one's. A file with a bad row is skipped whole, so that it can
-- be loaded later without repeating any row.
CREATE PIPE IF NOT EXISTS SC_DB.SC_SCHEMA.EVENTS_LAKE_PIPE
AUTO_INGEST = TRUE
AS COPY INTO SC_DB.SC_SCHEMA.EVENTS
FROM @SC_DB.SC_SCHEMA.SINKD_LAKE/events/
FILE_FORMAT = (FORMAT_NAME = 'SC_DB.SC_SCHEMA.SINKD_NDJSON')
MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE
ON_ERROR = SKIP_FILE;

-- Send the bucket's "object created" events, for the suffix .ndjson.zst, to this notification_channel.
SHOW PIPES LIKE 'EVENTS_LAKE_PIPE' IN SCHEMA SC_DB.SC_SCHEMA;

-- Then load the files that were written before that, up to seven days back.
ALTER PIPE SC_DB.SC_SCHEMA.EVENTS_LAKE_PIPE REFRESH;
