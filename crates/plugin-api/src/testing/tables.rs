//! The test host's side of the ABI.

use super::state::{Hook, Nesting, State, intern, state};
use crate::abi::*;
use crate::control::WindowStage;
use crate::filter::{Call, Tracing};
use crate::{Field, Frame, Key, Kind, Name, Severity, Shape, Stack, Track, TrackSpec};
use abi_stable::abi_stability::check_layout_compatibility;
use abi_stable::type_layout::TypeLayout;
use std::ffi::c_void;
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;

// SAFETY: `look_up` gives only static tables, and only when the layouts agree.
pub const QUERY: Query = unsafe { Query::new(look_up) };

/// Makes `extern "C"` functions of closures' bodies, which a table cannot hold.
macro_rules! table {
    ($table:ident { $($name:ident($($argument:tt: $type:ty),*) $(-> $result:ty)? $body:block)* }) => {
        TableRef::new(&$table { $($name: {
            extern "C" fn $name($($argument: $type),*) $(-> $result)? $body
            $name
        }),* })
    };
}

extern "C" fn look_up(id: RStr, expected: &'static TypeLayout) -> *const c_void {
    let agrees = |table: &&TableRef| check_layout_compatibility(expected, table.layout()).is_ok();
    TABLES.iter().find(|table| id == table.id()).filter(agrees).map_or(std::ptr::null(), TableRef::address)
}

type Operation = &'static OperationState;

static TABLES: [TableRef; 6] = [
    table!(EventsTable {
        is_wanted(_: Operation) -> bool { !state().is_paused }
        push(operation: Operation, text: RSlice<u8>) -> u32 { begin(operation, Some(lossy(&text)), &[]).1 as u32 }
        pop(operation: Operation) -> i32 { end(operation, &[]).map_or(-1, |level| level as i32) }
        enter(operation: Operation, fields: RSlice<Field>) { begin(operation, None, &fields); }
        launch(operation: Operation, fields: RSlice<Field>) -> u64 { begin(operation, None, &fields).0 as u64 + 1 }
        leave(operation: Operation, fields: RSlice<Field>) { end(operation, &fields); }
        emit(operation: Operation, record: &Record) { store(&mut state(), operation, record) }
        write_raw(_: PluginId, parts: RSlice<RSlice<u8>>) -> bool {
            state().raw.push(parts.iter().flat_map(RSlice::as_slice).copied().collect());
            true
        }
    }),
    table!(DefinitionsTable {
        name(text: RSlice<u8>) -> Name { Name(intern(&mut state().names, lossy(&text))) }
        operation(_: PluginId, domain: RStr, name: RStr, kind: Kind, _: RSlice<Field>) -> Operation {
            let host_data = intern(&mut state().operations, (domain.into(), name.into(), kind));
            Box::leak(Box::new(OperationState { selected: 1.into(), host_data }))
        }
        track(_: &TrackSpec) -> Track { Track(next_definition()) }
        label(_: Key, _: u64, _: RSlice<u8>) {}
        frame(_: &Frame) -> Stack { Stack(next_definition()) }
    }),
    table!(ServicesTable {
        options(_: PluginId) -> RString { state().options.to_string().into() }
        note(_: PluginId, severity: Severity, text: RStr) { state().notes.push((severity, text.into())) }
        log_level() -> u8 { 0 }
        log(_: PluginId, _: u8, _: RStr, _: RStr) {}
        panicked(_: PluginId, message: RStr) { state().panic = Some(message.into()) }
        await_start() {}
        now() -> u64 { boot_time() }
        program_pid() -> u32 { std::process::id() }
        progress(_: RStr, _: u64, _: u64) {}
        attachment_dir(_: PluginId) -> RResult<RVec<u8>, RString> {
            let folder = state().attachments.clone();
            let made = std::fs::create_dir_all(&folder).map_err(|error| error.to_string().into());
            made.map(|()| folder.into_os_string().into_vec().into()).into()
        }
        raw_records(_: PluginId, visit: &Callback<RawRecord<'static>>) -> RResult<(), RString> {
            let records = state().raw.clone();
            let mut records = records.iter().map(|bytes| RawRecord { pid: std::process::id(), bytes: bytes[..].into() });
            // SAFETY: each record outlives its call, which is made on this thread.
            records.all(|record| unsafe { visit.call(std::ptr::from_ref(&record).cast()) });
            ROk(())
        }
    }),
    table!(LifecycleTable {
        setup(name: RStr) -> bool { component(&name).is_some_and(|found| super::set_up(&found).is_ok()) && is_set_up(&name) }
        is_setup(name: RStr) -> bool { is_set_up(&name) }
        start(_: RStr) {}
        stop(_: RStr) {}
        flush() -> bool {
            let components = state().components.clone();
            components.iter().all(|component| super::run(component, Step::Flush).is_ok())
        }
        add_hook(name: RStr, list: HookList, label: RStr, callback: Callback<HookEvent>) -> bool {
            state().hooks.push(Hook { component: name.into(), list, label: label.into(), callback });
            component(&name).is_some()
        }
        remove_hook(name: RStr, list: HookList, label: RStr) -> bool {
            let is_meant = |hook: &mut Hook| hook.component == *name && hook.list == list && hook.label == *label;
            let removed = state().hooks.extract_if(.., is_meant).next();
            removed.is_some()
        }
        protect_flush() {}
        release_flush() {}
    }),
    table!(FiltersTable {
        set_domain(_: PluginId, _: Tracing, _: RStr, _: bool) -> FilterStatus { FilterStatus::Done }
        add_operations(_: PluginId, _: Tracing, _: RStr, _: RSlice<RStr>) -> FilterStatus { FilterStatus::Done }
        has_domain(_: PluginId, _: Tracing, _: RStr) -> bool { true }
        has_operation(_: PluginId, _: Tracing, _: RStr, _: RStr) -> bool { true }
        subscribe(_: PluginId, domain: RStr, callback: Callback<Call<'static>>) -> u64 {
            let subscribers = &mut state().subscribers;
            subscribers.push(Some((domain.into(), Arc::new(callback))));
            subscribers.len() as u64
        }
        unsubscribe(id: u64) {
            let _cancelled = state().subscribers.get_mut(id as usize - 1).map(Option::take);
        }
    }),
    table!(ControlTable {
        is_recording() -> bool { !state().is_paused }
        set_paused(_: u32, paused: bool) -> bool {
            state().is_paused = paused;
            true
        }
        follow_session() {}
        add_stage_hook(_: Callback<WindowStage>) {}
    }),
];

