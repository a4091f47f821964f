//! Access to the operating system: files, identities, processes and output.

pub mod agent_files;
pub mod files;
pub mod identity;
pub mod installation;
pub mod machine;
pub mod namespaces;
pub mod processes;
pub mod report;
pub mod session;
pub mod subprocess;
#[allow(unsafe_code)]
pub mod sys;
pub mod syslog;
pub mod terminal;
pub mod traffic;
pub mod user;
