//! Settings files for clients, laid out as they are under `/etc`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Access;
use super::variables::Variables;
use crate::cli::setup::quoted;

pub const HEADING: &str = "# Written by `door env`.\n";
pub const SCRIPT: &str = "env.sh";
pub const CA: &str = "ca.pem";
pub const CARGO_HOME: &str = "cargo";
pub const DOCKER: &str = "docker";
pub const HOSTS: &str = "containerd/certs.d";
pub const LOGINS: &str = "docker/config.json";
pub const REGISTRIES: &str = "containers/registries.conf";

/// Each file's text, by its path in the folder.
pub fn of(access: &Access, variables: &Variables, ca: Option<String>) -> BTreeMap<String, String> {
    let mut files = BTreeMap::from([(SCRIPT.to_owned(), format!("{HEADING}{}", variables.script()))]);
    files.extend(ca.clone().map(|pem| (CA.into(), pem)));
    if access.proxy {
        return files;
    }
    let mut add = |name: &str, text| files.insert(name.into(), text);
    add("pip.conf", pip(access));
    add("uv/uv.toml", uv(access));
    add(&format!("{CARGO_HOME}/config.toml"), cargo(access));
    add(REGISTRIES, podman(access));
    // containerd before 1.7 knows no `_default`.
    for registry in access.registries.iter().map(String::as_str).chain(["_default", access.host()]) {
        add(&format!("{HOSTS}/{registry}/hosts.toml"), containerd(access));
    }
    let logins = access.basic().map(|basic| (access.host(), json!({ "auth": basic })));
    add(LOGINS, pretty(&json!({ "auths": Value::from_iter(logins) })));
    let mut daemon = json!({ "insecure-registries": Vec::from_iter(access.is_plain_http().then(|| access.host())) });
    add(&format!("{DOCKER}/daemon.json"), pretty(&daemon));
    daemon["registry-mirrors"] = json!([access.at("")]);
    add(&format!("{DOCKER}/daemon-mirror.json"), pretty(&daemon));
    files.extend(ca.map(|pem| (format!("{DOCKER}/certs.d/{}/ca.crt", access.host()), pem)));
    files
}

fn pip(access: &Access) -> String {
    let index = access.signed_in_at("/pypi/simple/");
    [
        format!("{HEADING}[global]\nindex-url = {index}\ndisable-pip-version-check = true\n"),
        line("trusted-host", access.is_plain_http_off_loopback().then(|| access.host())),
        line("cert", access.ca.as_ref()),
        line("timeout", access.timeout),
    ]
    .concat()
}

fn uv(access: &Access) -> String {
    let index = quoted(&access.signed_in_at("/pypi/simple/"));
    format!("{HEADING}python-downloads = \"never\"\n\n[[index]]\nname = \"door\"\nurl = {index}\ndefault = true\n")
}

/// cargo sends a token only to an index that demands one, as `/cargo/pass/index/` always does.
fn cargo(access: &Access) -> String {
    let path = if access.token.is_some() { "/cargo/pass/index/" } else { "/cargo/index/" };
    let index = quoted(&format!("sparse+{}", access.at(path)));
    let http = line("cainfo", access.ca.as_deref().map(quoted)) + &line("timeout", access.timeout);
    [
        format!("{HEADING}[source.crates-io]\nreplace-with = \"door\"\n\n[registries.door]\nindex = {index}\n"),
        line("credential-provider", access.token.as_ref().map(|_| quoted("cargo:token"))),
        line("token", access.token.as_deref().map(quoted)),
        if http.is_empty() { http } else { format!("\n[http]\n{http}") },
    ]
    .concat()
}

/// The door is the `server`: a mirror's refusal would fall through to the real registry.
fn containerd(access: &Access) -> String {
    [
        format!("{HEADING}server = {}\ncapabilities = [\"pull\", \"resolve\"]\n", quoted(&access.at(""))),
        line("ca", access.ca.as_deref().map(quoted)),
        line("header.authorization", access.basic().map(|basic| quoted(&format!("Basic {basic}")))),
        "\n# containerd 1.6 needs this table, though it is empty.\n[host]\n".into(),
    ]
    .concat()
}

/// Each registry's `location` moves to the door: a mirror's refusal would fall through to the real one.
fn podman(access: &Access) -> String {
    let host = access.host();
    let moves = access.registries.iter().map(|name| (name.as_str(), format!("{host}/{name}")));
    let tables = moves.chain([(host, host.into())]).map(|(prefix, location)| {
        let (prefix, location, insecure) = (quoted(prefix), quoted(&location), access.is_plain_http());
        format!("\n[[registry]]\nprefix = {prefix}\nlocation = {location}\ninsecure = {insecure}\n")
    });
    let short_names = if access.registries.iter().any(|name| name == "docker.io") { "docker.io" } else { host };
    format!("{HEADING}unqualified-search-registries = [{}]\n{}", quoted(short_names), String::from_iter(tables))
}

/// `key = value`, or nothing.
fn line(key: &str, value: Option<impl std::fmt::Display>) -> String {
    value.map(|value| format!("{key} = {value}\n")).unwrap_or_default()
}

fn pretty(document: &Value) -> String {
    format!("{document:#}\n")
}
