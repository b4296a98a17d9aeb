-- A view of a table that an elastic channel fills, with each Kafka record once.
-- Replace EVENTS with your table. It works for both layouts.
--
-- Topic, partition and offset are not enough to tell copies: they repeat after a topic is
-- re-created, and between clusters. So two rows count as one record only if they agree in
-- everything (position, timestamp, key, headers and content) but the time that sinkd sent them.
--
-- List the columns instead of * if the table has any that Snowflake fills, such as an
-- AUTOINCREMENT, and run this again when schema evolution has added columns.
CREATE OR REPLACE VIEW EVENTS_ONCE AS
SELECT DISTINCT
    * EXCLUDE (RECORD_METADATA),
    OBJECT_DELETE(RECORD_METADATA::OBJECT, 'SnowflakeConnectorPushTime') AS RECORD_METADATA
FROM EVENTS;
