//! The executor under failure, attack and load. `CE_LONG=1` makes these exhaustive.

mod injected;
mod oversized;
mod races;
mod soak;
