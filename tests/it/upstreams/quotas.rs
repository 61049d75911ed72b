//! Registries that behave as Docker Hub does: GETs of manifests are rationed, and what is gone answers 401.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use super::*;
use crate::support::{Image, Manifest, basic, catalogue};

/// How many more GETs of manifests it answers.
fn ration(upstream: &Upstream) -> Arc<AtomicI32> {
    let quota = Arc::new(AtomicI32::new(0));
    let left = quota.clone();
    upstream.on("/v2/*", move |exchange| {
        let counts = exchange.request.method == "GET" && exchange.request.path().contains("/manifests/");
        match counts && left.fetch_sub(1, Ordering::SeqCst) <= 0 {
            true => exchange.send(Reply::new(429)),
            false => exchange.send_usual(),
        }
    });
    quota
}

#[test]
fn referrers_under_a_tag_are_not_downloaded_again_after_a_quota() {
    let (upstream, mut list, mut signatures) = (Upstream::start(), "[oci]\n".to_owned(), Vec::new());
    upstream.behave(|it| it.no_referrers = true);
    for name in ["a", "b", "c", "d", "e"] {
        let (repository, image) = (format!("library/{name}"), Image::new("linux/amd64").layer("name", name).manifest());
        let signature = image.referrer("application/vnd.example.signature", name);
        upstream.add_image(&repository, "1", &image);
        upstream.add_image(&repository, &image.digest().replace(':', "-"), &Manifest::index([signature.clone()]));
        list += &format!("{name} = {{ version = '1', referrers = true }}\n");
        signatures.push(signature.digest());
    }
    let (quota, project) = (ration(&upstream), allowing(&upstream, &list));
    // Each run keeps at least one of the 15 manifests.
    let is_locked = (0..15).any(|_| {
        quota.store(4, Ordering::SeqCst);
        project.door(&["lock"]).code == Some(0)
    });
    assert!(is_locked);
    assert!(signatures.iter().all(|digest| project.read("allowlists/default.lock").contains(&digest[7..])));
    quota.store(0, Ordering::SeqCst);
    project.door(&["lock", "--upgrade"]).success();
}

#[test]
fn a_lock_gets_past_a_quota_by_running_again_and_a_scan_uses_none() {
    let (upstream, mut list) = (Upstream::start(), "[oci]\n".to_owned());
    for name in ["a", "b", "c", "d", "e"] {
        upstream.add_image(&format!("library/{name}"), "1", &Image::new("linux/amd64").layer("name", name).manifest());
        list += &format!("{name} = '1'\n");
    }
    let quota = ration(&upstream);
    let project = allowing(&upstream, &list);
    quota.store(3, Ordering::SeqCst);
    project.door(&["lock"]).exits(1).says("429");
    quota.store(3, Ordering::SeqCst);
    project.door(&["lock"]).success();

    quota.store(0, Ordering::SeqCst);
    project.door(&["lock", "--upgrade"]).success();
    upstream.add_image("library/a", "1", &catalogue::image("library/base"));
    empty_store(&project);
    project.door(&["scan"]).success().says("library/a:1 has moved").says("1 change");
}

#[test]
fn a_manifest_on_its_way_is_kept_when_another_is_told_to_come_back_in_an_hour() {
    let upstream = Upstream::start();
    let [slow, _] = ["slow", "refused"].map(|name| {
        let image = Image::new("linux/amd64").layer("name", name).manifest();
        upstream.add_image(&format!("library/{name}"), "1", &image);
        image
    });
    let both_asked = Arc::new(std::sync::Barrier::new(2));
    upstream.on("/v2/*", move |exchange| {
        if exchange.request.method != "GET" || !exchange.request.path().contains("/manifests/") {
            return exchange.send_usual();
        }
        both_asked.wait();
        if exchange.request.path().contains("refused") {
            return exchange.send(Reply::new(429).header("Retry-After", "3600"));
        }
        std::thread::sleep(std::time::Duration::from_millis(300));
        exchange.send_usual()
    });
    let project = allowing(&upstream, "[oci]\nslow = '1'\nrefused = '1'");
    project.door(&["lock"]).exits(1).says("429");
    assert!(project.stored(&slow.digest()[7..]).is_some());
}

#[test]
fn a_registry_without_head_is_asked_with_get() {
    for status in [404, 405] {
        let upstream = Upstream::with_catalogue();
        upstream.on("/v2/*", move |exchange| match exchange.request.method.as_str() {
            "HEAD" => exchange.send(Reply::new(status)),
            _ => exchange.send_usual(),
        });
        Project::locked(&upstream, BASE).door(&["scan"]).success().says("0 changes");
    }
}

#[test]
fn a_deleted_repository_has_vanished_but_a_refused_login_fails_the_scan() {
    let by_digest = format!("[oci]\nbase = '{}'", catalogue::image("library/base").digest());
    for list in [BASE, &by_digest] {
        let upstream = Upstream::with_catalogue();
        upstream.behave(|it| it.oci_tokens = true);
        let project = Project::locked(&upstream, list);
        upstream.answer("/v2/library/base/*", bearer_challenge(&upstream.url("/token")));
        project.door(&["scan"]).success().says("has vanished upstream: its repository was deleted");
        upstream.behave(|it| it.authorization = Some(basic("ci", "secret")));
        project.door(&["scan"]).exits(1).says("cannot get a token").never_says("vanished");
    }
}

#[test]
fn a_realm_may_forbid_a_stranger_the_token_for_a_deleted_repository() {
    let upstream = Upstream::with_catalogue();
    upstream.behave(|it| it.oci_tokens = true);
    let project = Project::locked(&upstream, BASE);
    upstream.answer("/token*", Reply::new(403));
    project.door(&["scan"]).success().says("has vanished upstream: its repository was deleted, or made private");
}
