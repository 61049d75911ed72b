//! The settings of Docker, containerd, podman and skopeo.

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::Oci;
use crate::clients::{Access, Client, Found, HEADING, Index, Settings, line};
use crate::ecosystems::OCI;
use crate::error::Result;
use crate::text::toml_string;

const HOSTS: &str = "containerd/certs.d";
const LOGINS: &str = "docker/config.json";
const REGISTRIES: &str = "containers/registries.conf";

impl Client for Oci {
    fn settings(&self, access: &Access, settings: &mut Settings) {
        if access.proxy {
            return;
        }
        settings.set(&["DOOR_REGISTRY"], access.host());
        settings.set_if(&["CONTAINERS_REGISTRIES_CONF"], access.file(REGISTRIES).as_deref());
        settings.set_if(&["REGISTRY_AUTH_FILE"], access.file(LOGINS).as_deref());
        settings.set_if(&["DOCKER_CONFIG"], access.file("docker").as_deref());
        settings.add_file(REGISTRIES, podman(access));
        // containerd before 1.7 knows no `_default`.
        for registry in access.keys_of(OCI).chain(["_default", access.host()]) {
            settings.add_file(&format!("{HOSTS}/{registry}/hosts.toml"), containerd(access));
        }
        settings.per_host.push((HOSTS, "hosts.toml"));
        docker(access, settings);
        if access.folder.is_some() {
            settings.notes.extend(notes(access));
        }
    }

    fn discover<'a>(&self, found: &'a mut Found) -> LocalBoxFuture<'a, Result<()>> {
        let mut hub =
            Index::new(OCI, "docker.io", "https://registry-1.docker.io", "Docker Hub").expect("the URL is valid");
        hub.add_aliases(["index.docker.io".into()]);
        found.add(hub);
        async { Ok(()) }.boxed_local()
    }
}

fn notes(access: &Access) -> [String; 2] {
    [
        "dockerd, containerd and skopeo read no variable: copy the folders docker, containerd and containers into their \
         /etc"
            .into(),
        format!(
            "Docker falls back to Docker Hub whenever a mirror refuses, so name the door in image references: \
             `docker pull {}/library/alpine:3.20`",
            access.host()
        ),
    ]
}

fn docker(access: &Access, settings: &mut Settings) {
    let pretty = |document: &Value| format!("{document:#}\n");
    let logins = access.basic().map(|basic| (access.host(), json!({ "auth": basic })));
    settings.add_file(LOGINS, pretty(&json!({ "auths": Value::from_iter(logins) })));
    let mut daemon = json!({ "insecure-registries": Vec::from_iter(access.is_plain_http().then(|| access.host())) });
    settings.add_file("docker/daemon.json", pretty(&daemon));
    daemon["registry-mirrors"] = json!([access.at("")]);
    settings.add_file("docker/daemon-mirror.json", pretty(&daemon));
    if let Some(pem) = &access.ca_pem {
        settings.add_file(&format!("docker/certs.d/{}/ca.crt", access.host()), pem.clone());
    }
}

/// The door is the `server`: a mirror's refusal would fall through to the real registry.
fn containerd(access: &Access) -> String {
    [
        format!("{HEADING}server = {}\ncapabilities = [\"pull\", \"resolve\"]\n", toml_string(&access.at(""))),
        line("ca", access.ca.as_deref().map(toml_string)),
        line("header.authorization", access.basic().map(|basic| toml_string(&format!("Basic {basic}")))),
        "\n# containerd 1.6 needs this table, though it is empty.\n[host]\n".into(),
    ]
    .concat()
}

/// Each registry's `location` moves to the door: a mirror's refusal would fall through to the real one.
fn podman(access: &Access) -> String {
    let host = access.host();
    let moves = access.keys_of(OCI).map(|name| (name, format!("{host}/{name}")));
    let tables = moves.chain([(host, host.into())]).map(|(prefix, location)| {
        let (prefix, location, insecure) = (toml_string(prefix), toml_string(&location), access.is_plain_http());
        format!("\n[[registry]]\nprefix = {prefix}\nlocation = {location}\ninsecure = {insecure}\n")
    });
    let short_names = if access.keys_of(OCI).any(|name| name == "docker.io") { "docker.io" } else { host };
    format!("{HEADING}unqualified-search-registries = [{}]\n{}", toml_string(short_names), String::from_iter(tables))
}
