//! Follows one packet through the tables.

use crate::{Address, EndpointId, Fabric, Far, Lfts, NO_ROUTE, PortId, SwitchId};

/// Traffic from one host to another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flow {
    /// The sender.
    pub source: EndpointId,
    /// The receiver.
    pub destination: EndpointId,
    /// Its share of the sender's traffic, against the sender's other flows. Positive.
    pub weight: f64,
}

impl Flow {
    /// A flow of weight 1.
    pub fn new(source: EndpointId, destination: EndpointId) -> Self {
        Self { source, destination, weight: 1.0 }
    }

    /// Each flow's part of its sender's traffic. A sender's parts add up to 1.
    pub fn shares(flows: &[Self]) -> Vec<f64> {
        let mut totals =
            vec![0.0; flows.iter().map(|flow| flow.source.index() + 1).max().unwrap_or(0)];
        flows.iter().for_each(|flow| totals[flow.source.index()] += flow.weight);
        flows.iter().map(|flow| flow.weight / totals[flow.source.index()]).collect()
    }

    /// What each flow asks for, in Gb/s: its share of the slower of its two hosts' links.
    pub fn demands(fabric: &Fabric, flows: &[Self]) -> Vec<f64> {
        let line_rates = flows.iter().map(|flow| fabric.line_rate(flow.source, flow.destination));
        line_rates.zip(Self::shares(flows)).map(|(rate, share)| rate.gbps() * share).collect()
    }
}

/// Why a packet gets no further than a switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The table has no entry.
    NoEntry,
    /// The entry names a port without a cable.
    DeadPort,
    /// The entry leads to some other endpoint.
    WrongEndpoint,
    /// The packet comes back to this switch.
    ForwardingLoop,
    /// Its SL is mapped to VL 15.
    DroppedSl,
    /// The sender is cabled to no switch.
    Detached,
    /// The two hosts share no partition in which they can talk.
    Partition,
}

impl std::fmt::Display for Stop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::NoEntry => "no table entry",
            Self::DeadPort => "the port has no cable",
            Self::WrongEndpoint => "the port leads to another endpoint",
            Self::ForwardingLoop => "forwarding loop",
            Self::DroppedSl => "the SL is mapped to VL15",
            Self::Detached => "not cabled to a switch",
            Self::Partition => "no partition lets the two talk",
        })
    }
}

/// One hop towards `owner` by the port of this number: that port, and the next switch, or `None` on
/// arrival.
#[inline]
pub fn step(
    fabric: &Fabric,
    switch: SwitchId,
    number: u8,
    owner: EndpointId,
) -> Result<(PortId, Option<SwitchId>), Stop> {
    let Some(port) = fabric.port_at(switch, number) else {
        return Err(if number == NO_ROUTE { Stop::NoEntry } else { Stop::DeadPort });
    };
    match fabric.far(port) {
        Far::Switch(next) => Ok((port, Some(next))),
        Far::Endpoint(reached) if reached == owner => Ok((port, None)),
        Far::Endpoint(_) => Err(Stop::WrongEndpoint),
        Far::Nothing => Err(Stop::DeadPort),
    }
}

impl Lfts {
    /// One hop: the port by which `switch` sends to `to`, an address of `owner`, and the next
    /// switch, or `None` on arrival.
    #[inline]
    pub fn step(
        &self,
        fabric: &Fabric,
        switch: SwitchId,
        to: Address,
        owner: EndpointId,
    ) -> Result<(PortId, Option<SwitchId>), Stop> {
        step(fabric, switch, self.get(switch, to), owner)
    }

    /// Appends each port by which a packet leaves, the sender's own first. On failure, `path`
    /// ends with the way to the switch where it stops.
    pub fn walk(
        &self,
        fabric: &Fabric,
        from: EndpointId,
        to: Address,
        path: &mut Vec<PortId>,
    ) -> Result<(), Stop> {
        let (owner, _) = self.addresses().owner(to);
        let start = path.len();
        let own = fabric.endpoint(from).port;
        path.push(own);
        if fabric.far(own) == Far::Endpoint(owner) {
            return Ok(());
        }
        let (mut switch, _) = fabric.attachment(from).ok_or(Stop::Detached)?;
        loop {
            let (port, next) = self.step(fabric, switch, to, owner)?;
            if path[start..].contains(&port) {
                return Err(Stop::ForwardingLoop);
            }
            path.push(port);
            match next {
                Some(next) => switch = next,
                None => return Ok(()),
            }
        }
    }
}
