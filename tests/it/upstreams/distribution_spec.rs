//! One test for each rule that the OCI distribution specification gives for pulling and for discovery.

use serde_json::json;

use super::*;
use crate::support::{Door, Image, Manifest, Response, media_type, sha256};

/// Its name uses every separator, and the words that routes end with.
const NAME: &str = "a.b/c__d--e/blobs/manifests";
const TAGS: [&str; 5] = ["1.10", "1.9", "Z", "_x", "latest"];
const SIGNATURE: &str = "application/vnd.example.signature+json";
const SBOM: &str = "application/vnd.example.sbom";

struct Registry {
    door: Door,
    image: Manifest,
    index: Manifest,
    referrers: [Manifest; 2],
    _project: Project,
}

impl Registry {
    fn start() -> Self {
        let mut image = Image::new("linux/amd64").layer("noise", noise(4000)).manifest();
        // Spacing that no serialiser would give back.
        image.bytes.extend(b" \n\t");
        let index = Manifest::index([image.clone()]);
        let signature =
            image.referrer(SIGNATURE, "signed").edit(|document| document["annotations"] = json!({ "by": "ops" }));
        let referrers = [signature, image.referrer(SBOM, "parts")];
        let upstream = Upstream::with_catalogue();
        TAGS.iter().for_each(|tag| upstream.add_image(NAME, tag, if *tag == "latest" { &index } else { &image }));
        referrers.iter().for_each(|referrer| upstream.add_referrer(NAME, referrer));
        let rules = TAGS.map(|tag| format!("{{ version = \"{tag}\", referrers = true }}")).join(", ");
        let project = Project::locked(&upstream, &format!("{BASE}\"docker.io/{NAME}\" = [{rules}]"));
        Self { door: project.serve(), image, index, referrers, _project: project }
    }

    fn target(&self, rest: &str) -> String {
        format!("/v2/docker.io/{NAME}/{rest}")
    }

    fn get(&self, rest: &str) -> Response {
        self.door.get(&self.target(rest))
    }

    fn layer(&self) -> (String, &[u8]) {
        (format!("blobs/{}", self.image.blob_digests()[1]), &self.image.blobs[1])
    }
}

fn unknown() -> String {
    format!("sha256:{}", sha256("nobody pinned this"))
}

#[track_caller]
fn assert_error(response: Response, status: u16, code: &str) {
    let response = response.expect(status);
    assert!(response.header("content-type").unwrap().starts_with("application/json"));
    let error = &response.json()["errors"][0];
    assert_eq!(error["code"], code);
    assert!(error["message"].as_str().is_some_and(|message| !message.is_empty()));
}

#[test]
fn the_root_says_that_this_is_a_registry() {
    let root = Registry::start().door.get("/v2/").expect(200);
    assert_eq!(root.header("docker-distribution-api-version"), Some("registry/2.0"));
}

#[test]
fn a_manifest_comes_by_tag_or_digest_with_its_exact_bytes_type_and_digest() {
    let registry = Registry::start();
    for (tag, manifest) in [("1.9", &registry.image), ("latest", &registry.index)] {
        for reference in [tag, &manifest.digest()] {
            let found = registry.get(&format!("manifests/{reference}")).expect(200);
            assert_eq!(found.body, manifest.bytes);
            assert_eq!(found.header("content-type"), Some(manifest.media_type.as_str()));
            assert_eq!(found.header("docker-content-digest"), Some(manifest.digest().as_str()));
        }
    }
}

#[test]
fn accept_may_come_on_several_lines() {
    let registry = Registry::start();
    let client = registry.door.client().header("Accept", media_type::MANIFEST).header("Accept", media_type::INDEX);
    assert_eq!(client.get(&registry.target("manifests/latest")).expect(200).body, registry.index.bytes);
}

