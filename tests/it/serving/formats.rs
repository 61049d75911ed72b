//! What users have stored keeps opening, and keeps giving the pages whose digests their logs hold.
//! These texts are of version 1 of each format. Add to them, and never change them.

use super::JSON;
use crate::support::Project;

/// A made-up key, and a pass that was sealed under it.
const PASS_KEY: &str = "door-pass-key-1 0000000000000000000000000000000000000000000000000000000000000001";
const TOKEN: &str = "\
    door1_QuPntpYg2H3ica6nzBYwmL4IO_7-ncsz9bipKxdDde57ibaGNgXYILuRcq2v5G73slpvCdnd3K5kEjmJClFGpSIded4KeS\
    DuKjySApJeX8VNzth1Rh2KoYUMq8Zy1MaWTaaDEPZWSeqlf0rOmYdjni23BDmv3XoGjI-kRwtSD_ZcXOEkyoB4PyO5hLIGe0hmNW\
    PCJHzC2A4qYUcZ4abb-yd0O-LxXeOUSvFA70f5u-wDQfbw07vD3gDZtmPZ4s-9adAI68Oazk9x3gXQ69-NpnhBFTP8aZ6l54cgym\
    WdqO-pu9y_MH9E90sTkxKvpsht9aTzLGC76s5SFqS75Q-bSZRFbmgzwLgFxE6Hu6-eyCfjlMzpihVNRzKoDNk";
const CONTROLS: &str = r#"{"version":1,"lockdown":false,"revoked":{"kept":"2100-01-01T00:00:00Z"},"key_rotated":null}"#;
const LOCK: &str = r#"
version = 1

[[pypi]]
name = "a"
version = "1+b"
upstream = "default"
via = ["rule"]

[[pypi.files]]
name = "a-1+b-py3-none-any.whl"
sha256 = "1111111111111111111111111111111111111111111111111111111111111111"
size = 2
uploaded = "2024-01-02T03:04:05Z"
requires_python = ">=3"
yanked = ""
metadata = { sha256 = "2222222222222222222222222222222222222222222222222222222222222222", size = 1 }
"#;
const JSON_PAGE: &str = concat!(
    r#"{"meta":{"api-version":"1.1"},"name":"a","versions":["1+b"],"files":[{"filename":"a-1+b-py3-none-any.whl","#,
    r#""url":"../../packages/a/a-1%2Bb-py3-none-any.whl","hashes":{"sha256":"FILE"},"size":2,"requires-python":">=3","#,
    r#""upload-time":"2024-01-02T03:04:05.000000Z","core-metadata":{"sha256":"METADATA"},"yanked":true}]}"#,
);
const HTML_PAGE: &str = concat!(
    "<!DOCTYPE html>\n",
    r#"<html><head><meta charset="utf-8"><meta name="pypi:repository-version" content="1.1"><title>a</title></head>"#,
    "<body>\n",
    r#"<a href="../../packages/a/a-1%2Bb-py3-none-any.whl#sha256=FILE" data-requires-python="&gt;=3" "#,
    r#"data-core-metadata="sha256=METADATA" data-dist-info-metadata="sha256=METADATA" data-yanked="">"#,
    "a-1+b-py3-none-any.whl</a><br>\n</body></html>\n",
);

#[test]
fn a_lock_a_pass_and_revocations_of_version_1_open() {
    let project = Project::empty();
    project.configure("listen = \"127.0.0.1:0\"\nfill = \"never\"\nanonymous = false");
    project.allowlist("default", "[pypi]\na = \"*\"");
    project.write("allowlists/default.lock", LOCK);
    project.write(".door/pass.key", PASS_KEY);
    let door = project.serve();
    for (accept, page) in [(JSON, JSON_PAGE), ("text/html", HTML_PAGE)] {
        let served = door.client().token(TOKEN).header("Accept", accept).get("/pypi/simple/a/").expect(200);
        assert_eq!(served.text(), page.replace("FILE", &"1".repeat(64)).replace("METADATA", &"2".repeat(64)));
    }
    let terms = &project.events("sandbox")[0];
    assert!(terms["deny"][0] == "pypi:hidden" && terms["labels"]["a"] == "b" && terms["max_bytes"] == 1_000_000_000);
    door.stop();
    project.write(".door/controls.json", CONTROLS);
    project.serve().client().token(TOKEN).get("/pypi/simple/a/").expect(403);
}
