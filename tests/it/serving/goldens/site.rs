//! The packages and the project from which every golden text is made.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Crate, Image, Manifest, Project, Release, Reply, Upstream, catalogue};

pub const SIGNATURE: &str = "application/vnd.example.signature+json";

pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/golden")
}

/// Each platform has an attestation. Both lists take the first, one list each of the next two, and none the last.
pub fn multi() -> Manifest {
    let image = |platform| Image::new(platform).with_fixture("base").layer("platform", platform).manifest();
    let images = ["linux/amd64", "linux/arm64/v8", "linux/s390x", "linux/riscv64"].map(image);
    let attestations = images.each_ref().map(Manifest::attestation);
    Manifest::index(images.into_iter().chain(attestations))
}

pub fn base(tag: &str) -> Manifest {
    Image::new("linux/amd64").with_fixture("base").layer("tag", tag).manifest()
}

pub fn signature() -> Manifest {
    multi().referrer(SIGNATURE, "signed")
}

/// A copy of `fixtures/golden/input`, with no locks.
pub fn unlocked() -> Project {
    let project = Project::empty();
    let input = folder().join("input");
    for path in project.files(input.to_str().unwrap()) {
        project.write(path.strip_prefix(&input).unwrap().to_str().unwrap(), fs::read(&path).unwrap());
    }
    project
}

/// The upstream is the project's HTTP proxy, so that no URL or digest depends on its port.
pub fn locked() -> (Project, Upstream) {
    let (mut project, upstream) = (unlocked(), upstream());
    project.set_env("HTTP_PROXY", &upstream.url(""));
    project.door(&["lock", "--all"]).success();
    (project, upstream)
}

fn upstream() -> Upstream {
    let upstream = Upstream::with_catalogue();
    let native = Release::new("native", "1.0.0+cpu").file("native.py", "");
    for file in [
        native.wheel_for("cp312-cp312-manylinux_2_17_x86_64"),
        native.wheel_for("cp312-cp312-manylinux_2_17_aarch64"),
        native.wheel_for("cp312-cp312-win_amd64"),
        Release::new("shout", "0.9").file("shout.py", "").wheel(),
        Release::new("inhouse", "3.0").file("inhouse.py", "").wheel(),
        Release::new("setuptools", "80.0").file("setuptools.py", "").wheel(),
        Release::new("wheel", "1.0").file("wheel.py", "").wheel(),
    ] {
        upstream.add_distribution(&file);
    }
    upstream.add_crate(&Crate::new("Mixed_Case", "1.0.0+build.1").feature("more", &[]));
    upstream.answer("/index/config.json", Reply::ok("application/json", r#"{"dl":"http://crates.example/crates"}"#));

    upstream.add_image("team/multi", "1.0", &multi());
    upstream.add_referrer("team/multi", &signature());
    upstream.add_referrer("team/multi", &multi().referrer("application/vnd.example.sbom", "parts"));
    upstream.add_image("team/onbuild", "1.0", &catalogue::image("library/onbuild"));
    for tag in ["1.0", "1.1", "2.0"] {
        upstream.add_image("team/base", tag, &base(tag));
    }

    upstream.add_file("/train.csv", catalogue::TRAIN_CSV);
    upstream.add_file("/signed.csv", "a,b\n");
    upstream.add_file("/withdrawn.csv", "c,d\n");
    upstream.add_file("/hooked-1.0.0-py3-none-any.whl", catalogue::wheel("hooked", "1.0.0").bytes);
    upstream
}
