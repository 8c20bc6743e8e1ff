//! The one answer to "which engine routes this fabric, and what do its routes rest on?"

use hopweave_model::{Sl, SlMasks};

use crate::OpensmConf;

/// An engine of our plugin: `file` with SLs and SL-to-VL tables.
pub const PLUGIN_ENGINE: &str = "hopweave";

/// The engine by which our plugin has hopweave route at every sweep.
pub const WEAVE_ENGINE: &str = "weave";

/// The engines that take their tables from a file.
const FILE_ENGINES: [&str; 2] = ["file", PLUGIN_ENGINE];

const UPSTREAM: [&str; 11] = [
    "minhop",
    "updn",
    "dnup",
    "file",
    "ftree",
    "lash",
    "dor",
    "torus-2QoS",
    "nue",
    "dfsssp",
    "sssp",
];

/// The default of NVIDIA's OpenSM since 5.10.
const NVIDIA_DEFAULT: &str = "ar_updn";

/// Keys that only NVIDIA's OpenSM has.
const NVIDIA_KEYS: [&str; 7] = [
    "ar_sl_mask",
    "ar_mode",
    "ar_transport_mask",
    "hbf_sl_mask",
    "shield_mode",
    "virt_enabled",
    "virt_max_ports_in_process",
];

/// `opensm -c` writes every key, and so at least this many. Such a file would show NVIDIA's keys.
const KEYS_OF_TEMPLATE: usize = 100;

pub(super) fn names_in(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ' ', '\t']).filter(|name| !name.is_empty())
}

fn adapts(name: &str) -> bool {
    name.starts_with("ar_") || name.starts_with("dfp")
}

/// Whether this is a known word of `routing_engine`. A plugin or a vendor may add any other, so
/// only a near miss counts as none.
pub(super) fn is_engine(name: &str) -> bool {
    let lower = name.to_lowercase();
    let known =
        || UPSTREAM.into_iter().chain(["no_fallback", NVIDIA_DEFAULT, "ar_ftree", WEAVE_ENGINE]);
    let is_near = |known: &str| {
        known.len() > 3 && strsim::damerau_levenshtein(&known.to_lowercase(), &lower) <= 1
    };
    known().any(|known| known == name)
        || !(known().any(|known| is_near(known) || known == lower)
            || (adapts(&lower) && lower != name))
}

/// The engines that OpenSM tries in turn.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Engines {
    /// As listed, without `no_fallback`.
    names: Vec<String>,
    /// The engine of an empty list, where it is known whose OpenSM this is.
    default: Option<&'static str>,
    ends_in_minhop: bool,
    nue_has_lanes: bool,
    /// `ar_sl_mask` and `hbf_sl_mask`, where they are set.
    adaptive_sls: Option<u16>,
    hashed_sls: Option<u16>,
}

impl OpensmConf {
    /// The engines that it asks for.
    pub fn engines(&self) -> Engines {
        let listed = || names_in(self.get("routing_engine").unwrap_or_default());
        let is_for_nvidia = if NVIDIA_KEYS.iter().any(|key| self.has(key)) {
            Some(true)
        } else {
            self.is_for_nvidia.or((self.keys() >= KEYS_OF_TEMPLATE).then_some(false))
        };
        Engines {
            names: listed()
                .filter(|&name| name != "no_fallback" && is_engine(name))
                .map(str::to_owned)
                .collect(),
            default: is_for_nvidia
                .map(|is_nvidia| if is_nvidia { NVIDIA_DEFAULT } else { "minhop" }),
            ends_in_minhop: listed().all(|name| name != "no_fallback"),
            nue_has_lanes: self.number("nue_max_num_vls").is_some_and(|vls| vls != 1),
            adaptive_sls: self.number("ar_sl_mask").map(|mask| mask as u16),
            hashed_sls: self.number("hbf_sl_mask").map(|mask| mask as u16),
        }
    }
}

impl Engines {
    /// The same, once OpenSM's log has told which one ran.
    pub fn having_run(self, engine: &str) -> Self {
        let name = UPSTREAM.into_iter().find(|known| known.eq_ignore_ascii_case(engine));
        Self { names: vec![name.unwrap_or(engine).to_owned()], ..self }
    }

    /// Whether upstream OpenSM has this engine.
    pub fn is_upstream(name: &str) -> bool {
        UPSTREAM.contains(&name)
    }

    /// The first that is listed, if it reads tables from a file.
    pub fn file_engine(&self) -> Option<&str> {
        self.names.first().map(String::as_str).filter(|name| FILE_ENGINES.contains(name))
    }

    /// Whether any reads tables from a file.
    pub fn reads_file(&self) -> bool {
        self.names.iter().any(|name| FILE_ENGINES.contains(&name.as_str()))
    }

    /// Whether the first that is listed is our own.
    pub fn starts_with_weave(&self) -> bool {
        self.names.first().is_some_and(|name| name == WEAVE_ENGINE)
    }

    /// The engines that are listed and compute routes inside OpenSM.
    pub fn listed(&self) -> Vec<&str> {
        self.names
            .iter()
            .map(String::as_str)
            .filter(|name| !FILE_ENGINES.contains(name) && *name != WEAVE_ENGINE)
            .collect()
    }

    /// Whether minhop routes when all that are listed have refused the fabric.
    pub fn ends_in_minhop(&self) -> bool {
        self.ends_in_minhop
    }

    /// The first that computes routes itself. Returns `None` if there is none, or if none is listed
    /// and the default is not known.
    pub fn first(&self) -> Option<&str> {
        self.listed().first().copied().or(self.default.filter(|_| self.ends_in_minhop))
    }

    fn find(&self, test: impl Fn(&str) -> bool) -> Option<&str> {
        self.names.iter().map(String::as_str).chain(self.first()).find(|name| test(name))
    }

    /// One under which switches choose among ports, so that the static tables do not tell the
    /// paths.
    pub fn adaptive(&self) -> Option<&str> {
        self.find(adapts)
    }

    /// Whether packets on this SL are routed adaptively.
    pub fn adapts_on(&self, sl: Sl) -> bool {
        self.adaptive().is_some() && self.masks().adaptive >> sl.0 & 1 == 1
    }

    /// The SLs on which an adaptive engine has switches use their groups.
    pub fn masks(&self) -> SlMasks {
        SlMasks {
            adaptive: self.adaptive_sls.unwrap_or(u16::MAX),
            hashed: self.hashed_sls.unwrap_or(0),
        }
    }

    /// One that avoids deadlock by giving each path an SL.
    pub fn with_path_sls(&self) -> Option<&str> {
        self.find(|name| {
            ["lash", "dfsssp", "torus-2QoS", PLUGIN_ENGINE].contains(&name)
                || (name == "nue" && self.nue_has_lanes)
        })
    }

    /// One that avoids deadlock by SL-to-VL tables of its own, which the options do not show.
    pub fn with_own_lanes(&self) -> Option<&str> {
        self.find(|name| ["torus-2QoS", "ar_torus", "dfp", "dfp2", PLUGIN_ENGINE].contains(&name))
    }
}
