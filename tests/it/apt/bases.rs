//! Bases that are read from a registry, and the upstreams that come with them.

use super::{LIST, deb, pinned, status, with_debs};
use crate::support::{Image, Project, SigningKey, Suite, Upstream};

const BASE: &str = "allowlists/bases/base_1.base";

/// Publishes `base:1`, whose upper layers replace its status file and remove one of its sources.
fn publish(upstream: &Upstream, sources: &str) {
    let image = Image::new("linux/amd64")
        .layer("var/lib/dpkg/status", status(&["dpkg 1"]))
        .layer("etc/apt/sources.list.d/removed.list", "deb http://removed.example/ stable main\n")
        .layer("etc/apt/sources.list.d/own.sources", sources)
        .layer("opt/keys/own.asc", SigningKey::usual().public())
        .layer("etc/apt/sources.list.d/.wh.removed.list", "")
        .layer("var/lib/dpkg/status", status(&["dpkg 1", "lib 1", "old 1"]));
    upstream.add_image("library/base", "1", &image.manifest());
}

fn source(url: &str, signed_by: &str) -> String {
    format!("Types: deb\nURIs: {url}\nSuites: noble\nComponents: main\nSigned-By: {signed_by}\n")
}

#[test]
fn an_images_sources_and_keyrings_become_upstreams() {
    let inline = format!("\n {}", SigningKey::usual().public().trim().replace("\n\n", "\n.\n").replace('\n', "\n "));
    for signed_by in ["/opt/keys/own.asc", &inline] {
        let upstream = Upstream::start();
        let project = Project::new(&upstream);
        Suite { root: "ubuntu".into(), ..Suite::new("noble", ["a 1; Depends: lib", "lib 1", "old 2"].map(deb)) }
            .publish(&upstream);
        publish(&upstream, &source(&upstream.url("/ubuntu"), signed_by));
        project.door(&["allow", "apt:a"]).exits(2).says("--base IMAGE");
        project.door(&["allow", "apt:a", "--base", "base:1"]).success().says("has the new upstream");
        assert_eq!(pinned(&project, "default"), "a=1 old=2");
        assert!(project.read(LIST).contains("bases = [\"bases/base_1.base\"]") && !project.read(BASE).contains("http"));

        let configuration = project.read("door.toml");
        project.door(&["allow", "--base", "base:1"]).success().says("is up to date");
        assert_eq!(project.read("door.toml"), configuration);
        project.write(BASE, format!("\u{feff}{}", project.read(BASE).replace('\n', "\r\n")));
        project.door(&["lock", "--check"]).success();
        project.write(BASE, project.read(BASE).replace("Version: 1", "Version: 0"));
        project.door(&["lock", "--check"]).exits(1).says("apt has changed");
        project.door(&["remove", "--base", "base:1", "apt:a"]).success();
        assert_eq!(pinned(&project, "default"), "");
    }
}

#[test]
fn a_source_that_is_an_alias_uses_the_operators_mirror() {
    let (project, upstream) = with_debs([]);
    Suite::new("noble", [deb("a 1")]).publish(&upstream);
    publish(&upstream, &source("https://debian.example/debian", "/opt/keys/own.asc"));
    let configuration = project.read("door.toml");
    project.door(&["allow", "apt:a", "--base", "base:1"]).success();
    assert_eq!((pinned(&project, "default"), project.read("door.toml")), ("a=1".into(), configuration));
}

#[test]
fn an_image_alone_cannot_lead_the_door_to_a_private_address() {
    let (upstream, private) = (Upstream::start(), Upstream::start());
    let project = Project::new(&upstream);
    Suite::new("noble", [deb("a 1")]).publish(&private);
    publish(&upstream, &source(&private.url("/debian"), "/opt/keys/own.asc"));
    project.door(&["allow", "apt:a", "--base", "base:1"]).exits(2).says("door init --add --base base:1");
    assert!(private.requests().is_empty() && !project.read("door.toml").contains("apt"));
    project.door(&["init", "--add", "--base", "base:1"]).success().says("apt.debian");
    project.door(&["allow", "apt:a", "--base", "base:1"]).success();
}

#[test]
fn what_is_no_base_says_so() {
    let (project, upstream) = with_debs([]);
    upstream.add_image("library/alpine", "3", &Image::new("linux/amd64").layer("etc/os-release", "").manifest());
    project.door(&["allow", "--base", "alpine:3"]).exits(2).says("has no dpkg status file");
    project.door(&["allow", "--base", "missing:1"]).exits(1).says("is not at its registry");
    project.write("notes", "Some: text\n");
    project.door(&["allow", "--base", "notes"]).exits(2).says("/var/lib/dpkg/status");
    project.write("later", format!("Door-Base: 2\n\n{}", status(&["dpkg 1"])));
    project.door(&["allow", "--base", "later"]).exits(2).says("bases of version 1, not 2");
    project.configure("upstream.pypi.default.suites = [\"stable\"]");
    project.door(&["lock"]).exits(2).says("not for an upstream of pypi");
}
