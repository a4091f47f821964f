//! Any text in the kernel's tables of accelerators.

#![no_main]

use container_executor::model::devices::{Access, CardKind, Kind, Target};
use container_executor::model::request::Exclusion;
use container_executor::policy::devices::plan;
use container_executor_fuzz::{FakeMachine, accepted};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let machine = FakeMachine(Some(text.to_owned()));
    for major in [195, 226, 237] {
        let settings = format!("[gpu]\nmodule.enabled=true\ngpu.major-device-number={major}");
        let (config, _) = container_executor::config::Config::parse(settings.as_bytes());
        let request = Exclusion::Cards { kind: CardKind::Gpu, excluded: vec![0, 12, 128] };
        // Whatever a table says, it can only add to what the request excludes.
        if let Some(policy) = accepted(plan(&request, &config, &machine)) {
            assert_eq!(policy.refused(Target::device(Kind::Char, major, 12)), Access::ALL);
        }
    }
});
