//! The messages that stand for one value: times, decimals, wrappers and JSON.

use sinkd_config::Types;

use super::message::{Decoder, Notes};
use super::scalar::Scalar::{Int32, Int64, Uint32};
use super::table::{Count, Field, Form, Kind, Message};
use crate::Shape;
use crate::decode::Step;
use crate::decode::decimal::{check_places, write_decimal};
use crate::decode::time::Temporal;

const BILLION: i64 = 1_000_000_000;

/// Ten thousand years, as its definition says.
const MAX_DURATION_SECONDS: u64 = 315_576_000_000;

const WRAPPED: [&str; 9] =
    ["Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes"];

/// A message's form as a field, and as a whole value. A schema may bring its own declaration of
/// one of these names, so the fields are checked too.
pub(super) fn forms(name: &str, fields: &[Field], types: Types) -> (Form, Form) {
    let has = |kinds: &[Kind]| {
        let is_plain = |(at, field): (usize, &Field)| {
            (field.number as usize, field.member, field.count) == (at + 1, at, Count::One)
        };
        fields.iter().enumerate().all(is_plain) && fields.iter().map(|it| &it.kind).eq(kinds)
    };
    let [int32, int64, uint32] = [Int32, Int64, Uint32].map(Kind::Scalar);
    let google = name.strip_prefix("google.protobuf.").unwrap_or_default();
    let is_wrapper = google.strip_suffix("Value").is_some_and(|name| WRAPPED.contains(&name));
    let form = match (name, google, fields) {
        (_, "Timestamp", _) if has(&[int64, int32]) => Form::Timestamp,
        (_, "Duration", _) if has(&[int64, int32]) => Form::Duration,
        ("google.type.Date", ..) if has(&[int32; 3]) => Form::Date,
        ("google.type.TimeOfDay", ..) if has(&[int32; 4]) => Form::TimeOfDay,
        ("confluent.type.Decimal", ..) if has(&[Kind::Bytes, uint32, int32]) => Form::Decimal,
        (_, "Struct" | "ListValue" | "FieldMask", [only]) if only.count != Count::One => {
            Form::Unwrapped
        }
        (_, _, [only]) if is_wrapper && !matches!(only.kind, Kind::Message(_)) => Form::Unwrapped,
        (_, "Value", _) if is_json(fields) => Form::Json,
        _ => Form::Object,
    };
    match form {
        _ if types == Types::Exact => (form, form),
        Form::Timestamp | Form::Date | Form::TimeOfDay | Form::Decimal => (form, Form::Object),
        Form::Unwrapped if is_wrapper => (Form::Object, form),
        _ => (Form::Object, Form::Object),
    }
}

fn is_json(fields: &[Field]) -> bool {
    let kinds = ["null", "number", "string", "bool", "struct", "list"];
    fields.iter().all(|field| field.member == 0)
        && fields.iter().map(|field| field.name.strip_suffix("_value")).eq(kinds.map(Some))
}

impl Decoder<'_, '_> {
    pub fn timestamp(&mut self, message: &Message, notes: Notes) -> Step {
        let [seconds, nanos] = self.integers(message, notes);
        self.write_time(Temporal::Timestamp, seconds, nanos)
    }

    /// Writes a duration as a number of seconds.
    pub fn duration(&mut self, message: &Message, notes: Notes) -> Step {
        let [seconds, nanos] = self.integers(message, notes);
        if seconds.unsigned_abs() > MAX_DURATION_SECONDS || nanos.abs() >= BILLION {
            return Err("has a duration beyond 10000 years, or with nanos beyond a second".into());
        }
        let total = i128::from(seconds) * i128::from(BILLION) + i128::from(nanos);
        write_decimal(&total.to_be_bytes(), 9, self.output.json)
    }

    pub fn date(&mut self, message: &Message, notes: Notes) -> Step {
        let [year, month, day] = self.integers(message, notes);
        let date = match (year.try_into(), month.try_into(), day.try_into()) {
            (Ok(year @ 1..), Ok(month), Ok(day)) => jiff::civil::Date::new(year, month, day).ok(),
            _ => None,
        };
        let date = date.ok_or("has a date that is partial, or not in the calendar")?;
        let seconds = date.duration_since(jiff::civil::date(1970, 1, 1)).as_secs();
        Temporal::Date.write_split(seconds, 0, self.table.types, self.output.json);
        Ok(())
    }

    pub fn time_of_day(&mut self, message: &Message, notes: Notes) -> Step {
        let [hours, minutes, seconds, nanos] = self.integers(message, notes);
        if !(0..60).contains(&minutes) || !(0..60).contains(&seconds) {
            return Err("has a time of day with minutes or seconds outside 0 to 59".into());
        }
        self.write_time(Temporal::Time, hours * 3600 + minutes * 60 + seconds, nanos)
    }

    /// The precision is not used: the converter rounds to it, and so loses digits.
    pub fn decimal(&mut self, message: &Message, notes: Notes) -> Step {
        let [_, _, scale] = self.integers(message, notes);
        let unscaled = self.noted(notes, 0).map_or(0..0, |(_, chain)| self.range(chain));
        write_decimal(&self.body[unscaled], scale as i32, self.output.json)
    }

    /// Checks that the decimal at `start` fits the schema's scale, as each value carries its own.
    pub fn check_scale(&self, field: &Field, start: usize) -> Step {
        let Some(Shape::Decimal { scale, .. }) = field.decimal else { return Ok(()) };
        check_places(&self.output.json[start..], scale.into())
    }

    /// The connector's format has only milliseconds, so it is used only if no finer digits are set.
    fn write_time(&mut self, temporal: fn(u8) -> Temporal, seconds: i64, nanos: i64) -> Step {
        if !(0..BILLION).contains(&nanos) {
            return Err("has a time with nanos outside 0 to 999999999".into());
        }
        let types = self.table.types;
        let is_short = types != Types::Exact && nanos % 1_000_000 == 0;
        let (digits, fraction) = if is_short { (3, nanos / 1_000_000) } else { (9, nanos) };
        let is_clamped =
            temporal(digits).write_split(seconds, fraction as u32, types, self.output.json);
        self.output.clamped += u64::from(is_clamped);
        Ok(())
    }

    /// The first fields, with 0 for any that is unset or is no number.
    fn integers<const N: usize>(&self, message: &Message, notes: Notes) -> [i64; N] {
        std::array::from_fn(|position| {
            let field = &message.fields[position];
            match (field.kind, self.noted(notes, position)) {
                (Kind::Scalar(scalar), Some((_, chain))) => {
                    scalar.integer(field.bits(self.body, self.range(chain))) as i64
                }
                _ => 0,
            }
        })
    }
}
