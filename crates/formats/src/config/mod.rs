//! OpenSM's options, log and policy files, and lists of GUIDs.

pub(crate) mod congestion;
pub(crate) mod engines;
pub(crate) mod environment;
pub(crate) mod names;
pub(crate) mod opensm_conf;
mod opensm_keys;
pub(crate) mod opensm_log;
pub(crate) mod partitions;
pub(crate) mod qos_options;
pub(crate) mod qos_policy;
pub(crate) mod qos_syntax;
