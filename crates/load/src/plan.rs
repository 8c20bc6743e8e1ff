//! The plan folder: tables for OpenSM, the options that load them, and what they were made for.

use std::fs;
use std::path::{Path, PathBuf};

use hopweave_formats::{
    Age, Tables, TablesReader, write_far, write_path_sls, write_sl2vl, write_tables, write_topology,
};
use hopweave_leases::{PATHS_FILE, write_paths};
use hopweave_model::{
    Adaptivity, Diagnostic, Fabric, GroupSource, Guid, Lfts, Lids, PathSls, Paths, PortId, Routing,
    Sl, Sl2Vl, Subnet,
};
use hopweave_verify::{Change, prove_change};
use serde::{Deserialize, Serialize};

use crate::{Folder, LFTS_FILE, Loaded, Site, open};

/// The version of the folder's format. Every earlier version must still open.
const FORMAT: u32 = 1;

const PATH_SLS: &str = "path-sls.psl";
const GROUPS: &str = "groups.far";
const SL2VL: &str = "sl2vl.slvl";

/// What `plan.json` says beside its figures.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Header {
    format_version: u32,
    written_by: String,
    fingerprint: String,
    /// False for a plan that was written for study. Nothing may install it.
    proved: bool,
    /// Whether it is proved, and stock OpenSM can install all that it needs.
    installable: bool,
    lmc: u8,
    /// Set if the entries of further LIDs are options.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    options: Option<Adaptivity>,
    /// The files of the routing, in the order of loading.
    files: Vec<String>,
    /// The cables that it drains. They are written with the figures.
    #[serde(default, skip_serializing)]
    avoided: Vec<AvoidedCable>,
}

#[derive(Clone, Debug, Deserialize)]
struct AvoidedCable {
    from: AvoidedPort,
}

#[derive(Clone, Debug, Deserialize)]
struct AvoidedPort {
    guid: String,
    port: u8,
}

fn is_routing_file(name: &str) -> bool {
    let stage = name.strip_prefix("stage-").and_then(|rest| rest.strip_suffix(".dump"));
    ["lfts.dump", PATH_SLS, SL2VL, GROUPS].contains(&name)
        || stage.is_some_and(|n| n.parse::<u8>().is_ok())
}

#[derive(Serialize)]
struct Record<'a, F> {
    #[serde(flatten)]
    header: Header,
    #[serde(flatten)]
    figures: &'a F,
}

/// What a plan will hold.
#[derive(Clone, Copy)]
pub struct Draft<'a> {
    /// Tables, SLs and lanes.
    pub routing: &'a Routing,
    /// Whether every pair is delivered without a credit loop.
    pub is_proved: bool,
    /// Whether the fabric is several planes, merged into one.
    pub has_planes: bool,
    /// How to get there from the installed tables, where those are known.
    pub change: Option<&'a Change>,
    /// The engines that OpenSM will use once the table file is gone.
    pub fallback: &'a str,
}

impl Draft<'_> {
    /// Why it must not be loaded into stock OpenSM, if it must not.
    pub fn obstacle(&self) -> Option<&'static str> {
        match (self.is_proved, self.routing.is_plain()) {
            (false, _) => Some("This plan FAILED its proof and is for study only. Do not load it."),
            _ if self.routing.adaptivity.is_some() => Some(
                "Do not load this plan: it needs switches that choose among the entries of a \
                 host's LIDs.",
            ),
            _ if self.routing.groups.is_some() => Some(
                "Do not load this plan: it shows the port groups that NVIDIA's subnet manager is \
                 assumed to make, and no file installs those.",
            ),
            _ if self.has_planes => Some(
                "Do not load this plan: each switch has a chip for each plane, and these tables \
                 are for the first alone.",
            ),
            (_, false) => Some(
                "Do not load this plan by hand: it needs SLs or SL-to-VL tables that stock OpenSM \
                 cannot install. hopweave apply can, with the plugin.",
            ),
            _ => None,
        }
    }

    /// The table files with their tables, in the order of loading.
    pub(crate) fn stages(&self) -> Vec<(String, &Lfts)> {
        let earlier = match self.change {
            Some(Change::Stages(earlier)) => &earlier[..],
            _ => &[],
        };
        let earlier = earlier.iter().zip(1..);
        let earlier = earlier.map(|(lfts, number)| (format!("stage-{number}.dump"), lfts));
        earlier.chain([("lfts.dump".into(), &self.routing.lfts)]).collect()
    }

    fn options(&self, lmc: u8) -> String {
        if let Some(obstacle) = self.obstacle() {
            return format!("# {obstacle}\n");
        }
        // Even an LMC of 0 is set: under a higher one, the further LIDs would have no routes.
        format!(
            "\n# hopweave: remove the table file once it is loaded. While it is there,\n# OpenSM \
             will not route around a failed cable.\n# After file, name the engine that routes \
             now; NVIDIA's default is ar_updn.\nlmc {lmc}\nrouting_engine file,{}\nlfts_file \
             {LFTS_FILE}\n",
            self.fallback
        )
    }
}

