//! The monitor on fabrics whose counters and clock the tests set.

mod busy;
mod faults;
mod past;
mod stage;
mod units;
