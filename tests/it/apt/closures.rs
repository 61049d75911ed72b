//! Which debs a rule comes to.

use super::{LOCK, deb, pinned, status, with_debs, with_suites};
use crate::support::{Project, SigningKey, Suite, gzip, sha256};

/// The pins for `arguments` of `door allow`, on a base that has `installed`.
fn closure(debs: &[&str], installed: &[&str], arguments: &[&str]) -> String {
    let (project, _upstream) = with_debs(debs.iter().map(|text| deb(text)));
    on_base(&project, installed, arguments)
}

fn on_base(project: &Project, installed: &[&str], arguments: &[&str]) -> String {
    project.write("status", status(&[installed, &["dpkg 1"]].concat()));
    project.door(&[&["allow", "--base", "status"], arguments].concat()).success();
    pinned(project, "default")
}

#[test]
fn what_is_needed_or_recommended_is_pinned_unless_the_base_has_it() {
    let debs = [
        "a 1; Pre-Depends: b:any; Depends: libc (>= 1); Recommends: c, gone; Suggests: d",
        "b 1; Depends: a",
        "c 1",
        "d 1",
        "libc 2",
    ];
    assert_eq!(closure(&debs, &["libc 2"], &["apt:a"]), "a=1 b=1 c=1");
    assert_eq!(closure(&debs, &["libc 2"], &["apt:a", "--no-recommends"]), "a=1 b=1");
    assert_eq!(closure(&debs, &[], &["apt:a", "--no-dependencies"]), "a=1");
}

#[test]
fn the_newest_of_all_that_is_installed_is_pinned_so_that_nothing_is_stranded() {
    let debs = ["tool 1; Depends: lib (>= 2)", "lib 2", "lib-dev 2; Depends: lib (= 2), new", "new 1", "same 1"];
    let installed = ["lib 1", "lib-dev 1; Depends: lib (= 1)", "same 1", "local 1"];
    assert_eq!(closure(&debs, &installed, &["apt:tool"]), "lib=2 lib-dev=2 new=1 tool=1");
}

#[test]
fn an_alternative_is_the_installed_one_or_else_the_first_that_fits_and_removes_nothing() {
    let debs = [
        "a 1; Depends: broken | rival | good | late",
        "broken 1; Depends: gone",
        "rival 1; Conflicts: old",
        "good 1",
        "late 1",
    ];
    assert_eq!(closure(&debs, &["old 1"], &["apt:a"]), "a=1 good=1");
    assert_eq!(closure(&debs, &[], &["apt:a"]), "a=1 rival=1");
    assert_eq!(closure(&debs, &["late 1"], &["apt:a"]), "a=1");
    assert_eq!(closure(&["a 1; Recommends: rival", debs[2]], &["old 1"], &["apt:a"]), "a=1");
}

#[test]
fn a_virtual_name_is_met_by_its_most_basic_provider_and_allowed_if_it_has_only_one() {
    let (project, _upstream) = with_debs(
        [
            "a 1; Depends: awk",
            "gawk 1; Provides: awk",
            "mawk 1; Provides: awk; Priority: required",
            "zlib-dev 1; Provides: libz-dev",
        ]
        .map(deb),
    );
    assert_eq!(on_base(&project, &[], &["apt:a", "apt:libz-dev"]), "a=1 mawk=1 zlib-dev=1");
    project.door(&["lock", "--check"]).success();
    project.door(&["explain", "apt:zlib-dev"]).success().says("is served").says("provides apt:libz-dev");
    project.door(&["allow", "apt:awk"]).exits(1).says("Allow one of them: gawk, mawk");
    project.door(&["remove", "apt:libz-dev"]).success();
    assert_eq!(pinned(&project, "default"), "a=1 mawk=1");
}

#[test]
fn what_cannot_be_installed_says_why_and_changes_nothing() {
    let (project, _upstream) =
        with_debs(["a 1; Depends: b", "b 1; Depends: c (>= 2)", "c 1", "d 1; Depends: c"].map(deb));
    project.door(&["allow", "apt:a"]).exits(1).says("needs b, which needs c (>= 2), which these suites lack");
    project.door(&["allow", "apt:c=2"]).exits(1).says("The suites have 1");
    project.door(&["allow", "apt:z"]).exits(1).says("is in none of the suites");
    project.door(&["allow", "apt:c:i386"]).exits(2).says("choose the architecture");
    project.allowlist("default", "deny = [\"apt:c<2\"]");
    project.door(&["allow", "apt:d"]).exits(1).says("or the list denies");
    assert!(!project.path(LOCK).exists());
}

