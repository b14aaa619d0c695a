//! Records ROCTx ranges and marks, whichever library the program takes them from.
//!
//! Preloaded, its functions take the place of a linked library's. A program that looks one up on a handle
//! gets them through `loader`. Other tools that listen to ROCTx are served by `other_tools`.

mod elf;
mod exports;
mod loader;
mod other_tools;
mod unprofiled;

use rocprof_rs_plugin_api::{Component, Kind, Operation, Result, export_plugin};
use std::sync::atomic::Ordering::Relaxed;

const DOMAIN: &str = "roctx";

struct Roctx {
    mark: Operation,
    push: Operation,
    start: Operation,
}

impl Component for Roctx {
    const NAME: &'static str = "roctx";

    fn setup() -> Result<Self> {
        other_tools::find_library();
        Ok(Self {
            mark: Operation::new(DOMAIN, "roctxMark", Kind::MARK),
            push: Operation::new(DOMAIN, "roctxRangePush", Kind::RANGE),
            start: Operation::new(DOMAIN, "roctxRangeStart", Kind::RANGE),
        })
    }

    fn forked(&self) -> Result<()> {
        elf::LOCK_MAY_BE_LOST.store(true, Relaxed);
        other_tools::forget_opener();
        Ok(())
    }
}

export_plugin!("plugin.toml", component: Roctx);
