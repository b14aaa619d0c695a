//! `jobs/1`: a plugin's launcher roles, and the view that an exporter is given.

use super::{AbiTable, Callback};
use crate::view::{Batch, Catalog, Source, StatisticsRow};
use abi_stable::StableAbi;
use abi_stable::std_types::{RResult, RStr, RString, RVec};
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A [`Source`] that can cross the ABI.
#[repr(C)]
#[derive(StableAbi)]
pub struct ViewHandle<'a> {
    catalog: &'a Catalog<'a>,
    source: *const c_void,
    scan: unsafe extern "C" fn(*const c_void, &Callback<Batch<'static>>) -> RResult<(), RString>,
    statistics: unsafe extern "C" fn(*const c_void) -> RResult<RVec<StatisticsRow>, RString>,
}

// SAFETY: it stands for a shared borrow of a `Source`, which is `Sync`.
unsafe impl Sync for ViewHandle<'_> {}

fn without_unwinding<T>(action: impl FnOnce() -> crate::Result<T>) -> RResult<T, RString> {
    let result =
        catch_unwind(AssertUnwindSafe(action)).unwrap_or_else(|_| Err(anyhow::anyhow!("the view panicked")));
    result.map_err(|error| format!("{error:#}").into()).into()
}

impl<'a> ViewHandle<'a> {
    /// Wraps `source`.
    pub fn new<S: Source>(source: &'a S) -> Self {
        unsafe extern "C" fn scan<S: Source>(
            source: *const c_void,
            visit: &Callback<Batch<'static>>,
        ) -> RResult<(), RString> {
            // SAFETY: `source` is the borrow below; each batch outlives its call, made on this thread.
            without_unwinding(|| unsafe {
                (*source.cast::<S>()).scan(&mut |batch| visit.call(std::ptr::from_ref(batch).cast()))
            })
        }
        unsafe extern "C" fn statistics<S: Source>(
            source: *const c_void,
        ) -> RResult<RVec<StatisticsRow>, RString> {
            // SAFETY: `source` is the borrow below.
            without_unwinding(|| Ok(unsafe { &*source.cast::<S>() }.statistics()?.into()))
        }
        let catalog = source.catalog();
        Self { catalog, source: (source as *const S).cast(), scan: scan::<S>, statistics: statistics::<S> }
    }

    pub(crate) fn catalog(&self) -> &'a Catalog<'a> {
        self.catalog
    }

    pub(crate) fn scan(&self, visit: &Callback<Batch<'static>>) -> Result<(), RString> {
        // SAFETY: `new` pairs the function with its source, which `'a` keeps alive.
        unsafe { (self.scan)(self.source, visit) }.into_result()
    }

    pub(crate) fn statistics(&self) -> Result<Vec<StatisticsRow>, RString> {
        // SAFETY: as in `scan`.
        unsafe { (self.statistics)(self.source) }.into_result().map(RVec::into_vec)
    }
}

/// The jobs that a plugin can do, by the [names](crate::jobs::names) of its roles' methods.
#[repr(C)]
#[derive(StableAbi)]
pub struct JobsTable {
    /// Whether the plugin has the job.
    pub has: extern "C" fn(job: RStr<'_>) -> bool,
    /// Runs it: JSON in, and JSON or a message out. Only an export has a view.
    pub run:
        extern "C" fn(job: RStr<'_>, request: RStr<'_>, Option<&ViewHandle<'_>>) -> RResult<RString, RString>,
}

impl AbiTable for JobsTable {
    const ID: &'static str = "jobs/1";
}