#[test]
fn an_unknown_manifest_is_404() {
    let registry = Registry::start();
    for reference in ["z", &unknown(), ".INVALID_MANIFEST_NAME", &"a".repeat(129), &registry.image.blob_digests()[1]] {
        assert_error(registry.get(&format!("manifests/{reference}")), 404, "MANIFEST_UNKNOWN");
    }
}

#[test]
fn a_blob_comes_with_its_digest_before_any_manifest_was_asked_for() {
    let registry = Registry::start();
    for (digest, bytes) in registry.image.blob_digests().iter().zip(&registry.image.blobs) {
        let found = registry.get(&format!("blobs/{digest}")).expect(200);
        assert_eq!((found.header("docker-content-digest"), &found.body), (Some(digest.as_str()), bytes));
    }
}

#[test]
fn a_blob_that_is_not_in_this_repository_is_404() {
    let registry = Registry::start();
    assert_error(registry.get(&format!("blobs/{}", unknown())), 404, "BLOB_UNKNOWN");
    assert_error(registry.get(&format!("blobs/sha512:{}", "0".repeat(128))), 404, "BLOB_UNKNOWN");
    assert_error(registry.door.get(&format!("/v2/library/base/{}", registry.layer().0)), 404, "BLOB_UNKNOWN");
}

#[test]
fn a_blob_comes_in_ranges() {
    let registry = Registry::start();
    let (path, bytes) = registry.layer();
    let ranged = |range: &str| registry.door.client().header("Range", range).get(&registry.target(&path));
    let size = bytes.len();
    for (range, first, last) in
        [("10-19", 10, 19), ("3000-", 3000, size - 1), ("-5", size - 5, size - 1), ("0-99999", 0, size - 1)]
    {
        let part = ranged(&format!("bytes={range}")).expect(206);
        assert_eq!(part.header("content-range"), Some(format!("bytes {first}-{last}/{size}").as_str()));
        assert_eq!(part.body, bytes[first..=last]);
    }
    let past = ranged(&format!("bytes={size}-")).expect(416);
    assert_eq!(past.header("content-range"), Some(format!("bytes */{size}").as_str()));
}

#[test]
fn head_gives_the_digest_and_the_length_and_no_body() {
    let registry = Registry::start();
    let mut connection = registry.door.client().connect().unwrap();
    // A body would be read as the start of the next response.
    for (path, bytes) in [registry.layer(), ("manifests/latest".into(), &registry.index.bytes), registry.layer()] {
        let request = format!("HEAD {} HTTP/1.1\r\nHost: door\r\n\r\n", registry.target(&path));
        let head = connection.exchange(request).unwrap().expect(200);
        assert_eq!(head.header("content-length"), Some(bytes.len().to_string().as_str()));
        assert_eq!(head.header("docker-content-digest"), Some(format!("sha256:{}", sha256(bytes)).as_str()));
    }
}

#[test]
fn head_of_what_is_not_there_is_404() {
    let registry = Registry::start();
    for kind in ["manifests", "blobs"] {
        registry.door.client().head(&registry.target(&format!("{kind}/{}", unknown()))).expect(404);
    }
}

#[test]
fn an_unknown_repository_is_404_and_a_malformed_name_or_digest_400() {
    let registry = Registry::start();
    assert_error(registry.door.get("/v2/library/answers/tags/list"), 404, "NAME_UNKNOWN");
    registry.door.get("/v2/library/answers/manifests/1.0").expect(404);
    for name in ["Upper/case", "a/-b", "a/b___c", "a//b"] {
        assert_error(registry.door.get(&format!("/v2/{name}/manifests/1.0")), 400, "NAME_INVALID");
    }
    for kind in ["manifests", "blobs", "referrers"] {
        for digest in ["sha256:short".to_owned(), format!("sha256:{}", "A".repeat(64))] {
            assert_error(registry.get(&format!("{kind}/{digest}")), 400, "DIGEST_INVALID");
        }
    }
}

