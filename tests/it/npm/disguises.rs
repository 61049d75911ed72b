//! Scripts that are not where, or what, they seem.

use serde_json::json;

use super::{package, registry};
use crate::support::{NodePackage, tar_gz};

#[test]
fn a_blank_that_is_a_command_and_a_tool_among_the_linked_commands_wait() {
    let scripted = |name, script| NodePackage::new(name, "1.0.0", json!({"scripts": {"postinstall": script}}));
    let (_upstream, project) = registry(&[
        scripted("blank", "\u{a0}"),
        scripted("empty", " \t"),
        package("linked", "1.0.0").file("node_modules/.bin/node", ""),
        package("@s/node_modules", "1.0.0").file(".bin/sh", ""),
    ]);
    project.door(&["allow", "npm:blank", "npm:empty", "npm:linked", "npm:@s/node_modules"]).success();
    let waiting = Vec::from_iter(project.waiting().into_keys());
    assert_eq!(waiting, ["npm:@s/node_modules@1.0.0", "npm:blank@1.0.0", "npm:linked@1.0.0"]);
}

#[test]
fn an_edited_lock_gets_no_path_onto_a_page() {
    let (_upstream, project) = registry(&[NodePackage::new("tool", "1.0.0", json!({"engines": {"sub": "file:sub"}}))]);
    project.door(&["allow", "npm:tool"]).success();
    let lock = project.read("allowlists/default.lock");
    assert!(project.serve().get("/npm/tool").expect(200).text().contains("file:sub"));
    project.write("allowlists/default.lock", lock.replace("engines", "dependencies"));
    assert!(!project.serve().get("/npm/tool").expect(200).text().contains("file:sub"));
}

#[test]
fn a_bundled_tool_and_a_path_behind_another_entry_wait() {
    let tool = json!({"name": "node-gyp-build", "bin": "a.js"}).to_string();
    let shadowed = json!({"dependencies": {"sub": "file:sub"}, "optionalDependencies": {"sub": "*"}});
    let (_upstream, project) = registry(&[
        package("bundler", "1.0.0").file("node_modules/node-gyp-build/package.json", &tool),
        NodePackage::new("shadowed", "1.0.0", shadowed),
    ]);
    project.door(&["allow", "npm:bundler", "npm:shadowed"]).success();
    assert_eq!(project.waiting().len(), 2);
}

#[test]
fn a_name_that_is_a_path_yarns_other_manifest_and_a_tool_at_the_top_wait() {
    let climbing = NodePackage::new("a", "1.0.0", json!({"dependencies": {"..": "npm:b@1"}}));
    let (upstream, project) = registry(&[climbing, package("b", "1.0.0")]);
    project.door(&["allow", "npm:a"]).success().says("Blocked until approved: 1 file");
    let tool = tar_gz([("package/package.json", "{}"), (".bin/node", "")]);
    for (path, bytes) in [("/c.tgz", tar_gz([("package/yarn.json", "{}")])), ("/d.tgz", tool)] {
        project.door(&["allow", &format!("file:{}", upstream.add_file(path, bytes))]).success();
    }
    project.door(&["lock"]).success().says("Blocked until approved: 3 files");
}

#[test]
fn a_path_behind_an_alias_and_what_yarn_runs_without_a_manifest_wait() {
    let needs = json!({"dependencies": {"z": "npm:b@exec:gen.js::locator=a%40npm%3A1.0.0"}});
    let (upstream, project) = registry(&[NodePackage::new("a", "1.0.0", needs)]);
    project.door(&["allow", "npm:a"]).success().says("Blocked until approved: 1 file");
    for (number, name) in ["yarn.json", "binding.gyp", ".yarn-metadata.json"].into_iter().enumerate() {
        upstream.add_crate(&crate::support::Crate::new(&format!("c{number}"), "1.0.0").file(name, "{}"));
        let url = upstream.add_file(&format!("/{number}.tgz"), tar_gz([(&*format!("a/{name}"), "{}")]));
        project.door(&["allow", &format!("cargo:c{number}"), &format!("file:{url}")]).success();
    }
    project.door(&["lock"]).success().says("Blocked until approved: 7 files");
}

