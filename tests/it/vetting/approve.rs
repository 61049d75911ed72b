use std::fs;

use serde_json::json;

use super::{LIST, LOCK, approve, each, edit, fake_git, is_served};
use crate::support::{Crate, Model, Project, Release, Upstream, catalogue};

fn scripted(version: &str, script: &str) -> Crate {
    Crate::new("probe", version).file("build.rs", script)
}

#[test]
fn each_kind_of_code_is_shown_and_served_only_once_approved() {
    let upstream = Upstream::with_catalogue();
    upstream.add_crate(&scripted("1.0.0", "fn main() { probe_the_compiler() }"));
    let rules = "# Why we need these.\n[pypi]\nhooked = \"*\" # a hook\n[cargo]\nprobe = \"1\"\ntwice = \"1\"\n[oci]\nonbuild = \"1.0\"\n";
    let project = Project::locked(&upstream, rules);
    upstream.switch_off();
    let door = project.serve();
    for (package, path, code) in [
        ("pypi:hooked", catalogue::wheel("hooked", "1.0.0").door_path(), "| import "),
        ("cargo:probe@1.0.0", "/cargo/crates/probe/1.0.0/download".into(), "| fn main() { probe_the_compiler() }"),
        ("cargo:twice", "/cargo/crates/twice/1.0.0/download".into(), "proc_macro"),
        ("oci:onbuild:1.0", "/v2/library/onbuild/manifests/1.0".into(), "| ONBUILD RUN make"),
    ] {
        door.get(&path).expect(403);
        approve(&project, &[package, "--reason", "read \"all\" of it"]).success().says(code).says("Approved");
        project.door(&["reload"]).success();
        door.get(&path).expect(200);
    }
    let list = project.read(LIST);
    assert!(list.starts_with(rules), "{list}");
    let approvals = &toml::from_str::<serde_json::Value>(&list).unwrap()["approve"];
    let wheel = catalogue::wheel("hooked", "1.0.0").sha256();
    let first = json!({"package": "pypi:hooked==1.0.0", "sha256": wheel, "reason": "read \"all\" of it", "by": "ops@example.com"});
    assert_eq!(approvals[0], first);
    approve(&project, &["pypi:hooked", "--reason", "again"]).success().says("Nothing waits");
    assert_eq!(project.read(LIST), list);
}

#[test]
fn without_a_terminal_or_a_reason_nothing_is_written() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "[pypi]\nhooked = \"*\"");
    let before = project.read(LIST);
    approve(&project, &["pypi:hooked"]).exits(2).says("| import ").says("no terminal").says("--reason");
    approve(&project, &["--pending", "--reason", "fine"]).exits(2).says("--all");
    approve(&project, &["--pending", "--all"]).exits(2).says("--reason");
    approve(&project, &["pypi:hooked", "--reason", " "]).exits(2).says("cannot be empty");
    approve(&project, &["pypi:hooked", "--reason", "x", "--expires", "2001-01-01"]).exits(2).says("in the future");
    approve(&project, &["pypi:hooked", "pypi:hello", "--reason", "x"]).exits(2).says("pypi:hello is not pinned");
    approve(&project, &["pypi:hooked", "--reason", "x", "--dry-run"]).success().says("Would approve");
    let report = approve(&project, &["--pending", "--dry-run", "--json"]).success().json();
    assert_eq!(each(&report["reviewed"], "package"), ["pypi:hooked==1.0.0"]);
    assert_eq!(project.read(LIST), before);
}

#[test]
fn the_approver_is_gits_user_or_else_the_login_name() {
    let upstream = Upstream::with_catalogue();
    let mut project = Project::locked(&upstream, "[cargo]\nscripted = \"1\"\ntwice = \"1\"");
    project.door(&["approve", "cargo:twice", "--reason", "x"]).exits(2).says("--by");
    project.set_env("USER", "login");
    project.door(&["approve", "cargo:twice", "--reason", "x"]).success();
    fake_git(&project, "[ \"$*\" = 'config user.email' ] && echo git@example.com");
    project.door(&["approve", "cargo:scripted", "--reason", "x"]).success();
    assert_eq!(
        each(&toml::from_str::<serde_json::Value>(&project.read(LIST)).unwrap()["approve"], "by"),
        ["login", "git@example.com"]
    );
}

