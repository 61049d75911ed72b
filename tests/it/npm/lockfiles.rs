//! Each lock names the same tree: `a`, `@s/b` under an alias, a package for macOS, a repository and a folder.

use serde_json::json;

use super::{package, registry};
use crate::support::{NodePackage, Project, Upstream};

const PINNED: [&str; 2] = ["b-2.0.0.tgz", "a-1.0.0.tgz"];
const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// With the integrity of each.
fn tree() -> (Upstream, Project, [String; 3]) {
    let locked =
        [package("a", "1.0.0"), package("@s/b", "2.0.0"), NodePackage::new("mac", "1.0.0", json!({"os": ["darwin"]}))];
    let (upstream, project) = registry(&[&locked[..], &[package("a", "1.1.0")]].concat());
    (upstream, project, locked.map(|package| package.integrity()))
}

/// However it was saved, the file gives the same lock.
#[track_caller]
fn assert_pins(project: &Project, text: &str, expected: &[&str]) {
    project.write("lock", text);
    project.door(&["allow", "--from=lock"]).success().says("comes from a repository");
    assert_eq!(project.artifacts("npm"), expected);
    project.write("lock", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    project.door(&["lock", "--check"]).success();
}

#[test]
fn npms_locks_of_each_version() {
    let (_upstream, project, [a, b, mac]) = tree();
    let (url, git) =
        ("https://registry.npmjs.org/a/-/a-1.0.0.tgz", format!("git+ssh://git@forge.example/o/r.git#{COMMIT}"));
    let packages = json!({
        "": {"name": "project", "dependencies": {"a": "^1"}},
        "tools": {"version": "0.0.0"},
        "node_modules/tools": {"resolved": "tools", "link": true},
        "node_modules/a": {"version": "1.0.0", "resolved": url, "integrity": a},
        "node_modules/a/node_modules/inside": {"version": "1.0.0", "inBundle": true},
        "node_modules/a/node_modules/alias": {"name": "@s/b", "version": "2.0.0", "integrity": b},
        "node_modules/mac": {"version": "1.0.0", "integrity": mac, "optional": true},
        "node_modules/r": {"version": "1.0.0", "resolved": git},
    });
    assert_pins(&project, &format!("{:#}", json!({"lockfileVersion": 3, "packages": packages})), &PINNED);
    let nested = json!({"alias": {"version": "npm:@s/b@2.0.0", "integrity": b}, "inside": {"version": "1.0.0", "bundled": true}});
    let dependencies =
        json!({"a": {"version": "1.0.0", "resolved": false, "dependencies": nested}, "r": {"version": git}});
    assert_pins(&project, &format!("{:#}", json!({"lockfileVersion": 1, "dependencies": dependencies})), &PINNED);

    project.write(
        "lock",
        json!({"lockfileVersion": 3, "packages": {"node_modules/a": {"version": "1.0.0", "integrity": b}}}).to_string(),
    );
    project.door(&["lock"]).exits(1).says("hash mismatch");
    project.write("lock", "{\"lockfileVersion\": 3,\n<<<<<<< HEAD\n}");
    project.door(&["lock"]).exits(2).says("lock:2").says("merge conflict");
    project.write("lock", "{\"lockfileVersion\": 4}");
    project.door(&["lock"]).exits(2).says("up to version 3");
}

#[test]
fn pnpms_locks_of_each_version() {
    let (_upstream, project, [a, b, mac]) = tree();
    let git = format!("{{type: git, repo: 'https://forge.example/o/r.git', commit: {COMMIT}}}");
    for (version, keys, rest) in [
        ("5.4", ["/a/1.0.0_b@2.0.0", "/@s/b/2.0.0", "/mac/1.0.0"], "    optional: true\n"),
        ("'6.0'", ["/a@1.0.0(@s/b@2.0.0)", "/@s/b@2.0.0", "/mac@1.0.0"], "    optional: true\n"),
        (
            "'9.0'",
            ["a@1.0.0", "@s/b@2.0.0", "mac@1.0.0"],
            "snapshots:\n  a@1.0.0(x@1.0.0): {}\n  mac@1.0.0:\n    optional: true\n",
        ),
    ] {
        let entries = keys
            .iter()
            .zip([&a, &b, &mac])
            .map(|(key, hash)| format!("  '{key}':\n    resolution: {{integrity: {hash}}}\n"));
        let start = format!(
            "lockfileVersion: {version}\ndependencies:\n  a: 1.0.0\npackages:\n  r@x:\n    resolution: {git}\n"
        );
        assert_pins(&project, &format!("{start}{}{rest}", String::from_iter(entries)), &PINNED);
    }
}

#[test]
fn yarns_locks_of_both_formats() {
    let (_upstream, project, [a, b, _]) = tree();
    let classic = format!(
        "# yarn lockfile v1\n\n\
         a@^1.0.0, a@~1.0:\n  version \"1.0.0\"\n  resolved \"https://registry.yarnpkg.com/a/-/a-1.0.0.tgz\"\n  integrity {a}\n  dependencies:\n    version \"9\"\n\n\
         \"alias@npm:@s/b@2\":\n  version \"2.0.0\"\n  integrity {b}\n\n\
         mac@1.0.0:\n  version \"1.0.0\"\n\n\
         \"tools@file:./tools\":\n  version \"0.0.0\"\n\n\
         \"r@git+https://forge.example/o/r.git\":\n  version \"1.0.0\"\n  resolved \"git+https://forge.example/o/r.git#{COMMIT}\"\n"
    );
    assert_pins(&project, &classic, &[&PINNED[..], &["mac-1.0.0.tgz"]].concat());
    let berry = format!(
        "__metadata:\n  version: 8\n\"a@npm:^1\":\n  resolution: \"a@npm:1.0.0\"\n  dependencies:\n    alias: x\n\
         \"alias@npm:@s/b@2\":\n  resolution: \"@s/b@npm:2.0.0\"\n\
         \"mac@npm:1\":\n  resolution: \"mac@npm:1.0.0\"\n  conditions: os=darwin\n\
         \"p@workspace:.\":\n  resolution: \"p@workspace:.\"\n\
         \"r@x\":\n  resolution: \"r@https://forge.example/o/r.git#commit={COMMIT}\"\n"
    );
    assert_pins(&project, &berry, &PINNED);
    project.write("lock", "# yarn lockfile v1\n\n<<<<<<< HEAD\n");
    project.door(&["lock"]).exits(2).says("lock:3");
}

#[test]
fn a_project_with_no_lock_gets_what_its_ranges_give_today() {
    let (_upstream, project, _) = tree();
    let manifest = json!({"dependencies": {"a": "^1", "r": "o/r"}, "devDependencies": {"alias": "npm:@s/b@2"}});
    assert_pins(&project, &format!("{manifest:#}"), &["b-2.0.0.tgz", "a-1.1.0.tgz"]);
}
