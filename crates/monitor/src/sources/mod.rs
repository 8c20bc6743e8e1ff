//! Sources of counters.

mod agent;
mod feed;
mod poller;
mod prometheus;
mod senders;

pub use self::agent::Agent;
pub use self::feed::Feed;
pub use self::poller::Poller;
pub use self::prometheus::{Prometheus, PrometheusAccess};