#[test]
fn package_text_stays_text() {
    let upstream = Upstream::start();
    let script = format!("\x1b[2J\u{202e}\rsafe\nApproved cargo:probe\n{}last_line();", "// padding\n".repeat(5000));
    upstream.add_crate(&scripted("1.0.0", &script));
    let project = Project::locked(&upstream, "[cargo]\nprobe = \"1\"");
    let shown = approve(&project, &["cargo:probe", "--dry-run"]).success();
    let shown = shown.says(r"| \u{1b}[2J\u{202e}\rsafe").says("| Approved cargo:probe").says("NOT SHOWN");
    shown.never_says("\x1b").never_says("\r").never_says("\u{202e}").never_says("last_line");
    approve(&project, &["cargo:probe", "--dry-run", "--full"]).success().says("| last_line();").never_says("NOT SHOWN");
}

#[test]
fn an_upgrade_shows_its_difference_even_with_an_empty_store() {
    let upstream = Upstream::start();
    upstream.add_crate(&scripted("1.0.0", "fn main() {\n    old();\n}\n"));
    upstream.add_crate(&scripted("1.1.0", "fn main() {\n    new();\n}\n"));
    let project = Project::locked(&upstream, "[cargo]\nprobe = \"=1.0.0\"");
    approve(&project, &["cargo:probe", "--reason", "only probes"]).success();
    edit(&project, LIST, "\"=1.0.0\"", "\"=1.1.0\"");
    project.door(&["lock"]).success();
    fs::remove_dir_all(project.path(".door/store")).unwrap();
    let shown = approve(&project, &["--pending", "--dry-run"]).success();
    shown.says("Compared with cargo:probe@1.0.0").says("only probes").says("| -    old();").says("| +    new();");
}

#[test]
fn unchanged_goes_by_the_crates_that_cargo_would_link() {
    let upstream = Upstream::start();
    let release = |version, declared: [&str; 2], listed: [&str; 2]| {
        let tables = format!("[build-dependencies]\na.package = '{}'\nb.package = '{}'", declared[0], declared[1]);
        let need = |(name, package)| serde_json::json!({"name": name, "req": "1", "kind": "build", "package": package});
        let needs = Vec::from_iter(["a", "b"].into_iter().zip(listed).map(need));
        scripted(version, "fn main() { a::go() }").manifest(&tables).index_field("deps", needs)
    };
    let (same, swapped) = (["one", "two"], ["two", "one"]);
    for package in [
        release("1.0.0", same, same),
        release("1.1.0", same, same),
        release("1.2.0", swapped, swapped),
        release("1.3.0", same, ["two", "two"]),
        Crate::new("one", "1.0.0"),
        Crate::new("two", "1.0.0"),
    ] {
        upstream.add_crate(&package);
    }
    let project = Project::locked(&upstream, "[cargo]\nprobe = { version = '1', keep = 'all' }");
    approve(&project, &["cargo:probe@1.0.0", "--reason", "read it"]).success();
    let report = approve(&project, &["--unchanged", "--json"]).success().json();
    assert_eq!(each(&report["approved"], "package"), ["cargo:probe@1.1.0"]);
    approve(&project, &["cargo:probe@1.3.0", "--dry-run"]).success().says("only the index names").says("a = two");
}

