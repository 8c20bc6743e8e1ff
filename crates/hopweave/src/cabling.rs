//! A topology from another crate.

use hopweave_load::Loaded;
use hopweave_model::{BuildError, Builder, Diagnostic, Guid, LinkType, NodeKind};

use crate::Network;

/// A switch of a [`Cabling`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch(usize);

/// A fabric in the making. Ports are taken in order, and hosts are `node1`, `node2` and so on.
#[derive(Clone, Debug, Default)]
pub struct Cabling {
    switches: Vec<(String, usize)>,
    cables: Vec<[Switch; 2]>,
}

impl Cabling {
    /// Adds a switch with this many hosts. A fabric numbers its switches in the natural order of
    /// their names.
    pub fn switch(&mut self, name: impl ToString, hosts: usize) -> Switch {
        self.switches.push((name.to_string(), hosts));
        Switch(self.switches.len() - 1)
    }

    /// Joins two of its switches.
    pub fn cable(&mut self, a: Switch, b: Switch) {
        self.cables.push([a, b]);
    }

    /// The network, with links of a type such as `HDR`. `seed` is for every random choice.
    pub fn build(&self, link: &str, seed: u64) -> Result<Network, Diagnostic> {
        let help = "give a link type such as HDR, and each switch up to 254 cables";
        let refuse = |message: String| Diagnostic::error("cabling::invalid", message, help);
        let link = LinkType::parse(link)
            .ok_or_else(|| refuse(format!("there is no link type \"{link}\"")))?;
        if self.cables.as_flattened().iter().any(|switch| switch.0 >= self.switches.len()) {
            return Err(refuse("a cable ends at a switch of another cabling".into()));
        }
        let mut builder = Builder::default();
        let mut nodes = Vec::new();
        let mut hosts = 0;
        let mut used = vec![0_u8; self.switches.len()];
        let mut port = |switch: usize| {
            used[switch] = used[switch].saturating_add(1);
            used[switch]
        };
        let mut lay = || {
            for (at, (name, count)) in self.switches.iter().enumerate() {
                let guid = Guid(1 << 57 | (16 * (at as u64 + 1)));
                nodes.push(builder.add(NodeKind::Switch, guid, name)?);
                for _ in 0..*count {
                    hosts += 1;
                    let guid = Guid(1 << 57 | 1 << 33 | (16 * hosts));
                    let name = format!("node{hosts} mlx5_0");
                    let host = builder.add(NodeKind::Adapter, guid, &name)?;
                    builder.join((nodes[at], port(at)), (host, 1), link)?;
                }
            }
            self.cables.iter().try_for_each(|&[Switch(a), Switch(b)]| {
                builder.join((nodes[a], port(a)), (nodes[b], port(b)), link)
            })
        };
        lay().map_err(|error: BuildError| refuse(error.to_string()))?;
        Ok(Network { subnet: Loaded::built(builder.build().0, seed)?.into() })
    }
}
