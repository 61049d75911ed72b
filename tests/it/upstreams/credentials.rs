//! Passwords, tokens and private certificate authorities.

use super::*;
use crate::support::{Authority, assert_each, basic, catalogue};

const SECRET: &str = "c0rrect:h@rse/bättery";

fn with_password(upstream: &Upstream, list: &str) -> Project {
    upstream.behave(|it| it.authorization = Some(basic("ci", SECRET)));
    let mut project = allowing(upstream, list);
    project.set_env("PASSWORD", SECRET);
    for (table, _) in REGISTRIES {
        project.configure(&format!("[{table}]\nusername = \"ci\"\npassword_env = \"PASSWORD\""));
    }
    project
}

fn has_authorization(upstream: &Upstream) -> Vec<bool> {
    let mut seen = Vec::from_iter(upstream.requests().iter().map(|request| request.header("authorization").is_some()));
    seen.dedup();
    seen
}

#[test]
fn a_password_opens_every_kind_of_registry_and_is_written_nowhere() {
    let upstream = Upstream::with_catalogue();
    let project = with_password(&upstream, &[HELLO, ADDER, BASE].concat());
    project.door(&["lock"]).success().never_says(SECRET);
    empty_store(&project);
    project.door(&["fetch", "--json"]).success().never_says(SECRET);
    for path in project.files("") {
        let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
        assert!(!text.contains(SECRET) && !text.contains(&basic("ci", SECRET)[6..]), "{path:?}");
    }
}

#[test]
fn a_token_is_bare_for_cargo_and_a_bearer_for_the_others() {
    for ((table, list), header) in REGISTRIES.into_iter().zip(["Bearer t0ken", "t0ken", "Bearer t0ken"]) {
        let upstream = Upstream::with_catalogue();
        upstream.behave(|it| it.authorization = Some(header.into()));
        let project = allowing(&upstream, list);
        project.write("token", "\u{feff}t0ken\r\n");
        project.configure(&format!("[{table}]\ntoken_file = \"token\""));
        project.door(&["lock"]).success();
    }
}

#[test]
fn missing_wrong_and_unusable_credentials_each_say_what_to_do() {
    let upstream = Upstream::with_catalogue();
    for (table, list) in REGISTRIES {
        let mut project = with_password(&upstream, list);
        project.set_env("PASSWORD", "mistaken");
        project
            .door(&["lock"])
            .exits(1)
            .says("401")
            .says(&format!("credentials under [{table}]"))
            .never_says("mistaken");
        allowing(&upstream, list).door(&["lock"]).exits(1).says("401").says("`password_env`").says(table);
    }
    let project = allowing(&upstream, HELLO);
    project.configure("[upstream.pypi.default]\ntoken_env = \"UNSET\"");
    project.door(&["lock"]).exits(2).says("UNSET").says("[upstream.pypi.default]");
    let mut project = project;
    project.set_env("UNSET", "first-line\nsecond-line");
    project.door(&["lock"]).exits(2).says("line break").never_says("first-line");
}

#[test]
fn credentials_stay_with_their_origin_through_links_and_redirects() {
    let (upstream, files) = (Upstream::with_catalogue(), Upstream::with_catalogue());
    link_hello_to(&upstream, files.url(&catalogue::wheel("hello", "1.0.0").upstream_path()));
    for path in ["/crates/*", "/v2/library/base/blobs/*"] {
        let origin = files.url("");
        upstream.on(path, move |exchange| {
            let target = format!("{origin}{}", exchange.request.target);
            exchange.send(Reply::redirect(&target))
        });
    }
    let project = with_password(&upstream, &[HELLO, ADDER, BASE].concat());
    REGISTRIES.iter().for_each(|(table, _)| trust(&project, table, &files));
    project.door(&["lock"]).success();
    assert_eq!(has_authorization(&files), [false]);
    assert!(files.requests().iter().all(|request| request.header("referer").is_none()));
}

#[test]
fn a_registry_with_a_realm_never_sees_the_password() {
    let (upstream, realm) = (Upstream::with_catalogue(), Upstream::start());
    let project = with_password(&upstream, BASE);
    upstream.behave(|it| it.authorization = Some("Bearer registry-token-0".into()));
    realm.behave(|it| it.authorization = Some(basic("ci", SECRET)));
    let challenge = bearer_challenge(&realm.url("/token"));
    upstream.on("/v2/*", move |exchange| {
        exchange.send_edited(|usual| if usual.status == 401 { challenge.clone() } else { usual })
    });
    trust(&project, REGISTRIES[2].0, &realm);
    project.door(&["lock"]).success();
    assert_each(upstream.requests(), |request| !request.mentions("Basic"));
    let asked = Vec::from_iter(realm.requests().into_iter().map(|request| request.target));
    assert_eq!(asked, ["/token?service=fixtures&scope=repository%3Alibrary%2Fbase%3Apull"]);
}

