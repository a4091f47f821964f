//! Start-up, with configs of different sizes.

use super::*;

pub fn cases() -> Vec<Case> {
    let check = |_: &Node, program: &str| time(program, "--checksetup");
    let comments = "# A line of prose, as management tools write many of them.\n".repeat(17_000);
    let other_keys: String =
        (0..24_000).map(|number| format!("site.tool.setting-{number}=some value of its own\n")).collect();
    vec![
        case("--checksetup", 501, check),
        case("--checksetup, 1 MiB of comments", 51, check).with(comments),
        case("--checksetup, 1 MiB of other keys", 21, check).with(other_keys),
    ]
}
