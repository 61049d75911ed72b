//! Pages, files and refusals, as each kind of client needs them.

use serde_json::json;

use super::{JSON, Open, PAGE, wheel_path};
use crate::support::{catalogue, sha256};

#[test]
fn a_project_page_lists_the_pins_in_json_and_in_html() {
    let (open, wheel) = (Open::new(), catalogue::wheel("hello", "1.0.0"));
    let response = open.door.client().header("Accept", JSON).get(PAGE).expect(200);
    assert_eq!((response.header("content-type"), response.header("vary")), (Some(JSON), Some("Accept")));
    let page = response.json();
    assert_eq!(page["versions"], json!(["1.0.0", "1.1.0"]));
    let (file, metadata) = (&page["files"][0], sha256(wheel.metadata.as_ref().unwrap()));
    assert_eq!(file["url"], format!("../../packages/hello/{}", wheel.filename));
    assert_eq!((&file["hashes"]["sha256"], &file["size"]), (&json!(wheel.sha256()), &json!(wheel.bytes.len())));
    assert_eq!((&file["requires-python"], &file["core-metadata"]["sha256"]), (&json!(">=3.8"), &json!(metadata)));
    assert!(!response.text().contains("dist-info-metadata"));

    let html = open.door.get(PAGE).expect(200);
    for part in [
        &format!("#sha256={}", wheel.sha256()),
        "data-requires-python=\"&gt;=3.8\"",
        &format!("data-core-metadata=\"sha256={metadata}\""),
    ] {
        assert!(html.text().contains(part), "{part} is not in {}", html.text());
    }
    assert_ne!(html.header("etag"), response.header("etag"));
    open.door.client().header("Accept", "image/png").get(PAGE).expect(406);
    assert_eq!(
        open.door.client().header("Accept", JSON).get("/pypi/simple/").json()["projects"].as_array().unwrap().len(),
        3
    );
}

#[test]
fn other_spellings_of_a_page_redirect_only_if_it_is_allowed() {
    let open = Open::new();
    assert_eq!(open.door.get("/pypi/simple/Hello/").expect(301).header("location"), Some("../hello/"));
    assert_eq!(open.door.get("/pypi/simple/hello").expect(301).header("location"), Some("hello/"));
    open.door.get("/pypi/simple/Answers").expect(404);
}

#[test]
fn a_file_is_served_whole_by_range_and_by_head() {
    let (open, wheel, path) = (Open::new(), catalogue::wheel("hello", "1.0.0"), wheel_path());
    let (size, whole) = (wheel.bytes.len(), open.door.get(&path).expect(200));
    assert_eq!(whole.body, wheel.bytes);
    assert_eq!(open.door.get(&format!("/pypi/packages/ab/cd/any/{}", wheel.filename)).body, wheel.bytes);
    assert_eq!(open.door.get(&format!("{path}.metadata")).expect(200).text(), wheel.metadata.unwrap());
    assert_eq!(open.door.client().head(&path).expect(200).header("content-length"), Some(size.to_string().as_str()));

    let ranged = |range: &str| open.door.client().header("Range", range);
    for (range, bytes) in [
        ("bytes=2-9", 2..10),
        ("bytes=-7", size - 7..size),
        ("bytes=5-", 5..size),
        ("bytes=-99999", 0..size),
        ("bytes=3-99999", 3..size),
    ] {
        let part = ranged(range).get(&path).expect(206);
        assert_eq!(part.header("content-range").unwrap(), format!("bytes {}-{}/{size}", bytes.start, bytes.end - 1));
        assert_eq!(part.body, wheel.bytes[bytes]);
    }
    assert_eq!(
        ranged("bytes=99999-").get(&path).expect(416).header("content-range").unwrap(),
        format!("bytes */{size}")
    );
    for ignored in ["bytes=0-1,5-6", "bytes=9-2", "lines=1-2"] {
        assert_eq!(ranged(ignored).get(&path).expect(200).body, wheel.bytes);
    }
    let etag = whole.header("etag").unwrap();
    ranged("bytes=2-9").header("If-Range", etag).get(&path).expect(206);
    ranged("bytes=2-9").header("If-Range", "\"other\"").get(&path).expect(200);
    open.door.client().header("If-None-Match", &format!("\"other\", W/{etag}")).get(&path).expect(304);
}

#[test]
fn large_files_and_pages_follow_each_other_on_one_connection() {
    let (open, path, bytes) = Open::with_large_file("");
    let mut connection = open.door.client().connect().unwrap();
    let ranged = format!("GET {path} HTTP/1.1\r\nRange: bytes=1000001-5000000\r\n\r\n");
    connection.send([super::get_request(&path, None), ranged, super::get_request(PAGE, None)].concat()).unwrap();
    for expected in [&bytes[..], &bytes[1_000_001..=5_000_000], &open.door.get(PAGE).body] {
        let head = connection.response_head().unwrap();
        assert!(connection.finish(head).body == expected);
    }
}

