//! Reads manifests and indexes, and refuses those that a client could read differently or follow past the door.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Manifest, Referrer};
use crate::digest::{Blob, Digest};
use crate::text::clip;

pub const OCI_INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const DOCKER_LIST: &str = "application/vnd.docker.distribution.manifest.list.v2+json";
pub const DOCKER_MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";
pub const MEDIA_TYPES: [&str; 4] = [OCI_INDEX, OCI_MANIFEST, DOCKER_LIST, DOCKER_MANIFEST];

/// containerd and podman read no larger manifest.
pub const SIZE_LIMIT: u64 = 4 << 20;

/// A manifest or an index.
#[derive(Debug, Clone, PartialEq)]
pub struct Document {
    /// One of [`MEDIA_TYPES`].
    pub media_type: &'static str,
    pub children: Children,
    pub subject: Option<Digest>,
    /// Its own, or else its configuration's media type.
    pub artifact_type: Option<String>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Children {
    Index(Vec<Descriptor>),
    Image { config: Box<Descriptor>, layers: Vec<Descriptor> },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Descriptor {
    pub media_type: String,
    pub blob: Blob,
    pub platform: Option<Platform>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Platform {
    pub os: String,
    pub architecture: String,
    pub variant: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawDocument {
    schema_version: Option<u32>,
    media_type: Option<String>,
    artifact_type: Option<String>,
    manifests: Option<Vec<RawDescriptor>>,
    config: Option<RawDescriptor>,
    layers: Option<Vec<RawDescriptor>>,
    subject: Option<RawDescriptor>,
    annotations: Option<BTreeMap<String, String>>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawDescriptor {
    media_type: Option<String>,
    digest: String,
    size: u64,
    urls: Option<Vec<IgnoredAny>>,
    data: Option<String>,
    platform: Option<Platform>,
    annotations: Option<BTreeMap<String, String>>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

impl Document {
    /// `content_type` is the response's or the parent descriptor's. It counts only where the body names no type.
    pub fn parse(body: &[u8], content_type: &str) -> Result<Self, String> {
        if body.len() as u64 > SIZE_LIMIT {
            return Err("it is over the limit of 4 MiB, past which clients read no manifest".into());
        }
        let raw: RawDocument = serde_json::from_slice(body)
            .map_err(|why| format!("it is not an image manifest ({})", clip(&why.to_string(), 200)))?;
        match raw.schema_version {
            Some(2) => {}
            Some(1) => return Err("it has schema 1, which names no sizes and which current clients refuse".into()),
            _ => return Err("it is not an image manifest: `schemaVersion` is not 2".into()),
        }
        refuse_respellings(&raw.others, &["schemaVersion", "mediaType", "manifests", "config", "layers", "subject"])?;
        if raw.others.keys().any(|key| key.eq_ignore_ascii_case("fsLayers")) {
            return Err("it mixes schema 1 with schema 2, so two clients could read it differently".into());
        }
        let checked = |list: Option<Vec<RawDescriptor>>| -> Result<Vec<_>, String> {
            list.into_iter().flatten().map(RawDescriptor::check).collect()
        };
        let (children, types, config_type) = match (raw.manifests, raw.config, raw.layers) {
            (None, Some(config), layers) => {
                let config = Box::new(config.check()?);
                let config_type = Some(config.media_type.clone()).filter(|name| !name.is_empty());
                (Children::Image { config, layers: checked(layers)? }, [OCI_MANIFEST, DOCKER_MANIFEST], config_type)
            }
            (manifests, None, None) => (Children::Index(checked(manifests)?), [OCI_INDEX, DOCKER_LIST], None),
            (None, None, Some(_)) => return Err("it has `layers` but no `config`".into()),
            _ => return Err("it is both an index and a manifest, so two clients could read it differently".into()),
        };
        Ok(Self {
            media_type: media_type(raw.media_type.filter(|name| !name.is_empty()), content_type, types)?,
            children,
            subject: raw.subject.map(|subject| sha256(&subject.digest)).transpose()?,
            artifact_type: raw.artifact_type.filter(|name| !name.is_empty()).or(config_type),
            annotations: raw.annotations.unwrap_or_default(),
        })
    }

    /// What a lock holds for this document, whose bytes are `blob`.
    pub fn pin(&self, blob: Blob) -> Manifest {
        let refers = self.subject.map(|subject| Referrer {
            subject,
            artifact_type: self.artifact_type.clone(),
            annotations: self.annotations.clone(),
        });
        Manifest { sha256: blob.sha256, size: blob.size, media_type: self.media_type.to_owned(), refers }
    }
}

impl Descriptor {
    /// The sibling in an index that this attestation describes.
    pub fn attests(&self) -> Option<Digest> {
        self.annotations.get("vnd.docker.reference.digest")?.parse().ok()
    }
}

impl RawDescriptor {
    fn check(self) -> Result<Descriptor, String> {
        refuse_respellings(&self.others, &["mediaType", "digest", "size", "urls", "data", "platform"])?;
        let blob = Blob { sha256: sha256(&self.digest)?, size: self.size };
        if self.urls.is_some_and(|urls| !urls.is_empty()) {
            return Err(format!("{} has `urls`, from which containerd would fetch it past the door", self.digest));
        }
        let matches = |data: String| BASE64_STANDARD.decode(data).is_ok_and(|bytes| Blob::of(bytes) == blob);
        if !self.data.filter(|data| !data.is_empty()).is_none_or(matches) {
            return Err(format!("the `data` embedded for {} are other bytes", self.digest));
        }
        Ok(Descriptor {
            media_type: self.media_type.unwrap_or_default(),
            blob,
            platform: self.platform,
            annotations: self.annotations.unwrap_or_default(),
        })
    }
}

/// `fitting` are the types of a document of this shape, the default first.
fn media_type(own: Option<String>, label: &str, fitting: [&'static str; 2]) -> Result<&'static str, String> {
    let label = label.split(';').next().unwrap_or_default().trim();
    // Static hosts and caches label everything `application/json` or `text/plain`.
    let Some(claimed) = own.as_deref().or(Some(label).filter(|label| MEDIA_TYPES.contains(label))) else {
        return Ok(fitting[0]);
    };
    let found = fitting.into_iter().find(|name| *name == claimed);
    found.ok_or_else(|| format!("its media type {:?} is unknown, or does not fit its content", clip(claimed, 100)))
}

fn sha256(digest: &str) -> Result<Digest, String> {
    let parsed = digest.parse::<Digest>().ok().filter(|parsed| parsed.prefixed() == digest);
    parsed.ok_or_else(|| format!("it names {:?}, and door pins only sha256 digests in lower case", clip(digest, 80)))
}

/// Clients written in Go match keys whatever their case, so they would obey a `URLs` that was passed over here.
fn refuse_respellings(others: &BTreeMap<String, IgnoredAny>, known: &[&str]) -> Result<(), String> {
    // Upper case first, which takes the long s to an ordinary one, as Go does.
    let respelt = |key: &&String| known.iter().any(|name| key.to_uppercase().to_lowercase().eq_ignore_ascii_case(name));
    match others.keys().find(respelt) {
        Some(key) => Err(format!("it spells a key as {key:?}, which only some clients would read")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// `#` stands for the fields that describe the bytes `{}`.
    fn parse(fields: &str, label: &str) -> Result<Document, String> {
        let described = format!(r#""mediaType":"a/b","size":2,"digest":"{}""#, Digest::of("{}").prefixed());
        Document::parse(format!(r#"{{"schemaVersion":2,{}}}"#, fields.replace('#', &described)).as_bytes(), label)
    }

    #[test]
    fn the_type_is_the_documents_own_then_the_label_then_the_shape() {
        let own = format!(r#""mediaType":"{DOCKER_MANIFEST}","config":{{#}}"#);
        for (fields, label, expected) in [
            (own.as_str(), OCI_INDEX, DOCKER_MANIFEST),
            (r#""manifests":[{#}]"#, &format!("{DOCKER_LIST}; charset=utf-8"), DOCKER_LIST),
            (r#""manifests":null"#, "", OCI_INDEX),
            (r#""config":{#,"data":"e30=","urls":[]},"layers":null"#, "text/plain", OCI_MANIFEST),
        ] {
            assert_eq!(parse(fields, label).unwrap().media_type, expected, "{fields}");
        }
    }

    #[test]
    fn what_a_client_could_read_otherwise_is_refused() {
        for (fields, why) in [
            (r#""manifests":[],"layers":[]"#, "both an index and a manifest"),
            (r#""manifests":[],"config":{#}"#, "both an index and a manifest"),
            (r#""layers":[{#}]"#, "no `config`"),
            (r#""config":{#},"config":{#}"#, "duplicate"),
            (r#""config":{#},"fsLayers":[]"#, "schema 1"),
            (r#""config":{#},"layerſ":[]"#, "spells a key"),
            (r#""config":{#},"layers":[{#,"urls":["https://a.example"]}]"#, "past the door"),
            (r#""manifests":[{#,"urls":["https://a.example"]}]"#, "past the door"),
            (r#""config":{#,"data":"W10="}"#, "other bytes"),
            (r#""config":{"size":2,"digest":"sha512:00"}"#, "only sha256"),
            (r#""config":{"size":-2,"digest":""}"#, "not an image manifest"),
            (&format!(r#""mediaType":"{OCI_INDEX}","config":{{#}}"#), "does not fit"),
            (&format!(r#""config":{{#}},"pad":"{}""#, " ".repeat(4 << 20)), "4 MiB"),
        ] {
            let refusal = parse(fields, "").unwrap_err();
            assert!(refusal.contains(why), "{fields:.80}: {refusal}");
        }
        assert!(Document::parse(br#"{"schemaVersion":1}"#, "").unwrap_err().contains("schema 1"));
    }

    #[test]
    fn a_referrer_without_a_type_takes_its_configurations() {
        let refers = |fields| parse(fields, "").unwrap().pin(Blob::of("")).refers.map(|refers| refers.artifact_type);
        assert_eq!(refers(r#""config":{#}"#), None);
        assert_eq!(refers(r#""config":{#},"subject":{#}"#), Some(Some("a/b".into())));
        assert_eq!(refers(r#""config":{#},"subject":{#},"artifactType":"c/d""#), Some(Some("c/d".into())));
        assert_eq!(refers(r#""manifests":[],"subject":{#}"#), Some(None));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_spelling_hides_urls(key in r"(u|U|\\u0075)[rR][lL](s|S|ſ|\\u017f)") {
            let fields = format!(r#""config":{{#,"{key}":["https://a.example"]}}"#);
            prop_assert!(parse(&fields, "").is_err());
        }
    }
}