#[test]
fn backports_and_old_versions_are_taken_only_when_asked_for() {
    let backports = Suite::new("stable-backports", ["a 3; Depends: b (>= 3)", "b 3", "own 3"].map(deb));
    let suites = [
        Suite::new("stable", ["a 1; Depends: b (= 1)", "b 1", "own 1"].map(deb)),
        Suite::new("stable-security", ["a 2; Depends: b (= 2)", "b 2"].map(deb)),
        Suite { fields: format!("{}NotAutomatic: yes\n", backports.fields), ..backports },
    ];
    for (arguments, expected) in [
        (&["apt:a"][..], "a=2 b=2"),
        (&["apt:a=1*"], "a=1 b=1"),
        (&["apt:a", "--suite", "stable-backports"], "a=3 b=3"),
    ] {
        let (project, _upstream) = with_suites(&suites);
        assert_eq!(on_base(&project, &["own 1"], arguments), expected);
    }
}

#[test]
fn pins_stay_while_the_mirror_moves_on_and_move_together_when_one_must() {
    let (project, upstream) = with_debs(["lib 1", "lib-dev 1; Depends: lib (= 1)", "other 1"].map(deb));
    on_base(&project, &[], &["apt:lib-dev", "apt:other"]);
    let later =
        ["lib 2", "lib-dev 2; Depends: lib (= 2)", "other 2", "loose 1; Depends: lib", "strict 1; Depends: lib (>= 2)"];
    Suite::new("stable", later.map(deb)).publish(&upstream);
    project.door(&["allow", "apt:loose"]).success().says("apt:lib=1 is no longer at the upstream");
    assert_eq!(pinned(&project, "default"), "lib=1 lib-dev=1 loose=1 other=1");

    project.allowlist("child", "extends = [\"default\"]");
    project.door(&["allow", "apt:strict", "--list", "child"]).success().never_says("names no base");
    assert_eq!(pinned(&project, "child"), "lib=2 lib-dev=2 strict=1");
    project.door(&["allow", "apt:strict"]).success();
    assert_eq!(pinned(&project, "default"), "lib=2 lib-dev=2 loose=1 other=1 strict=1");
    project.door(&["lock", "--upgrade"]).success();
    assert_eq!(pinned(&project, "default"), "lib=2 lib-dev=2 loose=1 other=2 strict=1");

    upstream.switch_off();
    project.door(&["remove", "apt:lib-dev", "apt:strict"]).success();
    assert_eq!(pinned(&project, "default"), "lib=2 loose=1 other=2");
}

#[test]
fn distributions_are_solved_apart_and_a_third_party_joins_each() {
    let (project, upstream) = with_debs(["dpkg 1", "a 1; Depends: lib1", "lib1 1", "only 1"].map(deb));
    let ubuntu = [deb("dpkg 2"), deb("a 1; Depends: lib2").file("built-elsewhere", ""), deb("lib2 1")];
    for (key, name, debs) in [("ubuntu", "noble", &ubuntu[..]), ("vendor", "any", &[deb("tool 1; Depends: a")])] {
        Suite { root: key.into(), ..Suite::new(name, debs.to_vec()) }.publish(&upstream);
        Suite::configure(&project, &upstream, key, &[name]);
    }
    project.configure("upstream.apt.vendor.use = \"if-named\"");
    project.door(&["allow", "apt:tool"]).exits(1).says("--upstream");
    project.door(&["allow", "apt:tool", "--upstream", "vendor"]).success().says("names no base");
    project.door(&["allow", "apt:only"]).success().says("for noble on amd64, it is in none");
    assert_eq!(pinned(&project, "default"), "a=1 lib1=1 lib2=1 only=1 tool=1");
    let door = project.serve();
    assert_eq!(door.get("/apt/ubuntu/pool/a_1_amd64.deb").expect(200).body, ubuntu[1].bytes());
    assert_ne!(door.get("/apt/debian/pool/a_1_amd64.deb").expect(200).body, ubuntu[1].bytes());

    project.write("status", status(&["dpkg 2"]));
    project.door(&["allow", "apt:a", "--base", "status", "--list", "noble"]).success();
    assert_eq!(pinned(&project, "noble"), "a=1 lib2=1");
}

