//! One column's pages: plain values after run-length levels, compressed with zstd.

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type as Physical, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::data_type::ByteArray;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use sinkd_util::compress;

use super::kind::Kind;
use super::scalar::Scalar;

const PAGE_BYTES: usize = 32 * 1024;
/// For pages of nulls, whose levels take almost no room.
const PAGE_VALUES: usize = 1 << 20;
/// A chunk with a longer value has no bounds.
const BOUND_BYTES: usize = 64;

/// How deep a value is: `repetition` is the list in which it continues, and `definition` how many of its
/// ancestors are not null.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Levels {
    pub repetition: u8,
    pub definition: u8,
}

pub(super) struct Column {
    pub kind: Kind,
    physical: Physical,
    /// The highest that its values can have.
    most: Levels,
    /// The open page's levels, each with its count, and its values.
    runs: Vec<(Levels, u32)>,
    values: Vec<u8>,
    chunk: Chunk,
}

/// The finished pages of the current row group.
#[derive(Default)]
struct Chunk {
    pages: Vec<Bytes>,
    bytes: usize,
    raw_bytes: usize,
    count: i64,
    nulls: u64,
    /// The least and the greatest value, as they are stored.
    bounds: Option<[Vec<u8>; 2]>,
    is_unbounded: bool,
}

/// The length of the open page.
pub(super) struct Mark(usize, Option<(Levels, u32)>, usize);

impl Column {
    pub fn new(kind: Kind, most: Levels) -> Self {
        Self {
            physical: kind.physical(),
            kind,
            most,
            runs: Vec::new(),
            values: Vec::new(),
            chunk: Chunk::default(),
        }
    }

    #[inline]
    pub fn push_levels(&mut self, levels: Levels) {
        match self.runs.last_mut() {
            Some((last, count)) if *last == levels => *count += 1,
            _ => self.runs.push((levels, 1)),
        }
    }

    #[inline]
    pub fn push_bytes(&mut self, repetition: u8, bytes: &[u8]) {
        self.push_levels(Levels { repetition, ..self.most });
        self.values.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
        self.values.extend_from_slice(bytes);
    }

    #[inline]
    pub fn push(&mut self, repetition: u8, value: Scalar) {
        let out = &mut self.values;
        match (value, self.physical) {
            (Scalar::Bytes(bytes), _) => return self.push_bytes(repetition, &bytes),
            (Scalar::Integer(it), Physical::INT64) => {
                out.extend_from_slice(&(it as i64).to_le_bytes())
            }
            (Scalar::Integer(it), Physical::INT32) => {
                out.extend_from_slice(&(it as i32).to_le_bytes())
            }
            // Packed into bits once the page is full.
            (Scalar::Integer(it), Physical::BOOLEAN) => out.push(it as u8),
            (Scalar::Integer(it), _) => out.extend_from_slice(&it.to_be_bytes()),
            (Scalar::Float(it), Physical::FLOAT) => {
                out.extend_from_slice(&(it as f32).to_le_bytes())
            }
            (Scalar::Float(it), _) => out.extend_from_slice(&it.to_le_bytes()),
        }
        self.push_levels(Levels { repetition, ..self.most });
    }

    pub fn mark(&self) -> Mark {
        Mark(self.runs.len(), self.runs.last().copied(), self.values.len())
    }

    /// No page may have been cut since.
    pub fn go_back(&mut self, &Mark(runs, last, values): &Mark) {
        self.runs.truncate(runs.saturating_sub(1));
        self.runs.extend(last);
        self.values.truncate(values);
    }

    pub fn held_bytes(&self) -> usize {
        size_of::<Self>()
            + self.chunk.bytes
            + self.values.capacity()
            + self.runs.capacity() * size_of::<(Levels, u32)>()
    }

    /// Call it only between rows.
    pub fn cut_page_if_full(&mut self) {
        let is_long = self.runs.last().is_some_and(|(_, count)| *count as usize >= PAGE_VALUES);
        if is_long || self.values.len() + 8 * self.runs.len() >= PAGE_BYTES {
            self.cut_page();
        }
    }

