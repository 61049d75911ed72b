//! Imperfect and hostile upstreams, and what container clients and `curl` may expect of the door in turn.

mod addresses;
mod attestations;
mod crates;
mod credentials;
mod distribution_spec;
mod other_hashes;
mod plain_files;
mod python;
mod quirks;
mod quotas;
mod registries;
mod signed_urls;
mod transfers;

use std::io::Write;

use serde_json::Value;

use crate::support::{Project, Reply, Upstream};

const HELLO: &str = "[pypi]\nhello = \"==1.0.0\"\n";
const ADDER: &str = "[cargo]\nadder = \"=1.0.0\"\n";
const BASE: &str = "[oci]\n\"docker.io/library/base\" = \"1.0\"\n";
const BASE_TAG: &str = "/v2/library/base/manifests/1.0";

/// The tables that [`Project::new`] writes, each with a list that needs it.
const REGISTRIES: [(&str, &str); 3] =
    [("upstream.pypi.default", HELLO), ("upstream.cargo.default", ADDER), ("upstream.oci.\"docker.io\"", BASE)];

/// A project with this list, not yet locked.
fn allowing(upstream: &Upstream, list: &str) -> Project {
    let project = Project::new(upstream);
    project.allowlist("default", list);
    project
}

/// As on another machine, which has the lock and none of its files.
fn empty_store(project: &Project) {
    std::fs::remove_dir_all(project.path(".door/store")).unwrap();
}

#[track_caller]
fn assert_nothing_kept(project: &Project) {
    let mut kept = [project.files(".door/store"), project.files(".door/spool")].concat();
    let notes = project.path(".door/store/damaged");
    kept.retain(|path| !path.starts_with(&notes) || path.metadata().unwrap().len() > 0);
    assert!(kept.is_empty(), "{kept:?}");
}

/// Bytes that neither repeat nor compress.
fn noise(length: usize) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(1), next).map(|state| (state >> 56) as u8).take(length).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn edit_json(reply: Reply, change: impl FnOnce(&mut Value)) -> Reply {
    let mut document = serde_json::from_slice(&reply.body).unwrap();
    change(&mut document);
    reply.body(document.to_string())
}

/// Makes every link on the page of `hello` lead to `url`.
fn link_hello_to(upstream: &Upstream, url: String) {
    upstream.on("/simple/hello/", move |exchange| {
        let relink = |file: &mut Value| file["url"] = url.as_str().into();
        exchange.send_edited(|usual| {
            edit_json(usual, |page| page["files"].as_array_mut().unwrap().iter_mut().for_each(relink))
        })
    });
}

fn set_dl(upstream: &Upstream, dl: &str) {
    upstream.answer("/index/config.json", Reply::ok("application/json", serde_json::json!({ "dl": dl }).to_string()));
}

fn bearer_challenge(realm: &str) -> Reply {
    Reply::new(401).header("WWW-Authenticate", format!("Bearer realm=\"{realm}\",service=\"fixtures\""))
}

fn trust(project: &Project, table: &str, host: &Upstream) {
    project.configure(&format!("[{table}]\ntrusted_hosts = [\"{}\"]", host.address));
}
