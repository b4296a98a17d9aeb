//! Figures and text as people read them.

use std::time::Duration;

/// The advice for TLS's `CaUsedAsEndEntity`, which a certificate from a plain `openssl req -x509` gives.
pub const CA_CERTIFICATE_ADVICE: &str = "the server's certificate is marked as a CA's. Make it again, with -addext basicConstraints=CA:FALSE";

pub fn count(number: impl TryInto<u64>) -> String {
    indicatif::HumanCount(number.try_into().unwrap_or(0)).to_string()
}

/// Such as "1 task" or "1,200 tasks".
pub fn many(number: impl TryInto<u64>, thing: &str) -> String {
    let number = number.try_into().unwrap_or(0);
    format!("{} {thing}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn rate(per_second: f64) -> String {
    if per_second > 0.0 && per_second < 9.95 {
        return format!("{per_second:.1}");
    }
    count(per_second.round() as u64)
}

pub fn bytes(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub fn seconds(seconds: f64) -> String {
    match seconds {
        ..=0.0 => "0 s".into(),
        ..0.9995 => format!("{:.0} ms", seconds * 1000.0),
        ..9.95 => format!("{seconds:.1} s"),
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        ..172_800.0 => format!("{:.1} h", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86_400.0),
    }
}

pub fn duration(duration: Duration) -> String {
    seconds(duration.as_secs_f64())
}

/// Lays out a table with no borders. Columns from `numbers_from` on are aligned to the right.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    numbers_from: usize,
) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(headings).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if index >= numbers_from {
            column.set_cell_alignment(comfy_table::CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// Makes a service's text fit on one line of a log.
pub fn tidy(text: &str) -> String {
    text.chars().take(500).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