#[test]
fn a_host_that_a_registry_redirects_to_cannot_ask_for_its_credentials() {
    let (upstream, files) = (Upstream::with_catalogue(), Upstream::start());
    upstream.answer("/v2/library/base/blobs/*", Reply::redirect(&files.url("/blob")));
    files.answer("/blob", bearer_challenge(&files.url("/token")));
    let project = with_password(&upstream, BASE);
    trust(&project, REGISTRIES[2].0, &files);
    project.door(&["lock"]).exits(1).says("401");
    assert_eq!((files.hits("/token"), has_authorization(&files)), (0, vec![false]));
}

#[test]
fn a_plain_file_gets_a_registrys_credentials_only_by_its_own_url() {
    let (upstream, elsewhere) = (Upstream::with_catalogue(), Upstream::start());
    elsewhere.answer("/lure", Reply::redirect(&upstream.url("/data/train.csv")));
    let project = with_password(&upstream, "");
    trust(&project, "upstream.file", &elsewhere);
    project.door(&["allow", &format!("file:{}", elsewhere.url("/lure"))]).exits(1).says("401");
    project.door(&["allow", &format!("file:{}", upstream.url("/data/train.csv"))]).success();
}

#[test]
fn an_upstreams_words_are_shown_inert_and_never_with_a_secret() {
    let upstream = Upstream::with_catalogue();
    let refusal = |words: &str| Reply::new(403).header("Content-Type", "text/plain").body(words);
    let project = with_password(&upstream, HELLO);
    upstream.answer("/simple/hello/", refusal("quarantined\x1b[2J by policy"));
    project.door(&["lock"]).exits(1).says("quarantined").says("by policy").never_says("\x1b");
    for echo in [SECRET, &basic("ci", SECRET)[6..]] {
        upstream.answer("/simple/hello/", refusal(&format!("you sent {echo}")));
        project.door(&["lock"]).exits(1).says("403").never_says(echo);
    }
    let in_a_pages_place = Reply::ok("application/vnd.pypi.simple.v1+json", format!("\"you sent {SECRET}\""));
    upstream.answer("/simple/hello/", in_a_pages_place);
    project.door(&["lock"]).exits(1).says("invalid type: string, expected").never_says("you sent");
    link_hello_to(&upstream, upstream.url("/signed?signature=0f1e2d3c4b5a"));
    upstream.answer("/signed*", refusal("0f1e2d3c4b5a has expired"));
    project.door(&["lock"]).exits(1).says("403").never_says("0f1e2d3c4b5a");
    for (query, echo) in [
        ("e=1&sig=0f1e%2B2d3c4b5a%3D", "0f1e%2B2d3c4b5a%3D"),
        ("e=1&sig=0f1e+2d3c4b5a=", "0f1e%2b2d3c4b5a%3d"),
        ("e=1&sig=0f1e2d", "0f1e2d"),
        ("e=1&sig=0f1e2d3c4b5a69788796", "0F1E2D3C4B5A6978..."),
        ("e=1&sig=0f1e%2B2d3c4b5a", "/login?next=sig%3D0f1e%252B2d3c4b5a"),
        ("e=1&0f1e2d3c4b5a69788796", "0f1e2d3c4b5a69788796"),
    ] {
        link_hello_to(&upstream, upstream.url(&format!("/signed?{query}")));
        upstream.answer("/signed*", refusal(&format!("{echo} has expired")));
        project.door(&["lock"]).exits(1).says("403").never_says("has expired");
    }
    upstream.answer("/signed*", Reply::redirect(&upstream.url("/login")));
    upstream.answer("/login", refusal("0f1e2d3c4b5a69788796 has expired"));
    project.door(&["lock"]).exits(1).says("403").never_says("has expired");
}

