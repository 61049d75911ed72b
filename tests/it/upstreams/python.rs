//! Python indexes as they really are.

use super::*;
use crate::support::{Release, catalogue, sha256};

const JSON: &str = "application/vnd.pypi.simple.v1+json";

fn html(anchors: impl Into<Vec<u8>>) -> Reply {
    Reply::ok("text/html", anchors)
}

#[test]
fn requires_python_from_an_html_page_is_escaped_once() {
    let upstream = Upstream::start();
    upstream.add_distribution(&Release::new("hello", "1.0.0").requires_python(">=3.10").wheel());
    upstream.behave(|it| it.html_only = true);
    let project = Project::locked(&upstream, HELLO);
    let door = project.serve();
    let page = door.client().header("Accept", JSON).get("/pypi/simple/hello/").expect(200).json();
    assert_eq!(page["files"][0]["requires-python"], ">=3.10");
    assert!(door.get("/pypi/simple/hello/").text().contains("data-requires-python=\"&gt;=3.10\""));
}

#[test]
fn a_link_without_a_sha256_is_pinned_as_computed_and_lock_says_so() {
    let wheel = catalogue::wheel("hello", "1.0.0");
    for fragment in ["#egg=hello", ""] {
        let upstream = Upstream::with_catalogue();
        upstream.answer("/simple/hello/", html(format!("<a href='{}{fragment}'>x</a>", wheel.upstream_path())));
        let project = allowing(&upstream, HELLO);
        project.door(&["lock"]).success().says("SHA-256").says(&wheel.filename);
        assert!(project.read("allowlists/default.lock").contains(&wheel.sha256()));
        assert_eq!(
            upstream.requests().iter().filter(|r| r.method == "GET" && r.path() == wheel.upstream_path()).count(),
            1
        );

        empty_store(&project);
        upstream.corrupt(&wheel.upstream_path());
        project.door(&["fetch"]).exits(1).says(&wheel.sha256());
        assert_nothing_kept(&project);
    }
}

#[test]
fn eggs_and_unreadable_versions_beside_a_wheel_are_skipped() {
    let (upstream, old) = (Upstream::start(), Release::new("old", "1.0"));
    for name in ["old-2004d.tar.gz", "old-1.0-py2.7.egg", "old-1.0.win32.exe", "other-9.0-py3-none-any.whl"] {
        upstream.add_distribution(&old.raw(name, "junk"));
    }
    upstream.add_distribution(&old.wheel());
    for html_only in [false, true] {
        upstream.behave(|it| it.html_only = html_only);
        let lock = Project::locked(&upstream, "[pypi]\nold = \"*\"").read("allowlists/default.lock");
        assert!(lock.contains(&old.wheel().sha256()) && !lock.contains(&sha256("junk")), "{lock}");
    }
}

#[test]
fn a_url_keeps_its_last_segment_with_or_without_a_slash() {
    let upstream = Upstream::with_catalogue();
    for ending in ["", "//"] {
        let project = allowing(&upstream, &[HELLO, ADDER, BASE].concat());
        for ((table, _), path) in REGISTRIES.iter().zip(["/simple", "/index", "/v2"]) {
            project.configure(&format!("[{table}]\nurl = \"{}{ending}\"", upstream.url(path)));
        }
        project.door(&["lock"]).success();
    }
}

#[test]
fn links_are_relative_to_where_a_redirect_ended() {
    let (upstream, wheel) = (Upstream::start(), catalogue::wheel("hello", "1.0.0"));
    upstream.answer("/simple/hello/", Reply::new(302).header("Location", "../../mirror/web/hello/"));
    upstream
        .answer("/mirror/web/hello/", html(format!("<a href='../{}#sha256={}'>x</a>", wheel.filename, wheel.sha256())));
    upstream.add_file(&format!("/mirror/web/{}", wheel.filename), wheel.bytes);
    Project::locked(&upstream, HELLO);
}

#[test]
fn a_page_is_read_however_it_is_labelled_or_compressed() {
    let faults: [fn(Reply) -> Reply; 4] = [
        |page| page.header("Content-Type", "application/octet-stream"),
        |page| page.header("Content-Type", JSON),
        |page| page.without("Content-Type"),
        |page| page.clone().header("Content-Encoding", "GZIP").body(gzip(&page.body)),
    ];
    for (fault, html_only) in faults.into_iter().zip([false, true, false, true]) {
        let upstream = Upstream::with_catalogue();
        upstream.behave(|it| it.html_only = html_only);
        upstream.on("/simple/hello/", move |exchange| exchange.send_edited(fault));
        Project::locked(&upstream, HELLO);
    }
}

#[test]
fn an_index_that_cannot_negotiate_is_asked_for_html() {
    let upstream = Upstream::with_catalogue();
    upstream.on("/simple/hello/", |exchange| match exchange.request.header("accept") {
        Some("text/html") => exchange.send_usual(),
        _ => exchange.send(Reply::new(406)),
    });
    Project::locked(&upstream, HELLO);
}

