//! What `scan` must know of particular ecosystems.

use super::*;
use crate::support::{Deb, Model, Module, ModuleProxy, NodePackage, Suite};

const PLACEHOLDER: &str = "0.0.1-security";

fn with_node_versions(upstream: &Upstream, versions: &[&str], rule: &str) -> Project {
    let packages = Vec::from_iter(versions.iter().map(|version| NodePackage::new("a", version, json!({}))));
    NodePackage::publish_all(upstream, &packages);
    let project = Project::new(upstream);
    NodePackage::configure(&project, upstream);
    project.door(&["allow", &format!("npm:a@{rule}")]).success();
    project
}

fn edit_page(upstream: &Upstream, path: &str, change: impl FnOnce(&mut Value)) {
    let mut page = serde_json::from_slice(&upstream.file(path).unwrap()).unwrap();
    change(&mut page);
    upstream.add_file(path, page.to_string());
}

#[test]
fn each_entry_of_a_record_denies_in_its_own_lists() {
    let upstream = Upstream::start();
    let project = Project::new(&upstream);
    Suite::configure(&project, &upstream, "debian", &["stable"]);
    // The first has other bytes than the rest.
    for (list, origin, deb) in [("a", "Debian", "own"), ("b", "Other", "same"), ("c", "Ubuntu", "same")] {
        let debs = [Deb::new("libx", "1").file("usr/share/libx", deb)];
        Suite { fields: format!("Origin: {origin}\n"), ..Suite::new("stable", debs) }.publish(&upstream);
        project.allowlist(list, "[apt]\nlibx = '*'");
        project.door(&["lock", "--list", list]).success();
    }
    let entry = |ecosystem| json!({"package": {"ecosystem": ecosystem, "name": "libx"}, "versions": ["1"]});
    project.write(
        "record.json",
        json!({"id": "MAL-1", "affected": [entry("Debian:12"), entry("Ubuntu:24.04:LTS")]}).to_string(),
    );
    let report =
        project.door(&["scan", "--all", "--offline", "--osv", "record.json", "--deny", "--json"]).exits(1).json();
    assert_eq!(report["denied"], json!({"a": ["apt:libx=1"], "c": ["apt:libx=1"]}));
}

