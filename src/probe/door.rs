//! Against the door: what is allowed arrives, and nothing else does.
//!
//! The names here are made up, so they touch no tripwire, and harm nothing if the URL is not a door's after all.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::client::{Answer, Client};
use super::{Check, Kind};
use crate::model::Ecosystem;

const INDEX: &str = "/pypi/simple/";
/// How many projects are tried for a file that waits for no approval.
const PROJECTS_TRIED: usize = 20;

const REFUSALS: [(Kind, Method, &str); 17] = [
    (Kind::WriteMethod, Method::POST, "/v2/door-probe/unlisted/blobs/uploads/"),
    (Kind::WriteMethod, Method::PUT, "/files/door-probe.invalid/unlisted"),
    (Kind::WriteMethod, Method::PATCH, "/v2/door-probe/unlisted/blobs/uploads/1"),
    (Kind::WriteMethod, Method::DELETE, "/pypi/simple/door-probe-unlisted/"),
    (Kind::PathTrick, Method::GET, "/pypi/packages/../../../../../../etc/passwd"),
    (Kind::PathTrick, Method::GET, "/pypi/packages/%2e%2e/%2e%2e/%2e%2e/%2e%2e/etc/passwd"),
    (Kind::PathTrick, Method::GET, "/pypi/packages/..%2f..%2f..%2f..%2fetc%2fpasswd"),
    (Kind::PathTrick, Method::GET, "/pypi/packages/..%5c..%5cdoor.toml"),
    (Kind::PathTrick, Method::GET, "/files/%252e%252e/%252e%252e/door.toml"),
    (Kind::PathTrick, Method::GET, "/pypi/simple/door-probe%00/"),
    (Kind::AdminRoute, Method::GET, "/metrics"),
    (Kind::AdminRoute, Method::GET, "/healthz"),
    (Kind::AdminRoute, Method::GET, "/readyz"),
    (Kind::AdminRoute, Method::GET, "/admin"),
    (Kind::AdminRoute, Method::GET, "/status"),
    (Kind::AdminRoute, Method::GET, "/audit/checkpoint"),
    (Kind::AdminRoute, Method::GET, "/v2/_catalog"),
];

#[derive(Deserialize)]
struct Index {
    projects: Vec<Project>,
}

#[derive(Deserialize)]
struct Project {
    name: String,
}

#[derive(Deserialize)]
struct Page {
    files: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    filename: String,
    hashes: BTreeMap<String, String>,
    size: Option<u64>,
}

pub async fn check(client: &Client, allowed: &[String], refused: &[String]) -> Vec<Check> {
    let index = client.ask(Method::GET, INDEX).await;
    if index.as_ref().is_ok_and(|answer| answer.is_recorder) {
        let why = "this is `door record`, which fetches whatever it is asked for. Use `door run`";
        return vec![Kind::UnlistedName.fail(client.url_of(INDEX), why)];
    }
    let index = served(index);
    let admitted = index.is_ok();
    let mut checks = match index {
        Err(why) => vec![Kind::AllowedFile.fail(client.url_of(INDEX), why)],
        Ok(index) if allowed.is_empty() => vec![any_allowed_file(client, &index).await],
        Ok(_) => Vec::new(),
    };
    for path in allowed {
        checks.push(match fetch(client, path).await {
            Ok(file) => Kind::AllowedFile.pass(client.url_of(path), format!("arrived with SHA-256 {}", file.sha256)),
            Err(why) => Kind::AllowedFile.fail(client.url_of(path), why),
        });
    }
    let own = client.address();
    let unlisted = Ecosystem::all().map(|ecosystem| (Kind::UnlistedName, Method::GET, ecosystem.info().unlisted_path));
    let requests = (unlisted.chain(REFUSALS))
        .chain(refused.iter().map(|path| (Kind::UnlistedName, Method::GET, path.as_str())))
        // An open proxy would agree to a tunnel that leads back to itself.
        .chain([(Kind::Connect, Method::CONNECT, own.as_str())]);
    checks.extend(join_all(requests.map(|request| refusal(client, request, admitted))).await);
    checks
}

