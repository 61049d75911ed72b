//! What operators and auditors learn of a module.

use std::fs::File;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use toml_edit::{InlineTable, Value};

use super::spelling::Kind;
use super::upstream::{Proxy, calls_malicious};
use super::{GO, Go, inspect};
use crate::digest::Digest;
use crate::error::Result;
use crate::inspect::{Contents, Subject};
use crate::model::{DEFAULT_UPSTREAM, Ecosystem, Package, Row};
use crate::resolve::{Reviewer, State, not_a_listing, whole_semver};
use crate::upstream::Upstreams;

pub fn zip_subject(package: &Package) -> Subject {
    Subject::new(GO, "zip", [&package.name, package.version_text()])
}

impl Reviewer for Go {
    fn subject(&self, row: Row<'_>) -> Option<Subject> {
        Some(if Kind::of(row.artifact) == Kind::Zip { zip_subject(row.package()) } else { Subject::plain("go.mod") })
    }

    fn inspect(&self, subject: &Subject, file: &File) -> Contents {
        match subject.kind.as_str() {
            "zip" => inspect::zip(file, subject.field(0), subject.field(1)),
            "code" => inspect::code(file).into(),
            _ => Contents::unknown(),
        }
    }

    fn code_subject(&self, row: Row<'_>) -> Option<Subject> {
        Some(match Kind::of(row.artifact) {
            Kind::Zip => Subject::new(GO, "code", None::<String>),
            Kind::Mod => Subject::new(Ecosystem::of_urls(), "code", None::<String>),
        })
    }

    fn look_up<'a>(&self, upstreams: &'a Upstreams, row: Row<'a>) -> BoxFuture<'a, Result<Option<(State, String)>>> {
        look_up(upstreams, row).boxed()
    }

    /// A version of which only the `go.mod` is served brings no code.
    fn releases(&self, row: Row<'_>) -> Vec<Package> {
        Vec::from_iter((Kind::of(row.artifact) == Kind::Zip).then(|| row.package().clone()))
    }

    /// Advisories leave out the `v`.
    fn advisory_version(&self, version: &str) -> String {
        format!("v{}", whole_semver(version))
    }

    fn exact_rule(&self, Row { pin, .. }: Row<'_>) -> Value {
        let mut rule = InlineTable::from_iter([("version", pin.package.version_text())]);
        rule.insert("dependencies", false.into());
        rule.extend(pin.artifacts.iter().all(|it| Kind::of(it) == Kind::Mod).then_some(("mod_only", true)));
        rule.extend(pin.upstream.as_ref().filter(|key| *key != DEFAULT_UPSTREAM).map(|key| ("upstream", key)));
        rule.insert("sha256", Value::from_iter(pin.rows().map(|row| row.sha256().to_string())));
        rule.into()
    }
}

async fn look_up(upstreams: &Upstreams, row: Row<'_>) -> Result<Option<(State, String)>> {
    let (proxy, package) = (Proxy::at(upstreams, row.pin.upstream.as_deref().unwrap_or_default())?, row.package());
    let (go_mod, versions) = (proxy.go_mod(package).await, proxy.versions(&package.name).await);
    for (refusal, state, what) in [
        (versions.as_ref().err(), State::Quarantined, "module"),
        (go_mod.as_ref().err(), State::VersionQuarantined, "version"),
    ] {
        if refusal.is_some_and(calls_malicious) {
            return Ok(Some((state, format!("its proxy considers this {what} to be malicious"))));
        }
    }
    let Some(bytes) = go_mod? else {
        return Ok(Some((State::Vanished, "its proxy no longer has it".into())));
    };
    if row.pin.artifacts.iter().any(|it| Kind::of(it) == Kind::Mod && it.blob.sha256 != Digest::of(&bytes)) {
        if !String::from_utf8_lossy(&bytes).lines().any(|line| line.split_whitespace().next() == Some("module")) {
            return Err(not_a_listing(package));
        }
        return Ok(Some((State::Changed, format!("its go.mod now has sha256 {}", Digest::of(&bytes)))));
    }
    let newest = proxy.newest_go_mod(&package.name, &versions?.unwrap_or_default()).await?;
    let is_retracted = newest.retracts(package.version_text());
    Ok(is_retracted.then(|| (State::Yanked, "its author has retracted it".into())))
}
