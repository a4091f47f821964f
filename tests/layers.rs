//! Keeps the source to the rules of `ARCHITECTURE.md`.

use std::fs;
use std::path::{Path, PathBuf};

/// From the bottom up.
const LAYERS: [&str; 8] = ["model", "config", "policy", "cli", "os", "cgroup", "launch", "commands"];
const PURE_LAYERS: usize = 4;

fn sources(dir: impl AsRef<Path>) -> Vec<(PathBuf, String)> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(dir)).unwrap();
    let read = |path: PathBuf| {
        if path.is_dir() { sources(path) } else { vec![(path.clone(), fs::read_to_string(path).unwrap())] }
    };
    entries.flat_map(|entry| read(entry.unwrap().path())).collect()
}

#[track_caller]
fn assert_absent(layer: &str, words: &[impl AsRef<str>], except_in: Option<&str>) {
    for (path, text) in sources(layer) {
        if except_in.is_none_or(|file| !path.ends_with(file)) {
            let found = words.iter().map(AsRef::as_ref).find(|word| text.contains(word));
            assert_eq!(found, None, "in {}", path.display());
        }
    }
}

#[test]
fn each_layer_uses_only_those_below_it() {
    for (index, layer) in LAYERS.iter().enumerate() {
        for (path, text) in sources(layer) {
            for rest in text.split("crate::").skip(1) {
                let list = rest.strip_prefix('{').map_or(rest, |list| list.split('}').next().unwrap());
                let count = if rest.starts_with('{') { usize::MAX } else { 1 };
                for item in list.split(',').take(count) {
                    let module = item.trim().split(|c: char| !c.is_alphanumeric()).next().unwrap();
                    let is_macro = ["error", "bail"].contains(&module);
                    assert!(
                        is_macro || LAYERS[..=index].contains(&module),
                        "{} uses {module}",
                        path.display()
                    );
                }
            }
        }
    }
}

#[test]
fn pure_layers_cannot_reach_the_machine() {
    let ways_out = [
        "fs::",
        "File::open",
        "std::env",
        "std::process",
        "::fcntl",
        "canonicalize",
        ".exists()",
        "metadata",
    ];
    LAYERS[..PURE_LAYERS].iter().for_each(|layer| assert_absent(layer, &ways_out, None));
}

#[test]
fn nothing_above_the_cgroup_layer_asks_for_its_version() {
    for layer in ["launch", "commands", "admin"] {
        assert_absent(layer, &["CGROUP2_SUPER_MAGIC", "is_unified", "::V1", "::V2"], Some("demo.rs"));
    }
}

/// `fork` relies on knowing of every thread.
#[test]
fn threads_start_in_one_place() {
    LAYERS
        .iter()
        .for_each(|layer| assert_absent(layer, &["thread::scope", "thread::spawn"], Some("sys/process.rs")));
}