    fn cut_page(&mut self) {
        if self.runs.is_empty() {
            return;
        }
        let (runs, values) = (std::mem::take(&mut self.runs), std::mem::take(&mut self.values));
        let mut raw = Vec::with_capacity(values.len() + 64);
        write_levels(&runs, self.most.repetition, |it| it.repetition, &mut raw);
        write_levels(&runs, self.most.definition, |it| it.definition, &mut raw);
        match self.physical {
            Physical::BOOLEAN => raw.extend(
                values.chunks(8).map(|bits| bits.iter().rfold(0, |byte, bit| byte << 1 | bit)),
            ),
            _ => raw.extend_from_slice(&values),
        }
        self.widen_bounds(&values);
        let (raw_bytes, num_values) = (raw.len(), runs.iter().map(|(_, count)| count).sum());
        let buf = compress::frame_of(&raw);
        let (levels, mut written) =
            (Encoding::RLE, TrackedWrite::new(Vec::with_capacity(buf.len() + 32)));
        let page = Page::DataPage {
            buf,
            num_values,
            encoding: Encoding::PLAIN,
            def_level_encoding: levels,
            rep_level_encoding: levels,
            statistics: None,
        };
        let sizes = SerializedPageWriter::new(&mut written)
            .write_page(CompressedPage::new(page, raw_bytes));
        let (sizes, page) = sizes
            .and_then(|sizes| Ok((sizes, written.into_inner()?)))
            .expect("writing to memory does not fail");
        let chunk = &mut self.chunk;
        chunk.raw_bytes += sizes.uncompressed_size;
        chunk.bytes += chunk.pages.push_mut(page.into()).len();
        chunk.count += i64::from(num_values);
        chunk.nulls += runs
            .iter()
            .filter(|(it, _)| it.definition < self.most.definition)
            .map(|(_, count)| u64::from(*count))
            .sum::<u64>();
    }

    fn widen_bounds(&mut self, values: &[u8]) {
        let chunk = &mut self.chunk;
        match self.physical {
            _ if chunk.is_unbounded || values.is_empty() => {}
            Physical::BOOLEAN => chunk.widen_by(values, |[it]: [u8; 1]| it),
            Physical::INT32 => chunk.widen_by(values, i32::from_le_bytes),
            Physical::INT64 => chunk.widen_by(values, i64::from_le_bytes),
            Physical::FLOAT => chunk.widen_by(values, f32::from_le_bytes),
            Physical::DOUBLE => chunk.widen_by(values, f64::from_le_bytes),
            Physical::FIXED_LEN_BYTE_ARRAY => chunk.widen_by(values, i128::from_be_bytes),
            _ if matches!(self.kind, Kind::Json | Kind::Unknown) => chunk.is_unbounded = true,
            _ => chunk.widen_by_bytes(values),
        }
    }

    /// Gives out the row group's pages, which start at `position`, and moves that on.
    pub fn end_chunk(
        &mut self,
        column: &ColumnDescPtr,
        position: &mut usize,
        out: &mut Vec<Bytes>,
    ) -> ColumnChunkMetaData {
        self.cut_page();
        let chunk = std::mem::take(&mut self.chunk);
        let described = ColumnChunkMetaData::builder(column.clone())
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
            .set_num_values(chunk.count)
            .set_data_page_offset(*position as i64)
            .set_total_compressed_size(chunk.bytes as i64)
            .set_total_uncompressed_size(chunk.raw_bytes as i64)
            .set_statistics(chunk.statistics(self.physical));
        *position += chunk.bytes;
        out.extend(chunk.pages);
        described.build().expect("plain fields are valid")
    }
}

impl Chunk {
    fn widen_by<const N: usize, T: PartialOrd>(
        &mut self,
        values: &[u8],
        read: impl Fn([u8; N]) -> T,
    ) {
        let (values, known) = (
            values.as_chunks::<N>().0,
            self.bounds.iter().flatten().filter_map(|it| it.first_chunk()),
        );
        let (mut least, mut greatest) = (values[0], values[0]);
        for &bytes in known.chain(values) {
            let value = read(bytes);
            // A NaN has no place in the order.
            self.is_unbounded |= value.partial_cmp(&value).is_none();
            if value < read(least) {
                least = bytes;
            } else if value > read(greatest) {
                greatest = bytes;
            }
        }
        self.bounds = Some([least.into(), greatest.into()]);
    }

    fn widen_by_bytes(&mut self, mut values: &[u8]) {
        let known = self.bounds.take();
        let mut bounds =
            known.as_ref().map(|both| both.each_ref().map(|it| Headed::new(it, it.len())));
        while let Some((length, rest)) = values.split_first_chunk() {
            let length = u32::from_le_bytes(*length) as usize;
            if length > BOUND_BYTES {
                return self.is_unbounded = true;
            }
            let value = Headed::new(rest, length);
            values = &rest[length..];
            let [least, greatest] = bounds.get_or_insert([value; 2]);
            if value.is_below(least) {
                *least = value;
            } else if greatest.is_below(&value) {
                *greatest = value;
            }
        }
        self.bounds = bounds.map(|both| both.map(|it| it.bytes.into()));
    }

