//! What Docker and runc share.

pub mod pins;
pub mod run_root;
pub mod sources;
