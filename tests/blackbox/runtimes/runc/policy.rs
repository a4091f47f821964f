//! What `--run-runc-container` gives the runtime, and what it refuses.

use super::*;

#[test]
fn bad_requests_are_refused_before_anything_is_made() {
    let (runc, job) = (Runc::with_stand_in(), Job::new("alice", 1));
    let (id, other) = (&job.id, Job::new("alice", 2));
    let options = "OCI/mounts/0/options";
    for (path, value, code, rule) in [
        ("runAsUser", Value::Null, 76, "runAsUser"),
        ("pidFile", Value::Null, 76, "pidFile"),
        ("localDirs", json!("/run"), 76, "malformed"),
        ("reapLayerKeepCount", json!(-1), 76, "malformed"),
        ("runAsUser", json!("root"), 255, "root"),
        ("username", json!("../bob"), 77, "username"),
        ("containerId", json!("../layers"), 77, "container"),
        ("applicationId", json!("application_1700000000000_0002"), 77, "does not belong"),
        ("logDirs", json!([]), 77, "logDirs"),
        ("https", json!(1), 77, "keystorePath"),
        ("layers", json!([]), 77, "layers"),
        ("layers/0/mediaType", json!("application/x-tar"), 77, "mediaType"),
        ("layers/0/path", json!("/run/missing"), 77, "/run/missing"),
        ("layers/0/path", json!("/run/devices/gpu0"), 77, "/run/devices/gpu0"),
        ("OCI/process/cwd", Value::Null, 77, "cwd"),
        ("OCI/process/cwd", json!(other.work_dir()), 77, "cwd"),
        ("OCI/process/args", json!([]), 77, "args"),
        ("OCI/hostname", json!("a b"), 77, "hostname"),
        ("OCI/mounts/0/type", Value::Null, 77, "type"),
        ("OCI/mounts/0/type", json!("proc"), 77, "type"),
        ("OCI/mounts/0/uidMappings", json!([]), 77, "uidMappings"),
        (options, json!(["rbind", "rprivate"]), 77, "options"),
        (options, json!(["rbind", "rprivate", "rw", "ro"]), 77, "options"),
        (options, json!(["rbind", "rprivate", "rw", "suid"]), 77, "options"),
        (options, json!(["rbind", "rshared", "rw"]), 77, "options"),
        ("OCI/linux", Value::Null, 77, "linux"),
        ("OCI/linux/namespaces", json!([]), 77, "namespaces"),
        ("OCI/linux/resources", json!({"devices": [{"allow": true}]}), 77, "devices"),
        (
            "OCI/linux/seccomp",
            json!({"defaultAction": "SCMP_ACT_ALLOW", "listenerPath": "/run/s"}),
            77,
            "listenerPath",
        ),
        ("OCI/linux/cgroupsPath", json!(format!("yarn/{id}")), 77, "cgroupsPath"),
        ("OCI/linux/cgroupsPath", json!(format!("/yarn/../{id}")), 77, "cgroupsPath"),
        ("OCI/linux/cgroupsPath", json!(format!("/yarn/runc-{}", other.id)), 77, "cgroupsPath"),
    ] {
        println!("{path} = {value}");
        runc.refuses(&mut runc.launcher_with(&job, "", &[(path, value)]), code, rule);
    }
    for text in ["", "[]", "{", &"[".repeat(100_000)] {
        runc.refuses(&mut runc.send(&job, text), 76, "malformed");
    }

    let mut launcher = runc.launcher(&job, "", &[]);
    for ownership in ["alice:alice 644", "root:root 666", "yarn:hadoop 664", "yarn:hadoop 640"] {
        set_ownership(BASE_LAYER, ownership);
        runc.refuses(&mut launcher, 77, BASE_LAYER);
    }
    set_ownership(format!("{}/nmPrivate", LOCAL_DIRS[0]), "yarn:hadoop 755");
    for ownership in ["root:root 644", "yarn:hadoop 664"] {
        set_ownership(job.private("json"), ownership);
        runc.refuses(&mut launcher, 76, &job.private("json"));
    }
    assert!(!exists("/run/call"));
}

