//! The trace files: which events go in which, and their rows.

use crate::agents;
use crate::row::Row;
use rocprof_rs_plugin_api::view::{Catalog, Event, OperationInfo};
use rocprof_rs_plugin_api::{Field, Key, Kind, TrackRole, Value};

/// The hardware allots LDS in blocks of this many bytes, and rocprofv3 rounds up to them.
const LDS_BLOCK: u64 = 512;

/// The columns of a trace file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Kernels,
    Copies,
    Allocations,
    Calls,
}

/// One sort of trace file.
#[derive(Clone, PartialEq, Eq)]
pub struct Sheet {
    pub layout: Layout,
    /// Its files are `<stem>_trace.csv` and `<stem>_stats.csv`.
    pub stem: String,
}

impl Sheet {
    pub fn allocations() -> Self {
        Self { layout: Layout::Allocations, stem: "memory_allocation".into() }
    }

    /// Where an operation's events go, and what its rows begin with. Kinds and domains that rocprofv3 does not
    /// have get files of their own, with the columns of calls.
    pub fn of(catalog: &Catalog, operation: &OperationInfo) -> Option<(Self, String)> {
        let domain = operation.domain.as_str();
        let table = catalog.key("table").and_then(|key| Field::find(&operation.fields, key)?.as_str());
        let (layout, stem, first_cell) = match operation.kind {
            Kind::DETAIL | Kind::UNTIMED | Kind::COUNTER | Kind::SAMPLE | Kind::TRACKER => return None,
            Kind::KERNEL | Kind::COMMUNICATION => {
                (Layout::Kernels, "kernel".into(), "KERNEL_DISPATCH".into())
            }
            Kind::COPY => (Layout::Copies, "memory_copy".into(), "MEMORY_COPY".into()),
            Kind::RANGE | Kind::MARK => (Layout::Calls, "marker_api".into(), "MARKER_CORE_RANGE_API".into()),
            Kind::CALL | Kind::LAUNCH | Kind::SYNC | Kind::ALLOCATION | Kind::TRANSFER => {
                let first_cell = match (domain, table) {
                    ("hip_api", _) => "HIP_RUNTIME_API_EXT".into(),
                    ("hsa_api", Some("amd")) => "HSA_AMD_EXT_API".into(),
                    ("hsa_api", _) => "HSA_CORE_API".into(),
                    _ => domain.to_uppercase(),
                };
                (Layout::Calls, own_stem(domain), first_cell)
            }
            kind => (Layout::Calls, own_stem(catalog.kind_name(kind)), domain.to_uppercase()),
        };
        Some((Self { layout, stem }, first_cell))
    }

    /// Its name in `domain_stats.csv`.
    pub fn domain(&self) -> String {
        if self.layout == Layout::Kernels { "KERNEL_DISPATCH".into() } else { self.stem.to_uppercase() }
    }

    pub fn headings(&self) -> &'static str {
        match self.layout {
            Layout::Kernels => {
                "Kind Agent_Id Queue_Id Stream_Id Thread_Id Dispatch_Id Kernel_Id Kernel_Name Correlation_Id \
                 Start_Timestamp End_Timestamp LDS_Block_Size Scratch_Size VGPR_Count Accum_VGPR_Count SGPR_Count \
                 Workgroup_Size_X Workgroup_Size_Y Workgroup_Size_Z Grid_Size_X Grid_Size_Y Grid_Size_Z"
            }
            Layout::Copies => {
                "Kind Direction Stream_Id Source_Agent_Id Destination_Agent_Id Correlation_Id Start_Timestamp \
                 End_Timestamp"
            }
            Layout::Allocations => {
                "Kind Operation Agent_Id Allocation_Size Address Correlation_Id Start_Timestamp End_Timestamp"
            }
            Layout::Calls => {
                "Domain Function Process_Id Thread_Id Correlation_Id Start_Timestamp End_Timestamp"
            }
        }
    }
}

/// Text from a capture as one part of a path.
pub fn file_name(text: &str) -> String {
    let is_safe = |character: char| character.is_alphanumeric() || "-_.".contains(character);
    let name: String =
        text.chars().take(64).map(|character| if is_safe(character) { character } else { '_' }).collect();
    if name.trim_matches('.').is_empty() { "unnamed".into() } else { name }
}

fn own_stem(word: &str) -> String {
    let is_taken = matches!(word, "kernel" | "memory_copy" | "memory_allocation" | "domain");
    file_name(word) + if is_taken { "_calls" } else { "" }
}

/// What rows say about a track.
#[derive(Clone, Copy)]
pub struct Site {
    pid: Option<u64>,
    tid: Option<u64>,
    agent: Option<u64>,
    stream: Option<u64>,
}

impl Site {
    pub fn all(catalog: &Catalog) -> Vec<Self> {
        let sites = catalog.tracks.iter().map(|track| Self {
            pid: catalog.processes.get(track.process as usize).map(|process| process.pid.into()),
            tid: (track.role == TrackRole::THREAD).then_some(track.id),
            agent: catalog.tracks.get(track.device as usize).and_then(agents::node),
            stream: Field::find(&track.fields, Key::STREAM_INDEX).and_then(|index| index.as_u64()),
        });
        sites.collect()
    }
}

