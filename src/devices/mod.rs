//! Device isolation: rules, the administrator's policy, and the plan for one container.

mod pattern;
mod plan;
mod policy;
mod rule;

pub use pattern::{Machine, Major, Pattern, ThisMachine};
pub use plan::{AdminPolicy, CardKind, NVIDIA_MAJOR, Request, plan};
pub use policy::{Policy, Verdict};
pub use rule::{Access, Kind, Rule, Target, parse_minor, parse_numbers};
