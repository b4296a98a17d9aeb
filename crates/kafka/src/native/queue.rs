//! A consumer's events, read directly.
//!
//! The crate's `poll` allocates for each record, drops the partition from errors, and runs a
//! rebalance as a callback that must finish before it returns. Here a rebalance is an event, to
//! be answered when the drain is done.
//!
//! librdkafka's batch call is much cheaper for each record, but it acts on rebalances and only logs
//! other events. So it is used on a second queue, which has nothing but what was fetched.

use std::collections::VecDeque;
use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};
use std::thread::Thread;

use rdkafka::TopicPartitionList;
use rdkafka::bindings as sys;
use rdkafka::client::NativeClient;
use rdkafka::types::RDKafkaRespErr;
use sinkd_core::partition::TopicPartition;

use super::{NativeBox, Received, elements, text};
use crate::{Context, ErrorCode, Fault};

const LOG_DEBUG: i32 = 7;

/// The most records, and about the most bytes, in one [`Polled::Records`]. Their rows then stay in
/// the processor's cache until they are buffered.
const RUN_RECORDS: usize = 256;
const RUN_BYTES: usize = 128 * 1024;

pub enum Polled<'a> {
    /// One or more, all of one partition.
    Records(Vec<Received<'a>>),
    /// Every offset before `offset` has been polled, or holds no record for consumers.
    End {
        partition: TopicPartition,
        offset: i64,
    },
    Assign(Vec<TopicPartition>),
    Revoke(Vec<TopicPartition>),
    Committed(CommitOutcome),
    Fault(Fault),
}

pub struct CommitOutcome {
    /// The error for the request as a whole.
    pub error: Option<ErrorCode>,
    /// Partitions that were refused one by one.
    pub refused: Vec<(TopicPartition, ErrorCode)>,
}

/// Must be dropped before the client that it came from.
pub(crate) struct Queue {
    queue: NativeBox<sys::rd_kafka_queue_t>,
    /// The records, ends and fetch errors of the partitions given to [`Self::take_in_batches`].
    fetched: NativeBox<sys::rd_kafka_queue_t>,
    /// The thread that both queues wake. Boxed, as librdkafka has its address.
    sleeper: Option<Box<Thread>>,
    /// Whether the client's debug messages are passed on.
    pub logs_debug: bool,
    context: Context,
}

// SAFETY: librdkafka's queues may be used from any thread.
unsafe impl Send for Queue {}

fn failure(code: RDKafkaRespErr) -> Option<ErrorCode> {
    Some(code.into()).filter(|code| *code != ErrorCode::NoError)
}

/// # Safety
/// `element` comes from librdkafka.
unsafe fn name(element: &sys::rd_kafka_topic_partition_t) -> TopicPartition {
    TopicPartition { topic: unsafe { text(element.topic) }.into(), partition: element.partition }
}

impl Queue {
    /// `None` unless the client has a group.
    pub fn of(client: &NativeClient, context: Context) -> Option<Self> {
        // SAFETY: each call returns a new handle.
        let [queue, fetched] = [sys::rd_kafka_queue_get_consumer, sys::rd_kafka_queue_new]
            .map(|get| unsafe { NativeBox::new(get(client.ptr()), sys::rd_kafka_queue_destroy) });
        Some(Self { queue: queue?, fetched: fetched?, sleeper: None, logs_debug: true, context })
    }

    /// Unparks `thread` whenever there is something to poll.
    pub fn wake(&mut self, thread: Option<Thread>) {
        unsafe extern "C" fn unpark(_: *mut sys::rd_kafka_t, thread: *mut c_void) {
            unsafe { &*thread.cast::<Thread>() }.unpark();
        }
        let thread = thread.map(Box::new);
        let address = thread.as_deref().map_or(null(), std::ptr::from_ref).cast_mut().cast();
        for queue in [&self.queue, &self.fetched] {
            let callback = thread.is_some().then_some(unpark as unsafe extern "C" fn(_, _));
            // SAFETY: the box is kept until the callback is replaced, which takes the same lock as
            // calling it.
            unsafe { sys::rd_kafka_queue_cb_event_enable(queue.get(), callback, address) };
        }
        self.sleeper = thread;
    }

    /// Call it after each seek, as the client forgets it when a partition is unassigned.
    pub fn take_in_batches(&self, client: &NativeClient, name: &TopicPartition) {
        let Ok(topic) = CString::new(&*name.topic) else { return };
        // SAFETY: the first call returns a new handle, and the second counts its own reference.
        unsafe {
            let own =
                sys::rd_kafka_queue_get_partition(client.ptr(), topic.as_ptr(), name.partition);
            if let Some(own) = NativeBox::new(own, sys::rd_kafka_queue_destroy) {
                sys::rd_kafka_queue_forward(own.get(), self.fetched.get());
            }
        }
    }

    /// The result arrives as [`Polled::Committed`].
    pub fn commit(
        &self,
        client: &NativeClient,
        offsets: &TopicPartitionList,
    ) -> Result<(), ErrorCode> {
        // SAFETY: all three are live, and librdkafka copies the list.
        let code = unsafe {
            sys::rd_kafka_commit_queue(
                client.ptr(),
                offsets.ptr(),
                self.queue.get(),
                None,
                null_mut(),
            )
        };
        failure(code).map_or(Ok(()), Err)
    }

