//! A scenario's links and switches.

use hopweave_model::{
    Arbitration, Diagnostic, Directory, Graph, Groups, PortId, Rate, Shape, Time, cables_named,
    parse_bytes,
};
use hopweave_sim::{Settings, SwitchModel};

use super::Network;
use super::order::order;
use super::senders::senders;
use crate::scenario::View;

/// The keys for links and switches, as far as they can be judged without the fabric.
pub(super) struct Hardware<'a> {
    pub settings: Settings,
    host_delay: Option<Time>,
    global_delay: Option<Time>,
    cable_delays: Vec<(&'a str, Time)>,
    pub injects_anywhere: Option<bool>,
}

impl<'a> Hardware<'a> {
    pub fn new(keys: View<'a>) -> Result<Self, Diagnostic> {
        let usual = Settings::default();
        let size = |key, usual| {
            Ok::<_, Diagnostic>(
                keys.get(key, parse_bytes)?
                    .map_or(usual, |bytes| bytes.try_into().unwrap_or(u32::MAX)),
            )
        };
        let high = keys.get("vlarb-high", Arbitration::parse_table)?;
        let low = keys.get("vlarb-low", Arbitration::parse_table)?;
        let high_limit =
            if high.is_some() { keys.number("high-limit", 0..=255)?.unwrap_or(0) as u8 } else { 0 };
        let mut settings = Settings {
            mtu: size("mtu", usual.mtu)?,
            header: size("header", usual.header)?,
            buffer: size("buffer", usual.buffer)?,
            switch: keys
                .choice("switch", &[("voq", SwitchModel::Voq), ("fifo", SwitchModel::Fifo)])?
                .unwrap_or(usual.switch),
            rate: keys.get("rate", Rate::parse)?,
            link_delay: keys.get("link-delay", Time::parse)?.unwrap_or(usual.link_delay),
            switch_delay: keys.get("switch-delay", Time::parse)?.unwrap_or(usual.switch_delay),
            arbitration: (high.is_some() || low.is_some()).then(|| Arbitration {
                high: high.unwrap_or_default(),
                low: low.unwrap_or_default(),
                high_limit,
            }),
            ..usual
        };
        settings.validate().map_err(|(about, error)| keys.place(about, error))?;
        senders(keys, &mut settings, None)?;
        order(keys, &mut settings, None)?;
        let cable = |item: &'a str| {
            let (name, time) = item.rsplit_once('=').ok_or(
                "give NAME=TIME for a switch or host, or NAME:PORT=TIME, with commas between",
            )?;
            Ok((name.trim(), Time::parse(time)?))
        };
        let cables =
            keys.text("cable-delay").into_iter().flat_map(|list| list.split(',')).map(cable);
        Ok(Self {
            settings,
            host_delay: keys.get("host-delay", Time::parse)?,
            global_delay: keys.get("global-delay", Time::parse)?,
            cable_delays: cables
                .collect::<Result<_, &str>>()
                .map_err(|help| keys.refuse("cable-delay", help))?,
            injects_anywhere: keys.choice("inject", &[("by-sl", false), ("any-vl", true)])?,
        })
    }

    /// Adds what rests on the fabric and the site.
    pub fn on(self, network: &Network, keys: View) -> Result<Settings, Diagnostic> {
        let fabric = &network.subnet.fabric;
        let mut settings = self.settings;
        if let Some(delay) = self.host_delay {
            settings
                .cable_delays
                .extend(fabric.hosts().map(|host| (fabric.endpoint(host).port, delay)));
        }
        if let Some(delay) = self.global_delay {
            let ports = global_ports(&Graph::new(fabric)).ok_or_else(|| {
                keys.refuse("global-delay", "only a dragonfly has global cables: use cable-delay")
            })?;
            settings.cable_delays.extend(ports.into_iter().map(|port| (port, delay)));
        }
        let names: Vec<_> = self.cable_delays.iter().map(|(name, _)| (*name).to_owned()).collect();
        for (ports, (_, delay)) in cables_named(fabric, &names)
            .map_err(|error| keys.place(&["cable-delay"], error))?
            .into_iter()
            .zip(self.cable_delays)
        {
            settings.cable_delays.extend(ports.into_iter().map(|port| (port, delay)));
        }
        if let (None, Some(conf)) = (&settings.arbitration, &network.site.conf) {
            settings.arbitration = conf.arbitration();
        }
        senders(keys, &mut settings, Some(network))?;
        order(keys, &mut settings, Some(network))?;
        network.adapt(keys, &mut settings)?;
        let follow = keys
            .text("follow")
            .map(|name| Directory::new(fabric, fabric.hosts()).find(name, "host"));
        settings.follow = follow.transpose().map_err(|error| keys.place(&["follow"], error))?;
        settings.validate().map_err(|(about, error)| keys.place(about, error))?;
        Ok(settings)
    }
}

fn global_ports(graph: &Graph) -> Option<Vec<PortId>> {
    let links = graph.links().map(|link| graph.link(link));
    Some(match Shape::recognise(graph) {
        Shape::DragonflyPlus(levels) => links
            .filter(|link| levels.height(link.from) == levels.height(link.to))
            .map(|link| link.port)
            .collect(),
        Shape::Tree(_) => return None,
        _ => {
            let group_of = Groups::recognise(graph)?.group_of;
            links
                .filter(|link| group_of[link.from.index()] != group_of[link.to.index()])
                .map(|link| link.port)
                .collect()
        }
    })
}
