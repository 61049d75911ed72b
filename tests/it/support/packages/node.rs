//! One version of an npm package, for a fake registry at `/node/`.

use aws_lc_rs::digest::{SHA512, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::super::{Project, Upstream};
use super::{Files, PUBLISHED, tar_gz};

#[derive(Clone)]
pub struct NodePackage {
    pub name: String,
    pub version: String,
    manifest: Value,
    /// What the registry's page says, where that is not what the tarball does.
    listed: Option<Value>,
    files: Files,
    published: String,
}

impl NodePackage {
    pub fn configure(project: &Project, upstream: &Upstream) {
        project.configure(&format!("upstream.npm.default.url = {:?}", upstream.url("/node/")));
    }

    pub fn new(name: &str, version: &str, mut manifest: Value) -> Self {
        (manifest["name"], manifest["version"]) = (name.into(), version.into());
        let (name, version, published) = (name.into(), version.into(), PUBLISHED.into());
        Self { name, version, manifest, listed: None, files: Files::new(), published }
    }

    pub fn file(mut self, path: &str, text: &str) -> Self {
        self.files.insert(format!("package/{path}"), text.into());
        self
    }

    pub fn published(self, time: &str) -> Self {
        Self { published: time.into(), ..self }
    }

    pub fn listed_as(self, manifest: Value) -> Self {
        Self { listed: Some(manifest), ..self }
    }

    pub fn path(&self) -> String {
        format!("{}/-/{}-{}.tgz", self.name, self.name.rsplit('/').next().unwrap(), self.version)
    }

    pub fn bytes(&self) -> Vec<u8> {
        tar_gz(
            [("package/package.json".to_owned(), self.manifest.to_string().into_bytes())]
                .into_iter()
                .chain(self.files.clone()),
        )
    }

    pub fn integrity(&self) -> String {
        format!("sha512-{}", BASE64_STANDARD.encode(digest(&SHA512, &self.bytes())))
    }

    /// Its entry in a `package-lock.json`.
    pub fn locked(&self, upstream: &Upstream) -> Value {
        json!({"version": self.version, "resolved": upstream.url(&format!("/node/{}", self.path())), "integrity": self.integrity()})
    }

    pub fn publish(&self, upstream: &Upstream) {
        Self::publish_all(upstream, std::slice::from_ref(self));
    }

    /// Versions of one name. Each becomes `latest`, or `next` if it is a pre-release.
    pub fn publish_all(upstream: &Upstream, versions: &[Self]) {
        let path = format!("/node/{}", versions[0].name);
        let mut page = upstream.file(&path).map_or(json!({}), |bytes| serde_json::from_slice(&bytes).unwrap());
        for own @ Self { version, .. } in versions {
            let url = upstream.add_file(&format!("/node/{}", own.path()), own.bytes());
            let entry = &mut page["versions"][version];
            *entry = own.listed.clone().unwrap_or(own.manifest.clone());
            if entry["dist"].is_null() {
                entry["dist"] = json!({"tarball": url, "integrity": own.integrity()});
            }
            page["time"][version] = own.published.clone().into();
            page["dist-tags"][if version.contains('-') { "next" } else { "latest" }] = version.clone().into();
        }
        upstream.add_file(&path, page.to_string());
    }
}
