//! One pass on a fabric of any shape, by whatever turns stay safe.

use hopweave_model::Lfts;

use crate::Request;
use crate::balance::Pass;
use crate::loads::Loads;
use crate::mesh::Mesh;
use crate::plane::Plane;

/// Passes over one plane of a mesh.
pub(super) struct Polisher<'a, 'b> {
    pub request: &'a Request<'a>,
    pub mesh: &'b mut Mesh<'a>,
    pub plane: &'b Plane<'b>,
}

impl<'a> Pass for Polisher<'a, '_> {
    type Saved = Mesh<'a>;

    fn pass(&mut self, lfts: &mut Lfts, loads: &mut Loads, _: usize) -> usize {
        self.mesh.layers.iter_mut().for_each(|turns| turns.forget_refusals());
        let mut moved = 0;
        for target in &self.plane.targets {
            self.plane.set_tolls(&self.request.graph, target, lfts, loads);
            let column = lfts.column_mut(target.address);
            let senders = self.plane.senders(target);
            let regrown = self.mesh.regrow(target, column, senders, loads);
            moved += usize::from(self.mesh.nudge(target, column, senders, loads) || regrown);
        }
        moved
    }

    fn work(&self) -> u64 {
        self.mesh.work + self.mesh.layers.iter().map(|turns| turns.work).sum::<u64>()
    }

    fn save(&self) -> Mesh<'a> {
        self.mesh.clone()
    }

    fn restore(&mut self, saved: &Mesh<'a>) {
        let work = self.work();
        *self.mesh = saved.clone();
        self.mesh.work += work - self.work();
    }
}
