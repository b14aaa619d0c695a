//! The code that this process has loaded. It is listed when a library is opened, but stored only with the
//! next sample, so that a process that is never sampled leaves nothing.

use super::Settings;
use crate::binary::{self, Identity};
use crate::procfs;
use crate::record::Record;
use object::LittleEndian;
use object::elf::{FileHeader64, ProgramHeader64};
use object::read::elf::{NoteIterator, ProgramHeader};
use std::cell::UnsafeCell;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// How often to try for the list, which others hold for microseconds, before going on without it.
const PATIENCE: u32 = 100_000;

struct Library {
    /// The loader's name for it, its bias and its build id: what tells whether it is still the same one.
    key: (Vec<u8>, u64, Option<Vec<u8>>),
    path: PathBuf,
    record: Record,
    is_stored: bool,
}

struct State {
    /// Stored with the process's first sample.
    introduction: Option<Record>,
    /// In the loader's order.
    libraries: Vec<Library>,
    /// How many libraries the loader had ever added when they were listed.
    additions: u64,
}

/// A lock that a signal handler can try, and that the child of a `fork` can break.
struct Shared {
    is_busy: AtomicBool,
    state: UnsafeCell<State>,
}

// SAFETY: `with` hands out the state only while it holds the flag.
unsafe impl Sync for Shared {}

static SHARED: Shared = Shared {
    is_busy: AtomicBool::new(false),
    state: UnsafeCell::new(State { introduction: None, libraries: Vec::new(), additions: 0 }),
};
static HAS_NEWS: AtomicBool = AtomicBool::new(false);

fn with<R>(tries: u32, action: impl FnOnce(&mut State) -> R) -> Option<R> {
    (0..tries).find(|_| {
        let is_ours = !SHARED.is_busy.swap(true, SeqCst);
        if !is_ours {
            std::thread::yield_now();
        }
        is_ours
    })?;
    // SAFETY: this thread has set the flag.
    let result = action(unsafe { &mut *SHARED.state.get() });
    SHARED.is_busy.store(false, SeqCst);
    Some(result)
}

/// Makes everything news again. The caller is the only thread that could be using the list.
pub fn begin_process(forked_from: Option<u32>) {
    if SHARED.is_busy.swap(false, SeqCst) {
        // A thread of the parent was at work on the list, which may be half changed.
        let fresh = State { introduction: None, libraries: Vec::new(), additions: 0 };
        with(1, |state| std::mem::forget(std::mem::replace(state, fresh)));
        refresh();
    }
    with(1, |state| {
        state.introduction =
            Some(Record::process(std::process::id(), super::thread::own_name(), forked_from));
        state.libraries.iter_mut().for_each(|library| library.is_stored = false);
    });
    HAS_NEWS.store(true, SeqCst);
}

/// Runs in the signal handler. `None` while another thread has the news, which a sample must not come before.
pub fn store_news(settings: &Settings) -> Option<()> {
    if !HAS_NEWS.load(SeqCst) {
        return Some(());
    }
    with(1, |state| {
        state.introduction.take_if(|record| settings.record().write(&[]) && record.write(&[]));
        let mut news = state.libraries.iter_mut().filter(|library| !library.is_stored);
        let is_done = state.introduction.is_none()
            && news.all(|library| {
                library.is_stored = library.record.write(library.path.as_os_str().as_bytes());
                library.is_stored
            });
        HAS_NEWS.store(!is_done, SeqCst);
    })
}

/// Brings the list up to date with the loader's.
pub fn refresh() {
    with(PATIENCE, |state| {
        let (listed_at, mut old) = (state.additions, None);
        for_each_loaded(|info| {
            if info.dlpi_adds == listed_at {
                return false;
            }
            state.additions = info.dlpi_adds;
            let old = old.get_or_insert_with(|| std::mem::take(&mut state.libraries).into_iter());
            let loaded = Loaded::new(info);
            // The loader appends, so what is skipped on the way to a match has been closed.
            let known = old.find(|library| loaded.is(library));
            state.libraries.push(known.unwrap_or_else(|| loaded.describe()));
            true
        });
        HAS_NEWS.fetch_or(old.is_some(), SeqCst);
    });
}