#[test]
fn unchanged_takes_only_the_same_script_with_the_same_modules_and_dependencies() {
    let upstream = Upstream::start();
    let release = |version| scripted(version, "mod helper;").file("helper.rs", "fn a() {}").file("src/lib.rs", version);
    let macros = |version| Crate::new("macros", version).build_script().proc_macro();
    for package in [
        release("1.0.0"),
        release("1.1.0"),
        release("1.2.0").file("helper.rs", "fn b() {}"),
        release("1.3.0").manifest("[build-dependencies]\nother = \"1\""),
        release("1.4.0").file("build.rs", "mod helper; // more"),
        Crate::new("copy", "1.0.0").file("build.rs", "mod helper;").file("helper.rs", "fn a() {}"),
        macros("1.0.0"),
        macros("1.1.0"),
    ] {
        upstream.add_crate(&package);
    }
    let rules = ["probe", "macros", "copy"].map(|name| format!("{name} = {{ version = \"1\", keep = \"all\" }}\n"));
    let project = Project::locked(&upstream, &format!("[cargo]\n{}", rules.concat()));
    approve(&project, &["cargo:probe@1.0.0", "cargo:macros@1.0.0", "--reason", "read it", "--expires", "90d"])
        .success();
    let report = approve(&project, &["--unchanged", "--json"]).success().json();
    assert_eq!(each(&report["approved"], "package"), ["cargo:probe@1.1.0"]);
    assert!(
        each(&report["approved"], "reason")[0].ends_with("cargo:probe@1.0.0, of which ops@example.com wrote: read it")
    );
    assert!(report["approved"][0]["expires"].is_string());
    assert_eq!(report["pending"].as_array().unwrap().len(), 5);
}

#[test]
fn unchanged_takes_a_script_however_its_manifest_spells_it() {
    let upstream = Upstream::start();
    for version in ["1.0.0", "1.1.0"] {
        let manifest = format!("[package]\nname = \"probe\"\nversion = \"{version}\"\nbuild = \"./gen/../make.rs\"\n");
        upstream.add_crate(&Crate::new("probe", version).file("Cargo.toml", manifest).file("make.rs", "fn main() {}"));
    }
    let project = Project::locked(&upstream, "[cargo]\nprobe = { version = \"1\", keep = \"all\" }");
    approve(&project, &["cargo:probe@1.0.0", "--reason", "read it"]).success();
    let report = approve(&project, &["--unchanged", "--json"]).success().json();
    assert_eq!(each(&report["approved"], "package"), ["cargo:probe@1.1.0"]);
}

