//! Asks the subnet administrator for the SLs of paths. No table holds them.

use hopweave_mad::{Attribute, Errand, Failure, Mads, path_between, sl_of_path};
use hopweave_model::{EndpointId, PathSls, Sl};

use crate::Survey;

/// The most paths to ask for: those of 2,000 hosts, which cost OpenSM about two minutes.
const MAX_PATHS: usize = 4_000_000;

/// Senders whose paths are asked for together. Between two batches, a silent administrator is
/// noticed.
const BATCH: usize = 16;

/// The SLs of the paths between hosts.
pub struct PathRecords {
    /// A path that has no record is on SL 0.
    pub sls: PathSls,
    /// Paths for which the administrator has no record, as between partitions.
    pub without_record: usize,
}

/// Why the SLs are not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoRecords {
    /// The administrator stopped answering.
    Silent,
    /// There are too many to ask for.
    TooMany,
}

impl Survey {
    /// The SL that a new connection to the base LID of `to` gets. `Ok(None)` means that there is no
    /// such path.
    pub fn path_sl(
        &self,
        mads: &mut Mads,
        from: EndpointId,
        to: EndpointId,
    ) -> Result<Option<Sl>, NoRecords> {
        let (Some(target), Some(from), Some(to)) =
            (self.administrator(), self.lids.get(from), self.lids.get(to))
        else {
            return Err(NoRecords::Silent);
        };
        let queries = vec![(Attribute::PathRecord, path_between(from.base, to.base))];
        let mut found = Err(NoRecords::Silent);
        mads.run(&[Errand { target, queries }], |_, _, answer| {
            if answer.err().is_none_or(Failure::is_final) {
                found = Ok(answer.ok().map(sl_of_path));
            }
        });
        found
    }

    /// Whether a subnet manager runs.
    pub fn is_managed(&self, mads: &mut Mads) -> bool {
        self.own_port().is_some_and(|own| self.path_sl(mads, own, own).is_ok())
    }

    /// The SL from every host to every LID of every other.
    pub fn path_records(&self, mads: &mut Mads) -> Result<PathRecords, NoRecords> {
        let fabric = &self.fabric;
        let target = self.administrator().ok_or(NoRecords::Silent)?;
        let addresses = self.lids.addresses();
        let receivers: Vec<_> = self.lids.all().filter(|&(_, to, _)| fabric.is_host(to)).collect();
        let senders: Vec<_> =
            fabric.hosts().filter_map(|host| Some((host, self.lids.get(host)?.base))).collect();
        if senders.len() * receivers.len() > MAX_PATHS {
            return Err(NoRecords::TooMany);
        }
        // Endpoints other than hosts share a last row, on SL 0.
        let rows = fabric.hosts().len() + 1;
        let mut sls = vec![Sl(0); rows * addresses.all().len()];
        let mut without_record = 0;
        let mut is_silent = false;
        for batch in senders.chunks(BATCH) {
            let ask = |&(_, from): &(EndpointId, _)| {
                let paths = receivers
                    .iter()
                    .map(|&(to, ..)| (Attribute::PathRecord, path_between(from, to)));
                Errand { target: target.clone(), queries: paths.collect() }
            };
            mads.run(&batch.iter().map(ask).collect::<Vec<_>>(), |nth, query, answer| {
                let (from, _) = batch[nth];
                let (_, to, offset) = receivers[query];
                match answer {
                    _ if from == to && answer.err().is_none_or(Failure::is_final) => {}
                    Ok(data) => {
                        sls[addresses.nth(to, offset).index() * rows + from.index()] =
                            sl_of_path(data)
                    }
                    Err(Failure::Refused(_)) => without_record += 1,
                    Err(_) => is_silent = true,
                }
            });
            if is_silent {
                return Err(NoRecords::Silent);
            }
        }
        let sls = if sls.iter().all(|&sl| sl == Sl(0)) {
            PathSls::Constant(Sl(0))
        } else {
            let row_of = fabric.endpoints().map(|end| end.index().min(rows - 1) as u32).collect();
            PathSls::PerPair { row_of, rows, sls }
        };
        Ok(PathRecords { sls, without_record })
    }
}
