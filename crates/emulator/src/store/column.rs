//! Column types, and the casts from JSON into them.

mod structured;

use std::borrow::Cow;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::fmt::temporal::Pieces;
use num_bigint::BigUint;
use rusqlite::types::ValueRef;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Column {
    pub name: String,
    /// The SQLite column: the name, with a suffix if that is taken in another case. It is set when
    /// the column joins a table.
    pub(super) stored_as: String,
    pub kind: ColumnType,
    pub not_null: bool,
    pub default: Option<ColumnDefault>,
    /// Whether `ALTER TABLE` added the column during this process's life.
    #[serde(skip)]
    pub(super) was_added: bool,
}

impl Column {
    pub fn new(name: String, kind: ColumnType) -> Self {
        let stored_as = String::new();
        Self { name, stored_as, kind, not_null: false, default: None, was_added: false }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum ColumnDefault {
    Json(String),
    Now,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum ColumnType {
    Number {
        precision: u32,
        scale: u32,
    },
    /// Only in tables that an earlier version made. It has no scale, so 1 and 1.5 both fit, as
    /// in a DECFLOAT.
    AnyNumber,
    /// Iceberg's `int` and `long`.
    Integer {
        bits: u32,
    },
    Float,
    Varchar {
        length: u32,
    },
    Binary,
    Boolean,
    Date,
    Time,
    TimestampNtz,
    TimestampLtz,
    TimestampTz,
    /// A time or a timestamp with fewer than nine digits after the second.
    Coarse {
        kind: Box<ColumnType>,
        digits: u32,
    },
    Variant,
    Object,
    Array,
    Struct(Vec<(String, ColumnType)>),
    List(Box<ColumnType>),
    Map(Box<ColumnType>, Box<ColumnType>),
}

/// A value on its way into SQLite.
pub(super) enum Cell<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
    Blob(Vec<u8>),
}

impl Cell<'_> {
    pub(super) fn as_sql(&self) -> ValueRef<'_> {
        match self {
            Self::Null => ValueRef::Null,
            Self::Integer(integer) => ValueRef::Integer(*integer),
            Self::Real(real) => ValueRef::Real(*real),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        }
    }

    /// Makes the value slightly wrong.
    pub(super) fn alter(&mut self) {
        match self {
            Self::Null => {}
            Self::Integer(integer) => *integer ^= 1,
            Self::Real(real) => *real = f64::from(*real as f32),
            Self::Blob(bytes) => drop(bytes.pop()),
            Self::Text(text) => match text.rfind('2') {
                Some(at) => text.to_mut().replace_range(at..=at, "1"),
                None => *self = Self::Null,
            },
        }
    }
}

impl ColumnType {
    pub const VARCHAR_LENGTH_DEFAULT: u32 = 16_777_216;

    /// The type of a column that schema evolution adds for this value, whatever comes later.
    pub(super) fn inferred(json: &str) -> Self {
        match json.as_bytes().first() {
            Some(b'{' | b'[') => Self::Variant,
            Some(b't' | b'f') => Self::Boolean,
            Some(b'-' | b'0'..=b'9') => {
                let places = json.split_once('.').map_or(0, |(_, fraction)| fraction.len());
                match json.contains(['e', 'E']) || json.len() > 38 {
                    true => Self::Float,
                    false => Self::Number { precision: 38, scale: places as u32 },
                }
            }
            // The length keeps out the compact form, which Snowflake does not take for a date.
            _ if json.len() == 12
                && json.trim_matches('"').parse::<jiff::civil::Date>().is_ok() =>
            {
                Self::Date
            }
            _ => Self::Varchar { length: Self::VARCHAR_LENGTH_DEFAULT },
        }
    }