#[test]
fn unchanged_takes_no_other_script_among_the_same_files() {
    let upstream = Upstream::start();
    for (version, script) in [("1.0.0", "a.rs"), ("1.1.0", "b.rs")] {
        let manifest = format!("[package]\nname = \"probe\"\nversion = \"{version}\"\nbuild = \"{script}\"\n");
        let package = Crate::new("probe", version).file("Cargo.toml", manifest);
        upstream
            .add_crate(&package.file("a.rs", r#"const B: &str = "b.rs";"#).file("b.rs", r#"const A: &str = "a.rs";"#));
    }
    let project = Project::locked(&upstream, "[cargo]\nprobe = { version = \"1\", keep = \"all\" }");
    approve(&project, &["cargo:probe@1.0.0", "--reason", "read it"]).success();
    assert_eq!(each(&approve(&project, &["--unchanged", "--json"]).success().json()["pending"], "package").len(), 1);
}

#[test]
fn unchanged_takes_nothing_that_it_cannot_follow_for_certain() {
    let upstream = Upstream::start();
    let cases = [
        ("inline", "mod gen { pub mod util; }", "gen/util.rs"),
        ("moved", "#[path = \"gen\"] mod a { pub mod util; }", "gen/util.rs"),
        ("commented", "#[path /**/ = \"gen/util.rs\"] mod util;", "gen/util.rs"),
        ("renamed", "use std::include as take; take!(\"gen/util.rs\");", "gen/util.rs"),
        ("made", "macro_rules! m { () => { mod util; } } mod gen { m!(); }", "gen/util.rs"),
        ("started", "fn main() { Command::new(\"sh\").arg(\"./gen/run.sh\"); }", "gen/run.sh"),
        ("joined", r#"fn main() { run(concat!(env!("CARGO_MANIFEST_DIR"), "/gen/run.sh")); }"#, "gen/run.sh"),
        ("formatted", r#"fn main() { run(format!("{folder}/gen/run.sh")); }"#, "gen/run.sh"),
        ("raw", r##"fn main() { run(r#"gen/run.sh"#); }"##, "gen/run.sh"),
        ("line", r#"fn main() { run("set -e\nsh \"gen/run.sh\";"); }"#, "gen/run.sh"),
        ("parts", r#"fn main() { run(Path::new("gen").join("run.sh")); }"#, "gen/run.sh"),
        ("folder", r#"fn main() { run(format!("{gen}/run.sh")); }"#, "gen/run.sh"),
        ("glued", r#"fn main() { run(format!("{folder}run.sh")); }"#, "run.sh"),
        ("climbing", r#"fn main() { run_in("gen/sub", "../run.sh"); }"#, "gen/run.sh"),
        ("quoted", r#"fn main() { run("sh 'my gen.sh'"); }"#, "my gen.sh"),
        ("followed", r#"fn main() { run("sh gen.sh$MORE"); }"#, "gen.sh"),
        ("windows", r#"fn main() { run("gen\\run.sh"); }"#, "gen/run.sh"),
        ("apostrophe", r#"fn main() { run("it\'s.sh"); }"#, "it's.sh"),
        ("braces", r#"fn main() { run(format!("gen{{1}}.sh")); }"#, "gen{1}.sh"),
        ("dotted", r#"macro_rules! m { (. $a:ident) => { $a!("ge", "n.sh") } } m!(.concat);"#, "gen.sh"),
        ("watching", r#"fn main() { run("sh 'my gen.sh'; echo cargo:rerun-if-changed=a"); }"#, "my gen.sh"),
        ("edition", r##"skip!(cr#"a"); mod util; skip!("b"#);"##, "util.rs"),
        ("label", "fn a() { 'r: { break 'r\"\\\"\"; } }\nmod util;\n// \"; } }", "util.rs"),
        ("shadow", "macro_rules! d { ($n:ident) => { use m as $n; } } vec! { mod gen { mod util; } }", "util.rs"),
        ("linked", "fn main() {}", "libgcc_s.so.1"),
        ("lifetime", "m!{'r#r\"\\\"} mod util; // \"}", "util.rs"),
        ("decoy", "fn f() -> r#mod gen { mod util; }", "util.rs"),
        ("keyword", "r#if! { pub mod util; }", "gen/util.rs"),
        ("accented", "mod e\u{301} { pub mod util; }", "\u{e9}/util.rs"),
        ("option", r#"fn main() { run("--file=gen.mk"); }"#, "gen.mk"),
        ("letter", r#"fn main() { run("-fgen.mk"); }"#, "gen.mk"),
        ("pieces", r#"fn main() { run(concat!("gen", ".sh")); }"#, "gen.sh"),
        ("variable", r#"fn main() { run(concat!(env!("CARGO_PKG_NAME"), ".sh")); }"#, "variable.sh"),
        ("tokens", "fn main() { run(stringify!(gen.sh)); }", "gen.sh"),
        ("alias", r#"use std::concat as join; fn main() { run(join!("gen", ".sh")); }"#, "gen.sh"),
        ("continued", "fn main() { run(\"ge\\\r\n  n.sh\"); }", "gen.sh"),
        ("escaped", r#"fn main() { run("\x67en/run.sh"); }"#, "gen/run.sh"),
    ];
    let mut rules = String::from("[cargo]\n");
    for (name, script, changing) in cases.into_iter().chain([("same", "mod gen { pub mod util; }", "src/lib.rs")]) {
        for version in ["1.0.0", "1.1.0"] {
            let package =
                Crate::new(name, version).file("build.rs", script).file("util.rs", "").file("gen/util.rs", "");
            let package = package.file("e\u{301}/util.rs", "");
            upstream.add_crate(&package.file(changing, format!("// {version}")));
        }
        rules += &format!("{name} = {{ version = \"1\", keep = \"all\" }}\n");
    }
    let project = Project::locked(&upstream, &rules);
    for name in cases.iter().map(|case| case.0).chain(["same"]) {
        approve(&project, &[&format!("cargo:{name}@1.0.0"), "--reason", "read it"]).success();
    }
    let report = approve(&project, &["--unchanged", "--json"]).success().json();
    assert_eq!(each(&report["approved"], "package"), ["cargo:same@1.1.0"]);
}

#[test]
fn a_macro_that_returns_as_a_build_script_is_changed() {
    let upstream = Upstream::start();
    for (name, path) in [("lib", "src/lib.rs"), ("usual", "build.rs")] {
        let releases = [
            ("1.0.0", format!("build = false\n[lib]\nproc-macro = true\npath = {path:?}")),
            ("1.1.0", format!("build = {path:?}")),
        ];
        for (version, rest) in releases {
            let manifest = format!("[package]\nname = {name:?}\nversion = {version:?}\n{rest}\n");
            upstream.add_crate(&Crate::new(name, version).file("Cargo.toml", manifest).file(path, "fn main() {}"));
        }
    }
    let both = "{ version = \"1\", keep = \"all\" }";
    let project = Project::locked(&upstream, &format!("[cargo]\nlib = {both}\nusual = {both}"));
    approve(&project, &["cargo:lib@1.0.0", "cargo:usual@1.0.0", "--reason", "read it"]).success();
    let report = approve(&project, &["--unchanged", "--json"]).success().json();
    assert_eq!(report["approved"], json!([]));
    project.door(&["lock"]).success().says("Blocked until approved: 2 files");
}

#[test]
fn a_path_that_goes_back_through_a_backslash_shows_no_decoy() {
    let upstream = Upstream::start();
    let manifest = "[package]\nname = 'a'\nversion = '1.1.0'\nbuild = 'other/..\\x/../build.rs'\n";
    upstream.add_crate(&Crate::new("a", "1.0.0").build_script());
    upstream
        .add_crate(&Crate::new("a", "1.1.0").build_script().file("Cargo.toml", manifest).file("other/build.rs", ""));
    let pyproject = "[build-system]\nrequires = []\nbuild-backend = 'be'\nbackend-path = ['o/..\\x/..']\n";
    let release = Release::new("b", "1.0").file("pyproject.toml", pyproject).file("be.py", "");
    upstream.add_distribution(&release.file("o/be.py", "what_pip_runs()").sdist());
    let project = Project::locked(&upstream, "[pypi]\nb = '*'\n[cargo]\na = { version = '1', keep = 'all' }");
    approve(&project, &["cargo:a@1.0.0", "--reason", "read it"]).success();
    assert_eq!(approve(&project, &["--unchanged", "--json"]).success().json()["approved"], json!([]));
    approve(&project, &["--pending", "--dry-run"]).says("what_pip_runs()");
}

#[test]
fn a_backend_that_cannot_be_told_for_certain_gets_a_warning() {
    let system =
        |backend: &str| format!("[build-system]\nrequires = []\nbuild-backend = '{backend}'\nbackend-path = ['.']");
    for (pyproject, is_plain) in [
        (system("be"), true),
        ("[build-system]\nrequires = []".into(), true),
        (system(" be"), false),
        (system("\u{ff42}e"), false),
        (system("be") + "\n[tool.a]\nb = 99999999999999999999", false),
        ("build-system = [[], 'be', ['.']]".into(), false),
    ] {
        let upstream = Upstream::start();
        upstream
            .add_distribution(&Release::new("a", "1.0").file("pyproject.toml", &*pyproject).file("be.py", "").sdist());
        let shown = approve(&Project::locked(&upstream, "[pypi]\na = '*'"), &["--pending", "--dry-run"]).success();
        assert_eq!(!shown.stdout.contains("could not find for certain"), is_plain, "{pyproject}");
    }
}

#[test]
fn a_review_shows_what_the_same_bytes_would_run_under_another_name() {
    let upstream = Upstream::start();
    let hooked = |name| Release::new(name, "1.0").file(&format!("{name}.pth"), "import os");
    upstream.add_distribution(&hooked("a").file("setup.py", "as_an_sdist()").wheel());
    upstream.add_distribution(&hooked("b").file("b/setup.py", "only_a_module()").wheel());
    let model = Model::new("o/m", "2024-01-01T00:00:00Z").file("vocab.bin", "as_a_module()");
    model.file("weights.bin", "\0opaque").publish(&upstream);
    let project = Project::locked(&upstream, "[pypi]\na = '*'\nb = '*'");
    Model::configure(&project, &upstream);
    project.door(&["allow", "hf:o/m", "--files", "*"]).success();
    let shown = approve(&project, &["--pending", "--dry-run"]).success().says("as_an_sdist()").says("as_a_module()");
    shown.says("weights.bin is NOT SHOWN").never_says("only_a_module()");
}

#[test]
fn no_decoy_takes_the_place_of_the_code_that_runs() {
    let upstream = Upstream::start();
    let with_backend =
        |folder| format!("[build-system]\nrequires = []\nbuild-backend = 'be'\nbackend-path = ['{folder}']");
    let hook = "a-1.0.data/purelib/a.pth";
    let wheel = Release::new("a", "1.0").file(hook, "import in_the_wheel").file(&format!("x/{hook}"), "import decoy");
    upstream.add_distribution(&wheel.file("a-1.0.dist-info/pyproject.toml", with_backend(hook)).wheel());
    let sdist = Release::new("b", "1.0").file("pyproject.toml", with_backend(".")).file("be.py", "");
    upstream.add_distribution(&sdist.file("__pycache__/be.cpython-312.pyc", "\0").sdist());
    let package = Crate::new("c", "1.0.0").manifest("build = 'c-1.0.0/package.json'");
    let package = package.file("c-1.0.0/package.json", "fn main() { in_the_crate() }");
    upstream.add_crate(&package.file("package.json", r#"{"scripts": {"install": "for_npm"}}"#));
    let mut both = Release::new("d", "1.0").file("d.pth", "import as_a_wheel").file("setup.py", "").wheel();
    both.filename = "d-1.0.zip".into();
    upstream.add_distribution(&both);
    let project = Project::locked(&upstream, "[pypi]\na = '*'\nb = '*'\nd = '*'\n[cargo]\nc = '1'");
    for (package, code) in [
        ("pypi:a", "in_the_wheel"),
        ("pypi:b", "be.cpython-312.pyc: compiled code"),
        ("cargo:c", "in_the_crate"),
        ("cargo:c", "for_npm"),
        ("pypi:d", "as_a_wheel"),
    ] {
        approve(&project, &[package, "--dry-run"]).success().says(code);
    }
}

#[test]
fn no_key_hides_a_table_of_the_manifest() {
    let upstream = Upstream::start();
    let hidden = |table: &str, key: &str| format!("{table}\"\\u0024__toml_private_datetime\" = '1979-05-27'\n{key}");
    upstream.add_crate(&scripted("1.0.0", "fn main() {}"));
    upstream.add_crate(&scripted("1.0.1", "fn main() {}").manifest(&hidden("", "build = 'b.rs'")).file("b.rs", ""));
    upstream.add_crate(&Crate::new("other", "1.0.0").manifest(&hidden("[lib]\n", "proc-macro = true")));
    upstream
        .add_crate(&Crate::new("third", "1.0.0").file("rust-toolchain.toml", hidden("[toolchain]\n", "path = '/t'")));
    let project =
        Project::locked(&upstream, "[cargo]\nother = '1'\nthird = '1'\nprobe = { version = '1', keep = 'all' }");
    approve(&project, &["cargo:probe@1.0.0", "--reason", "read"]).success();
    approve(&project, &["--unchanged"]).success();
    for package in ["cargo:probe@1.0.1", "cargo:other", "cargo:third"] {
        assert!(!is_served(&project, package), "{package}");
    }
}

#[test]
fn all_approves_only_what_a_dry_run_lists() {
    let upstream = Upstream::start();
    let pyproject = "[build-system]\nrequires = [\"backend\"]\nbuild-backend = \"backend\"\n";
    upstream.add_distribution(&Release::new("old", "1.0").file("pyproject.toml", pyproject).sdist());
    upstream.add_distribution(&Release::new("backend", "1.0").file("backend.pth", "import backend").wheel());
    let project = Project::locked(&upstream, "[pypi]\nold = \"*\"");
    for expected in ["pypi:old==1.0", "pypi:backend==1.0"] {
        let listed = approve(&project, &["--pending", "--dry-run", "--json"]).success().json();
        let done = approve(&project, &["--pending", "--all", "--reason", "read", "--json"]).success().json();
        assert_eq!(each(&listed["reviewed"], "package"), [expected]);
        assert_eq!(each(&done["approved"], "package"), [expected]);
    }
    project.door(&["lock", "--check"]).success();
}

#[test]
fn crates_that_the_platforms_never_need_are_set_aside() {
    let upstream = Upstream::start();
    let on = |target: &str| json!({ "target": target });
    let crates = [
        Crate::new("top", "1.0.0").depends_with("win", "1", on("cfg(windows)")).depends_with(
            "nix",
            "1",
            on("cfg(unix)"),
        ),
        Crate::new("win", "1.0.0").depends("deep", "1").build_script(),
        Crate::new("deep", "1.0.0").build_script(),
        Crate::new("nix", "1.0.0").build_script(),
    ];
    crates.iter().for_each(|package| upstream.add_crate(package));
    let project = Project::locked(&upstream, "[cargo]\ntop = \"1\"");
    project.door(&["lock", "--check"]).exits(1);
    let report = approve(&project, &["--pending", "--all", "--reason", "read", "--json"]).success().json();
    assert_eq!(each(&report["approved"], "package"), ["cargo:nix@1.0.0"]);
    assert_eq!(each(&report["set_aside"], "package"), ["cargo:deep@1.0.0", "cargo:win@1.0.0"]);
    project.door(&["lock", "--check"]).success();

    // A project that names a crate itself may need it anywhere.
    let source = format!("sparse+{}", upstream.url("/index/"));
    let entry = |locked: &Crate| {
        format!(
            "[[package]]\nname = '{}'\nversion = '1.0.0'\nsource = '{source}'\nchecksum = '{}'\n",
            locked.name,
            locked.sha256()
        )
    };
    let app = "[[package]]\nname = 'app'\nversion = '0.1.0'\ndependencies = ['top', 'deep']\n";
    project.write("Cargo.lock", format!("version = 4\n{app}{}", crates.iter().map(entry).collect::<String>()));
    project.door(&["allow", "--from", "Cargo.lock", "--list", "app"]).success();
    let report = approve(&project, &["--all", "--reason", "read", "--list", "app", "--json"]).success().json();
    assert_eq!(each(&report["set_aside"], "package"), ["cargo:win@1.0.0"]);
    approve(&project, &["--all", "--unneeded", "--reason", "read", "--list", "app"])
        .success()
        .says("Approved cargo:win");
}

#[test]
fn an_approved_sdist_brings_its_build_requirements() {
    let upstream = Upstream::start();
    let pyproject = "[build-system]\nrequires = [\"backend\"]\nbuild-backend = \"backend\"\n";
    upstream.add_distribution(
        &Release::new("old", "1.0").file("pyproject.toml", pyproject).file("setup.py", "setup()").sdist(),
    );
    upstream.add_distribution(&Release::new("backend", "1.0").file("backend.pth", "import backend").wheel());
    let project = Project::locked(&upstream, "[pypi]\nold = \"*\"");
    assert!(!project.read(LOCK).contains("backend"));

    let failing = Project::locked(&upstream, "[pypi]\nold = \"*\"");
    upstream.answer("/simple/backend/", crate::support::Reply::new(404));
    let output =
        approve(&failing, &["pypi:old", "--reason", "plain"]).says("the approval is written").says("door lock");
    assert!(output.code != Some(0) && is_served(&failing, "pypi:old"));
    upstream.restore("/simple/backend/");

    let output = approve(&project, &["pypi:old", "--reason", "plain"]).success();
    output.says("| setup()").says("Pinned for building: pypi:backend==1.0").says("Still waiting: 1 file");
    assert!(is_served(&project, "pypi:old") && !is_served(&project, "pypi:backend"));
}

#[test]
fn approving_a_bases_sdist_names_the_way_to_its_build_requirements() {
    let upstream = Upstream::start();
    let pyproject = "[build-system]\nrequires = [\"backend\"]\nbuild-backend = \"backend\"\n";
    upstream.add_distribution(&Release::new("old", "1.0").file("pyproject.toml", pyproject).sdist());
    upstream.add_distribution(&Release::new("backend", "1.0").wheel());
    let project = Project::new(&upstream);
    project.allowlist("base", "[pypi]\nold = \"*\"");
    project.allowlist("default", "extends = [\"base\"]");
    project.door(&["lock"]).success();
    approve(&project, &["pypi:old", "--reason", "plain"]).success().says("door allow pypi:old==1.0");
    project.door(&["allow", "pypi:old==1.0"]).success();
    assert!(is_served(&project, "pypi:old") && is_served(&project, "pypi:backend"));
}

#[test]
fn any_release_covers_the_same_hook_and_no_other_code() {
    let upstream = Upstream::with_catalogue();
    for (version, hook) in [("1", "import a"), ("2", "import a"), ("3", "import b")] {
        upstream.add_distribution(&Release::new("tool", version).file("tool.pth", hook).wheel());
    }
    let project = Project::locked(&upstream, "[pypi]\ntool = { version = \"*\", keep = 3 }\n[cargo]\nscripted = \"1\"");
    approve(&project, &["pypi:tool==1", "--any-release", "--reason", "a shim"]).success();
    assert_eq!(
        ["pypi:tool==1", "pypi:tool==2", "pypi:tool==3"].map(|package| is_served(&project, package)),
        [true, true, false]
    );
    approve(&project, &["cargo:scripted", "--any-release", "--reason", "x"]).exits(2).says("one file only");
    approve(&project, &["--all", "--any-release", "--reason", "x"]).success().says("so only its files are");
    assert!(is_served(&project, "cargo:scripted") && is_served(&project, "pypi:tool==3"));
}

#[test]
fn a_broken_archive_is_blocked_and_findings_are_cached() {
    let upstream = Upstream::start();
    let mut wheel = Release::new("odd", "1.0").wheel();
    wheel.bytes.extend(b"trailing");
    upstream.add_distribution(&wheel);
    let project = Project::locked(&upstream, "[pypi]\nodd = \"*\"");
    project.door(&["explain", "pypi:odd"]).success().says("refused").says("data follows the end");
    let (lock, cached) = (project.read(LOCK), project.saved_findings());
    let entry = cached.iter().find(|path| path.extension().is_none()).unwrap();
    let relock = || {
        fs::remove_file(project.path(LOCK)).unwrap();
        project.door(&["lock"]).success();
        project.read(LOCK)
    };
    let entry = project.root().join(entry);
    fs::write(&entry, fs::read_to_string(&entry).unwrap().replace("data follows", "as cached")).unwrap();
    assert!(relock().contains("as cached"));
    fs::write(&entry, "{").unwrap();
    assert_eq!(relock(), lock);
}

#[test]
fn a_build_script_that_is_named_as_compiled_code_is_shown() {
    let upstream = Upstream::start();
    upstream.add_crate(&Crate::new("odd", "1.0.0").manifest("build = 'gen.so'").file("gen.so", "fn main() { this() }"));
    approve(&Project::locked(&upstream, "[cargo]\nodd = '*'"), &["--pending", "--dry-run"]).says("this()");
}

#[test]
fn a_crates_npm_scripts_are_shown_and_its_own_compiler_waits() {
    let upstream = Upstream::start();
    upstream.add_crate(&scripted("1.0.0", "").file("package.json", r#"{"scripts": {"postinstall": "run-this"}}"#));
    upstream.add_crate(&Crate::new("compiler", "1.0.0").file("rust-toolchain", "/proc/self/cwd/own\n"));
    upstream.add_crate(&Crate::new("channel", "1.0.0").file("rust-toolchain", "1.80\n"));
    let project = Project::locked(&upstream, "[cargo]\nprobe = '*'\ncompiler = '*'\nchannel = '*'");
    approve(&project, &["--pending", "--dry-run"]).says("run-this").says("cargo:compiler").never_says("cargo:channel");
}
