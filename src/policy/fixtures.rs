//! A made-up node for unit tests.

use crate::config::Config;
use crate::model::devices::{Kind, Machine, Target};
use crate::model::error::Result;
use std::path::Path;

pub const CONTAINER: &str = "container_1_0001_01_000002";

pub fn config(text: &str) -> Config {
    let (config, problems) = Config::parse(text.as_bytes());
    assert_eq!(problems, []);
    config
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T>, rule: &str) {
    let message = result.err().map(|error| error.to_string());
    assert!(message.as_ref().is_some_and(|message| message.contains(rule)), "expected {rule:?}: {message:?}");
}

/// Has no driver, and every path on it is the render node 226:129.
pub struct FakeMachine;

impl Machine for FakeMachine {
    fn drivers(&self) -> Result<&[(Kind, u32, String)]> {
        Ok(&[])
    }

    fn node(&self, _: &Path) -> Result<Target> {
        Ok(Target::device(Kind::Char, 226, 129))
    }
}
