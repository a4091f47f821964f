//! Any runc command file.

#![no_main]

use container_executor::policy::runc::{request, spec};
use container_executor_fuzz::{accepted, alice, assert_plain_path, assert_safe_mount};

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let Some(plan) = accepted(request::plan(json)) else { return };
    assert_plain_path(&plan.job.work_dir);
    assert!(plan.job.work_dir.ends_with(&plan.id));
    plan.binds.iter().for_each(|bind| assert_safe_mount(bind, &plan.job));

    let pins = vec![("/pin".into(), vec![]); plan.binds.len()];
    let around = spec::Surroundings {
        user: &alice(),
        node_name: "node",
        rootfs: "/rootfs".as_ref(),
        pins: &pins,
        cgroup: None,
    };
    let spec = spec::spec(&plan, &around);
    assert_eq!(spec["process"]["user"]["uid"], 1001);
    assert_eq!(spec["process"]["noNewPrivileges"], true);
    assert_eq!(spec["linux"]["resources"]["devices"].to_string(), r#"[{"access":"rwm","allow":false}]"#);
    assert!(spec["hooks"].is_null() && spec["linux"]["seccomp"]["listenerPath"].is_null());
    let binds = spec["mounts"].as_array().unwrap().iter().filter(|mount| mount["type"] == "bind");
    assert!(binds.into_iter().all(|mount| mount["source"] == "/pin"));
});
