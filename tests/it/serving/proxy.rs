//! The proxy port leads to the door's own routes, and nowhere else.

mod json_api;

use std::net::TcpListener;

use super::{LIST, Open, get_request};
use crate::support::{Client, Connection, Project, Response, Upstream, basic, catalogue};

const SETTINGS: &str = r#"
proxy.listen = "127.0.0.1:0"
upstream.pypi.default.aliases = ["index.example", "wheels.example", "mirror.example:8443"]
upstream.cargo.default.aliases = ["crates.example", "mirror.example:8443"]
"#;

fn connect(open: &Open, site: &str, token: Option<&str>) -> (Connection, Response) {
    let authorization =
        token.map(|token| format!("Proxy-Authorization: {}\r\n", basic("x", token))).unwrap_or_default();
    let mut connection = Client::new(open.door.proxy.unwrap()).connect().unwrap();
    let response =
        connection.exchange(format!("CONNECT {site} HTTP/1.1\r\nHost: {site}\r\n{authorization}\r\n")).unwrap();
    (connection, response)
}

fn tunnel(open: &Open, site: &str, token: Option<&str>) -> Connection {
    let (connection, response) = connect(open, site, token);
    response.expect(200);
    connection.start_tls(site.rsplit_once(':').unwrap().0, &open.project.read(".door/ca.pem"))
}

fn get(connection: &mut Connection, path: &str) -> Response {
    connection.exchange(get_request(path, None)).unwrap()
}

#[test]
fn a_registrys_own_urls_lead_to_its_pins() {
    let open = Open::with(SETTINGS);
    open.upstream.take_requests();
    let (wheel, adder, image) =
        (catalogue::wheel("hello", "1.0.0"), catalogue::krate("adder", "1.0.0"), catalogue::image("library/base"));
    for (site, path, body) in [
        ("index.example:443", "/simple/hello/".to_owned(), open.door.get(super::PAGE).body),
        ("wheels.example:443", format!("/packages/ab/cd/{}/{}", "e".repeat(60), wheel.filename), wheel.bytes.clone()),
        ("mirror.example:8443", "/simple/hello/".into(), open.door.get(super::PAGE).body),
        ("mirror.example:8443", "/index/ad/de/adder".into(), open.door.get("/cargo/index/ad/de/adder").body),
        ("crates.example:443", "/cargo/crates/adder/1.0.0/download".into(), adder.bytes()),
        ("crates.example:443", "/crates/adder/adder-1.0.0.crate".into(), adder.bytes()),
        ("docker.io:443", "/v2/library/base/manifests/1.0?ns=other.example".into(), image.bytes),
    ] {
        assert_eq!(get(&mut tunnel(&open, site, None), &path).expect(200).body, body, "{site}{path}");
    }
    let mut cargo = tunnel(&open, "crates.example:443", None);
    assert_eq!(get(&mut cargo, "/index/config.json").json()["dl"], "https://crates.example/cargo/crates");
    // The CONNECT has fixed the site.
    get(&mut cargo, "https://index.example/simple/hello/").expect(403);
    let mut wheels = tunnel(&open, "wheels.example:443", None);
    assert!(get(&mut wheels, "/packages/answers-1.0.0-py3-none-any.whl").expect(403).reason.contains("pypi:answers"));
    wheels.exchange("CONNECT index.example:443 HTTP/1.1\r\n\r\n").unwrap().expect(405);

    let plain = Client::new(open.door.proxy.unwrap());
    assert_eq!(plain.get(&format!("http://wheels.example/x/{}", wheel.filename)).expect(200).body, wheel.bytes);
    plain.request("PUT", "http://index.example/simple/hello/", b"x").expect(405);
    plain.get(super::PAGE).expect(400);
    assert_eq!(open.upstream.requests().len(), 0);
    open.door.stop();
    open.project.door(&["audit", "replay"]).success();
}

#[test]
fn any_other_name_or_port_is_refused_and_recorded_and_never_dialled() {
    let (open, listener) = (Open::with(SETTINGS), TcpListener::bind("127.0.0.1:0").unwrap());
    let own = listener.local_addr().unwrap();
    open.upstream.take_requests();
    for site in [
        own.to_string(),
        format!("localhost:{}", own.port()),
        open.upstream.address.to_string(),
        "index.example:22".into(),
        "mirror.example:443".into(),
        "other.example:443".into(),
    ] {
        connect(&open, &site, None).1.expect(403);
        let record = open.last_request();
        assert!(record["method"] == "CONNECT" && record["path"] == site && record["decision"] == "deny", "{record}");
        Client::new(open.door.proxy.unwrap()).get(&format!("http://{site}/simple/hello/")).expect(403);
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err() && open.upstream.requests().is_empty());
}

#[test]
fn a_connect_to_a_host_that_is_a_tripwire_trips_it() {
    let open = Open::with(SETTINGS);
    open.reload_with("tripwires = [\"file:https://answers.example/*\"]");
    let plain = connect(&open, "other.example:443", None).1;
    assert_eq!(connect(&open, "answers.example:443", None).1, plain);
    assert_eq!(open.last_request()["reason"], "tripwire");
}

#[test]
fn the_connect_fixes_the_identity_and_each_request_is_decided_afresh() {
    let open = Open::with(&format!("anonymous = false\n{SETTINGS}"));
    for token in [None, Some("wrong")] {
        assert!(connect(&open, "index.example:443", token).1.expect(407).header("proxy-authenticate").is_some());
    }
    let (token, other) = (open.token(&["inside"]), open.token(&["other"]));
    let mut connection = tunnel(&open, "index.example:443", Some(&token));
    connection.exchange(get_request("/simple/hello/", Some(&other))).unwrap().expect(200);
    assert_eq!(open.last_request()["sandbox"], "inside");
    open.reload_with("");
    get(&mut connection, "/simple/hello/").expect(404);
    open.project.door(&["sandbox", "revoke", "inside"]).success();
    assert!(get(&mut connection, "/simple/hello/").expect(403).reason.contains("revoked"));
}

#[test]
fn only_the_callers_own_list_makes_a_files_host_acceptable() {
    let upstream = Upstream::start_tls();
    upstream.add_catalogue();
    let (url, site) = (upstream.url("/data/train.csv"), upstream.address.to_string());
    let project = Project::locked(&upstream, LIST);
    project.door(&["allow", "--list", "data", &format!("file:{url}")]).success();
    project.configure(SETTINGS);
    let open = Open { door: project.serve(), project, upstream };
    let mut connection = tunnel(&open, &site, Some(&open.token(&["a", "--list", "data"])));
    assert_eq!(get(&mut connection, "/data/train.csv").expect(200).body, catalogue::TRAIN_CSV);
    get(&mut connection, "/data/train.csv?other").expect(403);
    let refused = connect(&open, &site, None).1.expect(403);
    assert_eq!(connect(&open, &site, Some(&open.token(&["b", "--list", "data", "--deny", "file:*"]))).1, refused);
}
