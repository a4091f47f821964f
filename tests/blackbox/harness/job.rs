//! A container as the NM describes it to the executor.

use std::path::PathBuf;

use super::*;

pub const APP: &str = "application_1700000000000_0001";
pub const TOKENS: &str = "secret tokens";

pub fn container_id(number: usize) -> String {
    format!("container_e07_1700000000000_0001_01_{number:06}")
}

#[derive(Clone)]
pub struct Job {
    /// The account that it runs as.
    pub user: String,
    /// The application's owner, who only names directories.
    pub yarn_user: String,
    pub app: String,
    pub id: String,
    pub local_dirs: Vec<String>,
    pub log_dirs: Vec<String>,
    /// The files in `cgroups=`.
    pub cgroups: Vec<PathBuf>,
    /// What stands between the tokens and the pid file.
    pub http: Vec<String>,
    pub tc_file: Option<String>,
}

impl Job {
    pub fn new(user: &str, number: usize) -> Self {
        Self {
            user: user.into(),
            yarn_user: user.into(),
            app: APP.into(),
            id: container_id(number),
            local_dirs: LOCAL_DIRS.map(String::from).into(),
            log_dirs: LOG_DIRS.map(String::from).into(),
            cgroups: Vec::new(),
            http: vec!["--http".into()],
            tc_file: None,
        }
    }

    /// Makes its cgroups as the NM does, and names them in the launch.
    pub fn in_cgroups(mut self, node: &Node, controllers: &[&str]) -> Self {
        let procs = |name: &&str| node.make_cgroup(name, &self.id).unwrap().join("cgroup.procs");
        self.cgroups = controllers.iter().map(procs).collect();
        self
    }

    pub fn app_dir(&self, disk: &str) -> String {
        format!("{disk}/usercache/{}/appcache/{}", self.yarn_user, self.app)
    }

    pub fn work_dir(&self) -> String {
        format!("{}/{}", self.app_dir(LOCAL_DIRS[0]), self.id)
    }

    /// Deletes the copies that an earlier launch may have made, as the NM does.
    pub fn prepare_relaunch(&self) {
        for name in ["launch_container.sh", "container_tokens"] {
            let _ = std::fs::remove_file(format!("{}/{name}", self.work_dir()));
        }
    }

    /// Deletes the pid file, as the NM does when it is done with a container.
    pub fn release(&self) {
        std::fs::remove_file(self.private("pid")).unwrap();
    }

    /// On the first log disk.
    pub fn log_dir(&self) -> String {
        format!("{}/{}/{}", LOG_DIRS[0], self.app, self.id)
    }

    /// One of the NM's own files for this container.
    pub fn private(&self, name: &str) -> String {
        format!("{}/nmPrivate/{}.{name}", LOCAL_DIRS[0], self.id.replace('/', "_"))
    }

    pub fn pid(&self) -> u32 {
        read(self.private("pid")).parse().unwrap()
    }

    /// The arguments of command 1, after writing the script and tokens that they name.
    pub fn launch_args(&self, script: &str) -> Vec<String> {
        let script = format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n");
        make_file(self.private("sh"), "yarn:hadoop 600", script);
        make_file(self.private("tokens"), "yarn:hadoop 600", TOKENS);
        let cgroups: Vec<_> = self.cgroups.iter().map(|path| path.to_str().unwrap()).collect();
        let cgroups =
            format!("cgroups={}", if cgroups.is_empty() { "none".into() } else { cgroups.join("%") });
        let mut args = self.leading_args("1");
        args.extend([self.work_dir(), self.private("sh"), self.private("tokens")]);
        args.extend(self.http.clone());
        args.extend([self.private("pid"), self.local_dirs.join("%"), self.log_dirs.join("%"), cgroups]);
        args.extend(self.tc_file.clone());
        args
    }

    /// The arguments of command 0, with `script` in place of the localizer.
    pub fn localize_args(&self, script: &str) -> Vec<String> {
        make_file(self.private("tokens"), "yarn:hadoop 600", TOKENS);
        let mut args = self.leading_args("0");
        args.extend([self.private("tokens"), self.local_dirs.join("%"), self.log_dirs.join("%")]);
        args.extend(["/bin/sh", "-c", script].map(String::from));
        args
    }

    fn leading_args(&self, command: &str) -> Vec<String> {
        [&self.user, &self.yarn_user, command, &self.app, &self.id].map(String::from).into()
    }
}

impl Node {
    pub fn localize(&self, job: &Job, script: &str) -> Outcome {
        self.call(job.localize_args(script))
    }

    pub fn launch(&self, job: &Job, script: &str) -> Outcome {
        self.call(job.launch_args(script))
    }

    /// Launches a container that runs `script`, and then waits until its stdin is closed.
    pub fn start(&self, job: &Job, script: &str) -> Running {
        let script = format!("{script}\necho ready; read -r _; exit 0");
        Running::start(self.executor().args(job.launch_args(&script))).until("ready\n")
    }
}
