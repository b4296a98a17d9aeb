-- The monitor, the dashboard and the downstream task run on a warehouse. Streaming needs none.
CREATE WAREHOUSE IF NOT EXISTS SC_WH
    WAREHOUSE_SIZE = XSMALL
    AUTO_SUSPEND = 60
    AUTO_RESUME = TRUE
    INITIALLY_SUSPENDED = TRUE;

GRANT USAGE ON WAREHOUSE SC_WH TO ROLE INGEST;
