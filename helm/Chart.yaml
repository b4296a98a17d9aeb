apiVersion: v2
name: sinkd
description: Moves Kafka topics into Snowflake tables through Snowpipe Streaming
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
