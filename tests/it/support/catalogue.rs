//! The packages that [`Upstream::with_catalogue`] serves. Each ecosystem has `answers`, for tests to leave unallowed.

use super::{Crate, Distribution, Image, Manifest, Release, Upstream};

pub const TRAIN_CSV: &[u8] = include_bytes!("../../../fixtures/files/train.csv");

pub fn distributions() -> Vec<Distribution> {
    let hello = |version| Release::new("hello", version).with_fixture().requires_python(">=3.8");
    vec![
        hello("1.0.0").wheel(),
        hello("1.1.0").wheel().uploaded("2024-06-01T00:00:00Z"),
        hello("1.1.0").sdist().uploaded("2024-06-01T00:00:00Z"),
        hello("1.2.0").wheel().uploaded("2024-07-01T00:00:00Z").yanked(),
        hello("2.0.0rc1").wheel().uploaded("2024-08-01T00:00:00Z"),
        Release::new("greeter", "1.0.0").with_fixture().requires("hello>=1.0").extra("loud", &["shout"]).wheel(),
        Release::new("shout", "1.0.0").file("shout.py", "shout = str.upper\n").wheel(),
        Release::new("hooked", "1.0.0").with_fixture().wheel(),
        Release::new("sourceonly", "1.0.0").with_fixture().sdist(),
        Release::new("answers", "1.0.0").file("answers.py", "ANSWER = 42\n").wheel(),
    ]
}

pub fn crates() -> Vec<Crate> {
    let adder = |version| Crate::new("adder", version).with_fixture();
    vec![
        adder("1.0.0"),
        adder("1.1.0").published("2024-06-01T00:00:00Z"),
        adder("1.2.0").published("2024-07-01T00:00:00Z").yanked(),
        Crate::new("calc", "1.0.0").with_fixture().depends("adder", "^1"),
        Crate::new("scripted", "1.0.0").with_fixture(),
        Crate::new("twice", "1.0.0").with_fixture().proc_macro(),
        Crate::new("answers", "1.0.0"),
    ]
}

/// By repository. Each has the tag `1.0`.
pub fn images() -> Vec<(&'static str, Manifest)> {
    let base = |platform| Image::new(platform).with_fixture("base");
    let [amd64, arm64] = ["linux/amd64", "linux/arm64/v8"].map(|name| base(name).layer("platform", name).manifest());
    let attestations = [amd64.attestation(), arm64.attestation()];
    vec![
        ("library/base", base("linux/amd64").manifest()),
        ("library/multi", Manifest::index([amd64, arm64].into_iter().chain(attestations))),
        ("library/onbuild", base("linux/amd64").onbuild("RUN make").manifest()),
        ("library/answers", base("linux/amd64").layer("answer", "42").manifest()),
    ]
}

pub fn distribution(filename: &str) -> Distribution {
    distributions().into_iter().find(|file| file.filename == filename).expect("the catalogue has no such file")
}

/// The wheel of a release.
pub fn wheel(name: &str, version: &str) -> Distribution {
    distribution(&format!("{name}-{version}-py3-none-any.whl"))
}

pub fn krate(name: &str, version: &str) -> Crate {
    let found = crates().into_iter().find(|found| found.name == name && found.version == version);
    found.expect("the catalogue has no such crate")
}

pub fn image(repository: &str) -> Manifest {
    images().into_iter().find(|(name, _)| *name == repository).expect("the catalogue has no such image").1
}

impl Upstream {
    pub fn with_catalogue() -> Self {
        let upstream = Self::start();
        upstream.add_catalogue();
        upstream
    }

    pub fn add_catalogue(&self) {
        distributions().iter().for_each(|file| self.add_distribution(file));
        crates().iter().for_each(|package| self.add_crate(package));
        images().iter().for_each(|(repository, image)| self.add_image(repository, "1.0", image));
        self.add_file("/data/train.csv", TRAIN_CSV);
    }
}
