//! Stands in front of the functions in which glibc starts threads by itself. If one is the process's first,
//! glibc takes the timers' signal back.

use super::SETTINGS;
use super::interpose::{Pointer, Start, quietly, retake_signal, thread_entry};
use super::thread::{self, Thread};
use libc::c_int;
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

/// None of the functions has more than four arguments, and all come in these registers.
type Function = unsafe extern "C-unwind" fn(usize, usize, usize, usize) -> c_int;

fn definition(cache: &AtomicPtr<libc::c_void>, name: &CStr) -> Option<Function> {
    // Before glibc 2.36, `RTLD_NEXT` gives the oldest version, and these have one that behaves differently.
    let version = match name.to_bytes() {
        b"timer_create" => Some(c"GLIBC_2.3.3"),
        b"lio_listio" | b"lio_listio64" => Some(c"GLIBC_2.4"),
        _ => None,
    };
    // SAFETY: the names end in zeros, nothing new is loaded, and the symbol is such a function or null.
    unsafe {
        if cache.load(SeqCst).is_null() {
            let find = |handle| match version {
                Some(version) => libc::dlvsym(handle, name.as_ptr(), version.as_ptr()),
                None => libc::dlsym(handle, name.as_ptr()),
            };
            // Before 2.34 they lie in libraries that a module may have loaded for itself alone.
            let open = |library: &CStr| libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            let libraries =
                [c"librt.so.1", c"libanl.so.1"].into_iter().map(open).filter(|handle| !handle.is_null());
            let mut found = std::iter::once(libc::RTLD_NEXT).chain(libraries).map(find);
            cache.store(found.find(|function| !function.is_null())?, SeqCst);
        }
        std::mem::transmute::<Pointer, Option<Function>>(cache.load(SeqCst))
    }
}

/// `$event` names an argument that is a `sigevent`, and that glibc does not keep a pointer to.
macro_rules! stand_in {
    ($($name:ident $(($event:literal))?),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(a: usize, b: usize, c: usize, d: usize) -> c_int {
            static NEXT: AtomicPtr<libc::c_void> = AtomicPtr::new(null_mut());
            let name = CStr::from_bytes_until_nul(concat!(stringify!($name), "\0").as_bytes());
            let Some(next) = definition(&NEXT, name.unwrap_or_default()) else { return -1 };
            let arguments = [a, b, c, d];
            // SAFETY: the caller vouches for the arguments, and the copy outlives the call.
            let status = unsafe {
                $(
                    let (mut arguments, event) = (arguments, sampled(arguments[$event] as *const Event));
                    event.as_ref().inspect(|&event| arguments[$event] = std::ptr::from_ref(event) as usize);
                )?
                next(arguments[0], arguments[1], arguments[2], arguments[3])
            };
            retake_signal();
            status
        }
    )*};
}

stand_in!(aio_read, aio_write, aio_fsync, lio_listio, aio_read64, aio_write64, aio_fsync64, lio_listio64);
stand_in!(getaddrinfo_a, timer_create(1), mq_notify(1));

/// A `sigevent`, with the fields for `SIGEV_THREAD`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Event {
    value: Pointer,
    signal: c_int,
    notify: c_int,
    function: Pointer,
    rest: [usize; 5],
}

/// The program's functions for notifications. One may run after its timer is deleted, so none is ever removed.
static CALLBACKS: [AtomicPtr<libc::c_void>; 8] = [const { AtomicPtr::new(null_mut()) }; 8];

/// A copy of `event` whose threads get a timer, if it asks for threads and there is a slot for its function.
///
/// # Safety
/// `event` is valid or null.
unsafe fn sampled(event: *const Event) -> Option<Event> {
    // SAFETY: the caller's promise.
    let event = unsafe { event.as_ref() }.filter(|event| event.notify == libc::SIGEV_THREAD)?;
    SETTINGS.get()?;
    let slot = CALLBACKS.iter().position(|slot| {
        slot.compare_exchange(null_mut(), event.function, SeqCst, SeqCst)
            .err()
            .is_none_or(|held| held == event.function)
    })?;
    let entries =
        [enter::<0>, enter::<1>, enter::<2>, enter::<3>, enter::<4>, enter::<5>, enter::<6>, enter::<7>];
    Some(Event { function: entries[slot] as Pointer, ..*event })
}

#[unsafe(naked)]
unsafe extern "C" fn enter<const SLOT: usize>(value: Pointer) {
    thread_entry!(begin::<SLOT>)
}

extern "C" fn begin<const SLOT: usize>(argument: Pointer, stack_end: u64) -> Start {
    let start = Start { routine: CALLBACKS[SLOT].load(SeqCst), argument };
    quietly(|| {
        if let Some(thread) = Thread::new(start, own_stack_size()) {
            // SAFETY: the state is new.
            unsafe { thread::start_own(thread, stack_end) };
        }
    });
    start
}

fn own_stack_size() -> u64 {
    let (mut attributes, mut size) = (std::mem::MaybeUninit::uninit(), 0);
    // SAFETY: the attributes are used only once they are filled.
    unsafe {
        if !super::has_ended() && libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0
        {
            libc::pthread_attr_getstacksize(attributes.as_ptr(), &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    size as u64
}
