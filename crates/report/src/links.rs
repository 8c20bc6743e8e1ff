//! Ports and links as reports name them: by description for people, and by GUID for programs.

use std::fmt;

use hopweave_model::{Fabric, Guid, PortId};
use serde::Serialize;

/// One end of a cable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PortReport {
    /// The node description.
    pub node: String,
    /// A switch's GUID, or an adapter's port GUID.
    pub guid: Guid,
    /// The port number.
    pub port: u8,
    /// What the front panel calls the port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub panel: Option<String>,
    /// The port in its fabric.
    #[serde(skip)]
    pub id: PortId,
    #[serde(skip)]
    text: String,
}

impl PortReport {
    /// Names a port.
    pub fn new(fabric: &Fabric, port: PortId) -> Self {
        Self {
            node: fabric.owner(port).name.clone(),
            guid: fabric.port_guid(port),
            port: fabric.port(port).number,
            panel: fabric.label(port).map(str::to_owned),
            id: port,
            text: fabric.port_name(port),
        }
    }
}

impl fmt::Display for PortReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// One direction of a cable.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LinkReport {
    /// The port that sends.
    pub from: PortReport,
    /// The port that receives.
    pub to: PortReport,
    /// The data rate.
    #[serde(rename = "link_gbps")]
    pub gbps: f64,
    /// The host-pair routes on it, where those are the point.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routes: Option<u64>,
    /// The lane, in a credit loop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vl: Option<u8>,
    /// The port that sends.
    #[serde(skip)]
    pub id: PortId,
}

impl LinkReport {
    /// Names the link that leaves by this port.
    pub fn new(fabric: &Fabric, id: PortId) -> Self {
        let [from, to] =
            [id, fabric.port(id).peer.unwrap_or(id)].map(|end| PortReport::new(fabric, end));
        Self { from, to, gbps: fabric.rate(id).gbps(), routes: None, vl: None, id }
    }
}

impl fmt::Display for LinkReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {}", self.from, self.to)
    }
}
