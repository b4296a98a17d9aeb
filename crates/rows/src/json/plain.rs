//! Finds the first quote, backslash or control character in a chunk of a JSON string.

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) use in_a_word as first_special;

pub(super) const CHUNK: usize = 16;

/// After this many plain bytes, a string is likely to be long enough for [`plain_blocks`].
pub(super) const LONG: usize = 4 * CHUNK;

const BLOCK: usize = 64;

/// The length of the whole blocks at the start of `text` that have no special byte.
#[inline(never)]
pub(super) fn plain_blocks(text: &[u8]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(text: &[u8]) -> usize {
            count_blocks(text)
        }
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(text) };
    }
    count_blocks(text)
}

/// A block has no early exit, so the compiler uses the widest vectors that it may.
#[inline(always)]
fn count_blocks(text: &[u8]) -> usize {
    let is_special = |byte: u8| (byte < 0x20) | (byte == b'"') | (byte == b'\\');
    let is_plain =
        |block: &&[u8; BLOCK]| !block.iter().fold(false, |any, &it| any | is_special(it));
    text.as_chunks().0.iter().take_while(is_plain).count() * BLOCK
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) fn first_special(chunk: &[u8; CHUNK]) -> Option<usize> {
    use std::arch::x86_64::{
        _mm_cmpeq_epi8, _mm_loadu_si128, _mm_min_epu8, _mm_movemask_epi8, _mm_or_si128,
        _mm_set1_epi8,
    };
    // SAFETY: every x86-64 processor has SSE2, and the load reads just the chunk.
    let found = unsafe {
        let bytes = _mm_loadu_si128(chunk.as_ptr().cast());
        let quote = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(b'"' as i8));
        let backslash = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(b'\\' as i8));
        let control = _mm_cmpeq_epi8(bytes, _mm_min_epu8(bytes, _mm_set1_epi8(0x1F)));
        _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(quote, backslash), control))
    };
    (found != 0).then(|| found.trailing_zeros() as usize)
}

#[cfg(target_arch = "aarch64")]
#[inline(always)]
pub(super) fn first_special(chunk: &[u8; CHUNK]) -> Option<usize> {
    use std::arch::aarch64::{
        vceqq_u8, vcltq_u8, vdupq_n_u8, vget_lane_u64, vld1q_u8, vorrq_u8, vreinterpret_u64_u8,
        vreinterpretq_u16_u8, vshrn_n_u16,
    };
    // SAFETY: every AArch64 processor has NEON, and the load reads just the chunk.
    let found = unsafe {
        let bytes = vld1q_u8(chunk.as_ptr());
        let quote = vceqq_u8(bytes, vdupq_n_u8(b'"'));
        let backslash = vceqq_u8(bytes, vdupq_n_u8(b'\\'));
        let special = vorrq_u8(vorrq_u8(quote, backslash), vcltq_u8(bytes, vdupq_n_u8(0x20)));
        // NEON has no mask of bits, so this narrows each byte to four.
        vget_lane_u64::<0>(vreinterpret_u64_u8(vshrn_n_u16::<4>(vreinterpretq_u16_u8(special))))
    };
    (found != 0).then(|| found.trailing_zeros() as usize / 4)
}

/// The portable version, which needs no SIMD.
#[cfg(any(test, not(any(target_arch = "x86_64", target_arch = "aarch64"))))]
#[inline(always)]
pub(super) fn in_a_word(chunk: &[u8; CHUNK]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
    chunk.as_chunks().0.iter().zip([0, 8]).find_map(|(half, start)| {
        let word = u64::from_le_bytes(*half);
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let found = (below(word, 0x20) | equal(b'"') | equal(b'\\')) & (ONES << 7);
        (found != 0).then(|| start + found.trailing_zeros() as usize / 8)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_judge_every_byte_in_every_place() {
        for (byte, at) in (0..=u8::MAX).flat_map(|byte| (0..CHUNK).map(move |at| (byte, at))) {
            let mut chunk = [b' '; CHUNK];
            chunk[at] = byte;
            let expected = (byte < 0x20 || byte == b'"' || byte == b'\\').then_some(at);
            assert_eq!([first_special(&chunk), in_a_word(&chunk)], [expected; 2]);
        }
    }

    #[test]
    fn blocks_are_plain_up_to_the_first_with_a_special_byte() {
        for (byte, at) in (0..=u8::MAX).flat_map(|byte| (0..200).map(move |at| (byte, at))) {
            let mut text = [b' '; 200];
            text[at] = byte;
            let end = if byte < 0x20 || byte == b'"' || byte == b'\\' { at } else { text.len() };
            assert_eq!([plain_blocks(&text), count_blocks(&text)], [end / BLOCK * BLOCK; 2]);
        }
    }
}
