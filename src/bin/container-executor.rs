//! The setuid program. Everything is in the library, starting at `commands::main`.

// Rust's own start-up reads /proc/self/maps and installs signal handlers; we need neither.
#![no_main]

container_executor::entry_point!(container_executor::commands::main);
