//! Crates, and their lines of the index.

use std::collections::BTreeMap;
use std::fmt::Write;

use flate2::Compression;
use serde_json::{Value, json};

use super::{Files, PUBLISHED, fixture, gzip_with, sha256, tar};

#[derive(Clone)]
pub struct Crate {
    pub name: String,
    pub version: String,
    dependencies: Vec<Value>,
    features: BTreeMap<String, Vec<String>>,
    manifest_tail: String,
    files: Files,
    index_fields: Value,
    compression: Compression,
}

impl Crate {
    pub fn new(name: &str, version: &str) -> Self {
        Self {
            name: name.into(),
            version: version.into(),
            dependencies: Vec::new(),
            features: BTreeMap::new(),
            manifest_tail: String::new(),
            files: Files::from([("src/lib.rs".into(), Vec::new())]),
            index_fields: json!({ "yanked": false, "pubtime": PUBLISHED }),
            compression: Compression::fast(),
        }
    }

    pub fn depends(self, name: &str, requirement: &str) -> Self {
        self.depends_with(name, requirement, json!({}))
    }

    /// `fields` replace those of the index's entry, like `json!({"optional": true, "kind": "build"})`.
    pub fn depends_with(mut self, name: &str, requirement: &str, fields: Value) -> Self {
        let plain = json!({
            "name": name, "req": requirement, "features": [], "optional": false,
            "default_features": true, "target": null, "kind": "normal",
        });
        self.dependencies.push(merged(plain, &fields));
        self
    }

    pub fn feature(mut self, name: &str, enables: &[&str]) -> Self {
        self.features.insert(name.into(), enables.iter().map(|&item| item.into()).collect());
        self
    }

    /// Adds or replaces a file, `Cargo.toml` included.
    pub fn file(mut self, path: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.files.insert(path.into(), bytes.as_ref().into());
        self
    }

    /// Adds the files of `fixtures/cargo/NAME`.
    pub fn with_fixture(mut self) -> Self {
        self.files.extend(fixture(&format!("cargo/{}", self.name)));
        self
    }

    /// Adds lines to `Cargo.toml`, at the end of `[package]`.
    pub fn manifest(mut self, lines: &str) -> Self {
        writeln!(self.manifest_tail, "{lines}").unwrap();
        self
    }

    pub fn build_script(self) -> Self {
        self.file("build.rs", "fn main() {}\n")
    }

    pub fn proc_macro(self) -> Self {
        self.manifest("[lib]\nproc-macro = true")
    }

    /// Adds or replaces a field of the index line.
    pub fn index_field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.index_fields[name] = value.into();
        self
    }

    pub fn published(self, time: &str) -> Self {
        self.index_field("pubtime", time)
    }

    pub fn yanked(self) -> Self {
        self.index_field("yanked", true)
    }

    /// Its gzip stream has the tar archive's bytes as they are.
    pub fn uncompressed(self) -> Self {
        Self { compression: Compression::none(), ..self }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut files = Files::from([("Cargo.toml".into(), self.cargo_toml().into())]);
        files.extend(self.files.clone());
        let members = files.into_iter().map(|(path, bytes)| (format!("{}-{}/{path}", self.name, self.version), bytes));
        gzip_with(&tar(members), self.compression)
    }

    pub fn sha256(&self) -> String {
        sha256(self.bytes())
    }

    pub fn index_line(&self) -> String {
        let line = json!({
            "name": self.name, "vers": self.version, "deps": self.dependencies,
            "cksum": self.sha256(), "features": self.features,
        });
        merged(line, &self.index_fields).to_string()
    }

    /// Its file in an index, like `ad/de/adder`.
    pub fn index_path(&self) -> String {
        let name = self.name.to_lowercase();
        match name.len() {
            length @ (1 | 2) => format!("{length}/{name}"),
            3 => format!("3/{}/{name}", &name[..1]),
            _ => format!("{}/{}/{name}", &name[..2], &name[2..4]),
        }
    }

    /// Where the fake upstream serves it.
    pub fn upstream_path(&self) -> String {
        format!("/crates/{}/{}/download", self.name, self.version)
    }

    /// Where a door serves it.
    pub fn door_path(&self) -> String {
        format!("/cargo{}", self.upstream_path())
    }

    fn cargo_toml(&self) -> String {
        let Self { name, version, manifest_tail, .. } = self;
        let mut text =
            format!("[package]\nname = \"{name}\"\nversion = \"{version}\"\nedition = \"2021\"\n{manifest_tail}");
        for dependency in &self.dependencies {
            let target = dependency["target"].as_str().map(|target| format!("target.'{target}'.")).unwrap_or_default();
            let kind = dependency["kind"].as_str().filter(|&kind| kind != "normal");
            let kind = kind.map(|kind| format!("{kind}-")).unwrap_or_default();
            writeln!(text, "[{target}{kind}dependencies.{}]", dependency["name"]).unwrap();
            for (key, field) in [
                ("version", "req"),
                ("package", "package"),
                ("features", "features"),
                ("optional", "optional"),
                ("default-features", "default_features"),
            ] {
                if !dependency[field].is_null() {
                    writeln!(text, "{key} = {}", dependency[field]).unwrap();
                }
            }
        }
        text + "[features]\n" + &toml::to_string(&self.features).unwrap()
    }
}

fn merged(mut object: Value, fields: &Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}
