//! Decimals as JSON, with every digit.

use num_bigint::BigInt;

/// Printing takes time that grows with the square of the length.
const MAX_BYTES: usize = 1024;
const MAX_SCALE: u32 = 2500;

/// Snowflake would round a longer number to a double.
const NUMBER_DIGITS: usize = 38;

/// `unscaled` is big-endian two's complement. Writes a number if NUMBER can hold it, else a string.
pub(super) fn write_decimal(unscaled: &[u8], scale: i32, out: &mut Vec<u8>) -> Result<(), String> {
    if unscaled.len() > MAX_BYTES || scale.unsigned_abs() > MAX_SCALE {
        return Err(format!(
            "has a decimal of more than {MAX_BYTES} bytes, or with a scale beyond {MAX_SCALE}"
        ));
    }
    if unscaled.len() > 16 {
        write_scaled(&BigInt::from_signed_bytes_be(unscaled).to_string(), scale, out);
        return Ok(());
    }
    let sign = if unscaled.first().is_some_and(|&first| first >= 0x80) { -1 } else { 0 };
    let number = unscaled.iter().fold(sign, |number: i128, &byte| number << 8 | i128::from(byte));
    write_scaled(itoa::Buffer::new().format(number), scale, out);
    Ok(())
}

fn write_scaled(integer: &str, scale: i32, out: &mut Vec<u8>) {
    let digits = integer.trim_start_matches('-').as_bytes();
    let places = scale.max(0) as usize;
    let whole_zeros = if digits == b"0" { 0 } else { scale.min(0).unsigned_abs() as usize };
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
    let quoted = whole.len().max(1) + whole_zeros + places > NUMBER_DIGITS;
    out.extend(quoted.then_some(b'"'));
    out.extend(integer.starts_with('-').then_some(b'-'));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    out.resize(out.len() + whole_zeros, b'0');
    if places > 0 {
        out.push(b'.');
        out.resize(out.len() + places - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
    out.extend(quoted.then_some(b'"'));
}