#[test]
fn mounts_follow_the_shared_policy() {
    mount_policy_holds(&Runc::with_stand_in(), STAND_IN);
}

#[test]
fn runtime_is_roots_and_inherits_nothing() {
    let runc = Runc::with_stand_in();
    binary_must_be_roots(&runc, STAND_IN);
    runc.configure(STAND_IN, "");
    assert_clean_start(
        &runc.node,
        &runc.launcher(&Job::new("alice", 1), &format!("{RECORD_START}; :"), &[]),
        &[],
    );
}

#[test]
fn spec_confines_the_container_whatever_was_asked() {
    let (runc, job) = (Runc::with_stand_in(), Job::new("alice", 1));
    shell("mount -t tmpfs -o nodev,noexec tmpfs /run/data/rw");
    let seccomp = json!({"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": 38});
    let mut request = request(&job, "", &["/run/data/rw:/mnt:rw"]);
    set(&mut request, "OCI/linux/seccomp", seccomp.clone());
    set(&mut request, "OCI/linux/resources", json!({"cpu": {"shares": 4}}));
    set(&mut request, "OCI/process/user", json!({"uid": 0}));
    set(&mut request, "OCI/process/capabilities", json!({"bounding": ["CAP_SYS_ADMIN"]}));
    set(&mut request, "OCI/hooks", json!({"prestart": [{"path": "/bin/true"}]}));
    let outcome = run(&mut runc.send(&job, request)).succeeds();
    assert!(outcome.stderr.lines().all(|line| line.contains("/run/failed-disk") || line.contains(RUN_ROOT)));

    let (id, spec) = (&job.id, serde_json::from_str::<Value>(&read("/run/spec")).unwrap());
    assert_eq!(read("/run/call"), format!("run --pid-file {RUN_ROOT}/{id}/pid -b {RUN_ROOT}/{id} {id}\n"));
    for (path, expected) in [
        ("/ociVersion", json!("1.0.2")),
        ("/root/readonly", json!(true)),
        ("/process/noNewPrivileges", json!(true)),
        ("/process/user", json!({"uid": 59001, "gid": 59001, "additionalGids": [59100]})),
        ("/process/capabilities/bounding", json!([])),
        ("/linux/seccomp", seccomp),
        ("/linux/resources", json!({"cpu": {"shares": 4}, "devices": [{"allow": false, "access": "rwm"}]})),
        ("/mounts/7/options", json!(["rbind", "rprivate", "rw", "nosuid", "nodev", "noexec"])),
    ] {
        assert_eq!(spec.pointer(path), Some(&expected), "{path}");
    }
    assert!(spec["hooks"].is_null() && spec["mounts"][7]["source"].as_str().unwrap().starts_with(RUN_ROOT));
    let masked = spec["linux"]["maskedPaths"].as_array().unwrap();
    assert!(["/proc/kcore", "/proc/keys", "/proc/acpi"].iter().all(|path| masked.contains(&json!(path))));
    assert_ownership(job.private("pid"), "yarn:hadoop 700");
    assert_ownership(RUN_ROOT, "root:hadoop 700");
}

#[test]
fn status_and_later_failures_are_recorded() {
    let runc = Runc::with_stand_in();
    for (number, (script, layer, code)) in
        [("exit 42", BASE_LAYER, 42), ("kill -9 $$", BASE_LAYER, 137), ("", "/run/data/junk", 77)]
            .into_iter()
            .enumerate()
    {
        let job = Job::new("alice", number);
        make_file("/run/data/junk", "yarn:hadoop 644", [0; 8192]);
        run(&mut runc.launcher_with(&job, script, &[("layers", layers(&[layer]))])).exits(code);
        assert_eq!(read(job.private("pid.exitcode")), code.to_string());
        assert_eq!(leftovers(), [""; 0]);
    }
    run(&mut runc.launcher(&Job::new("alice", 9), "exit 22", &[])).fails();
}