fn lossy(text: &[u8]) -> String {
    String::from_utf8_lossy(text).into_owned()
}

fn boot_time() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

fn next_definition() -> u32 {
    let mut state = state();
    state.definitions += 1;
    state.definitions
}

fn component(name: &str) -> Option<ComponentEntry> {
    state().components.iter().find(|component| component.name == name).copied()
}

fn is_set_up(name: &str) -> bool {
    state().set_up.contains(&name)
}

fn this_thread(state: &State, operation: Operation) -> Nesting {
    // SAFETY: the call takes no arguments.
    Nesting::Thread(unsafe { libc::syscall(libc::SYS_gettid) } as i32, state.domain(operation))
}

/// Gives the span's index and level.
fn begin(operation: Operation, name: Option<String>, fields: &[Field]) -> (usize, usize) {
    let mut state = state();
    let event = state.add(operation, Shape::SPAN, name, boot_time());
    state.add_fields(event, fields);
    let nesting = this_thread(&state, operation);
    (event, state.open(nesting, event))
}

fn end(operation: Operation, fields: &[Field]) -> Option<usize> {
    let mut state = state();
    let nesting = this_thread(&state, operation);
    state.close(nesting, boot_time(), fields)
}

fn store(state: &mut State, operation: Operation, record: &Record) {
    let time = if record.begin == Record::NOW { boot_time() } else { record.begin };
    let detached = Nesting::Detached(record.id, state.domain(operation));
    if record.shape == Shape::STOP {
        state.close(detached, time, &record.fields);
    } else if !record.hidden {
        let name = match record.name {
            Name::NONE => None,
            Record::NAMED_BY_TEXT => Some(lossy(&record.text)),
            name => state.names.get(name.0 as usize).cloned(),
        };
        let shape = if record.shape == Shape::START { Shape::SPAN } else { record.shape };
        let event = state.add(operation, shape, name, time);
        state.add_fields(event, &record.fields);
        state.events[event].value = record.value;
        match record.shape {
            Shape::SPAN => state.events[event].end = record.end,
            Shape::START => drop(state.open(detached, event)),
            _ => {}
        }
    }
}
