//! Literal packets, laid out by the tables of the InfiniBand specification, and a node that follows
//! a script.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hopweave_mad::{
    Abilities, Access, Attribute, Envelope, Errand, Failure, MAD, Mads, NodeInfo, PortInfo, Reply,
    SwitchInfo, Target, Transport, counters_of, multicast_masks, path_between, sl_of_path,
    sl2vl_of,
};
use hopweave_model::{Counter, Guid, Lid, LinkType, NodeKind, Sl, Vl};

/// Bytes from hexadecimal, filled up with zeros.
fn bytes(hex: &str) -> [u8; MAD] {
    let digits: Vec<_> = hex.chars().filter_map(|digit| digit.to_digit(16)).collect();
    std::array::from_fn(|at| {
        digits.get(2 * at..2 * at + 2).map_or(0, |pair| (pair[0] << 4 | pair[1]) as u8)
    })
}

/// An active port with LID 0x2a and LMC 1 whose master is LID 1 on SL 3, with 4 VLs in operation.
fn port_info(
    mask: &str,
    width: &str,
    speed: &str,
    extended2: &str,
    mask2: &str,
    extended: &str,
) -> PortInfo {
    PortInfo::new(&bytes(&format!(
        "0000000000000000 fe80000000000000 002a 0001 {mask} 0000 0000 01 13 13 {width} 14 52 01 \
         {speed} 53 40 00 08 08 05 e0 30 0000 0000 0000 20 12 10 88 0000 {extended2} 000000 \
         {mask2} {extended} 00"
    )))
}

#[test]
fn port_info_gives_every_speed_up_to_xdr() {
    for (mask, width, speed, extended2, mask2, extended, link) in [
        ("00000048", "02", "47", "00", "0000", "00", "4xQDR"),
        // Extended speeds count only where the mask announces them.
        ("00000048", "01", "27", "00", "0000", "23", "1xDDR"),
        ("00004048", "02", "47", "00", "0000", "23", "4xEDR"),
        ("0000c048", "10", "11", "00", "0030", "47", "2xHDR"),
        ("a751e848", "02", "11", "00", "0430", "8e", "4xNDR"),
        ("a751e848", "01", "11", "29", "0c30", "0e", "1xXDR"),
        ("a751e848", "02", "11", "09", "0c30", "8e", "4xNDR"),
        ("a751e848", "02", "11", "29", "0430", "8e", "4xNDR"),
    ] {
        let port = port_info(mask, width, speed, extended2, mask2, extended);
        assert_eq!(port.link(&port), LinkType::parse(link), "{link}");
        let lid = port.lid.unwrap();
        assert_eq!(
            (lid.base.get(), lid.lmc, port.master, port.master_sl, port.vls),
            (0x2a, 1, 1, 3, 4)
        );
        assert!(port.is_up && port.is_active && port.has_sl2vl);
    }
    assert!(!port_info("00004008", "02", "47", "00", "0000", "23").has_sl2vl);
    // A switch's ports have no masks of their own.
    let zero = port_info("a751e848", "02", "11", "00", "0430", "8e");
    assert_eq!(
        port_info("00000000", "02", "11", "00", "0000", "8e").link(&zero),
        LinkType::parse("4xNDR")
    );
}

#[test]
fn the_other_attributes_are_read_from_their_places() {
    let node = NodeInfo::new(&bytes(
        "01 01 02 41 02aa000000000999 02aa000000001000 02aa000000001001 0008 d2f2 000000a0 11 \
         0002c9",
    ));
    assert_eq!(
        (node.kind, node.ports, node.entry, node.is_mellanox),
        (NodeKind::Switch, 65, 17, true)
    );
    assert_eq!(
        (node.guid, node.port_guid),
        (Guid(0x02aa_0000_0000_1000), Guid(0x02aa_0000_0000_1001))
    );
    for (top, multicast_lids) in [("0000", 0x3fff), ("bfff", 0), ("c021", 0x22)] {
        let switch = SwitchInfo::new(&bytes(&format!(
            "c000 0000 4000 0140 00 ff ff 90 0000 0020 38 00 {top}"
        )));
        assert_eq!(switch, SwitchInfo { linear_top: 0x140, multicast_lids });
    }
    let map = sl2vl_of(&bytes("01 2f 00 00 00 00 00 07"));
    assert_eq!([1, 2, 3, 15].map(|sl| map.get(Sl(sl))), [Vl(1), Vl(2), Vl::DROP, Vl(7)]);
    assert_eq!(
        multicast_masks(&bytes("8006 0000 0100")).take(3).collect::<Vec<_>>(),
        [0x8006, 0, 0x100]
    );
    let record = bytes(&format!("{} 0009 002a 00000000 00 80 ffff 0005 85 83", "00".repeat(40)));
    assert_eq!(sl_of_path(&record), Sl(5));

    let mut sent = None;
    let extended = bytes("00 03 0000 00000000 0000123456789abc");
    counters_of(
        Attribute::PortCountersExtended,
        Abilities::new(&bytes("01 01 0200")),
        &extended,
        |counter, reading| {
            sent = sent.or((counter == Counter::XMIT_DATA).then_some(reading.value));
        },
    );
    assert_eq!(sent, Some(0x1234_5678_9abc));
}

/// What the node does with the next query.
#[derive(Clone, Copy)]
enum Deed {
    /// Answers with this status, and this first byte of data.
    Answer(u16, u8),
    /// Answers only once the next query has come.
    Late(u8),
    /// The kernel hands the query back.
    TimeOut,
    /// Not even that.
    Vanish,
}

type Queries = Arc<Mutex<Vec<([u8; MAD], Envelope)>>>;

