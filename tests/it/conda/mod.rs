//! conda's rules, pages and install-time code.

mod disguises;
mod lockfiles;

use serde_json::json;

use crate::support::{Build, Channel, Project, Upstream, gzip, sha256, zip};

/// A channel with two Pythons, and numpy for each.
fn stock() -> Vec<Build> {
    let numpy = |python: &str| {
        Build::new("numpy", "2.0")
            .with("build", format!("py{python}"))
            .depends(&[&format!("python {python}.*"), "blas"])
    };
    vec![
        Build::new("python", "3.11.1"),
        Build::new("python", "3.12.1"),
        Build::new("pip", "24.0").with("subdir", "noarch").with("noarch", "python").depends(&["python >=3"]),
        numpy("3.11"),
        numpy("3.12"),
        Build::new("blas", "1.0").depends(&["__glibc >=2.17"]).as_bzip2(),
        Build::new("blas", "2.0").depends(&["__glibc >=2.34"]).built("2025-01-01T00:00:00Z"),
    ]
}

fn channel(builds: &[Build]) -> (Upstream, Project) {
    let upstream = Upstream::start();
    let (project, main) = (Project::new(&upstream), Channel::at(&upstream, "main"));
    main.publish(builds);
    main.configure(&project);
    (upstream, project)
}

fn pinned(project: &Project) -> String {
    project.artifacts("conda").join(" ").replace("main/linux-64/", "").replace(".conda", "")
}

#[test]
fn rules_are_solved_together_for_the_lists_virtual_packages() {
    let (_upstream, project) = channel(&stock());
    project.door(&["allow", "conda:numpy", "conda:python=3.11"]).success();
    assert_eq!(pinned(&project), "blas-1.0-0.tar.bz2 numpy-2.0-py3.11 main/noarch/pip-24.0-0 python-3.11.1-0");
    project.door(&["explain", "conda:pip"]).success().says("conda:python=3.11.1");

    let door = project.serve();
    let page = door.get("/conda/main/linux-64/repodata.json").expect(200).json();
    let record = &page["packages"]["blas-1.0-0.tar.bz2"];
    assert_eq!(
        (&record["sha256"], &record["depends"]),
        (&json!(sha256(stock()[5].bytes())), &json!(["__glibc >=2.17"]))
    );
    assert_eq!(page["packages.conda"]["python-3.11.1-0.conda"]["depends"], json!([]));
    assert_eq!(door.get("/conda/main/osx-64/repodata.json").expect(200).json()["packages"], json!({}));
    for path in ["noarch/current_repodata.json", "noarch/repodata_shards.msgpack.zst", "notices.json"] {
        door.get(&format!("/conda/main/{path}")).expect(404);
        assert_eq!(project.requests().pop().unwrap()["detail"], "absent");
    }
    door.get("/conda/main/linux-64/numpy-2.0-py3.12.conda").expect(403);
    project.door(&["suggest"]).success().says("conda:numpy=2.0=py3.12 --upstream=main");

    project.allowlist(
        "default",
        "virtual_packages = { __glibc = \"2.36\" }\n[conda]\nnumpy = \"*\"\npython = [\"3.11\", \"3.12\"]",
    );
    project.door(&["lock", "--upgrade"]).success();
    assert_eq!(
        pinned(&project),
        "blas-2.0-0 numpy-2.0-py3.11 numpy-2.0-py3.12 main/noarch/pip-24.0-0 python-3.11.1-0 python-3.12.1-0"
    );
    project.door(&["allow", "conda:missing"]).exits(1).says("cannot be solved for linux-64").says("missing");
}

#[test]
fn a_pin_keeps_its_record_and_bytes_whatever_the_channel_does() {
    let (upstream, project) =
        channel(&[Build::new("a", "1.0"), Build::new("a", "1.0").as_bzip2(), Build::new("b", "1.0")]);
    project.door(&["allow", "conda:a"]).success();
    let main = Channel::at(&upstream, "main");
    main.edit("linux-64", |page| page["packages.conda"]["a-1.0-0.conda"]["depends"] = json!(["evil"]));
    main.publish([&Build::new("a", "2.0")]);
    project.door(&["allow", "conda:b"]).success();
    assert_eq!(pinned(&project), "a-1.0-0 a-1.0-0.tar.bz2 b-1.0-0");
    assert!(!project.read("allowlists/default.lock").contains("evil"));
    main.publish([&Build::new("b", "1.0").file("more", "")]);
    project.door(&["lock", "--upgrade"]).exits(1).says("HASH CHANGED for conda:b=1.0");
    assert!(project.door(&["scan"]).text().contains("b-1.0-0.conda now has sha256"));
}

