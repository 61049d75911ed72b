//! Allowlists and locks made from text. A file's bytes are its own name, so its digest is `sha(NAME)`.

// The test of the layers takes a file for the product's unless its name ends in `tests`.
mod approval_tests;
mod compose_tests;
mod format_tests;
mod lists_tests;
mod merge_tests;
mod pass_tests;
mod table_tests;
mod wanted_tests;

use std::fmt::{Debug, Display};
use std::sync::Arc;

use jiff::Timestamp;

use super::{Allowlist, List, Lock, Snapshot, compose};
use crate::digest::Digest;
use crate::error::Result;
use crate::model::{Package, Route, Target};
use crate::source_file::SourceFile;

const NOW: &str = "2025-06-01";
const SECRET_URL: &str = "https://data.example/a?token=hunter2";

fn day(date: &str) -> Timestamp {
    format!("{date}T00:00:00Z").parse().unwrap()
}

fn sha(bytes: &str) -> Digest {
    Digest::of(bytes)
}

fn package(text: &str) -> Package {
    text.parse().unwrap()
}

fn route(target: &str) -> Route {
    let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
    Target { path, query, base: Some("http://door.example"), ..Target::default() }.route().unwrap()
}

fn blob(bytes: &str) -> String {
    format!("sha256 = '{}', size = {}", sha(bytes), bytes.len())
}

/// `stem` is `NAME-VERSION`.
fn wheel_name(stem: &str) -> String {
    format!("{stem}-py3-none-any.whl")
}

fn wheel(stem: &str, keys: &[&str]) -> String {
    let name = wheel_name(stem);
    format!("{{ name = '{name}', {} }}", [&[blob(&name).as_str()], keys].concat().join(", "))
}

fn sdist(stem: &str) -> String {
    let name = format!("{stem}.tar.gz");
    format!("{{ name = '{name}', {}, findings = [{{ kind = 'sdist' }}] }}", blob(&name))
}

fn release_of(stem: &str, via: &str, files: &[String]) -> String {
    let ((name, version), files) = (stem.split_once('-').unwrap(), files.join(", "));
    format!(
        "[[pypi]]\nname = '{name}'\nversion = '{version}'\nupstream = 'default'\nvia = ['{via}']\nfiles = [{files}]\n"
    )
}

fn release(stem: &str, via: &str) -> String {
    release_of(stem, via, &[wheel(stem, &[])])
}

fn release_with(stem: &str, keys: &[&str]) -> String {
    release_of(stem, "rule", &[wheel(stem, keys)])
}

fn krate(name: &str, version: &str) -> String {
    let sha256 = sha(&format!("{name}-{version}.crate"));
    format!(
        "[[cargo]]\nname = '{name}'\nversion = '{version}'\nupstream = 'default'\nvia = ['rule']\n\
         sha256 = '{sha256}'\nsize = 1\nindex = '{name} {version} {sha256}'\n"
    )
}

/// A tag of `r.example/app`.
fn image(tag: &str, manifest: &str, layers: &[&str]) -> String {
    let layers = Vec::from_iter(layers.iter().map(|layer| format!("{{ {} }}", blob(layer)))).join(", ");
    format!(
        "[[oci]]\nname = 'r.example/app'\ntag = '{tag}'\nsha256 = '{}'\nvia = ['rule']\n\
         manifests = [{{ {}, media_type = 'a/b' }}]\nblobs = [{layers}]\n",
        sha(manifest),
        blob(manifest)
    )
}

fn plain(url: &str, bytes: &str) -> String {
    format!("[[file]]\nurl = '{url}'\nsha256 = '{}'\nsize = {}\n", sha(bytes), bytes.len())
}

fn approval(package: &str, key: &str, bytes: &str) -> String {
    format!("[[approve]]\npackage = '{package}'\n{key} = '{}'\nreason = 'read'\nby = 'me'\n", sha(bytes))
}

fn allowlist(text: &str) -> Result<Allowlist> {
    Allowlist::parse(&SourceFile { path: "list.toml".into(), text: text.to_owned() })
}

fn whole_lock(text: &str) -> Result<Lock> {
    Lock::parse(&SourceFile { path: "list.lock".into(), text: text.to_owned() })
}

fn lock(pins: &[String]) -> Lock {
    whole_lock(&format!("version = 1\n{}", pins.concat())).unwrap()
}

/// The first list is `default`, and extends the others.
fn composed(family: &[(&str, &[String])]) -> Result<Snapshot> {
    let lists = family.iter().zip(["default", "base"]).map(|((text, pins), name)| {
        Arc::new(List { name: name.to_owned(), allowlist: allowlist(text).unwrap(), lock: lock(pins) })
    });
    compose(&Vec::from_iter(lists), day(NOW))
}

fn snapshot(text: &str, pins: &[String]) -> Snapshot {
    composed(&[(text, pins)]).unwrap()
}

fn words(items: impl IntoIterator<Item = impl Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(" ")
}

/// A wheel goes by its stem.
fn files(snapshot: &Snapshot) -> String {
    words(snapshot.rows().map(|row| row.artifact.name.trim_end_matches("-py3-none-any.whl")))
}

#[track_caller]
fn assert_fails<T: Debug>(result: Result<T, impl Display>, expected: &str) {
    match result {
        Ok(value) => panic!("expected {expected:?}, and got {value:?}"),
        Err(error) => assert!(error.to_string().contains(expected), "expected {expected:?} in: {error}"),
    }
}
