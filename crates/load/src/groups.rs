//! The port groups of a site: on which SLs they apply, and what they are where no dump shows them.

use hopweave_model::{PathSls, Pick, Routing, Sl, SlMasks};
use hopweave_route::ArUpDn;

use crate::Loaded;

/// The engines whose groups are all minimal ports that go up and then down.
const TREE_ENGINES: [&str; 2] = ["ar_updn", "ar_ftree"];

impl Loaded {
    /// The SLs that use groups: by the switches' own word, or else by the options.
    pub fn sl_masks(&self) -> SlMasks {
        self.adaptive_sls.unwrap_or_else(|| self.engines.masks())
    }

    /// Gives static tables the groups that the site's engine would make, if its files say that it
    /// is an adaptive one for trees.
    pub(crate) fn assume_groups(&self, routing: &mut Routing) {
        let is_for_trees = match self.engines.adaptive() {
            Some(engine) => TREE_ENGINES.contains(&engine),
            None => self.adaptive_sls.is_some(),
        };
        if is_for_trees && routing.groups.is_none() {
            routing.groups = self.request().ok().and_then(|request| ArUpDn::groups(&request));
        }
    }

    /// Limits a routing's groups to the site's SLs. Unless its SLs were given, it then takes the
    /// first that adapts, as the site's jobs must to gain from them.
    pub(crate) fn mask_groups(&self, routing: &mut Routing, keeps_sls: bool) {
        let masks = self.sl_masks();
        let is_real = routing.switch_groups().is_some();
        let Some(groups) = routing.groups.as_mut().filter(|_| is_real) else { return };
        groups.masks = masks;
        let is_carried = |&sl: &Sl| !routing.sl2vl.drops(&[sl]);
        let is_free = |&sl: &Sl| masks.pick(sl, Pick::Free) == Some(Pick::Free);
        let usable = || masks.sls().filter(is_carried);
        match usable().find(is_free).or_else(|| usable().next()) {
            None => routing.groups = None,
            Some(sl) if !keeps_sls && routing.sls == PathSls::Constant(Sl(0)) => {
                routing.sls = PathSls::Constant(sl);
            }
            Some(_) => {}
        }
    }
}
