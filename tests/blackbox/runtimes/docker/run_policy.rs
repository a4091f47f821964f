//! What command 4 gives the client, and what it refuses.

use super::*;

const SWITCHES: &str = "docker.privileged-containers.enabled=true\ndocker.host-pid-namespace.enabled=true\n\
    docker.service-mode.enabled=true";
const PRIVILEGED: &str = "privileged=true; use-entry-point=true";

impl Docker {
    /// The client's arguments after the name, with `ID` for the container's and `ROOT` for its staging.
    #[track_caller]
    fn arguments(&self, job: &Job, changes: &str) -> String {
        let _ = std::fs::remove_dir_all(job.work_dir());
        self.calls();
        run(&mut self.request(job, "", changes)).succeeds();
        self.remove(job);
        let call = self.calls().into_iter().find(|call| call.starts_with("run ")).unwrap();
        let call = call.replace(&job.id, "ID").replace(&format!("{RUN_ROOT}/docker/ID"), "ROOT");
        call.strip_prefix("run --name=ID ")
            .unwrap()
            .replace("--user=59001:59001 --security-opt=no-new-privileges -d ", "USUAL ")
    }

    #[track_caller]
    fn refuses_all(&self, job: &Job, cases: &[(&str, &str)]) {
        self.calls();
        for (changes, rule) in cases {
            println!("{changes}");
            self.refuses(&mut self.request(job, "", changes), 29, rule);
            assert_eq!(self.calls(), [""; 0]);
        }
    }
}

#[test]
fn good_requests_become_these_arguments() {
    let (docker, job) = (Docker::with_stand_in(), Job::new("alice", 1));
    let digest = format!("local/job@sha256:{}", "ab".repeat(32));
    let ports = "ports-mapping=:80,8080:80,127.0.0.1:65535:80";
    for (changes, expected) in [
        ("", "local/job"),
        ("user=59001:59001; privileged=FALSE; cap-drop=ALL; log-dir=/x; tty=true; hierarchy=x", "local/job"),
        (&format!("image={digest}"), &digest),
        ("launch-command=a b,,--k=v,#c, d", "local/job 'a b' --k=v #c ' d'"),
        ("image=hub.example:5000/team/a:1.0; cap-add=KILL", "--cap-add=KILL hub.example:5000/team/a:1.0"),
        ("runtime=nvidia; hostname=a_b.c-d", "--runtime=nvidia --hostname=a_b.c-d local/job"),
        ("group-add=59001,59100", "--group-add 59001 --group-add 59100 local/job"),
        ("devices=/run/devices/gpu1:/dev/gpu", "--device=/run/devices/gpu1:/dev/gpu local/job"),
    ] {
        assert_eq!(docker.arguments(&job, changes), format!("USUAL --cap-drop=ALL {expected}"));
    }
    for (changes, expected) in [
        ("net=bridge", "--net=bridge -P"),
        (&format!("net=bridge; {ports}"), "--net=bridge -p :80 -p 8080:80 -p 127.0.0.1:65535:80"),
        (&format!("net=overlay; {ports}"), "--net=overlay"),
        (&format!("net=host; {ports}"), "--net=host"),
        ("ports-mapping=:80", "-p :80"),
        ("tmpfs=/scratch", "--tmpfs /scratch"),
        ("mounts=models_12:/m:ro,scratch:/s:rw+rslave", "-v models_12:/m:ro -v scratch:/s:rw,rslave"),
        (&format!("cgroup-parent=/a/b/{}", job.id), "--cgroup-parent=/a/b/ID"),
    ] {
        assert_eq!(docker.arguments(&job, changes), format!("USUAL {expected} --cap-drop=ALL local/job"));
    }
    assert!(docker.arguments(&job, "mounts=/run/data/ro:/m:ro").starts_with("USUAL -v ROOT/"));
}

