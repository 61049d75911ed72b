//! A model or a data set of one commit, for a fake hub.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use serde_json::json;

use super::super::{Project, Upstream, sha256};

#[derive(Clone)]
pub struct Model {
    name: String,
    date: String,
    files: Vec<(String, Vec<u8>)>,
}

impl Model {
    pub fn configure(project: &Project, upstream: &Upstream) {
        project.configure(&format!("upstream.hf.default.url = {:?}", upstream.url("/hub/")));
    }

    pub fn new(name: &str, date: &str) -> Self {
        Self { name: name.into(), date: date.into(), files: Vec::new() }
    }

    pub fn file(mut self, path: &str, bytes: impl Into<Vec<u8>>) -> Self {
        self.files.push((path.into(), bytes.into()));
        self
    }

    pub fn commit(&self) -> String {
        sha256(format!("{} {:?}", self.name, self.files).as_bytes())[..40].into()
    }

    /// It becomes `main`. As on the hub, only a file that is not text is listed with its sha256.
    pub fn publish(&self, upstream: &Upstream) {
        let (name, commit) = (&self.name, self.commit());
        let api = format!("/hub/api/{}{name}", if name.starts_with("datasets/") { "" } else { "models/" });
        for revision in ["main", &commit] {
            let page = json!({"sha": commit, "lastModified": self.date});
            upstream.add_file(&format!("{api}/revision/{revision}"), page.to_string());
        }
        let entry = |(path, bytes): &(String, Vec<u8>)| {
            upstream.add_file(&format!("/hub/{name}/resolve/{commit}/{path}"), bytes.clone());
            let object = [format!("blob {}\0", bytes.len()).as_bytes(), bytes].concat();
            let large = bytes.contains(&0).then(|| json!({"oid": sha256(bytes)}));
            let oid = hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, &object));
            json!({"type": "file", "path": path, "size": bytes.len(), "oid": oid, "lfs": large})
        };
        let tree = serde_json::Value::from_iter(self.files.iter().map(entry));
        upstream.add_file(&format!("{api}/tree/{commit}"), tree.to_string());
    }
}
