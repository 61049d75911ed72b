//! Every kind of route, served and refused.

use super::transcript::Transcript;
use super::{BASE, CRATE, FILE, MULTI, WHEEL, site};
use crate::serving::JSON;
use crate::support::{catalogue, sha256};

/// The ways to ask for less than all of `target`.
fn ask_for_parts(transcript: &mut Transcript, target: &str) {
    let head = transcript.send("HEAD", target, &[]);
    transcript.send("GET", target, &["Range: bytes=2-9"]);
    transcript.send("GET", target, &["Range: bytes=99999-"]);
    transcript.send("GET", target, &[&format!("If-None-Match: {}", head.header("etag").unwrap_or("*"))]);
}

#[test]
fn pypi() {
    let mut transcript = Transcript::start();
    for accept in [JSON, "application/vnd.pypi.simple.v1+html", "text/html", "image/png"] {
        for page in ["/pypi/simple/", "/pypi/simple/hello/", "/pypi/simple/native/"] {
            transcript.send("GET", page, &[&format!("Accept: {accept}")]);
        }
    }
    transcript.get_each(&[
        "/pypi/simple",
        "/pypi/simple/hello",
        "/pypi/simple/Hello/",
        "/pypi/simple/inhouse/",
        WHEEL,
        &format!("{WHEEL}.metadata"),
        "/pypi/packages/hello-1.1.0.tar.gz",
        "/pypi/packages/ab/cd/hello-1.2.0-py3-none-any.whl",
        "/pypi/packages/native/native-1.0.0%2Bcpu-cp312-cp312-manylinux_2_17_aarch64.whl",
        "/pypi/pypi/hello/json",
        "/pypi/pypi/Hello/1.1/json/",
        "/pypi/pypi/native/1.0.0+cpu/json?base=https://index.example",
        // Not allowed.
        "/pypi/simple/answers/",
        "/pypi/simple/Answers",
        "/pypi/packages/answers-1.0.0-py3-none-any.whl",
        "/pypi/packages/answers-1.0.0-py3-none-any.whl.metadata",
        "/pypi/packages/notes.txt",
        "/pypi/pypi/answers/json",
        // Not pinned.
        "/pypi/packages/hello-9.0-py3-none-any.whl",
        "/pypi/packages/native-1.0.0+cpu-cp312-cp312-win_amd64.whl",
        "/pypi/packages/hello-1.1.0.tar.gz.metadata",
        "/pypi/pypi/hello/9.0/json",
        // Denied, by this list or its base.
        "/pypi/simple/withdrawn/",
        "/pypi/simple/forbidden-fruit/",
        "/pypi/simple/shout/",
        "/pypi/packages/shout-0.9-py3-none-any.whl",
        "/pypi/packages/shout-0.9-py3-none-any.whl.metadata",
        "/pypi/pypi/shout/0.9/json",
        // Blocked.
        "/pypi/simple/hooked/",
        "/pypi/simple/sourceonly/",
        "/pypi/packages/hooked-1.0.0-py3-none-any.whl",
        "/pypi/packages/hooked-1.0.0-py3-none-any.whl.metadata",
        "/pypi/packages/sourceonly-1.0.0.tar.gz",
        "/pypi/pypi/sourceonly/1.0.0/json",
        // Tripwires.
        "/pypi/simple/bait-1/",
        "/pypi/simple/Bait_1",
        "/pypi/packages/bait_1-1.0-py3-none-any.whl",
        "/pypi/pypi/bait-1/json",
        // No route.
        "/pypi/",
        "/pypi/simple/-/",
        "/pypi/packages/../simple/",
        "/pypi/pypi/hello/latest/json",
        "/pypi/pypi/hello/json?base=%22",
    ]);
    for target in ["/pypi/simple/hello/", WHEEL, &format!("{WHEEL}.metadata"), "/pypi/pypi/shout/json"] {
        ask_for_parts(&mut transcript, target);
    }
    transcript.send("HEAD", "/pypi/simple/answers/", &[]);
    transcript.send("POST", "/pypi/simple/hello/", &[]);
    transcript.finish("pypi.txt");
}

