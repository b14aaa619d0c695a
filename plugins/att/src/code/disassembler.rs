//! Disassembly through ROCm's comgr or through LLVM, whichever knows the target.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, ensure};
use libloading::Library;

use super::{isolated, target};
use crate::rocm;

/// Every instruction is a whole number of these.
pub const WORD: usize = 4;
/// After this many crashes within one function, the rest is taken for data.
const MOST_CRASHES: u32 = 16;
/// The newest LLVM whose file name is tried.
const NEWEST_LLVM: u32 = 30;

/// Which libraries may be used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Choice {
    #[default]
    Auto,
    Comgr,
    Llvm,
    None,
}

type ReadMemory = unsafe extern "C" fn(u64, *mut u8, u64, *mut c_void) -> u64;
type PrintText = unsafe extern "C" fn(*const c_char, *mut c_void);
type PrintAddress = extern "C" fn(u64, *mut c_void);
type ComgrCreate =
    unsafe extern "C" fn(*const c_char, ReadMemory, PrintText, PrintAddress, *mut u64) -> c_int;
type ComgrDisassemble = unsafe extern "C" fn(u64, u64, *mut c_void, *mut u64) -> c_int;
type LlvmCreate = unsafe extern "C" fn(*const c_char, *const c_char, usize, c_int, usize, usize) -> usize;
type LlvmDisassemble = unsafe extern "C" fn(usize, *const u8, u64, u64, *mut u8, usize) -> usize;

enum Engine {
    Comgr(ComgrDisassemble, u64),
    Llvm(LlvmDisassemble, usize),
}

pub struct Disassembler {
    engine: Engine,
    /// The name under which the library was opened.
    pub library: String,
}

type Opened = Result<Arc<Disassembler>, String>;

/// Its lock is held for every call into the libraries, so that none is under way at a `fork`.
static OPENED: Mutex<BTreeMap<(String, Choice), Opened>> = Mutex::new(BTreeMap::new());

impl Disassembler {
    /// Opens a library for a target, once in the life of the process. The error says what to install.
    pub fn for_target(name: &str, choice: Choice) -> Result<Arc<Self>, String> {
        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        opened
            .entry((name.to_owned(), choice))
            .or_insert_with(|| Self::open(name, choice).map(Arc::new))
            .clone()
    }

    fn open(name: &str, choice: Choice) -> Result<Self, String> {
        type Open = fn(&Library, &CStr) -> Result<Engine>;
        let mut candidates: Vec<(String, Open)> = Vec::new();
        if matches!(choice, Choice::Auto | Choice::Comgr) {
            let paths = rocm::library_paths(&["libamd_comgr.so.3", "libamd_comgr.so.2"], None);
            candidates.extend(paths.iter().map(|path| (path.display().to_string(), comgr as Open)));
        }
        let first_llvm = target::first_llvm(name);
        if let (Choice::Auto | Choice::Llvm, Some(first)) = (choice, first_llvm) {
            for major in (first..=NEWEST_LLVM).rev() {
                let names = [format!("libLLVM.so.{major}.1"), format!("libLLVM-{major}.so")];
                candidates.extend(names.map(|path| (path, llvm as Open)));
            }
        }
        let found = candidates.into_iter().find_map(|(path, open)| {
            // SAFETY: these are ROCm's and LLVM's own libraries, whose initialisers have no preconditions.
            let library = unsafe { Library::new(&path) }.ok()?;
            // LLVM does not survive being unloaded, and the engine points into the library.
            let library = Box::leak(Box::new(library));
            let engine = open(library, &CString::new(name).ok()?).ok()?;
            Some(Self { engine, library: path })
        });
        found.ok_or_else(|| {
            let remedy = match (choice, first_llvm) {
                (Choice::None, _) => "plugins.att.disassembler is \"none\"".to_owned(),
                (Choice::Comgr, _) | (_, None) => {
                    "install a ROCm whose comgr knows it, or set ROCM_PATH".to_owned()
                }
                (_, Some(first)) => format!(
                    "install ROCm's comgr (libamd_comgr), or the shared library of LLVM {first} or newer \
                     (libllvm{first} on Debian and Ubuntu)"
                ),
            };
            format!("no disassembler for {name}: {remedy}")
        })
    }

