//! Registries that behave as Docker Hub does: GETs of manifests are rationed, and what is gone answers 401.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use super::*;
use crate::support::{Image, basic, catalogue};

#[test]
fn a_lock_gets_past_a_quota_by_running_again_and_a_scan_uses_none() {
    let (upstream, mut list) = (Upstream::start(), "[oci]\n".to_owned());
    for name in ["a", "b", "c", "d", "e"] {
        upstream.add_image(&format!("library/{name}"), "1", &Image::new("linux/amd64").layer("name", name).manifest());
        list += &format!("{name} = '1'\n");
    }
    let quota = Arc::new(AtomicI32::new(0));
    let left = quota.clone();
    upstream.on("/v2/*", move |exchange| {
        let counts = exchange.request.method == "GET" && exchange.request.path().contains("/manifests/");
        match counts && left.fetch_sub(1, Ordering::SeqCst) <= 0 {
            true => exchange.send(Reply::new(429)),
            false => exchange.send_usual(),
        }
    });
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