#[test]
fn tags_are_listed_in_order_under_the_name_that_was_asked() {
    let listed = Registry::start().get("tags/list").expect(200);
    assert_eq!(listed.json(), json!({ "name": format!("docker.io/{NAME}"), "tags": TAGS }));
    assert_eq!(listed.header("link"), None);
}

#[test]
fn tags_come_in_pages_that_link_to_the_next() {
    let registry = Registry::start();
    let (mut pages, mut next) = (Vec::new(), Some(registry.target("tags/list?n=2")));
    while let Some(target) = next.filter(|_| pages.len() < TAGS.len()) {
        let page = registry.door.get(&target).expect(200);
        pages.push(page.json()["tags"].clone());
        next = page.header("link").map(|link| {
            let link = link.strip_prefix('<').and_then(|link| link.strip_suffix(">; rel=\"next\"")).unwrap();
            let here = url::Url::parse(&format!("{}{target}", registry.door.url)).unwrap();
            here.join(link).unwrap()[url::Position::BeforePath..].to_owned()
        });
    }
    assert_eq!(pages, [json!(TAGS[..2]), json!(TAGS[2..4]), json!(TAGS[4..])]);
}

#[test]
fn tags_start_after_last_and_n_may_be_zero_or_too_large() {
    let registry = Registry::start();
    for (query, tags) in [
        ("last=Z", &TAGS[3..]),
        ("last=2", &TAGS[2..]),
        ("last=latest", &[]),
        ("n=0", &[]),
        ("n=5", &TAGS),
        ("n=99", &TAGS),
    ] {
        let page = registry.get(&format!("tags/list?{query}")).expect(200);
        assert_eq!((&page.json()["tags"], page.header("link")), (&json!(tags), None), "{query}");
    }
}

#[test]
fn referrers_are_an_index_of_descriptors_with_their_types_and_annotations() {
    let registry = Registry::start();
    let page = registry.get(&format!("referrers/{}", registry.image.digest())).expect(200);
    assert_eq!((page.header("content-type"), page.header("oci-filters-applied")), (Some(media_type::INDEX), None));
    let index = page.json();
    assert_eq!((&index["schemaVersion"], &index["mediaType"]), (&json!(2), &json!(media_type::INDEX)));
    let mut expected = registry.referrers.each_ref().map(Manifest::descriptor);
    expected[0]["annotations"] = json!({ "by": "ops" });
    let listed = index["manifests"].as_array().unwrap();
    assert!(listed.len() == 2 && expected.iter().all(|descriptor| listed.contains(descriptor)), "{index}");
    registry.get(&format!("manifests/{}", registry.referrers[0].digest())).expect(200);
}

#[test]
fn no_referrers_is_an_empty_index_and_not_404() {
    let page = Registry::start().get(&format!("referrers/{}", unknown())).expect(200);
    assert_eq!(page.json()["manifests"], json!([]));
}

#[test]
fn a_filter_on_referrers_is_applied_and_announced() {
    let registry = Registry::start();
    let page = registry.get(&format!("referrers/{}?artifactType={SBOM}", registry.image.digest())).expect(200);
    assert_eq!(page.header("oci-filters-applied"), Some("artifactType"));
    assert_eq!(page.json()["manifests"], json!([registry.referrers[1].descriptor()]));
}

#[test]
fn ns_picks_the_registry_and_is_echoed() {
    let registry = Registry::start();
    let found = registry.door.get(&format!("{BASE_TAG}?ns=docker.io")).expect(200);
    assert_eq!(found.header("oci-namespace"), Some("docker.io"));
    registry.door.get(&format!("{BASE_TAG}?ns=images.example")).expect(404);
}

#[test]
fn pushing_and_deleting_are_unsupported() {
    let registry = Registry::start();
    for (method, path) in [("POST", "blobs/uploads/"), ("PUT", "manifests/1.9"), ("DELETE", "manifests/1.9")] {
        assert_error(registry.door.client().request(method, &registry.target(path), b""), 405, "UNSUPPORTED");
    }
}
