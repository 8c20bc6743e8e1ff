//! The SLs that jobs may help themselves to. Any other may be the lane of storage or of management.

use std::collections::BTreeSet;
use std::path::Path;

use hopweave_formats::{OpensmConf, PortClass, check_qos_policy};
use hopweave_load::{LaneRecord, Site};
use hopweave_model::{Diagnostic, Sl, Vl};

/// The SLs that the site's QoS policy hands out. Returns `None` if there is one that cannot be read
/// here.
fn sls_of_policy(conf: &OpensmConf) -> Option<Vec<Sl>> {
    if !conf.is_on("qos") {
        return Some(Vec::new());
    }
    let Some(file) = Site::find(conf, "qos_policy_file") else {
        return conf.get("qos_policy_file").is_none().then(Vec::new);
    };
    let levels = check_qos_policy(&std::fs::read_to_string(file).ok()?).ok()?;
    Some(levels.into_iter().map(|(_, sl)| sl).collect())
}

/// One SL for each lane that the options leave to jobs: that of SL 0, and those of low priority to
/// which the policy sends nothing.
fn of_options(conf: &OpensmConf) -> Option<Vec<u8>> {
    let switches = conf.sl2vl(PortClass::Switch);
    let adapters = conf.sl2vl(PortClass::Adapter);
    let tables = conf.arbitration();
    let reserved: BTreeSet<_> = match &conf.job_sls {
        Some(list) => {
            let is_listed = |sl: &Sl| list.split(',').any(|own| own.parse() == Ok(sl.0));
            let own: Vec<_> = Sl::ALL.into_iter().filter(is_listed).collect();
            return Some(
                own.into_iter().filter(|&sl| switches.get(sl) != Vl::DROP).map(|sl| sl.0).collect(),
            );
        }
        None => sls_of_policy(conf)?.into_iter().map(|sl| switches.get(sl)).collect(),
    };
    let is_free = |vl: Vl| {
        let is_low = tables.as_ref().is_none_or(|tables| {
            tables.low.iter().any(|entry| entry.0 == vl)
                && tables.high.iter().all(|entry| entry.0 != vl)
        });
        vl == switches.get(Sl(0)) || (is_low && !reserved.contains(&vl))
    };
    let mut seen = BTreeSet::from([Vl::DROP]);
    let is_usable = |&sl: &Sl| {
        adapters.get(sl) != Vl::DROP && is_free(switches.get(sl)) && seen.insert(switches.get(sl))
    };
    Some(Sl::ALL.into_iter().filter(is_usable).map(|sl| sl.0).collect())
}

/// The SLs for jobs, by OpenSM's options or else by a `lanes.json` in the plan. Where neither
/// tells, only SL 0 is known to be for jobs, and a warning says so.
pub fn job_sls(conf: Option<&OpensmConf>, plan: Option<&Path>) -> (Vec<u8>, Option<Diagnostic>) {
    let of_plan = || LaneRecord::read(plan?).ok()?.job_sls;
    if let Some(sls) = conf.and_then(of_options).or_else(of_plan) {
        return (sls, None);
    }
    let warning = Diagnostic::warning(
        "sl::unknown-lanes",
        "only SL 0 is handed out, since other SLs may be kept for storage or management",
        "list the SLs that are for jobs with --sls or HOPWEAVE_SLS, such as 0-3; or copy the \
         lanes.json of sl plan into the plan; or give --opensm-conf, with its policy beside it",
    );
    (vec![0], Some(warning))
}
