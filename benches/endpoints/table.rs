//! A Markdown table whose cells are medians of samples.

use std::time::Instant;

use draftfence_bench::load::compute_median;

pub struct Table {
    title: &'static str,
    column_labels: Vec<String>,
    rows: Vec<Row>,
}

struct Row {
    label: String,
    samples: Vec<Sample>,
}

struct Sample {
    column_index: usize,
    value: f64,
}

impl Table {
    pub fn new(title: &'static str) -> Self {
        Self { title, column_labels: Vec::new(), rows: Vec::new() }
    }

    /// Appends a column, which receives all subsequent samples.
    pub fn add_column(&mut self, label: String) {
        self.column_labels.push(label);
    }

    pub fn add_sample(&mut self, row_label: &str, value: f64) {
        let sample = Sample { column_index: self.column_labels.len() - 1, value };
        match self.rows.iter_mut().find(|row| row.label == row_label) {
            Some(row) => row.samples.push(sample),
            None => self.rows.push(Row { label: row_label.to_owned(), samples: vec![sample] }),
        }
    }

    /// Awaits `operation`, and adds its duration in milliseconds as a sample.
    pub async fn record_latency<T>(
        &mut self,
        row_label: &str,
        operation: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let start = Instant::now();
        let output = operation.await?;
        self.add_sample(row_label, start.elapsed().as_secs_f64() * 1000.0);
        Ok(output)
    }

    /// Prints the table, unless it is empty.
    pub fn print(&self) {
        if self.rows.is_empty() {
            return;
        }
        let column_count = self.column_labels.len();
        println!("\n| {} | {} |", self.title, self.column_labels.join(" | "));
        println!("|---|{}", "--:|".repeat(column_count));
        for row in &self.rows {
            let cells: Vec<_> = (0..column_count).map(|index| row.format_cell(index)).collect();
            println!("| {} | {} |", row.label, cells.join(" | "));
        }
    }
}

impl Row {
    fn format_cell(&self, column_index: usize) -> String {
        let samples = self.samples.iter().filter(|sample| sample.column_index == column_index);
        match compute_median(samples.map(|sample| sample.value)) {
            median if median.is_nan() => "-".to_owned(),
            median @ ..10.0 => format!("{median:.1}"),
            median => format!("{median:.0}"),
        }
    }
}
