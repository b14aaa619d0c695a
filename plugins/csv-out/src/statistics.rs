//! The statistics files.

use crate::row::{Row, header};
use rocprof_rs_plugin_api::Statistics;

const HEADINGS: &str = "Name Calls TotalDurationNs AverageNs Percentage MinNs MaxNs StdDev";

/// All of `parts` together.
pub fn merged<'a>(parts: impl IntoIterator<Item = &'a Statistics>) -> Statistics {
    let mut all = Statistics::default();
    parts.into_iter().for_each(|part| all.merge(part));
    all
}

/// A whole file, the greatest total first.
pub fn file(mut rows: Vec<(&str, &Statistics)>) -> Vec<u8> {
    rows.sort_unstable_by(|a, b| b.1.sum().total_cmp(&a.1.sum()).then_with(|| a.0.cmp(b.0)));
    let total: f64 = rows.iter().map(|(_, statistics)| statistics.sum()).sum();
    let mut buffer = header(HEADINGS);
    for (name, statistics) in rows {
        Row(&mut buffer)
            .text(name)
            .number(statistics.count())
            .number(statistics.sum() as u64)
            .bare(&statistics.mean().map(float).unwrap_or_default())
            .bare(&percentage(if total > 0.0 { 100.0 * (statistics.sum() / total) } else { 0.0 }))
            .known(statistics.min().map(|min| min as u64))
            .known(statistics.max().map(|max| max as u64))
            .bare(&float(statistics.standard_deviation()))
            .end();
    }
    buffer
}

fn float(value: f64) -> String {
    match value {
        // Formatting a float is slow, and a name that occurs once needs none.
        0.0 => "0.00000000e+00".into(),
        _ if value.fract() == 0.0 => format!("{}.000000", value as u64),
        _ if value > 0.01 => format!("{value:.6}"),
        _ => scientific(value, 8),
    }
}

fn percentage(value: f64) -> String {
    match value {
        1.0.. => format!("{value:.2}"),
        _ if value > 0.01 => format!("{value:.4}"),
        _ => scientific(value, 3),
    }
}

/// As C's `%e`, whose exponent has a sign and two digits.
fn scientific(value: f64, decimals: usize) -> String {
    let text = format!("{value:.decimals$e}");
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{mantissa}e{:+03}", exponent.parse().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_formatted_as_rocprofv3_does() {
        let of = |values: &[f64]| values.iter().copied().collect::<Statistics>();
        let (create, copy) = (of(&[187_896_713.0, 1_582_472.0]), of(&[889_520.0, 30_550.0, 28_370.0]));
        let text = file(vec![("copy", &copy), ("tiny", &of(&[2000.0; 3])), ("create", &create)]);
        let expected = r#""Name","Calls","TotalDurationNs","AverageNs","Percentage","MinNs","MaxNs","StdDev"
"create",2,189479185,94739592.500000,99.50,1582472,187896713,131744063.242725
"copy",3,948440,316146.666667,0.4980,28370,889520,496557.068858
"tiny",3,6000,2000.000000,3.151e-03,2000,2000,0.00000000e+00
"#;
        assert_eq!(String::from_utf8(text).unwrap(), expected);
    }
}