fn for_each_loaded(mut visit: impl FnMut(&libc::dl_phdr_info) -> bool) {
    type Visitor<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;
    unsafe extern "C" fn call(info: *mut libc::dl_phdr_info, _: usize, visitor: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and the pointer from below.
        let goes_on = rocprof_rs_plugin_api::guard(|| unsafe { (*visitor.cast::<Visitor>())(&*info) });
        c_int::from(goes_on != Some(true))
    }
    let mut visitor: Visitor = &mut visit;
    // SAFETY: the visitor outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visitor).cast()) };
}

/// What the loader says of a library.
struct Loaded<'a> {
    name: &'a [u8],
    bias: u64,
    headers: &'a [ProgramHeader64<LittleEndian>],
}

impl<'a> Loaded<'a> {
    fn new(info: &'a libc::dl_phdr_info) -> Self {
        // SAFETY: the name and the headers stay valid for as long as the description.
        unsafe {
            Self {
                name: CStr::from_ptr(info.dlpi_name).to_bytes(),
                bias: info.dlpi_addr,
                headers: std::slice::from_raw_parts(info.dlpi_phdr.cast(), info.dlpi_phnum.into()),
            }
        }
    }

    fn is(&self, library: &Library) -> bool {
        let (name, bias, build_id) = &library.key;
        (&name[..], *bias, build_id.as_deref()) == (self.name, self.bias, self.build_id())
    }

    fn addresses(&self, header: &ProgramHeader64<LittleEndian>) -> (u64, u64) {
        let start = self.bias.wrapping_add(header.p_vaddr(LittleEndian));
        (start, start.wrapping_add(header.p_memsz(LittleEndian)))
    }

    fn build_id(&self) -> Option<&'a [u8]> {
        let of_type = |kind| self.headers.iter().filter(move |header| header.p_type(LittleEndian) == kind);
        of_type(object::elf::PT_NOTE).find_map(|header| {
            let (start, end) = self.addresses(header);
            let mut loaded = of_type(object::elf::PT_LOAD).map(|segment| self.addresses(segment));
            loaded.find(|segment| segment.0 <= start && start <= end && end <= segment.1)?;
            // SAFETY: the notes lie in a loaded segment.
            let notes = unsafe { std::slice::from_raw_parts(start as *const u8, (end - start) as usize) };
            let align = header.p_align(LittleEndian);
            let mut notes =
                NoteIterator::<FileHeader64<_>>::new(LittleEndian, align, notes).ok()?.map_while(Result::ok);
            let is_id =
                |name, kind| name == object::elf::ELF_NOTE_GNU && kind == object::elf::NT_GNU_BUILD_ID;
            notes.find(|note| is_id(note.name(), note.n_type(LittleEndian))).map(|note| note.desc())
        })
    }

    /// A library without code is listed too, to keep the order, with no addresses.
    fn describe(&self) -> Library {
        let code =
            self.headers.iter().filter(|header| binary::is_code(header)).map(|header| self.addresses(header));
        let (start, end) =
            code.reduce(|all, next| (all.0.min(next.0), all.1.max(next.1))).unwrap_or_default();
        let path = match self.name {
            b"linux-vdso.so.1" => binary::VDSO.into(),
            // The program has no name, and `/proc/self/exe` is the loader if that was run to load it. A name
            // like `/proc/self/fd/3` means nothing to another process.
            name if name.is_empty() || name.starts_with(b"/proc/") || name.starts_with(b"/dev/fd/") => {
                let mapping = procfs::code_mappings("thread-self")
                    .into_iter()
                    .find(|code| code.addresses.contains(&start));
                mapping.map(|mapping| mapping.path).unwrap_or_default()
            }
            name => std::path::absolute(OsStr::from_bytes(name)).unwrap_or_default(),
        };
        let identity = Identity::new(self.build_id(), || path.metadata().ok());
        Library {
            key: (self.name.into(), self.bias, self.build_id().map(Into::into)),
            record: Record::Library { identity, start, end, bias: self.bias },
            path,
            is_stored: false,
        }
    }
}