/// A plan on disk.
#[derive(Clone, Debug)]
pub struct Plan {
    folder: PathBuf,
    header: Header,
}

/// Whether two fabrics have the same cables between switches, and each host of both in the same
/// port. Hosts come and go, and one that is down makes no plan stale.
fn has_backbone_of(a: &Fabric, b: &Fabric) -> bool {
    let backbone = |fabric: &Fabric| {
        fabric.without_cables(fabric.ports().filter(|&port| !fabric.is_trunk(port))).fingerprint()
    };
    let place = |fabric: &Fabric, host| {
        fabric.attachment(host).map(|(switch, port)| (fabric.node(switch).guid, port))
    };
    let in_b = b.by_guid();
    let common = a.hosts().filter_map(|host| Some((host, *in_b.get(&a.endpoint(host).guid)?)));
    let stayed: Vec<_> = common.map(|(old, new)| place(a, old) == place(b, new)).collect();
    backbone(a) == backbone(b) && !stayed.is_empty() && !stayed.contains(&false)
}

impl Plan {
    /// Proves that a plan can be written there without the loss of a file that is no plan's.
    pub fn prepare(path: &Path) -> Result<Folder, Diagnostic> {
        Folder::prepare_for(
            path,
            "plan.json",
            &["opensm.conf", "fabric.topo", "lfts.dump", PATH_SLS, SL2VL, GROUPS],
        )
    }

    /// Writes the plan's files and commits the folder, in place of any plan that is there.
    pub fn write(
        mut folder: Folder,
        subnet: &Subnet,
        draft: Draft,
        figures: &impl Serialize,
    ) -> Result<(), Diagnostic> {
        let fabric = &subnet.fabric;
        let Routing { sls, sl2vl, .. } = draft.routing;
        let has_sls = *sls != PathSls::Constant(Sl(0));
        // Path SLs and groups are listed by LID alone.
        let lids = &if has_sls || draft.routing.switch_groups().is_some() {
            subnet.lids.completed()
        } else {
            subnet.lids.clone()
        };
        for (name, lfts) in draft.stages() {
            folder.write(&name, |out| {
                draft.obstacle().iter().try_for_each(|obstacle| writeln!(out, "# {obstacle}"))?;
                write_tables(fabric, lids, lfts, out)
            })?;
        }
        if draft.routing.switch_groups().is_some() {
            folder.write(GROUPS, |out| write_far(fabric, lids, draft.routing, out))?;
        }
        if has_sls {
            folder.write(PATH_SLS, |out| write_path_sls(fabric, lids, sls, out))?;
        }
        if has_sls || *sl2vl != Sl2Vl::default() {
            folder.write(SL2VL, |out| write_sl2vl(fabric, sl2vl, out))?;
        }
        if draft.routing.is_plain() {
            folder.write(PATHS_FILE, |out| {
                write_paths(&Paths::new(fabric, &draft.routing.lfts), out)
            })?;
        }
        let header = Header {
            format_version: FORMAT,
            written_by: format!("hopweave {}", env!("CARGO_PKG_VERSION")),
            fingerprint: fabric.fingerprint(),
            proved: draft.is_proved,
            installable: draft.obstacle().is_none(),
            lmc: lids.lmc(),
            options: draft.routing.adaptivity,
            files: folder.names().iter().filter(|name| is_routing_file(name)).cloned().collect(),
            avoided: Vec::new(),
        };
        folder.write("fabric.topo", |out| write_topology(fabric, lids, out))?;
        folder.write("opensm.conf", |out| out.write_all(draft.options(header.lmc).as_bytes()))?;
        folder.write("plan.json", |out| {
            serde_json::to_writer_pretty(&mut *out, &Record { header, figures })?;
            writeln!(out)
        })?;
        let earlier = Self::open(folder.path()).map(|plan| {
            [plan.header.files, vec!["report.html".into(), PATHS_FILE.into()]].concat()
        });
        let stale = earlier
            .unwrap_or_default()
            .into_iter()
            .filter(|name| name == "report.html" || name == PATHS_FILE || is_routing_file(name));
        folder.commit_in_place_of(stale)
    }

