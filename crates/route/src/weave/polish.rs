//! One pass on a fabric of any shape, by whatever turns stay safe.

use hopweave_model::Lfts;

use crate::Request;
use crate::acyclic::Acyclic;
use crate::balance::Pass;
use crate::loads::Loads;
use crate::plane::Plane;

/// Passes over one plane, and keeps the dependency graphs acyclic.
pub(super) struct Polisher<'a, 'b> {
    pub request: &'a Request<'a>,
    pub acyclic: &'b mut Acyclic<'a>,
    pub plane: &'b Plane<'b>,
}

impl<'a> Pass for Polisher<'a, '_> {
    type Saved = Acyclic<'a>;

    fn pass(&mut self, lfts: &mut Lfts, loads: &mut Loads, _: usize) -> usize {
        for turns in &mut self.acyclic.layers {
            turns.forget_refusals();
        }
        let mut moved = 0;
        for target in &self.plane.targets {
            self.plane.set_tolls(&self.request.graph, target, lfts, loads);
            let column = lfts.column_mut(target.address);
            let senders = self.plane.senders(target);
            let regrown = self.acyclic.regrow(target, column, senders, loads);
            moved += usize::from(self.acyclic.nudge(target, column, senders, loads) || regrown);
        }
        moved
    }

    fn work(&self) -> u64 {
        self.acyclic.work + self.acyclic.layers.iter().map(|turns| turns.work).sum::<u64>()
    }

    fn save(&self) -> Acyclic<'a> {
        self.acyclic.clone()
    }

    fn restore(&mut self, saved: &Acyclic<'a>) {
        let work = self.work();
        *self.acyclic = saved.clone();
        self.acyclic.work += work - self.work();
    }
}
