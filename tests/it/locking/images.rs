//! Images and plain files.

mod containers;

use std::collections::BTreeSet;

use super::*;
use crate::support::{Image, Manifest, catalogue, sha256};

fn image(platform: &str) -> Manifest {
    Image::new(platform).layer("platform", platform).manifest()
}

fn digests(project: &Project, part: &str) -> BTreeSet<String> {
    let image = &entries(project, "default", "oci")[0];
    texts(image[part].as_array().unwrap(), |pin| &pin["sha256"]).iter().map(|hex| format!("sha256:{hex}")).collect()
}

#[test]
fn a_platform_keeps_its_manifest_layers_and_attestations_through_nested_indexes() {
    let [amd64, arm64, arm6] = ["linux/amd64", "linux/arm64/v8", "linux/arm/v6"].map(image);
    let (of_amd64, of_arm64) = (amd64.attestation(), arm64.attestation());
    let inner = Manifest::index([arm64.clone(), of_arm64.clone(), arm6.clone()]);
    let top = Manifest::index([amd64.clone(), of_amd64.clone(), inner.clone()]);
    let upstream = Upstream::start();
    upstream.add_image("library/app", "1", &top);
    for (platforms, leaves) in [
        ("['linux/amd64']", vec![&amd64, &of_amd64]),
        ("['linux/arm64', 'linux/arm/v6']", vec![&arm64, &of_arm64, &arm6]),
        ("'all'", vec![&amd64, &of_amd64, &arm64, &of_arm64, &arm6]),
    ] {
        let project = Project::locked(&upstream, &format!("platforms = {platforms}\n[oci]\napp = '1'"));
        assert_eq!(
            digests(&project, "manifests"),
            leaves.iter().chain(&[&top, &inner]).map(|kept| kept.digest()).collect()
        );
        assert_eq!(digests(&project, "blobs"), leaves.iter().flat_map(|leaf| leaf.blob_digests()).collect());
    }
    let other = unlocked(&upstream, "platforms = ['linux/arm/v7']\n[oci]\napp = '1'").door(&["lock"]).exits(1);
    other.says("default.toml:3").says("only for [linux/amd64, linux/arm/v6, linux/arm64/v8]");
}

#[test]
fn referrers_are_pinned_on_request() {
    let (upstream, app) = (Upstream::start(), image("linux/amd64"));
    let signature = app.referrer("application/vnd.example.signature", "signed");
    upstream.add_image("library/app", "1", &app);
    upstream.add_referrer("library/app", &signature);
    let project = Project::locked(&upstream, "[oci]\napp = '1'");
    assert_eq!(digests(&project, "manifests"), [app.digest()].into());
    project.allowlist("default", "[oci]\napp = { version = '1', referrers = true }");
    project.door(&["lock"]).success().never_says("Blocked");
    assert_eq!(digests(&project, "manifests"), [app.digest(), signature.digest()].into());
}

#[test]
fn onbuild_is_found() {
    let upstream = Upstream::with_catalogue();
    let project = Project::new(&upstream);
    project.door(&["allow", "oci:onbuild:1.0"]).success().says("ONBUILD");
    assert_eq!(entries(&project, "default", "oci")[0]["findings"][0]["kind"], "onbuild");
}

#[test]
fn a_tag_that_moves_keeps_its_digest_until_an_upgrade() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "[oci]\nmulti = '1.0'");
    let (old, new) = (catalogue::image("library/multi").digest(), image("linux/arm64"));
    upstream.add_image("library/multi", "1.0", &new);
    project.allowlist("default", "platforms = ['linux/arm64']\n[oci]\nmulti = '1.0'");
    project.door(&["lock"]).success();
    assert!(digests(&project, "manifests").contains(&old));
    project.door(&["lock", "--upgrade"]).success().says(&format!("has moved from {old} to {}", new.digest()));
    project.door(&["allow", "oci:multi:9"]).exits(1).says("does not have it");
    project.door(&["allow", &format!("oci:multi:1.0@{old}")]).exits(2).says("two digests");
}

#[test]
fn a_plain_file_is_pinned_as_found_or_by_its_fragment() {
    let upstream = Upstream::start();
    let url = upstream.add_file("/data.csv", "one");
    let project = Project::new(&upstream);
    project
        .door(&["allow", &format!("file:{url}#sha256={}", sha256("two"))])
        .exits(1)
        .says(&sha256("one"))
        .says(&sha256("two"));
    project.door(&["allow", &format!("file:{url}")]).success();
    let pinned = || entries(&project, "default", "file")[0]["sha256"].clone();
    upstream.swap("/data.csv", "two");
    project.door(&["allow", &format!("file:{}", upstream.add_file("/more.csv", "more"))]).success();
    assert_eq!(pinned(), sha256("one"));
    project.door(&["lock", "--upgrade"]).success().says("HASH CHANGED");
    assert_eq!(pinned(), sha256("two"));
}