#[test]
fn the_cargo_index_has_the_upstreams_own_lines() {
    let (open, old, new) = (Open::new(), catalogue::krate("adder", "1.0.0"), catalogue::krate("adder", "1.1.0"));
    let config = open.door.client().header("Host", "door.example:81").get("/cargo/index/config.json").expect(200);
    assert_eq!(config.json(), json!({"dl": "http://door.example:81/cargo/crates", "auth-required": false}));
    open.door.client().header("Host", "a/b\"c").get("/cargo/index/config.json").expect(400);
    let index = open.door.get("/cargo/index/ad/de/adder").expect(200).text();
    assert_eq!(index.lines().collect::<Vec<_>>(), [old.index_line().trim_end(), new.index_line().trim_end()]);
    assert_eq!(open.door.get(&old.door_path()).expect(200).body, old.bytes());
    // A blocked crate is listed, so that its download can say why.
    open.door.get("/cargo/index/sc/ri/scripted").expect(200);
}

#[test]
fn each_refusal_names_the_package_and_the_reason_where_its_client_looks() {
    let open = Open::new();
    let (hooked, sdist) = (
        catalogue::wheel("hooked", "1.0.0").door_path(),
        catalogue::distribution("sourceonly-1.0.0.tar.gz").door_path(),
    );
    let (problem, text, json) = ("application/problem+json", "text/plain; charset=utf-8", "application/json");
    for (path, status, content_type, reason, words) in [
        ("/pypi/simple/answers/", 404, problem, "not-allowed", "door allow pypi:answers"),
        (
            &catalogue::wheel("answers", "1.0.0").door_path(),
            403,
            problem,
            "not-allowed",
            "pypi:answers==1.0.0 is not on the allowlist",
        ),
        (
            &catalogue::wheel("hello", "1.2.0").door_path(),
            403,
            problem,
            "not-pinned",
            "pypi:hello==1.2.0 is not pinned",
        ),
        (&hooked, 403, problem, "install-script", "a .pth file that executes"),
        (&format!("{hooked}.metadata"), 403, problem, "install-script", "door approve pypi:hooked==1.0.0"),
        (&sdist, 403, problem, "install-script", "an sdist"),
        ("/cargo/index/an/sw/answers", 404, text, "not-allowed", "cargo:answers"),
        ("/cargo/crates/adder/1.2.0/download", 403, text, "not-pinned", "cargo:adder@1.2.0"),
        ("/cargo/crates/scripted/1.0.0/download", 403, text, "install-script", "a build script"),
        ("/v2/library/answers/manifests/1.0", 404, json, "not-allowed", "oci:docker.io/library/answers:1.0"),
        ("/v2/library/onbuild/manifests/1.0", 403, json, "install-script", "ONBUILD"),
        ("/files/data.example/a.csv", 403, text, "not-allowed", "file:https://data.example/a.csv"),
        ("/pypi/packages/../../admin.sock", 400, problem, "bad-request", "dot segment"),
    ] {
        let refusal = open.door.get(path).expect(status);
        assert_eq!(refusal.header("content-type"), Some(content_type), "{path}");
        assert!(refusal.reason.contains(words) && refusal.text().contains(words), "{path}: {refusal:?}");
        assert_eq!(open.last_request()["reason"], reason, "{path}");
    }
    // With no other file, a blocked one is on the page.
    assert!(open.door.get("/pypi/simple/hooked/").expect(200).text().contains("hooked-1.0.0"));
}

#[test]
fn a_blob_is_served_only_from_an_image_that_is() {
    let open = Open::new();
    let (base, onbuild) = (catalogue::image("library/base"), catalogue::image("library/onbuild"));
    assert_eq!(open.door.get("/v2/base/manifests/1.0").expect(200).body, base.bytes);
    for digest in base.blob_digests() {
        open.door.get(&format!("/v2/docker.io/library/base/blobs/{digest}")).expect(200);
        open.door.get(&format!("/v2/library/answers/blobs/{digest}")).expect(404);
    }
    for digest in onbuild.blob_digests() {
        open.door.get(&format!("/v2/library/onbuild/blobs/{digest}")).expect(403);
    }
}

#[test]
fn nothing_but_get_and_head_is_answered() {
    let open = Open::new();
    for method in ["POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"] {
        for path in [PAGE, "/v2/library/base/blobs/uploads/", "/cargo/api/v1/crates/new"] {
            assert_eq!(
                open.door.client().request(method, path, b"secret").expect(405).header("allow"),
                Some("GET, HEAD")
            );
        }
    }
    open.door.client().request("CONNECT", "index.example:443", b"").expect(405);
    let reasons = Vec::from_iter(open.project.requests().into_iter().map(|record| record["reason"].clone()));
    assert_eq!(reasons, ["method"; 6 * 3 + 1]);
}