#[test]
fn request_of_hadoop_2_10_runs_with_its_mounts() {
    let (docker, job) = (Docker::with_stand_in(), Job { http: Vec::new(), ..Job::new("alice", 1) });
    let mounts = format!("rw-mounts={0}:{0}; ro-mounts=/run/data/ro:/ro", job.work_dir());
    run(docker.request(&job, "", &mounts).arg("cgroups=none")).succeeds();
    let call = docker.calls().remove(0);
    assert!(call.contains(":/ro:ro ") && call.contains(&format!(":{}:rw ", job.work_dir())), "{call}");
}

#[test]
fn files_of_a_node_manager_with_umask_002_are_accepted_in_its_private_directory() {
    let (docker, job) = (Docker::with_stand_in(), Job::new("alice", 1));
    make_file(job.private("env"), "yarn:hadoop 664", "A=1\n");
    let mut launcher = docker.request(&job, "", &format!("environ={}", job.private("env")));
    set_ownership(COMMAND_FILE, "yarn:hadoop 664");
    let private = format!("{}/nmPrivate", LOCAL_DIRS[0]);
    set_ownership(&private, "yarn:hadoop 710");
    docker.refuses(&mut launcher, 29, COMMAND_FILE);
    set_ownership(&private, "yarn:hadoop 700");
    std::fs::hard_link(COMMAND_FILE, "/run/second-name").unwrap();
    docker.refuses(&mut launcher, 29, COMMAND_FILE);
    std::fs::remove_file("/run/second-name").unwrap();
    run(&mut launcher).succeeds();
}

#[test]
fn bad_requests_are_refused_before_anything_is_made() {
    let (docker, job) = (Docker::with_stand_in(), Job::new("alice", 1));
    docker.configure(STAND_IN, DENY_GPU1);
    make_link("/run/devices/link", "root", "gpu1");
    let (id, other) = (&job.id, container_id(2));
    docker.refuses_all(
        &job,
        &[
            ("docker-command=", "docker-command"),
            ("docker-command=exec", "run or start"),
            ("docker-command=rm", "run or start"),
            (&format!("name={other}"), "name"),
            (&format!("docker-command=start; name={other}"), "name"),
            ("name=container_e_1__1_1", "name"),
            ("user=", "user"),
            ("user=root", "user"),
            ("user=bob", "user"),
            ("user=59001:0", "user"),
            ("group-add=0", "group-add"),
            ("group-add=59001,59101", "group-add"),
            ("privileged=no", "true or false"),
            ("detach=1", "true or false"),
            ("service-mode=yes", "true or false"),
            ("service-mode=true", "docker.service-mode.enabled"),
            (PRIVILEGED, "docker.privileged-containers.enabled"),
            ("pid=host", "docker.host-pid-namespace.enabled"),
            ("image=", "image"),
            ("image=--privileged", "image"),
            ("image=local/../job", "image"),
            ("image=local/./job", "image"),
            ("image=local//job", "image"),
            ("image=local/job@sha256:abc", "image"),
            ("net=Host", "docker.allowed.networks"),
            ("cap-add=KILL,SYS_ADMIN", "docker.allowed.capabilities"),
            ("runtime=runc", "docker.allowed.runtimes"),
            ("image=job; runtime=nvidia", "trusted"),
            ("image=localhost/job; devices=/run/devices/gpu0:/dev/gpu", "trusted"),
            ("devices=/run/devices/gpu0", "device"),
            ("devices=/run/devices/gpu:/dev/gpu", "docker.allowed.devices"),
            ("devices=/run/devices:/dev/all", "docker.allowed.devices"),
            ("devices=/run/devices/gpu10:/dev/gpu", "docker.allowed.devices"),
            ("devices=/run/devices/gpu1:/dev/gpu", "devices.denied-numbers"),
            ("devices=/run/devices/link:/dev/gpu", "devices.denied-numbers"),
            ("mounts=/run/data/rw:/m", "SOURCE:DESTINATION:MODE"),
            ("mounts=/run/data/rw:/m:ro:rw", "SOURCE:DESTINATION:MODE"),
            ("mounts=/run/data/rw:/m:ro+rw", "mode"),
            ("mounts=/run/data/rw:/m:shared", "mode"),
            ("mounts=/run/data/rw:/m:rw+z", "mode"),
            ("mounts=/run/data/rw:/m:rw+slave+shared", "mode"),
            ("mounts=my_models_12:/m:ro", "ro-mounts"),
            ("mounts=models_12:/m:rw", "rw-mounts"),
            ("tmpfs=/", "tmpfs"),
            ("tmpfs=/t:exec", "tmpfs"),
            ("cgroup-parent=/", "cgroup-parent"),
            (&format!("cgroup-parent=yarn/{id}"), "cgroup-parent"),
            (&format!("cgroup-parent=/yarn/../{id}"), "cgroup-parent"),
            (&format!("cgroup-parent=/yarn/{other}"), "cgroup-parent"),
            ("workdir=/run", "workdir"),
            ("hostname=a b", "hostname"),
            ("ports-mapping=80:80/udp", "port"),
            ("ports-mapping=:65536", "port"),
            ("ports-mapping=80", "port"),
        ],
    );
    let foreign = Job { app: "application_1700000000000_0002".into(), ..job };
    docker.refuses_all(&foreign, &[("", "does not belong")]);
}