#[test]
fn cargo() {
    let mut transcript = Transcript::start();
    transcript.get_each(&[
        "/cargo/index/config.json",
        "/cargo/pass/index/config.json",
        "/cargo/index/ad/de/adder",
        "/cargo/index/ca/lc/calc",
        "/cargo/index/mi/xe/mixed_case",
        "/cargo/index/Mi/xe/Mixed_Case",
        CRATE,
        "/cargo/crates/Mixed_Case/1.0.0+build.1/download",
        "/cargo/crates/scripted/1.0.0/download",
        // Other spellings.
        "/cargo/index/mi/xe/mixed-case",
        "/cargo/crates/mixed_case/1.0.0+build.1/download",
        "/cargo/crates/Mixed_Case/1.0.0/download",
        // Not allowed, and not pinned.
        "/cargo/index/an/sw/answers",
        "/cargo/crates/answers/1.0.0/download",
        "/cargo/crates/adder/9.0.0/download",
        // Denied.
        "/cargo/index/wi/th/withdrawn",
        "/cargo/crates/adder/1.2.0/download",
        // Blocked.
        "/cargo/index/tw/ic/twice",
        "/cargo/crates/twice/1.0.0/download",
        // Tripwires.
        "/cargo/index/ba/it/bait",
        "/cargo/crates/bait/1.0.0/download",
        // No route.
        "/cargo/index/xx/xx/adder",
        "/cargo/crates/adder/1/download",
    ]);
    for target in ["/cargo/index/config.json", "/cargo/index/ad/de/adder", CRATE] {
        ask_for_parts(&mut transcript, target);
    }
    transcript.send("HEAD", "/cargo/crates/twice/1.0.0/download", &[]);
    transcript.send("PUT", "/cargo/api/v1/crates/new", &[]);
    transcript.finish("cargo.txt");
}

#[test]
fn oci() {
    let mut transcript = Transcript::start();
    let (multi, signature) = (site::multi(), site::signature());
    let (index, layer) = (multi.digest(), multi.children[0].blob_digests().remove(1));
    let (onbuild, unknown) = (catalogue::image("library/onbuild"), format!("sha256:{}", "0".repeat(64)));
    for child in &multi.children {
        let last_layer = child.blob_digests().pop().unwrap();
        transcript
            .get_each(&[&format!("{MULTI}/manifests/{}", child.digest()), &format!("{MULTI}/blobs/{last_layer}")]);
    }
    transcript.get_each(&[
        "/v2/",
        "/v2",
        &format!("{MULTI}/manifests/1.0"),
        &format!("{MULTI}/manifests/{index}"),
        &format!("{MULTI}/blobs/{}", multi.children[0].blob_digests()[0]),
        &format!("{BASE}/manifests/1.0"),
        "/v2/team/base/manifests/2.0?ns=registry.example",
        &format!("{BASE}/manifests/2.0?ns=door.example:8417"),
        // Tags.
        &format!("{MULTI}/tags/list"),
        &format!("{BASE}/tags/list"),
        &format!("{BASE}/tags/list?n=0"),
        &format!("{BASE}/tags/list?n=1"),
        &format!("{BASE}/tags/list?n=1&last=1.0"),
        "/v2/team/base/tags/list?n=1&ns=registry.example",
        // Referrers.
        &format!("{MULTI}/referrers/{index}"),
        &format!("{MULTI}/referrers/{index}?artifactType={}", site::SIGNATURE),
        &format!("{MULTI}/referrers/{unknown}"),
        &format!("{MULTI}/manifests/{}", signature.digest()),
        &format!("{MULTI}/blobs/{}", signature.blob_digests()[1]),
        // Not allowed.
        "/v2/registry.example/team/answers/manifests/1.0",
        "/v2/registry.example/team/answers/tags/list",
        &format!("/v2/registry.example/team/answers/blobs/{layer}"),
        &format!("/v2/registry.example/team/answers/referrers/{index}"),
        // Not pinned.
        &format!("{BASE}/manifests/9.0"),
        &format!("{BASE}/manifests/{index}"),
        &format!("{BASE}/blobs/{unknown}"),
        &format!("{MULTI}/blobs/{index}"),
        &format!("{MULTI}/manifests/{layer}"),
        // Denied.
        "/v2/registry.example/team/withdrawn/manifests/1.0",
        "/v2/registry.example/team/withdrawn/tags/list",
        &format!("{BASE}/manifests/1.1"),
        &format!("{BASE}/manifests/{}", site::base("1.1").digest()),
        &format!("{BASE}/blobs/{}", site::base("1.1").blob_digests()[2]),
        &format!("{BASE}/blobs/{}", site::base("1.1").blob_digests()[1]),
        // Blocked.
        "/v2/registry.example/team/onbuild/manifests/1.0",
        "/v2/registry.example/team/onbuild/tags/list",
        &format!("/v2/registry.example/team/onbuild/blobs/{}", onbuild.blob_digests()[0]),
        &format!("/v2/registry.example/team/onbuild/referrers/{}", onbuild.digest()),
        // Tripwires.
        "/v2/registry.example/team/bait/manifests/1.0",
        "/v2/registry.example/team/bait/tags/list",
        &format!("/v2/registry.example/team/bait/blobs/{layer}"),
        // No route.
        "/v2/_catalog",
        "/v2/registry.example/Team/manifests/1.0",
        &format!("{BASE}/manifests/.1"),
        &format!("{BASE}/blobs/sha256:abc"),
        &format!("{BASE}/blobs/sha512:{}", "0".repeat(128)),
        &format!("{BASE}/tags/list?n=many"),
    ]);
    transcript.send("HEAD", "/v2/", &[]);
    for rest in ["manifests/1.0", &format!("blobs/{layer}"), "tags/list", &format!("referrers/{index}")] {
        ask_for_parts(&mut transcript, &format!("{MULTI}/{rest}"));
    }
    transcript.send("HEAD", &format!("{BASE}/manifests/9.0"), &[]);
    transcript.send("POST", &format!("{BASE}/blobs/uploads/"), &[]);
    transcript.finish("oci.txt");
}

