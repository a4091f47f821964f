//! Docker's client runs as root, so it is given only the arguments and files that are written here.

pub mod client_files;
pub mod commands;
pub mod run;
#[cfg(test)]
mod tests;
