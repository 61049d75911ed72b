//! Images, indexes, attestations and referrers.

use serde_json::{Value, json};

use super::{fixture, gzip, sha256, tar};

pub mod media_type {
    pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
    pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
    pub const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
    pub const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
}

/// An image for one platform.
#[derive(Clone)]
pub struct Image {
    platform: Value,
    settings: Value,
    /// Uncompressed.
    layers: Vec<Vec<u8>>,
}

/// A manifest or an index, with all that it leads to.
#[derive(Clone)]
pub struct Manifest {
    pub media_type: String,
    pub bytes: Vec<u8>,
    /// The config, and then the layers.
    pub blobs: Vec<Vec<u8>>,
    pub children: Vec<Manifest>,
    /// What an index says of it besides its digest, size and type.
    listing: Value,
}

impl Image {
    /// `platform` is like `linux/amd64` or `linux/arm64/v8`.
    pub fn new(platform: &str) -> Self {
        let parts = ["os", "architecture", "variant"].into_iter().zip(platform.split('/'));
        Self { platform: parts.collect(), settings: json!({}), layers: Vec::new() }
    }

    /// Adds a layer that holds one file.
    pub fn layer(mut self, path: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.layers.push(tar([(path, bytes)]));
        self
    }

    /// Adds a layer that holds `fixtures/oci/NAME`.
    pub fn with_fixture(mut self, name: &str) -> Self {
        self.layers.push(tar(fixture(&format!("oci/{name}"))));
        self
    }

    pub fn onbuild(mut self, instruction: &str) -> Self {
        self.settings["OnBuild"] = json!([instruction]);
        self
    }

    pub fn manifest(&self) -> Manifest {
        let diff_ids = Vec::from_iter(self.layers.iter().map(|layer| digest(layer)));
        let mut config = self.platform.clone();
        config["config"] = self.settings.clone();
        config["rootfs"] = json!({ "type": "layers", "diff_ids": diff_ids });
        let layers = self.layers.iter().map(|layer| (media_type::LAYER, gzip(layer)));
        let manifest = Manifest::of((media_type::CONFIG, config.to_string().into()), layers);
        Manifest { listing: json!({ "platform": self.platform }), ..manifest }
    }
}

impl Manifest {
    pub fn index(children: impl IntoIterator<Item = Manifest>) -> Self {
        let children = Vec::from_iter(children);
        let listed = Vec::from_iter(children.iter().map(Self::descriptor));
        let document = json!({ "schemaVersion": 2, "mediaType": media_type::INDEX, "manifests": listed });
        let bytes = document.to_string().into();
        Self { media_type: media_type::INDEX.into(), bytes, blobs: Vec::new(), children, listing: json!({}) }
    }

    /// The `unknown/unknown` child that BuildKit puts beside this image in an index.
    pub fn attestation(&self) -> Self {
        let platform = json!({ "os": "unknown", "architecture": "unknown" });
        let statement = json!({ "subject": [{ "digest": { "sha256": sha256(&self.bytes) } }] });
        let layer = ("application/vnd.in-toto+json", statement.to_string().into());
        let annotations = json!({
            "vnd.docker.reference.type": "attestation-manifest", "vnd.docker.reference.digest": self.digest(),
        });
        let manifest = Self::of((media_type::CONFIG, platform.to_string().into()), [layer]);
        Self { listing: json!({ "platform": platform, "annotations": annotations }), ..manifest }
    }

    /// An artifact, such as a signature, whose `subject` is this.
    pub fn referrer(&self, artifact_type: &str, content: impl AsRef<[u8]>) -> Self {
        let config = ("application/vnd.oci.empty.v1+json", b"{}".to_vec());
        let manifest = Self::of(config, [(artifact_type, content.as_ref().to_vec())]).edit(|document| {
            document["artifactType"] = artifact_type.into();
            document["subject"] = descriptor(&self.media_type, &self.bytes);
        });
        Self { listing: json!({ "artifactType": artifact_type }), ..manifest }
    }

    /// Changes the document, and with it the digest.
    pub fn edit(self, change: impl FnOnce(&mut Value)) -> Self {
        let mut document = self.json();
        change(&mut document);
        let media_type = document["mediaType"].as_str().map_or(self.media_type, String::from);
        Self { bytes: document.to_string().into(), media_type, ..self }
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap()
    }

    /// `sha256:...`
    pub fn digest(&self) -> String {
        digest(&self.bytes)
    }

    /// Of the config, and then of the layers.
    pub fn blob_digests(&self) -> Vec<String> {
        self.blobs.iter().map(|blob| digest(blob)).collect()
    }

    pub fn descriptor(&self) -> Value {
        let mut descriptor = descriptor(&self.media_type, &self.bytes);
        descriptor.as_object_mut().unwrap().extend(self.listing.as_object().unwrap().clone());
        descriptor
    }

    fn of<'a>(config: (&'a str, Vec<u8>), layers: impl IntoIterator<Item = (&'a str, Vec<u8>)>) -> Self {
        let (descriptors, blobs): (Vec<_>, Vec<_>) =
            [config].into_iter().chain(layers).map(|(kind, bytes)| (descriptor(kind, &bytes), bytes)).unzip();
        let document = json!({
            "schemaVersion": 2, "mediaType": media_type::MANIFEST, "config": descriptors[0], "layers": descriptors[1..],
        });
        let bytes = document.to_string().into();
        Self { media_type: media_type::MANIFEST.into(), bytes, blobs, children: Vec::new(), listing: json!({}) }
    }
}

fn descriptor(media_type: &str, bytes: &[u8]) -> Value {
    json!({ "mediaType": media_type, "digest": digest(bytes), "size": bytes.len() })
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", sha256(bytes))
}
