//! Forwards the plugin's `tracing` events to the host, since each library has its own dispatcher.

use super::link::Link;
use std::fmt::{Debug, Write};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

const LEVELS: [Level; 5] = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];

struct Forwarder {
    link: &'static Link,
    most_detailed: Level,
}

pub(super) fn forward(link: &'static Link) {
    if let Some(&most_detailed) = LEVELS.iter().take((link.services.log_level)().into()).next_back() {
        // It fails only if the plugin has installed a subscriber of its own, which then stays.
        let _ = tracing::subscriber::set_global_default(Forwarder { link, most_detailed });
    }
}

impl Subscriber for Forwarder {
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
        (self.link.services.log)(self.link.plugin, level, metadata.target().into(), text.as_str().into());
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
