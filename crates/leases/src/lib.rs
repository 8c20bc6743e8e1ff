//! Gives live jobs and flows their SLs. Processes share one log of leases, and each keeps its own
//! picture of who uses which lane, so a decision reads only what is new.
//!
//! This crate is internal to hopweave and has no stable interface.

mod book;
mod log;
mod owner;
mod paths_file;
mod slurm;

pub use book::{Lanes, Lease};
pub use owner::Owner;
pub use paths_file::{PATHS_FILE, write_paths};
pub use slurm::squeue;

/// The variables from which UCX, NCCL, Open MPI up to 4, and MVAPICH2 take their SL.
pub const VARIABLES: [(&str, &str); 4] = [
    ("UCX", "UCX_IB_SL"),
    ("NCCL", "NCCL_IB_SL"),
    ("Open MPI openib", "OMPI_MCA_btl_openib_ib_service_level"),
    ("MVAPICH2", "MV2_DEFAULT_SERVICE_LEVEL"),
];
