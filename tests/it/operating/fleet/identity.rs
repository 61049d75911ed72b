//! Workload identity: a token from the platform, exchanged for a key at a service on loopback.

use serde_json::json;

use super::super::{HELLO, PAGE};
use super::Bucket;
use crate::support::{Project, Reply, Upstream, assert_each, eventually};

const TOKEN: &str = "the.workloads.token";
const ROLE: &str = "role_arn = \"arn:aws:iam::1:role/door\"";

fn project_with(bucket: &Bucket, settings: &str) -> Project {
    let project = Project::locked(&Upstream::with_catalogue(), HELLO);
    project.write("token", TOKEN);
    project.configure(&format!(
        "[fleet]\nbucket = \"s3://door\"\nendpoint = \"http://{}\"\nidentity_token_file = \"token\"\n{settings}",
        bucket.address
    ));
    project
}

fn assumed_role(key_id: &str, expires: &str) -> Reply {
    let credentials = format!(
        "<AccessKeyId>{key_id}</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>\
         <Expiration>{expires}</Expiration>"
    );
    let result = "AssumeRoleWithWebIdentityResult";
    Reply::ok("text/xml", format!("<Response><{result}><Credentials>{credentials}</Credentials></{result}></Response>"))
}

#[test]
fn a_role_is_assumed_and_again_with_the_new_token_when_its_key_runs_out() {
    let (bucket, service) = (Bucket::start(), Upstream::start());
    service.on("/", |exchange| match exchange.request.mentions("WebIdentityToken=renewed") {
        true => exchange.send(assumed_role("second", "2999-01-01T00:00:00Z")),
        false => exchange.send(assumed_role("first", "2020-01-01T00:00:00Z")),
    });
    let project = project_with(&bucket, &format!("{ROLE}\nsts_endpoint = \"{}\"", service.url("")));
    project.door(&["store", "push"]).success();
    assert_each(service.requests(), |request| request.mentions(TOKEN) && request.mentions("role%2Fdoor"));

    bucket.state().refused = vec!["first *"];
    project.door(&["keys", "--out", ".door"]).success();
    let door = project.serve();
    door.get(PAGE).expect(503);
    project.write("token", "renewed");
    eventually("the new key is used", || door.get(PAGE).status == 200);
    door.stop().never_says(TOKEN);
}

#[test]
fn an_agent_gives_a_key_for_the_token() {
    let (bucket, agent) = (Bucket::start(), Upstream::start());
    let key = json!({"AccessKeyId": "k", "SecretAccessKey": "s", "Token": "t", "Expiration": "2999-01-01T00:00:00Z"});
    agent.answer("/v1/credentials", Reply::ok("application/json", key.to_string()));
    let project = project_with(&bucket, &format!("credentials_url = \"{}\"", agent.url("/v1/credentials")));
    project.door(&["store", "push"]).success();
    assert_eq!(agent.requests()[0].header("authorization"), Some(TOKEN));
    assert_eq!(bucket.count("files/"), 2);
}

#[test]
fn the_token_follows_no_redirect_and_is_in_no_error() {
    let (bucket, service, elsewhere) = (Bucket::start(), Upstream::start(), Upstream::start());
    for settings in [format!("{ROLE}\nsts_endpoint"), "credentials_url".into()] {
        let project = project_with(&bucket, &format!("{settings} = \"{}\"", service.url("/")));
        for reply in [Reply::redirect(&elsewhere.url("/")), Reply::new(403).body(format!("{TOKEN} is refused"))] {
            service.answer("/", reply);
            project.door(&["store", "push"]).exits(1).says("s3://door").never_says(TOKEN);
        }
        service.switch_off();
        project.door(&["store", "push"]).exits(1).never_says(TOKEN);
        service.switch_on();
    }
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn an_identity_that_is_half_given_is_refused_before_anything_is_dialled() {
    let (bucket, service) = (Bucket::start(), Upstream::start());
    let agent = format!("credentials_url = \"{}\"", service.url("/"));
    for (settings, advice) in [
        ("", "one of `role_arn` and `credentials_url`"),
        (&format!("{ROLE}\n{agent}"), "one of `role_arn` and `credentials_url`"),
        (ROLE, "give `sts_endpoint`"),
        (&format!("{agent}\nusername = \"a\""), "or the access key"),
    ] {
        project_with(&bucket, settings).door(&["store", "push"]).exits(2).says("door.toml:").says(advice);
    }
    let project = project_with(&bucket, &agent);
    project.write("token", format!("{TOKEN}\n"));
    project.door(&["store", "push"]).exits(2).says("no line break");
    assert!(service.requests().is_empty());
}

#[test]
fn an_answer_that_is_no_key_is_an_error_that_does_not_quote_it() {
    let (bucket, service, secret) = (Bucket::start(), Upstream::start(), "the-secret-access-key");
    let key =
        json!({"AccessKeyId": "k", "SecretAccessKey": secret, "Token": "t\n", "Expiration": "2999-01-01T00:00:00Z"});
    let (agent, role) = ("credentials_url", &format!("{ROLE}\nsts_endpoint"));
    for (setting, reply, words) in [
        (agent, Reply::ok("application/json", key.to_string()), "odd character"),
        (agent, Reply::ok("application/json", json!(secret).to_string()), "cannot be read"),
        (role, assumed_role("k\u{7f}", "2999-01-01T00:00:00Z"), "odd character"),
        (role, Reply::ok("text/xml", format!("<a></{secret}>")), "cannot be read"),
    ] {
        service.answer("/", reply);
        let project = project_with(&bucket, &format!("{setting} = \"{}\"", service.url("/")));
        project.door(&["store", "push"]).exits(1).says(words).never_says(secret);
    }
}
