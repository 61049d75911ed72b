//! Failures that leave no refusal of a package in the log.

use serde_json::json;

use super::*;
use crate::support::Client;

const RULES: &str = "python = '==3.11.*'\n[pypi]\nhello = '==1.0.0'\ngreeter = '*'\n[cargo]\ncalc = '*'";
const PIP: &str = r#"pip/26.3 {"ci":null,"cpu":"aarch64","distro":{"libc":{"lib":"musl"}},"python":"3.8.1","system":{"name":"Linux"}}"#;

#[test]
fn a_page_with_no_download_after_it_is_shown_beside_the_pins_and_the_client() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, RULES);
    let (door, wheel) = (project.serve(), catalogue::wheel("hello", "1.0.0").door_path());
    let client = |name| door.client().token(&token(&project, &[name])).header("User-Agent", PIP);
    let (stuck, content) = (client("stuck"), client("content"));
    for path in [&*wheel, "/pypi/simple/hello/", &format!("{wheel}.metadata"), "/pypi/simple/hello/"] {
        stuck.get(path).expect(200);
    }
    content.get("/pypi/simple/hello/").expect(200);
    content.get(&wheel).expect(200);
    content.head("/pypi/simple/greeter/").expect(200);

    let found = &project.door(&["suggest", "--json"]).success().json()["stalled"];
    assert_eq!(each(found, "package"), ["pypi:hello"]);
    assert_eq!(found[0]["sandboxes"], json!({"stuck": 2}));
    (project.door(&["suggest"]).success())
        .says("the client said: pip/26.3, Python 3.8.1, Linux aarch64 musl")
        .says("the list is for: Python ==3.11.* on linux/amd64")
        .says("pinned: hello-1.0.0-py3-none-any.whl");
    project.door(&["suggest", "--sandbox", "content"]).success().never_says("hello");
    project.door(&["suggest", "--limit", "0"]).success().says("1 such page left out");
}

#[test]
fn cargos_pages_count_only_if_it_downloaded_no_crate() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, RULES);
    let door = project.serve();
    let cargo = door.client().header("User-Agent", "cargo/1.95.0 \u{9b}2J");
    let stalled = || project.door(&["suggest", "--json"]).success().json()["stalled"].clone();
    cargo.get("/cargo/index/ca/lc/calc").expect(200);
    cargo.get("/cargo/index/ad/de/adder").expect(200);
    assert_eq!(stalled().as_array().unwrap().len(), 2);
    assert_eq!(stalled()[0]["clients"], json!([r"cargo/1.95.0 \u{9b}2J"]));
    cargo.get("/cargo/crates/calc/1.0.0/download").expect(200);
    assert_eq!(stalled(), json!([]));
}

#[test]
fn a_host_that_the_proxy_port_refused_is_named() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "");
    project.configure("proxy.listen = '127.0.0.1:0'");
    let door = project.serve();
    Client::new(door.proxy.unwrap()).raw("CONNECT index.example:443 HTTP/1.1\r\n\r\n").unwrap().expect(403);
    project.door(&["suggest"]).success().says("index.example:443 (1)").says("`aliases`");
}
