//! A setuid helper that isolates, launches and cleans up after YARN containers.
//!
//! The modules are layers, listed from the bottom up, and each uses only those before it.
//! `ARCHITECTURE.md` is the guide to them.

#[macro_use]
pub mod model;

pub mod config;

pub mod policy;

pub mod cli;

pub mod os;

pub mod cgroup;

pub mod launch;

pub mod commands;

// Beside the layers: the setuid program does not use it.
pub mod sandbox;
