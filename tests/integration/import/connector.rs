//! A stand-in for the Snowflake Kafka Connector v4, which follows its rules for channels, tokens
//! and commits. It moves only when a test tells it to.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::emulator::client::{GRANT, Key, SCHEMA, send};
use crate::support::kafka::list;
use crate::support::{Rig, wait_eq, wait_for, wait_until};

const POLL: Duration = Duration::from_millis(100);

pub struct Connector<'a> {
    rig: &'a Rig,
    topic: &'a str,
    pipe: String,
    login: String,
    /// Holds the place in the group, and commits. Dropping it leaves.
    member: BaseConsumer,
    channels: Vec<Channel>,
}

struct Channel {
    /// As the open returned it.
    name: String,
    continuation: String,
    next: i64,
}

impl<'a> Connector<'a> {
    /// Makes the topic's table if it is missing, and writes through its default pipe.
    pub fn start(rig: &'a Rig, topic: &'a str) -> Self {
        rig.emulator.sql(&format!(
            "CREATE TABLE IF NOT EXISTS {topic} (RECORD_METADATA VARIANT) \
             ENABLE_SCHEMA_EVOLUTION = TRUE ERROR_LOGGING = TRUE"
        ));
        Self::through(rig, topic, format!("{}-STREAMING", topic.to_uppercase()))
    }

    pub fn through(rig: &'a Rig, topic: &'a str, pipe: String) -> Self {
        let member: BaseConsumer = ClientConfig::new()
            .set("bootstrap.servers", &rig.kafka.address)
            .set("group.id", rig.group())
            .set("client.id", format!("connector-consumer-{}-0", rig.name))
            .set("enable.auto.commit", "false")
            .create()
            .unwrap();
        member.subscribe(&[topic]).unwrap();
        wait_until("the connector's partitions", || {
            drop(member.poll(POLL));
            member.assignment().unwrap().count() > 0
        });
        let jwt = Key::read(&rig.emulator.key_file()).jwt();
        let request = rig.emulator.request(Method::POST, "/oauth/token").bearer_auth(jwt);
        let login = send(request.form(&[("grant_type", GRANT), ("scope", "127.0.0.1")])).ok();
        let login = login.as_str().unwrap().to_owned();
        let mut connector = Self { rig, topic, pipe, login, member, channels: Vec::new() };
        let commits = rig.commits(topic).into_iter().enumerate();
        connector.channels = commits.map(|(at, commit)| connector.open(at, commit)).collect();
        connector
    }

    fn request(&self, method: Method, kind: &str, rest: &str) -> RequestBuilder {
        let path = format!("/v2/streaming/{kind}{SCHEMA}/pipes/{}{rest}", self.pipe);
        self.rig.emulator.request(method, &path).bearer_auth(&self.login)
    }

    /// The token beats the group's offset, whichever is further on.
    fn open(&self, partition: usize, commit: i64) -> Channel {
        let path = format!("/channels/{}_{}_{partition}", self.rig.name.to_uppercase(), self.topic);
        let opened = send(self.request(Method::PUT, "", &path).json(&json!({}))).ok();
        Channel {
            name: opened["channel_status"]["channel_name"].as_str().unwrap().into(),
            continuation: opened["next_continuation_token"].as_str().unwrap().into(),
            next: token_in(&opened["channel_status"]).map_or(commit.max(0), |token| token + 1),
        }
    }

    fn token(&self, channel: &Channel) -> Option<i64> {
        let request = self.request(Method::POST, "", ":bulk-channel-status");
        let statuses = send(request.json(&json!({"channel_names": [channel.name]}))).ok();
        token_in(&statuses["channel_statuses"][&channel.name])
    }

    /// Where each partition would be read from next.
    pub fn positions(&self) -> Vec<i64> {
        self.channels.iter().map(|channel| channel.next).collect()
    }

    /// Loads each partition up to `end`, passing over values that are no objects. Commits nothing.
    pub fn load_to(&mut self, end: i64) {
        let reader = self.rig.kafka.consumer("connector-reader");
        for at in 0..self.channels.len() {
            let (channel, partition) = (&self.channels[at], at as i32);
            let from = list(self.topic, partition..partition + 1, Offset::Offset(channel.next));
            reader.assign(&from).unwrap();
            let (mut rows, mut last) = (String::new(), None);
            for offset in channel.next..end {
                let record = wait_for("a record", || Some(reader.poll(POLL)?.ok()?.detach()));
                assert_eq!((record.partition(), record.offset()), (partition, offset));
                if let Ok(mut row @ Value::Object(_)) =
                    serde_json::from_slice(record.payload().unwrap())
                {
                    row["RECORD_METADATA"] =
                        json!({"topic": self.topic, "partition": partition, "offset": offset});
                    rows += &format!("{row}\n");
                    last = Some(offset);
                }
            }
            let request = self
                .request(Method::POST, "data/", &format!("/channels/{}/rows", channel.name))
                .query(&[("continuationToken", &channel.continuation)])
                .query(&[("endOffsetToken", last.unwrap())])
                .header("content-type", "application/x-ndjson");
            let continuation = send(request.body(rows)).next_token();
            wait_eq(last, || self.token(channel));
            (self.channels[at].continuation, self.channels[at].next) = (continuation, end);
        }
    }

    /// What the connector does once a minute: the offset after each token, with no metadata.
    pub fn commit(&self) {
        let mut offsets = TopicPartitionList::new();
        for (channel, partition) in self.channels.iter().zip(0..) {
            let next = Offset::Offset(self.token(channel).unwrap() + 1);
            offsets.add_partition_offset(self.topic, partition, next).unwrap();
        }
        self.member.commit(&offsets, CommitMode::Sync).unwrap();
    }
}

/// The connector fails on a token that is not a plain number.
fn token_in(status: &Value) -> Option<i64> {
    status["last_committed_offset_token"].as_str().map(|token| token.parse().unwrap())
}
