//! The host's tables: each function shields the program from panics and from changes to `errno`.

use super::switch::{follower, gate, schedule};
use super::{Host, emit, lifecycle, log, plugin, program};
use abi_stable::type_layout::TypeLayout;
use anyhow::{Context, Result};
use rocprof_rs_capture::clock;
use rocprof_rs_plugin_api::abi::*;
use rocprof_rs_plugin_api::control::WindowStage;
use rocprof_rs_plugin_api::filter::{Call, Tracing};
use rocprof_rs_plugin_api::seccomp::SystemCalls;
use rocprof_rs_plugin_api::{Field, Frame, Key, Kind, Name, Severity, Stack, Track, TrackSpec};
use std::ffi::c_void;
use std::os::unix::ffi::OsStringExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static TABLES: [TableRef; 8] = [
    TableRef::new(&emit::TABLE),
    TableRef::new(&emit::STORAGE),
    TableRef::new(&DEFINITIONS),
    TableRef::new(&SERVICES),
    TableRef::new(&LIFECYCLE),
    TableRef::new(&FILTERS),
    TableRef::new(&CONTROL),
    TableRef::new(&SECCOMP),
];

static CHECKS_LAYOUTS: AtomicBool = AtomicBool::new(true);

/// A profiled process need not repeat, a thousand times over, the checks that its launcher made as it opened
/// the same files. A table that a plugin asks for later is checked in any case.
pub fn trusting_layouts(open_plugins: impl FnOnce()) {
    CHECKS_LAYOUTS.store(false, Relaxed);
    open_plugins();
    CHECKS_LAYOUTS.store(true, Relaxed);
}

pub fn checks_layouts() -> bool {
    CHECKS_LAYOUTS.load(Relaxed)
}

pub fn has(id: &str) -> bool {
    TABLES.iter().any(|table| table.id() == id)
}

// SAFETY: `look_up` gives only static tables, and only when the layouts agree.
pub const QUERY: Query = unsafe { Query::new(look_up) };

extern "C" fn look_up(id: RStr, expected: &'static TypeLayout) -> *const c_void {
    let agrees = |table: &&TableRef| {
        shielded(|| plugin::check_layout(&id, expected, table.layout()).is_ok()) == Some(true)
    };
    TABLES
        .iter()
        .find(|table| table.id() == id.as_str())
        .filter(agrees)
        .map_or(std::ptr::null(), TableRef::address)
}

/// Runs host code for a caller that must see no unwind, no cancellation of its thread, and no other `errno`.
pub fn shielded<R>(action: impl FnOnce() -> R) -> Option<R> {
    let (errno, _no_cancellation) = (errno::errno(), super::signals::Uncancellable::new());
    let result = super::sanitizers::exempt(|| catch_unwind(AssertUnwindSafe(action)).ok());
    errno::set_errno(errno);
    result
}

/// Defines a table whose functions run shielded, with a result for the case of a panic. Those in brackets are
/// taken as they are.
macro_rules! table {
    ($name:ident: $type:ident, $host:ident $([$($plain:ident),*])? { $(fn $function:ident($($argument:ident: $kind:ty),*) $(-> $result:ty | $fallback:expr)? => $body:expr;)* }) => {
        static $name: $type = {
            $(extern "C" fn $function($($argument: $kind),*) $(-> $result)? {
                let _result = shielded(|| {
                    #[allow(unused_variables)]
                    let $host = Host::get();
                    $body
                });
                $(_result.unwrap_or_else(|| $fallback))?
            })*
            $type { $($function,)* $($($plain),*)? }
        };
    };
}

fn crossing<T>(result: Result<T>) -> RResult<T, RString> {
    result.map_err(|error| format!("{error:#}").into()).into()
}

fn host_panicked<T>() -> RResult<T, RString> {
    RErr("the host panicked".into())
}

table!(DEFINITIONS: DefinitionsTable, host {
    fn name(text: RSlice<u8>) -> Name | Name::NONE => host.definitions.name(&text);
    fn operation(plugin: PluginId, domain: RStr, name: RStr, kind: Kind, fields: RSlice<Field>)
        -> &'static OperationState | emit::Operation::unusable()
        => host.filters.operation(plugin, &domain, &name, kind, &fields);
    fn track(spec: &TrackSpec) -> Track | Track::CURRENT => host.definitions.track(spec);
    fn label(key: Key, value: u64, name: RSlice<u8>) => host.definitions.label(key, value, &name);
    fn frame(frame: &Frame) -> Stack | Stack::ROOT => host.definitions.frame(frame);
});

