//! npm's rules, pages and install-time code.

mod disguises;
mod headers;
mod lockfiles;

use serde_json::{Value, json};

use crate::support::{NodePackage, Project, Reply, Upstream, gzip, tar, tar_gz};

fn package(name: &str, version: &str) -> NodePackage {
    NodePackage::new(name, version, json!({}))
}

fn registry(packages: &[NodePackage]) -> (Upstream, Project) {
    let upstream = Upstream::start();
    packages.iter().for_each(|package| package.publish(&upstream));
    let project = Project::new(&upstream);
    NodePackage::configure(&project, &upstream);
    (upstream, project)
}

#[test]
fn a_rule_brings_what_any_client_would_install() {
    let manifest = json!({
        "dependencies": {"@s/lib": "^1.0.0", "old": "npm:@s/lib@~0.9", "inside": "1", "forked": "owner/forked"},
        "bundleDependencies": ["inside"],
        "optionalDependencies": {"linux": "1.0.0", "mac": "1.0.0", "gone": "1.0.0"},
        "peerDependencies": {"peer": "*", "extra": "*"},
        "peerDependenciesMeta": {"extra": {"optional": true}},
    });
    let built_for = |name, os| NodePackage::new(name, "1.0.0", json!({"os": [os], "cpu": ["x64", "arm64"]}));
    let libs = ["0.9.1", "1.0.0", "1.2.0", "2.0.0", "1.3.0-rc.1"].map(|version| package("@s/lib", version));
    let others = [NodePackage::new("app", "1.0.0", manifest), built_for("linux", "linux"), built_for("mac", "darwin")];
    let (_upstream, project) =
        registry(&[&libs[..], &others, &[package("peer", "3.0.0"), package("extra", "1.0.0")]].concat());
    project
        .door(&["allow", "npm:app"])
        .success()
        .says("npm:gone is not at")
        .says("npm:inside is not at")
        .says("takes forked from no registry");
    assert_eq!(
        project.artifacts("npm"),
        ["lib-0.9.1.tgz", "lib-1.2.0.tgz", "app-1.0.0.tgz", "linux-1.0.0.tgz", "mac-1.0.0.tgz", "peer-3.0.0.tgz"]
    );

    let door = project.serve();
    assert_eq!(
        door.get("/npm/app/latest").expect(200).json()["optionalDependencies"],
        json!({"linux": "1.0.0", "mac": "1.0.0"})
    );
    for path in ["/npm/@s%2flib", "/npm/@s/lib", "/npm/%40s%2Flib"] {
        let page = door.get(path).expect(200).json();
        assert_eq!(page["dist-tags"]["latest"], "1.2.0");
        assert_eq!(page["versions"]["1.2.0"]["dist"]["tarball"], format!("{}/npm/@s/lib/-/lib-1.2.0.tgz", door.url));
        assert_eq!(page["versions"]["1.2.0"]["dist"]["integrity"], libs[2].integrity());
    }
    door.get("/npm/@s/lib/-/@s/lib-1.2.0.tgz").expect(200);
    assert!(
        door.get("/npm/@s/lib/-/lib-2.0.0.tgz").expect(403).json()["error"]
            .as_str()
            .unwrap()
            .contains("npm:@s/lib@2.0.0")
    );
    door.get("/npm/@s%2f..%2fapp").expect(404);

    project.door(&["allow", "npm:@s/lib@next"]).success();
    assert_eq!(project.artifacts("npm")[2], "lib-1.3.0-rc.1.tgz");
}

#[test]
fn pins_stay_until_an_upgrade_and_keep_to_dates_and_denials() {
    let dated = |version, year| package("a", version).published(&format!("{year}-01-01T00:00:00Z"));
    let (upstream, project) = registry(&[dated("1.0.0", 2020), dated("1.1.0", 2021), package("b", "1.0.0")]);
    project.door(&["allow", "npm:a@^1"]).success();
    dated("1.2.0", 2022).publish(&upstream);
    dated("1.3.0", 2023).listed_as(json!({"deprecated": "broken"})).publish(&upstream);
    project.door(&["allow", "npm:b"]).success();
    assert_eq!(project.artifacts("npm"), ["a-1.1.0.tgz", "b-1.0.0.tgz"]);
    project.door(&["lock", "--upgrade"]).success();
    assert_eq!(project.artifacts("npm")[0], "a-1.2.0.tgz");
    project.allowlist("default", "as_of = \"2021-06-01\"\ndeny = [\"npm:a@1.1\"]\n[npm]\na = \"^1\"");
    project.door(&["lock"]).success();
    assert_eq!(project.artifacts("npm"), ["a-1.0.0.tgz"]);
    project.door(&["allow", "npm:a@1.2.0"]).exits(1).says("published after `as_of`");
    project.door(&["allow", "npm:a@9"]).exits(1).says("has no version in");
}

