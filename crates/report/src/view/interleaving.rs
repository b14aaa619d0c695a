//! Finds out whether a device did work that is not selected, between work that is.

use foldhash::HashMap;

#[derive(Default)]
pub struct Interleaving {
    /// For each device that has had selected work, whether other work has followed.
    has_other_work: HashMap<u32, bool>,
    pub is_found: bool,
}

impl Interleaving {
    /// Takes a device's next piece of work.
    pub fn add(&mut self, device: u32, is_selected: bool) {
        if is_selected {
            self.is_found |= *self.has_other_work.entry(device).or_default();
        } else {
            self.has_other_work.entry(device).and_modify(|has_other_work| *has_other_work = true);
        }
    }
}
