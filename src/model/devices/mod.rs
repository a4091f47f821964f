//! Devices, the rules that name them, and the normal form of what a container is refused.

mod cards;
mod machine;
pub mod nvidia;
mod pattern;
mod policy;
mod rule;

pub use cards::{Card, CardSet, FAMILIES};
pub use machine::{Machine, NVIDIA_CAPS, NVIDIA_UVM};
pub use pattern::{Major, Pattern};
pub use policy::{Line, Policy, Verdict};
pub use rule::{Access, Kind, Rule, Target, parse_minor, parse_numbers};

pub const NVIDIA_MAJOR: u32 = 195;

/// The accelerators that have a module of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CardKind {
    Gpu,
    Fpga,
}

impl CardKind {
    pub const ALL: [Self; 2] = [Self::Gpu, Self::Fpga];

    /// The module's section in the config.
    pub fn section(self) -> &'static str {
        match self {
            Self::Gpu => "gpu",
            Self::Fpga => "fpga",
        }
    }
}
