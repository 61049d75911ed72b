//! BuildKit's attestations, which sit in the image's index and have a `subject` as referrers do.

use super::*;
use crate::support::{Image, Manifest, assert_each};

const LOCK: &str = "allowlists/default.lock";
const WITH_REFERRERS: &str = "[oci]\napp = { version = '1', referrers = true }\nbase = '1.0'\n";

/// A registry with `app:1`, and that image's index.
fn registry(artifact_type: &str) -> (Upstream, Manifest) {
    let image = Image::new("linux/amd64").layer("a", "b").manifest();
    let attestation = image.attestation().edit(|document| {
        document["artifactType"] = artifact_type.into();
        document["subject"] = image.descriptor();
    });
    let (upstream, index) = (Upstream::with_catalogue(), Manifest::index([image, attestation]));
    upstream.add_image("library/app", "1", &index);
    (upstream, index)
}

fn buildkit_registry() -> (Upstream, Manifest) {
    registry("application/vnd.docker.attestation.manifest.v1+json")
}

#[test]
fn a_kept_image_needs_no_registry() {
    for ((upstream, _), list) in [
        (buildkit_registry(), "[oci]\napp = '1'\nbase = '1.0'"),
        (registry("application/vnd.example.provenance"), "[oci]\napp = '1'\nbase = '1.0'"),
        (buildkit_registry(), WITH_REFERRERS),
    ] {
        let project = Project::locked(&upstream, list);
        empty_store(&project);
        upstream.take_requests();
        project.door(&["remove", "oci:base"]).success();
        project.door(&["allow", "oci:answers:1.0"]).success();
        assert_each(upstream.requests(), |request| !request.mentions("library/app"));
    }
}

#[test]
fn asking_for_referrers_later_pins_the_signature_and_ceasing_to_drops_it() {
    let (upstream, index) = buildkit_registry();
    let signature = index.referrer("application/vnd.example.signature", "signed");
    upstream.add_referrer("library/app", &signature);
    let project = Project::locked(&upstream, "[oci]\napp = '1'\nbase = '1.0'");
    let before = project.read(LOCK);
    project.allowlist("default", WITH_REFERRERS);
    project.door(&["lock"]).success().never_says("no signature");
    project.serve().get(&format!("/v2/library/app/manifests/{}", signature.digest())).expect(200);
    project.allowlist("default", "[oci]\napp = '1'\nbase = '1.0'");
    project.door(&["lock"]).success();
    assert_eq!(project.read(LOCK), before);
}

#[test]
fn an_image_with_no_referrer_is_named_and_its_snapshot_keeps_its_format() {
    let (upstream, _) = buildkit_registry();
    let project = allowing(&upstream, WITH_REFERRERS);
    project.door(&["lock"]).success().says("oci:docker.io/library/app:1, so no signature is pinned");
    project.serve().stop();
    let snapshot = std::fs::read_to_string(&project.files(".door/audit/policies")[0]).unwrap();
    assert!(snapshot.contains("library/app") && !snapshot.contains("\"referrers\""));
}
