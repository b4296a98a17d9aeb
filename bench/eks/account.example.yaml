# Copy to account.yaml. It takes any of helm/values.yaml, such as loadgen.resources.
config:
  snowflake:
    account: myorg-myaccount
    user: SINKD
    role: INGEST
    warehouse: SC_WH
    database: SC_DB
    schema: SC_SCHEMA
    # If the key is encrypted:
    # private_key_passphrase: ${file:/secrets/snowflake/passphrase}

  # For --to kafka:
  # name: sales
  # kafka:
  #   brokers: ["kafka.example.com:9092"]
  #   topics: [resort_sales]