#[test]
fn plain_files() {
    let mut transcript = Transcript::start();
    transcript.get_each(&[
        FILE,
        "/files/Data.example:443/train.csv",
        "/files/data.example/signed.csv?part=1&sig=made-up",
        &format!("/files/data.example/signed.csv?part=1&sig=redacted-{:.12}", sha256("made-up")),
        "/files/data.example/signed.csv?part=1&sig=another",
        "/files/data.example/train.csv?part=1",
        "/files/data.example/answers.csv",
        "/files/data.example/withdrawn.csv",
        "/files/data.example/hooked-1.0.0-py3-none-any.whl",
        "/files/bait.example/answers.csv",
        "/files/data.example",
        "/files/user@data.example/train.csv",
        "/",
        "/metrics",
    ]);
    ask_for_parts(&mut transcript, FILE);
    transcript.send("DELETE", FILE, &[]);
    transcript.finish("file.txt");
}

#[test]
fn passes() {
    let mut transcript = Transcript::start();
    let s390x = site::multi().children[2].digest();
    let targets = [
        "/pypi/simple/",
        "/pypi/simple/hello/",
        "/pypi/simple/Greeter",
        WHEEL,
        "/pypi/packages/hello-1.1.0-py3-none-any.whl",
        "/pypi/packages/hello-1.1.0-py3-none-any.whl.metadata",
        "/pypi/packages/hooked-1.0.0-py3-none-any.whl",
        "/pypi/pypi/hello/1.1.0/json",
        "/cargo/pass/index/config.json",
        "/cargo/pass/index/ad/de/adder",
        "/cargo/index/ca/lc/calc",
        "/cargo/crates/adder/1.1.0/download",
        "/v2/",
        &format!("{BASE}/tags/list"),
        &format!("{BASE}/manifests/2.0"),
        &format!("{BASE}/blobs/{}", site::base("2.0").blob_digests()[2]),
        &format!("{MULTI}/manifests/{s390x}"),
        &format!("{MULTI}/referrers/{}", site::multi().digest()),
        FILE,
    ];
    let denials = [
        "pypi:hello==1.1.0",
        "pypi:greeter",
        "pypi:hooked",
        "cargo:adder@1.1",
        "cargo:calc",
        "oci:registry.example/team/base:2.0",
        "oci:registry.example/team/multi",
        "file:http://data.example/train*",
    ];
    let denying = Vec::from_iter(["denying"].into_iter().chain(denials.into_iter().flat_map(|one| ["--deny", one])));
    for pass in [
        &["other-list", "--list", "base"][..],
        &denying,
        &["dated", "--as-of", "2024-03-01"],
        &["early", "--as-of", "2020-01-01"],
    ] {
        transcript.use_pass(pass);
        transcript.get_each(&targets);
    }

    let one_of_each = [WHEEL, CRATE, "/v2/", FILE];
    transcript.use_pass(&["frugal", "--max-requests", "1"]);
    transcript.get_each(&[FILE]);
    transcript.get_each(&one_of_each);
    transcript.project.door(&["sandbox", "revoke", "frugal"]).success();
    transcript.get_each(&one_of_each);
    transcript.finish("passes.txt");
}

