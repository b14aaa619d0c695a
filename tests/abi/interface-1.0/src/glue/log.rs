//! Forwards the plugin's `tracing` events to the host, since each library has its own dispatcher.

use super::link::Link;
use std::fmt::{Debug, Write};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// The levels, whose numbers in the ABI count from 1.
pub const LEVELS: [Level; 5] = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];

struct Forwarder<S> {
    sink: S,
    most_detailed: Level,
}

pub(super) fn forward(link: &'static Link) {
    let sink =
        |level, target: &str, text: &str| (link.services.log)(link.plugin, level, target.into(), text.into());
    install((link.services.log_level)(), sink);
}

/// Sends this library's events up to `level` to `sink`, as level, target and text.
pub fn install(level: u8, sink: impl Fn(u8, &str, &str) + Send + Sync + 'static) {
    if let Some(&most_detailed) = LEVELS.iter().take(level.into()).next_back() {
        // It fails only if the library has installed a subscriber of its own, which then stays.
        let _ = tracing::subscriber::set_global_default(Forwarder { sink, most_detailed });
    }
}

impl<S: Fn(u8, &str, &str) + 'static> Subscriber for Forwarder<S> {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && *metadata.level() <= self.most_detailed
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.most_detailed.into())
    }

    fn event(&self, event: &Event) {
        let mut text = String::new();
        event.record(&mut |field: &tracing::field::Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        let metadata = event.metadata();
        let level = LEVELS.iter().filter(|&level| level <= metadata.level()).count() as u8;
        (self.sink)(level, metadata.target(), &text);
    }

    // Spans are never enabled, so none of these is reached.
    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
