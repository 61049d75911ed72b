//! conda's packages, and a fake channel at `/channels/NAME/`.

use std::io::Write;

use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::{Value, json};

use super::super::{Project, Upstream};
use super::{PUBLISHED, sha256, tar, zip};

#[derive(Clone)]
pub struct Build {
    pub record: Value,
    /// A name may be repeated.
    files: Vec<(String, Vec<u8>)>,
    /// Each path with its target.
    links: Vec<(String, String)>,
    ending: &'static str,
}

pub struct Channel<'a> {
    upstream: &'a Upstream,
    name: &'a str,
}

impl Build {
    pub fn new(name: &str, version: &str) -> Self {
        let record = json!({"name": name, "version": version, "build": "0", "build_number": 0, "subdir": "linux-64", "depends": []});
        Self { record, files: Vec::new(), links: Vec::new(), ending: ".conda" }.built(PUBLISHED)
    }

    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.record[field] = value.into();
        self
    }

    pub fn depends(self, specs: &[&str]) -> Self {
        self.with("depends", specs)
    }

    pub fn built(self, time: &str) -> Self {
        self.with("timestamp", time.parse::<jiff::Timestamp>().unwrap().as_millisecond())
    }

    pub fn file(mut self, path: &str, text: &str) -> Self {
        self.files.push((path.into(), text.into()));
        self
    }

    pub fn link(mut self, path: &str, target: &str) -> Self {
        self.links.push((path.into(), target.into()));
        self
    }

    pub fn as_bzip2(&self) -> Self {
        Self { ending: ".tar.bz2", ..self.clone() }
    }

    /// Below its channel.
    pub fn path(&self) -> String {
        format!("{}/{}{}", self.record["subdir"].as_str().unwrap(), self.stem(), self.ending)
    }

    pub fn bytes(&self) -> Vec<u8> {
        let info = tar([("info/index.json", self.record.to_string())]);
        let without_end = |archive: &[u8]| archive[..archive.len() - 1024].to_vec();
        let mut payload = tar::Builder::new(Vec::new());
        for (path, target) in &self.links {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_size(0);
            payload.append_link(&mut header, path, target).unwrap();
        }
        let payload = [without_end(&payload.into_inner().unwrap()), tar(self.files.clone())].concat();
        if self.ending == ".conda" {
            let packed = |part, archive: &[u8]| {
                (format!("{part}-{}.tar.zst", self.stem()), compress_to_vec(archive, CompressionLevel::Fastest))
            };
            return zip([
                ("metadata.json".into(), br#"{"conda_pkg_format_version": 2}"#.into()),
                packed("pkg", &payload),
                packed("info", &info),
            ]);
        }
        let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
        encoder.write_all(&[without_end(&info), payload].concat()).unwrap();
        encoder.finish().unwrap()
    }

    fn stem(&self) -> String {
        ["name", "version", "build"].map(|field| self.record[field].as_str().unwrap()).join("-")
    }
}

impl<'a> Channel<'a> {
    pub fn at(upstream: &'a Upstream, name: &'a str) -> Self {
        Self { upstream, name }
    }

    pub fn url(&self) -> String {
        self.upstream.url(&format!("/channels/{}/", self.name))
    }

    pub fn configure(&self, project: &Project) {
        project.configure(&format!("upstream.conda.{}.url = {:?}", self.name, self.url()));
    }

    /// `noarch` is there afterwards, as in every channel.
    pub fn publish<'b>(&self, builds: impl IntoIterator<Item = &'b Build>) {
        self.edit("noarch", |_| {});
        for build in builds {
            let (path, bytes) = (build.path(), build.bytes());
            let (subdir, file) = path.split_once('/').unwrap();
            let record = build.clone().with("sha256", sha256(&bytes)).with("size", bytes.len()).record;
            self.edit(subdir, |page| {
                page[if file.ends_with(".conda") { "packages.conda" } else { "packages" }][file] = record
            });
            self.upstream.add_file(&format!("/channels/{}/{path}", self.name), bytes);
        }
    }

    pub fn edit(&self, subdir: &str, change: impl FnOnce(&mut Value)) {
        let path = format!("/channels/{}/{subdir}/repodata.json", self.name);
        let mut page = self.upstream.file(&path).map_or(json!({}), |bytes| serde_json::from_slice(&bytes).unwrap());
        change(&mut page);
        self.upstream.add_file(&path, page.to_string());
    }
}
