//! Any Docker `.cmd` file, through each entry point.

#![no_main]

use container_executor::policy::command_file::CommandFile;
use container_executor::policy::docker::commands;
use container_executor::policy::docker::run::{Argument, Launch, Plan};
use container_executor_fuzz::{CONFIG, CONTAINER, JOB, accepted, alice, assert_safe_mount};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let Some(file) = accepted(CommandFile::parse(text)) else { return };
    let config = CONFIG.docker.as_ref().unwrap();
    if let Some(commands::Plan::Client(words)) = accepted(commands::plan(&file, config)) {
        assert!(["stop", "kill", "pull", "images", "inspect", "volume"].contains(&&*words[0]));
        let known =
            ["-t", "--signal=", "--format=", "--filter=dangling=false", "--type=container", "--driver=local"];
        assert!(
            words
                .iter()
                .all(|word| !word.starts_with('-') || known.iter().any(|option| word.starts_with(option)))
        );
    }
    let launch = Launch { job: &JOB, user_name: "alice", user: &alice(), config };
    if let Some(plan) = accepted(launch.plan(&file)) {
        assert_eq!(plan.id.to_string(), CONTAINER);
        if !plan.is_restart {
            check_run(&plan, &file);
        }
    }
});

fn check_run(plan: &Plan, file: &CommandFile) {
    let command = file.list("launch-command").unwrap();
    let (options, [Argument::Text(image), ..]) =
        plan.arguments.split_at(plan.arguments.len() - command.len() - 1)
    else {
        panic!("no image");
    };
    assert!(!image.starts_with('-'));
    let has = |start: &str| {
        options.iter().any(|word| matches!(word, Argument::Text(text) if text.starts_with(start)))
    };
    assert!(has("--cap-drop=ALL"));
    assert_eq!(has("--privileged"), plan.privileged_for.is_some());
    assert!(has("--user=1001:1001") || has("--privileged") || file.flag("service-mode").unwrap());
    if !image.starts_with("trusted/") {
        assert!(!["--privileged", "--cap-add", "--pid=", "--runtime", "-v"].into_iter().any(has));
        assert!(!options.iter().any(|word| matches!(word, Argument::Bind { .. } | Argument::Device { .. })));
    }
    plan.binds().for_each(|bind| assert_safe_mount(bind, &JOB));
}
