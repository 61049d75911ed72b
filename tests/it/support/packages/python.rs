//! Wheels and sdists.

use std::fmt::Write;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};

use super::{Files, PUBLISHED, fixture, sha256, tar_gz, zip};

/// One version of a Python project, from which its files are built.
#[derive(Clone)]
pub struct Release {
    name: String,
    version: String,
    fields: String,
    requires_python: Option<String>,
    files: Files,
    dist_info: Files,
}

/// A file on a project's page.
#[derive(Clone)]
pub struct Distribution {
    /// Normalised.
    pub project: String,
    pub version: String,
    pub filename: String,
    pub bytes: Vec<u8>,
    /// What `FILENAME.metadata` holds.
    pub metadata: Option<String>,
    pub requires_python: Option<String>,
    pub uploaded: Option<String>,
    pub yanked: bool,
}

impl Release {
    pub fn new(name: &str, version: &str) -> Self {
        let (files, dist_info) = Default::default();
        Self {
            name: name.into(),
            version: version.into(),
            fields: String::new(),
            requires_python: None,
            files,
            dist_info,
        }
    }

    /// Any line of core metadata.
    pub fn field(mut self, name: &str, value: &str) -> Self {
        writeln!(self.fields, "{name}: {value}").unwrap();
        self
    }

    pub fn requires(self, requirement: &str) -> Self {
        self.field("Requires-Dist", requirement)
    }

    pub fn extra(self, extra: &str, requirements: &[&str]) -> Self {
        requirements.iter().fold(self.field("Provides-Extra", extra), |release, requirement| {
            release.requires(&format!("{requirement}; extra == \"{extra}\""))
        })
    }

    pub fn requires_python(mut self, specifiers: &str) -> Self {
        self.requires_python = Some(specifiers.into());
        self.field("Requires-Python", specifiers)
    }

    /// Adds a file at the root of the wheel or the sdist. An sdist's `PKG-INFO` can be replaced so.
    pub fn file(mut self, path: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.files.insert(path.into(), bytes.as_ref().into());
        self
    }

    /// Adds or replaces a file of the wheel's `.dist-info`, such as `entry_points.txt`.
    pub fn dist_info(mut self, path: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.dist_info.insert(path.into(), bytes.as_ref().into());
        self
    }

    /// Adds the files of `fixtures/pypi/NAME`.
    pub fn with_fixture(mut self) -> Self {
        self.files.extend(fixture(&format!("pypi/{}", self.name)));
        self
    }

    pub fn wheel(&self) -> Distribution {
        self.wheel_for("py3-none-any")
    }

    /// `tag` is like `cp312-cp312-manylinux_2_17_x86_64`.
    pub fn wheel_for(&self, tag: &str) -> Distribution {
        let stem = self.stem();
        let wheel = format!("Wheel-Version: 1.0\nGenerator: fixtures\nRoot-Is-Purelib: true\nTag: {tag}\n");
        let mut dist_info = Files::from([("METADATA".into(), self.metadata().into()), ("WHEEL".into(), wheel.into())]);
        dist_info.extend(self.dist_info.clone());
        let metadata = String::from_utf8_lossy(&dist_info["METADATA"]).into_owned();

        let mut members = Vec::from_iter(self.files.clone());
        members.extend(dist_info.into_iter().map(|(path, bytes)| (format!("{stem}.dist-info/{path}"), bytes)));
        let mut record = String::new();
        for (path, bytes) in &members {
            let hash = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(bytes));
            writeln!(record, "{path},sha256={hash},{}", bytes.len()).unwrap();
        }
        writeln!(record, "{stem}.dist-info/RECORD,,").unwrap();
        members.push((format!("{stem}.dist-info/RECORD"), record.into()));
        Distribution { metadata: Some(metadata), ..self.raw(&format!("{stem}-{tag}.whl"), zip(members)) }
    }

    /// Its `PKG-INFO` is static: metadata 2.2 with no dynamic field.
    pub fn sdist(&self) -> Distribution {
        let stem = self.stem();
        let mut files = Files::from([("PKG-INFO".into(), self.metadata().into())]);
        files.extend(self.files.clone());
        let members = files.into_iter().map(|(path, bytes)| (format!("{stem}/{path}"), bytes));
        self.raw(&format!("{stem}.tar.gz"), tar_gz(members))
    }

    /// A file of this release with any name and content.
    pub fn raw(&self, filename: &str, bytes: impl Into<Vec<u8>>) -> Distribution {
        Distribution {
            project: self.name.to_lowercase().replace(['_', '.'], "-"),
            version: self.version.clone(),
            filename: filename.into(),
            bytes: bytes.into(),
            metadata: None,
            requires_python: self.requires_python.clone(),
            uploaded: Some(PUBLISHED.into()),
            yanked: false,
        }
    }

    fn stem(&self) -> String {
        format!("{}-{}", self.name.to_lowercase().replace(['-', '.'], "_"), self.version)
    }

    fn metadata(&self) -> String {
        format!("Metadata-Version: 2.2\nName: {}\nVersion: {}\n{}", self.name, self.version, self.fields)
    }
}

impl Distribution {
    pub fn uploaded(self, time: &str) -> Self {
        Self { uploaded: Some(time.into()), ..self }
    }

    pub fn yanked(self) -> Self {
        Self { yanked: true, ..self }
    }

    pub fn sha256(&self) -> String {
        sha256(&self.bytes)
    }

    /// Where the fake upstream serves it.
    pub fn upstream_path(&self) -> String {
        format!("/packages/{}/{}", self.project, self.filename)
    }

    /// Where a door serves it.
    pub fn door_path(&self) -> String {
        format!("/pypi{}", self.upstream_path())
    }
}