#[test]
fn a_status_file_allows_what_it_has_installed() {
    let (project, _upstream) = with_debs(["a 1", "a 2", "b 2", "removed 1"].map(deb));
    let removed = format!("{}Status: deinstall ok config-files\n", deb("removed 1").control());
    project.write("status", (status(&["a 1", "b 1", "local 1"]) + &removed).replace('\n', "\r\n"));
    let output = project.door(&["allow", "--from", "status"]).success();
    output.says("apt:b=1 is denied or not in the suites, so apt:b=2 is pinned").says("apt:local=1");
    assert_eq!(pinned(&project, "default"), "a=1 b=2");
}

#[test]
fn what_needed_a_displaced_package_gets_its_alternative_and_removals_are_told() {
    let (project, _upstream) = with_debs(["tool 1; Conflicts: liba", "liba 1", "libb 1", "old 2"].map(deb));
    project.write("status", status(&["dpkg 1", "app 1; Depends: liba | libb", "liba 1", "old 1"]));
    project.allowlist("default", "deny = [\"apt:old=2\"]");
    let output = project.door(&["allow", "apt:tool", "--base", "status"]).success();
    output.says("installing apt:tool=1 removes liba").says("apt:old=2 is denied, so apt may remove old");
    assert_eq!(pinned(&project, "default"), "libb=1 tool=1");
}

#[test]
fn a_rule_whose_only_version_is_denied_gets_a_warning_and_no_pin() {
    let (project, _upstream) = with_debs([deb("a 1"), deb("a 2"), deb("b 1")]);
    project.allowlist("default", "deny = [\"apt:a=2\", \"apt:b=1\"]\n[apt]\na = \"2\"\nb = \"*\"");
    project.door(&["lock"]).success().says("apt:a=2 is denied").says("apt:b=1 is denied");
    assert_eq!(pinned(&project, "default"), "");
    project.door(&["lock", "--check"]).success();
}

#[test]
fn an_index_from_windows_gives_the_same_lock_and_a_malformed_entry_is_named() {
    let suite = [Suite::new("stable", [deb("a 1; Depends: b"), deb("b 1")])];
    let ((project, upstream), index) = (with_suites(&suite), suite[0].index());
    project.door(&["allow", "apt:a"]).success();
    let lock = project.read("allowlists/default.lock");
    suite[0].publish_index(&upstream, gzip(index.replace('\n', "\r\n").as_bytes()));
    std::fs::remove_file(project.path("allowlists/default.lock")).unwrap();
    project.door(&["lock"]).success();
    assert_eq!(project.read("allowlists/default.lock"), lock);
    suite[0].publish_index(&upstream, gzip(format!("{index}\nPackage: odd\nno field\nSize: 1\n").as_bytes()));
    project.door(&["lock", "--upgrade"]).exits(1).says("\"Package: odd\" is malformed");
}

#[test]
fn a_rule_is_wholly_denied_within_its_suite_and_through_its_only_provider() {
    let suites = [Suite::new("stable", [deb("a 1"), deb("b 1; Provides: virtual")]), Suite::new("later", [deb("a 2")])];
    let (project, _upstream) = with_suites(&suites);
    let rules = "[apt]\na = { suite = \"later\" }\nvirtual = \"*\"";
    project.allowlist("default", &format!("deny = [\"apt:a=2\", \"apt:b\"]\n{rules}"));
    project.door(&["lock"]).success().says("apt:a=2 is denied").says("apt:b=1 is denied");
}

#[test]
fn a_denial_for_one_platform_does_not_hide_why_another_lacks_the_package() {
    let suite = [Suite::new("stable", [deb("a 1")])];
    let (project, upstream) = with_suites(&suite);
    let (index, empty) = (gzip(suite[0].index().as_bytes()), gzip(b""));
    let other = Suite::INDEX.replace("amd64", "arm64");
    let release = format!("{} {} {} {other}\n", suite[0].release(Suite::INDEX, &index), sha256(&empty), empty.len());
    upstream.add_file(&suite[0].at("InRelease"), SigningKey::usual().sign(&release));
    upstream.add_file(&suite[0].at(&other), empty);
    let list = "platforms = [\"linux/amd64\", \"linux/arm64\"]\ndeny = [\"apt:a=1\"]\n[apt]\na = \"*\"";
    project.allowlist("default", list);
    project.door(&["lock"]).success().says("apt:a=1 is denied").says("is in none of the suites");
}
