//! What ibsim never does and real nodes do: answer Busy, refuse, and lack optional tables.

use std::collections::VecDeque;
use std::time::Duration;

use hopweave_formats::NameMap;
use hopweave_load::Survey;
use hopweave_mad::{Access, Envelope, MAD, Mads, Reply, Transport};
use hopweave_model::{Counter, Sl, Vl};
use hopweave_monitor::{Clock, Frame, Poller, Source, Topology};

const BUSY: u16 = 0x01;
const UNSUPPORTED: u16 = 0x0c;
const CLASS_PORT_INFO: u8 = 0x01;
const PORT_INFO: u8 = 0x15;
const SL2VL: u8 = 0x17;

/// A switch with hosts on ports 1 to 3, seen from the first. The second host has no SL-to-VL table.
struct Star<F> {
    /// The status for a query, from its attribute and the port that it is about.
    status: F,
    replies: VecDeque<[u8; MAD]>,
    last: [u8; MAD],
}

impl<F: FnMut(u8, u8) -> u16 + Send> Transport for Star<F> {
    fn send(&mut self, query: &[u8; MAD], _: Envelope) -> bool {
        let mut mad = *query;
        let attribute = query[17];
        // 0 is the switch.
        let node = [1, 0, query[130]][usize::from(query[7])];
        let port = query[23];
        let data = &mut mad[64..];
        match (query[1], attribute) {
            (0x81, 0x11) => {
                data[2..4].copy_from_slice(if node == 0 { &[2, 3] } else { &[1, 1] });
                data[19] = 0x10 + node;
                data[27] = 0x10 + node;
                data[36] = 1;
            }
            (0x81, PORT_INFO) => {
                data[17] = 1 + node;
                data[23] = if node == 2 { 0 } else { 0x40 };
                data[31..36].copy_from_slice(&[0x02, 0x04, 0x50, 0, 0x10]);
            }
            (0x81, SL2VL) => data[0] = 0x01,
            (0x04, CLASS_PORT_INFO) => data[2] = 0x02,
            // PortCountersExtended, with more data than 32 bits hold.
            (0x04, 0x1d) => data[11] = 1,
            _ => {}
        }
        let status = if attribute == SL2VL && node == 2 {
            UNSUPPORTED
        } else {
            (self.status)(attribute, port)
        };
        mad[4..6].copy_from_slice(&status.to_be_bytes());
        self.replies.push_back(mad);
        true
    }

    fn receive(&mut self, timeout_ms: u32) -> Option<Reply<'_>> {
        let Some(mad) = self.replies.pop_front() else {
            std::thread::sleep(Duration::from_millis(timeout_ms.into()));
            return None;
        };
        self.last = mad;
        Some(Reply::Answer(&self.last))
    }
}

fn survey(status: impl FnMut(u8, u8) -> u16 + Send + 'static) -> (Survey, Mads) {
    let star = Star { status, replies: VecDeque::new(), last: [0; MAD] };
    let access = Access { timeout: Duration::from_millis(100), retries: 0, ..Access::default() };
    let mut mads = Mads::over(star, &access);
    (Survey::new(&mut mads, &NameMap::default()).unwrap(), mads)
}

/// Busy the first few times that this attribute is asked for.
fn busy_for(wanted: u8, mut times: u32) -> impl FnMut(u8, u8) -> u16 {
    move |attribute, _| {
        let is_busy = attribute == wanted && times > 0;
        times -= u32::from(is_busy);
        if is_busy { BUSY } else { 0 }
    }
}

#[test]
fn no_host_vanishes_behind_a_busy_port() {
    let (found, _) = survey(busy_for(PORT_INFO, 3));
    assert_eq!((found.fabric.hosts().len(), found.gaps.len()), (3, 0));
    // Neither lasting business nor an unknown refusal means that the port is empty.
    for status in [BUSY, 0x04] {
        let (found, _) = survey(
            move |attribute, port| if (attribute, port) == (PORT_INFO, 3) { status } else { 0 },
        );
        assert_eq!((found.fabric.hosts().len(), found.gaps.len()), (2, 1));
    }
}

#[test]
fn a_busy_agent_does_not_stay_on_narrow_counters() {
    let (found, mads) = survey(busy_for(CLASS_PORT_INFO, 6));
    let topology = Topology::new(found.fabric.clone(), found.lids.clone());
    let mut poller = Poller::new(mads, found, NameMap::default(), Clock::system());
    let mut frame = Frame::new(&topology);
    for _ in 0..3 {
        poller.read(&topology, &mut frame).unwrap();
    }
    for port in topology.cabled() {
        assert_eq!(frame.ports[port.index()].get(Counter::XMIT_DATA).unwrap().value, 1 << 32);
    }
}

#[test]
fn a_port_without_sl_to_vl_tables_has_one_lane() {
    let (found, mut mads) = survey(|_, _| 0);
    let lanes = found.lanes(&mut mads, true).unwrap();
    let vl_of = |host| lanes.map(0, found.fabric.endpoint(host).port).get(Sl(1));
    assert_eq!(found.fabric.hosts().map(vl_of).collect::<Vec<_>>(), [Vl(1), Vl(0), Vl(1)]);
}
