//! Programs, whose messages wait for each other. Each rank is a state machine that knows nothing
//! of the network: it is told what has happened, and says what to do.

use hopweave_model::Time;
use rustc_hash::FxHashMap;

use crate::application::Stepper;
use crate::trace::Player;
use crate::{Action, Application, Signal, Trace};

/// What all ranks of a job run.
#[derive(Clone, Debug)]
pub enum Program {
    /// A built-in application.
    Application(Application),
    /// A recorded run.
    Trace(Trace),
}

enum State {
    Application(Stepper),
    Trace(Box<Player>),
}

/// One rank of a program.
pub struct Process<'a> {
    program: &'a Program,
    rank: usize,
    state: State,
    /// By number: the bytes that have come so far.
    partial: FxHashMap<u32, u64>,
    /// When it finished.
    pub finished: Option<Time>,
}

impl Program {
    /// The rank that a message is for, where its host alone does not tell.
    pub fn receiver(&self, number: u32) -> Option<usize> {
        match self {
            Self::Application(_) => None,
            Self::Trace(trace) => Some(trace.operations[number as usize].peer as usize),
        }
    }
}

impl<'a> Process<'a> {
    /// A rank that has not started.
    pub fn new(program: &'a Program, rank: usize) -> Self {
        let state = match program {
            Program::Application(_) => State::Application(Stepper::default()),
            Program::Trace(trace) => State::Trace(Player::new(trace, rank).into()),
        };
        Self { program, rank, state, partial: FxHashMap::default(), finished: None }
    }

    /// Counts bytes on their way in, and returns whether they are the last under their number.
    pub fn takes(&mut self, number: u32, bytes: u64) -> bool {
        let missing = self.partial.entry(number).or_insert_with(|| match self.program {
            Program::Application(application) => application.step(self.rank, number).receives,
            Program::Trace(trace) => trace.operations[number as usize].amount,
        });
        *missing -= bytes;
        *missing == 0 && self.partial.remove(&number).is_some()
    }

    /// Goes on as far as it can.
    pub fn on(&mut self, signal: Signal, now: Time, actions: &mut Vec<Action>) {
        let is_done = match (&mut self.state, self.program) {
            (State::Application(stepper), Program::Application(application)) => {
                stepper.on(application, self.rank, signal, now, actions)
            }
            (State::Trace(player), Program::Trace(trace)) => player.on(trace, signal, now, actions),
            _ => unreachable!("the state was made for the program"),
        };
        self.finished = self.finished.or(is_done.then_some(now));
    }

    /// When the rank ended each phase of an application, through its first iterations.
    pub fn phase_ends(&self) -> &[Time] {
        match &self.state {
            State::Application(stepper) => &stepper.phase_ends,
            State::Trace(_) => &[],
        }
    }

    /// The line of a trace's operation that is not done.
    pub fn stuck_at(&self) -> Option<u32> {
        match (&self.state, self.program) {
            (State::Trace(player), Program::Trace(trace)) => {
                player.stuck(trace).map(|operation| operation.line)
            }
            _ => None,
        }
    }
}