#[test]
fn without_identity_and_in_lockdown() {
    let mut transcript = Transcript::start();
    let targets = [WHEEL, "/cargo/index/config.json", CRATE, "/v2/", &format!("{BASE}/manifests/1.0"), FILE, "/"];
    transcript.project.configure("anonymous = false");
    transcript.project.door(&["reload"]).success();
    transcript.get_each(&targets);
    transcript.tunnel("index.example:443", &[]);
    transcript.use_pass(&["inside"]);
    transcript.project.door(&["lockdown", "on"]).success();
    transcript.get_each(&targets);
    transcript.finish("closed.txt");
}

#[test]
fn the_proxy_port() {
    let mut transcript = Transcript::start();
    let wheel = "/packages/ab/cd/hello-1.0.0-py3-none-any.whl";
    transcript.tunnel(
        "index.example:443",
        &[
            "/simple/",
            "/simple/greeter/",
            "/simple/Greeter",
            "/simple/answers/",
            "/pypi/greeter/json",
            "/pypi/hello/1.0.0/json?base=https://other.example",
            "/elsewhere",
        ],
    );
    transcript.tunnel("wheels.example:443", &[wheel, &format!("{wheel}.metadata"), "/answers-1.0.0.tar.gz"]);
    transcript.tunnel("private.example:443", &["/simple/inhouse/"]);
    transcript.tunnel("mirror.example:8443", &["/simple/greeter/", "/index/config.json", "/index/ca/lc/calc"]);
    transcript.tunnel(
        "crates.example:443",
        &[
            "/index/config.json",
            "/index/an/sw/answers",
            CRATE,
            "/api/v1/crates/adder/1.1.0/download",
            "/crates/Mixed_Case/Mixed_Case-1.0.0%2Bbuild.1.crate",
            "/crates/twice/twice-1.0.0.crate",
        ],
    );
    transcript.tunnel(
        "registry.example:443",
        &[
            "/v2/",
            "/v2/team/base/manifests/1.0?ns=other.example",
            "/v2/team/base/tags/list?n=1",
            &format!("/v2/team/base/blobs/{}", site::base("1.0").blob_digests()[0]),
            &format!("/v2/team/multi/referrers/{}?artifactType={}", site::multi().digest(), site::SIGNATURE),
            "/v2/team/answers/manifests/1.0",
            "/token",
        ],
    );
    for site in ["other.example:443", "index.example:22", "mirror.example:443", "bait.example:443"] {
        transcript.tunnel(site, &[]);
    }
    for url in [
        "http://data.example/train.csv",
        "http://data.example/signed.csv?part=1&sig=made-up",
        "http://data.example/answers.csv",
        "http://index.example/pypi/greeter/1.0.0/json",
        "http://crates.example/index/config.json",
        "http://other.example/simple/hello/",
        "/pypi/simple/hello/",
    ] {
        transcript.proxied("GET", url);
    }
    transcript.proxied("HEAD", &format!("http://wheels.example{wheel}"));
    transcript.proxied("PUT", "http://index.example/simple/hello/");

    transcript.use_pass(&["inside", "--deny", "file:*"]);
    transcript.tunnel("crates.example:443", &["/index/config.json"]);
    transcript.proxied("GET", "http://data.example/train.csv");
    transcript.finish("proxy.txt");
}
