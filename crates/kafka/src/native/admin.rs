//! Admin calls that the crate lacks. Each blocks for up to its timeout.

use std::ffi::CString;
use std::ptr::null_mut;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::client::NativeClient;

use super::{NativeBox, elements, items, text};
use crate::ErrorCode;

pub(crate) struct Description {
    /// Empty on brokers that have no topic ids.
    pub id: String,
    /// Each partition, and its leader if it has one.
    pub partitions: Vec<(i32, Option<i32>)>,
}

type Described = (String, Result<Description, ErrorCode>);

pub(super) fn check(code: sys::rd_kafka_resp_err_t) -> Result<(), ErrorCode> {
    match code.into() {
        ErrorCode::NoError => Ok(()),
        code => Err(code),
    }
}

/// The longest that librdkafka allows. `coordinator.rs` says why some calls must not expire.
pub(super) const NEVER: Duration = Duration::from_secs(3600);

/// `send` is given the options and the queue for its reply, which is returned. The request lives
/// until `expiry`, even if the wait for it ends sooner.
pub(super) fn call(
    client: &NativeClient,
    timeout: Duration,
    expiry: Duration,
    send: impl FnOnce(*mut sys::rd_kafka_AdminOptions_t, *mut sys::rd_kafka_queue_t),
) -> Result<NativeBox<sys::rd_kafka_event_t>, ErrorCode> {
    let [timeout_ms, expiry_ms] = [timeout, expiry].map(|time| time.min(NEVER).as_millis() as i32);
    // SAFETY: each object is made here, and outlives the calls that use it.
    unsafe {
        let options = sys::rd_kafka_AdminOptions_new(
            client.ptr(),
            sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY,
        );
        let options = NativeBox::new(options, sys::rd_kafka_AdminOptions_destroy);
        let replies =
            NativeBox::new(sys::rd_kafka_queue_new(client.ptr()), sys::rd_kafka_queue_destroy);
        let (options, replies) = options.zip(replies).ok_or(ErrorCode::CriticalSystemResource)?;
        sys::rd_kafka_AdminOptions_set_request_timeout(options.get(), expiry_ms, null_mut(), 0);
        send(options.get(), replies.get());
        let event = NativeBox::new(
            sys::rd_kafka_queue_poll(replies.get(), timeout_ms),
            sys::rd_kafka_event_destroy,
        );
        let event = event.ok_or(ErrorCode::OperationTimedOut)?;
        check(sys::rd_kafka_event_error(event.get())).map(|()| event)
    }
}

pub(crate) fn group_has_offsets(
    client: &NativeClient,
    group: &str,
    timeout: Duration,
) -> Result<bool, ErrorCode> {
    let group = CString::new(group).map_err(|_| ErrorCode::InvalidGroupId)?;
    // SAFETY: the request outlives the call, and the results are read while their event is live.
    unsafe {
        let request = sys::rd_kafka_ListConsumerGroupOffsets_new(group.as_ptr(), std::ptr::null());
        let request = NativeBox::new(request, sys::rd_kafka_ListConsumerGroupOffsets_destroy)
            .ok_or(ErrorCode::InvalidGroupId)?;
        let event = call(client, timeout, NEVER, |options, replies| {
            sys::rd_kafka_ListConsumerGroupOffsets(
                client.ptr(),
                &mut request.get(),
                1,
                options,
                replies,
            );
        })?;
        let (result, mut count) =
            (sys::rd_kafka_event_ListConsumerGroupOffsets_result(event.get()), 0);
        let groups = sys::rd_kafka_ListConsumerGroupOffsets_result_groups(result, &mut count);
        let &found = items(groups, count).and_then(<[_]>::first).ok_or(ErrorCode::BadMessage)?;
        check(sys::rd_kafka_error_code(sys::rd_kafka_group_result_error(found)))?;
        Ok(elements(sys::rd_kafka_group_result_partitions(found))
            .iter()
            .any(|element| element.offset >= 0))
    }
}

/// The only call that gives a topic's id. `names` has no repeats.
pub(crate) fn describe_topics(
    client: &NativeClient,
    broker: i32,
    names: &[&str],
    timeout: Duration,
) -> Result<Vec<Described>, ErrorCode> {
    let names: Result<Vec<_>, _> = names.iter().map(|name| CString::new(*name)).collect();
    let names = names.map_err(|_| ErrorCode::InvalidTopic)?;
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    // SAFETY: the names outlive the call, and the descriptions are copied while their event is
    // live.
    unsafe {
        let topics =
            sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let topics = NativeBox::new(topics, sys::rd_kafka_TopicCollection_destroy)
            .ok_or(ErrorCode::InvalidTopic)?;
        let event = call(client, timeout, timeout, |options, replies| {
            sys::rd_kafka_AdminOptions_set_broker(options, broker, null_mut(), 0);
            sys::rd_kafka_DescribeTopics(client.ptr(), topics.get(), options, replies);
        })?;
        let (result, mut count) = (sys::rd_kafka_event_DescribeTopics_result(event.get()), 0);
        let found = sys::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        Ok(items(found, count).unwrap_or_default().iter().map(|&topic| read(topic)).collect())
    }
}

/// # Safety
/// `topic` is live.
unsafe fn read(topic: *const sys::rd_kafka_TopicDescription_t) -> Described {
    unsafe {
        let name = text(sys::rd_kafka_TopicDescription_name(topic));
        if let Err(code) =
            check(sys::rd_kafka_error_code(sys::rd_kafka_TopicDescription_error(topic)))
        {
            return (name, Err(code));
        }
        let id = sys::rd_kafka_TopicDescription_topic_id(topic);
        let halves = (
            sys::rd_kafka_Uuid_most_significant_bits(id),
            sys::rd_kafka_Uuid_least_significant_bits(id),
        );
        let mut count = 0;
        let partitions = sys::rd_kafka_TopicDescription_partitions(topic, &mut count);
        let partitions = items(partitions, count).unwrap_or_default().iter().map(|&partition| {
            let leader = sys::rd_kafka_TopicPartitionInfo_leader(partition);
            (
                sys::rd_kafka_TopicPartitionInfo_partition(partition),
                (!leader.is_null()).then(|| sys::rd_kafka_Node_id(leader)).filter(|id| *id >= 0),
            )
        });
        (name, Ok(Description { id: spell_id(halves), partitions: partitions.collect() }))
    }
}

/// Formats a topic id as Kafka's own tools print it.
fn spell_id((high, low): (i64, i64)) -> String {
    use base64::Engine;
    if (high, low) == (0, 0) {
        return String::new();
    }
    base64::engine::general_purpose::URL_SAFE_NO_PAD
        .encode([high.to_be_bytes(), low.to_be_bytes()].concat())
}
