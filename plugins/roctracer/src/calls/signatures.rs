//! What each HIP function does, and where its arguments are. Functions go by the names that the runtime
//! gives them, since their ids differ between releases.

use super::arguments::Parameter::{self, *};
use rocprof_rs_plugin_api::Kind;

/// Device work that a call starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Kernel,
    Copy,
    Fill,
    Graph,
    RecordEvent,
    WaitForEvent,
    CallHost,
}

/// What the plugin must do about a call, besides recording it.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Plain,
    Starts(Work),
    Waits,
    /// Memory that the device-memory counter follows, or else host or managed memory.
    Allocates {
        on_device: bool,
    },
    Frees,
    CreatesStream,
    DestroysStream,
    ResetsDevice,
    BeginsCapture,
    EndsCapture,
    ClonesGraph,
    DestroysGraph,
    InstantiatesGraph,
    /// It gives a graph that can be launched the nodes of another.
    UpdatesExecutable,
    /// After it, the nodes that run are not those that were captured.
    AltersExecutable,
    DestroysExecutable,
    DestroysEvent,
}

pub struct Signature {
    pub role: Role,
    pub parameters: &'static [Parameter],
}

/// A pointer to a pointer, which HIP follows with room for a copy of its value.
const POINTER: Parameter = Words(2);
const WORD: Parameter = Words(1);

const LAUNCH_CONFIG: &[Parameter] = &[Grid, Block, Shared, Stream];
const DRIVER_LAUNCH_CONFIG: &[Parameter] = &[Grid, Block, Shared32, Stream];
const COPY_3D: &[Parameter] =
    &[Words(4), Source, Words(7), Destination, Words(3), Size, Size, Size, CopyKind];
const DRIVER_COPY_2D: &[Parameter] = &[Words(14), Size, Size];
const DRIVER_COPY_3D: &[Parameter] = &[Words(20), Size, Size, Size];

fn launch(name: &str) -> Option<&'static [Parameter]> {
    Some(match name {
        "hipLaunchKernel" => &[HostFunction, Grid, Block, POINTER, Shared, Stream],
        "hipExtLaunchKernel" => &[HostFunction, Grid, Block, POINTER, Shared, Stream, WORD, Event],
        "hipLaunchCooperativeKernel" => &[HostFunction, Grid, Block, POINTER, Shared32, Stream],
        "hipModuleLaunchKernel" | "hipModuleLaunchCooperativeKernel" => {
            &[Object, Grid, Block, Shared32, Stream]
        }
        "hipExtModuleLaunchKernel" | "hipHccModuleLaunchKernel" => {
            &[Object, GridInThreads, Block, Shared, Stream, POINTER, POINTER, WORD, Event]
        }
        "hipLaunchKernelExC" => &[Through(LAUNCH_CONFIG), Words(7), HostFunction],
        "hipDrvLaunchKernelEx" => &[Through(DRIVER_LAUNCH_CONFIG), Words(7), Object],
        "hipLaunchByPtr" => &[],
        _ if name.contains("Launch") && name.contains("Kernel") && !name.contains("Graph") => &[],
        _ => return None,
    })
}

/// A function and its `Async` twin differ in a last parameter, which is zero for the one that lacks it.
fn copy(stem: &str) -> Option<&'static [Parameter]> {
    Some(match stem {
        "hipMemcpy" | "hipMemcpyWithStream" => &[Destination, Source, Size, CopyKind, Stream],
        "hipMemcpyHtoD" | "hipMemcpyDtoH" | "hipMemcpyDtoD" => &[Destination, Source, Size, Stream],
        "hipMemcpyPeer" => &[Destination, WORD, Source, WORD, Size, Stream],
        "hipMemcpyToSymbol" => &[WORD, Source, Size, WORD, CopyKind, Stream],
        "hipMemcpyFromSymbol" => &[Destination, WORD, Size, WORD, CopyKind, Stream],
        "hipMemcpy2D" => &[Destination, WORD, Source, WORD, Size, Size, CopyKind, Stream],
        "hipMemcpy2DToArray" => &[Words(3), Source, WORD, Size, Size, CopyKind, Stream],
        "hipMemcpy2DFromArray" => &[Destination, Words(4), Size, Size, CopyKind, Stream],
        "hipMemcpyToArray" => &[Words(3), Source, Size, CopyKind],
        "hipMemcpyFromArray" => &[Destination, Words(3), Size, CopyKind],
        "hipMemcpyHtoA" | "hipMemcpyAtoH" | "hipMemcpyAtoD" | "hipMemcpyDtoA" => &[Words(3), Size, Stream],
        "hipMemcpy3D" => &[Through(COPY_3D), Words(20), Stream],
        "hipMemcpyParam2D" | "hipDrvMemcpy2DUnaligned" => &[Through(DRIVER_COPY_2D), Words(16), Stream],
        "hipDrvMemcpy3D" => &[Through(DRIVER_COPY_3D), Words(23), Stream],
        "hipMemcpyBatch" => &[Words(16), Stream],
        _ if stem.contains("Memcpy") && !stem.contains("Graph") => &[],
        _ => return None,
    })
}