    /// Why an Iceberg table of this version cannot have the type.
    pub fn iceberg_problem(&self, version: u32) -> Option<&'static str> {
        match self {
            Self::Variant if version < 3 => Some("a VARIANT needs ICEBERG_VERSION = 3"),
            Self::Varchar { length } if *length < Self::VARCHAR_LENGTH_DEFAULT => {
                Some("text in an Iceberg table has no length; use STRING")
            }
            Self::TimestampNtz | Self::TimestampLtz if version >= 3 => None,
            Self::Coarse { kind, digits: 6 } if !matches!(**kind, Self::TimestampTz) => None,
            Self::Coarse { .. }
            | Self::Time
            | Self::TimestampNtz
            | Self::TimestampLtz
            | Self::TimestampTz => Some(
                "Iceberg has TIME(6), TIMESTAMP_NTZ(6) and TIMESTAMP_LTZ(6), and from version 3 the last two with 9",
            ),
            Self::Object | Self::Array => Some("Iceberg needs the types of what is inside"),
            Self::Struct(fields) => {
                fields.iter().find_map(|(_, kind)| kind.iceberg_problem(version))
            }
            Self::List(item) | Self::Map(_, item) => item.iceberg_problem(version),
            _ => None,
        }
    }

    /// Casts one well-formed JSON value. `None` means that it does not fit the type.
    pub(super) fn cast<'a>(&self, json: &'a str) -> Option<Cell<'a>> {
        // A VARIANT keeps JSON's null, which IS NULL does not find.
        if json == "null" && !matches!(self, Self::Variant) {
            return Some(Cell::Null);
        }
        let as_sent = Cell::Text(json.into());
        match *self {
            Self::Struct(ref fields) => structured::is_struct(json, fields).then_some(as_sent),
            Self::List(ref item) => structured::is_list(json, item).then_some(as_sent),
            Self::Map(ref key, ref item) => structured::is_map(json, key, item).then_some(as_sent),
            Self::Variant => Some(as_sent),
            Self::Object => json.starts_with('{').then_some(as_sent),
            Self::Array => json.starts_with('[').then_some(as_sent),
            Self::Varchar { length } => {
                let (text, length) = (unquote(json)?, length as usize);
                (text.len() <= length || text.chars().count() <= length).then_some(Cell::Text(text))
            }
            Self::Number { precision, scale } => {
                let text = rounded(unquote(json)?, scale)?;
                let fits = integer_digits(&text)? <= i64::from(precision) - i64::from(scale);
                fits.then(|| exact_number(without_trailing_zeros(text)))
            }
            Self::Integer { bits } => {
                let integer: i64 = rounded(unquote(json)?, 0)?.parse().ok()?;
                (bits == 64 || i32::try_from(integer).is_ok()).then_some(Cell::Integer(integer))
            }
            Self::Coarse { ref kind, digits } => match kind.cast(json)? {
                Cell::Text(text) => Some(Cell::Text(with_fraction_cut(text, digits as usize))),
                other => Some(other),
            },
            Self::AnyNumber => {
                unquote(json).filter(|text| integer_digits(text).is_some()).map(exact_number)
            }
            // Unlike the others, this one takes NaN and infinity.
            Self::Float => {
                let text = unquote(json)?;
                Some(match text.parse::<f64>().ok()? {
                    whole if whole.fract() == 0.0 && whole.abs() < 9e18 => {
                        Cell::Integer(whole as i64)
                    }
                    real if real.is_finite() => Cell::Real(real),
                    _ => Cell::Text(text),
                })
            }
            Self::Boolean => boolean(json).map(|value| Cell::Integer(value.into())),
            Self::Binary => {
                let text = unquote(json).filter(|_| json.starts_with('"'))?;
                BASE64_STANDARD.decode(&*text).ok().map(Cell::Blob)
            }
            Self::Time => unquote(json)
                .filter(|text| text.trim_end_matches('Z').parse::<jiff::civil::Time>().is_ok())
                .map(Cell::Text),
            Self::Date | Self::TimestampNtz | Self::TimestampLtz | Self::TimestampTz => {
                timestamp(unquote(json)?).map(Cell::Text)
            }
        }
    }
}

/// As `DESCRIBE TABLE` writes it.
impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Number { precision, scale } => return write!(f, "NUMBER({precision},{scale})"),
            Self::Varchar { length } => return write!(f, "VARCHAR({length})"),
            Self::Coarse { kind, digits } => {
                return f.write_str(&kind.to_string().replace('9', &digits.to_string()));
            }
            Self::Struct(fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|(name, kind)| format!("{name} {kind}")).collect();
                return write!(f, "OBJECT({})", fields.join(", "));
            }
            Self::List(item) => return write!(f, "ARRAY({item})"),
            Self::Map(key, item) => return write!(f, "MAP({key}, {item})"),
            Self::Integer { bits: 32 } => "NUMBER(10,0)",
            Self::Integer { .. } => "NUMBER(19,0)",
            Self::AnyNumber => "DECFLOAT(38)",
            Self::Float => "FLOAT",
            Self::Binary => "BINARY(8388608)",
            Self::Boolean => "BOOLEAN",
            Self::Date => "DATE",
            Self::Time => "TIME(9)",
            Self::TimestampNtz => "TIMESTAMP_NTZ(9)",
            Self::TimestampLtz => "TIMESTAMP_LTZ(9)",
            Self::TimestampTz => "TIMESTAMP_TZ(9)",
            Self::Variant => "VARIANT",
            Self::Object => "OBJECT",
            Self::Array => "ARRAY",
        })
    }
}

