//! Serves `jobs/1` from the roles that the plugin registered.

use super::panics::guard;
use crate::Result;
use crate::abi::{JobsTable, RResult, RStr, RString, ViewHandle};
use crate::jobs::{Doctor, Export, Exporter, Import, Importer, Launch, Preflight, Resolve, Resolver, names};
use crate::view::View;
use anyhow::Context;
use serde_json::{from_str, to_string};

type Runner = fn(job: &str, request: &str, view: Option<View>) -> Result<String>;

/// One role of this library.
pub struct Registration {
    jobs: &'static [&'static str],
    run: Runner,
}

inventory::collect!(Registration);

impl Registration {
    /// The entry for an exporter.
    pub const fn exporter<E: Exporter>() -> Self {
        let run: Runner = |_, request, view| {
            let view = view.context("an export needs a view")?;
            let mut job = Export { view, request: from_str(request)?, reply: Default::default() };
            E::export(&mut job)?;
            Ok(to_string(&job.reply)?)
        };
        Self { jobs: &[names::EXPORT], run }
    }

    /// The entry for an importer.
    pub const fn importer<I: Importer>() -> Self {
        Self {
            jobs: &[names::IMPORT],
            run: |_, request, _| Ok(to_string(&I::import(&Import(from_str(request)?))?)?),
        }
    }

    /// The entry for a resolver.
    pub const fn resolver<R: Resolver>() -> Self {
        let run: Runner = |_, request, _| {
            let job = Resolve(from_str(request)?, Default::default());
            R::resolve(&job)?;
            Ok(to_string(&job.1)?)
        };
        Self { jobs: &[names::RESOLVE], run }
    }

    /// The entry for a plugin's checks.
    pub const fn preflight<P: Preflight>() -> Self {
        let run: Runner = |job, request, _| match job {
            names::BEFORE_LAUNCH => {
                let mut launch = Launch { request: from_str(request)?, reply: Default::default() };
                P::before_launch(&mut launch)?;
                Ok(to_string(&launch.reply)?)
            }
            names::DIAGNOSE => {
                let mut doctor = Doctor::default();
                P::diagnose(&mut doctor)?;
                Ok(to_string(&doctor.0)?)
            }
            _ => Ok(to_string(&P::self_test()?)?),
        };
        Self { jobs: &[names::BEFORE_LAUNCH, names::DIAGNOSE, names::SELF_TEST], run }
    }
}

/// The table.
pub static TABLE: JobsTable = JobsTable { has, run };

fn find(job: &str) -> Option<&'static Registration> {
    inventory::iter::<Registration>().find(|registration| registration.jobs.contains(&job))
}

extern "C" fn has(job: RStr) -> bool {
    find(&job).is_some()
}

extern "C" fn run(job: RStr, request: RStr, view: Option<&ViewHandle>) -> RResult<RString, RString> {
    let reply = guard(|| {
        assert!(job != names::PANIC, "the host asked for a panic");
        let role = find(&job).with_context(|| format!("the plugin cannot {job}"));
        let reply = role.and_then(|role| (role.run)(&job, &request, view.map(View)));
        reply.map(RString::from).map_err(|error| format!("{error:#}").into())
    });
    reply.unwrap_or_else(|| Err("the plugin panicked".into())).into()
}
