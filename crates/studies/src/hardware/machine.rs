//! Leonardo's Booster, as far as a run's nodes touch it.

use std::collections::BTreeMap;

use hopweave_experiment::{Adaptive, Network, Scenario};
use hopweave_formats::{Benchmark, BenchmarkRun, Seat, write_topology};
use hopweave_model::{Builder, Diagnostic, Fabric, Guid, Lids, LinkType, NodeKind};
use hopweave_route::MinHop;

const CELLS: u8 = 23;
/// In a cell.
const LEAVES: u8 = 18;
const SPINES: u8 = 18;
const NODES_PER_LEAF: u8 = 10;
/// In a node, each with an HDR100 port.
pub(super) const GPUS: u8 = 4;

/// The nodes of a run. Runs with the same have the same network.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Seating<'a> {
    pub own: &'a [Seat],
    pub other: &'a [Seat],
    /// The ports that each of its own nodes uses.
    ports: u8,
}

impl<'a> Seating<'a> {
    /// Refuses seats that the machine does not have.
    pub fn of(run: &'a BenchmarkRun) -> Result<Self, Diagnostic> {
        let mut taken = BTreeMap::<Seat, u8>::new();
        for &seat in run.seats.iter().chain(&run.other_seats) {
            let count = taken.entry(seat).or_default();
            *count += 1;
            if seat.cell >= CELLS || seat.leaf >= LEAVES || *count > NODES_PER_LEAF {
                let message = format!("the machine has no free seat {}.{}", seat.cell, seat.leaf);
                let help = format!(
                    "it has {CELLS} cells of {LEAVES} leaves, both counted from 0, and \
                     {NODES_PER_LEAF} nodes on a leaf"
                );
                return Err(Diagnostic::error("runs::seat", message, help).at(run.line));
            }
        }
        let ports = if run.benchmark == Benchmark::Send { 1 } else { GPUS };
        Ok(Self { own: &run.seats, other: &run.other_seats, ports })
    }

    /// The hosts of the job that is timed, and of the other.
    pub fn hosts(self) -> [usize; 2] {
        [self.own.len() * usize::from(self.ports), self.other.len() * usize::from(GPUS)]
    }

    /// No shortest route between these nodes needs another cell or leaf, so none is built.
    fn fabric(self) -> Fabric {
        const FITS: &str = "the machine is small, and no port is used twice";
        let link = |name| LinkType::parse(name).expect("it is a type of link");
        let mut builder = Builder::default();
        let mut guid = 0;
        let mut add = |builder: &mut Builder, kind, name: String| {
            guid += 16;
            builder.add(kind, Guid(guid), &name).expect(FITS)
        };
        let mut spines = BTreeMap::<u8, Vec<_>>::new();
        // With the last port that each has used.
        let mut leaves = BTreeMap::new();
        let own = self.own.iter().map(|seat| (seat, self.ports));
        let other = self.other.iter().map(|seat| (seat, GPUS));
        for (number, (&seat @ Seat { cell, leaf }, ports)) in own.chain(other).enumerate() {
            if !spines.contains_key(&cell) {
                let spine =
                    |at| add(&mut builder, NodeKind::Switch, format!("cell{cell}-spine{at}"));
                let new = Vec::from_iter((0..SPINES).map(spine));
                for (&far_cell, far) in &spines {
                    for (&near, &far) in new.iter().zip(far) {
                        let ends = [(near, LEAVES + 1 + far_cell), (far, LEAVES + 1 + cell)];
                        builder.join(ends[0], ends[1], link("4xHDR")).expect(FITS);
                    }
                }
                spines.insert(cell, new);
            }
            let (switch, last) = leaves.entry(seat).or_insert_with(|| {
                let switch = add(&mut builder, NodeKind::Switch, format!("cell{cell}-leaf{leaf}"));
                for (&spine, port) in spines[&cell].iter().zip(1..) {
                    builder.join((switch, port), (spine, leaf + 1), link("4xHDR")).expect(FITS);
                }
                (switch, SPINES)
            });
            for rail in 0..ports {
                let host =
                    add(&mut builder, NodeKind::Adapter, format!("node{number:04} mlx5_{rail}"));
                *last += 1;
                builder.join((*switch, *last), (host, 1), link("2xHDR")).expect(FITS);
            }
        }
        builder.build().0
    }

    /// The machine's adaptive routing is unknown. Here each packet takes any shortest way.
    pub fn network(self) -> Result<Network, Diagnostic> {
        let fabric = self.fabric();
        let lids = Lids::assign(&fabric, 0).expect("the machine is small");
        let written = tempfile::NamedTempFile::new().and_then(|file| {
            let mut text = Vec::new();
            write_topology(&fabric, &lids, &mut text)?;
            std::fs::write(file.path(), text)?;
            Ok(file)
        });
        let file = written.map_err(|error| {
            let message = format!("cannot write a temporary file: {error}");
            Diagnostic::error("study::temporary", message, "set TMPDIR to a folder with room")
        })?;
        let scenario = Scenario::default().fabric(file.path().into());
        Network::new(&scenario.engine(&MinHop).adaptive(Adaptive::Random))
    }
}