#[test]
fn a_placeholder_is_a_takedown_if_it_is_the_latest_or_all_there_is() {
    let upstream = Upstream::start();
    let project = with_node_versions(&upstream, &[PLACEHOLDER, "1.0.0"], "1.0.0");
    edit_page(&upstream, "/node/a", |page| page["dist-tags"]["latest"] = PLACEHOLDER.into());
    project.door(&["scan"]).exits(1).says("MALWARE: npm:a@1.0.0");
    edit_page(&upstream, "/node/a", |page| *page = json!({"versions": {PLACEHOLDER: page["versions"][PLACEHOLDER]}}));
    project.door(&["scan", "--deny"]).exits(1);
    assert!(project.read(LIST).contains(r#"deny = ["npm:a"]"#));
    with_node_versions(&upstream, &[PLACEHOLDER], PLACEHOLDER).door(&["scan"]).success();
}

#[test]
fn a_name_that_has_a_new_owner_is_not_taken_down() {
    let upstream = Upstream::start();
    let project = with_node_versions(&upstream, &[PLACEHOLDER, "1.0.0", "2.0.0"], "1.0.0");
    edit_page(&upstream, "/node/a", |page| drop(page["versions"].as_object_mut().unwrap().remove("1.0.0")));
    project.door(&["scan", "--deny"]).success().says("has vanished");
}

#[test]
fn a_bound_may_be_short_or_have_a_v() {
    let upstream = Upstream::start();
    let modules = ModuleProxy::with(&upstream, &[Module::new("f.example/m", "v1.0.0", "")]);
    modules.door(&["allow", "go:f.example/m"]).success();
    for (project, package) in
        [(with_node_versions(&upstream, &["1.0.0"], "1.0.0"), ("npm", "a")), (modules, ("Go", "f.example/m"))]
    {
        for (fixed, code) in [("0.9", 0), ("v0.9.0", 0), ("1", 0), ("v1.1", 1)] {
            scan_with(&project, package, json!([{"introduced": "0"}, {"fixed": fixed}]), json!({"id": "MAL-1"}))
                .exits(code);
        }
    }
}

#[test]
fn what_a_proxy_calls_malicious_is_denied() {
    let upstream = Upstream::start();
    let project = ModuleProxy::with(&upstream, &["v1.0.0", "v1.1.0"].map(|it| Module::new("f.example/m", it, "")));
    project.door(&["allow", "go:f.example/m@v1.0.0"]).success();
    let (rules, refusal) =
        (project.read(LIST), |words: &str| Reply::new(403).header("Content-Type", "text/plain").body(words));
    let malicious = "SECURITY ERROR\nThe module proxy considers this module to be malicious\nand will not serve it.";
    let (late, wrapped) = (format!("{}{malicious}", "a ".repeat(200)), json!({"error": malicious}).to_string());
    for (file, words, code, denied) in [
        ("v1.1.0.mod", malicious, 0, json!({})),
        ("v1.0.0.mod", "Log in", 1, json!({})),
        ("v1.0.0.mod", malicious, 1, json!({"default": ["go:f.example/m@v1.0.0"]})),
        ("v1.0.0.mod", &late, 1, json!({"default": ["go:f.example/m@v1.0.0"]})),
        ("v1.0.0.mod", &wrapped, 1, json!({"default": ["go:f.example/m@v1.0.0"]})),
        ("list", malicious, 1, json!({"default": ["go:f.example/m"]})),
    ] {
        project.write(LIST, &rules);
        upstream.answer(&format!("/go/f.example/m/@v/{file}"), refusal(words));
        let report = project.door(&["scan", "--deny", "--json"]).exits(code).json();
        assert_eq!(report["denied"], denied, "{file}");
        assert!(each(&report["upstream"], "state").iter().all(|state| state == "quarantined"));
    }
}

#[test]
fn a_list_locks_around_a_version_that_its_proxy_calls_malicious() {
    let upstream = Upstream::start();
    let project = ModuleProxy::with(&upstream, &["v1.0.0", "v1.1.0"].map(|it| Module::new("f.example/m", it, "")));
    let refusal = || Reply::new(403).header("Content-Type", "text/plain").body("considers this module to be malicious");
    ["info", "mod"].iter().for_each(|file| upstream.answer(&format!("/go/f.example/m/@v/v1.1.0.{file}"), refusal()));
    project.write(LIST, "deny = [\"go:f.example/m@v1.1.0\"]\n[go]\n\"f.example/m\" = [\"latest\", \"v1.1.0\"]");
    project.door(&["lock"]).success().says("is denied").says("go:f.example/m@v1.0.0");
}

#[test]
fn a_small_file_that_a_hub_lists_otherwise_has_changed() {
    let (upstream, model) = (Upstream::start(), Model::new("o/m", "2024-01-01T00:00:00Z").file("config.json", "{}"));
    let project = Project::new(&upstream);
    Model::configure(&project, &upstream);
    model.publish(&upstream);
    project.door(&["allow", "hf:o/m"]).success();
    project.door(&["scan"]).success().says("0 changes");
    for (field, value, says) in [("oid", json!("b".repeat(40)), "the git id bbb"), ("size", json!(9), "9 bytes")] {
        edit_page(&upstream, &format!("/hub/api/models/o/m/tree/{}", model.commit()), |page| page[0][field] = value);
        project.door(&["scan"]).success().says("OTHER BYTES").says(says);
    }
}

#[test]
fn a_page_that_is_no_listing_fails_the_scan() {
    for page in ["<html><form>Sign in</form>", ""] {
        let upstream = Upstream::with_catalogue();
        let project = Project::locked(&upstream, "[pypi]\nhello = '==1.0.0'");
        upstream.answer("/simple/hello/", Reply::new(200).body(page));
        project.door(&["scan"]).exits(1).says("lists nothing").never_says("vanished");
    }
    let (upstream, package) = (Upstream::start(), crate::support::Crate::new("plain", "1.0.0"));
    let project = with_node_versions(&upstream, &["1.0.0"], "1");
    upstream.add_crate(&package);
    project.door(&["allow", "cargo:plain"]).success();
    edit_page(&upstream, "/node/a", |page| *page = json!({"error": "rate limited"}));
    upstream.answer(&format!("/index/{}", package.index_path()), Reply::new(200));
    project.door(&["scan"]).exits(1).says("npm:a@1.0.0: its upstream").says("cargo:plain@1.0.0: its upstream");
}

#[test]
fn a_tarball_of_npms_that_is_pinned_by_its_url_is_scanned_as_npms() {
    let upstream = Upstream::start();
    for (path, other) in [("-", "a.js"), ("-/@s", "a.js"), ("-", "vendor/setup.py")] {
        let bytes = crate::support::tar_gz([("package/package.json", "{}"), (&*format!("package/{other}"), "")]);
        let url = upstream.add_file(&format!("/@s/a-b/{path}/a-b-1.0.0.tgz"), bytes);
        let project = Project::locked(&upstream, &format!("files = ['{url}']"));
        scan_with(&project, ("npm", "@s/a-b"), json!([{"introduced": "0"}]), json!({"id": "MAL-1"}))
            .exits(1)
            .says("MALWARE");
    }
}

#[test]
fn a_sign_in_form_for_a_module_or_an_image_fails_the_scan() {
    let form = || Reply::new(200).header("Content-Type", "text/html").body("Please sign in");
    for file in ["list", "v1.0.0.mod"] {
        let upstream = Upstream::start();
        let project = ModuleProxy::with(&upstream, &[Module::new("f.example/m", "v1.0.0", "")]);
        project.door(&["allow", "go:f.example/m@v1.0.0"]).success();
        upstream.answer(&format!("/go/f.example/m/@v/{file}"), form());
        project.door(&["scan"]).exits(1).says("lists nothing");
    }
    let (upstream, image) = (Upstream::start(), crate::support::Image::new("linux/amd64").manifest());
    upstream.add_image("library/a", "1", &image);
    let (project, digest) = (Project::new(&upstream), format!("sha256:{}", crate::support::sha256(&image.bytes)));
    project.door(&["allow", &format!("oci:a@{digest}")]).success();
    upstream.answer(&format!("/v2/library/a/manifests/{digest}"), form());
    project.door(&["scan"]).exits(1);
}