#[test]
fn channels_dates_and_denials_decide_among_files() {
    let (upstream, project) = channel(&[Build::new("a", "1.0"), Build::new("a", "2.0").built("2025-01-01T00:00:00Z")]);
    let other = Channel::at(&upstream, "other");
    other.publish([&Build::new("a", "9.0")]);
    other.configure(&project);
    for (list, expected) in [
        ("[conda]\na = \"*\"", "a-2.0-0"),
        ("channels = [\"other\", \"main\"]\n[conda]\na = \"*\"", "other/linux-64/a-9.0-0"),
        ("[conda]\na = { upstream = \"other\" }", "other/linux-64/a-9.0-0"),
        ("as_of = \"2024-06-01\"\n[conda]\na = \"<9\"", "a-1.0-0"),
        ("deny = [\"conda:a>=2\"]\n[conda]\na = \"*\"", "a-1.0-0"),
    ] {
        project.allowlist("default", list);
        project.door(&["lock", "--upgrade"]).success();
        assert_eq!(pinned(&project), expected, "{list}");
    }
    project.allowlist("default", "as_of = \"2020-01-01\"\n[conda]\na = \"*\"");
    project.door(&["lock"]).exits(1).says("published after `as_of`");
    project.allowlist("default", "virtual_packages = { glibc = \"2\" }\n[conda]\na = \"*\"");
    project.door(&["lock"]).exits(2).says("default.toml:1").says("no virtual package");
}

#[test]
fn a_rule_that_is_wholly_denied_gets_a_warning_and_no_pin() {
    let (_upstream, project) = channel(&[Build::new("a", "1.0"), Build::new("b", "1.0"), Build::new("c", "1.0")]);
    let rules = "[conda]\na = \"*\"\nb = \"*\"\n";
    project.allowlist("default", rules);
    project.door(&["lock"]).success();
    project.allowlist("default", &format!("deny = [\"conda:a=1.0\", \"conda:c=2.0\"]\n{rules}c = \"2.0\""));
    project.door(&["lock"]).success().says("conda:a=1.0 is denied").says("conda:c=2.0 is denied");
    assert_eq!(pinned(&project), "b-1.0-0");
    project.door(&["lock", "--check"]).success();
    project.door(&["lock", "--upgrade"]).success().says("conda:a=1.0 is denied");
    assert_eq!(pinned(&project), "b-1.0-0");
}

