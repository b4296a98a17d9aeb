//! What a run cost, and what several runs come to.

use std::fmt::Display;
use std::process::ExitCode;

#[derive(Clone, Copy, Default)]
pub struct Run {
    pub rows: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
    /// From the start of the process.
    pub first_row_seconds: f64,
    /// Between a tenth and nine tenths of the rows. Only sinkd's is measured.
    pub rows_per_second: f64,
}

impl Run {
    pub fn micros_per_row(&self) -> f64 {
        self.cpu_seconds / self.rows * 1e6
    }
}

#[derive(Clone, Copy)]
pub struct Spread {
    pub median: f64,
    pub least: f64,
    pub most: f64,
}

impl Spread {
    pub fn of<T>(runs: &[T], figure: impl Fn(&T) -> f64) -> Self {
        let mut figures: Vec<f64> = runs.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        Self {
            median: figures[figures.len() / 2],
            least: figures[0],
            most: figures[runs.len() - 1],
        }
    }
}

impl Display for Spread {
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self { median, least, most }, places) = (self, to.precision().unwrap_or(0));
        write!(to, "{median:.places$} ({least:.places$} to {most:.places$})")
    }
}

#[derive(Default)]
pub struct Targets {
    missed: bool,
}

impl Targets {
    pub fn at_least(&mut self, target: f64, figure: f64, what: impl Display) {
        self.judge(
            figure >= target,
            format!("{what}: {figure:.2}; the target is at least {target}"),
        );
    }

    pub fn at_most(&mut self, target: f64, figure: f64, what: impl Display) {
        self.judge(
            figure <= target,
            format!("{what}: {figure:.2}; the target is at most {target}"),
        );
    }

    fn judge(&mut self, is_met: bool, finding: String) {
        self.missed |= !is_met;
        println!("{:6}  {finding}", if is_met { "met" } else { "MISSED" });
    }

    pub fn conclude(self) -> ExitCode {
        ExitCode::from(u8::from(self.missed))
    }
}

/// User and system time of all of a process's threads.
pub fn cpu_seconds(process: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let after_name = stat.rsplit_once(')').unwrap().1.split_whitespace();
    // Linux reports these in hundredths of a second.
    after_name.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// `field` is `VmHWM` for the peak, or `VmRSS`.
pub fn resident_mib(process: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}