#[test]
fn untrusted_images_lose_mounts_and_capabilities() {
    let (docker, job) = (Docker::with_stand_in(), Job::new("alice", 1));
    let extras = "mounts=/etc:/etc:rw; cap-add=SYS_ADMIN";
    run(&mut docker.request(&job, "", &format!("image=job; {extras}"))).succeeds().complains("not trusted");
    docker.remove(&job);
    for image in ["job", "localhost/job", "hub.example:5000/teams/job"] {
        let arguments = docker.arguments(&job, &format!("image={image}; {extras}"));
        assert_eq!(arguments, format!("USUAL --cap-drop=ALL {image}"));
    }
    make_file(CONFIG, "root:root 400", read(CONFIG).replace("library-old", "library"));
    assert_eq!(docker.arguments(&job, "image=job; cap-add=KILL"), "USUAL --cap-drop=ALL --cap-add=KILL job");
}

#[test]
fn privileges_need_the_switch_a_trusted_image_and_an_entitled_user() {
    let (docker, job) = (Docker::with_stand_in(), Job::new("alice", 1));
    docker.configure(STAND_IN, SWITCHES);
    let for_bob = Job { yarn_user: "bob".into(), ..Job::new("alice", 2) };
    docker.refuses_all(
        &job,
        &[
            ("pid=container:other", "pid"),
            ("pid=host; image=job", "trusted"),
            (PRIVILEGED, "group root or docker"),
            (&format!("{PRIVILEGED}; user=bob"), "user"),
        ],
    );
    docker.refuses_all(
        &for_bob,
        &[
            ("user=bob", "user"),
            ("user=bob; privileged=true", "use-entry-point"),
            (&format!("{PRIVILEGED}; user=bob; image=job"), "trusted"),
        ],
    );
    let guarded = "--security-opt=no-new-privileges -d";
    for (job, changes, expected) in [
        (&job, "pid=host", "USUAL --pid=host"),
        (&job, "service-mode=true; use-entry-point=true; group-add=59100", guarded),
        (&for_bob, &format!("{PRIVILEGED}; user=bob; group-add=59100"), "-d --privileged"),
    ] {
        assert_eq!(docker.arguments(job, changes), format!("{expected} --cap-drop=ALL local/job"));
    }
    docker.configure(STAND_IN, "docker.no-new-privileges.enabled=false");
    assert_eq!(docker.arguments(&job, ""), "--user=59001:59001 -d --cap-drop=ALL local/job");
    docker.configure(STAND_IN, &format!("{SWITCHES}\ndocker.privileged-containers.registries=admin"));
    docker.refuses_all(&for_bob, &[(&format!("{PRIVILEGED}; user=bob"), "trusted")]);
}

#[test]
fn mounts_follow_the_shared_policy() {
    mount_policy_holds(&Docker::with_stand_in(), STAND_IN);
}

