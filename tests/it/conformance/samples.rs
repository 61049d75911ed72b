//! For each ecosystem: how to publish a package, and how its clients ask for it.

use serde_json::json;

use crate::support::{Build, Channel, Module, NodePackage, sha256, tar_gz};
use crate::support::{Client, Crate, Deb, Image, Model, Project, Release, Repository, Response, Suite, Upstream};

/// When every sample was published.
pub const PUBLISHED: &str = "2024-01-02T03:04:05Z";
/// The install-time code of a sample has this in it.
pub const CODE: &str = "conformance_marker";

/// One version of one package.
pub struct Sample {
    /// As commands and records name it.
    pub package: String,
    /// The page that lists it, if the ecosystem has pages.
    pub page: Option<String>,
    /// Its file, on the sandbox port.
    pub path: String,
    pub upstream_path: String,
    pub bytes: Vec<u8>,
    pub purl: String,
    pub is_dated: bool,
    /// Whether a client runs the code of this file if it is given a URL for it. `ecosystems/file` must then know it.
    pub installs_by_url: bool,
    /// What advisories call the ecosystem, and the package's version.
    pub osv: Option<(&'static str, &'static str)>,
}

impl Sample {
    pub fn is_posted(&self) -> bool {
        self.path.ends_with("/git-upload-pack")
    }

    /// Asks for its file.
    pub fn get(&self, client: Client) -> Response {
        match self.is_posted() {
            true => client.request("POST", &self.path, b"000ddeepen 1\n00000009done\n"),
            false => client.get(&self.path),
        }
    }
}

/// Publishes the package of this name, with install-time code or without.
pub type Publish = fn(&Upstream, &str, bool) -> Sample;

pub fn configure(project: &Project, upstream: &Upstream) {
    project.configure(&format!("upstream.toy.default.url = {:?}", upstream.url("/toys/")));
    Repository::configure(project, upstream);
    Model::configure(project, upstream);
    Channel::at(upstream, "main").configure(project);
    NodePackage::configure(project, upstream);
    project.configure(&format!("[upstream.go.default]\nurl = {:?}\nchecksum_db = \"off\"", upstream.url("/go/")));
    Suite::configure(project, upstream, "debian", &["plain", "hooked", "unlisted"]);
}

pub fn pypi(upstream: &Upstream, name: &str, has_code: bool) -> Sample {
    let hook = if has_code { format!("import {CODE}\n") } else { String::new() };
    let wheel = Release::new(name, "1.0").file(&format!("{name}.pth"), hook).wheel().uploaded(PUBLISHED);
    upstream.add_distribution(&wheel);
    Sample {
        package: format!("pypi:{name}==1.0"),
        page: Some(format!("/pypi/simple/{name}/")),
        path: wheel.door_path(),
        upstream_path: wheel.upstream_path(),
        bytes: wheel.bytes,
        purl: format!("pkg:pypi/{name}@1.0"),
        is_dated: true,
        installs_by_url: true,
        osv: Some(("PyPI", "1.0")),
    }
}

pub fn cargo(upstream: &Upstream, name: &str, has_code: bool) -> Sample {
    let path = if has_code { "build.rs" } else { "src/other.rs" };
    let package = Crate::new(name, "1.0.0").file(path, format!("fn main() {{ {CODE}() }}")).published(PUBLISHED);
    upstream.add_crate(&package);
    Sample {
        package: format!("cargo:{name}@1.0.0"),
        page: Some(format!("/cargo/index/{}/{}/{name}", &name[..2], &name[2..4])),
        path: package.door_path(),
        upstream_path: package.upstream_path(),
        bytes: package.bytes(),
        purl: format!("pkg:cargo/{name}@1.0.0"),
        is_dated: true,
        installs_by_url: true,
        osv: Some(("crates.io", "1.0.0")),
    }
}

pub fn oci(upstream: &Upstream, name: &str, has_code: bool) -> Sample {
    let image = Image::new("linux/amd64").layer(name, name);
    let manifest = if has_code { image.onbuild(&format!("RUN {CODE}")) } else { image }.manifest();
    upstream.add_image(&format!("library/{name}"), "1", &manifest);
    Sample {
        package: format!("oci:docker.io/library/{name}:1"),
        page: Some(format!("/v2/library/{name}/tags/list")),
        path: format!("/v2/library/{name}/manifests/1"),
        upstream_path: format!("/v2/library/{name}/manifests/{}", manifest.digest()),
        bytes: manifest.bytes,
        purl: format!("pkg:oci/{name}@"),
        is_dated: false,
        installs_by_url: false,
        osv: None,
    }
}

pub fn file(upstream: &Upstream, name: &str, has_code: bool) -> Sample {
    let bytes = tar_gz([(format!("{name}/{}", if has_code { "setup.py" } else { "rows.csv" }), CODE)]);
    let upstream_path = format!("/{name}.tar.gz");
    let url = upstream.add_file(&upstream_path, bytes.clone());
    Sample {
        package: format!("file:{url}"),
        page: None,
        path: url.replace("http://", "/files/"),
        upstream_path,
        bytes,
        purl: format!("pkg:generic/{name}.tar.gz?"),
        is_dated: false,
        installs_by_url: true,
        osv: None,
    }
}

