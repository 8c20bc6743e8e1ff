//! The monitor's pages, and the same for a terminal.
//!
//! A page is whole as the server sends it. Its script fetches it again and patches what differs.

mod atlas;
mod job;
mod overview;
mod place;
mod text;
mod visit;

pub(crate) use self::atlas::Atlas;
pub(crate) use self::job::job_page;
pub(crate) use self::overview::overview_page;
pub(crate) use self::place::{Place, place_page};
pub use self::text::{finding_text, live_text, loads_text, percent};
pub(crate) use self::visit::{Visit, notice_page};
