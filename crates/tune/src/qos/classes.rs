//! A site's classes of traffic, from TOML.

use std::path::Path;

use hopweave_formats::{QosPolicy, QosRule, expand_hosts};
use hopweave_load::read_text;
use hopweave_model::{Diagnostic, Directory, Fabric, Sl, as_text};
use serde::Deserialize;
use toml::Spanned;

const ULPS: [&str; 4] = ["ipoib", "iser", "rds", "sdp"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct File {
    #[serde(alias = "format_version")]
    format_version: Option<Spanned<u32>>,
    #[serde(default, alias = "classes")]
    class: Vec<Spanned<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Entry {
    name: String,
    sl: Option<u8>,
    share: Option<f64>,
    priority: Option<String>,
    hosts: Option<String>,
    ulp: Option<String>,
    pkey: Option<u16>,
    #[serde(alias = "service_id")]
    service_id: Option<u64>,
}

/// One class. Each has a VL of its own.
pub(super) struct Class {
    pub name: String,
    pub sl: Sl,
    /// Against the others of its priority.
    pub share: f64,
    pub is_high: bool,
}

/// The classes, and the policy that sorts paths into them. The first class is the default.
pub(super) fn read_classes(
    path: &Path,
    fabric: &Fabric,
    vls: usize,
) -> Result<(Vec<Class>, QosPolicy), Diagnostic> {
    let text = read_text(path)?;
    let place = |at: usize, error: Diagnostic| {
        error.at(1 + text[..at].matches('\n').count() as u32).in_file(path.display())
    };
    let refuse = |at, message: &str, help: &str| {
        place(at, Diagnostic::error("classes::invalid", message, help))
    };
    let example = "start each class with [[class]], then name = \"mpi\" and share = 60 or \
                   priority = \"high\"; hosts are one text, such as \"oss[01-04],mds1\"";
    let file: File = toml::from_str(&text).map_err(|error| {
        refuse(error.span().map_or(0, |span| span.start), error.message(), example)
    })?;
    if let Some(version) = file.format_version.filter(|version| *version.get_ref() != 1) {
        return Err(refuse(
            version.span().start,
            "this release reads classes up to format 1",
            "upgrade hopweave",
        ));
    } else if !(1..=vls).contains(&file.class.len()) {
        let message =
            format!("there are {} classes, and each needs one of the {vls} VLs", file.class.len());
        return Err(refuse(
            0,
            &message,
            if file.class.is_empty() {
                example
            } else {
                "merge some; or give --vls, if the ports and max_op_vls allow more"
            },
        ));
    }
    let directory = Directory::new(fabric, fabric.hosts());
    let mut classes = Vec::<Class>::new();
    let mut policy = QosPolicy::default();
    // Jobs that set nothing use SL 0, so it stays with the default class unless another names it.
    let mut free = (u8::from(file.class[0].get_ref().sl.is_some())..16)
        .filter(|&sl| file.class.iter().all(|entry| entry.get_ref().sl != Some(sl)));
    for (at, entry) in file.class.iter().map(|entry| (entry.span().start, entry.get_ref())) {
        let sl = Sl(entry.sl.or_else(|| free.next()).unwrap_or(16));
        let share = entry.share.unwrap_or(1.0);
        let priority = entry.priority.as_deref().unwrap_or("low").to_lowercase();
        if sl.0 > 15 || classes.iter().any(|other| other.sl == sl) {
            return Err(refuse(
                at,
                "this class's SL is taken, or is none",
                "give each its own, from 0 to 15, or leave sl out",
            ));
        } else if !["low", "normal", "high"].contains(&&*priority) {
            return Err(refuse(
                at,
                &format!("there is no priority \"{priority}\""),
                "give \"high\", or leave it out",
            ));
        } else if !(1e-9..1e9).contains(&share) || (entry.share.is_none() && priority != "high") {
            return Err(refuse(
                at,
                "this class has no share above zero",
                "give one, such as share = 30, or priority = \"high\"",
            ));
        }
        let rule =
            QosRule { pkey: entry.pkey, service_id: entry.service_id, sl, ..QosRule::default() };
        if let Some(list) = &entry.hosts {
            let names = expand_hosts(list, fabric.hosts().len()).filter(|names| !names.is_empty());
            let mut group = Vec::new();
            for name in names.ok_or_else(|| {
                refuse(at, "this class's hosts are no list", "write it like oss[01-04],mds1")
            })? {
                if directory.matches(&name).is_empty() {
                    directory.find(&name, "host").map_err(|error| place(at, error))?;
                }
                group.extend(
                    directory.matches(&name).iter().map(|&host| fabric.endpoint(host).guid),
                );
            }
            let number = Some(policy.groups.len());
            policy.groups.push(group);
            policy.rules.extend([
                QosRule { source: number, ..rule.clone() },
                QosRule { destination: number, ..rule },
            ]);
        } else if rule.pkey.is_some() || rule.service_id.is_some() {
            policy.rules.push(rule);
        }
        for name in entry.ulp.iter().flat_map(|list| list.split(',')) {
            let ulp = ULPS.into_iter().find(|known| known.eq_ignore_ascii_case(name.trim()));
            if policy.ulps.iter().any(|known| Some(known.0) == ulp) {
                return Err(refuse(at, &format!("{name} is in two classes"), "keep it in one"));
            }
            policy.ulps.push((
                ulp.ok_or_else(|| {
                    refuse(
                        at,
                        &format!("OpenSM knows no protocol \"{name}\""),
                        "give ipoib, iser, rds or sdp",
                    )
                })?,
                sl,
            ));
        }
        classes.push(Class {
            name: as_text(&entry.name).into_owned(),
            sl,
            share,
            is_high: priority == "high",
        });
    }
    policy.default = classes[0].sl;
    Ok((classes, policy))
}