#[derive(Default)]
struct Script {
    deeds: VecDeque<Deed>,
    queries: Queries,
    held: Option<[u8; MAD]>,
    replies: VecDeque<(bool, [u8; MAD])>,
    last: Vec<u8>,
}

impl Transport for Script {
    fn send(&mut self, mad: &[u8; MAD], envelope: Envelope) -> bool {
        self.queries.lock().unwrap().push((*mad, envelope));
        self.replies.extend(self.held.take().map(|late| (true, late)));
        let answer = |status: u16, first: u8| {
            let mut answer = *mad;
            answer[3] = 0x81;
            // A directed route's answer has the top bit set.
            answer[4..6].copy_from_slice(&(status | 0x8000).to_be_bytes());
            answer[64] = first;
            answer
        };
        // The last deed is done for ever.
        let deed =
            if self.deeds.len() > 1 { self.deeds.pop_front().unwrap() } else { self.deeds[0] };
        match deed {
            Deed::Answer(status, first) => self.replies.push_back((true, answer(status, first))),
            Deed::Late(first) => self.held = Some(answer(0, first)),
            Deed::TimeOut => self.replies.push_back((false, *mad)),
            Deed::Vanish => {}
        }
        true
    }

    fn receive(&mut self, timeout_ms: u32) -> Option<Reply<'_>> {
        let Some((is_answer, mad)) = self.replies.pop_front() else {
            std::thread::sleep(Duration::from_millis(timeout_ms.into()));
            return None;
        };
        self.last = mad.into();
        Some(if is_answer { Reply::Answer(&self.last) } else { Reply::TimedOut(&self.last) })
    }
}

type Heard = Vec<(usize, usize, Result<u8, Failure>)>;

fn run(errands: &[Errand], deeds: &[Deed], timeout_ms: u64) -> (Heard, Queries) {
    let script = Script { deeds: deeds.iter().copied().collect(), ..Script::default() };
    let queries = script.queries.clone();
    let timeout = Duration::from_millis(timeout_ms);
    let access = Access {
        m_key: 0x1122_3344_5566_7788,
        timeout,
        retries: 0,
        outstanding: 1,
        ..Access::default()
    };
    let mut heard = Vec::new();
    Mads::over(script, &access).run(errands, |errand, query, answer| {
        heard.push((errand, query, answer.map(|data| data[0])))
    });
    (heard, queries)
}

fn two_ports() -> Errand {
    Errand {
        target: Target::Route(vec![1, 19]),
        queries: vec![(Attribute::PortInfo, 7), (Attribute::PortInfo, 8)],
    }
}

#[test]
fn queries_leave_as_the_specification_lays_them_out() {
    let zeros = |count| "00".repeat(count);
    let path = path_between(Lid::new(0x2a).unwrap(), Lid::new(9).unwrap());
    for (errand, lid, sl, packet) in [
        (
            two_ports(),
            0xffff,
            0,
            format!(
                "01 81 01 01 0000 00 02 0000000000000001 0015 0000 00000007 1122334455667788 ffff \
                 ffff {} 00 01 13",
                zeros(92)
            ),
        ),
        (
            Errand { target: Target::Lid(9), queries: vec![(Attribute::PortCountersExtended, 33)] },
            9,
            0,
            format!(
                "01 04 01 01 0000 0000 0000000000000001 001d 0000 00000000 {} 00 21",
                zeros(40)
            ),
        ),
        (
            Errand {
                target: Target::Administrator { lid: 1, sl: 3 },
                queries: vec![(Attribute::PathRecord, path)],
            },
            1,
            3,
            format!(
                "01 03 02 01 0000 0000 0000000000000001 0035 0000 00000000 {} 0000000000000030 {} \
                 0009 002a",
                zeros(24),
                zeros(40)
            ),
        ),
    ] {
        let (_, queries) = run(&[errand], &[Deed::Answer(0, 0)], 1000);
        let expected = (bytes(&packet), Envelope { lid, sl, timeout_ms: 1000, retries: 0 });
        assert_eq!(queries.lock().unwrap()[0], expected);
    }
}

#[test]
fn a_busy_node_is_asked_again_until_its_time_is_up() {
    let busy = Deed::Answer(1, 0);
    let (heard, queries) =
        run(&[two_ports()], &[busy, busy, Deed::Answer(0, 7), busy, Deed::Answer(0, 8)], 60_000);
    assert_eq!(heard, [(0, 0, Ok(7)), (0, 1, Ok(8))]);
    assert_eq!(
        queries.lock().unwrap().iter().map(|(mad, _)| mad[23]).collect::<Vec<_>>(),
        [7, 7, 7, 8, 8]
    );
    let (heard, queries) = run(&[two_ports()], &[busy], 1);
    assert_eq!(heard, [(0, 0, Err(Failure::Busy))]);
    assert!(queries.lock().unwrap().len() < 20);
}

#[test]
fn a_refusal_is_final_and_silence_ends_only_its_own_errand() {
    let (heard, _) = run(&[two_ports()], &[Deed::Answer(0x1c, 0), Deed::Answer(0, 8)], 1000);
    assert_eq!(heard, [(0, 0, Err(Failure::Refused(0x1c))), (0, 1, Ok(8))]);
    assert!(Failure::Refused(0x1c).is_unsupported() && !Failure::Refused(0x04).is_unsupported());
    for silence in [Deed::TimeOut, Deed::Vanish, Deed::Late(99)] {
        let (heard, _) =
            run(&[two_ports(), two_ports()], &[silence, Deed::Answer(0, 7), Deed::Answer(0, 8)], 1);
        assert_eq!(heard, [(0, 0, Err(Failure::Silent)), (1, 0, Ok(7)), (1, 1, Ok(8))]);
    }
}