// Signal handlers call these two, and may have interrupted a sanitizer that the shield would call.
extern "C" fn now() -> u64 {
    clock::now()
}

extern "C" fn is_recording() -> bool {
    gate::is_open()
}

table!(SERVICES: ServicesTable, host [now] {
    fn options(plugin: PluginId) -> RString | RString::new() => host.plugin(plugin).options().into();
    fn note(plugin: PluginId, severity: Severity, text: RStr) => host.note(severity, host.plugin(plugin).name(), &text);
    fn log_level() -> u8 | 0 => log::level();
    fn log(plugin: PluginId, level: u8, target: RStr, text: RStr)
        => log::write(level, &format!("{} ({target})", host.plugin(plugin).name()), &text);
    fn panicked(plugin: PluginId, message: RStr) => host.switch_off(plugin, &message);
    fn await_start() => program::await_start();
    fn program_pid() -> u32 | 0 => host.program_pid.load(Relaxed);
    fn progress(label: RStr, done: u64, total: u64) => host.progress.get().map(|show| show(&label, done, total));
    fn attachment_dir(plugin: PluginId) -> RResult<RVec<u8>, RString> | host_panicked() => crossing(host.attachment_dir(plugin));
    fn raw_records(plugin: PluginId, visit: &Callback<RawRecord<'static>>) -> RResult<(), RString> | host_panicked()
        => crossing(host.raw_records(plugin, visit));
});

table!(LIFECYCLE: LifecycleTable, host {
    fn setup(name: RStr) -> bool | false => host.component(&name).is_some_and(|component| component.set_up());
    fn is_setup(name: RStr) -> bool | false => host.component(&name).is_some_and(|component| component.is_set_up());
    fn start(name: RStr) => host.component(&name).map(|component| component.start());
    fn stop(name: RStr) => host.component(&name).map(|component| component.stop());
    fn flush() -> bool | false => host.components().flush();
    fn add_hook(name: RStr, list: HookList, label: RStr, hook: Callback<HookEvent>) -> bool | false
        => host.component(&name).map(|component| component.hooks(list).add(&label, hook)).is_some();
    fn remove_hook(name: RStr, list: HookList, label: RStr) -> bool | false
        => host.component(&name).is_some_and(|component| component.hooks(list).remove(&label));
    fn protect_flush() => lifecycle::FLUSH_GUARDS.enter();
    fn release_flush() => lifecycle::FLUSH_GUARDS.leave();
});

table!(FILTERS: FiltersTable, host {
    fn set_domain(plugin: PluginId, tracing: Tracing, domain: RStr, on: bool) -> FilterStatus | FilterStatus::DomainNotFound
        => host.filters.set_domain(plugin, tracing, &domain, on);
    fn add_operations(plugin: PluginId, tracing: Tracing, domain: RStr, names: RSlice<RStr>)
        -> FilterStatus | FilterStatus::OperationNotFound
        => host.filters.add_operations(plugin, tracing, &domain, &names);
    fn has_domain(plugin: PluginId, tracing: Tracing, domain: RStr) -> bool | false => host.filters.has_domain(plugin, tracing, &domain);
    fn has_operation(plugin: PluginId, tracing: Tracing, domain: RStr, name: RStr) -> bool | false
        => host.filters.has_operation(plugin, tracing, &domain, &name);
    fn subscribe(plugin: PluginId, domain: RStr, subscriber: Callback<Call<'static>>) -> u64 | 0
        => host.filters.subscribe(plugin, &domain, subscriber);
    fn unsubscribe(id: u64) => host.filters.unsubscribe(id);
});

table!(CONTROL: ControlTable, host [is_recording] {
    fn set_paused(thread: u32, paused: bool) -> bool | false => follower::set_paused(thread, paused);
    fn follow_session() => follower::start();
    fn add_stage_hook(hook: Callback<WindowStage>) => schedule::add_stage_hook(hook);
});

table!(SECCOMP: SeccompTable, host {
    fn add_filter_hook(hook: Callback<SystemCalls>) => super::seccomp::add_filter_hook(hook);
});

impl Host {
    fn switch_off(&self, plugin: PluginId, message: &str) {
        let plugin = self.plugin(plugin);
        plugin.set_panic(message);
        // Outside a session only a job can be running, whose error will say so.
        if self.session().is_some() {
            self.note(Severity::Error, plugin.name(), &format!("panicked, and was switched off: {message}"));
        }
    }

    fn attachment_dir(&self, plugin: PluginId) -> Result<RVec<u8>> {
        let dir =
            self.session().context("nothing is being recorded")?.attachments(self.plugin(plugin).name());
        std::fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
        Ok(dir.into_os_string().into_vec().into())
    }
}
