//! Routes that keep off some cables.

use hopweave_model::{Diagnostic, Lids, Part, PortId, Routing, counted, listed};

use crate::{Request, RoutingEngine, Weave};

impl Request<'_> {
    /// The same wishes for what is left of its fabric, but for earlier tables. The part must have
    /// all hosts.
    pub fn on_part<'a>(&'a self, part: &'a Part) -> Result<Request<'a>, Diagnostic> {
        let mut inner = Request::new(&part.fabric, part.lids.addresses())?;
        // The part has the same hosts in the same order, so flows keep their meaning.
        inner.vls = self.vls;
        inner.one_sl = self.one_sl;
        inner.kept_lanes = self.kept_lanes;
        inner.traffic = self.traffic;
        inner.seed = self.seed;
        inner.classes = part.classes(&self.classes);
        Ok(inner)
    }
}

/// Runs an engine so that the cables at these ports carry no traffic between hosts.
pub fn route_around(
    engine: &dyn RoutingEngine,
    request: &Request,
    lids: &Lids,
    avoid: &[PortId],
) -> Result<Routing, Diagnostic> {
    if avoid.is_empty() {
        return engine.route(request);
    }
    let fabric = request.fabric;
    let refuse = |message: String, help| Diagnostic::error("route::avoid", message, help);
    let part = Part::new(fabric, lids, avoid);
    let cut_off =
        Vec::from_iter(part.cut_off(fabric).into_iter().map(|host| fabric.endpoint_name(host)));
    if !cut_off.is_empty() {
        let message = format!(
            "there is no other way to {}: {}",
            counted(cut_off.len(), "host"),
            listed(&cut_off, 3)
        );
        return Err(refuse(
            message,
            "avoid less; a leaf can be drained only by stopping its hosts' jobs",
        ));
    }
    let previous = request.previous.map(|old| part.narrow(fabric, old));
    let mut inner = request.on_part(&part)?;
    inner.previous = previous.as_ref();
    let around = engine.route(&inner)?;
    if !around.is_plain() && request.kept_lanes.is_none() {
        return Err(refuse(
            "--avoid works only with routes on one VL".into(),
            "use weave or nue without --vls",
        ));
    }
    // What is avoided keeps routes of its own, so that it can still be managed.
    let vls = request.kept_lanes.and(request.vls);
    let mut whole = Weave.route(&Request { vls, traffic: &[], floor: None, ..request.clone() })?;
    part.widen(fabric, &around.lfts, &mut whole.lfts);
    Ok(whole)
}
