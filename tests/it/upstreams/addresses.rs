//! Where an upstream may send the door. Every address here is a listener of the test's own.

use std::io::ErrorKind;
use std::net::TcpListener;

use super::*;
use crate::support::catalogue;

/// The ways in which an upstream names an address, each with the list that makes the door follow it.
const LURES: [fn(&Upstream, &str) -> &'static str; 5] = [
    |upstream, url| {
        link_hello_to(upstream, url.into());
        HELLO
    },
    |upstream, url| {
        upstream.answer("/simple/hello/", Reply::redirect(url));
        HELLO
    },
    |upstream, url| {
        set_dl(upstream, url);
        ADDER
    },
    |upstream, url| {
        upstream.answer("/v2/library/base/blobs/*", Reply::redirect(url));
        BASE
    },
    |upstream, url| {
        upstream.answer("/v2/*", bearer_challenge(url));
        BASE
    },
];

#[test]
fn no_link_dl_redirect_or_realm_leads_to_another_private_address() {
    let private = TcpListener::bind("127.0.0.1:0").unwrap();
    private.set_nonblocking(true).unwrap();
    let port = private.local_addr().unwrap().port();
    for lure in LURES {
        for start in [
            "http://127.0.0.1",
            "https://127.0.0.1",
            "https://localhost",
            "https://[::ffff:127.0.0.1]",
            "https://0x7f.1",
        ] {
            let upstream = Upstream::with_catalogue();
            let project = allowing(&upstream, lure(&upstream, &format!("{start}:{port}/inside?signature=s3cr3t")));
            project.door(&["lock"]).exits(1).says(&format!(":{port}\" to `trusted_hosts`")).never_says("s3cr3t");
        }
    }
    assert_eq!(private.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_redirect_to_another_scheme_is_refused() {
    let upstream = Upstream::with_catalogue();
    let project = allowing(&upstream, HELLO);
    upstream.answer("/simple/hello/", Reply::redirect(&format!("file://{}", project.path("door.toml").display())));
    project.door(&["lock"]).exits(1).says("neither HTTPS nor HTTP");
}

#[test]
fn another_name_for_the_upstreams_own_address_and_port_is_followed() {
    let upstream = Upstream::with_catalogue();
    set_dl(&upstream, &format!("http://localhost:{}/crates", upstream.address.port()));
    Project::locked(&upstream, ADDER);
    assert!(upstream.requests().iter().any(|request| request.header("host").unwrap().starts_with("localhost")));
}

#[test]
fn a_trusted_host_is_trusted_for_that_upstream_alone() {
    let (upstream, files) = (Upstream::with_catalogue(), Upstream::with_catalogue());
    set_dl(&upstream, &files.url("/crates"));
    let project = allowing(&upstream, ADDER);
    trust(&project, "upstream.pypi.default", &files);
    project.door(&["lock"]).exits(1).says("[upstream.cargo.default]");
    assert!(files.requests().is_empty());
    trust(&project, "upstream.cargo.default", &files);
    project.door(&["lock"]).success();
    assert_eq!(files.hits(&catalogue::krate("adder", "1.0.0").upstream_path()), 1);
}

#[test]
fn a_plain_file_and_its_redirects_pass_the_same_check() {
    let (upstream, elsewhere) = (Upstream::start(), Upstream::with_catalogue());
    let direct = elsewhere.url("/data/train.csv");
    upstream.answer("/moved", Reply::redirect(&direct));
    let project = Project::new(&upstream);
    let packages = [direct, upstream.url("/moved")].map(|url| format!("file:{url}"));
    for package in &packages {
        project.door(&["allow", package]).exits(1).says("`trusted_hosts` under [upstream.file]");
    }
    assert!(elsewhere.requests().is_empty());
    trust(&project, "upstream.file", &elsewhere);
    project.door(&["allow", &packages[0], &packages[1]]).success();
}

#[test]
fn behind_a_proxy_names_go_to_the_proxy_and_private_urls_nowhere() {
    let (upstream, proxy) = (Upstream::with_catalogue(), Upstream::start());
    let mut project = allowing(&upstream, ADDER);
    project.set_env("HTTPS_PROXY", &format!("http://ops:hunter2@{}", proxy.address));
    set_dl(&upstream, &format!("https://localhost:{}/crates", proxy.address.port()));
    project.door(&["lock"]).exits(1).says("trusted_hosts");
    assert!(proxy.requests().is_empty());

    set_dl(&upstream, "https://downloads.example/crates");
    project.door(&["lock"]).exits(1).says("downloads.example").never_says("hunter2");
    let first = proxy.requests().remove(0);
    assert_eq!((first.method.as_str(), first.target.as_str()), ("CONNECT", "downloads.example:443"));
    assert_eq!(first.header("proxy-authorization"), Some(crate::support::basic("ops", "hunter2").as_str()));
}

#[test]
fn no_proxy_takes_a_host_past_the_proxy_but_not_past_the_check() {
    let (upstream, proxy, private) = (Upstream::with_catalogue(), Upstream::start(), Upstream::start());
    let mut project = allowing(&upstream, HELLO);
    project.set_env("ALL_PROXY", &proxy.url(""));
    project.set_env("NO_PROXY", "localhost,127.0.0.0/8");
    project.door(&["lock"]).success();
    set_dl(&upstream, &private.url("/crates"));
    project.door(&["allow", "cargo:adder@1.0.0"]).exits(1).says("trusted_hosts");
    assert!(proxy.requests().is_empty() && private.requests().is_empty());
}

#[test]
fn an_upstream_that_is_not_configured_shows_the_table_to_add() {
    let upstream = Upstream::start();
    for (list, table) in [
        ("[pypi]\ntorch = { version = \"*\", upstream = \"pytorch\" }", "[upstream.pypi.pytorch]"),
        ("[oci]\n\"images.example/a\" = \"1\"", "[upstream.oci.\"images.example\"]"),
    ] {
        allowing(&upstream, list).door(&["lock"]).exits(2).says(table).says("url");
    }
    assert!(upstream.requests().is_empty());
}

#[test]
fn with_fill_never_no_command_makes_a_request() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, &[HELLO, ADDER, BASE].concat());
    empty_store(&project);
    upstream.take_requests();
    project.configure("fill = \"never\"\n[upstream.pypi.default]\ntoken_env = \"NOT_ON_THIS_MACHINE\"");
    for command in
        [&["fetch"][..], &["allow", "pypi:shout"], &["allow", &format!("file:{}", upstream.url("/data/train.csv"))]]
    {
        let output = project.door(command).says("never");
        assert_ne!(output.code, Some(0));
    }
    assert!(upstream.requests().is_empty());
}
