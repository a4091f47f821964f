//! Deleting trees of different shapes.

use super::*;
use container_executor::os::files::Dir;

pub fn fill(dir: &str, files: usize) {
    fs::create_dir(dir).unwrap();
    (0..files).for_each(|number| drop(fs::File::create(format!("{dir}/file-{number}")).unwrap()));
}

pub fn deep(tree: &str) {
    (0..900).for_each(|depth| fill(&(tree.to_owned() + &"/d".repeat(depth)), 2));
}

/// Deeper than a path can name.
fn chain(tree: &str, depth: usize) {
    fs::create_dir(tree).unwrap();
    (0..depth).fold(Dir::open(tree.as_ref()).unwrap(), |mut dir, _| {
        dir.path.clear();
        dir.child_or_make("d", 0o755).unwrap()
    });
}

pub fn cases() -> Vec<Case> {
    let delete = |form: &'static str, build: fn(&str)| {
        move |_: &Node, program: &str| {
            let tree = directory(&format!("{DISKS}/alice"), ALICE) + "/tree";
            as_user(ALICE, || build(&tree));
            if !form.is_empty() {
                std::os::unix::fs::chown(format!("{DISKS}/alice"), Some(NM_UID), None).unwrap();
            }
            let elapsed = time(program, &format!("alice alice 3 {form}{tree}"));
            fs::remove_dir(format!("{DISKS}/alice")).unwrap();
            elapsed
        }
    };
    let wide = |tree: &str| {
        fill(tree, 0);
        (0..100).for_each(|number| fill(&format!("{tree}/{number}"), 200));
    };
    vec![
        case("Delete 20 files", 201, delete("", |tree| fill(tree, 20))),
        case("Delete 20 files, as a base", 201, delete(" ", |tree| fill(tree, 20))),
        case("Delete 200 files", 101, delete("", |tree| fill(tree, 200))),
        case("Delete 20,000 files in 100 directories", 9, delete("", wide)),
        case("Delete 200,000 files in one directory", 3, delete("", |tree| fill(tree, 200_000))),
        case("Delete a tree 900 deep", 11, delete("", deep)),
        case("Delete a chain 12,000 deep", 3, delete("", |tree| chain(tree, 12_000)))
            .beside(Original::Nothing),
        case("Delete a chain 120,000 deep", 1, delete("", |tree| chain(tree, 120_000)))
            .beside(Original::Nothing),
    ]
}
