//! The measurements of a comparison, and their Markdown tables.

use std::{fs, path::Path};

use anyhow::{Context, ensure};

use crate::{
    chart::{format_rate, render_bar_chart},
    comparison::{Build, System},
    load::{LoadStats, compute_median},
};

struct Measurement {
    system: System,
    case: &'static str,
    stats: LoadStats,
    peak_megabytes: Option<f64>,
}

#[derive(Default)]
pub struct Results {
    measurements: Vec<Measurement>,
}

impl Results {
    /// Stores one measurement, and reports it on standard error.
    pub fn record(
        &mut self,
        system: System,
        case: &'static str,
        stats: LoadStats,
        peak_megabytes: Option<f64>,
    ) {
        eprintln!("{system}, {case}: {:.0} per second, p99 {:.1} ms", stats.rate, stats.p99_ms);
        self.measurements.push(Measurement { system, case, stats, peak_megabytes });
    }

    /// Returns the median of one statistic over the rounds, or NaN if `case` was not measured.
    pub fn get_median(&self, system: System, case: &str, statistic: fn(&LoadStats) -> f64) -> f64 {
        compute_median(self.select(system, case).map(|measurement| statistic(&measurement.stats)))
    }

    pub fn get_median_rate(&self, system: System, case: &str) -> f64 {
        self.get_median(system, case, |stats| stats.rate)
    }

    /// Prints one row for each system and case.
    pub fn print_summary(&self) {
        println!("\n| System | Case | Per second | Range | p50 ms | p99 ms | Peak MB |");
        println!("|---|---|--:|--:|--:|--:|--:|");
        for (system, case) in self.list_rows() {
            let rates = self.list_rates(system, case);
            let peak_megabytes = self
                .select(system, case)
                .filter_map(|measurement| measurement.peak_megabytes)
                .reduce(f64::max);
            println!(
                "| {system} | {case} | {} | {} | {:.1} | {:.1} | {} |",
                format_rate(self.get_median_rate(system, case)),
                format_range(&rates, format_rate),
                self.get_median(system, case, |stats| stats.p50_ms),
                self.get_median(system, case, |stats| stats.p99_ms),
                peak_megabytes.map_or("-".to_owned(), |megabytes| format!("{megabytes:.0}")),
            );
        }
    }

    /// Prints the median rates of `--binary` and `--baseline`, their ratio, and the range of the
    /// ratios within single rounds. Prints nothing without a baseline.
    pub fn print_baseline_ratios(&self) {
        let mut rows = Vec::new();
        for (baseline, case) in self.list_rows() {
            let System::Draftfence(database, Build::Baseline) = baseline else { continue };
            let candidate = System::Draftfence(database, Build::Candidate);
            let candidate_rate = self.get_median_rate(candidate, case);
            let baseline_rate = self.get_median_rate(baseline, case);
            let round_ratios: Vec<_> =
                std::iter::zip(self.list_rates(candidate, case), self.list_rates(baseline, case))
                    .map(|(candidate_rate, baseline_rate)| candidate_rate / baseline_rate)
                    .collect();
            rows.push(format!(
                "| {database} | {case} | {} | {} | {:.2} | {} |",
                format_rate(candidate_rate),
                format_rate(baseline_rate),
                candidate_rate / baseline_rate,
                format_range(&round_ratios, |ratio| format!("{ratio:.2}")),
            ));
        }
        if !rows.is_empty() {
            println!("\n| Database | Case | Binary | Baseline | Ratio | Ratio by round |");
            println!("|---|---|--:|--:|--:|--:|\n{}", rows.join("\n"));
        }
    }

    /// Prints each labelled pair of ratios, for SQLite and PostgreSQL. NaN means not measured.
    pub fn print_ratios(rows: &[(String, [f64; 2])]) {
        let format_ratio =
            |ratio: f64| if ratio.is_nan() { "-".to_owned() } else { format!("{ratio:.2}") };
        let mut measured_rows =
            rows.iter().filter(|(_, ratios)| !ratios.iter().all(|ratio| ratio.is_nan())).peekable();
        if measured_rows.peek().is_some() {
            println!("\n| Ratio of medians | SQLite | PostgreSQL |\n|---|--:|--:|");
        }
        for (label, ratios) in measured_rows {
            println!("| {label} | {} |", ratios.map(format_ratio).join(" | "));
        }
    }

    /// Writes a bar chart of each system's median rate in `case`, in descending order.
    pub fn write_chart(&self, path: &Path, title: &str, case: &str) -> anyhow::Result<()> {
        let mut bars: Vec<_> = self
            .list_rows()
            .into_iter()
            .filter(|(_, row_case)| *row_case == case)
            .map(|(system, _)| (system.to_string(), self.get_median_rate(system, case)))
            .collect();
        ensure!(!bars.is_empty(), "--chart needs the case {case:?}, which was not measured");
        bars.sort_by(|(_, left), (_, right)| right.total_cmp(left));
        fs::write(path, render_bar_chart(title, &bars))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    fn select(&self, system: System, case: &str) -> impl Iterator<Item = &Measurement> {
        self.measurements
            .iter()
            .filter(move |measurement| measurement.system == system && measurement.case == case)
    }

    fn list_rates(&self, system: System, case: &str) -> Vec<f64> {
        self.select(system, case).map(|measurement| measurement.stats.rate).collect()
    }

    /// Returns the distinct pairs of system and case, grouped by system, in order of first use.
    fn list_rows(&self) -> Vec<(System, &'static str)> {
        let mut rows: Vec<(System, &str)> = Vec::new();
        for &Measurement { system, case, .. } in &self.measurements {
            if !rows.contains(&(system, case)) {
                let last_index = rows.iter().rposition(|(row_system, _)| *row_system == system);
                rows.insert(last_index.map_or(rows.len(), |index| index + 1), (system, case));
            }
        }
        rows
    }
}

fn format_range(values: &[f64], format_value: fn(f64) -> String) -> String {
    let min = values.iter().copied().fold(f64::INFINITY, f64::min);
    let max = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    format!("{}-{}", format_value(min), format_value(max))
}
