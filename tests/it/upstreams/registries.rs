//! Container registries as they really are.

use serde_json::json;

use super::*;
use crate::support::{Image, Manifest, basic, catalogue, media_type};

const DOCKER_MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";

#[test]
fn a_token_that_expires_in_a_fill_is_renewed_and_the_same_request_repeated() {
    let (upstream, image) = (std::sync::Arc::new(Upstream::with_catalogue()), catalogue::image("library/base"));
    upstream.behave(|it| it.oci_tokens = true);
    let project = Project::locked(&upstream, BASE);
    assert_eq!(upstream.hits("/token"), 1);
    empty_store(&project);
    upstream.take_requests();

    let (path, registry) =
        (format!("/v2/library/base/manifests/{}", image.digest()), std::sync::Arc::downgrade(&upstream));
    let challenge = bearer_challenge(&upstream.url("/token"));
    upstream.on(&path, move |exchange| match exchange.request.header("authorization") {
        Some("Bearer registry-token-0") => {
            registry.upgrade().unwrap().expire_tokens();
            exchange.send(challenge.clone())
        }
        _ => exchange.send_usual(),
    });
    project.door(&["fetch"]).success();
    let asked = Vec::from_iter(upstream.requests().into_iter().filter(|request| request.path() == path));
    assert_eq!(asked.last().unwrap().header("authorization"), Some("Bearer registry-token-1"));
    for accept in asked.iter().map(|request| request.header("accept").unwrap()) {
        assert!(
            accept.split(", ").count() == 4 && accept.contains(DOCKER_MANIFEST) && accept.contains(media_type::INDEX)
        );
    }
}

#[test]
fn a_challenge_may_have_commas_and_a_realm_may_say_access_token() {
    let upstream = Upstream::with_catalogue();
    upstream.behave(|it| (it.oci_tokens, it.authorization) = (true, Some(basic("ci", "secret"))));
    let challenge = "Basic realm=\"a,b\", bearer scope=\"repository:library/base:pull,push\",Realm=\"/token?a=1\"";
    upstream.on("/v2/*", move |exchange| exchange.send_edited(|usual| usual.header("WWW-Authenticate", challenge)));
    upstream.on("/token", |exchange| {
        exchange
            .send_edited(|usual| edit_json(usual, |old| *old = json!({ "token": "", "access_token": old["token"] })))
    });
    let mut project = allowing(&upstream, BASE);
    project.set_env("PASSWORD", "secret");
    project.configure("[upstream.oci.\"docker.io\"]\nusername = \"ci\"\npassword_env = \"PASSWORD\"");
    project.door(&["lock"]).success();
    let token = upstream.requests().into_iter().find(|request| request.path() == "/token").unwrap();
    assert_eq!(token.target, "/token?a=1&scope=repository%3Alibrary%2Fbase%3Apull%2Cpush");
}

#[test]
fn a_realm_that_fails_is_not_mistaken_for_a_missing_image_or_asked_for_ever() {
    for (answer, words) in [
        (Reply::new(404), "cannot get a token"),
        (Reply::ok("text/html", "<html>"), "holds no token"),
        (Reply::ok("application/json", "{\"token\":\"useless\"}"), "401"),
    ] {
        let upstream = Upstream::with_catalogue();
        upstream.behave(|it| it.oci_tokens = true);
        upstream.answer("/token", answer);
        allowing(&upstream, BASE).door(&["lock"]).exits(1).says(words);
        assert!(upstream.hits("/token") <= 4, "twice for HEAD, and twice for GET");
    }
}

#[test]
fn a_missing_digest_or_type_is_worked_out_pinned_and_sent() {
    let image = Image::new("linux/amd64").layer("a", "b").manifest();
    let untyped = image.clone().edit(|document| drop(document.as_object_mut().unwrap().remove("mediaType")));
    for image in [image, untyped] {
        let upstream = Upstream::start();
        upstream.add_image("library/base", "1.0", &image);
        upstream.on("/v2/*", |exchange| {
            exchange.send_edited(|usual| usual.without("Docker-Content-Digest").without("Content-Type"))
        });
        let project = Project::locked(&upstream, BASE);
        empty_store(&project);
        let served = project.serve().get(BASE_TAG).expect(200);
        assert_eq!(served.header("docker-content-digest"), Some(image.digest().as_str()));
        assert_eq!((served.header("content-type"), &served.body), (Some(media_type::MANIFEST), &image.bytes));
    }
}