#[test]
fn client_is_roots_and_inherits_nothing() {
    let docker = Docker::with_stand_in();
    binary_must_be_roots(&docker, STAND_IN);
    docker.configure(STAND_IN, "");
    let (job, host) = (Job::new("alice", 1), format!("DOCKER_HOST={HOST}"));
    docker.on("network", RECORD_START);
    assert_clean_start(&docker.node, &docker.request(&job, "", "net=bridge"), &[&host]);
    assert_eq!(docker.calls()[0], "network inspect bridge --format={{.Driver}}");

    std::fs::remove_file("/run/environ").unwrap();
    docker.on("kill", RECORD_START);
    let file = command_file(SECTION, &format!("docker-command=kill; name={}", job.id));
    assert_clean_start(&docker.node, docker.node.executor().args(["--run-docker", file]), &[&host]);
}

#[test]
fn malformed_command_files_are_a_fault_of_the_request() {
    let (docker, job) = (Docker::with_stand_in(), Job::new("alice", 1));
    let mut launcher = docker.request(&job, "", "");
    let good = read(COMMAND_FILE);
    for (text, rule) in [
        (String::new(), "section"),
        (good.replace(SECTION, "docker"), "section"),
        (format!("{good}[docker]\ndocker.binary=/bin/true\n"), "section"),
        (format!("{good}junk\n"), "junk"),
        (format!("{good}user=root\n"), "duplicate"),
        (format!("{good}hostname=a\0b\n"), "NUL"),
        (format!("{good}ignored={}\n", "x".repeat(5 << 20)), COMMAND_FILE),
    ] {
        make_file(COMMAND_FILE, "yarn:hadoop 644", text);
        docker.refuses(&mut launcher, 29, rule);
        docker.node.call(["--run-docker", COMMAND_FILE]).exits(29);
    }
    assert_eq!(docker.calls(), [""; 0]);
}

#[test]
fn client_gets_roots_copies_of_files_that_only_the_nm_can_have_written() {
    let (docker, job) = (Docker::with_stand_in(), Job::new("alice", 1));
    let (environment, credentials) = ("/run/data/job.env", "/run/data/config.json");
    let auths = r#""auths":{"hub.example":{"auth":"c2VjcmV0"}}"#;
    make_file(environment, "yarn:hadoop 644", "A=1=2 # 3\nDOCKER_HOST\n\nB=\n");
    make_file(
        credentials,
        "yarn:hadoop 644",
        format!(r#"{{{auths},"credsStore":"x","currentContext":"x"}}"#),
    );
    let mut launcher = docker.request(&job, "", &format!("environ={environment}; docker-config=/run/data"));
    set_ownership(format!("{}/nmPrivate", LOCAL_DIRS[0]), "yarn:hadoop 755");
    for file in [COMMAND_FILE, environment, credentials] {
        for ownership in ["root:root 644", "root:root 600", "alice:hadoop 644", "yarn:hadoop 664"] {
            set_ownership(file, ownership);
            docker.refuses(&mut launcher, 29, file);
        }
        set_ownership(file, "yarn:hadoop 644");
        shell(&format!("mv {file} /run/real; ln -s /run/real {file}"));
        docker.refuses(&mut launcher, 29, file);
        shell(&format!("mv /run/real {file}"));
    }

    run(&mut launcher).succeeds();
    let call = words(&docker.calls()[0]);
    let config = format!("{}/config.json", call[0].strip_prefix("--config=").unwrap());
    let copy = &call[call.iter().position(|word| word == "--env-file").unwrap() + 1];
    assert_eq!([read(copy), read(&config)], ["A=1=2 # 3\nB=\n".to_owned(), format!("{{{auths}}}")]);
    assert!(
        [copy, &config].iter().all(|path| path.starts_with(RUN_ROOT) && ownership(path).starts_with("root:"))
    );
    docker.remove(&job);
    assert!(!exists(config) && leftovers().is_empty());
}
