//! The `qos_*` options of `opensm.conf`.

use hopweave_model::{Arbitration, Fabric, Sl2Vl, Vl, VlMap};

use super::opensm_conf::leading_number;
use crate::OpensmConf;

/// The ports that share one set of QoS options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PortClass {
    /// Adapters' ports.
    Adapter,
    /// The ports of switches that take cables.
    Switch,
}

/// The numbers of a list as OpenSM reads them: any one character parts two, and what is missing is
/// 0.
fn numbers(mut list: &str) -> impl Iterator<Item = u64> {
    std::iter::repeat_with(move || {
        let (number, rest) = leading_number(list);
        let mut rest = rest.chars();
        rest.next();
        list = rest.as_str();
        number.unwrap_or(0)
    })
}

fn sl2vl_of(list: &str) -> VlMap {
    let vls: Vec<_> = numbers(list).take(16).collect();
    VlMap::from_fn(|sl| Vl(vls[usize::from(sl.0)] as u8 & 15))
}

fn table_of(list: &str) -> Vec<(Vl, u8)> {
    let numbers: Vec<_> = numbers(list).take(128).collect();
    let entries = numbers.chunks(2).map(|entry| (Vl((entry[0] % 15) as u8), entry[1] as u8));
    entries.filter(|&(_, weight)| weight > 0).collect()
}

/// What is wrong with a list that OpenSM does not read as it looks, and the remedy.
pub(super) fn fault(key: &str, list: &str) -> Option<(String, &'static str)> {
    let help = if key.ends_with("_sl2vl") && VlMap::parse(list) != Some(sl2vl_of(list)) {
        "give 16 numbers from 0 to 15, with only commas between them"
    } else if key.contains("_vlarb_") && Arbitration::parse_table(list) != Ok(table_of(list)) {
        "give up to 64 entries of VL:WEIGHT, such as 0:64,1:128, with weights up to 255"
    } else {
        return None;
    };
    Some((format!("OpenSM does not read {key} as it looks, and neither does hopweave"), help))
}

impl OpensmConf {
    fn qos_option(&self, class: PortClass, name: &str) -> Option<&str> {
        let class = if class == PortClass::Adapter { "ca" } else { "swe" };
        let given = |key: String| {
            self.get(&key).filter(|value| name != "high_limit" || !value.starts_with('-'))
        };
        given(format!("qos_{class}_{name}")).or_else(|| given(format!("qos_{name}")))
    }

    /// The most data VLs that it lets a port use, where it sets a limit.
    pub fn operational_vls(&self) -> Option<usize> {
        let code = self.number("max_op_vls").filter(|code| (1..5).contains(code))?;
        Some(1 << (code - 1))
    }

    /// Whether it has an SL-to-VL table for the switches, whether or not `qos` is on.
    pub fn has_sl2vl(&self) -> bool {
        self.qos_option(PortClass::Switch, "sl2vl").is_some()
    }

    /// The map in force on a class of port. Without `qos TRUE`, OpenSM leaves the ports' own.
    pub fn sl2vl(&self, class: PortClass) -> VlMap {
        let list = self.qos_option(class, "sl2vl").filter(|_| self.is_on("qos"));
        let map = list.map_or(VlMap::DEFAULT, sl2vl_of);
        // With fewer VLs in operation, only the low bits of each are kept.
        let mask = self.operational_vls().map_or(15, |vls| vls as u8 - 1);
        VlMap::from_fn(|sl| match map.get(sl) {
            Vl::DROP => Vl::DROP,
            vl => Vl(vl.0 & mask),
        })
    }

    /// The SL-to-VL tables of all ports.
    pub fn lanes(&self, fabric: &Fabric) -> Sl2Vl {
        let adapters = self.sl2vl(PortClass::Adapter);
        let mut sl2vl = Sl2Vl::shared(self.sl2vl(PortClass::Switch));
        if sl2vl.as_shared() != Some(adapters) {
            for host in fabric.hosts() {
                sl2vl.set(fabric, 0, fabric.endpoint(host).port, adapters);
            }
        }
        sl2vl
    }

    /// The arbitration that it gives the ports of switches, if `qos` is on. What it leaves out is
    /// OpenSM's default: VL 0 alone in the high table, and the others in the low one.
    pub fn arbitration(&self) -> Option<Arbitration> {
        let given = |name| self.qos_option(PortClass::Switch, name);
        let limit = given("high_limit").and_then(|text| leading_number(text).0);
        self.is_on("qos").then(|| Arbitration {
            high: given("vlarb_high").map_or(vec![(Vl(0), 4)], table_of),
            low: given("vlarb_low")
                .map_or_else(|| (1..15).map(|vl| (Vl(vl), 4)).collect(), table_of),
            high_limit: limit.and_then(|limit| limit.try_into().ok()).unwrap_or(0),
        })
    }
}
