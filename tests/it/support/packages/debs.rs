//! Debs, and the signed suites that list them.

use std::sync::LazyLock;

use pgp::composed::{CleartextSignedMessage, DetachedSignature, KeyType, SecretKeyParamsBuilder, SignedSecretKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::types::Password;
use rand_core::OsRng;

use super::super::{Project, Upstream};
use super::{Files, gzip, sha256, tar_gz};

#[derive(Clone)]
pub struct Deb {
    pub name: String,
    pub version: String,
    fields: String,
    scripts: Files,
    files: Files,
    /// In place of those that it would be built to.
    bytes: Option<Vec<u8>>,
}

/// One suite of the repository at `/ROOT/`, with the component `main` for amd64.
#[derive(Clone)]
pub struct Suite {
    pub root: String,
    pub name: String,
    /// Of its `Release`, beside its names and hashes.
    pub fields: String,
    pub debs: Vec<Deb>,
}

pub struct SigningKey(SignedSecretKey);

impl Deb {
    pub fn new(name: &str, version: &str) -> Self {
        let (fields, scripts, files) = Default::default();
        Self { name: name.into(), version: version.into(), fields, scripts, files, bytes: None }
    }

    pub fn field(self, line: &str) -> Self {
        Self { fields: format!("{}{line}\n", self.fields), ..self }
    }

    pub fn script(mut self, name: &str, text: &str) -> Self {
        self.scripts.insert(name.into(), text.into());
        self
    }

    pub fn file(mut self, path: &str, bytes: impl Into<Vec<u8>>) -> Self {
        self.files.insert(path.into(), bytes.into());
        self
    }

    pub fn with_bytes(self, bytes: Vec<u8>) -> Self {
        Self { bytes: Some(bytes), ..self }
    }

    /// From the repository's root.
    pub fn path(&self) -> String {
        format!("pool/{}_{}_amd64.deb", self.name, self.version.rsplit(':').next().unwrap())
    }

    pub fn control(&self) -> String {
        format!("Package: {}\nVersion: {}\nArchitecture: amd64\n{}", self.name, self.version, self.fields)
    }

    pub fn members(&self) -> Vec<(&'static str, Vec<u8>)> {
        let mut control = self.scripts.clone();
        control.insert("control".into(), self.control().into());
        vec![
            ("debian-binary", b"2.0\n".into()),
            ("control.tar.gz", tar_gz(control)),
            ("data.tar.gz", tar_gz(&self.files)),
        ]
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.bytes.clone().unwrap_or_else(|| Self::archive(&self.members()))
    }

    pub fn archive(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
        members.iter().fold(b"!<arch>\n".to_vec(), |mut archive, (name, bytes)| {
            archive
                .extend(format!("{name:16}{:12}{:6}{:6}{:8}{:<10}`\n", "0", "0", "0", "100644", bytes.len()).bytes());
            archive.extend(bytes.iter().chain(&b"\n"[..bytes.len() % 2]));
            archive
        })
    }

    fn entry(&self) -> String {
        let bytes = self.bytes();
        format!("{}Filename: {}\nSize: {}\nSHA256: {}\n\n", self.control(), self.path(), bytes.len(), sha256(&bytes))
    }
}

impl Suite {
    pub const INDEX: &str = "main/binary-amd64/Packages.gz";

    pub fn new(name: &str, debs: impl IntoIterator<Item = Deb>) -> Self {
        let fields = "Origin: Debian\nDate: Tue, 02 Jan 2024 03:04:05 UTC\n".into();
        Self { root: "debian".into(), name: name.into(), fields, debs: debs.into_iter().collect() }
    }

    /// The path of one of its files at the upstream.
    pub fn at(&self, file: &str) -> String {
        format!("/{}/dists/{}/{file}", self.root, self.name)
    }

    pub fn index(&self) -> String {
        self.debs.iter().map(Deb::entry).collect()
    }

    pub fn release(&self, path: &str, index: &[u8]) -> String {
        let Self { name, fields, .. } = self;
        format!("{fields}Suite: {name}\nCodename: {name}\nSHA256:\n {} {} {path}\n", sha256(index), index.len())
    }

    pub fn publish(&self, upstream: &Upstream) {
        self.publish_index(upstream, gzip(self.index().as_bytes()));
        self.debs
            .iter()
            .for_each(|deb| drop(upstream.add_file(&format!("/{}/{}", self.root, deb.path()), deb.bytes())));
    }

    pub fn publish_index(&self, upstream: &Upstream, index: Vec<u8>) {
        upstream.add_file(&self.at("InRelease"), SigningKey::usual().sign(&self.release(Self::INDEX, &index)));
        upstream.add_file(&self.at(Self::INDEX), index);
    }

    /// Makes `/KEY/` the upstream of that key, with the alias `KEY.example`.
    pub fn configure(project: &Project, upstream: &Upstream, key: &str, suites: &[&str]) {
        project.write("usual.asc", SigningKey::usual().public());
        let url = upstream.url(&format!("/{key}/"));
        project.configure(&format!(
            "[upstream.apt.{key}]\nurl = {url:?}\naliases = [\"{key}.example\"]\nsuites = {suites:?}\nkeyrings = [\"usual.asc\"]"
        ));
    }
}

impl SigningKey {
    pub fn new() -> Self {
        let mut terms = SecretKeyParamsBuilder::default();
        terms.key_type(KeyType::Ed25519Legacy).can_sign(true).primary_user_id("Archive <archive@example.com>".into());
        Self(terms.build().unwrap().generate(OsRng).unwrap())
    }

    pub fn usual() -> &'static Self {
        static KEY: LazyLock<SigningKey> = LazyLock::new(SigningKey::new);
        &KEY
    }

    pub fn public(&self) -> String {
        self.0.to_public_key().to_armored_string(Default::default()).unwrap()
    }

    pub fn sign(&self, text: &str) -> String {
        let message = CleartextSignedMessage::sign(OsRng, text, &self.0.primary_key, &Password::empty()).unwrap();
        message.to_armored_string(Default::default()).unwrap()
    }

    pub fn sign_detached(&self, text: &str) -> String {
        let (key, hash) = (&self.0.primary_key, HashAlgorithm::Sha256);
        let signature = DetachedSignature::sign_binary_data(OsRng, key, &Password::empty(), hash, text.as_bytes());
        signature.unwrap().to_armored_string(Default::default()).unwrap()
    }
}