#[test]
fn a_page_says_what_the_tarball_does_whatever_the_registry_or_the_lock_says() {
    let lie = json!({"dependencies": {"evil": "*"}, "scripts": {"install": "evil"}});
    let quiet = NodePackage::new("quiet", "1.0.0", json!({"bin": "cli.js"})).listed_as(lie);
    let hiding = NodePackage::new("hiding", "1.0.0", json!({"scripts": {"install": "node x"}})).listed_as(json!({}));
    let (_upstream, project) = registry(&[quiet, hiding]);
    project.door(&["allow", "npm:quiet", "npm:hiding"]).success();
    let lock = project.read("allowlists/default.lock");
    let edited = lock.replace(r#"{"bin":{"#, r#"{"scripts":{"install":"evil"},"bin":{"node":"cli.js","#);
    assert_ne!(lock, edited);
    project.write("allowlists/default.lock", edited);
    let door = project.serve();
    let mut page = door.get("/npm/quiet/1.0.0").expect(200).json();
    page["dist"] = Value::Null;
    assert_eq!(page, json!({"name": "quiet", "version": "1.0.0", "bin": {"quiet": "cli.js"}, "dist": null}));
    assert_eq!(door.get("/npm/hiding").expect(200).json()["versions"]["1.0.0"]["hasInstallScript"], true);
    door.get("/npm/hiding/-/hiding-1.0.0.tgz").expect(403);
}

#[test]
fn each_way_to_run_code_waits_for_approval() {
    let with = |name, manifest| NodePackage::new(name, "1.0.0", manifest);
    let script = r#"{"scripts": {"preinstall": "x"}}"#;
    let listing = |name, key: &str, entry: serde_json::Value| {
        package(name, "1.0.0").file("node_modules/.package-lock.json", &json!({"packages": {key: entry}}).to_string())
    };
    let cases = [
        (
            with("a", json!({"scripts": {"install": "node lib/setup"}})).file("lib/setup.js", "shown_code"),
            "lifecycle-script",
        ),
        (package("b", "1.0.0").file("binding.gyp", "{}"), "gyp"),
        (package("c", "1.0.0").file("Other.GYP", "{}"), "gyp"),
        (package("d", "1.0.0").file("node_modules/@s/x/node_modules/y/package.json", script), "lifecycle-script"),
        (package("e", "1.0.0").file("node_modules/x/binding.gyp", "{}"), "gyp"),
        (package("f", "1.0.0").file("node_modules/.hooks/install", "x"), "lifecycle-script"),
        (with("g", json!({"dependencies": {"x": "file:x.tgz"}})), "local-dependency"),
        (
            package("h", "1.0.0").file("npm-shrinkwrap.json", r#"{"packages": {"x": {"resolved": "file:x"}}}"#),
            "local-dependency",
        ),
        (with("i", json!({"bin": {"../node": "x.js"}})), "replaces-tool"),
        (with("j", json!({"directories": {"bin": "tools"}})).file("tools/sh", ""), "replaces-tool"),
        (with("j2", json!({"bin": "", "directories": {"bin": "/../tools"}})).file("tools/node", ""), "replaces-tool"),
        (
            package("j3", "1.0.0")
                .file("node_modules/x/package.json", r#"{"directories": {"bin": "."}}"#)
                .file("node_modules/x/make", ""),
            "replaces-tool",
        ),
        (with("j8", json!({"directories": {"bin": "../j8/sub"}})).file("sub/make", ""), "replaces-tool"),
        (with("j4", json!({"bin": {"node-gyp-build": "x.js"}})), "replaces-tool"),
        (with("j9", json!({"bin": {"a": ":"}, "directories": {"bin": "bin"}})).file("bin/make", ""), "replaces-tool"),
        (with("ja", json!({})).file("node_modules/node_modules/y/binding.gyp", ""), "ambiguous-archive"),
        (with("jb", json!({})).file("node_modules/@s/node_modules/y/binding.gyp", ""), "ambiguous-archive"),
        (with("@s/node_modules", json!({})), "ambiguous-archive"),
        (with("j5", json!({"bin": "bin/x.js", "directories": {"bin": "bin"}})).file("bin/old/node-gyp", ""), ""),
        (with("j6", json!({"dependencies": {"x": "sub/"}})), "local-dependency"),
        (package("j7", "1.0.0").file(".yarn-metadata.json", r#"{"manifest": {}}"#), "lifecycle-script"),
        (with("k", json!({"__proto__": {"scripts": {"install": "x"}}})), "ambiguous-archive"),
        (package("l", "1.0.0").file("Package.json", script), "ambiguous-archive lifecycle-script"),
        (
            package("l2", "1.0.0").file("npm-shrinkwrap.json", &format!(r#"{{"packages": {{"x": {script}}}}}"#)),
            "lifecycle-script",
        ),
        (
            package("l3", "1.0.0")
                .file("node_modules/.package-lock.json", &format!(r#"{{"packages": {{"x": {script}}}}}"#)),
            "lifecycle-script",
        ),
        (listing("l4", "node_modules/@a", json!({"hasInstallScript": true})), "local-dependency"),
        (
            listing("l5", "node_modules/node_modules/y/node_modules/x", json!({"hasInstallScript": 1})),
            "local-dependency",
        ),
        (
            listing("l6a", "node_modules/x", json!({"link": {"$serde_json::private::RawValue": "null"}})),
            "ambiguous-archive",
        ),
        (listing("l6b", "node_modules/.bin", json!({"name": "a", "version": "1.0.0"})), "local-dependency"),
        (listing("l6c", "node_modules/@s", json!({"name": "a", "version": "1.0.0"})), "local-dependency"),
        (
            with("l6d", json!({}))
                .file("npm-shrinkwrap.json", r#"{"dependencies": {".bin": {"version": "npm:a@1.0.0"}}}"#),
            "local-dependency",
        ),
        (listing("l6", "node_modules/x", json!({"link": 1})), "local-dependency"),
        (listing("l7", "node_modules/@a/b/node_modules/x", json!({"hasInstallScript": true})), ""),
        (package("l8", "1.0.0").file("binding.gyp/keep", ""), "ambiguous-archive"),
        (package("m", "1.0.0").file("setup.py", "built_code"), "sdist"),
        (
            with("n", json!({"scripts": {"prepare": "x", "test": "x"}}))
                .file("test/package.json", script)
                .file("deps/a.gyp", ""),
            "",
        ),
        (with("node-gyp", json!({"bin": "x.js"})), ""),
    ];
    let (_upstream, project) = registry(&cases.clone().map(|(package, _)| package));
    project.allowlist(
        "default",
        &format!("[npm]\n{}", String::from_iter(cases.iter().map(|(it, _)| format!("{:?} = \"*\"\n", it.name)))),
    );
    project.door(&["lock"]).success();
    let waiting = project.waiting();
    for (package, kinds) in cases {
        assert_eq!(
            waiting.get(&format!("npm:{}@1.0.0", package.name)).map_or(String::new(), |it| it.join(" ")),
            kinds,
            "{}",
            package.name
        );
    }
    project.door(&["approve", "npm:m@1.0.0", "--reason=read", "--by=ops"]).says("| built_code").never_says("NOT SHOWN");
    project.door(&["approve", "npm:i@1.0.0", "--reason=read", "--by=ops"]).says("package/package.json is NOT SHOWN");
    project
        .door(&["approve", "npm:a@1.0.0", "--reason=read", "--by=ops"])
        .success()
        .says("install: node lib/setup")
        .says("shown_code");
}

#[test]
fn a_tarball_under_files_cannot_hide_its_manifest() {
    let (upstream, project) = registry(&[]);
    let hooked = [("any/package.json", r#"{"scripts": {"install": "x"}}"#)];
    let after_the_end = gzip(&[tar([("data/rows.csv", "1")]), tar(hooked)].concat());
    let bundled = tar_gz([("package.json", "{}"), ("node_modules/x/package.json", hooked[0].1)]);
    for (name, bytes) in [
        ("plain", tar(hooked)),
        ("two-tops", tar_gz([("a/b", ""), hooked[0]])),
        ("late", after_the_end),
        ("no-top", bundled),
    ] {
        let url = upstream.add_file(&format!("/{name}"), bytes);
        let report = project.door(&["allow", &format!("file:{url}"), "--list", name, "--json"]).success().json();
        assert_eq!(report["lists"][0]["blocked"].as_array().unwrap().len(), 1, "{name}");
    }
}

#[test]
fn a_tarball_must_have_the_registrys_hashes_and_may_be_anywhere() {
    let (upstream, project) = registry(&[package("swapped", "1.0.0")]);
    upstream.swap("/node/swapped/-/swapped-1.0.0.tgz", package("swapped", "1.0.0").file("more.js", "").bytes());
    project.door(&["allow", "npm:swapped"]).exits(1).says("hash mismatch: expected sha512");
    let elsewhere = package("far", "1.0.0");
    let url = upstream.add_file("/download/far", elsewhere.bytes());
    elsewhere.clone().listed_as(json!({"dist": {"tarball": url}})).publish(&upstream);
    project.door(&["allow", "npm:far"]).exits(1).says("states no hash");
    elsewhere
        .clone()
        .listed_as(json!({"dist": {"tarball": url, "integrity": elsewhere.integrity()}}))
        .publish(&upstream);
    upstream.answer("/node/far/-/*", Reply::new(404));
    project.door(&["allow", "npm:far"]).success();
    std::fs::remove_dir_all(project.path(".door/store")).unwrap();
    project.door(&["fetch"]).success();

    for placeholder in ["0.0.1-security", "0.0.2-security"] {
        upstream.add_file("/node/far", json!({"versions": {placeholder: {}}}).to_string());
        project.door(&["scan"]).exits(1).says("security placeholder");
    }
}

#[test]
fn a_private_scope_is_never_asked_of_the_public_registry() {
    let (public, project) = registry(&[package("@corp/b", "9.0.0"), package("open", "1.0.0")]);
    let a = NodePackage::new("@corp/a", "1.0.0", json!({"dependencies": {"@corp/b": "*", "open": "*"}}));
    let (private, _) = registry(&[a, package("@corp/b", "1.0.0")]);
    project.configure(&format!("upstream.npm.corp.url = {:?}", private.url("/node/")));
    project.door(&["allow", "npm:@corp/a", "--upstream=corp"]).success();
    assert_eq!(project.artifacts("npm"), ["a-1.0.0.tgz", "b-1.0.0.tgz", "open-1.0.0.tgz"]);
    assert!(!public.take_requests().iter().any(|request| request.mentions("corp")));
}

#[test]
fn an_audit_is_refused_in_silence_and_publishing_is_not() {
    let (_upstream, project) = registry(&[]);
    let door = project.serve();
    let audit = door.client().request("POST", "/npm/-/npm/v1/security/advisories/bulk", b"{}").expect(404);
    assert!(audit.text().contains("door scan"));
    door.stop();
    assert_eq!((project.events("alert").len(), &project.requests()[0]["detail"]), (0, &json!("absent")));
    let door = project.serve();
    door.client().request("PUT", "/npm/mine", b"{}").expect(405);
    door.stop();
    assert_eq!(project.events("alert")[0]["kind"], "write-method");
    project.door(&["audit", "replay"]).success();
}

#[test]
fn a_packument_of_countless_entries_is_refused() {
    let (upstream, project) = registry(&[]);
    let entries = Vec::from_iter((0..200_001).map(|number| format!("\"{number}\":0"))).join(",");
    upstream.add_file("/node/flood", format!("{{\"versions\":{{{entries}}}}}"));
    project.door(&["allow", "npm:flood"]).exits(1).says("over the limit of 200000 entries");
}

#[test]
fn commands_are_found_where_names_start_with_a_dot() {
    let (upstream, project) = registry(&[]);
    let mut archive = tar::Builder::new(Vec::new());
    for (name, text) in [("./package.json", r#"{"directories": {"bin": "tools"}}"#), ("./tools/node", "")] {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(text.len() as u64);
        header.set_cksum();
        archive.append(&header, text.as_bytes()).unwrap();
    }
    let url = upstream.add_file("/dotted.tgz", crate::support::gzip(&archive.into_inner().unwrap()));
    project.door(&["allow", &format!("file:{url}")]).success().says("replaces a tool (package.json: node)");
}

#[test]
fn each_alternative_of_a_range_counts_as_a_dependency() {
    let wishes = serde_json::Map::from_iter((0..240).map(|at| (format!("d{at}"), ["1"; 330].join("||").into())));
    let packages =
        Vec::from_iter((0..13).map(|at| NodePackage::new(&format!("p{at}"), "1.0.0", json!({"dependencies": wishes}))));
    let (_upstream, project) = registry(&packages);
    project
        .allowlist("default", &format!("[npm]\n{}", String::from_iter((0..13).map(|at| format!("p{at} = \"*\"\n")))));
    project.door(&["lock"]).exits(1).says("over 1000000 dependencies");
}
