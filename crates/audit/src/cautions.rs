//! What a user must know before a routing is loaded.

use hopweave_load::Loaded;
use hopweave_model::{Diagnostic, Fabric, Multicast, PortId, Routing, counted};

use crate::{Assessment, too_new_for_opensm};

/// What a user must know before loading a routing.
pub fn cautions(subnet: &Loaded, routing: &Routing, assessment: &Assessment) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    if routing.adaptivity.is_some() {
        let message =
            "no stock switch can run this plan: it would take each option for a route of its own";
        let help = "it is for check and sim; on stock switches, senders can choose among the \
                    routes of route --lmc";
        warnings.push(Diagnostic::warning("plan::adaptive", message, help));
    } else if routing.groups.is_some() {
        let message = "these port groups are assumed, and hopweave cannot install them";
        let help = "they are for check, what-if and sim; NVIDIA's subnet manager makes its own";
        warnings.push(Diagnostic::warning("plan::groups", message, help));
    } else if assessment.needs_path_sls {
        let message = "THIS PLAN IS SAFE ONLY IF EVERY PATH USES ITS OWN SL, and NCCL and UCX \
                       jobs will not: they never ask the subnet manager for one";
        let help = "OpenSM needs hopweave's plugin to give out these SLs; for a plan that is safe \
                    on one SL, add --one-sl";
        warnings.push(Diagnostic::warning("plan::path-sls", message, help));
    } else if !routing.is_plain() {
        let message = "this plan is safe only with its SL-to-VL tables, which stock OpenSM cannot \
                       install without hopweave's plugin";
        let help = "for a plan that needs only forwarding tables, use weave with --vls 1";
        warnings.push(Diagnostic::warning("plan::sl2vl", message, help));
    }
    warnings.extend(assessment.warnings());
    warnings.extend(too_new_for_opensm(&subnet.fabric));
    warnings
}

/// A warning if these multicast trees cross cables that are to be drained.
pub fn multicast_left_on(
    fabric: &Fabric,
    trees: &Multicast,
    avoided: &[PortId],
) -> Option<Diagnostic> {
    let groups = trees.groups_over(fabric, avoided);
    let message = format!(
        "the drain is not whole: OpenSM routes {} over what is avoided, and a file of tables \
         cannot move those",
        counted(groups, "multicast group")
    );
    let help = "multicast, such as IPoIB's broadcasts, is lost from when the cable is pulled \
                until OpenSM has swept; to accept that, give --leave-multicast with apply or pilot";
    (groups > 0).then(|| Diagnostic::warning("refused::multicast-left", message, help))
}
