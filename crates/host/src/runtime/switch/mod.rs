//! What switches recording on and off: windows, pauses and `ctl`. `docs/windows.md` has the rules.

pub mod follower;
pub mod gate;
pub mod ranges;
pub mod remote;
pub mod schedule;

use crate::plan::Plan;
use crate::window::{ClockWindow, clock_windows};
use rocprof_rs_capture::control::Page;
use schedule::Schedule;
use std::sync::OnceLock;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Launcher,
    /// A profiled process under a launcher.
    Program,
    /// A profiled process without one.
    Unattended,
}

struct Membership {
    control: &'static Page,
    role: Role,
    clock_windows: Vec<ClockWindow>,
}

static MEMBERSHIP: OnceLock<Membership> = OnceLock::new();

/// Joins the session's switches, before any component is set up.
pub fn join(control: &'static Page, plan: &Plan, role: Role) {
    let clock_windows = clock_windows(&plan.windows).copied().collect();
    let member = MEMBERSHIP.get_or_init(|| Membership { control, role, clock_windows });
    if role != Role::Launcher {
        ranges::watch(&plan.windows);
        follower::give_up_seat();
    }
    gate::connect(control, role, !plan.windows.is_empty(), plan.paused);
    gate::follow_other_processes(ranges::exist());
    if role != Role::Launcher && member.runs_schedule() {
        gate::ignore_session_window();
    }
}

/// Starts the windows and the components, once those are set up.
pub fn begin() {
    let Some(member) = MEMBERSHIP.get() else { return };
    if member.role == Role::Launcher {
        schedule::store_origins(member.control);
    }
    if member.start_schedule() || member.role == Role::Launcher {
        follower::start();
    }
    follower::update_components();
}

pub fn restart_in_child() {
    follower::forget_threads();
    gate::restart_in_child();
    ranges::restart_in_child();
    if MEMBERSHIP.get().is_some_and(Membership::start_schedule) {
        follower::start();
    }
}

impl Membership {
    /// Otherwise the launcher switches for all, and the program needs no thread of ours.
    fn runs_schedule(&self) -> bool {
        let is_per_process = self.clock_windows.iter().any(|window| window.clock.is_per_process());
        !self.clock_windows.is_empty()
            && match self.role {
                Role::Launcher => !is_per_process,
                Role::Program => is_per_process || schedule::has_stage_hooks(),
                Role::Unattended => true,
            }
    }

    fn start_schedule(&'static self) -> bool {
        if !self.runs_schedule() {
            return false;
        }
        let switch =
            if self.role == Role::Launcher { gate::set_session_window } else { gate::set_own_clock_window };
        let mut schedule = Schedule::new(&self.clock_windows, schedule::origins(self.control), switch);
        // Before the program goes on, so that a window without delay misses nothing.
        schedule.advance();
        if self.role != Role::Launcher {
            gate::ignore_session_window();
        }
        follower::keep_time(schedule);
        true
    }
}
