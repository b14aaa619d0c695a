//! A process's place in a parallel job, from the variables that job launchers set.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// Slurm numbers its batch, extern and interactive steps from here up. They are not `srun`'s tasks.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rank {
    pub rank: u32,
    /// How many ranks the job has; more than `rank`.
    pub size: u32,
    /// What all ranks of this job have in common and, as far as the launcher tells, no other job has.
    /// It is fit to be a file's name.
    pub job: String,
}

struct Launcher {
    name: &'static str,
    rank: &'static str,
    size: &'static str,
    /// The variables that together tell one job from another.
    identity: &'static [&'static str],
}

/// Innermost first: `srun` may start `mpirun`'s daemons, and either may start `torchrun`.
const LAUNCHERS: [Launcher; 4] = [
    Launcher {
        name: "torchrun",
        rank: "RANK",
        size: "WORLD_SIZE",
        identity: &["TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT"],
    },
    Launcher {
        name: "mpi",
        rank: "OMPI_COMM_WORLD_RANK",
        size: "OMPI_COMM_WORLD_SIZE",
        identity: &["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_precondition_transports"],
    },
    Launcher {
        name: "pmi",
        rank: "PMI_RANK",
        size: "PMI_SIZE",
        identity: &[
            "PMI_JOBID",
            "PMI_KVSNAME",
            "PALS_APID",
            "I_MPI_HYDRA_UUID",
            "PBS_JOBID",
            "SLURM_JOB_ID",
            "SLURM_STEP_ID",
        ],
    },
    Launcher {
        name: "slurm",
        rank: "SLURM_PROCID",
        size: "SLURM_STEP_NUM_TASKS",
        identity: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
    },
];

/// The rank of this process, if it is part of a parallel job.
pub fn from_environment() -> Option<Rank> {
    from_variables(|name| std::env::var(name).ok())
}

/// Whether the variable of this name gives a rank or a job's size.
pub fn depends_on(name: &[u8]) -> bool {
    LAUNCHERS.iter().any(|launcher| [launcher.rank, launcher.size].map(str::as_bytes).contains(&name))
}

fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Rank> {
    let number = |name: &str| variable(name)?.parse::<u32>().ok();
    let place = |launcher: &Launcher| {
        Some((number(launcher.rank)?, number(launcher.size)?)).filter(|(rank, size)| rank < size)
    };
    let [inner @ .., slurm] = &LAUNCHERS;
    // Of the tasks of `srun --pty bash`, only the first has a user.
    let is_interactive = variable("SLURM_PTY_PORT").is_some();
    let step = number("SLURM_STEP_ID").filter(|&step| step < FIRST_SPECIAL_STEP && !is_interactive);
    let in_step = step.and_then(|_| place(slurm));

    let started_by = inner.iter().find_map(|launcher| Some((launcher, place(launcher)?)));
    let (launcher, (rank, size)) = started_by.or(Some(slurm).zip(in_step))?;
    let identity: Vec<_> = launcher.identity.iter().filter_map(|name| variable(name)).collect();
    let job = match (number("SLURM_JOB_ID"), step) {
        (Some(job), Some(step)) if started_by.is_none() => format!("slurm-{job}.{step}"),
        _ => format!("{}-{:08x}", launcher.name, digest(&(size, identity)) as u32),
    };
    Some(Rank { rank, size, job })
}

/// Unlike a `HashMap`'s hasher, this one has the same keys in every process.
fn digest(value: &impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: &str = "SLURM_JOB_ID=81 SLURM_STEP_ID=2 SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4";

    fn rank(variables: &str) -> Option<Rank> {
        let pairs = || variables.split(' ').filter_map(|pair| pair.split_once('='));
        from_variables(|name| pairs().rfind(|pair| pair.0 == name).map(|pair| pair.1.to_owned()))
    }

    fn place(variables: &str) -> Option<(u32, u32)> {
        rank(variables).map(|rank| (rank.rank, rank.size))
    }

    #[test]
    fn slurm_counts_only_inside_a_step() {
        assert_eq!(rank(STEP), Some(Rank { rank: 3, size: 4, job: "slurm-81.2".into() }));
        assert_eq!(rank("SLURM_JOB_ID=81 SLURM_PROCID=0 SLURM_NTASKS=4"), None);
        assert_eq!(rank(&format!("{STEP} SLURM_STEP_ID=4294967290")), None);
        assert_eq!(rank(&format!("{STEP} SLURM_PTY_PORT=40001")), None);
    }

    #[test]
    fn the_innermost_launcher_decides() {
        let mpi = format!("{STEP} OMPI_COMM_WORLD_RANK=13 OMPI_COMM_WORLD_SIZE=16");
        assert_eq!(place(&mpi), Some((13, 16)));
        assert_eq!(place(&format!("{mpi} RANK=100 WORLD_SIZE=128")), Some((100, 128)));
        assert_eq!(place(&format!("{STEP} PMI_RANK=5 PMI_SIZE=6")), Some((5, 6)));
    }

    #[test]
    fn stray_variables_make_no_job() {
        for variables in
            ["RANK=3", "RANK=captain WORLD_SIZE=2", "RANK=2 WORLD_SIZE=2", "RANK=-1 WORLD_SIZE=2"]
        {
            assert_eq!(rank(variables), None, "{variables}");
        }
    }

    #[test]
    fn ranks_share_a_job_that_the_next_run_does_not() {
        let job = |number: u32, namespace: &str| {
            let variables = format!("OMPI_COMM_WORLD_RANK={number} OMPI_COMM_WORLD_SIZE=2");
            rank(&format!("{variables} PMIX_NAMESPACE={namespace}")).unwrap().job
        };
        assert_eq!(job(0, "prterun-a-1@1"), job(1, "prterun-a-1@1"));
        assert_ne!(job(0, "prterun-a-1@1"), job(0, "prterun-a-2@1"));
    }
}
