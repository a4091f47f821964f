//! The example in `examples/agent.sh`, run as an agent would run it.

mod guest {
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    use crate::harness::*;

    #[test]
    #[ignore = "needs a guest"]
    fn runs_a_limited_job_and_cleans_up() {
        let node = Node::in_guest("v");
        node.configure("[resources]\nmodule.enabled=true\n[gpu]\nmodule.enabled=true");
        let dir = format!("{HOME}/agent");
        std::fs::create_dir(&dir).unwrap();
        std::os::unix::fs::chown(&dir, Some(NM_UID), None).unwrap();
        let gpu = format!("{HOME}/dev/gpu1");
        assert!(Command::new("mknod").args(["-m", "666", &gpu, "c", "195", "1"]).status().unwrap().success());

        let run_agent = |user: &str, job: &str| {
            let mut agent = Command::new("/bin/sh");
            agent.args([
                "-c",
                include_str!("../../examples/agent.sh"),
                "agent.sh",
                EXECUTOR,
                &dir,
                user,
                job,
            ]);
            let outcome = run(agent.uid(NM_UID).gid(NM_GID).current_dir("/").env("LC_ALL", "C"));
            for controller in ["devices", "memory", "pids"] {
                let entries = std::fs::read_dir(node.hierarchy(controller)).unwrap();
                assert_eq!(entries.flatten().filter(|entry| entry.path().is_dir()).count(), 0, "{outcome}");
            }
            for emptied in ["local/usercache/alice/appcache", "private"] {
                assert!(entries(format!("{dir}/{emptied}")).is_empty(), "{outcome}");
            }
            outcome
        };
        let job = format!("id -un; cat {gpu} 2>&1; exit 3");
        let said = run_agent("alice", &job).exits(3).stdout;
        assert!(said.contains("\nalice\n") && said.contains("Operation not permitted"), "{said}");
        run_agent("alice", "sleep 300 &").succeeds();
        run_agent("no-such-user", "true").exits(255).says("not found");
    }
}
