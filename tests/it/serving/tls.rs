//! HTTPS on the sandbox port, and credentials that change under a running door.

use super::{Open, PAGE, get_request, start_download, wheel_path};
use crate::support::{Authority, Project, Upstream, basic, eventually};

fn install(project: &Project) -> Authority {
    let authority = Authority::generate();
    project.write("cert.pem", &authority.cert);
    project.write("key.pem", &authority.key);
    project.configure("[tls]\ncert = \"cert.pem\"\nkey = \"key.pem\"");
    authority
}

#[test]
fn a_new_certificate_drops_no_connection() {
    let (open, path, bytes) = Open::with_large_file("");
    let old = install(&open.project);
    let open = open.restart(|door, _| drop(door.stop()));
    let client = open.door.client().trusting(&old.ca);
    assert!(client.get("/cargo/index/config.json").json()["dl"].as_str().unwrap().starts_with("https://127.0.0.1:"));
    let (mut download, head) = start_download(&client, &path, None);

    let new = install(&open.project);
    open.project.door(&["reload"]).success();
    open.door.client().trusting(&new.ca).get(PAGE).expect(200);
    assert!(client.try_request("GET", PAGE, b"").is_err());
    assert!(download.finish(head).body == bytes);
    download.exchange(get_request(PAGE, None)).unwrap().expect(200);

    open.project.write("key.pem", &old.key);
    open.project.door(&["reload"]).exits(2).says("cert.pem cannot be used with").never_says("PRIVATE");
    open.door.client().trusting(&new.ca).get(PAGE).expect(200);
}

#[test]
fn with_no_files_the_doors_own_authority_signs() {
    let open = Open::with("url = \"https://door.example:8417\"\n[tls]");
    let ca = open.project.read(".door/ca.pem");
    let open = open.restart(|door, _| drop(door.stop()));
    let mut connection = open.door.client().connect().unwrap().start_tls("door.example", &ca);
    let config = connection.exchange("GET /cargo/index/config.json HTTP/1.1\r\nHost: other.example\r\n\r\n").unwrap();
    assert_eq!(config.json()["dl"], "https://door.example:8417/cargo/crates");
}

#[test]
fn a_reload_takes_up_a_new_upstream_password() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "[pypi]\nhello = \"==1.0.0\"");
    std::fs::remove_dir_all(project.path(".door/store")).unwrap();
    upstream.behave(|behaviour| behaviour.authorization = Some(basic("ci", "new-secret")));
    project.write("password", "old-secret\n");
    project.configure("[upstream.pypi.default]\nusername = \"ci\"\npassword_file = \"password\"");
    let door = project.serve();
    door.get(&wheel_path()).expect(502);
    project.door(&["status", "--json"]).success().says("401").never_says("-secret");
    project.write("password", "new-secret\n");
    project.door(&["reload"]).success();
    eventually("the file is fetched", || door.get(&wheel_path()).status == 200);
    door.stop().never_says("-secret");
    assert!(!serde_json::json!(project.records()).to_string().contains("-secret"));
}
