//! A broker inside this process: librdkafka's mock cluster. It keeps only the last 5 MiB of each
//! partition, and tells nobody when it drops the rest.

use std::time::Duration;

use anyhow::Context as _;
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, PurgeConfig};

use super::native::hurry_mock_groups;

pub struct EmbeddedBroker {
    /// Owns the cluster.
    producer: BaseProducer,
    pub address: String,
}

impl Drop for EmbeddedBroker {
    /// The producer's own drop waits only half a second, and on a busy machine warns of records that nobody needs.
    fn drop(&mut self) {
        self.producer.purge(PurgeConfig::default().queue().inflight());
        let _ = self.producer.flush(Duration::from_secs(10));
    }
}

impl EmbeddedBroker {
    pub fn start(topic: &str, partitions: i32) -> anyhow::Result<Self> {
        let mut settings = ClientConfig::new();
        settings.set("test.mock.num.brokers", "1").set("queue.buffering.max.messages", "0");
        let producer: BaseProducer = settings.create()?;
        hurry_mock_groups(producer.client().native_client());
        let cluster =
            producer.client().mock_cluster().context("the embedded broker did not start")?;
        cluster.create_topic(topic, partitions, 1)?;
        let address = cluster.bootstrap_servers();
        drop(cluster);
        Ok(Self { producer, address })
    }

    pub fn produce(
        &self,
        topic: &str,
        partition: i32,
        key: &[u8],
        value: &[u8],
    ) -> anyhow::Result<()> {
        let record = BaseRecord::to(topic).partition(partition).key(key).payload(value);
        self.producer
            .send(record)
            .map_err(|(error, _)| error)
            .context("the embedded broker refused a record")
    }

    /// Frees the records that the broker has confirmed.
    pub fn collect_confirmations(&self) {
        self.producer.poll(Duration::from_millis(1));
    }
}
