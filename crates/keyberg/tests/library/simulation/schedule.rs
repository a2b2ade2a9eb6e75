//! Lets one actor run at a time, in an order that the seed alone decides.

use fastrand::Rng;
use parking_lot::{Condvar, Mutex};

pub struct Schedule {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    rng: Rng,
    running: usize,
    unfinished: Vec<usize>,
    /// An actor is held up at about one in this many of its calls.
    patience: u32,
}

impl Schedule {
    pub fn new(mut rng: Rng, actors: usize) -> Self {
        let state = State { running: 0, unfinished: (0..actors).collect(), patience: 2 << rng.u32(..5), rng };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Runs an actor's whole life, in its turns.
    pub fn act(&self, actor: usize, life: impl FnOnce()) {
        self.changed.wait_while(&mut self.state.lock(), |state| state.running != actor);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(life));
        let mut state = self.state.lock();
        state.unfinished.retain(|&other| other != actor);
        self.hand_over(&mut state);
        drop(state);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }

    /// A point at which the running actor may be delayed for any time. `is_critical` makes that likely.
    pub fn pause(&self, is_critical: bool) {
        let mut state = self.state.lock();
        let (actor, patience) = (state.running, if is_critical { 1 } else { state.patience });
        if state.rng.u32(..patience) == 0 {
            self.hand_over(&mut state);
            self.changed.wait_while(&mut state, |state| state.running != actor);
        }
    }

    fn hand_over(&self, state: &mut State) {
        if let Some(&next) = state.rng.choice(&state.unfinished) {
            state.running = next;
            self.changed.notify_all();
        }
    }
}
