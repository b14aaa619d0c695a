//! An operation as the emitting thread sees it, and the calling of its subscribers.

use crate::runtime::lifecycle::FLUSH_GUARDS;
use crate::runtime::published::Published;
use crate::runtime::switch::ranges;
use crate::runtime::tables::shielded;
use crossbeam_queue::SegQueue;
use rocprof_rs_capture::write::Op;
use rocprof_rs_plugin_api::abi::{Callback, OperationState, PluginId};
use rocprof_rs_plugin_api::filter::{Call, Phase};
use rocprof_rs_plugin_api::{Field, Kind};
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

// The flags in `OperationState::selected`. Anything above `BUFFERED` leaves the straight path.
pub const BUFFERED: u32 = 1;
pub const CALLED_BACK: u32 = 2;
const WATCHED: u32 = 4;

const UNUSABLE: Op = Op::new(u16::MAX, u8::MAX, Kind::CALL);

#[repr(C)]
pub struct Operation {
    /// First, so that a plugin's reference to it is also one to the whole.
    state: OperationState,
    name: Box<str>,
    kind: Kind,
    subscribers: Published<Arc<Subscriber>>,
}

impl Operation {
    pub fn new(op: Op, name: &str, kind: Kind) -> &'static Self {
        let state = OperationState {
            selected: AtomicU32::new(0),
            host_data: u32::from(op.id) | u32::from(op.domain) << 16 | u32::from(op.is_kernel) << 24,
        };
        let operation =
            Box::leak(Box::new(Self { state, name: name.into(), kind, subscribers: Published::default() }));
        std::ptr::from_ref(operation).expose_provenance();
        operation
    }

    /// What a plugin gets for an operation that cannot be recorded. It is never selected.
    pub fn unusable() -> &'static OperationState {
        Self::new(UNUSABLE, "", Kind::CALL).state()
    }

    pub fn state(&'static self) -> &'static OperationState {
        &self.state
    }

    #[inline(always)]
    pub fn of(state: &'static OperationState) -> &'static Self {
        // SAFETY: by the ABI only the host makes a state, and `new` makes each the start of a leaked operation.
        unsafe { &*std::ptr::with_exposed_provenance(std::ptr::from_ref(state).addr()) }
    }

    #[inline(always)]
    pub fn op(&self) -> Op {
        let data = self.state.host_data;
        Op { id: data as u16, domain: (data >> 16) as u8, is_kernel: data >> 24 != 0 }
    }

    #[inline(always)]
    pub fn is_usable(&self) -> bool {
        self.op() != UNUSABLE
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether a window may follow its spans.
    pub fn is_watched(&self) -> bool {
        self.state.selected.load(Relaxed) & WATCHED != 0
    }

    pub fn select(&self, is_buffered: bool, subscribers: Vec<Arc<Subscriber>>) {
        let flags = [
            (is_buffered, BUFFERED),
            (!subscribers.is_empty(), CALLED_BACK),
            (self.kind == Kind::RANGE && ranges::exist(), WATCHED),
        ];
        // An operation that never had subscribers never touches the epoch.
        if !subscribers.is_empty() || self.state.selected.load(Relaxed) & CALLED_BACK != 0 {
            self.subscribers.update(|list| list.clone_from(&subscribers));
        }
        self.state.selected.store(flags.iter().filter(|flag| flag.0).map(|flag| flag.1).sum(), Relaxed);
    }

    #[inline(never)]
    pub fn call_subscribers(&self, phase: Phase, text: &[u8], fields: &[Field]) {
        thread_local!(static IS_IN_SUBSCRIBER: Cell<bool> = const { Cell::new(false) });
        if self.state.selected.load(Relaxed) & CALLED_BACK == 0 || IS_IN_SUBSCRIBER.replace(true) {
            return;
        }
        let call = Call {
            phase,
            kind: self.kind,
            operation: self.name().into(),
            text: text.into(),
            fields: fields.into(),
        };
        shielded(|| {
            FLUSH_GUARDS.enter();
            self.subscribers
                .read(|subscribers| subscribers.iter().for_each(|subscriber| subscriber.call(&call)));
            FLUSH_GUARDS.leave();
        });
        IS_IN_SUBSCRIBER.set(false);
    }
}

pub struct Subscriber {
    pub id: u64,
    pub plugin: PluginId,
    callback: Option<Callback<Call<'static>>>,
}

/// Dropping a callback runs plugin code, which must not happen under the host's locks, where the epoch may
/// well collect its list. So it waits here.
static RETIRED: SegQueue<Callback<Call<'static>>> = SegQueue::new();

impl Subscriber {
    pub fn new(id: u64, plugin: PluginId, callback: Callback<Call<'static>>) -> Arc<Self> {
        Arc::new(Self { id, plugin, callback: Some(callback) })
    }

    fn call(&self, call: &Call) {
        // SAFETY: `call` outlives this, and an owned callback may be called from any thread.
        self.callback.as_ref().map(|callback| unsafe { callback.call(std::ptr::from_ref(call).cast()) });
    }

    /// Drops the callbacks of cancelled subscriptions that no thread can be calling any more.
    pub fn release_retired() {
        while RETIRED.pop().is_some() {}
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        self.callback.take().into_iter().for_each(|callback| RETIRED.push(callback));
    }
}
