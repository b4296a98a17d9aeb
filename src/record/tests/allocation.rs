//! Counts the allocations of the thread under test.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use super::{HeaderList, Record, Scratch, encoder};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn encoding_allocates_nothing_once_warm() {
    let headers: HeaderList = vec![(b"b", Some(b"\xFF")), (b"a", Some(b"\n")), (b"b", None)];
    let value = b"{\n\"\\u00e9\":[1,{\"x\":\"y\"}],\"RECORD_METADATA\":2}";
    let record = Record {
        offset: 1,
        timestamp: None,
        key: Some("\"é".as_bytes()),
        value: Some(value),
        headers: &headers,
    };
    let (mut encoder, mut scratch, mut out) =
        (encoder(""), Scratch::default(), Vec::with_capacity(1 << 20));
    encoder.encode(&record, 0, &mut scratch, &mut out);

    let (before, row_bytes) = (ALLOCATIONS.get(), out.len());
    for _ in 0..1000 {
        encoder.encode(&record, 0, &mut scratch, &mut out);
    }
    assert_eq!((ALLOCATIONS.get() - before, out.len()), (0, 1001 * row_bytes));
    assert!(row_bytes > value.len());
}
