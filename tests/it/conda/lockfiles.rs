//! The files that name conda's packages, and pip's beside them.

use super::{channel, pinned, stock};
use crate::support::{Build, Channel, Project, Release, Upstream, sha256};

/// With the line of a wheel's hash.
fn with_a_wheel() -> (Upstream, Project, String) {
    let ((upstream, project), wheel) = (channel(&stock()), Release::new("hello", "1.0").wheel());
    upstream.add_distribution(&wheel);
    upstream.add_distribution(&Release::new("hello", "2.0").wheel());
    (upstream, project, sha256(&wheel.bytes))
}

#[track_caller]
fn assert_pins(project: &Project, text: &str, expected: &str) {
    project.write("input", text);
    project.door(&["allow", "--from=input"]).success();
    assert_eq!(pinned(project), expected);
    project.door(&["explain", "pypi:hello==1.0"]).success().says("input");
    assert!(!project.read("allowlists/default.lock").contains("hello-2.0"));
    project.write("input", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    project.door(&["lock", "--check"]).success();
}

#[test]
fn an_environment_brings_its_pip_section() {
    let (_upstream, project, _) = with_a_wheel();
    project.write("requirements.txt", "hello<2\n");
    let text = "name: e\nchannels:\n  - main\n  - nodefaults\ndependencies:\n  - python=3.11\n  - main::numpy >=2\n  - sel(win): other\n  - pip:\n    - -r requirements.txt\n";
    assert_pins(&project, text, "blas-1.0-0.tar.bz2 numpy-2.0-py3.11 main/noarch/pip-24.0-0 python-3.11.1-0");
    project.door(&["allow", "--python=3.13"]).success().says("conda:python=3.11.1 is not among the list's Pythons");
    for (old, new, words) in [
        ("-r requirements.txt", "hello ===", "input:10"),
        ("python=3.11", "python>>3", "input:6"),
        ("- main\n", "- elsewhere\n", "[upstream.conda.elsewhere]"),
        ("python=3.11", &format!("python {}3{}", "(".repeat(500), ")".repeat(500)), "input:6"),
        ("- pip:", "- npm:", "input:9"),
    ] {
        project.write("input", text.replace(old, new));
        project.door(&["lock"]).exits(2).says(words);
    }
}

#[test]
fn locks_pin_just_their_files_for_the_lists_platforms() {
    let (upstream, project, wheel) = with_a_wheel();
    let (url, numpy) = (Channel::at(&upstream, "main").url(), sha256(stock()[3].bytes()));
    let (own, foreign) = (format!("{url}linux-64/numpy-2.0-py3.11.conda"), format!("{url}osx-64/numpy-2.0-0.conda"));
    let hello = "https://files.example/hello-1.0-py3-none-any.whl";
    let conda_lock = format!(
        "version: 1\nmetadata: {{}}\npackage:\n\
         - {{name: numpy, manager: conda, platform: linux-64, url: '{own}', hash: {{sha256: '{numpy}'}}}}\n\
         - {{name: numpy, manager: conda, platform: osx-64, url: '{foreign}'}}\n\
         - {{name: hello, version: '1.0', manager: pip, platform: linux-64, url: '{hello}', hash: {{sha256: '{wheel}'}}}}\n"
    );
    let environments = format!(
        "environments:\n  default:\n    packages:\n      linux-64:\n      - conda: {own}\n      - pypi: {hello}\n      osx-64:\n      - conda: {foreign}\n"
    );
    let release = format!("  name: hello\n  version: '1.0'\n  sha256: {wheel}\n");
    let pixi = format!(
        "version: 6\n{environments}packages:\n- conda: {own}\n  sha256: {numpy}\n- conda: {foreign}\n- pypi: {hello}\n{release}"
    );
    let old_pixi = format!(
        "version: 5\n{environments}packages:\n- kind: conda\n  url: {own}\n- kind: pypi\n  url: {hello}\n{release}"
    );
    let explicit = format!(
        "# platform: linux-64\n@EXPLICIT\n{own}#{numpy}\n{url}noarch/w-1-py3-none-any.whl?x\n# pip hello==1.0\n"
    );
    for text in [conda_lock, pixi, old_pixi, explicit] {
        assert_pins(&project, &text, "numpy-2.0-py3.11");
    }

    project.write("input", format!("@EXPLICIT\n{own}#{wheel}\n"));
    project.door(&["lock"]).exits(1).says("input:2: hash mismatch");
    project.write("input", format!("@EXPLICIT\n{foreign}\n"));
    project.door(&["lock"]).exits(2).says("this is for osx-64");
}

#[test]
fn a_file_that_its_channel_no_longer_lists_needs_a_hash_and_stays_unlisted() {
    let ((upstream, project), broken) = (channel(&[]), Build::new("broken", "1"));
    let url = upstream.add_file(&format!("/channels/main/{}", broken.path()), broken.bytes());
    project.write("input", format!("@EXPLICIT\n{url}\n"));
    project.door(&["allow", "--from=input"]).exits(1).says("nothing here gives its hash");
    project.write("input", format!("@EXPLICIT\n{url}#{}\n", "0".repeat(32)));
    project.door(&["allow", "--from=input"]).exits(1).says("expected md5");
    let private =
        url.replace("/channels", "/channels/t/s3cret").replace(&upstream.address.to_string(), "other.example");
    project.write("input", format!("@EXPLICIT\n{private}#sha256:{}\n", sha256(broken.bytes())));
    project
        .door(&["allow", "--from=input"])
        .success()
        .says("no upstream answers to other.example/channels/main")
        .never_says("s3cret");
    let door = project.serve();
    door.get("/conda/main/linux-64/broken-1-0.conda").expect(200);
    assert!(!door.get("/conda/main/linux-64/repodata.json").expect(200).text().contains("broken"));
}

#[test]
fn a_channels_token_is_neither_kept_nor_shown() {
    let (upstream, project, _) = with_a_wheel();
    let wheel = Release::new("x", "1").wheel();
    let url = upstream.add_file("/t/SECRET/main/x-1-py3-none-any.whl", wheel.bytes);
    let bare = upstream.url("/t/SECRET");
    for text in [
        format!("dependencies:\n  - python\n  - pip:\n    - x @ {url}\n"),
        format!("channels:\n  - {bare}\ndependencies:\n  - python\n"),
        format!("dependencies:\n  - python[channel='{bare}']\n"),
        format!("dependencies:\n  - {bare}/a-1-0.conda\n"),
    ] {
        project.write("environment.yml", format!("name: e\n{text}"));
        let said = project.door(&["allow", "--from=environment.yml"]);
        let kept = ["toml", "lock"].map(|ending| project.read(&format!("allowlists/default.{ending}")));
        assert!(![said.stdout, said.stderr, kept.concat()].concat().contains("SECRET"), "{text}");
    }
}

#[test]
fn a_channels_url_in_brackets_names_no_package() {
    let (upstream, project, _) = with_a_wheel();
    let url = Channel::at(&upstream, "main").url();
    project.write("environment.yml", format!("name: e\ndependencies:\n  - python[channel='{url}']\n"));
    project.door(&["allow", "--from=environment.yml"]).success();
    assert!(pinned(&project).contains("python-3"));
}
