//! One piece of device work, from its submission to its event.

use super::geometry::Extent;
use super::graph::Node;
use super::group::Group;
use super::kernels::Kernel;
use super::operations::{OPERATIONS, Untimed};
use super::transfer::{Transfer, direction};
use crate::runtime::devices::Device;
use arrayvec::ArrayVec;
use rocprof_rs_plugin_api::{Field, Key, Name, Operation, Origin, Track};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Begin and end, in nanoseconds.
pub type Times = [u64; 2];

/// Where work runs and is shown.
#[derive(Clone, Copy)]
pub struct Site {
    pub gpu: &'static Device,
    pub track: Track,
}

pub enum Content {
    /// Without an extent if its call has said the same.
    Kernel {
        kernel: &'static Kernel,
        extent: Option<Extent>,
        queue: u32,
    },
    Transfer(Transfer),
    /// A copy of the domain `hsa_copy`.
    HsaCopy(Transfer),
    Barrier,
    /// One of several that make a single event.
    PartOf(Arc<Group>),
}

pub struct Piece {
    pub origin: Origin,
    pub site: Site,
    pub content: Content,
    pub node: Option<Node>,
}

static LAST_KERNEL_NS: AtomicU64 = AtomicU64::new(0);

/// For the self-test: the length of the last kernel, if one has been emitted since this was last asked.
pub fn last_kernel_ns() -> Option<u64> {
    Some(LAST_KERNEL_NS.swap(0, Relaxed)).filter(|&ns| ns != 0)
}

impl Piece {
    #[inline(always)]
    fn operation_and_name(&self) -> Option<(Operation, Name)> {
        Some(match &self.content {
            Content::Kernel { kernel, .. } => (kernel.symbol.operation, kernel.symbol.name),
            Content::Transfer(transfer) => (transfer.operation(), Name::NONE),
            Content::HsaCopy(copy) => (OPERATIONS.hsa_copies[direction(copy.sides?)], Name::NONE),
            Content::Barrier => (OPERATIONS.barrier, Name::NONE),
            Content::PartOf(_) => return None,
        })
    }

    /// Stores that it has been submitted, so that it can be named if it never ends.
    #[inline(always)]
    pub fn announce(&self) {
        match (&self.content, self.operation_and_name()) {
            (Content::PartOf(group), _) => group.announce(),
            (Content::Barrier, _) | (_, None) => {}
            (_, Some((operation, name))) => {
                operation.event().origin(self.origin).on(self.site.track).name(name).submitted()
            }
        }
    }

    /// For a kernel that the filters leave out, so that the time in which it runs does not pass for idle.
    pub fn leave_out(self) {
        self.announce();
        self.emit_hidden();
        self.node.inspect(|node| node.finish(None));
    }

    /// For work that the runtime has refused after all.
    pub fn withdraw(self) {
        self.emit_hidden();
        if let Content::PartOf(group) = &self.content {
            group.withdraw_part();
        }
        self.node.inspect(|node| node.withdraw());
    }

    #[inline]
    pub fn finish(self, times: Result<Times, Untimed>) {
        match (&self.content, self.operation_and_name(), times) {
            (Content::PartOf(group), ..) => group.finish_part(times),
            (_, Some((operation, name)), Ok(times)) => self.emit(operation, name, times),
            // A barrier keeps no GPU busy, so the lack of one misleads nobody.
            (Content::Barrier, ..) | (_, None, _) => {}
            (Content::Transfer(transfer) | Content::HsaCopy(transfer), _, Err(why)) => {
                why.report(self.site.gpu, 1, Some((self.origin, Name::new(transfer.name()))))
            }
            (_, Some((_, name)), Err(why)) => why.report(self.site.gpu, 1, Some((self.origin, name))),
        }
        self.node.inspect(|node| node.finish(times.ok().map(|times| (self.site.gpu, times))));
    }

    fn emit_hidden(&self) {
        if let Some((operation, name)) = self.operation_and_name() {
            operation.event().origin(self.origin).on(self.site.track).name(name).hidden().instant();
        }
    }

    #[inline]
    fn emit(&self, operation: Operation, name: Name, [begin, end]: Times) {
        let mut fields = ArrayVec::<Field, 20>::new();
        match &self.content {
            Content::Kernel { kernel, extent, queue } => {
                if let Some(extent) = extent {
                    let geometry = extent.geometry();
                    let declared = kernel.resources.map_or(0, |resources| resources.lds_bytes);
                    fields.extend(geometry.fields());
                    fields.push(Field::new(Key::SHARED_BYTES, extent.lds_bytes.saturating_sub(declared)));
                    if !extent.is(&geometry) {
                        fields.extend(extent.thread_fields());
                    }
                }
                if let Some(resources) = &kernel.resources {
                    fields.push(Field::new(Key::LDS_BYTES, resources.lds_bytes));
                    fields.push(Field::new(Key::SCRATCH_BYTES, resources.scratch_bytes));
                    fields.push(Field::new(Key::VGPRS, resources.vgprs));
                    fields.push(Field::new(Key::AGPRS, resources.agprs));
                    fields.push(Field::new(Key::SGPRS, resources.sgprs));
                }
                fields.push(Field::new(Key::QUEUE, *queue));
                LAST_KERNEL_NS.store(end - begin, Relaxed);
            }
            Content::Transfer(transfer) | Content::HsaCopy(transfer) => fields.extend(transfer.fields()),
            Content::Barrier | Content::PartOf(_) => {}
        }
        if let Some(node) = &self.node {
            node.add_fields(|field| fields.push(field));
        }
        operation.event().origin(self.origin).on(self.site.track).name(name).fields(&fields).span(begin, end);
    }
}