#[test]
fn a_page_that_inflates_without_end_is_refused() {
    let upstream = Upstream::start();
    upstream.answer("/simple/hello/", html(gzip(&[b' '; 1 << 20]).repeat(1024)).header("Content-Encoding", "gzip"));
    allowing(&upstream, HELLO).door(&["lock"]).exits(1).says("over the limit of 128");
}

#[test]
fn metadata_that_is_promised_but_missing_or_wrong_is_read_from_the_wheel() {
    let path = format!("{}.metadata", catalogue::wheel("greeter", "1.0.0").upstream_path());
    for answer in [Reply::new(404), Reply::ok("text/plain", "Metadata-Version: 2.1\nName: greeter\nVersion: 1.0.0\n")] {
        let upstream = Upstream::with_catalogue();
        upstream.answer(&path, answer);
        let project = Project::locked(&upstream, "[pypi]\ngreeter = \"*\"");
        assert!(project.read("allowlists/default.lock").contains("hello-1.1.0"));
    }
}

#[test]
fn a_large_wheel_that_the_solver_rejects_is_read_by_ranges_where_there_are_any() {
    let rejected = Release::new("big", "2.0").requires("missing").file("weights", noise(2 << 20)).wheel();
    for no_ranges in [false, true] {
        let upstream = Upstream::start();
        upstream.behave(|it| (it.no_metadata, it.html_only, it.no_ranges) = (true, true, no_ranges));
        upstream.add_distribution(&rejected);
        upstream.add_distribution(&Release::new("big", "1.0").wheel());
        let project = Project::locked(&upstream, "[pypi]\nbig = \"*\"");
        assert!(project.read("allowlists/default.lock").contains("big-1.0"));
        assert_eq!(project.stored(&rejected.sha256()).is_some(), no_ranges);
        assert!(upstream.hits(&rejected.upstream_path()) <= 4);
    }
}

#[test]
fn a_signed_link_that_has_expired_is_looked_up_again() {
    let (upstream, wheel) = (Upstream::with_catalogue(), catalogue::wheel("hello", "1.0.0"));
    let project = Project::locked(&upstream, HELLO);
    empty_store(&project);
    let path = wheel.upstream_path();
    upstream.on(&path, |exchange| match exchange.request.target.ends_with("?issue=0") {
        true => exchange.send(Reply::new(403)),
        false => exchange.send_usual(),
    });
    upstream.on("/simple/hello/", move |exchange| {
        let page = html(format!("<a href='{path}?issue={}'>x</a>", exchange.earlier));
        exchange.send(page)
    });
    project.door(&["fetch"]).success();
    assert!(project.stored(&wheel.sha256()).is_some());
}

#[test]
fn a_pinned_file_that_is_no_longer_listed_is_named() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, HELLO);
    empty_store(&project);
    for page in [html("<html></html>"), Reply::new(404)] {
        upstream.answer("/simple/hello/", page);
        project
            .door(&["fetch"])
            .exits(1)
            .says("does not list hello-1.0.0-py3-none-any.whl")
            .says("pypi upstream \"default\"");
    }
}

#[test]
fn metadata_is_rebuilt_from_its_wheel_and_never_downloaded_by_a_fill() {
    let (upstream, wheel) = (Upstream::with_catalogue(), catalogue::wheel("hello", "1.0.0"));
    let project = Project::locked(&upstream, HELLO);
    empty_store(&project);
    upstream.take_requests();
    let served = project.serve().get(&format!("{}.metadata", wheel.door_path())).expect(200);
    assert_eq!(Some(served.text()), wheel.metadata);
    let asked = Vec::from_iter(upstream.requests().iter().map(|request| request.path()));
    assert_eq!(asked, ["/simple/hello/".to_owned(), wheel.upstream_path()]);
}

#[test]
fn a_local_version_and_an_sdist_go_through_with_their_bytes_unlabelled() {
    let (upstream, release) = (Upstream::start(), Release::new("torch", "2.5.1+cpu"));
    let files = [release.wheel(), release.sdist()];
    files.iter().for_each(|file| upstream.add_distribution(file));
    for backend in ["setuptools", "wheel"] {
        upstream.add_distribution(&Release::new(backend, "80.0").wheel());
    }
    // Servers that go by the file's ending call a `.tar.gz` a compressed `.tar`.
    upstream.on(&files[1].upstream_path(), |exchange| {
        exchange.send_edited(|usual| usual.header("Content-Encoding", "gzip"))
    });
    let list =
        "scripts = \"allow\"\nsdists = \"always\"\n[pypi]\ntorch = { version = \"==2.5.1+cpu\", dependencies = false }";
    let project = Project::locked(&upstream, list);
    let door = project.serve();
    for file in files {
        for path in [file.door_path(), file.door_path().replace('+', "%2B")] {
            let served = door.client().header("Accept-Encoding", "gzip").get(&path).expect(200);
            assert_eq!((served.header("content-encoding"), &served.body), (None, &file.bytes));
        }
        door.get(&file.door_path().replace('+', "%252B")).expect(400);
    }
}