#[test]
fn a_manifest_that_is_not_what_its_digest_says_is_refused() {
    let (upstream, image) = (Upstream::with_catalogue(), catalogue::image("library/base"));
    let other = catalogue::image("library/answers").bytes;
    upstream.swap(BASE_TAG, other.clone());
    upstream.swap(&format!("/v2/library/base/manifests/{}", image.digest()), other);
    for reference in ["1.0".to_owned(), format!("1.0@{}", image.digest())] {
        let project = allowing(&upstream, &format!("[oci]\n\"docker.io/library/base\" = \"{reference}\""));
        project.door(&["lock"]).exits(1).says("mismatch").says(&image.digest()[7..]);
        assert_nothing_kept(&project);
    }
}

#[test]
fn an_index_with_attestations_and_docker_children_is_served_whole() {
    let docker = Image::new("linux/amd64")
        .layer("a", "b")
        .manifest()
        .edit(|document| document["mediaType"] = DOCKER_MANIFEST.into());
    let children = [docker.attestation(), docker];
    let upstream = Upstream::start();
    upstream.add_image("library/base", "1.0", &Manifest::index(children.clone()));
    let project = Project::locked(&upstream, BASE);
    let door = project.serve();
    for child in children {
        let served = door.get(&format!("/v2/library/base/manifests/{}", child.digest())).expect(200);
        assert_eq!(served.header("content-type"), Some(child.media_type.as_str()));
        for digest in child.blob_digests() {
            door.get(&format!("/v2/library/base/blobs/{digest}")).expect(200);
        }
    }
}

