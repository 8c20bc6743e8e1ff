//! An SL policy on a routing, and the SLs that it gives a scenario's flows.

use std::collections::HashMap;
use std::sync::Arc;

use hopweave_model::{Diagnostic, EndpointId, Fabric, Paths, Routing, Sl, counted};
use hopweave_route::{NewFlow, OpenFlows, SlPolicy};
use hopweave_traffic::{Chooser, Job, Offer, Work};

/// What most adapters and switches have.
pub const USUAL_VLS: usize = 8;

/// The most flows that a policy with state decides one by one.
const MAX_FLOWS: usize = 10_000_000;

/// The classes of a policy. SL `class * layers + layer` keeps the layer that the routing needs
/// against deadlock.
pub struct LaneClasses {
    pub policy: Arc<dyn SlPolicy>,
    /// The routes, with no flow open.
    pub state: Arc<(Paths, OpenFlows)>,
    layers: usize,
}

impl LaneClasses {
    /// Gives each class its own VLs in the routing, unless the user has set those.
    pub fn new(
        policy: Arc<dyn SlPolicy>,
        fabric: &Fabric,
        routing: &mut Routing,
        vls: Option<usize>,
        has_own_map: bool,
    ) -> Result<Self, Diagnostic> {
        let sls = routing.sls.in_use();
        let vls = vls.unwrap_or(USUAL_VLS);
        let layers = sls.last().map_or(1, |sl| usize::from(sl.0) + 1);
        let lanes = routing.sl2vl.lanes_between_switches(fabric, &sls);
        let classes = (vls / lanes).min(16 / layers);
        let name = policy.name();
        if (layers > 1 || lanes > 1) && (classes < 2 || has_own_map) {
            let message = format!(
                "{name} has no room: against deadlock the routing needs {} and {} for each class",
                counted(layers, "SL"),
                counted(lanes, "VL")
            );
            let help = "two classes need twice that, within 16 SLs, and SL-to-VL tables of their \
                        own: give more --vls and no such tables, or use weave";
            return Err(Diagnostic::error("sl::no-room", message, help));
        }
        if !has_own_map {
            routing.sl2vl = routing.sl2vl.for_classes(classes, layers, lanes);
        }
        let paths = Paths::new(fabric, &routing.lfts);
        let open = OpenFlows::new(&paths, classes);
        Ok(Self { policy, state: (paths, open).into(), layers })
    }

    fn chooser(
        &self,
        class: impl Fn(usize, EndpointId, EndpointId) -> usize + Send + Sync + 'static,
    ) -> Chooser {
        let layers = self.layers;
        let sls = (0..self.state.1.classes() * layers).map(|sl| Sl(sl as u8)).collect();
        Chooser {
            sls,
            choose: Arc::new(move |nth, from, to, layer| {
                Sl((class(nth, from, to) * layers) as u8 + layer.0)
            }),
        }
    }

    /// Gives SLs to the jobs that have none. A job's flows open as it starts, and close as it
    /// stops.
    pub fn assign(&self, jobs: &mut [Job]) -> Result<(), Diagnostic> {
        let policy = &*self.policy;
        let (paths, open) = &*self.state;
        let mut open = open.clone();
        let mut events = Vec::new();
        let mut count = 0;
        for (number, job) in jobs.iter_mut().enumerate().filter(|(_, job)| job.sl.is_none()) {
            if policy.is_static() {
                let policy = self.policy.clone();
                let state = self.state.clone();
                job.sl = Some(self.chooser(move |_, from, to| {
                    state.1.ask(&*policy, &NewFlow::new(&state.0, from, to))
                }));
            } else {
                events.push((job.start, true, number));
                if let Work::Offer(Offer { stop: Some(stop), .. }) = job.work {
                    events.push((stop, false, number));
                }
            }
        }
        events.sort_unstable();
        // By job, and by a listed flow's number with its hosts: its class.
        let mut classes = vec![Arc::<HashMap<_, u8>>::default(); jobs.len()];
        for (_, opens, number) in events {
            if !opens {
                classes[number].iter().for_each(|(&(_, from, to), &class)| {
                    open.count_flow(&NewFlow::new(paths, from, to), class.into(), -1)
                });
                continue;
            }
            let is_listed = jobs[number].flows().is_some();
            let mut own = HashMap::new();
            let key =
                move |nth: usize, from, to| (if is_listed { nth as u32 } else { 0 }, from, to);
            for (nth, (from, to)) in
                jobs[number].pairs().enumerate().filter(|(_, (from, to))| from != to)
            {
                own.entry(key(nth, from, to)).or_insert_with(|| {
                    let flow = NewFlow::new(paths, from, to);
                    let class = open.ask(policy, &flow);
                    open.count_flow(&flow, class, 1);
                    count += 1;
                    class as u8
                });
                if count > MAX_FLOWS {
                    let message = format!(
                        "{} would decide more than the limit of {MAX_FLOWS} flows",
                        policy.name()
                    );
                    let help = "use fewer hosts in each job, or a static policy";
                    return Err(Diagnostic::error("input::too-large", message, help));
                }
            }
            classes[number] = own.into();
            let own = classes[number].clone();
            jobs[number].sl = Some(self.chooser(move |nth, from, to| {
                own.get(&key(nth, from, to)).map_or(0, |&class| class.into())
            }));
        }
        Ok(())
    }
}
