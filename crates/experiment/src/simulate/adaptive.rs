//! A scenario's adaptivity.

use hopweave_load::{Loaded, Site};
use hopweave_model::{Adaptivity, Diagnostic, Graph, Shape, Time, parse_bytes};
use hopweave_route::{Detours, PacketRouter, minimal_choices, up_down_choices};
use hopweave_sim::{Escape, Options, PathChoice, Settings, Steering};

use super::Network;
use super::hardware::Hardware;
use super::network::GIVEN;
use crate::scenario::View;

/// The value of `adaptive`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    None,
    Random,
    Options(Adaptivity),
    /// UGAL with its bias, or Valiant.
    Detours(Option<u32>),
}

impl Mode {
    pub fn new(keys: View) -> Result<Option<Self>, Diagnostic> {
        let modes = [
            ("none", Self::None),
            ("random", Self::Random),
            ("partial", Self::Options(Adaptivity::Partial)),
            ("full", Self::Options(Adaptivity::Full)),
            ("valiant", Self::Detours(None)),
            ("ugal", Self::Detours(Some(0))),
        ];
        let mut mode = keys.choice("adaptive", &modes)?;
        if let Some(Self::Detours(Some(bias))) = &mut mode {
            let usual = 2 * keys
                .peek(|keys| Hardware::new(keys).map(|hardware| hardware.settings.packet()))?;
            *bias = keys
                .get("ugal-bias", parse_bytes)?
                .map_or(usual, |bytes| bytes.try_into().unwrap_or(u32::MAX));
        }
        Ok(mode)
    }

    pub fn level(self) -> Option<Adaptivity> {
        if let Self::Options(level) = self { Some(level) } else { None }
    }
}

/// How long a buffer takes to drain into the usual link.
pub(super) fn drain_time(network: &Network, settings: &Settings) -> Time {
    Time(
        settings.packet_time(&network.subnet.fabric).0
            * u64::from(settings.buffer / settings.packet()),
    )
}

impl Network {
    /// Valiant and UGAL bring their own tables and VLs.
    pub(super) fn with_detours(
        keys: View,
        subnet: Loaded,
        site: Site,
        (bias, vls): (Option<u32>, Option<usize>),
    ) -> Result<Self, Diagnostic> {
        if keys
            .text("engine")
            .is_some_and(|name| !["dragonfly", "minhop"].contains(&&*name.to_lowercase()))
        {
            return Err(keys.refuse(
                "engine",
                "detours follow minimal tables of their own: leave the engine out",
            ));
        } else if let Some(key) = ["sl-policy", "sl2vl"]
            .into_iter()
            .find(|key| keys.text(key).is_some_and(|text| text != "single"))
        {
            return Err(
                keys.refuse(key, "detours choose each packet's VL themselves: leave this out")
            );
        }
        let mut request = subnet.request()?;
        request.vls = vls;
        let router = Detours::new(&request, bias)
            .map_err(|error| keys.place(&["vls", "adaptive"], error))?;
        let routing = router.tables().clone().into();
        let routed_by = router.name().to_owned();
        Ok(Self {
            subnet,
            site,
            routing,
            classes: None,
            steering: Steering::Router(Box::new(router)),
            routed_by,
        })
    }

    /// Proves what no engine has, and sets what chooses the ports.
    pub(super) fn steer(&mut self, keys: View, mode: Option<Mode>) -> Result<(), Diagnostic> {
        let fabric = &self.subnet.fabric;
        let routing = &self.routing;
        let name = &*self.routed_by;
        let may_loop = [GIVEN, "minhop", "sssp"].contains(&name);
        if (may_loop || routing.adaptivity.is_some())
            && hopweave_verify::check(fabric, routing, &[]).hosts.cycle.is_some()
        {
            if !may_loop {
                let help = format!(
                    "from where an option leads, the routes of {name} have a credit loop on the \
                     packet's SL: use weave or updn, on one VL"
                );
                return Err(keys.refuse("adaptive", help));
            }
            let help = "a run that does not deadlock proves nothing; hopweave check names the loop";
            self.subnet.warnings.push(Diagnostic::warning(
                "sim::credit-loop",
                "these routes have a credit loop",
                help,
            ));
        }
        let is_tree = || {
            matches!(
                Shape::recognise(&Graph::new(&self.subnet.fabric)),
                Shape::Tree(_) | Shape::Switch
            )
        };
        self.steering = match mode {
            Some(Mode::Detours(_)) => {
                return Err(keys.refuse(
                    "adaptive",
                    "detours follow minimal tables of their own: leave out the tables or plan",
                ));
            }
            Some(Mode::Random) if ["minhop", "sssp"].contains(&name) => {
                Steering::Random(minimal_choices(&self.subnet.request()?))
            }
            Some(Mode::Random) => {
                let request = self.subnet.request()?;
                let choices = (["updn", "ftree"].contains(&name) || is_tree())
                    .then(|| up_down_choices(&request, &routing.lfts))
                    .flatten();
                Steering::Random(choices.ok_or_else(|| {
                    keys.refuse(
                        "adaptive",
                        format!(
                            "off a tree, {name} permits one port only: use the engine updn, or \
                             minhop, which can deadlock"
                        ),
                    )
                })?)
            }
            None | Some(Mode::Options(_)) if routing.adaptivity.is_some() => {
                Steering::Options(Options::new(&self.subnet.fabric, routing))
            }
            _ => Steering::Tables,
        };
        Ok(())
    }

    /// Fills in the escape path, and refuses senders that would choose among the same LIDs as the
    /// switches.
    pub(super) fn adapt(&self, keys: View, settings: &mut Settings) -> Result<(), Diagnostic> {
        let adapts = matches!(self.steering, Steering::Options(_) | Steering::Router(_));
        if settings.paths != PathChoice::Fixed && (adapts || self.routing.adaptivity.is_some()) {
            return Err(keys.refuse(
                "paths",
                "here the switches choose the way, and a packet's LID only says whether they may: \
                 keep one of the two",
            ));
        }
        settings.counts_disorder |= adapts;
        if adapts
            && self.routing.adaptivity == Some(Adaptivity::Full)
            && let Some(admits_new) = keys
                .choice(
                    "escape",
                    &[("guarded", Some(false)), ("plain", Some(true)), ("off", None)],
                )?
                .unwrap_or(Some(false))
        {
            settings.escape = Some(Escape {
                buffer: keys
                    .get("escape-buffer", parse_bytes)?
                    .map_or(settings.buffer / 128 * 64, |bytes| {
                        bytes.try_into().unwrap_or(u32::MAX)
                    }),
                after: keys.get("escape-after", Time::parse)?.unwrap_or(if admits_new {
                    Time(0)
                } else {
                    drain_time(self, settings)
                }),
                admits_new,
            });
        }
        Ok(())
    }
}