fn fill(stem: &str) -> Option<&'static [Parameter]> {
    Some(match stem {
        "hipMemset" | "hipMemsetD8" => &[Destination, WORD, Size, Stream],
        "hipMemsetD16" => &[Destination, WORD, Size, Times(2), Stream],
        "hipMemsetD32" => &[Destination, WORD, Size, Times(4), Stream],
        "hipMemset2D" | "hipMemsetD2D8" => &[Destination, Words(2), Size, Size, Stream],
        "hipMemsetD2D16" | "hipMemsetD2D32" => &[Destination, Words(4), Stream],
        "hipMemset3D" => &[Destination, Words(4), Size, Size, Size, Stream],
        _ if stem.contains("Memset") && !stem.contains("Graph") => &[],
        _ => return None,
    })
}

fn other(name: &str) -> (Role, &'static [Parameter]) {
    use Role::*;
    let on_device = Allocates { on_device: true };
    match name {
        "hipGraphLaunch" => (Starts(Work::Graph), &[Object, Stream]),
        "hipEventRecord" | "hipEventRecordWithFlags" => (Starts(Work::RecordEvent), &[Event, Stream]),
        "hipStreamWaitEvent" => (Starts(Work::WaitForEvent), &[Stream, Event]),
        "hipStreamAddCallback" | "hipLaunchHostFunc" => (Starts(Work::CallHost), &[Stream]),
        "hipEventDestroy" => (DestroysEvent, &[Event]),
        "hipMalloc" | "hipExtMallocWithFlags" | "hipMemCreate" => (on_device, &[Output, Size]),
        "hipMallocAsync" => (on_device, &[Output, Size, Stream]),
        "hipMallocFromPoolAsync" => (on_device, &[Output, Size, WORD, Stream]),
        "hipMallocPitch" | "hipMemAllocPitch" => (on_device, &[Output, Pitch, WORD, Size]),
        "hipMalloc3D" => (on_device, &[PitchedOutput, WORD, Size, Size]),
        "hipHostMalloc" | "hipHostAlloc" | "hipMallocHost" | "hipMemAllocHost" | "hipExtHostAlloc"
        | "hipMallocManaged" => (Allocates { on_device: false }, &[Output, Size]),
        "hipFree" | "hipHostFree" | "hipFreeHost" | "hipMemRelease" => (Frees, &[Object]),
        "hipFreeAsync" => (Frees, &[Object, Stream]),
        "hipStreamCreate"
        | "hipStreamCreateWithFlags"
        | "hipStreamCreateWithPriority"
        | "hipExtStreamCreateWithCUMask" => (CreatesStream, &[Output]),
        "hipStreamDestroy" => (DestroysStream, &[Stream]),
        "hipDeviceReset" => (ResetsDevice, &[]),
        "hipStreamBeginCapture" | "hipStreamBeginCaptureToGraph" => (BeginsCapture, &[Stream]),
        "hipStreamEndCapture" => (EndsCapture, &[Stream, Output]),
        "hipGraphInstantiate" | "hipGraphInstantiateWithFlags" | "hipGraphInstantiateWithParams" => {
            (InstantiatesGraph, &[Output, Object])
        }
        "hipGraphClone" => (ClonesGraph, &[Output, Object]),
        "hipGraphDestroy" => (DestroysGraph, &[Object]),
        "hipGraphExecUpdate" => (UpdatesExecutable, &[Object, OtherGraph]),
        "hipGraphNodeSetEnabled" => (AltersExecutable, &[Object]),
        "hipGraphExecDestroy" => (DestroysExecutable, &[Object]),
        "hipStreamSynchronize" => (Waits, &[Stream]),
        _ if name.ends_with("Synchronize") => (Waits, &[]),
        _ => (Plain, &[]),
    }
}

impl Signature {
    pub fn of(name: &str) -> Self {
        let stem = name.strip_suffix("Async").unwrap_or(name);
        let work = [(Work::Kernel, launch(name)), (Work::Copy, copy(stem)), (Work::Fill, fill(stem))];
        let work = work.into_iter().find_map(|(work, parameters)| Some((Role::Starts(work), parameters?)));
        let (role, parameters) = work.unwrap_or_else(|| other(name));
        Self { role, parameters }
    }

    pub fn kind(&self, name: &str) -> Kind {
        match self.role {
            Role::Starts(Work::Kernel | Work::Graph) => Kind::LAUNCH,
            Role::Starts(Work::Copy | Work::Fill) => Kind::TRANSFER,
            Role::Allocates { .. } | Role::Frees => Kind::ALLOCATION,
            Role::Waits => Kind::SYNC,
            _ if name.ends_with("Array") && (name.contains("Malloc") || name.contains("Free")) => {
                Kind::ALLOCATION
            }
            _ => Kind::CALL,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_that_only_describe_work_start_none() {
        for name in ["hipGraphAddMemcpyNode", "hipGraphKernelNodeSetParams", "hipDrvGraphAddMemsetNode"] {
            assert!(Signature::of(name).role == Role::Plain, "{name}");
        }
    }

    #[test]
    fn functions_of_later_releases_are_known_by_their_names() {
        assert!(Signature::of("hipMemcpy4DBatchAsync").role == Role::Starts(Work::Copy));
        assert!(Signature::of("hipLaunchKernelExD").role == Role::Starts(Work::Kernel));
    }
}