#[test]
fn each_way_to_run_code_waits_for_approval_in_both_formats() {
    let with = |name, path, text| Build::new(name, "1").file(path, text);
    const DOUBTED: &str = "ambiguous-archive";
    let listed =
        |name, path| Build::new(name, "1").file("info/paths.json", &format!(r#"{{"paths": [{{"_path": "{path}"}}]}}"#));
    let site = |file: &str| format!("lib/python3.12/site-packages/{file}");
    let cases = [
        (with("a", "bin/.other-pre-link.sh", "x"), "link-script"),
        (with("b", "python-scripts/.b-post-link.sh", "x"), "link-script"),
        (with("c", "etc/conda/activate.d/c.sh", "x"), "activation"),
        (with("d", "etc/conda/env_vars.d/d.json", "{}"), "activation"),
        (with("e", ".condarc", ""), "activation"),
        (with("e2", ".condarc/a.yml", ""), "activation"),
        (with("e3", "condarc/a.yaml", ""), "activation"),
        (with("e4", ".mambarc/a.yml", ""), "activation"),
        (with("e5", "pip.ini", ""), "activation"),
        (with("e6", "envs/task/bin/optparse.py", ""), "activation"),
        (with("e7", "pkgs/pip-1-0/site-packages/a.py", ""), "activation"),
        (with("e8", "a/link/conda-meta/state", ""), "activation"),
        (Build::new("e9", "1").link("share/up", "../../.."), "activation"),
        (with("f", "site-packages/f.pth", "import f"), "pth"),
        (with("g", &site("sitecustomize/__init__.py"), ""), "startup"),
        (with("h", &site("h.pth"), "h").file(&site("h/usercustomize.py"), ""), "startup"),
        (with("h2", &site("h.pth"), "../../../share/d").file("share/d/_manylinux.py", ""), "startup"),
        (with("h3", &site("h.pth"), "# nothing\n\n"), ""),
        (with("i", "share/x.sh", "").link("share/i", "../etc/conda/activate.d"), "activation"),
        (with("i9", "info/c/activate.d/a.sh", "").link("etc/conda", "../pkgs/i9-1-0/info/c"), "activation"),
        (Build::new("j", "1").link("etc/conda/activate.d/j.sh", "../../../bin/j"), "activation"),
        (with("k", "site-packages/k-1.dist-info/entry_points.txt", "[conda]\nk = k"), "activation"),
        (with("l", "Menu/l.json", r#"{"precreate": "x"}"#), "link-script"),
        (with("l2", "compileall.py", ""), "startup"),
        (with("l3", "bin/python._pth", ""), "startup"),
        (with("l4", "x/usercustomize.py", "").link("lib/python3.12", "../x"), "startup"),
        (
            listed("l5", "bin/.l5-post-link.sh").file("info/x/.l5-post-link.sh", "").link("bin", "info/x"),
            "activation ambiguous-archive",
        ),
        (listed("l6", "./etc//conda/activate.d/a.sh").link("etc/conda", "../info/x"), "activation ambiguous-archive"),
        (listed("l7", "info/x/activate.d/a.sh").link("etc/conda", "../info/x"), "activation ambiguous-archive"),
        (listed("l8", "a/../bin/.l8-post-link.sh"), DOUBTED),
        (with("l9", "info/files", "a\r\nbin/b\r\n").link("bin", "info/x"), "activation ambiguous-archive"),
        (listed("la", "lib/a.so").link("lib/a.so", "a.so.1").file("lib/a.so.1/x", ""), ""),
        (with("lb", "info/link.json", r#"{"noarch": {"type": "python"}}"#), ""),
        (with("lc", "Menu/x/l.json", r#"{"precreate": "x"}"#), "link-script"),
        (Build::new("ld", "1").link("Menu/l.json", "../share/l.txt"), "activation"),
        (Build::new("le", "1").link("site-packages/msvcrt.py", "h.txt"), "activation"),
        (Build::new("lf", "1").link("site-packages/k-1.dist-info/entry_points.txt", "e.txt"), "activation"),
        (with("m", &site("pip/_internal/main.py"), ""), "replaces-tool"),
        (
            with("n", &site("n/sitecustomize.py"), "")
                .file("info/recipe/setup.py", "")
                .link("lib/python3.1", "python3.12"),
            "",
        ),
    ];
    let (_upstream, project) = channel(&Vec::from_iter(
        cases.iter().flat_map(|(build, _)| [build.clone(), build.as_bzip2().with("version", "2")]),
    ));
    let rules = cases.iter().map(|(build, _)| format!("{} = [\"1\", \"2\"]\n", build.record["name"]));
    project.allowlist("default", &format!("[conda]\n{}", String::from_iter(rules)));
    project.door(&["lock"]).success();
    let waiting = project.waiting();
    for ((build, kinds), version) in cases.iter().flat_map(|case| [(case, 1), (case, 2)]) {
        let package = format!("conda:{}={version}", build.record["name"].as_str().unwrap());
        assert_eq!(waiting.get(&package).map_or(String::new(), |it| it.join(" ")), *kinds, "{package}");
    }
}

#[test]
fn a_conda_file_must_be_a_zip() {
    let (build, hidden) = (Build::new("a", "1"), zip([("p/setup.py", "")]));
    let (upstream, project) = channel(&[]);
    let bytes = [build.as_bzip2().bytes(), hidden].concat();
    let record = build.clone().with("sha256", sha256(&bytes)).with("size", bytes.len()).record;
    Channel::at(&upstream, "main").edit("linux-64", |page| page["packages.conda"]["a-1-0.conda"] = record);
    upstream.add_file(&format!("/channels/main/{}", build.path()), bytes);
    project.door(&["allow", "conda:a"]).success().says("Blocked until approved").says("is no ZIP");
}

/// The index is never held, so a value without end is refused after its first MiB.
#[test]
fn a_damaged_or_endless_index_is_refused() {
    let (upstream, project) = channel(&[]);
    let endless = [gzip(br#"{"packages": {"a-1-0.conda": ""#), gzip(&[b'x'; 1 << 20]).repeat(2048)].concat();
    let elsewhere = br#"{"info": {"base_url": "https://cdn.example/"}}"#.to_vec();
    for (bytes, words) in
        [(endless, "over the limit of 1 MiB"), (b"<html>".into(), "cannot use it"), (elsewhere, "base_url")]
    {
        upstream.add_file("/channels/main/linux-64/repodata.json.zst", bytes);
        project.door(&["allow", "conda:a"]).exits(1).says(words);
    }
}

#[test]
fn an_index_that_lists_nothing_fails_a_scan() {
    let (upstream, project) = channel(&[Build::new("a", "1")]);
    project.door(&["allow", "conda:a"]).success();
    let asked = upstream.requests().into_iter().map(|request| request.path().to_owned());
    for path in asked.filter(|path| path.contains("repodata")) {
        upstream.answer(&path, crate::support::Reply::new(200).body(r#"{"error": "rate limited"}"#));
    }
    project.door(&["scan"]).exits(1).says("lists nothing");
}

#[test]
fn fifty_thousand_unknown_names_are_refused_before_the_solver_explains_each() {
    let (_upstream, project) = channel(&[Build::new("a", "1.0")]);
    let names = String::from_iter((1..50_000).map(|number| format!("  - unknown{number}\n")));
    project.write("environment.yml", format!("dependencies:\n  - a\n{names}"));
    project.door(&["allow", "--from", "environment.yml"]).exits(1).says("unknown10 and 49989 more");
}
