//! The functions that rocprofiler-sdk calls.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use rocprof_rs_plugin_api::{self as api, Registered, Severity};

use super::sdk::*;
use super::{Collector, read_uri, report, store_code_object, store_stream};

/// The user data of a traced dispatch is its id under this mark. A data callback that does not get
/// the mark back has been called with other arguments than it expects, and trusts none of them.
const MARK: u64 = 0xa77d << DISPATCH_BITS;
const DISPATCH_BITS: u32 = 48;

static DATA_ABI: OnceLock<DataAbi> = OnceLock::new();

static TOOL: ToolConfigureResult =
    ToolConfigureResult { size: size_of::<ToolConfigureResult>(), initialize, finalize, tool_data: 0 };

/// # Safety
/// `client` is the SDK's record of this tool, in the layout of `version`.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_configure(
    version: u32,
    _version_text: *const c_char,
    _priority: u32,
    client: *mut ClientId,
) -> Option<&'static ToolConfigureResult> {
    if !Collector::set_up() {
        return None;
    }
    // The program may bring another SDK than the one that the launcher found.
    let abi = Collector::with(|_| Version(version).data_abi().map_err(|error| report(Err(error))).ok())??;
    DATA_ABI.get_or_init(|| abi);
    // SAFETY: the versions that have a data ABI all have this layout.
    if let Some(client) = unsafe { client.as_mut() } {
        client.name = c"rocprof-rs".as_ptr();
    }
    Some(&TOOL)
}

extern "C" fn initialize(_finalize: usize, _tool_data: usize) -> c_int {
    Collector::with(|collector| report(configure_services(collector)));
    0
}

extern "C" fn finalize(_tool_data: usize) {}

fn configure_services(Collector { options, .. }: &Collector) -> Result<()> {
    let on_data = match DATA_ABI.get().context("the SDK skipped rocprofiler_configure")? {
        DataAbi::Plain => on_plain_data as *const (),
        DataAbi::WithFlags => on_data_with_flags as *const (),
        DataAbi::Bundled => on_bundled_data as *const (),
    };
    let mut parameters = [
        (PARAMETER_TARGET_CU, options.target_cu),
        (PARAMETER_SHADER_ENGINE_MASK, options.shader_engine_mask),
        (PARAMETER_BUFFER_SIZE, options.buffer_size),
        (PARAMETER_SIMD_SELECT, options.simd_select),
        (PARAMETER_SERIALIZE_ALL, options.serialize_all.into()),
    ]
    .map(|(kind, value)| Parameter { kind, value, simd_mask: 0 });

    let sdk = Sdk::loaded();
    let gpus = sdk.gpus()?;
    ensure!(!gpus.is_empty(), "rocprofiler-sdk found no GPU");
    let (code, dispatches) = (sdk.create_context()?, sdk.create_context()?);
    sdk.trace_code_objects(code, on_code_object)?;
    // One GPU that cannot be traced, such as an integrated one, need not spoil the others.
    for gpu in gpus {
        if let Err(why) = gpu.check_use(options) {
            api::note(Severity::Warning, &format!("a GPU is left out of the thread trace: {why}"));
            continue;
        }
        let trace = |()| sdk.trace_dispatches(dispatches, gpu.agent, &mut parameters, on_dispatch, on_data);
        report(gpu.check_buffer(options).and_then(trace));
    }
    sdk.start_context(code)?;
    sdk.start_context(dispatches)
}

/// # Safety
/// `text` is null or a C string.
unsafe fn text_of(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { text.as_ref().map(|text| CStr::from_ptr(text)) }
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// # Safety
/// `start` is null, or has `length` bytes for as long as the result is used.
unsafe fn bytes_of<'a>(start: *const u8, length: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, length) } }
}

unsafe extern "C" fn on_code_object(
    record: CallbackRecord,
    _user_data: *mut u64,
    _callback_data: *mut c_void,
) {
    if record.kind != CALLBACK_TRACING_CODE_OBJECT || record.phase != CALLBACK_PHASE_LOAD {
        return;
    }
    // SAFETY: the payload has the type of its operation, and what it points to lives during the call.
    Collector::with(|collector| unsafe {
        match record.operation {
            CODE_OBJECT_LOAD => {
                let load = &*record.payload.cast::<CodeObjectLoad>();
                let store = |elf: &[u8]| store_code_object(load.id, load.load_delta, elf);
                report(if load.storage_type == CODE_OBJECT_STORAGE_TYPE_MEMORY {
                    store(bytes_of(load.memory_base, load.memory_size))
                } else {
                    let uri = text_of(load.uri);
                    read_uri(&uri)
                        .with_context(|| format!("cannot read the code object {uri}"))
                        .and_then(|elf| store(&elf))
                });
            }
            CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER => {
                let symbol = &*record.payload.cast::<KernelSymbol>();
                collector.selection.add_kernel(symbol.kernel_id, &text_of(symbol.name));
            }
            _ => {}
        }
    });
}

unsafe extern "C" fn on_dispatch(
    _agent: u64,
    _queue: u64,
    _correlation: AsyncCorrelationId,
    kernel: u64,
    dispatch: u64,
    _callback_data: *mut c_void,
    user_data: *mut u64,
) -> u32 {
    if Collector::with(|collector| collector.wants(kernel)) != Some(true) {
        return THREAD_TRACE_CONTROL_NONE;
    }
    // SAFETY: the SDK passes a place for the data callback's user data.
    unsafe { user_data.write(MARK | dispatch) };
    THREAD_TRACE_CONTROL_START_AND_STOP
}

unsafe extern "C" fn on_plain_data(agent: u64, engine: i64, data: *const u8, size: usize, user_data: u64) {
    // SAFETY: the same arguments, with no flags.
    unsafe { on_data_with_flags(agent, engine, data, size, 0, user_data) }
}

unsafe extern "C" fn on_bundled_data(bundle: ShaderData, user_data: u64) {
    let (data, size) =
        (bundle.data.wrapping_add(bundle.read_offset), bundle.data_size.saturating_sub(bundle.read_offset));
    // SAFETY: the same arguments, unpacked.
    unsafe { on_data_with_flags(bundle.agent, bundle.shader_engine, data, size, bundle.flags, user_data) }
}

/// With the one buffer that we ask for, each engine's stream comes in one piece.
unsafe extern "C" fn on_data_with_flags(
    agent: u64,
    engine: i64,
    data: *const u8,
    size: usize,
    flags: u32,
    user_data: u64,
) {
    Collector::with(|_| {
        let dispatch = user_data ^ MARK;
        if dispatch >> DISPATCH_BITS != 0 {
            return report(Err(anyhow!(
                "this build of rocprofiler-sdk passes its data differently than its version says; \
                 collect with `rocprofv3 --att`, then use `rocprof-rs import att`"
            )));
        }
        if flags & SHADER_DATA_FLAGS_BUFFER_FULL != 0 {
            api::note(Severity::Warning, "the thread-trace buffer filled up; raise --att-buffer-size");
        }
        // SAFETY: the mark shows that these are the SDK's buffer and its size.
        store_stream(agent, engine, dispatch, unsafe { bytes_of(data, size) });
    });
}