    /// Opens a plan of this or any earlier release.
    pub fn open(folder: &Path) -> Result<Self, Diagnostic> {
        let path = folder.join("plan.json");
        let refuse = |message: String, help| {
            Diagnostic::error("plan::unreadable", message, help).in_file(path.display())
        };
        let help = "name a folder that hopweave wrote with --out";
        let file = fs::File::open(&path)
            .map_err(|error| refuse(format!("this is no plan: {error}"), help))?;
        let header: Header =
            serde_json::from_reader(std::io::BufReader::new(file)).map_err(|error| {
                refuse(format!("the plan is damaged: {error}"), help).at(error.line() as u32)
            })?;
        if header.format_version > FORMAT {
            let Header { format_version, written_by, .. } = header;
            let message = format!(
                "the plan has format {format_version}, from {written_by}; this release reads up \
                 to {FORMAT}"
            );
            return Err(refuse(message, "upgrade hopweave"));
        }
        Ok(Self { folder: folder.to_owned(), header })
    }

    /// Refuses a plan that is marked as unproved, or that was made for other cabling or another
    /// LMC. `own` is the cabling of the plan.
    pub fn require_fit(&self, own: &Fabric, subnet: &Loaded) -> Result<(), Diagnostic> {
        let again = "make it again with the same flags, on the fabric live";
        let (code, message, help) = if !self.header.proved {
            (
                "refused::unproved",
                "this plan failed its proof, and is for study only".to_owned(),
                again.to_owned(),
            )
        } else if self.header.options.is_some() {
            (
                "refused::options",
                "this plan is for adaptive switches, and stock ones could deadlock under it".into(),
                again.to_owned(),
            )
        } else if !has_backbone_of(own, &subnet.fabric) {
            let help = format!(
                "{again}; hopweave diff {} live shows what differs",
                self.fabric_file().display()
            );
            (
                "refused::stale",
                "this plan is stale: it was made for other cabling than the fabric has now".into(),
                help,
            )
        } else if self.header.lmc != subnet.lids.lmc() {
            let help = format!(
                "set \"lmc {}\" and restart OpenSM, which changes every LID; or {again}",
                self.header.lmc
            );
            (
                "refused::lids",
                format!(
                    "this plan is for LMC {}, and the fabric has LMC {}",
                    self.header.lmc,
                    subnet.lids.lmc()
                ),
                help,
            )
        } else {
            return Ok(());
        };
        Err(Diagnostic::refusal(code, message, help).in_file(self.folder.display()))
    }

    /// The ports whose cables it drains.
    pub fn avoided(&self, fabric: &Fabric) -> Vec<PortId> {
        let by_guid = fabric.by_guid();
        let port = |AvoidedCable { from }: &AvoidedCable| {
            let endpoint = by_guid.get(&Guid::parse(&from.guid)?)?;
            fabric.port_at(fabric.node_of(*endpoint), from.port)
        };
        self.header.avoided.iter().filter_map(port).collect()
    }

    /// How switches must read its entries.
    pub(crate) fn adaptivity(&self) -> Option<Adaptivity> {
        self.header.options
    }

