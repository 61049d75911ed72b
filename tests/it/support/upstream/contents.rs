//! What the fake upstream holds, and its answers when nothing interferes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::super::{Crate, Distribution, Manifest, Reply, Request, media_type, sha256};
use super::Behaviour;

const SIMPLE_JSON: &str = "application/vnd.pypi.simple.v1+json";

#[derive(Default)]
pub struct Contents {
    pub origin: String,
    pub behaviour: Behaviour,
    pub token_generation: u32,
    /// By path.
    pub files: BTreeMap<String, Reply>,
    /// The entries of each project's JSON page, with their versions.
    projects: BTreeMap<String, Vec<(String, Value)>>,
    /// Each index file's lines, with their versions.
    index: BTreeMap<String, Vec<(String, String)>>,
    tags: BTreeMap<String, BTreeSet<String>>,
    /// Descriptors, by the path that lists them.
    referrers: BTreeMap<String, Vec<Value>>,
}

impl Contents {
    pub fn add_file(&mut self, path: &str, bytes: Vec<u8>) {
        self.files.insert(path.into(), Reply::ok("application/octet-stream", bytes));
    }

    pub fn add_distribution(&mut self, file: &Distribution) {
        let path = file.upstream_path();
        self.add_file(&path, file.bytes.clone());
        let mut entry = json!({
            "filename": file.filename, "url": format!("../..{path}"), "hashes": { "sha256": file.sha256() },
            "size": file.bytes.len(), "requires-python": file.requires_python, "yanked": file.yanked,
        });
        if let Some(time) = &file.uploaded {
            entry["upload-time"] = time.as_str().into();
        }
        if let Some(metadata) = &file.metadata {
            entry["core-metadata"] = json!({ "sha256": sha256(metadata) });
            self.add_file(&format!("{path}.metadata"), metadata.clone().into());
        }
        let entries = self.projects.entry(file.project.clone()).or_default();
        entries.retain(|(_, old)| old["filename"] != entry["filename"]);
        entries.push((file.version.clone(), entry));
    }

    pub fn add_crate(&mut self, package: &Crate) {
        self.add_file(&package.upstream_path(), package.bytes());
        let lines = self.index.entry(format!("/index/{}", package.index_path())).or_default();
        lines.retain(|(version, _)| *version != package.version);
        lines.push((package.version.clone(), package.index_line() + "\n"));
    }

    pub fn add_manifest(&mut self, repository: &str, tag: Option<&str>, manifest: &Manifest) {
        let digest = manifest.digest();
        let reply = Reply::ok(&manifest.media_type, manifest.bytes.clone()).header("Docker-Content-Digest", &digest);
        for reference in tag.into_iter().chain([digest.as_str()]) {
            self.files.insert(format!("/v2/{repository}/manifests/{reference}"), reply.clone());
        }
        self.tags.entry(repository.into()).or_default().extend(tag.map(String::from));
        if let Some(subject) = manifest.json()["subject"]["digest"].as_str() {
            let listed = self.referrers.entry(format!("/v2/{repository}/referrers/{subject}")).or_default();
            listed.push(manifest.descriptor());
        }
        for (digest, blob) in manifest.blob_digests().iter().zip(&manifest.blobs) {
            self.add_file(&format!("/v2/{repository}/blobs/{digest}"), blob.clone());
        }
        manifest.children.iter().for_each(|child| self.add_manifest(repository, None, child));
    }

    pub fn answer(&self, request: &Request) -> Reply {
        let path = request.path();
        let found = self.challenge(request, &path).or_else(|| self.file(request, &path)).or_else(|| {
            match path.trim_start_matches('/').split('/').next()? {
                "simple" => self.project_page(request, &path),
                "index" => self.index_page(&path),
                "v2" => self.registry_page(&path),
                "token" => Some(json_reply(json!({ "token": self.token(), "expires_in": 300 }))),
                _ => None,
            }
        });
        found.unwrap_or_else(|| Reply::new(404))
    }

    fn token(&self) -> String {
        format!("registry-token-{}", self.token_generation)
    }

    fn challenge(&self, request: &Request, path: &str) -> Option<Reply> {
        let (demanded, challenge) = if self.behaviour.oci_tokens && path.starts_with("/v2/") {
            let repository = self.tags.keys().find(|name| path.starts_with(&format!("/v2/{name}/")));
            let scope = repository.map(|name| format!(",scope=\"repository:{name}:pull\"")).unwrap_or_default();
            let challenge = format!("Bearer realm=\"{}/token\",service=\"fixtures\"{scope}", self.origin);
            (format!("Bearer {}", self.token()), challenge)
        } else {
            (self.behaviour.authorization.clone()?, "Basic realm=\"fixtures\"".into())
        };
        (request.header("authorization") != Some(&demanded))
            .then(|| Reply::new(401).header("WWW-Authenticate", challenge))
    }

    fn file(&self, request: &Request, path: &str) -> Option<Reply> {
        let file =
            self.files.get(path).filter(|_| !(self.behaviour.no_metadata && path.ends_with(".metadata")))?.clone();
        Some(if self.behaviour.no_ranges { file } else { file.ranged(request) })
    }

    fn project_page(&self, request: &Request, path: &str) -> Option<Reply> {
        let name = path.strip_prefix("/simple/")?.strip_suffix('/')?;
        let (versions, mut files): (BTreeSet<_>, Vec<_>) = self.projects.get(name)?.iter().cloned().unzip();
        if self.behaviour.no_metadata {
            files.iter_mut().for_each(|file| drop(file.as_object_mut().unwrap().remove("core-metadata")));
        }
        if !self.behaviour.html_only && request.header("accept").is_some_and(|accept| accept.contains(SIMPLE_JSON)) {
            let page = json!({ "meta": { "api-version": "1.1" }, "name": name, "versions": versions, "files": files });
            return Some(Reply::ok(SIMPLE_JSON, page.to_string()));
        }
        let page = maud::html! {
            (maud::DOCTYPE)
            @for file in &files {
                @let text = |pointer| file.pointer(pointer).and_then(Value::as_str);
                a href={ (text("/url")?) "#sha256=" (text("/hashes/sha256")?) }
                    data-requires-python=[text("/requires-python")]
                    data-core-metadata=[text("/core-metadata/sha256").map(|hash| format!("sha256={hash}"))]
                    data-yanked[file["yanked"] == true] { (text("/filename")?) }
            }
        };
        Some(Reply::ok("text/html", page.into_string()))
    }

    fn index_page(&self, path: &str) -> Option<Reply> {
        if path == "/index/config.json" {
            let private = self.behaviour.authorization.is_some();
            return Some(json_reply(json!({ "dl": format!("{}/crates", self.origin), "auth-required": private })));
        }
        Some(Reply::ok("text/plain", String::from_iter(self.index.get(path)?.iter().map(|(_, line)| line.as_str()))))
    }

    fn registry_page(&self, path: &str) -> Option<Reply> {
        if path.contains("/referrers/") && !self.behaviour.no_referrers {
            let listed = self.referrers.get(path).cloned().unwrap_or_default();
            let index = json!({ "schemaVersion": 2, "mediaType": media_type::INDEX, "manifests": listed });
            return Some(Reply::ok(media_type::INDEX, index.to_string()));
        }
        match path.strip_prefix("/v2/")? {
            "" => Some(json_reply(json!({}))),
            rest => {
                let name = rest.strip_suffix("/tags/list")?;
                Some(json_reply(json!({ "name": name, "tags": self.tags.get(name)? })))
            }
        }
    }
}

fn json_reply(document: Value) -> Reply {
    Reply::ok("application/json", document.to_string())
}