/// The contents of a JSON string, or the text of any other value.
fn unquote(json: &str) -> Option<Cow<'_, str>> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if inner.contains('\\') => serde_json::from_str(json).ok().map(Cow::Owned),
        Some(inner) => Some(inner.into()),
        None => Some(json.into()),
    }
}

/// How many digits a decimal has before its point, or `None` if the text is not a decimal.
fn integer_digits(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
        None => (unsigned, 0),
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let Some(zeros) = digits().position(|digit| digit != b'0') else { return Some(0) };
    Some(whole.len() as i64 - zeros as i64 + i64::from(exponent))
}

/// Rounds half away from zero. `None` if the text is not a decimal that any NUMBER could hold.
fn rounded(text: Cow<'_, str>, scale: u32) -> Option<Cow<'_, str>> {
    let whole_digits = integer_digits(&text).filter(|digits| *digits <= 38)?;
    let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    if places <= scale as usize && !text.contains(['e', 'E']) {
        return Some(text);
    }
    let Ok(kept) = usize::try_from(whole_digits + i64::from(scale)) else {
        return Some("0".into());
    };
    let mantissa = text.split(['e', 'E']).next()?.bytes().filter(u8::is_ascii_digit);
    let significant = mantissa.skip_while(|digit| *digit == b'0').chain(std::iter::repeat(b'0'));
    let digits: Vec<_> = significant.take(kept + 1).collect();
    let unscaled = (BigUint::parse_bytes(&digits, 10)? + 5u32) / 10u32;
    let sign = if text.starts_with('-') && unscaled != BigUint::ZERO { "-" } else { "" };
    let digits = format!("{:0>1$}", unscaled.to_string(), scale as usize + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale as usize);
    Some(format!("{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" }).into())
}

fn with_fraction_cut(mut text: Cow<'_, str>, digits: usize) -> Cow<'_, str> {
    if let Some(point) = text.find('.') {
        let present = text[point + 1..].bytes().take_while(u8::is_ascii_digit).count();
        if present > digits {
            let from = if digits == 0 { point } else { point + 1 + digits };
            text.to_mut().replace_range(from..point + 1 + present, "");
        }
    }
    text
}

/// In a column with a declared scale, 12.50 and 12.5 are the same value.
fn without_trailing_zeros(text: Cow<'_, str>) -> Cow<'_, str> {
    fn trim(text: &str) -> &str {
        match text.trim_end_matches('0').trim_end_matches('.') {
            "" | "-" | "+" => "0",
            trimmed => trimmed,
        }
    }
    match text {
        _ if !text.contains('.') || text.contains(['e', 'E']) => text,
        Cow::Borrowed(text) => trim(text).into(),
        Cow::Owned(text) => trim(&text).to_owned().into(),
    }
}

/// A native number if it would read back with the same digits, and otherwise the text.
fn exact_number(text: Cow<'_, str>) -> Cell<'_> {
    if let Ok(integer) = text.parse() {
        return Cell::Integer(integer);
    }
    // A double keeps any 15 digits, which spares most values the cost of being printed.
    let is_short = text.len() <= 16 && !text.ends_with('0') && !text.contains(['e', 'E']);
    match text.parse::<f64>() {
        Ok(real) if real.is_finite() && (is_short || format!("{real:?}") == text) => {
            Cell::Real(real)
        }
        _ => Cell::Text(text),
    }
}

fn boolean(json: &str) -> Option<bool> {
    let text = unquote(json)?;
    let is_any = |words: [&str; 6]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_any(["true", "t", "yes", "y", "on", "1"]) {
        Some(true)
    } else if is_any(["false", "f", "no", "n", "off", "0"]) {
        Some(false)
    } else {
        json.parse::<f64>().ok().map(|number| number != 0.0)
    }
}

/// ISO 8601 text stays as it was sent. An integer counts from the epoch, in a unit that
/// Snowflake picks by its size.
fn timestamp(text: Cow<'_, str>) -> Option<Cow<'_, str>> {
    const SECONDS_BELOW: u64 = 31_536_000_000;
    if let Ok(count) = text.parse::<i64>() {
        let thousands =
            (0..3).take_while(|&power| count.unsigned_abs() >= SECONDS_BELOW * 1000_u64.pow(power));
        let nanoseconds = i128::from(count) * 1000_i128.pow(3 - thousands.count() as u32);
        return Some(jiff::Timestamp::from_nanosecond(nanoseconds).ok()?.to_string().into());
    }
    let is_iso = |text: &str| {
        Pieces::parse(text).is_ok_and(|pieces| pieces.time_zone_annotation().is_none())
    };
    // Snowflake also takes a space before the offset.
    (is_iso(&text) || is_iso(&text.replace(" +", "+").replace(" -", "-"))).then_some(text)
}