#[test]
fn a_manifest_that_leads_past_the_door_is_refused_unless_its_platform_is_left_out() {
    let elsewhere = Upstream::start();
    let foreign = |platform| {
        let image = Image::new(platform).layer("a", "b").manifest();
        image.edit(|document| document["layers"][0]["urls"] = json!([elsewhere.url("/layer")]))
    };
    let upstream = Upstream::start();
    upstream.add_image("library/base", "1.0", &foreign("linux/amd64"));
    allowing(&upstream, BASE).door(&["lock"]).exits(1).says("`urls`").says("library/base");
    let mixed = Manifest::index([foreign("windows/amd64"), catalogue::image("library/base")]);
    upstream.add_image("library/base", "1.0", &mixed);
    Project::locked(&upstream, BASE);
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn referrers_are_found_across_pages_or_under_their_tag() {
    let image = catalogue::image("library/base");
    let referrers = ["one", "two"].map(|content| image.referrer("application/vnd.example.signature", content));
    let page = |referrer: &Manifest| Reply::ok(media_type::INDEX, Manifest::index([referrer.clone()]).bytes);
    for (no_referrers, has_head) in [(false, true), (true, true), (true, false)] {
        let upstream = Upstream::with_catalogue();
        upstream.on("/v2/library/base/manifests/*", move |exchange| match exchange.request.method.as_str() {
            "HEAD" if !has_head => exchange.send(Reply::new(404)),
            _ => exchange.send_usual(),
        });
        referrers.iter().for_each(|referrer| upstream.add_referrer("library/base", referrer));
        upstream.behave(|it| it.no_referrers = no_referrers);
        if no_referrers {
            upstream.add_image("library/base", &image.digest().replace(':', "-"), &Manifest::index(referrers.clone()));
        } else {
            let first = page(&referrers[0]).header("Link", "</x?rel=next>; rel=preconnect");
            let first = first.header("Link", "</more?after=a,b>; rel=\"last Next\"");
            upstream.answer(&format!("/v2/library/base/referrers/{}", image.digest()), first);
            upstream.answer("/more", page(&referrers[1]));
        }
        let project = Project::locked(&upstream, "[oci]\nbase = { version = \"1.0\", referrers = true }");
        let lock = project.read("allowlists/default.lock");
        assert!(referrers.iter().all(|referrer| lock.contains(&referrer.digest()[7..])), "{lock}");
    }
}

#[test]
fn referrers_that_go_on_at_another_host_are_not_cut_short_in_silence() {
    let (upstream, elsewhere) = (Upstream::with_catalogue(), Upstream::start());
    let page = Reply::ok(media_type::INDEX, Manifest::index([]).bytes);
    let next = format!("<{}>; rel=\"next\"", elsewhere.url("/more"));
    upstream.answer("/v2/library/base/referrers/*", page.header("Link", &next));
    let project = allowing(&upstream, "[oci]\nbase = { version = \"1.0\", referrers = true }");
    project.door(&["lock"]).exits(1).says("go on at another host");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn schema_1_is_refused_by_name() {
    let upstream = Upstream::with_catalogue();
    upstream.swap(BASE_TAG, r#"{"schemaVersion":1,"fsLayers":[],"signatures":[]}"#);
    allowing(&upstream, BASE).door(&["lock"]).exits(1).says("schema 1");
}

#[test]
fn a_url_with_v2_in_it_names_a_mirrors_project() {
    let upstream = Upstream::start();
    upstream.add_image("hub/library/base", "1.0", &catalogue::image("library/base"));
    upstream.behave(|it| it.oci_tokens = true);
    let project = allowing(&upstream, BASE);
    project.configure(&format!("[upstream.oci.\"docker.io\"]\nurl = \"{}\"", upstream.url("/v2/hub")));
    project.door(&["lock"]).success();
}

#[test]
fn a_tag_that_moves_or_a_rate_limit_changes_nothing_that_is_served() {
    let (upstream, image) = (Upstream::with_catalogue(), catalogue::image("library/base"));
    let project = Project::locked(&upstream, BASE);
    upstream.add_image("library/base", "1.0", &catalogue::image("library/answers"));
    empty_store(&project);
    let door = project.serve();
    upstream.answer("/*", Reply::new(429));
    assert_eq!(door.get(BASE_TAG).expect(200).body, image.bytes);
}

#[test]
fn a_failed_upstream_is_502_and_head_still_answers_from_the_lock() {
    let (upstream, image) = (Upstream::with_catalogue(), catalogue::image("library/base"));
    let project = Project::locked(&upstream, BASE);
    empty_store(&project);
    project.configure("fill = \"on-demand\"");
    upstream.answer("/v2/*", Reply::new(404));
    let (door, blob) = (project.serve(), format!("/v2/library/base/blobs/{}", image.blob_digests()[1]));
    let head = door.client().head(&blob).expect(200);
    assert_eq!(head.header("content-length"), Some(image.blobs[1].len().to_string().as_str()));
    door.get(&blob).expect(502);
    door.get(BASE_TAG).expect(502);
}

#[test]
fn another_door_serves_as_every_upstream() {
    let (upstream, list) = (Upstream::with_catalogue(), [HELLO, ADDER, BASE].concat());
    let outer = Project::locked(&upstream, &format!("[pypi]\nhooked = \"*\"\n{}", &list["[pypi]\n".len()..]));
    let door = outer.serve();
    let inner = allowing(&upstream, &list);
    for ((table, _), path) in REGISTRIES.iter().zip(["/pypi/simple/", "/cargo/index/", ""]) {
        inner.configure(&format!("[{table}]\nurl = \"{}{path}\"", door.url));
    }
    upstream.take_requests();
    inner.door(&["lock"]).success();
    assert!(upstream.requests().is_empty());
    assert_eq!(
        inner.read("allowlists/default.lock"),
        Project::locked(&upstream, &list).read("allowlists/default.lock")
    );
    inner.door(&["allow", "pypi:answers"]).exits(1).says("answers");
    inner.door(&["allow", "pypi:hooked"]).exits(1).says("403").says("approve");
}
