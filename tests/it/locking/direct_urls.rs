//! The hashes that a lockfile states for a direct URL.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::{Project, Release, Upstream, sha256};

const LIST: &str = "allowlists/default.toml";

/// In each format, with this SHA-256.
fn lockfiles(url: &str, hex: &str) -> [String; 11] {
    let integrity = format!("sha256-{}", BASE64_STANDARD.encode(hex::decode(hex).unwrap()));
    let npm = |key: &str, entry: &str| {
        format!(r#"{{"lockfileVersion": 1, {key}: {{{entry}: "{url}", "integrity": "{integrity}"}}}}}}"#)
    };
    [
        format!("a @ {url} --hash=sha256:{hex}\n"),
        format!("@EXPLICIT\n{url}#{hex}\n"),
        format!(
            "version: 6\nenvironments:\n  default:\n    packages:\n      linux-64:\n      - pypi: direct+{url}\n\
             packages:\n- pypi: direct+{url}\n  name: a\n  version: '1'\n  sha256: '{hex}'\n"
        ),
        format!("FROM scratch\nARG SUM={hex}\nADD --checksum=sha256:$SUM {url} /\n"),
        format!(
            "[[package]]\nname = 'a'\nversion = '1'\nfiles = [{{file = 'a.txt', hash = 'sha256:{hex}'}}]\n\
             [package.source]\ntype = 'url'\nurl = '{url}'\n[metadata]\nlock-version = '2.0'\n"
        ),
        format!(
            "lock-version = '1.0'\ncreated-by = 'a'\n[[packages]]\nname = 'a'\n\
             archive = {{ url = '{url}', hashes = {{ sha256 = '{hex}' }} }}\n"
        ),
        format!(
            r#"{{"_meta": {{"pipfile-spec": 6}}, "default": {{"a": {{"file": "{url}", "hashes": ["sha256:{hex}"]}}}}}}"#
        ),
        npm(r#""packages": {"node_modules/a""#, r#""version": "1.0.0", "resolved""#),
        npm(r#""dependencies": {"a""#, r#""version""#),
        format!(
            "# yarn lockfile v1\n\"a@{url}\":\n  version \"1.0.0\"\n  resolved \"{url}\"\n  integrity {integrity}\n"
        ),
        format!(
            "lockfileVersion: '9.0'\npackages:\n  a@1.0.0:\n    resolution: {{integrity: '{integrity}', tarball: '{url}'}}\n"
        ),
    ]
}

#[test]
fn a_wrong_hash_pins_nothing_and_a_right_one_goes_into_the_rule() {
    let upstream = Upstream::start();
    let wheel = Release::new("a", "1").wheel();
    let (url, right) = (upstream.add_file("/a-1-py3-none-any.whl", wheel.bytes.clone()), wheel.sha256());
    for (wrong, text) in lockfiles(&url, &"0".repeat(64)).into_iter().zip(lockfiles(&url, &right)) {
        let project = Project::new(&upstream);
        project.write("needs", &wrong);
        project.door(&["allow", "--from", "needs"]).exits(1).says("hash mismatch");
        assert!(!std::fs::read_to_string(project.path(LIST)).is_ok_and(|list| list.contains(".whl")), "{wrong}");
        project.write("needs", &text);
        project.door(&["allow", "--from", "needs"]).success().never_says("is a direct URL");
        assert!(project.read(LIST).contains(&format!("{url}#sha256={right}")), "{text}");
        project.write("needs", &wrong);
        project.door(&["lock"]).success().says("no rule under `files` has it with its hashes");
    }
}

#[test]
fn one_of_several_hashes_of_a_kind_must_be_right() {
    let upstream = Upstream::start();
    let (url, project) = (upstream.add_file("/a.txt", "a"), Project::new(&upstream));
    let [right, other, third] = [b"a", b"b", b"c"].map(|text| format!("--hash=sha256:{}", sha256(text)));
    // Also where the URL is pinned already.
    project.door(&["allow", &format!("file:{url}")]).success();
    for wrong in
        [format!("{other} {third}"), right[..right.len() - 1].into(), format!("{right} --hash=md5:0 --hash=md5:1")]
    {
        project.write("needs", format!("a @ {url} {wrong}\n"));
        project.door(&["allow", "--from", "needs"]).exits(1).says("hash mismatch");
    }
    project.write("needs", format!("a @ {url} {other} {right}\n"));
    project.door(&["allow", "--from", "needs"]).success().never_says("warning");
    let fresh = Project::new(&upstream);
    fresh.write("needs", project.read("needs"));
    fresh.door(&["allow", "--from", "needs"]).success().never_says("warning");
    assert!(fresh.read(LIST).contains(&format!("{url}#sha256={}", sha256(b"a"))));
}

#[test]
fn a_hash_of_another_kind_joins_the_rule_and_is_checked() {
    const MD5: &str = "0cc175b9c0f1b6a831c399e269772661";
    let upstream = Upstream::start();
    let (url, project, right) = (upstream.add_file("/a.txt", "a"), Project::new(&upstream), sha256(b"a"));
    project.allowlist("default", &format!("files = ['{url}#sha256={}']", "0".repeat(64)));
    project.door(&["allow", &format!("file:{url}#md5={MD5}")]).exits(1).says("hash mismatch");
    project.door(&["allow", &format!("file:{url}#sha256={right}")]).success();
    project.write("needs", format!("a @ {url}#sha256={right}&md5={}\n", "0".repeat(32)));
    project.door(&["allow", "--from", "needs"]).exits(1).says("hash mismatch");
    project.door(&["allow", &format!("file:{url}#md5={MD5}")]).success();
    assert!(project.read(LIST).contains(&format!("#md5={MD5}&sha256={right}")));
}

#[test]
fn no_other_entry_hides_a_wrong_hash() {
    let upstream = Upstream::start();
    let (url, project, zeros) = (upstream.add_file("/z.txt", "z"), Project::new(&upstream), "0".repeat(64));
    // More than are fetched at once, so one fails before the last is asked for.
    let gone = String::from_iter((0..40).map(|n| format!("a{n} @ {}\n", url.replace("z.txt", &format!("a{n}.txt")))));
    let (wrong, right) = (format!("z @ {url}#sha256={zeros}\n"), format!("z @ {url}#sha256={}\n", sha256(b"z")));
    for text in [format!("{gone}{wrong}"), format!("{wrong}{right}"), format!("{right}{wrong}")] {
        project.write("needs", text);
        project.door(&["allow", "--from", "needs"]).exits(1).says("hash mismatch");
    }
    project.write("needs", gone + &right);
    project.door(&["allow", "--from", "needs"]).success().says("no repository or direct URL is pinned");
}

#[test]
fn a_pin_is_held_to_a_lockfiles_hash_while_its_host_is_down() {
    let upstream = Upstream::start();
    let (url, project) = (upstream.add_file("/a.txt", "a"), Project::new(&upstream));
    project.door(&["allow", &format!("file:{url}")]).success();
    upstream.switch_off();
    let (other, third) = (sha256(b"b"), sha256(b"c"));
    for wrong in [format!("#sha256={other}"), format!(" --hash=sha256:{other} --hash=sha256:{third}")] {
        project.write("needs", format!("a @ {url}{wrong}\n"));
        project.door(&["allow", "--from", "needs"]).exits(1).says("hash mismatch");
    }
    std::fs::remove_dir_all(project.path(".door/store")).unwrap();
    project.door(&["allow", "--from", "needs"]).exits(1).says("hash mismatch");
    project.write("needs", format!("a @ {url} --hash=md5:0 --hash=md5:1\n"));
    project.door(&["allow", "--from", "needs"]).says("gets no rule").never_says("no longer has");
}