#[test]
fn ca_file_is_what_makes_a_private_authority_trusted() {
    let upstream = Upstream::start_tls();
    upstream.add_catalogue();
    let list = format!("files = [\"{}\"]\n{HELLO}{ADDER}{BASE}", upstream.url("/data/train.csv"));
    let project = Project::locked(&upstream, &list);
    empty_store(&project);
    upstream.take_requests();
    project.write("upstream-ca.pem", Authority::generate().ca);
    project.door(&["fetch"]).exits(1).says("certificate").says("`ca_file`");
    assert!(upstream.requests().is_empty());

    let bundle = [Authority::generate().ca, upstream.authority.clone().unwrap().ca].join("A comment between them\n");
    project.write("upstream-ca.pem", bundle.replace('\n', "\r\n"));
    project.door(&["fetch"]).success();
}

#[test]
fn one_upstreams_authority_vouches_for_no_other_but_ssl_cert_file_for_all() {
    let (upstream, other) = (Upstream::start_tls(), Upstream::start());
    upstream.add_catalogue();
    let mut project = allowing(&other, ADDER);
    project.write("ca.pem", &upstream.authority.as_ref().unwrap().ca);
    project.write("system.pem", Authority::generate().ca);
    project.configure("[upstream.pypi.default]\nca_file = \"ca.pem\"");
    project.configure(&format!("[upstream.cargo.default]\nurl = \"{}\"", upstream.url("/index/")));
    project.set_env("SSL_CERT_FILE", "system.pem");
    project.door(&["lock"]).exits(1).says("`ca_file` under [upstream.cargo.default]");
    project.set_env("SSL_CERT_FILE", "ca.pem");
    project.door(&["lock"]).success();
}

#[test]
fn a_ca_file_without_a_certificate_is_a_usage_error() {
    let upstream = Upstream::start_tls();
    let project = allowing(&upstream, HELLO);
    for text in ["", &Authority::generate().key, "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"] {
        project.write("upstream-ca.pem", text);
        project.door(&["lock"]).exits(2).says("upstream-ca.pem").says("PEM");
    }
}

/// A project with a token for the cargo index at `index`, which may dial all of `others`.
fn with_cargo_token(index: &Upstream, others: &[&Upstream]) -> Project {
    let project = allowing(index, ADDER);
    let hosts = Vec::from_iter(others.iter().map(|other| other.address.to_string()));
    project.write("token", "t0ken");
    project.configure(&format!("[upstream.cargo.default]\ntoken_file = \"token\"\ntrusted_hosts = {hosts:?}"));
    project
}

fn cargo_config(dl: &Upstream, auth_required: bool) -> Reply {
    let config = serde_json::json!({ "dl": dl.url("/crates"), "auth-required": auth_required });
    Reply::ok("application/json", config.to_string())
}

#[test]
fn auth_required_gives_the_token_to_dl_and_not_to_where_that_redirects() {
    let [index, dl, storage] = [(); 3].map(|()| Upstream::with_catalogue());
    index.answer("/index/config.json", cargo_config(&dl, true));
    let stored_at = storage.url("");
    dl.on("/crates/*", move |exchange| {
        let moved = Reply::redirect(&format!("{stored_at}{}", exchange.request.target));
        let is_known = exchange.request.header("authorization") == Some("t0ken");
        exchange.send(if is_known { moved } else { Reply::new(401) })
    });
    let project = with_cargo_token(&index, &[&dl, &storage]);
    project.door(&["lock", "--dry-run"]).success();
    project.door(&["lock"]).success();
    empty_store(&project);
    project.door(&["fetch"]).success();
    assert_eq!((has_authorization(&dl), has_authorization(&storage)), (vec![true], vec![false]));
}

#[test]
fn dl_gets_no_token_unasked_by_a_strangers_word_or_without_tls() {
    let dl = Upstream::with_catalogue();
    let (unasked, redirecting, secure) =
        (Upstream::with_catalogue(), Upstream::with_catalogue(), Upstream::start_tls());
    unasked.answer("/index/config.json", cargo_config(&dl, false));
    redirecting.answer("/index/config.json", Reply::redirect(&dl.url("/config.json")));
    dl.answer("/config.json", cargo_config(&dl, true));
    secure.add_crate(&catalogue::krate("adder", "1.0.0"));
    secure.answer("/index/config.json", cargo_config(&dl, true));
    dl.answer("/crates/*", Reply::new(401));
    for index in [unasked, redirecting, secure] {
        with_cargo_token(&index, &[&dl]).door(&["lock"]).exits(1).says("401").says("`auth-required`");
    }
    assert_eq!(has_authorization(&dl), [false]);
}
