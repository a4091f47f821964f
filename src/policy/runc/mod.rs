//! From the NodeManager's JSON request to the OCI config that runc or crun is given.

pub mod request;
pub mod spec;
#[cfg(test)]
mod tests;
