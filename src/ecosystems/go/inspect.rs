//! A module's hash, and the little in it that could run. This runs in the confined child.

use std::collections::BTreeMap;
use std::fs::File;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest as _, Sha256};

use super::TOOLCHAIN;
use crate::archive::zip::Zip;
use crate::archive::{Container, Doubt, condense, fold, read_members};
use crate::digest::Digest;
use crate::ecosystems::pypi::findings::SDIST;
use crate::inspect::{Code, Contents};
use crate::model::Finding;

const TOOLCHAINS: &str = "golang.org/toolchain";

/// Its `metadata` is its `h1:`, unless it is doubted.
pub fn zip(file: &File, name: &str, version: &str) -> Contents {
    let mut findings = Vec::from_iter((name == TOOLCHAINS).then(|| Finding::new(TOOLCHAIN)));
    let hash = read(file, &format!("{name}@{version}/"), &mut findings);
    findings.extend(hash.clone().err().map(Finding::from));
    Contents { metadata: hash.ok().map(String::into_bytes), ..condense(findings).into() }
}

pub fn code(file: &File) -> Result<Code, Doubt> {
    let is_shown = |path: &str| {
        let own = path.split_once('@').and_then(|(_, rest)| rest.split_once('/')).map_or("", |(_, own)| own);
        ["version", "go.env", "setup.py", "pyproject.toml"].contains(&&*fold(own))
    };
    Ok(Code { files: read_members(file, Container::Zip, is_shown)?, has_gaps: true })
}

/// The hash of a list of files, as `sha256sum` would print it in the order of their names.
pub fn h1<'a>(files: impl IntoIterator<Item = (&'a str, Digest)>) -> String {
    let mut hasher = Sha256::new();
    for (name, digest) in BTreeMap::from_iter(files) {
        hasher.update(format!("{digest}  {name}\n"));
    }
    format!("h1:{}", BASE64_STANDARD.encode(hasher.finalize()))
}

fn read(file: &File, folder: &str, findings: &mut Vec<Finding>) -> Result<String, Doubt> {
    let zip = Zip::open(file)?;
    let members = zip.members()?;
    for member in &members {
        if !member.path.starts_with(folder) {
            return Err(Doubt::at(&member.path, format!("this member is outside {folder}")));
        }
        // pip builds whatever archive its URL leads to.
        let below_top = member.path.split_once('/').map(|(_, rest)| fold(rest)).unwrap_or_default();
        findings.extend(
            ["setup.py", "pyproject.toml"].contains(&&*below_top).then(|| Finding::new(SDIST).at(&member.path)),
        );
    }
    let digests = zip.verified_digests()?;
    Ok(h1(members.iter().map(|member| (member.path.as_str(), digests[member.index]))))
}