    /// The number of events that are waiting.
    pub fn length(&self) -> usize {
        // SAFETY: the queues are live.
        [&self.queue, &self.fetched]
            .map(|it| unsafe { sys::rd_kafka_queue_length(it.get()) })
            .iter()
            .sum()
    }

    /// Appends up to `most` records, and the events among them. Never waits.
    pub fn poll<'a>(&'a self, most: usize, polled: &mut VecDeque<Polled<'a>>) {
        let mut messages = Vec::with_capacity(most);
        // SAFETY: the call writes at most `most` messages, and returns how many.
        unsafe {
            let count = sys::rd_kafka_consume_batch_queue(
                self.fetched.get(),
                0,
                messages.as_mut_ptr(),
                most,
            );
            messages.set_len(count.try_into().unwrap_or(0));
        }
        // The other events are read later and put first, so that the news of a topic's new id comes
        // before any of its records.
        let mut room = most - messages.len();
        let mut run_bytes = RUN_BYTES;
        let mut add = |message, polled: &mut VecDeque<Polled<'a>>| {
            // SAFETY: both calls hand over their messages.
            match (unsafe { Received::new(message) }, polled.back_mut()) {
                (Err(event), _) => polled.push_back(event),
                (Ok(next), Some(Polled::Records(run)))
                    if run_bytes < RUN_BYTES
                        && run.len() < RUN_RECORDS
                        && run[0].place() == next.place() =>
                {
                    run_bytes += next.bytes();
                    run.push(next)
                }
                (Ok(first), _) => {
                    run_bytes = first.bytes();
                    let mut run = Vec::with_capacity(RUN_RECORDS.min(most));
                    run.push(first);
                    polled.push_back(Polled::Records(run))
                }
            }
        };
        // SAFETY: the queue is live, and the event is ours.
        while let Some(event) = unsafe {
            NativeBox::new(
                sys::rd_kafka_queue_poll(self.queue.get(), 0),
                sys::rd_kafka_event_destroy,
            )
        } {
            // SAFETY: only a fetch event has a message. Destroying the message destroys the event.
            let message = unsafe { sys::rd_kafka_event_message_next(event.get()) };
            if message.is_null() {
                polled.extend(read_rare(&event, self));
                continue;
            }
            std::mem::forget(event);
            add(message.cast_mut(), polled);
            room = room.saturating_sub(1);
            if room == 0 && messages.is_empty() {
                break;
            }
        }
        messages.into_iter().for_each(|message| add(message, polled));
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.wake(None);
    }
}

/// What an error means, given the partition and offset that it is about, if any.
pub(super) fn failed(
    code: ErrorCode,
    place: Option<(TopicPartition, i64)>,
    description: String,
    fatal: bool,
) -> Polled<'static> {
    match (code, place) {
        (ErrorCode::PartitionEOF, Some((partition, offset))) => Polled::End { partition, offset },
        (code, place) => {
            let (partition, offset) = place.unzip();
            Polled::Fault(Fault {
                code,
                description,
                fatal,
                partition,
                offset: offset.unwrap_or(-1),
            })
        }
    }
}

#[cold]
fn read_rare(event: &NativeBox<sys::rd_kafka_event_t>, queue: &Queue) -> Option<Polled<'static>> {
    let event = event.get();
    // SAFETY: the event is live, each accessor matches its type, and all is copied out of it.
    unsafe {
        let code = sys::rd_kafka_event_error(event);
        let listed = || elements(sys::rd_kafka_event_topic_partition_list(event)).iter();
        match sys::rd_kafka_event_type(event) {
            sys::RD_KAFKA_EVENT_REBALANCE => {
                let partitions = listed().map(|element| name(element)).collect();
                let assigns = code == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
                Some(if assigns { Polled::Assign(partitions) } else { Polled::Revoke(partitions) })
            }
            sys::RD_KAFKA_EVENT_OFFSET_COMMIT => {
                let refused =
                    listed().filter_map(|element| Some((name(element), failure(element.err)?)));
                Some(Polled::Committed(CommitOutcome {
                    error: failure(code),
                    refused: refused.collect(),
                }))
            }
            sys::RD_KAFKA_EVENT_ERROR => {
                let place = NativeBox::new(
                    sys::rd_kafka_event_topic_partition(event),
                    sys::rd_kafka_topic_partition_destroy,
                );
                let place = place.map(|place| (name(&*place.get()), (*place.get()).offset));
                let description = text(sys::rd_kafka_event_error_string(event));
                let is_fatal = sys::rd_kafka_event_error_is_fatal(event) != 0;
                Some(failed(failure(code)?, place, description, is_fatal))
            }
            sys::RD_KAFKA_EVENT_LOG => {
                let (mut facility, mut message, mut level) = (null(), null(), 0);
                sys::rd_kafka_event_log(event, &mut facility, &mut message, &mut level);
                let message = text(message);
                if level != LOG_DEBUG || queue.logs_debug {
                    queue.context.pass_on(level == LOG_DEBUG, &text(facility), &message);
                }
                Fault::of_new_topic_id(message).map(Polled::Fault)
            }
            _ => None,
        }
    }
}
