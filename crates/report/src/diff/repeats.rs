//! Combines several runs on each side. How those of one side differ is the noise from run to run.

use rocprof_rs_plugin_api::Statistics;

/// Student's t that chance exceeds once in a thousand times, for 1, 2, 3 ... degrees of freedom.
const CRITICAL_T: [f64; 10] = [318.3, 22.3, 10.2, 7.2, 5.9, 5.2, 4.8, 4.5, 4.3, 4.1];

/// The sure change from the runs before to those after. `compare` gives that from one run to another.
pub fn sure_change<T>(
    sides: [&[T]; 2],
    total_ns: impl Fn(&T) -> f64,
    compare: impl Fn(&T, &T) -> f64,
) -> f64 {
    let [before, after] = sides;
    let compare = &compare;
    let across = sorted(before.iter().flat_map(|a| after.iter().map(move |b| compare(a, b))));
    let within = sorted(sides.into_iter().flat_map(|runs| {
        runs.iter()
            .enumerate()
            .flat_map(move |(at, a)| runs[at + 1..].iter().map(move |b| compare(a, b).abs()))
    }));
    let typical = across[(across.len() - 1) / 2].midpoint(across[across.len() / 2]);
    let agreeing = across.iter().filter(|&&change| change * typical > 0.0).count();
    let noise = within.get(within.len() * 3 / 4).copied().unwrap_or(0.0);
    if 3 * agreeing >= 2 * across.len() && typical.abs() > 2.0 * noise {
        return typical;
    }
    // What runs too seldom to be judged within a capture, such as the whole program, shows in the totals.
    of_totals(sides.map(|runs| runs.iter().map(&total_ns).collect())).unwrap_or(0.0)
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

fn of_totals(sides: [Statistics; 2]) -> Option<f64> {
    let [before, after] = &sides;
    let freedom = (before.count() + after.count() - 2) as usize;
    let critical = CRITICAL_T[freedom.checked_sub(1)?.min(CRITICAL_T.len() - 1)];
    let squares = |side: &Statistics| side.standard_deviation().powi(2) * (side.count() - 1) as f64;
    let variance = (squares(before) + squares(after)) / freedom as f64;
    let error = (variance * (1.0 / before.count() as f64 + 1.0 / after.count() as f64)).sqrt();
    Some(after.mean()? - before.mean()?).filter(|change| change.abs() > critical * error)
}