    fn statistics(&self, physical: Physical) -> Statistics {
        fn pair<const N: usize, T>(
            bounds: Option<&[Vec<u8>; 2]>,
            read: impl Fn([u8; N]) -> T,
        ) -> [Option<T>; 2] {
            [0, 1].map(|index| Some(read(*bounds?[index].first_chunk()?)))
        }
        let bounds = self.bounds.as_ref().filter(|_| !self.is_unbounded);
        let bytes = [0, 1].map(|index| bounds.map(|it| ByteArray::from(it[index].clone())));
        macro_rules! of {
            ($kind:ident, $pair:expr) => {{
                let [least, greatest] = $pair;
                Statistics::$kind(least, greatest, None, Some(self.nulls), false)
            }};
        }
        // Parquet wants a zero as the least value to be negative, and as the greatest positive.
        let signed = |[least, greatest]: [Option<f64>; 2]| {
            [least.map(|it| if it == 0.0 { -0.0 } else { it }), greatest.map(|it| it + 0.0)]
        };
        let statistics = match physical {
            Physical::BOOLEAN => of!(boolean, pair(bounds, |[it]: [u8; 1]| it == 1)),
            Physical::INT32 => of!(int32, pair(bounds, i32::from_le_bytes)),
            Physical::INT64 => of!(int64, pair(bounds, i64::from_le_bytes)),
            Physical::FLOAT => of!(
                float,
                signed(pair(bounds, |it| f32::from_le_bytes(it).into()))
                    .map(|it| it.map(|it| it as f32))
            ),
            Physical::DOUBLE => of!(double, signed(pair(bounds, f64::from_le_bytes))),
            Physical::FIXED_LEN_BYTE_ARRAY => {
                of!(fixed_len_byte_array, bytes.map(|it| it.map(Into::into)))
            }
            _ => of!(byte_array, bytes),
        };
        // Readers trust the bounds of floats only if they know that there is no NaN.
        match statistics {
            Statistics::Float(it) => Statistics::Float(it.with_nan_count(bounds.map(|_| 0))),
            Statistics::Double(it) => Statistics::Double(it.with_nan_count(bounds.map(|_| 0))),
            other => other,
        }
    }
}

/// A value with its first 16 bytes as a number, which settles most comparisons without a call.
#[derive(Clone, Copy)]
struct Headed<'a> {
    head: u128,
    bytes: &'a [u8],
}

impl<'a> Headed<'a> {
    /// The value is the first `length` bytes of `text`.
    #[inline(always)]
    fn new(text: &'a [u8], length: usize) -> Self {
        let padded = || std::array::from_fn(|at| text.get(at).copied().unwrap_or(0));
        let head = u128::from_be_bytes(text.first_chunk().copied().unwrap_or_else(padded));
        Self { head: head & !u128::MAX.unbounded_shr(8 * length as u32), bytes: &text[..length] }
    }

    #[inline(always)]
    fn is_below(&self, other: &Self) -> bool {
        match self.head == other.head {
            false => self.head < other.head,
            true if self.bytes.len().min(other.bytes.len()) <= 16 => {
                self.bytes.len() < other.bytes.len()
            }
            true => self.bytes < other.bytes,
        }
    }
}

/// Their length, and then each run as its count and its level. A column that has only level 0 stores none.
fn write_levels(runs: &[(Levels, u32)], most: u8, level: impl Fn(Levels) -> u8, out: &mut Vec<u8>) {
    if most == 0 {
        return;
    }
    let start = out.len();
    out.extend([0; 4]);
    for same in runs.chunk_by(|a, b| level(a.0) == level(b.0)) {
        let mut header = same.iter().map(|(_, count)| u64::from(*count)).sum::<u64>() << 1;
        while header >= 0x80 {
            out.push(header as u8 | 0x80);
            header >>= 7;
        }
        out.extend([header as u8, level(same[0].0)]);
    }
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

#[cfg(test)]
mod tests {
    use super::Headed;

    #[test]
    fn heads_sort_as_their_values_do_whatever_follows_them() {
        let ends: [&[u8]; 5] = [b"", b"\0", b"\0\0", b"a", b"\xFF"];
        let values = [0, 1, 14, 15, 16, 17]
            .map(|length| ends.map(|end| [&vec![b'a'; length], end].concat()))
            .concat();
        for (a, b) in values.iter().flat_map(|a| values.iter().map(move |b| (a, b))) {
            let followed = [a, &[0xEE; 20][..]].concat();
            assert_eq!(
                Headed::new(&followed, a.len()).is_below(&Headed::new(b, b.len())),
                a < b,
                "{a:?} {b:?}"
            );
        }
    }
}
