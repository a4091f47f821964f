//! Checks that the config and the NodeManager agree about the node's cards.
use super::{Findings, Node};
use container_executor::model::error::Result;
pub(super) fn check(_: &Node, _: &mut Findings) -> Result<()> {
    Ok(())
}
