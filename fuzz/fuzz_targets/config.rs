//! Any config file.

#![no_main]

use container_executor::config::Config;
use container_executor::model::devices::{Access, Target};
use container_executor::policy::devices::AdminPolicy;
use container_executor_fuzz::MACHINE;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let (config, problems) = Config::parse(text);
    let lines: Vec<_> = text.split(|&byte| byte == b'\n').collect();
    if !problems.is_empty() {
        assert!(
            problems.iter().flat_map(|problem| &problem.lines).all(|line| (1..=lines.len()).contains(line))
        );
        return;
    }
    assert!(!config.users.banned.is_empty());
    assert!(config.users.banned.iter().all(|name| !name.contains([' ', '"', ','])));

    if let Some((devices, admin)) = config.devices.as_ref().zip(AdminPolicy::resolve(&config, &MACHINE).ok())
    {
        let policy = admin.merged();
        for target in devices.denied.iter().flat_map(|pattern| pattern.resolve(&MACHINE).unwrap()) {
            for minor in target.minor.map_or(vec![0, 1, 254, 255], |minor| vec![minor]) {
                assert_eq!(policy.refused(Target { minor: Some(minor), ..target }), Access::ALL);
            }
        }
    }

    // Saved by another editor, it means the same.
    let (resaved, problems) = Config::parse(&[&b"\xef\xbb\xbf"[..], &lines.join(&b" \r\n\t"[..])].concat());
    assert_eq!((resaved.effective, problems), (config.effective, vec![]));
});
