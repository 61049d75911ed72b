//! What commands print, and write for clients.

use std::fmt::Write;
use std::fs;

use super::transcript::Transcript;
use super::{BASE, CRATE, FILE, MULTI, WHEEL, assert_golden, command_text, site};
use crate::support::Authority;

#[test]
fn client_settings() {
    let project = site::unlocked();
    project.configure("listen = '127.0.0.1:8417'\nproxy.listen = '127.0.0.1:8418'");
    let authority = Authority::generate();
    project.write("ca.pem", &authority.ca);
    let mut text = String::new();
    for flags in [
        "",
        "--json",
        "--out out",
        "--out out --token made-up --url http://door.example:8417 --mounted-at /door",
        "--out out --token made-up --url https://door.example/door --ca ca.pem --json",
        "--proxy --ca ca.pem",
        "--proxy --ca ca.pem --out out --token made-up --url http://door.example:8418",
    ] {
        text += &command_text(&project, &Vec::from_iter(["env"].into_iter().chain(flags.split_whitespace())));
        for path in project.files("out") {
            let (name, content) = (path.strip_prefix(project.root()).unwrap(), fs::read_to_string(&path).unwrap());
            writeln!(text, "--- {}\n{content}", name.display()).unwrap();
        }
        let _ = fs::remove_dir_all(project.path("out"));
    }
    let text = text.replace(project.root().to_str().unwrap(), "PROJECT").replace(&authority.ca, "CERTIFICATE\n");
    assert_golden("env.txt", &text);
}

#[test]
fn explanations() {
    let (project, _upstream) = site::locked();
    let packages = [
        "pypi:hello",
        "pypi:hello==1.1.0",
        "pypi:hello==9.0",
        "pypi:shout",
        "pypi:hooked",
        "pypi:answers",
        "pypi:forbidden-fruit",
        "pypi:bait-1",
        "cargo:adder",
        "cargo:adder@1.2.0",
        "cargo:mixed-case",
        "cargo:scripted@1.0.0",
        "cargo:twice",
        "cargo:answers",
        "oci:registry.example/team/multi:1.0",
        "oci:registry.example/team/base",
        "oci:registry.example/team/base:9.0",
        "oci:registry.example/team/onbuild:1.0",
        "oci:registry.example/team/answers",
        "file:http://data.example/train.csv",
        "file:http://data.example/signed.csv?part=1&sig=made-up",
        "file:http://data.example/hooked-1.0.0-py3-none-any.whl",
        "file:http://data.example/withdrawn.csv",
        "file:http://data.example/answers.csv",
    ];
    let both =
        |package| [&["explain", "--json", package][..], &["explain", package]].map(|it| command_text(&project, it));
    assert_golden("explain.txt", &packages.map(both).concat().concat());
}

#[test]
fn differences_between_locks() {
    let (project, _upstream) = site::locked();
    project.write("empty.lock", "version = 1\n");
    let (base, default) = ("allowlists/base.lock", "allowlists/default.lock");
    let mut text = String::new();
    for (old, new) in [("empty.lock", base), (base, default), (default, default)] {
        for format in ["--json", "--format=text", "--format=markdown"] {
            text += &command_text(&project, &["diff", format, old, new]);
        }
    }
    assert_golden("diff.txt", &text);
}

#[test]
fn exports() {
    let mut transcript = Transcript::start();
    let image = site::multi().children.remove(0);
    transcript.use_pass(&["builder"]);
    transcript.get_each(&[
        "/pypi/simple/hello/",
        WHEEL,
        "/pypi/packages/hello-1.1.0-py3-none-any.whl.metadata",
        "/pypi/packages/inhouse-3.0-py3-none-any.whl",
        "/pypi/packages/native-1.0.0+cpu-cp312-cp312-manylinux_2_17_x86_64.whl",
        "/pypi/packages/native-1.0.0+cpu-cp312-cp312-manylinux_2_17_aarch64.whl",
        "/pypi/packages/hooked-1.0.0-py3-none-any.whl",
        CRATE,
        "/cargo/crates/scripted/1.0.0/download",
        "/cargo/crates/Mixed_Case/1.0.0+build.1/download",
        &format!("{MULTI}/manifests/1.0"),
        &format!("{MULTI}/manifests/{}", image.digest()),
        &format!("{MULTI}/blobs/{}", image.blob_digests()[1]),
        &format!("{BASE}/manifests/{}", site::base("2.0").digest()),
        FILE,
        "/files/data.example/signed.csv?part=1&sig=made-up",
    ]);
    transcript.door.stop();
    for format in ["cyclonedx", "requirements", "allowlist"] {
        let text = command_text(&transcript.project, &["audit", "export", "--sandbox", "builder", "--format", format]);
        assert_golden(&format!("export-{format}.txt"), &String::from_iter(text.split_inclusive('\n').map(steady)));
    }
}

/// Takes out what a bill of materials says of the moment, the log and the release that made it.
fn steady(line: &str) -> String {
    match line.split_once(": ") {
        Some((key, _)) if [r#""timestamp""#, r#""serialNumber""#].contains(&key.trim()) => format!("{key}: _,\n"),
        _ => line.replace(concat!('"', env!("CARGO_PKG_VERSION"), '"'), "_"),
    }
}