    /// The cabling that the plan was made for.
    pub fn fabric_file(&self) -> PathBuf {
        self.folder.join("fabric.topo")
    }

    /// Its files of path SLs and of SL-to-VL tables, where it has them.
    pub(crate) fn lane_files(&self) -> [Option<PathBuf>; 2] {
        [PATH_SLS, SL2VL].map(|name| {
            self.header.files.iter().any(|own| own == name).then(|| self.folder.join(name))
        })
    }

    /// Refuses a plan whose stages do not lead safely from one to the next, and then to `last`.
    pub fn prove_stages(&self, subnet: &Loaded, last: &Lfts) -> Result<(), Diagnostic> {
        let stages = self
            .header
            .files
            .iter()
            .filter(|name| name.starts_with("stage-") && is_routing_file(name));
        let mut next = last.clone();
        for file in stages.rev().map(|name| self.folder.join(name)) {
            let stage = subnet.tables(std::slice::from_ref(&file), Age::Current)?.lfts;
            if stage.addresses() != next.addresses()
                || prove_change(&subnet.fabric, &stage, &next) != Change::AnyOrder
            {
                let message = "this stage cannot be mixed safely with the next";
                return Err(Diagnostic::error("plan::stage", message, "make the plan again")
                    .in_file(file.display()));
            }
            next = stage;
        }
        Ok(())
    }

    /// Its tables, with their port groups if it has any.
    pub(crate) fn routing(&self, subnet: &mut Loaded, age: Age) -> Result<Routing, Diagnostic> {
        let mut routing = Routing::from(self.tables(subnet, age)?.lfts);
        if self.header.files.iter().any(|name| name == GROUPS) {
            // Its rows have LIDs alone, which are those of the plan's own cabling.
            let own = Loaded::whole(&self.fabric_file(), &Site::default())?;
            if own.fabric.fingerprint() != subnet.fabric.fingerprint() {
                let message = "this plan's port groups are for other cabling";
                let error =
                    Diagnostic::error("plan::other-cabling", message, "make the plan again");
                return Err(error.in_file(self.folder.display()));
            }
            let mut reader = TablesReader::new(&subnet.fabric, &own.lids, age);
            reader.read(open(&self.folder.join(GROUPS))?)?;
            routing.groups = reader.finish()?.groups;
            routing.groups.iter_mut().for_each(|groups| groups.source = GroupSource::Assumed);
        }
        Ok(routing)
    }

    /// Its tables, matched to this subnet. Warns if the cabling is not what it was made for.
    pub(crate) fn tables(&self, subnet: &mut Loaded, age: Age) -> Result<Tables, Diagnostic> {
        if age == Age::Current && subnet.fabric.fingerprint() != self.header.fingerprint {
            let message = "the cabling differs from the one that this plan was made for";
            let warning =
                Diagnostic::warning("plan::other-cabling", message, "tune again before loading");
            subnet.warnings.push(warning.in_file(self.folder.display()));
        }
        if age == Age::Current && self.header.lmc != subnet.lids.lmc() && !subnet.is_generated() {
            let message = format!(
                "the plan is for LMC {}, and the fabric has LMC {}",
                self.header.lmc,
                subnet.lids.lmc()
            );
            let help =
                "it is judged under its own LIDs; its options change the LMC, and so every LID";
            subnet.warnings.push(
                Diagnostic::warning("plan::other-lmc", message, help)
                    .in_file(self.folder.display()),
            );
        }
        // Such a plan has a meaning only under its own LIDs.
        if self.lane_files()[0].is_some() || self.header.lmc != subnet.lids.lmc() {
            let own = Loaded::partial(&self.fabric_file(), &Site::default())?;
            let by_guid = own.fabric.by_guid();
            let mut lids = Lids::none(&subnet.fabric);
            for end in subnet.fabric.endpoints() {
                let known = by_guid.get(&subnet.fabric.endpoint(end).guid);
                lids.set(end, known.and_then(|&known| own.lids.get(known)));
            }
            subnet.subnet.lids = lids;
        }
        subnet.adopt_tables(&[self.folder.join("lfts.dump")], age)
    }
}
