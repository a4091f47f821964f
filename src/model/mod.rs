//! The values that every other layer works with. Nothing here touches the machine.

#[macro_use]
pub mod error;

pub mod devices;
pub mod job;
pub mod limits;
pub mod names;
pub mod request;
pub mod text;
pub mod usage;
pub mod usage_record;
