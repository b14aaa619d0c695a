//! Figures as people read them.

/// Three significant digits in the largest unit that `value` reaches. `step` is the ratio between units.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value.abs() >= 999.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = match value.abs() {
        _ if unit == 0 && value.fract() == 0.0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

pub fn time(ns: u64) -> String {
    nanoseconds(ns as f64)
}

pub fn nanoseconds(ns: f64) -> String {
    scaled(ns.round(), 1000.0, &["ns", "µs", "ms", "s"])
}

/// A time since the run began, precise enough for `--from` and `--to`.
pub fn moment(ns: u64) -> String {
    format!("{}.{:06} s", ns / 1_000_000_000, ns % 1_000_000_000 / 1000)
}

pub fn bytes(bytes: f64) -> String {
    scaled(bytes.round(), 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB"])
}

pub fn bandwidth(bytes_per_second: f64) -> String {
    scaled(bytes_per_second, 1000.0, &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"])
}

pub fn ratio(ratio: f64) -> String {
    scaled(ratio, 1.0, &["x"]).replace(' ', "")
}

pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.0005 { "<0.1%".into() } else { format!("{:.1}%", share * 100.0) }
}

/// A value in a plugin's own unit.
pub fn quantity(value: f64, unit: &str) -> String {
    let number = match unit {
        "ns" => return nanoseconds(value),
        "bytes" => return bytes(value),
        "bytes/s" => return bandwidth(value),
        _ if value.fract() == 0.0 && value.abs() < 1e15 => format!("{value}"),
        _ if (0.01..1e9).contains(&value.abs()) => {
            format!("{value:.3}").trim_end_matches('0').trim_end_matches('.').into()
        }
        _ => format!("{value:.3e}"),
    };
    format!("{number} {unit}").trim_end().into()
}

/// "1 event", "2 events".
pub fn counted(count: u64, noun: &str) -> String {
    match (count, noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{count} {stem}ies"),
        _ if noun.ends_with('s') => format!("{count} {noun}es"),
        _ => format!("{count} {noun}s"),
    }
}

/// "rank 3", "ranks 0, 4-7". The numbers are ascending.
pub fn number_list(noun: &str, numbers: &[u32]) -> String {
    let runs = numbers.chunk_by(|&a, &b| a.checked_add(1) == Some(b)).map(|run| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        _ => run.iter().map(u32::to_string).collect::<Vec<_>>().join(", "),
    });
    format!("{noun}{} {}", if numbers.len() == 1 { "" } else { "s" }, runs.collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_up_moves_to_the_next_unit() {
        let shown = [0, 999, 1000, 9_996, 999_499, 999_500, 7_200_000_000_000].map(time);
        assert_eq!(shown, ["0 ns", "999 ns", "1.00 µs", "10.0 µs", "999 µs", "1.00 ms", "7200 s"]);
    }

    #[test]
    fn a_plugins_unit_follows_its_value() {
        let shown = [(2048.0, "bytes"), (-1.5, "W"), (120.0, ""), (1e-7, "J")]
            .map(|(value, unit)| quantity(value, unit));
        assert_eq!(shown, ["2.00 KiB", "-1.5 W", "120", "1.000e-7 J"]);
    }

    #[test]
    fn runs_of_numbers_are_joined() {
        assert_eq!(number_list("rank", &[0, 2, 3, 5, 6, 7]), "ranks 0, 2, 3, 5-7");
        assert_eq!(number_list("rank", &[4]), "rank 4");
    }
}
