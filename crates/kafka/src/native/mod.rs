//! Safe wrappers for what the `rdkafka` crate leaves out, or does in a way that can panic.

mod admin;
mod group;
pub(super) mod live;
mod queue;
mod received;
mod token;
mod waker;

use std::ffi::{CStr, CString, c_char};
use std::ptr::NonNull;

use rdkafka::TopicPartitionList;
use rdkafka::bindings as sys;

pub(super) use admin::{describe_topics, group_has_offsets};
pub(super) use group::{delete_offsets, describe_group, member_id};
pub(super) use queue::Queue;
pub use queue::{CommitOutcome, Polled};
pub use received::Received;
pub(super) use token::{Native, Token, TokenSubscribers, WithTokens};
pub(super) use waker::BrokerWaker;

/// An object that librdkafka handed over, with the function that destroys it.
struct NativeBox<T> {
    pointer: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T),
}

impl<T> NativeBox<T> {
    /// # Safety
    /// `pointer` is null or the caller's to give, and `destroy` is its destructor.
    unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        NonNull::new(pointer).map(|pointer| Self { pointer, destroy })
    }

    fn get(&self) -> *mut T {
        self.pointer.as_ptr()
    }
}

impl<T> Drop for NativeBox<T> {
    fn drop(&mut self) {
        // SAFETY: the caller of `new` promised that we own the pointer and `destroy` frees it.
        unsafe { (self.destroy)(self.get()) }
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// # Safety
/// `pointer` is null or a C string.
unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        String::new()
    } else {
        unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
    }
}

/// # Safety
/// `pointer` is null, or has `count` items that last for `'a`.
unsafe fn items<'a, T>(pointer: *const T, count: usize) -> Option<&'a [T]> {
    (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer, count) })
}

/// # Safety
/// `list` is null, or a list that lasts for `'a`.
unsafe fn elements<'a>(
    list: *const sys::rd_kafka_topic_partition_list_t,
) -> &'a [sys::rd_kafka_topic_partition_t] {
    unsafe {
        list.as_ref().and_then(|list| items(list.elems, list.cnt as usize)).unwrap_or_default()
    }
}

/// The commit metadata of each element. The crate's own accessor panics unless it is UTF-8.
pub(super) fn commit_metadata(list: &TopicPartitionList) -> Vec<&[u8]> {
    // SAFETY: the list owns its elements and their metadata, and stays borrowed.
    unsafe {
        let metadata = |element: &sys::rd_kafka_topic_partition_t| {
            items(element.metadata.cast(), element.metadata_size)
        };
        elements(list.ptr()).iter().map(|element| metadata(element).unwrap_or_default()).collect()
    }
}

pub(super) fn leader_epochs(list: &TopicPartitionList) -> Vec<Option<i32>> {
    // SAFETY: the list owns its elements, and stays borrowed.
    unsafe {
        let epoch = |element| sys::rd_kafka_topic_partition_get_leader_epoch(element);
        elements(list.ptr()).iter().map(|element| known_epoch(epoch(element))).collect()
    }
}

pub(super) fn set_leader_epochs(
    list: &mut TopicPartitionList,
    epochs: impl Iterator<Item = Option<i32>>,
) {
    for (index, epoch) in (0..list.count()).zip(epochs) {
        // SAFETY: the index is within the list, which is borrowed mutably.
        unsafe {
            let element = (*list.ptr()).elems.add(index);
            sys::rd_kafka_topic_partition_set_leader_epoch(element, epoch.unwrap_or(-1));
        }
    }
}

fn known_epoch(epoch: i32) -> Option<i32> {
    (epoch >= 0).then_some(epoch)
}

/// Sets each element to how far the client has been polled. The crate does it for all partitions.
pub(super) fn fill_positions(
    client: &rdkafka::client::NativeClient,
    list: &mut TopicPartitionList,
) {
    // SAFETY: both are live, and the list is borrowed mutably.
    unsafe { sys::rd_kafka_position(client.ptr(), list.ptr()) };
}

/// The high watermark in the client's cache, or a negative number. Asking also makes the client's
/// object for the partition.
pub(super) fn cached_end(
    client: &rdkafka::client::NativeClient,
    topic: &str,
    partition: i32,
) -> i64 {
    let Ok(topic) = CString::new(topic) else { return -1 };
    let (mut low, mut high) = (-1, -1);
    // SAFETY: every pointer is live for the call, which only reads the client's cache.
    unsafe {
        sys::rd_kafka_get_watermark_offsets(
            client.ptr(),
            topic.as_ptr(),
            partition,
            &mut low,
            &mut high,
        )
    };
    high
}

/// Lets a group on the client's mock cluster form without the three seconds' wait.
pub(super) fn hurry_mock_groups(client: &rdkafka::client::NativeClient) {
    // SAFETY: the client is live and owns the cluster, if it has one.
    unsafe {
        let cluster = sys::rd_kafka_handle_mock_cluster(client.ptr());
        if !cluster.is_null() {
            sys::rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 100);
        }
    }
}
