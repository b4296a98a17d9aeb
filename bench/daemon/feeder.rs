//! A steady stream of sales, as Produce requests of record batches that were encoded beforehand.
//! A client library would take as much CPU as sinkd does, from the machine that they share.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use crc_fast::{CrcAlgorithm::Crc32Iscsi, checksum};

use crate::records::{Records, Shape, varint};

pub const PARTITIONS: i32 = 12;
const PERIOD: Duration = Duration::from_millis(20);

/// Enough that no batch comes round again within zstd's window.
const POOL_RECORDS: usize = 100_000;

pub struct Fed {
    pub records: i64,
    /// From when a request was due until the broker had answered it.
    pub broker_p99: Duration,
}

/// Sends to every partition each period, and calls `each_second`. Records are dated when they were
/// due, so any delay here counts against the sink.
pub fn feed(
    broker: &str,
    topic: &str,
    rate: f64,
    seconds: u32,
    mut each_second: impl FnMut(),
) -> Fed {
    let count = (rate * PERIOD.as_secs_f64() / f64::from(PARTITIONS)).ceil() as usize;
    let mut records = Records::new(Shape::Sales);
    let pool = Vec::from_iter((0..=POOL_RECORDS / count).map(|_| encode(&mut records, count)));
    let (mut batches, mut socket) = (pool.iter().cycle(), TcpStream::connect(broker).unwrap());
    socket.set_nodelay(true).unwrap();
    let (began, began_ms) = (Instant::now(), jiff::Timestamp::now().as_millisecond());
    let per_second = (1000 / PERIOD.as_millis()) as u32;
    let (mut request, mut delays) = (Vec::new(), Vec::new());
    for period in 1..=seconds * per_second {
        let due = PERIOD * period;
        std::thread::sleep(due.saturating_sub(began.elapsed()));
        request.clear();
        // Room for the length; Produce, version 3; id 0; no client or transaction; acks = 1.
        request.extend(b"\0\0\0\0\0\0\0\x03\0\0\0\0\xFF\xFF\xFF\xFF\0\x01");
        request.extend([30_000, 1].map(i32::to_be_bytes).as_flattened());
        request.extend((topic.len() as i16).to_be_bytes().into_iter().chain(topic.bytes()));
        request.extend(PARTITIONS.to_be_bytes());
        for (partition, records) in (0..PARTITIONS).zip(&mut batches) {
            request.extend(partition.to_be_bytes());
            write_batch(records, count as i32, began_ms + due.as_millis() as i64, &mut request);
        }
        let length = request.len() as i32 - 4;
        request[..4].copy_from_slice(&length.to_be_bytes());
        socket.write_all(&request).unwrap();
        // A refusal shows as rows that never arrive.
        let mut length = [0; 4];
        socket.read_exact(&mut length).unwrap();
        socket.read_exact(&mut vec![0; u32::from_be_bytes(length) as usize]).unwrap();
        delays.push(began.elapsed().saturating_sub(due));
        if period % per_second == 0 {
            each_second();
        }
    }
    delays.sort();
    let records = i64::from(seconds * per_second) * i64::from(PARTITIONS) * count as i64;
    Fed { records, broker_p99: delays[delays.len() * 99 / 100] }
}

fn encode(records: &mut Records, count: usize) -> Vec<u8> {
    let mut all = Vec::new();
    for offset in 0..count as u64 {
        let ((key, value), mut record) = (records.next(), vec![0, 0]);
        varint(2 * offset, &mut record);
        for bytes in [key, value] {
            varint(2 * bytes.len() as u64, &mut record);
            record.extend(bytes);
        }
        record.push(0);
        varint(2 * record.len() as u64, &mut all);
        all.extend(record);
    }
    all
}

/// In Kafka's second record format, after its length.
fn write_batch(records: &[u8], count: i32, ms: i64, out: &mut Vec<u8>) {
    const HEADER_BYTES: i32 = 61;
    let length = HEADER_BYTES + records.len() as i32;
    // The base offset takes two zeros; then come the rest's length and the leader's epoch.
    out.extend([length, 0, 0, length - 12, -1].map(i32::to_be_bytes).as_flattened());
    out.extend([2, 0, 0, 0, 0]);
    let checked_from = out.len();
    out.extend([0, 0]);
    out.extend((count - 1).to_be_bytes());
    out.extend([ms, ms].map(i64::to_be_bytes).as_flattened());
    // No producer id, epoch or sequence.
    out.extend([0xFF; 14]);
    out.extend(count.to_be_bytes());
    out.extend(records);
    let crc = checksum(Crc32Iscsi, &out[checked_from..]) as u32;
    out[checked_from - 4..checked_from].copy_from_slice(&crc.to_be_bytes());
}
