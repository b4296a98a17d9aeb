//! zstd, as every destination uses it.

use std::cell::RefCell;

use bytes::Bytes;
use zstd::bulk::Compressor;

/// Level 1 compresses rows as well as level 3 does, in half the time.
const LEVEL: i32 = 1;

/// One frame of all the parts.
pub(crate) fn frame(parts: &[Bytes]) -> Bytes {
    thread_local! {
        static COMPRESSOR: RefCell<Compressor<'static>> =
            RefCell::new(Compressor::new(LEVEL).expect("a valid level"));
    }
    let raw = match parts {
        [only] => only.clone(),
        _ => parts.concat().into(),
    };
    let compressed = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(&raw));
    let mut compressed = compressed.expect("the output is sized for the worst case");
    compressed.shrink_to_fit();
    compressed.into()
}
