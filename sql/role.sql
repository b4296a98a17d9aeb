-- The database, the schema, and the role that the sink, loadgen, the monitor and the dashboard use.
-- The role owns nothing and can create nothing: each object's file grants what it needs there.
CREATE DATABASE IF NOT EXISTS SC_DB;
CREATE SCHEMA IF NOT EXISTS SC_DB.SC_SCHEMA;
CREATE ROLE IF NOT EXISTS INGEST;

GRANT USAGE ON DATABASE SC_DB TO ROLE INGEST;
GRANT USAGE ON SCHEMA SC_DB.SC_SCHEMA TO ROLE INGEST;
GRANT ROLE INGEST TO USER SINKD;
