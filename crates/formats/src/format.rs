//! The formats that are told from their content, and their names.

use std::fmt;

/// A format that is told from its content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "`Display` describes each")]
pub enum Format {
    Ibnetdiscover,
    Ports,
    Iblinkinfo,
    SubnetLst,
    DbCsv,
    NetDump,
    Tables,
    Multicast,
    Sl2Vl,
    PathSls,
    Perfquery,
    Ibqueryerrors,
    NetDumpExt,
    Pm,
    Goal,
    CablingPlan,
    Slurm,
    OpensmConf,
    OpensmLog,
    Partitions,
    QosPolicy,
    NameMap,
}

impl Format {
    /// The formats that hold cabling.
    pub const TOPOLOGIES: &[Self] = &[
        Self::Ibnetdiscover,
        Self::Ports,
        Self::Iblinkinfo,
        Self::SubnetLst,
        Self::DbCsv,
        Self::NetDump,
    ];

    /// The formats that hold counters and no cabling.
    pub const COUNTERS: &[Self] =
        &[Self::Perfquery, Self::Ibqueryerrors, Self::NetDumpExt, Self::Pm];
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ibnetdiscover => "ibnetdiscover output",
            Self::Ports => "ibnetdiscover -p output",
            Self::Iblinkinfo => "iblinkinfo output",
            Self::SubnetLst => "a subnet list",
            Self::DbCsv => "ibdiagnet's db_csv",
            Self::NetDump => "ibdiagnet's net_dump",
            Self::Tables => "forwarding tables",
            Self::Multicast => "multicast tables",
            Self::Sl2Vl => "SL-to-VL tables",
            Self::PathSls => "path SLs",
            Self::Perfquery => "perfquery output",
            Self::Ibqueryerrors => "ibqueryerrors output",
            Self::NetDumpExt => "ibdiagnet's net_dump_ext",
            Self::Pm => "ibdiagnet's pm",
            Self::Goal => "a GOAL trace",
            Self::CablingPlan => "a cabling plan",
            Self::Slurm => "Slurm's topology.conf",
            Self::OpensmConf => "OpenSM's options",
            Self::OpensmLog => "OpenSM's log",
            Self::Partitions => "OpenSM's partitions",
            Self::QosPolicy => "OpenSM's QoS policy",
            Self::NameMap => "a list of GUIDs or node names",
        })
    }
}