/// The values of some keys, in one pass over the fields of an event and of its launch.
#[inline]
fn numbers<const N: usize>(event: &Event, keys: [Key; N]) -> [Option<u64>; N] {
    let mut values = [None; N];
    for field in event.launch.iter().flat_map(|launch| launch.fields.iter()).chain(event.fields.iter()) {
        if let Some(index) = keys.iter().position(|&key| key == field.key) {
            values[index] = field.value.as_u64();
        }
    }
    values
}

/// The name that an event has in a file of this layout. An allocation call that failed has none.
#[inline]
pub fn name<'a>(layout: Layout, event: &Event<'a>) -> Option<&'a str> {
    Some(match layout {
        Layout::Kernels | Layout::Calls => event.name.as_str(),
        Layout::Copies => match event.field(Key::DIRECTION).and_then(|direction| direction.as_str()) {
            Some("host_to_host") => "MEMORY_COPY_HOST_TO_HOST",
            Some("host_to_device") => "MEMORY_COPY_HOST_TO_DEVICE",
            Some("device_to_host") => "MEMORY_COPY_DEVICE_TO_HOST",
            Some("device_to_device") => "MEMORY_COPY_DEVICE_TO_DEVICE",
            _ => "MEMORY_COPY_NONE",
        },
        Layout::Allocations => match event.field(Key::BYTES)? {
            Value::Signed(..0) => "MEMORY_ALLOCATION_FREE",
            _ => "MEMORY_ALLOCATION_ALLOCATE",
        },
    })
}

/// An event on its way into a trace file.
pub struct Entry<'a> {
    pub event: &'a Event<'a>,
    pub sites: &'a [Site],
    pub first_cell: &'a str,
    pub name: &'a str,
    /// The numbers, from 1, of the row and of its name in this file.
    pub row_number: u64,
    pub name_number: u64,
}

impl Entry<'_> {
    #[inline]
    pub fn write(&self, layout: Layout, row: &mut Row) {
        let (event, site) = (self.event, self.sites[self.event.track as usize]);
        row.text(self.first_cell);
        match layout {
            Layout::Kernels => self.kernel(site, row),
            Layout::Copies => {
                let [source, destination] = numbers(event, [Key::SOURCE_NODE, Key::DESTINATION_NODE]);
                self.times(row.text(self.name).known(site.stream).agent(source).agent(destination));
            }
            Layout::Allocations => {
                // A free has no size and no agent in rocprofv3's file.
                let [node, bytes, address] = numbers(event, [Key::NODE, Key::BYTES, Key::ADDRESS]);
                let address = address.map(|address| format!("{address:#018x}")).unwrap_or_default();
                self.times(row.text(self.name).agent(node).number(bytes.unwrap_or(0)).text(&address));
            }
            Layout::Calls => self.times(row.text(self.name).known(site.pid).known(self.thread(site))),
        }
        row.end();
    }

    #[inline]
    fn thread(&self, site: Site) -> Option<u64> {
        site.tid.or_else(|| self.sites.get(self.event.launch?.track as usize)?.tid)
    }

    #[inline]
    fn times(&self, row: &mut Row) {
        let Event { id, begin, end, is_unfinished, .. } = *self.event;
        row.number(id).number(begin).known((!is_unfinished).then_some(end));
    }

    fn kernel(&self, site: Site, row: &mut Row) {
        let [queue, lds, scratch, vgprs, agprs, sgprs] = numbers(
            self.event,
            [Key::QUEUE, Key::LDS_BYTES, Key::SCRATCH_BYTES, Key::VGPRS, Key::AGPRS, Key::SGPRS],
        );
        // As in rocprofv3, work that has a queue and no stream is on stream 0.
        row.agent(site.agent).known(queue).known(site.stream.or(queue.map(|_| 0))).known(self.thread(site));
        self.times(row.number(self.row_number).number(self.name_number).text(self.name));
        let lds = lds.and_then(|bytes| bytes.checked_next_multiple_of(LDS_BLOCK));
        row.known(lds).known(scratch).known(vgprs).known(agprs).known(sgprs);
        let keys = [Key::BLOCK_X, Key::BLOCK_Y, Key::BLOCK_Z, Key::GRID_X, Key::GRID_Y, Key::GRID_Z];
        let [x, y, z, blocks_x, blocks_y, blocks_z] = numbers(self.event, keys);
        let [all_x, all_y, all_z] = numbers(self.event, [Key::THREADS_X, Key::THREADS_Y, Key::THREADS_Z]);
        let items = |blocks: Option<u64>, threads: Option<u64>| blocks?.checked_mul(threads?);
        row.known(x).known(y).known(z);
        row.known(all_x.or(items(blocks_x, x)))
            .known(all_y.or(items(blocks_y, y)))
            .known(all_z.or(items(blocks_z, z)));
    }
}
