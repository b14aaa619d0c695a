//! The components of this process, and their lifecycle.

mod activation;
mod flush_guard;
mod hooks;

use super::Host;
use activation::{Activation, Steps};
use flush_guard::FlushGuards;
use hooks::Hooks;
use rocprof_rs_plugin_api::abi::{ComponentEntry, HookEvent, HookList, Outcome, PluginId, Step};
use rocprof_rs_plugin_api::{Place, Severity};
use std::sync::LazyLock;

pub static FLUSH_GUARDS: LazyLock<FlushGuards> = LazyLock::new(FlushGuards::default);

pub struct Component {
    plugin: PluginId,
    entry: ComponentEntry,
    activation: Activation,
    setup_hooks: Hooks,
    shutdown_hooks: Hooks,
}

impl Steps for Component {
    fn run(&self, step: Step) -> bool {
        let run = || (self.entry.run)(step);
        let outcome = if step == Step::Flush { FLUSH_GUARDS.flush(run) } else { Some(run()) };
        let (host, name) = (Host::get(), self.entry.name);
        match &outcome {
            Some(Outcome::Absent(why)) => tracing::info!("{name} is inert: {why}"),
            Some(Outcome::Failed(why)) => {
                let text = format!("the {} of {name} failed: {why}", format!("{step:?}").to_lowercase());
                host.note(Severity::Error, host.plugin(self.plugin).name(), &text);
            }
            _ => {}
        }
        outcome == Some(Outcome::Done)
    }

    fn run_hooks(&self, list: HookList) {
        self.hooks(list).run(&HookEvent { backend: (self.entry.backend)() });
    }
}

impl Component {
    pub fn hooks(&self, list: HookList) -> &Hooks {
        match list {
            HookList::Setup => &self.setup_hooks,
            HookList::Shutdown => &self.shutdown_hooks,
        }
    }

    pub fn set_up(&self) -> bool {
        self.activation.set_up(self)
    }

    pub fn is_set_up(&self) -> bool {
        self.activation.is_set_up()
    }

    pub fn start(&self) {
        self.activation.start(self);
    }

    pub fn stop(&self) {
        self.activation.stop(self);
    }
}

/// In the order of the plan, and within a plugin by name.
#[derive(Default)]
pub struct Components(Vec<Component>);

impl Components {
    /// Holds one start of each component while `is_recording`.
    pub fn follow(&self, is_recording: impl Fn() -> bool) {
        // Asking again afterwards keeps two threads from leaving the older answer in place.
        let mut held = None;
        while let wanted = is_recording()
            && held.replace(wanted) != Some(wanted)
        {
            self.0.iter().for_each(|component| component.activation.hold(wanted, component));
        }
    }

    /// Returns false on a thread that holds a flush guard.
    pub fn flush(&self) -> bool {
        let may_flush = !FLUSH_GUARDS.is_held_here();
        if may_flush {
            self.0.iter().for_each(|component| component.activation.flush(component));
        }
        may_flush
    }

    /// Last in, first out, so that a component outlives those that were set up after it.
    pub fn shut_down(&self) {
        let ended: Vec<_> =
            self.0.iter().rev().filter(|component| component.activation.shut_down(*component)).collect();
        for component in ended {
            component.run(Step::GlobalFinalize);
        }
    }

    pub fn forked(&self) {
        for component in &self.0 {
            component.activation.forget_other_threads();
        }
        for component in self.0.iter().filter(|component| component.is_set_up()) {
            component.run(Step::Forked);
        }
    }
}

impl Host {
    pub(super) fn components(&self) -> &Components {
        static NONE: Components = Components(Vec::new());
        self.components.get().unwrap_or(&NONE)
    }

    pub(super) fn component(&self, name: &str) -> Option<&Component> {
        self.components().0.iter().find(|component| component.entry.name == name)
    }

    pub(super) fn set_up_components(&self, place: Place) {
        let entries = self
            .plugins
            .iter()
            .flat_map(|plugin| plugin.components().into_iter().map(|entry| (plugin.id, entry)));
        let components = entries.filter(|(_, entry)| entry.place == place).map(|(plugin, entry)| Component {
            plugin,
            entry,
            activation: Activation::default(),
            setup_hooks: Hooks::default(),
            shutdown_hooks: Hooks::default(),
        });
        let components = Components(components.collect());
        let components = &self.components.get_or_init(|| components).0;
        let prepared: Vec<_> = components.iter().filter(|component| component.run(Step::Preinit)).collect();
        for component in prepared.into_iter().filter(|component| !component.entry.deferred) {
            component.set_up();
        }
    }
}
