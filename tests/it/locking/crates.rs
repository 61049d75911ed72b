//! Which crates get pinned.

use serde_json::json;

use super::*;

#[test]
fn a_range_passes_over_yanks_and_prereleases_but_an_exact_rule_does_not() {
    let upstream = Upstream::with_catalogue();
    upstream.add_crate(&Crate::new("adder", "2.0.0-rc.1"));
    for (allowlist, pinned) in [
        ("[cargo]\nadder = '*'", "adder 1.1.0"),
        ("[cargo]\nadder = ['=1.2.0', '=2.0.0-rc.1']", "adder 1.2.0, adder 2.0.0-rc.1"),
        ("[cargo]\nadder = { keep = 'all' }", "adder 1.0.0, adder 1.1.0"),
        ("[cargo]\ncalc = { dependencies = false }", "calc 1.0.0"),
        ("as_of = 2024-05-01\n[cargo]\ncalc = '1'", "adder 1.0.0, calc 1.0.0"),
        ("deny = ['cargo:adder@1.1.0']\n[cargo]\ncalc = '1'", "adder 1.0.0, calc 1.0.0"),
    ] {
        assert_eq!(pins(&Project::locked(&upstream, allowlist)), pinned, "{allowlist}");
    }
    unlocked(&upstream, "[cargo]\nadder = '3'")
        .door(&["lock"])
        .exits(1)
        .says("default.toml:2")
        .says("newest are 2.0.0-rc.1");
    unlocked(&upstream, "deny = ['cargo:adder']\n[cargo]\ncalc = '1'")
        .door(&["lock"])
        .exits(1)
        .says("cargo:adder is denied");
}

#[test]
fn the_walk_follows_features_as_cargos_lock_does() {
    let optional = || json!({ "optional": true });
    let top = Crate::new("top", "1.0.0")
        .depends_with("bare", "1", json!({ "default_features": false }))
        .depends_with("builder", "1", json!({ "kind": "build" }))
        .depends_with("tester", "1", json!({ "kind": "dev" }))
        .depends_with("windows", "1", json!({ "target": "cfg(windows)" }))
        .depends_with("alias", "1", json!({ "optional": true, "package": "renamed" }))
        .depends_with("implicit", "1", optional())
        .depends_with("weak", "1", optional())
        .feature("default", &["dep:alias"])
        .feature("more", &["bare/fancy", "weak?/nothing"]);
    let bare = Crate::new("bare", "1.0.0")
        .depends_with("usual", "1", optional())
        .depends_with("frills", "1", optional())
        .feature("default", &["usual"])
        .feature("fancy", &["dep:frills"]);
    let upstream = with_crates(&[top, bare, Crate::new("weak", "1.0.0").feature("nothing", &[])]);
    for name in ["builder", "tester", "windows", "renamed", "implicit", "usual", "frills"] {
        upstream.add_crate(&Crate::new(name, "1.0.0"));
    }
    for (rule, names) in [
        ("{ features = [], default_features = false }", "bare, builder, top, windows"),
        ("{ features = [] }", "bare, builder, renamed, top, windows"),
        ("{ features = ['implicit'], default_features = false }", "bare, builder, implicit, top, windows"),
        ("{ features = ['more'], default_features = false }", "bare, builder, frills, top, weak, windows"),
        ("'1'", "bare, builder, frills, implicit, renamed, top, weak, windows"),
    ] {
        let project = Project::locked(&upstream, &format!("[cargo]\ntop = {rule}"));
        assert_eq!(pins(&project).replace(" 1.0.0", ""), names, "{rule}");
        assert_eq!(via(&project, "bare"), ["cargo:top@1.0.0"]);
    }
    unlocked(&upstream, "[cargo]\ntop = { features = ['mor'] }")
        .door(&["lock"])
        .exits(1)
        .says("has no feature \"mor\"");
}

#[test]
fn compatible_requirements_share_a_version_and_old_exact_pins_point_to_lockfiles() {
    let user = |name, requirement| Crate::new(name, "1.0.0").depends("lib", requirement);
    let upstream = with_crates(&[
        user("any", "^1"),
        user("old", "=1.0.0"),
        user("new", "=1.1.0"),
        user("next", "^2"),
        user("pulled", "=1.2.0"),
    ]);
    ["1.0.0", "1.1.0", "2.0.0"].iter().for_each(|version| upstream.add_crate(&Crate::new("lib", version)));
    upstream.add_crate(&Crate::new("lib", "1.2.0").yanked());
    let project = Project::locked(&upstream, "[cargo]\nany = '1'\nold = '1'\nnext = '1'");
    assert_eq!(pins(&project), "any 1.0.0, lib 1.0.0, lib 2.0.0, next 1.0.0, old 1.0.0");
    project.door(&["allow", "cargo:new"]).success().says("no one version of cargo:lib suits all").says("`lockfiles`");
    project.door(&["allow", "cargo:pulled"]).exits(1).says("cargo:lib@1.2.0 is yanked").says("`lockfiles`");
}

#[test]
fn a_dependency_comes_from_its_parents_registry_unless_it_names_another() {
    let public = with_crates(&[Crate::new("inner", "1.9.0"), Crate::new("open", "1.0.0")]);
    let app = Crate::new("app", "1.0.0").depends("inner", "1").depends_with(
        "open",
        "1",
        json!({ "registry": public.url("/index/") }),
    );
    let lost =
        Crate::new("lost", "1.0.0").depends_with("far", "1", json!({ "registry": "https://other.example/index/" }));
    let private = with_crates(&[app, lost, Crate::new("inner", "1.0.0")]);
    let project = Project::new(&public);
    project.configure(&format!("[upstream.cargo.private]\nurl = '{}'", private.url("/index/")));
    project.door(&["allow", "cargo:app", "--upstream", "private"]).success();
    assert_eq!(pins(&project), "app 1.0.0, inner 1.0.0, open 1.0.0");
    assert_eq!(
        texts(&entries(&project, "default", "cargo"), |pin| &pin["upstream"]),
        ["private", "private", "default"]
    );
    project
        .door(&["allow", "cargo:lost", "--upstream", "private"])
        .exits(1)
        .says("a registry that door.toml does not have");
}

#[test]
fn build_time_code_is_listed_and_fails_the_check_until_approved() {
    let (upstream, rules) = (Upstream::with_catalogue(), "[cargo]\nscripted = '1'\n");
    let project = unlocked(&upstream, rules);
    project.door(&["lock"]).success().says("cargo:scripted@1.0.0: a build script");
    assert_eq!(project.door(&["lock", "--check", "--json"]).exits(1).json()["lists"][0]["blocked"][0]["needed"], true);
    let sha256 = crate::support::catalogue::krate("scripted", "1.0.0").sha256();
    project.allowlist("default", &format!("{rules}{}", approval("cargo:scripted@1.0.0", &sha256)));
    project.door(&["lock", "--check"]).success();
}
