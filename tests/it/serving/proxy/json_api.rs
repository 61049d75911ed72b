//! PyPI's JSON API, which Poetry's built-in source calls.

use serde_json::json;

use super::*;
use crate::support::Door;

const RELEASE: &str = "/pypi/hello/1.0.0/json";

#[test]
fn a_release_has_a_page_that_leads_to_its_pinned_files() {
    let (open, wheel) = (Open::with(SETTINGS), catalogue::wheel("hello", "1.0.0"));
    open.upstream.take_requests();
    let mut index = tunnel(&open, "index.example:443", None);
    let page = get(&mut index, RELEASE).expect(200).json();
    let (info, link) = (&page["info"], &page["urls"][0]);
    assert_eq!([&info["name"], &info["version"], &link["packagetype"]], ["hello", "1.0.0", "bdist_wheel"]);
    assert_eq!(link["digests"]["sha256"], wheel.sha256());
    let path = link["url"].as_str().unwrap().strip_prefix("https://index.example").unwrap();
    assert_eq!(get(&mut index, path).expect(200).body, wheel.bytes);
    assert_eq!(get(&mut index, "/pypi/Hello/1.0/json/").expect(200).json(), page);
    assert_eq!(get(&mut index, "/pypi/hello/json").expect(200).json()["releases"]["1.0.0"], page["urls"]);

    let own = open.door.get(&format!("/pypi{RELEASE}")).expect(200).json();
    assert!(own["urls"][0]["url"].as_str().unwrap().starts_with("/pypi/packages/hello/"), "{own}");
    assert!(get(&mut index, "/pypi/hello/9.0/json").expect(404).reason.contains("door allow pypi:hello==9.0"));
    open.door.get(&format!("/pypi{RELEASE}?base=%22")).expect(400);
    assert_eq!(get(&mut index, &format!("{RELEASE}?base=https://other.example")).expect(200).json(), page);
    get(&mut index, "/pypi/shout/json").expect(404);
    get(&mut index, "/pypi/hello/latest/json").expect(404);
    assert_eq!(open.upstream.requests().len(), 0);
}

#[test]
fn the_page_shows_nothing_that_the_index_hides() {
    let open = Open::with(SETTINGS);
    let ask = |token: Option<&str>| get(&mut tunnel(&open, "index.example:443", token), RELEASE).status;
    assert_eq!((ask(None), ask(Some(&open.token(&["a", "--deny", "pypi:hello==1.0.0"])))), (200, 404));
    open.reload_with("tripwires = ['pypi:hello==1.0.0']\n[pypi]\nhello = '==1.0.0'");
    assert_eq!(ask(None), 404);
    assert_eq!(open.last_request()["reason"], "tripwire");
}

#[test]
fn its_record_has_a_resource_and_no_route_and_is_replayed() {
    let open = Open::with(SETTINGS);
    let token = open.token(&["poet"]);
    let mut index = tunnel(&open, "index.example:443", Some(&token));
    let page = get(&mut index, RELEASE).expect(200);
    let record = open.last_request();
    let fields = json!({"name": "hello", "version": "1.0.0", "base": "https://index.example"});
    assert_eq!(record["resource"], json!({"ecosystem": "pypi", "kind": "json", "fields": fields}));
    assert!(record.get("route").is_none(), "{record}");
    get(&mut index, &catalogue::wheel("hello", "1.0.0").door_path()).expect(200);
    get(&mut index, "/pypi/hello/9.0/json").expect(404);
    drop(index);
    let Open { door, project, upstream } = open;
    door.stop();

    project.door(&["suggest"]).success().says("door allow pypi:hello==9.0");
    project.door(&["audit", "log"]).success().says("pypi:hello==1.0.0 (JSON API)");
    project.door(&["audit", "export", "--sandbox", "poet", "--format", "requirements"]).success().says("hello==1.0.0");
    project.door(&["audit", "report", "--out", "report.html"]).success();
    assert!(project.read("report.html").contains("pypi:hello==9.0"));
    let open = Open { door: Door::start(project.command(&["serve", "--replay", "poet"])), project, upstream };
    assert_eq!(get(&mut tunnel(&open, "index.example:443", None), RELEASE).expect(200).body, page.body);
    open.door.stop();
    open.project.door(&["audit", "replay"]).success();
    for path in open.project.files(".door/audit") {
        assert!(!String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains("pypi-json"), "{path:?}");
    }
}

#[test]
fn a_mirror_with_a_path_of_its_own_answers_for_pypis_paths() {
    let open = Open::with(SETTINGS);
    open.project.configure("upstream.pypi.default.url = 'https://mirror.example/repository/pypi/simple/'");
    open.project.door(&["reload"]).success();
    for path in ["/simple/hello/", "/repository/pypi/simple/hello/", RELEASE] {
        get(&mut tunnel(&open, "index.example:443", None), path).expect(200);
    }
}

#[test]
fn a_flag_opens_the_proxy_port_and_outlasts_a_reload() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, LIST);
    project.configure("upstream.pypi.default.aliases = ['index.example']");
    project.door(&["env", "--proxy"]).exits(2).says("`door serve --proxy`");
    let open = Open { door: Door::start(project.command(&["serve", "--proxy"])), project, upstream };
    open.project.door(&["reload"]).success();
    open.project.door(&["env"]).success().says("uv sync --locked").says("`door env --proxy`");
    open.project.door(&["env", "--proxy"]).success().says(&format!("HTTPS_PROXY=http://{}", open.door.proxy.unwrap()));
    get(&mut tunnel(&open, "index.example:443", None), RELEASE).expect(200);
    open.door.stop().says("env --proxy");
}
