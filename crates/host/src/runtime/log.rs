//! Diagnostics of the host and of all plugins, on stderr, when `ROCPROF_RS_LOG` names a level.

use rocprof_rs_plugin_api::glue::log::{LEVELS, install as install_subscriber};
use std::sync::OnceLock;

/// 0 is none, 1 error, up to 5 trace. A value that names no level means debug.
pub fn level() -> u8 {
    static LEVEL: OnceLock<u8> = OnceLock::new();
    *LEVEL.get_or_init(|| match std::env::var("ROCPROF_RS_LOG").unwrap_or_default().as_str() {
        "" | "0" | "off" => 0,
        name => LEVELS
            .iter()
            .position(|level| level.as_str().eq_ignore_ascii_case(name))
            .map_or(4, |at| at as u8 + 1),
    })
}

pub fn install() {
    install_subscriber(level(), write);
}

/// One `write` and no lock, so that processes' lines stay whole and a fork cannot block it.
pub fn write(level: u8, target: &str, text: &str) {
    let level = LEVELS.get(usize::from(level).wrapping_sub(1)).map_or("", |level| level.as_str());
    let line = format!("rocprof-rs[{}] {level} {target}: {}\n", std::process::id(), text.escape_debug());
    let _ = rustix::io::write(rustix::stdio::stderr(), line.as_bytes());
}
