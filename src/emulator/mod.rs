//! A local Snowpipe Streaming service.
