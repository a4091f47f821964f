//! Resource limits as an agent asks for them, and the account of what a container had.

mod apply;
mod request;
pub(crate) mod summary;

pub(crate) use apply::apply;
pub use request::{
    Headroom, Limit, Request, Throttle, parse_cpus, parse_id_list, parse_memory, parse_pids, parse_size,
};

/// `256 MiB`, `1.5 GiB`.
pub fn size_text(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let amount = format!("{:.1}", bytes as f64 / (1u64 << (10 * power)) as f64);
    format!("{} {}", amount.trim_end_matches(".0"), ["B", "KiB", "MiB", "GiB", "TiB"][power as usize])
}