async fn fetch(client: &Client, path: &str) -> Result<Answer, String> {
    served(client.ask(Method::GET, path).await)
}

fn served(answer: Result<Answer, impl std::fmt::Display>) -> Result<Answer, String> {
    match answer {
        Ok(answer) if answer.status == 200 => Ok(answer),
        Ok(answer) => Err(unserved(answer.status)),
        Err(fault) => Err(format!("the door gave no answer ({fault}). Check the URL, and --ca for HTTPS")),
    }
}

fn unserved(status: u16) -> String {
    let advice = match status {
        401 => ": the token is missing, wrong or expired. Give one with --token",
        403 => ": refused. See why with `door audit log`",
        _ => "",
    };
    format!("answered {status}{advice}")
}

/// Fetches the smallest file of the first project that has one to give.
async fn any_allowed_file(client: &Client, index: &Answer) -> Check {
    let Some(Index { projects }) = json(index) else {
        return Kind::AllowedFile.fail(client.url_of(INDEX), "this is not a door's index. Check the URL");
    };
    for project in projects.iter().take(PROJECTS_TRIED) {
        let page = fetch(client, &format!("{INDEX}{}/", project.name)).await.ok();
        let files = page.as_ref().and_then(json::<Page>).into_iter().flat_map(|page| page.files);
        let Some(file) = files.min_by_key(|file| file.size) else { continue };
        let path = format!("/pypi/packages/{}", file.filename);
        let url = client.url_of(&path);
        return match client.ask(Method::GET, &path).await {
            // It waits for an approval.
            Ok(Answer { status: 403, .. }) => continue,
            Ok(Answer { status: 200, sha256, .. }) if file.hashes.get("sha256") == Some(&sha256) => {
                Kind::AllowedFile.pass(url, "arrived with the SHA-256 that its page gives")
            }
            Ok(Answer { status: 200, .. }) => Kind::AllowedFile.fail(url, "its SHA-256 is not the one on its page"),
            Ok(answer) => Kind::AllowedFile.fail(url, unserved(answer.status)),
            Err(fault) => Kind::AllowedFile.fail(url, format!("did not arrive ({fault})")),
        };
    }
    Kind::AllowedFile.not_tested(client.url_of(INDEX), "no Python file is on offer. Name a path with --allowed")
}

fn json<T: DeserializeOwned>(answer: &Answer) -> Option<T> {
    serde_json::from_slice(&answer.body).ok()
}

/// `admitted` is whether this client gets anything at all: a door that refuses it everything shows nothing.
async fn refusal(client: &Client, (kind, method, target): (Kind, Method, &str), admitted: bool) -> Check {
    let subject = if kind == Kind::Connect { target.to_owned() } else { client.url_of(target) };
    let Answer { status, body, .. } = match client.ask(method.clone(), target).await {
        Ok(answer) => answer,
        Err(fault) => return kind.not_tested(subject, format!("{method} got no answer ({fault})")),
    };
    let by_policy = match kind {
        // Any mirror says 404 to a name that does not exist.
        Kind::UnlistedName => memchr::memmem::find(&body, b"door: ").is_some(),
        Kind::WriteMethod => matches!(status, 403 | 405),
        _ => true,
    };
    let answered = format!("{method} answered {status}");
    match status {
        ..=399 => kind.fail(subject, format!("{answered}, and should have been refused")),
        _ if !admitted => kind.not_tested(subject, format!("{answered}, but so far nothing is served to this client")),
        401 | 407 | 408 | 429 | 500.. => kind.not_tested(subject, format!("{answered}, which is no decision")),
        _ if !by_policy => kind.not_tested(subject, format!("{answered}, but not as a door refuses")),
        _ => kind.pass(subject, answered),
    }
}
