use super::*;

fn accepted(text: impl AsRef<[u8]>) -> Config {
    let (config, problems) = Config::parse(text.as_ref());
    assert_eq!(problems, []);
    config
}

/// The lines that the only problem names, and its text.
fn refused(text: &str) -> (Vec<usize>, String) {
    let [problem] = <[Problem; 1]>::try_from(Config::parse(text.as_bytes()).1).unwrap();
    (problem.lines, problem.what)
}

fn banned(config: &Config) -> Vec<&str> {
    config.users.banned.iter().map(String::as_str).collect()
}

#[test]
fn defaults_are_the_documented_ones() {
    let config = accepted("");
    assert_eq!((config.users.min_uid, banned(&config)), (1000, vec!["bin", "hdfs", "mapred", "yarn"]));
    assert_eq!((config.resources.kill_strays, config.resources.stray_grace.as_secs()), (true, 30));
    assert!(!config.has_device_module() && config.docker.is_none() && config.runc.is_none());
}

#[test]
fn example_is_accepted_with_every_key_uncommented() {
    let example = include_str!("../../c-e.cfg.example");
    let lines = example.lines().map(|line| if line.starts_with("# ") { line } else { line.trim_prefix('#') });
    let text = lines.collect::<Vec<_>>().join("\n").replace("module.enabled=false", "module.enabled=true");
    assert_eq!(accepted(text).ignored, []);
}

#[test]
fn file_as_editors_save_it_reads_like_a_clean_one() {
    let config =
        accepted(b"\xef\xbb\xbf banned.users = a , b # caf\xe9\r\n\r\n [ gpu ] \r\nmodule.enabled=TRUE");
    assert_eq!(banned(&config), ["a", "b"]);
    assert!(config.gpu.is_some());
}

#[test]
fn blank_value_is_unset_and_hides_nothing() {
    assert_eq!(banned(&accepted("banned.users= ,")).len(), 4);
    assert_eq!(banned(&accepted("banned.users=a\nbanned.users=\nbanned.users")), ["a"]);
}

#[test]
fn repeated_key_must_mean_the_same() {
    assert_eq!(banned(&accepted("banned.users=a,b\nbanned.users=b, a")), ["a", "b"]);
    let text = "[gpu]\nmodule.enabled=1\ngpu.major-device-number=1\n[x]\n[gpu]\ngpu.major-device-number=2";
    assert_eq!(refused(text).0, [3, 6]);
}

#[test]
fn mistakes_are_named_with_their_line() {
    for (text, line, what) in [
        ("# comment\nbaned.users=a", 2, "close to banned.users"),
        ("[docker]\nbanned.users=a", 2, "no effect under [docker]"),
        ("[GPU]\nmodule.enabled=true", 2, "no effect under [GPU]"),
        ("min.user.id=1k", 1, "not a number"),
        ("banned.users=a=b", 1, "second"),
        ("\n\nbanned.users: a", 3, "neither"),
        ("[gpu] module.enabled=true", 1, "neither"),
        ("=a", 1, "neither"),
        ("# old Mac\rbanned.users=a", 1, "carriage return"),
    ] {
        let (lines, problem) = refused(text);
        assert!(lines == [line] && problem.contains(what), "{text:?}: {lines:?} {problem}");
    }
}

#[test]
fn other_programs_keys_are_ignored() {
    let config = accepted("yarn.nodemanager.local-dirs=/a\n[other]\nmodule.enabled=maybe");
    assert_eq!(config.ignored.iter().map(|(line, _)| *line).collect::<Vec<_>>(), [1, 3]);
}
