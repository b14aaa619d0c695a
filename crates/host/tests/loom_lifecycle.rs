//! Model-checks the lifecycle's protocols: the product's own files, over loom's primitives.

#[path = "../src/runtime/lifecycle/activation.rs"]
mod activation;
#[path = "../src/runtime/lifecycle/flush_guard.rs"]
mod flush_guard;

mod runtime {
    pub mod sync {
        use loom::sync::{Condvar, Mutex};
        pub use loom::{sync::atomic, thread_local};

        /// It never wakes by itself, so a lost ring shows as a deadlock.
        #[derive(Default)]
        pub struct Bell(Mutex<u32>, Condvar);

        impl Bell {
            pub fn ring(&self) {
                *self.0.lock().unwrap() += 1;
                self.1.notify_all();
            }
        }

        pub fn wait_until(bell: &Bell, _: std::time::Duration, mut is_done: impl FnMut() -> bool) -> bool {
            loop {
                let rung = *bell.0.lock().unwrap();
                if is_done() {
                    return true;
                }
                let count = bell.0.lock().unwrap();
                if *count == rung {
                    drop(bell.1.wait(count));
                }
            }
        }

        pub fn this_thread() -> usize {
            thread_local!(static ANCHOR: Box<u8> = Box::new(0));
            ANCHOR.with(|anchor| std::ptr::from_ref::<u8>(anchor) as usize)
        }
    }
}

use activation::{Activation, Steps};
use flush_guard::FlushGuards;
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::{AtomicBool, Ordering::SeqCst};
use rocprof_rs_plugin_api::abi::HookList;
use rocprof_rs_plugin_api::abi::Step::{self, *};

#[derive(Default)]
struct Component {
    activation: Activation,
    /// Loom fails the test if two threads reach it without an order between them.
    steps: UnsafeCell<Vec<Step>>,
    failing_setups: usize,
    /// What it does from inside its own `start`.
    on_start: Option<fn(&Component)>,
}

// SAFETY: that steps never run at once is what these tests check.
unsafe impl Sync for Component {}

impl Component {
    fn log(&self) -> Vec<Step> {
        // SAFETY: loom checks the access.
        self.steps.with(|steps| unsafe { (*steps).clone() })
    }
}

impl Steps for Component {
    fn run(&self, step: Step) -> bool {
        // SAFETY: loom checks the access.
        self.steps.with_mut(|steps| unsafe { (*steps).push(step) });
        self.on_start.filter(|_| step == Start).inspect(|action| action(self));
        step != Setup || (!self.activation.is_set_up() && self.log().len() > self.failing_setups)
    }

    fn run_hooks(&self, _: HookList) {}
}

type Action = fn(&Component);
const SET_UP: Action = |component| _ = component.activation.set_up(component);
const START: Action = |component| component.activation.start(component);
const STOP: Action = |component| component.activation.stop(component);
const HOLD: Action = |component| component.activation.hold(true, component);
const FLUSH: Action = |component| component.activation.flush(component);
const SHUT_DOWN: Action = |component| _ = component.activation.shut_down(component);

/// Runs `first`, then `left` beside `right` in every order, and checks the steps that resulted.
fn check(
    make: fn() -> Component,
    [first, left, right]: [&'static [Action]; 3],
    is_right: fn(&[Step]) -> bool,
) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let component = Arc::new(make());
        first.iter().for_each(|action| action(&component));
        let shared = component.clone();
        let other = loom::thread::spawn(move || left.iter().for_each(|action| action(&shared)));
        right.iter().for_each(|action| action(&component));
        other.join().unwrap();
        assert!(is_right(&component.log()), "{:?}", component.log());
    });
}

#[test]
fn setup_runs_once_and_a_start_before_it_is_delivered() {
    check(Component::default, [&[], &[START, SET_UP], &[SET_UP]], |steps| steps == [Setup, Start]);
}

#[test]
fn starts_and_stops_are_counted_and_the_last_stop_flushes() {
    check(Component::default, [&[SET_UP], &[START, STOP], &[START, STOP]], |steps| {
        steps.len() > 1 && steps[1..].chunks(3).all(|round| round == [Start, Flush, Stop])
    });
    check(Component::default, [&[SET_UP, START], &[STOP], &[START]], |steps| steps.last() == Some(&Start));
}

#[test]
fn an_unmatched_stop_changes_nothing() {
    check(Component::default, [&[SET_UP, STOP, STOP, START], &[], &[]], |steps| steps == [Setup, Start]);
    check(Component::default, [&[SET_UP], &[HOLD], &[STOP]], |steps| steps == [Setup, Start]);
}

#[test]
fn a_failed_setup_leaves_the_component_not_set_up() {
    let failing = || Component { failing_setups: 1, ..Default::default() };
    check(failing, [&[SET_UP], &[START, FLUSH], &[SHUT_DOWN]], |steps| steps == [Setup]);
    check(failing, [&[SET_UP, START], &[SET_UP], &[SET_UP]], |steps| steps == [Setup, Setup, Start]);
}

#[test]
fn shutdown_runs_once_and_last() {
    check(Component::default, [&[SET_UP, HOLD], &[SHUT_DOWN, SET_UP], &[START, SHUT_DOWN]], |steps| {
        steps == [Setup, Start, Flush, Stop, Shutdown]
    });
}

#[test]
fn calls_from_inside_a_step_neither_block_nor_nest() {
    let restless = || Component {
        on_start: Some(|own| [FLUSH, SHUT_DOWN, STOP].iter().for_each(|action| action(own))),
        ..Default::default()
    };
    check(restless, [&[SET_UP], &[START], &[SET_UP]], |steps| steps == [Setup, Start, Flush, Stop]);
}

#[test]
fn the_child_of_a_fork_does_not_wait_for_threads_that_are_gone() {
    loom::model(|| {
        let (component, guards) = (Arc::new(Component::default()), Arc::new(FlushGuards::default()));
        let shared = guards.clone();
        loom::thread::spawn(move || shared.enter()).join().unwrap();
        guards.forget_other_threads();
        component.activation.forget_other_threads();
        assert_eq!(guards.flush(|| component.activation.set_up(&*component)), Some(true));
    });
}

#[test]
fn a_flush_waits_for_a_callback_that_began_before_it() {
    loom::model(|| {
        let shared = Arc::new((FlushGuards::default(), AtomicBool::new(false), AtomicBool::new(false)));
        let other = shared.clone();
        let callback = loom::thread::spawn(move || {
            let (guards, has_begun, has_ended) = &*other;
            guards.enter();
            has_begun.store(true, SeqCst);
            assert_eq!(guards.flush(|| "re-entered"), None);
            has_ended.store(true, SeqCst);
            guards.leave();
        });
        let (guards, has_begun, has_ended) = &*shared;
        let had_begun = has_begun.load(SeqCst);
        assert_eq!(
            guards.flush(|| (has_ended.load(SeqCst) || !had_begun, guards.is_held_here())),
            Some((true, true))
        );
        callback.join().unwrap();
    });
}
