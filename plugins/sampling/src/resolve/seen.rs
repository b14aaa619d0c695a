//! The code that the launcher has seen in processes with timers. It fills the gaps in what they report.

use crate::binary::Binary;
use crate::record::Record;
use crate::unwind::{AddressSpace, Unwinder};
use foldhash::HashMap;
use rocprof_rs_plugin_api::{Resolve, Result};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// By pid. It takes a pass of its own, because a library is seen after its first samples.
pub fn address_spaces(job: &Resolve, unwinder: &mut Unwinder) -> Result<HashMap<u32, AddressSpace>> {
    let mut seen = HashMap::<_, Vec<_>>::default();
    job.raw_records(|_, bytes| {
        if let Some((Record::Seen { pid, identity, start, end, bias }, path)) = Record::read(bytes) {
            let id = unwinder.id_of(Binary { path: OsStr::from_bytes(path).into(), identity });
            seen.entry(pid).or_default().push((start..end, (id, bias)));
        }
        Ok(())
    })?;
    let space_of = |mut mappings: Vec<(std::ops::Range<u64>, _)>| {
        let mut space = AddressSpace::default();
        mappings.sort_by_key(|(addresses, code)| (addresses.start, *code));
        mappings.dedup();
        // Where libraries have taken turns, nothing tells which of them a sample fell in.
        let mut taken_until = 0;
        for (addresses, code) in mappings {
            let (start, end) = (addresses.start, addresses.end);
            space.map(addresses, Some(code));
            space.map(start..end.min(taken_until), None);
            taken_until = taken_until.max(end);
        }
        space
    };
    Ok(seen.into_iter().map(|(pid, mappings)| (pid, space_of(mappings))).collect())
}
