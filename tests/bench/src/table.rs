//! Prints results as rows of a Markdown table.

use crate::measure::Samples;

pub fn header() {
    println!("| Work | Runtime | kernel | Against | Ratio (quartiles) | Others |");
    println!("|---|---|---|---|---|---|");
}

/// A row that compares times. `others` are shown as ratios to the same base.
pub fn ratio(
    (work, runtime): (&str, &str),
    ours: &Samples,
    (base_name, base): (&str, &Samples),
    others: &[(&str, &Samples)],
) {
    let ratios = ours.over(base);
    let (low, median, high) = (ratios.quantile(0.25), ratios.median(), ratios.quantile(0.75));
    let others: Vec<String> = others
        .iter()
        .map(|(name, samples)| format!("{name} {:.2}x", samples.over(base).median()))
        .collect();
    row([
        work,
        runtime,
        &seconds(ours.median()),
        &format!("{base_name} {}", seconds(base.median())),
        &format!("{median:.2}x ({low:.2}-{high:.2})"),
        &others.join(", "),
    ]);
}

pub fn row(cells: [&str; 6]) {
    println!("| {} |", cells.join(" | "));
}

pub fn seconds(value: f64) -> String {
    let (scale, unit) = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")]
        .into_iter()
        .find(|&(scale, _)| value >= scale)
        .unwrap_or((1e-9, "ns"));
    let scaled = value / scale;
    let decimals = usize::from(scaled < 100.0) + usize::from(scaled < 10.0);
    format!("{scaled:.decimals$} {unit}")
}