    /// The size and text of each instruction of `code`. A word that is no instruction has no text.
    pub fn disassemble(&self, code: &[u8]) -> io::Result<Vec<(usize, String)>> {
        let _exclusive = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut instructions, mut rest, mut crashes) = (Vec::new(), code, 0);
        while rest.len() >= WORD {
            if crashes < MOST_CRASHES {
                let output = isolated::output_of(|pipe| self.print(rest, pipe))?;
                for line in String::from_utf8_lossy(&output).lines() {
                    let (size, text) = line.split_once(' ').ok_or(io::ErrorKind::InvalidData)?;
                    let size = size.parse().map_err(io::Error::other)?;
                    instructions.push((size, text.to_owned()));
                    rest = &rest[size..];
                }
            }
            if rest.len() >= WORD {
                instructions.push((WORD, String::new()));
                (rest, crashes) = (&rest[WORD..], crashes + 1);
            }
        }
        Ok(instructions)
    }

    /// Writes each line at once, so that a crash loses none.
    fn print(&self, mut code: &[u8], pipe: &mut impl Write) -> io::Result<()> {
        while code.len() >= WORD {
            let (size, text) = self.instruction(code).unwrap_or((WORD, String::new()));
            pipe.write_all(format!("{size} {}\n", text.replace('\n', " ")).as_bytes())?;
            code = &code[size..];
        }
        Ok(())
    }

    fn instruction(&self, code: &[u8]) -> Option<(usize, String)> {
        let (size, text) = match self.engine {
            Engine::Comgr(disassemble, info) => {
                let (mut call, mut size) = (ComgrCall { code, text: String::new() }, 0);
                // SAFETY: `info` is live, and its callbacks expect a `ComgrCall`.
                let status = unsafe { disassemble(info, 0, (&raw mut call).cast(), &mut size) };
                (if status == 0 { size as usize } else { 0 }, call.text)
            }
            Engine::Llvm(disassemble, context) => {
                let mut text = [0; 512];
                // SAFETY: `context` is live, and both buffers come with their lengths.
                let size = unsafe {
                    disassemble(context, code.as_ptr(), code.len() as u64, 0, text.as_mut_ptr(), text.len())
                };
                (size, CStr::from_bytes_until_nul(&text).ok()?.to_string_lossy().into_owned())
            }
        };
        (WORD..=code.len()).contains(&size).then(|| (size, text.trim().to_owned()))
    }
}

struct ComgrCall<'a> {
    code: &'a [u8],
    text: String,
}

unsafe extern "C" fn comgr_read(from: u64, to: *mut u8, size: u64, call: *mut c_void) -> u64 {
    // SAFETY: comgr passes back the pointer that `instruction` gave it.
    let call = unsafe { &*call.cast::<ComgrCall>() };
    let rest = call.code.get(from as usize..).unwrap_or_default();
    let size = rest.len().min(size as usize);
    // SAFETY: comgr's buffer holds the size that it asked for.
    unsafe { to.copy_from_nonoverlapping(rest.as_ptr(), size) };
    size as u64
}

unsafe extern "C" fn comgr_print(text: *const c_char, call: *mut c_void) {
    // SAFETY: comgr passes a C string and the pointer that `instruction` gave it.
    unsafe { (*call.cast::<ComgrCall>()).text = CStr::from_ptr(text).to_string_lossy().into_owned() };
}

extern "C" fn comgr_ignore_address(_: u64, _: *mut c_void) {}

fn comgr(library: &Library, target: &CStr) -> Result<Engine> {
    let isa = CString::new([b"amdgcn-amd-amdhsa--", target.to_bytes()].concat())?;
    let mut info = 0;
    // SAFETY: the types are those of amd_comgr.h, and an unknown target is refused with a status.
    unsafe {
        let create = library.get::<ComgrCreate>(b"amd_comgr_create_disassembly_info")?;
        ensure!(create(isa.as_ptr(), comgr_read, comgr_print, comgr_ignore_address, &mut info) == 0);
        Ok(Engine::Comgr(*library.get(b"amd_comgr_disassemble_instruction")?, info))
    }
}

fn llvm(library: &Library, target: &CStr) -> Result<Engine> {
    // SAFETY: the types are those of llvm-c, and the caller has checked that this release knows the target.
    unsafe {
        for part in ["TargetInfo", "TargetMC", "Disassembler"] {
            library.get::<unsafe extern "C" fn()>(format!("LLVMInitializeAMDGPU{part}").as_bytes())?();
        }
        let create = library.get::<LlvmCreate>(b"LLVMCreateDisasmCPU")?;
        let context = create(c"amdgcn-amd-amdhsa".as_ptr(), target.as_ptr(), 0, 0, 0, 0);
        ensure!(context != 0);
        Ok(Engine::Llvm(*library.get(b"LLVMDisasmInstruction")?, context))
    }
}
