//! Every key of a scenario. Each is also a flag of `sim`.

/// What a key belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    /// The fabric and its routing.
    Routing,
    /// Links and switches.
    Hardware,
    /// How hosts pace their packets, choose their paths and keep their order.
    Senders,
    /// One job. At the top of a scenario it holds for every job that does not set it.
    Job,
    /// The run.
    Run,
    /// What the command line has among its common options, or as its argument.
    Common,
}

/// One key.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    /// As in a file, and after `--`.
    pub name: &'static str,
    /// The kind of its value. `FILE`, `DIR`, `FABRIC` and `TRAFFIC` may be paths.
    pub value: &'static str,
    /// What it belongs to.
    pub section: Section,
    /// What it does.
    pub help: &'static str,
}

use Section::{Common, Hardware, Job, Routing, Run, Senders};

const fn key(section: Section, name: &'static str, value: &'static str, help: &'static str) -> Key {
    Key { name, value, section, help }
}

/// All keys.
#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    key(Common, "fabric", "FABRIC", "A file of cabling, or a generator"),
    key(Common, "seed", "N", "Seed of every random choice"),
    key(Common, "threads", "N", "Threads within one run"),
    key(Common, "node-name-map", "FILE", "Names in place of node descriptions"),
    key(Common, "opensm-conf", "FILE", "OpenSM's options, for SL-to-VL and arbitration tables"),
    key(Routing, "engine", "NAME", "The routing engine [default: weave, or what the adaptivity needs]"),
    key(Routing, "tables", "FILE", "Forwarding tables, in place of an engine"),
    key(Routing, "plan", "DIR", "A plan folder, in place of an engine"),
    key(Routing, "path-sls", "FILE", "The SL of each path, with --tables"),
    key(Routing, "sl2vl", "FILE", "SL-to-VL tables, or the VL of each SL such as 0,1,1 [default: the routing's own]"),
    key(Routing, "vls", "N", "The VLs that ports have [default: as many as are used; 8 with an SL policy]"),
    key(Routing, "lmc", "N", "Give each host 2^N LIDs, each with routes of its own [default: as captured; 2 with partial or full adaptivity]"),
    key(Routing, "sl-policy", "NAME", "single, round-robin, dbbm, bbq, vftree, flow2sl or least-conflict [default: single]"),
    key(Routing, "adaptive", "MODE", "none; or, on no stock switch: random, partial, full, valiant or ugal [default: none, or the plan's own]"),
    key(Routing, "ugal-bias", "SIZE", "UGAL stays minimal until that queue is this much longer than twice the detour's [default: two packets]"),
    key(Hardware, "switch", "MODEL", "voq, with virtual output queues, or fifo [default: voq]"),
    key(Hardware, "mtu", "SIZE", "The payload of a full packet [default: 4096B]"),
    key(Hardware, "header", "SIZE", "What each packet adds [default: 26B]"),
    key(Hardware, "buffer", "SIZE", "For each input and VL [default: 32KiB]"),
    key(Hardware, "rate", "RATE", "Of every link, such as 400Gb/s [default: each link's own]"),
    key(Hardware, "switch-delay", "TIME", "From a packet's first byte in to its first byte out [default: 100ns]"),
    key(Hardware, "link-delay", "TIME", "Of a cable [default: 25ns]"),
    key(Hardware, "host-delay", "TIME", "Of a host's cable [default: the link delay]"),
    key(Hardware, "global-delay", "TIME", "Of a cable between a dragonfly's groups [default: the link delay]"),
    key(Hardware, "cable-delay", "LIST", "Of named cables, such as spine1=1us,leaf2:19=500ns"),
    key(Hardware, "vlarb-high", "TABLE", "The high arbitration table, such as 0:64,1:128 [default: VLs take turns]"),
    key(Hardware, "vlarb-low", "TABLE", "The low arbitration table"),
    key(Hardware, "high-limit", "N", "What the high table may send in one go, in 4096B; 0 is one packet, 255 no limit [default: 0]"),
    key(Hardware, "inject", "MODE", "by-sl, or any-vl: hosts take any VL with room [default: by-sl; any-vl with fifo, unless SLs or arbitration are set]"),
    key(Hardware, "escape", "MODE", "Of full adaptivity: guarded, for no packet at its first switch; plain, for any at once; or off, which deadlocks [default: guarded]"),
    key(Hardware, "escape-buffer", "SIZE", "The part of each buffer that only the escape path may fill [default: half]"),
    key(Hardware, "escape-after", "TIME", "The wait for a shortest way, before an escape that is longer [default: what a buffer takes to drain; 0 with plain]"),
    key(Senders, "paths", "MODE", "fixed, or over the LIDs of --lmc: round-robin, random, drb or pr-drb [default: fixed]"),
    key(Senders, "path-change", "WHEN", "packet, or message: only between messages, once all has arrived, which keeps order [default: packet]"),
    key(Senders, "ack-every", "N", "DRB measures one packet in this many [default: 12]"),
    key(Senders, "drb-trigger", "SIGN", "What opens a path: latency, or fecn [default: latency]"),
    key(Senders, "drb-upper", "TIMES", "A path opens above this many times the idle latency [default: 1.25]"),
    key(Senders, "drb-lower", "TIMES", "One closes below this many [default: 0.6]"),
    key(Senders, "drb-hold", "TIMES", "After this many idle latencies there, or of silence [default: 50]"),
    key(Senders, "order", "SCHEME", "none; hybrid: marked messages do not adapt; go-back-n; or buffer [default: none]"),
    key(Senders, "ordered", "PART", "The part of all messages that is marked to stay in order [default: 0.25 with hybrid, and otherwise 0]"),
    key(Senders, "reorder-slots", "N", "The packets that a host holds back for each flow; 0 discards all that are early [default: no limit]"),
    key(Senders, "reorder-pool", "N", "The packets that it holds back for all flows together [default: no limit]"),
    key(Senders, "resend", "SIGN", "What has a discarded packet sent again: nack or timeout [default: nack]"),
    key(Senders, "resend-timeout", "TIME", "It doubles with each try [default: 32 times what a buffer takes to drain, and 32 hops]"),
    key(Senders, "reinject", "N", "Resent packets on their way at a time, with new ones held back; or unlimited [default: unlimited]"),
    key(Senders, "window", "N", "Packets of a flow on their way at a time; or variable: as many as its receiver has room for [default: no limit]"),
    key(Senders, "congestion-control", "MODE", "on or off [default: as in --opensm-conf, or off]"),
    key(Senders, "cc-threshold", "N", "0 never marks, 1 marks late and 15 early [default: 8]"),
    key(Senders, "cc-marking-rate", "N", "The mean number of packets between two marks [default: 1]"),
    key(Senders, "cc-packet-size", "N", "No packet of fewer credits is marked [default: 2]"),
    key(Senders, "cc-victim-mask", "MASK", "The ports that mark even as victims: none, hosts, or hexadecimal [default: none]"),
    key(Senders, "cc-port-control", "MODE", "One index for each qp, or for each sl of a port [default: qp]"),
    key(Senders, "cc-ccti-timer", "N", "The index falls by one in each period of this many 1.024us [default: 150 packet times]"),
    key(Senders, "cc-ccti-increase", "N", "Each BECN raises it by this much [default: 1]"),
    key(Senders, "cc-ccti-min", "N", "It stays at this or above [default: 0]"),
    key(Senders, "cc-cct", "TABLE", "SHIFT:MULTIPLIER for each index, or quadratic:N, which ends at a pause of N packets [default: quadratic:10]"),
    key(Job, "traffic", "TRAFFIC", "A pattern, an application, flows such as a>b,c>d, a CSV file of flows or a GOAL trace [default: uniform]"),
    key(Job, "load", "LOAD", "What each sender offers, as a fraction of its link's rate [default: 1]"),
    key(Job, "message", "SIZE", "The payload of a message, or the vector of an all-reduce [default: one packet; 1MiB in an application]"),
    key(Job, "arrivals", "MODE", "random or even [default: random; even at load 1, and for CSV flows]"),
    key(Job, "burst", "TIME", "Send at line rate in bursts of this mean length"),
    key(Job, "iterations", "N", "Of an application [default: 1]"),
    key(Job, "compute", "TIME", "What an application computes before each iteration [default: 0]"),
    key(Job, "ranks-per-host", "N", "Of a trace [default: 1]"),
    key(Job, "hosts", "HOSTS", "Names such as node[01-16], the next N free hosts, or random:N [default: all]"),
    key(Job, "start", "TIME", "When the job starts [default: 0]"),
    key(Job, "stop", "TIME", "When it stops offering its load [default: never]"),
    key(Job, "sl", "N", "The SL of all its packets [default: the routing's own]"),
    key(Run, "warmup", "TIME", "Not measured [default: by the size of the fabric; 0 with an application]"),
    key(Run, "duration", "TIME", "Measured after the warm-up [default: by the size of the fabric, or until the applications finish]"),
    key(Run, "links", "N", "How many of the hottest links to list, or all [default: 5]"),
    key(Run, "follow", "HOST", "Follow the first packet that this host sends after the warm-up"),
];

impl Key {
    /// OpenSM's longer name for it, with dashes, where it has one.
    pub fn alias(&self) -> Option<String> {
        let rest = self.name.strip_prefix("cc-").filter(|&rest| rest != "cct")?;
        let side = if rest.starts_with("ccti") || rest == "port-control" { "ca" } else { "sw" };
        Some(format!("cc-{side}-cong-setting-{rest}"))
    }

    pub(crate) fn may_be_path(&self) -> bool {
        ["FILE", "DIR", "FABRIC", "TRAFFIC"].contains(&self.value)
    }
}
