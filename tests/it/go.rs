//! Go's rules, `go.sum` and the checksum database.

use serde_json::json;

use crate::support::{Module, ModuleProxy, Project, Upstream, assert_each, zip};

const COMMIT: &str = "v0.0.0-20240101000000-0123456789ab";

fn module(name: &str, version: &str, directives: &str) -> Module {
    Module::new(&format!("f.example/o/{name}"), version, &directives.replace("require ", "require f.example/o/"))
}

fn pinned(project: &Project) -> String {
    project.artifacts("go").join(" ").replace("f.example/o/", "")
}

#[test]
fn a_module_brings_the_versions_that_the_go_command_reads_and_selects() {
    let upstream = Upstream::start();
    let requires = format!("go 1.21\nrequire Old v1.0.0\nrequire lib/v2 v2.0.0\nrequire tip {COMMIT}");
    let modules = [
        module("app", "v1.0.0", &requires),
        module("Old", "v1.0.0", "require shared v1.0.0"),
        module("lib/v2", "v2.0.0", "go 1.21\nrequire shared v1.1.0"),
        module("tip", COMMIT, "").file("folder/", ""),
        module("shared", "v1.0.0", ""),
        module("shared", "v1.1.0", "go 1.21\nrequire pruned v1.0.0"),
        module("shared", "v1.2.0", ""),
    ];
    let project = ModuleProxy::with(&upstream, &modules);
    project.door(&["allow", "go:f.example/o/app"]).success();
    let both = |name: &str| format!("{name}.mod {name}.zip");
    let whole = ["Old@v1.0.0", "app@v1.0.0", "lib/v2@v2.0.0"].map(both).join(" ");
    assert_eq!(
        pinned(&project),
        format!("{whole} shared@v1.0.0.mod {} {}", both("shared@v1.1.0"), both(&format!("tip@{COMMIT}")))
    );

    let door = project.serve();
    let get = |path: &str| door.get(&format!("/go/f.example/o/{path}"));
    assert_eq!(get("%21old/@v/v1.0.0.zip").expect(200).body, modules[1].zip());
    assert_eq!(get("shared/@v/list").expect(200).text(), "v1.1.0\n");
    assert_eq!(get("tip/@v/list").expect(200).text(), "");
    for path in ["tip/@latest", "tip/@v/0123456.info"] {
        assert_eq!(get(path).expect(200).json(), json!({"Version": COMMIT, "Time": "2024-01-01T00:00:00Z"}));
    }
    get("shared/@v/v1.0.0.mod").expect(200);
    for (path, is_a_sign) in [
        ("shared/@v/v1.0.0.zip", true),
        ("app/v2/@v/list", true),
        ("other/@v/list", true),
        ("app/cmd/@v/list", false),
        ("@v/list", false),
    ] {
        get(path).expect(404);
        assert_eq!(project.requests().pop().unwrap()["detail"].is_null(), is_a_sign, "{path}");
    }
    get("Old/@v/list").expect(404);
    door.stop();

    let export = project.door(&["audit", "export", "--sandbox=anonymous", "--format=allowlist"]).success();
    project.allowlist("default", &export.stdout);
    project.door(&["lock"]).success();
    assert_eq!(pinned(&project), format!("{} shared@v1.0.0.mod", both("Old@v1.0.0")));
}

#[test]
fn a_query_means_what_it_does_to_the_go_command() {
    let upstream = Upstream::start();
    let dated =
        |version, year, directives| module("m", version, directives).committed(&format!("{year}-01-01T00:00:00Z"));
    let modules = [
        dated("v1.0.0", 2020, ""),
        dated("v1.0.1", 2021, ""),
        dated("v1.1.0", 2022, ""),
        dated("v1.2.0", 2023, "go 1.21\nretract v1.2.0"),
        dated("v1.3.0-rc.1", 2024, ""),
        dated("v2.0.0+incompatible", 2019, ""),
        module("m", COMMIT, ""),
    ];
    let project = ModuleProxy::with(&upstream, &modules);
    upstream.add_file("/go/f.example/o/m/@v/main.info", json!({"Version": COMMIT}).to_string());
    for (settings, query, version) in [
        ("", "*", "v1.1.0"),
        ("", "v1.0", "v1.0.1"),
        ("", "<v1.1", "v1.0.1"),
        ("", ">v1.0.0", "v1.0.1"),
        ("", "v2", "v2.0.0+incompatible"),
        ("", "v1.2.0", "v1.2.0"),
        ("as_of = \"2020-06-01\"", "*", "v1.0.0"),
        ("deny = [\"go:f.example/*@v1.1\"]", "*", "v1.0.1"),
        ("", "main", COMMIT),
    ] {
        project.allowlist("default", &format!("{settings}\n[go]\n\"f.example/o/m\" = \"{query}\""));
        project.door(&["lock", "--upgrade"]).success();
        assert_eq!(pinned(&project), format!("m@{version}.mod m@{version}.zip"), "{query}");
    }
    assert_eq!(project.serve().get("/go/f.example/o/m/@v/main.info").expect(200).json()["Version"], COMMIT);
    project.door(&["allow", "go:f.example/o/m@1.0.0"]).exits(2).says("Write v1.0.0");
    project.door(&["allow", "go:f.example/o/m/cmd/tool"]).exits(1).says("a package of go:f.example/o/m");
    project.door(&["allow", "go:f.example/o/m@v1.2.0"]).success();
    assert!(project.door(&["scan"]).text().contains("retracted"));
}