#[test]
fn a_name_that_is_no_string_hides_no_command() {
    let (upstream, project) = registry(&[]);
    let url = upstream.add_file("/a.tgz", tar_gz([("package/package.json", r#"{"name": ["node"], "bin": "a.sh"}"#)]));
    project.door(&["allow", &format!("file:{url}")]).success().says("Blocked until approved: 1 file");
}

#[test]
fn what_builds_a_forges_archive_waits() {
    let (upstream, project) = registry(&[]);
    for (path, manifest) in [
        ("/tar.gz/4f2a9c1", r#"{"scripts": {"prepare": "run-this"}}"#),
        ("/archive.tar.gz", r#"{"workspaces": ["a"]}"#),
        ("/developed.tar.gz", r#"{"devDependencies": {"sub": "file:./sub"}}"#),
        ("/tar.gz/branch.tgz", r#"{"scripts": {"postpack": "a"}}"#),
        ("/packed.tgz", r#"{"scripts": {"prepare": "a"}}"#),
    ] {
        let url = upstream.add_file(path, tar_gz([("a-1/package.json", manifest)]));
        project.door(&["allow", &format!("file:{url}")]).success();
    }
    for path in ["/set.tar.gz", "/set.tgz"] {
        let url = upstream.add_file(path, tar_gz([("a-1/.yarnrc.yml", format!("plugins: [.{path}]"))]));
        project.door(&["allow", &format!("file:{url}")]).success();
    }
    project.door(&["lock"]).success().says("Blocked until approved: 5 files");
    let review = project.door(&["approve", "--pending", "--dry-run"]);
    review.says("prepare: run-this").says("builds its workspaces").says("file:./sub").says("plugins: [./set.tar.gz]");
}

#[test]
fn a_name_that_starts_at_a_drive_waits() {
    let (upstream, project) = registry(&[]);
    for (number, name) in ["a:binding.gyp", "C:/package.json", "?/c:/package.json"].into_iter().enumerate() {
        upstream.add_crate(&crate::support::Crate::new(&format!("c{number}"), "1.0.0").file(name, "{}"));
        let url = upstream.add_file(&format!("/{number}.tgz"), tar_gz([(&*format!("package/{name}"), "{}")]));
        project.door(&["allow", &format!("cargo:c{number}"), &format!("file:{url}")]).success();
    }
    project.door(&["lock"]).success().says("Blocked until approved: 6 files");
}

#[test]
fn a_manifest_that_linux_does_not_find_and_the_scripts_of_yarns_other_one_wait() {
    let scripts = r#"{"scripts": {"postinstall": "true"}}"#;
    let (upstream, project) = registry(&[package("a", "1.0.0").file("node_modules/b/yarn.json", scripts)]);
    let url = upstream.add_file("/b.tgz", tar_gz([("package/Package.json", "{}")]));
    project.door(&["allow", "npm:a", &format!("file:{url}")]).success().says("Blocked until approved: 2 files");
}

#[test]
fn a_colon_hides_no_tool_and_no_build() {
    let with_folder = |name, folder| NodePackage::new(name, "1.0.0", json!({"directories": {"bin": folder}}));
    let (_upstream, project) = registry(&[
        with_folder("a", "bin").file("bin/xx:node", ""),
        with_folder("b", "x:bin").file("x/bin/node", ""),
        package("c", "1.0.0").file("xx:a.gyp", "{}"),
        with_folder("d", "bin").file("bin/xx:d", ""),
    ]);
    project.door(&["allow", "npm:a", "npm:b", "npm:c", "npm:d"]).success();
    assert_eq!(Vec::from_iter(project.waiting().into_keys()), ["npm:a@1.0.0", "npm:b@1.0.0", "npm:c@1.0.0"]);
}

#[test]
fn a_path_behind_jsr_and_a_scheme_that_is_not_known_wait() {
    let needing = |name, wanted| NodePackage::new(name, "1.0.0", json!({"dependencies": {"q": wanted}}));
    let (_upstream, project) = registry(&[
        needing("a", "jsr:q@exec:gen.js::locator=a%40npm%3A1.0.0"),
        needing("b", "jsr:q@patch:q@exec%3Agen.js#"),
        needing("c", "virtual:a#exec:gen.js"),
        needing("d", "jsr:@s/q@^1"),
    ]);
    project.door(&["allow", "npm:a", "npm:b", "npm:c", "npm:d"]).success();
    assert_eq!(Vec::from_iter(project.waiting().into_keys()), ["npm:a@1.0.0", "npm:b@1.0.0", "npm:c@1.0.0"]);
}

#[test]
fn a_path_in_a_string_a_list_or_a_lockfiles_entry_waits() {
    let entry = |needs: &str| json!({"packages": {"node_modules/b": {needs: {"q": "file:../../sub"}}}}).to_string();
    let (_upstream, project) = registry(&[
        NodePackage::new("a", "1.0.0", json!({"optionalDependencies": "."})),
        package("b", "1.0.0").file("node_modules/b/package.json", r#"{"dependencies": ["sub.tgz"]}"#),
        package("c", "1.0.0").file("node_modules/.package-lock.json", &entry("dependencies")),
        package("d", "1.0.0").file("npm-shrinkwrap.json", &entry("requires")),
        package("old", "1.0.0").file("node_modules/b/package.json", r#"{"dependencies": ["q"]}"#),
    ]);
    project.door(&["allow", "npm:a", "npm:b", "npm:c", "npm:d", "npm:old"]).success();
    assert_eq!(Vec::from_iter(project.waiting().into_keys()), ["a", "b", "c", "d"].map(|it| format!("npm:{it}@1.0.0")));
}

#[test]
fn a_repository_or_a_tag_that_npm_takes_for_a_path_waits() {
    let wishes = ["a/b#%/../../sub", " a/b", "GIT@GitHub.com:o/r", "sub.tar-gz", "git@gitlab.com:o/archive.tar.gz"];
    let (upstream, project) = registry(&[]);
    for (number, wanted) in wishes.into_iter().chain(["a/b#semver:^1"]).enumerate() {
        let manifest = json!({"dependencies": {"q": wanted}}).to_string();
        let url = upstream.add_file(&format!("/{number}.tgz"), tar_gz([("package/package.json", &*manifest)]));
        project.door(&["allow", &format!("file:{url}")]).success();
    }
    project.door(&["lock"]).success().says("Blocked until approved: 5 files");
}

#[test]
fn a_path_behind_ssh_and_a_shrinkwraps_odd_entries_wait() {
    let wrapped = |name, entries| {
        package(name, "1.0.0").file("npm-shrinkwrap.json", &json!({"dependencies": entries}).to_string())
    };
    let (_upstream, project) = registry(&[
        NodePackage::new("a", "1.0.0", json!({"dependencies": {"q": "git+ssh://./sub/repo:x"}})),
        wrapped("b", json!([{"version": "file:sub"}])),
        wrapped("c", json!({"q": {"from": "file:sub.tgz"}})),
        wrapped("d", json!({"q": {"resolved": ["file:sub.tgz"]}})),
        wrapped("old", json!({"@s/q": {"version": "1.0.0", "from": "@s/q@1", "resolved": "https://a.example/q.tgz"}})),
    ]);
    project.door(&["allow", "npm:a", "npm:b", "npm:c", "npm:d", "npm:old"]).success();
    assert_eq!(Vec::from_iter(project.waiting().into_keys()), ["a", "b", "c", "d"].map(|it| format!("npm:{it}@1.0.0")));
}

#[test]
fn a_command_that_npm_shortens_and_pnpms_other_manifests_wait() {
    let bundling = package("bundling", "1.0.0").file("node_modules/b/package.yaml", "");
    let (upstream, project) = registry(&[bundling, package("beside", "1.0.0").file("package.yaml", "")]);
    project.door(&["allow", "npm:bundling", "npm:beside"]).success();
    assert_eq!(Vec::from_iter(project.waiting().into_keys()), ["npm:bundling@1.0.0"]);
    let members = [
        ("package/package.json", r#"{"bin": {"make/a/..": "x"}}"#),
        ("package/package.json", r#"{"name": "make/", "bin": "x"}"#),
        ("package/package.yaml", ""),
        ("package/package.json5", ""),
    ];
    for (number, member) in members.into_iter().enumerate() {
        let url = upstream.add_file(&format!("/{number}.tgz"), tar_gz([("package/x", &*number.to_string()), member]));
        project.door(&["allow", &format!("file:{url}")]).success();
    }
    project.door(&["lock"]).success().says("Blocked until approved: 5 files");
}

#[test]
fn a_package_in_a_folder_of_a_forges_archive_waits() {
    let (upstream, project) = registry(&[]);
    for path in ["/u/r/tar.gz/4f2a9c1", "/dist/tool-1.0.tar.gz"] {
        let url = upstream.add_file(path, tar_gz([("a-1/README", path), ("a-1/sub/package.json", "{}")]));
        project.door(&["allow", &format!("file:{url}")]).success().says("Blocked until approved: 1 file");
    }
    project.door(&["approve", "--pending", "--dry-run"]).says("a-1/sub/package.json");
}

#[test]
fn a_manifest_at_the_top_does_not_keep_an_inner_one_from_being_named() {
    let (upstream, project) = registry(&[]);
    let url = upstream.add_file("/u/r/tar.gz/1", tar_gz([("a/package.json", "{}"), ("a/sub/package.json", "{}")]));
    project.door(&["allow", &format!("file:{url}")]).success();
    project.door(&["approve", "--pending", "--dry-run"]).says("a/sub/package.json");
}