/// Each is in a suite of its own. A suite's pages are there even with no pins.
pub fn apt(upstream: &Upstream, name: &str, has_code: bool) -> Sample {
    let deb = Deb::new(name, "1.0-1").script(if has_code { "postinst" } else { "triggers" }, CODE);
    Suite::new(name, [deb.clone()]).publish(upstream);
    Sample {
        package: format!("apt:{name}=1.0-1"),
        page: None,
        path: format!("/apt/debian/{}", deb.path()),
        upstream_path: format!("/debian/{}", deb.path()),
        bytes: deb.bytes(),
        purl: format!("pkg:deb/debian/{name}@1.0-1?arch=amd64"),
        is_dated: true,
        installs_by_url: true,
        osv: Some(("Debian:12", "1.0-1")),
    }
}

pub fn git(upstream: &Upstream, name: &str, has_code: bool) -> Sample {
    let repository = Repository::new(name, &[(if has_code { "setup.py" } else { name }, CODE)], PUBLISHED);
    repository.publish(upstream);
    Sample {
        package: format!("git:forge.example/o/{name}@{}", repository.commit),
        page: Some(format!("/git/forge.example/o/{name}/info/refs?service=git-upload-pack")),
        path: format!("/git/forge.example/o/{name}/git-upload-pack"),
        upstream_path: format!("/forge/o/{name}.git/git-upload-pack"),
        bytes: [b"00000008NAK\n", &repository.pack[..]].concat(),
        purl: format!("pkg:generic/{name}@{}?", repository.commit),
        is_dated: true,
        installs_by_url: false,
        osv: None,
    }
}

pub fn hf(upstream: &Upstream, name: &str, has_code: bool) -> Sample {
    let bytes = json!({"name": name, if has_code { "auto_map" } else { "labels" }: {"AutoModel": CODE}}).to_string();
    let model = Model::new(&format!("o/{name}"), PUBLISHED).file("config.json", bytes.clone());
    model.publish(upstream);
    let path = format!("/o/{name}/resolve/{}/config.json", model.commit());
    Sample {
        package: format!("hf:o/{name}@{}", model.commit()),
        page: Some(format!("/hf/api/models/o/{name}")),
        path: format!("/hf{path}"),
        upstream_path: format!("/hub{path}"),
        bytes: bytes.into(),
        purl: format!("pkg:huggingface/o/{name}@{}", model.commit()),
        is_dated: true,
        installs_by_url: false,
        osv: None,
    }
}

/// A subdir's page is there even with no pins.
pub fn conda(upstream: &Upstream, name: &str, has_code: bool) -> Sample {
    let path = if has_code { format!("bin/.{name}-post-link.sh") } else { format!("share/{name}") };
    let build = Build::new(name, "1.0").file(&path, CODE).built(PUBLISHED);
    Channel::at(upstream, "main").publish([&build]);
    Sample {
        package: format!("conda:{name}=1.0"),
        page: None,
        path: format!("/conda/main/{}", build.path()),
        upstream_path: format!("/channels/main/{}", build.path()),
        bytes: build.bytes(),
        purl: format!("pkg:conda/{name}@1.0?build=0&channel=main&subdir=linux-64&type=conda"),
        is_dated: true,
        installs_by_url: true,
        osv: None,
    }
}

pub fn npm(upstream: &Upstream, name: &str, has_code: bool) -> Sample {
    let scripts = json!({"scripts": {if has_code { "postinstall" } else { "test" }: CODE}});
    let package = NodePackage::new(name, "1.0.0", scripts).published(PUBLISHED);
    package.publish(upstream);
    Sample {
        package: format!("npm:{name}@1.0.0"),
        page: Some(format!("/npm/{name}")),
        path: format!("/npm/{}", package.path()),
        upstream_path: format!("/node/{}", package.path()),
        bytes: package.bytes(),
        purl: format!("pkg:npm/{name}@1.0.0"),
        is_dated: true,
        installs_by_url: true,
        osv: Some(("npm", "1.0.0")),
    }
}

/// The only module that the go command runs is a toolchain.
pub fn go(upstream: &Upstream, name: &str, has_code: bool) -> Sample {
    let name = if has_code { "golang.org/toolchain".into() } else { format!("forge.example/{name}") };
    let module = Module::new(&name, "v1.0.0", "").file("VERSION", CODE).committed(PUBLISHED);
    module.publish(upstream, "/go");
    Sample {
        package: format!("go:{name}@v1.0.0"),
        page: Some(format!("/go/{name}/@v/list")),
        path: format!("/go/{name}/@v/v1.0.0.zip"),
        upstream_path: format!("/go/{name}/@v/v1.0.0.zip"),
        bytes: module.zip(),
        purl: format!("pkg:golang/{name}@v1.0.0"),
        is_dated: true,
        installs_by_url: false,
        osv: Some(("Go", "1.0.0")),
    }
}

pub fn toy(upstream: &Upstream, name: &str, has_code: bool) -> Sample {
    let bytes = format!("{name}\n{} {CODE}\n", if has_code { "run" } else { "say" }).into_bytes();
    let release = json!({"version": 1, "blob": {"sha256": sha256(&bytes), "size": bytes.len()}, "uploaded": PUBLISHED});
    let upstream_path = format!("/toys/{name}-1.toy");
    upstream.add_file(&format!("/toys/{name}.json"), json!([release]).to_string());
    upstream.add_file(&upstream_path, bytes.clone());
    Sample {
        package: format!("toy:{name}@1"),
        page: Some(format!("/toy/{name}.json")),
        path: format!("/toy/{name}-1.toy"),
        upstream_path,
        bytes,
        purl: format!("pkg:toy/{name}@1"),
        is_dated: true,
        installs_by_url: false,
        osv: Some(("Toy", "1")),
    }
}
