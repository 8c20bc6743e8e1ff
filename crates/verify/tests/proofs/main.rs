//! The proofs against a slow, obvious twin.

mod adaptive;
mod change;
mod check;
mod groups;
mod twin;