#[test]
fn only_what_the_signed_log_has_is_pinned() {
    let (honest, forged) = (module("m", "v1.0.0", ""), module("m", "v1.0.0", "").file("more.go", ""));
    let lookup = format!("{}/lookup/f.example/o/m@v1.0.0", ModuleProxy::DATABASE_PATH);
    let attempt = |tamper: &dyn Fn(&Upstream), words: &str| {
        let upstream = Upstream::start();
        let project = ModuleProxy::with(&upstream, std::slice::from_ref(&honest));
        tamper(&upstream);
        project.door(&["allow", "go:f.example/o/m"]).exits(1).says(words);
        assert!(!project.path("allowlists/default.lock").exists());
    };
    let swap = |upstream: &Upstream| upstream.swap("/go/f.example/o/m/@v/v1.0.0.zip", forged.zip());
    let edit = |upstream: &Upstream, old: &str, new: &str| {
        upstream.swap(&lookup, String::from_utf8(upstream.file(&lookup).unwrap()).unwrap().replace(old, new));
    };
    attempt(&swap, "the checksum database gives");
    attempt(&|it| it.swap("/go/f.example/o/m/@v/v1.0.0.mod", "module other.example"), "the checksum database gives");
    attempt(&|it| (swap(it), edit(it, &honest.sums()[0], &forged.sums()[0])).1, "not in its signed log");
    attempt(&|it| it.corrupt(&format!("{}/tile/8/0/000", ModuleProxy::DATABASE_PATH)), "not in its signed log");
    attempt(&|it| edit(it, "tree\n301\n", "tree\n302\n"), "no good signature");
    attempt(&|it| it.answer(&lookup, crate::support::Reply::new(404)), "is not in the checksum database");
    attempt(&|it| it.swap("/go/f.example/o/m/@v/v1.0.0.zip", zip([("elsewhere/go.mod", "")])), "no certain hash");
}

#[test]
fn a_go_sum_is_checked_and_a_version_may_have_only_its_go_mod() {
    let upstream = Upstream::start();
    let [used, compared, listed] = [module("a", "v1.1.0", ""), module("a", "v1.0.0", ""), module("b", "v1.0.0", "")];
    let project = ModuleProxy::with(&upstream, &[used.clone(), compared.clone(), listed.clone()]);
    let sums = [used.sums().concat(), compared.sums()[1].clone(), listed.sums()[1].clone()].concat();
    project.write("go.sum", sums.replace('\n', "\r\n"));
    project.write("go.mod", "module project\ngo 1.21\nrequire f.example/o/a v1.1.0\n");
    project.door(&["allow", "--from=go.sum"]).success();
    assert_eq!(pinned(&project), "a@v1.0.0.mod a@v1.1.0.mod a@v1.1.0.zip b@v1.0.0.mod");
    assert_each(upstream.take_requests(), |request| !request.mentions("sumdb"));

    // Before Go 1.17, `go mod download` takes every module.
    project.write("go.mod", "module project\ngo 1.16\n");
    project.door(&["lock"]).success();
    assert!(pinned(&project).starts_with("a@v1.0.0.mod a@v1.1.0.mod") && pinned(&project).ends_with("b@v1.0.0.zip"));

    project.write("go.sum", used.file("more.go", "").sums().concat());
    project.door(&["lock"]).exits(1).says("hash mismatch").says("go.sum:2");
    project.write("go.sum", format!("{sums}=======\n"));
    project.door(&["lock"]).exits(2).says("go.sum:5");
    project.door(&["allow", "--from=go.mod", "--list=other"]).exits(2).says("Give its go.sum");
}

#[test]
fn a_private_owner_is_never_asked_of_the_public_proxy_or_database() {
    let (public, private) = (Upstream::start(), Upstream::start());
    let project = ModuleProxy::with(&public, &[module("open", "v1.0.0", "")]);
    let requires = "require f.example/corp/b v1.0.0\nrequire f.example/o/open v1.0.0\nrequire f.example/o/gone v0.0.0";
    Module::new("f.example/corp/a", "v1.0.0", requires).publish(&private, "");
    Module::new("f.example/corp/b", "v1.0.0", "").publish(&private, "");
    project.configure(&format!("upstream.go.corp.url = {:?}", private.url("/")));
    let allow = || project.door(&["allow", "go:f.example/corp/a", "--upstream=corp"]);
    allow().exits(2).says("needs a `checksum_db`");
    project.configure("upstream.go.corp.checksum_db = \"off\"");
    allow().success().says("go:f.example/o/gone@v0.0.0 is not at its upstream");
    assert_eq!(project.artifacts("go").len(), 6);
    assert_each(public.take_requests(), |request| !request.mentions("corp"));
    project.door(&["boundary"]).success().says("checksum_db");
}

#[test]
fn a_go_mod_cannot_hide_a_python_project() {
    let upstream = Upstream::start();
    let project = ModuleProxy::with(&upstream, &[module("m", "v1.0.0", "").trailing(&zip([("p/setup.py", "")]))]);
    project.door(&["allow", "go:f.example/o/m"]).success();
    assert_eq!(Vec::from_iter(project.waiting().into_values()), [["ambiguous-archive", "sdist"]]);
    project.serve().get("/go/f.example/o/m/@v/v1.0.0.mod").expect(403);
}

#[test]
fn countless_requirements_are_refused() {
    let (upstream, lines) = (Upstream::start(), format!("require(\n{})", "x\n".repeat(400_000)));
    let flood = ["a", "b", "c"].map(|name| module(name, "v1.0.0", &lines));
    let app = module("app", "v1.0.0", "require a v1.0.0\nrequire b v1.0.0\nrequire c v1.0.0");
    let project = ModuleProxy::with(&upstream, &[&flood[..], &[app]].concat());
    project.door(&["allow", "go:f.example/o/app"]).exits(1).says("over a million requirements");
}
