//! Other tracers, behind ROCTx's functions.

mod lttng;
mod tracy;

pub use lttng::Lttng;
pub use tracy::Tracy;
