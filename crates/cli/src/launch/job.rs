//! The launcher's place in a parallel job.

use rocprof_rs_host::rank::{self, Rank};
use std::fs;

/// How far above a rank its job's daemon may be, with wrapper scripts between.
const MOST_ANCESTORS: usize = 8;

/// `None` outside a job, and in a job of one.
pub fn own_rank() -> Option<Rank> {
    let mut rank = rank::from_environment().filter(|rank| rank.size > 1)?;
    rank.job.extend(hydra_port().map(|port| format!("-{port}")));
    Some(rank)
}

/// MPICH's Hydra puts no id in the environment, but tells its daemons where its `mpiexec` listens.
fn hydra_port() -> Option<u16> {
    std::env::var_os("HYDI_CONTROL_FD")?;
    let parent = |pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    let ancestors = std::iter::successors(Some(std::os::unix::process::parent_id()), parent);
    ancestors.take(MOST_ANCESTORS).find_map(|pid| {
        let command = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        let address = command.split('\0').skip_while(|word| *word != "--control-port").nth(1)?;
        address.rsplit_once(':')?.1.parse().ok()
    })
}
