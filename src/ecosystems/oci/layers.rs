//! Some files of an image, read from its layers.

use std::fs::File;
use std::io::BufRead;
use std::ops::ControlFlow;

use super::manifest::Children;
use super::upstream::Registries;
use super::{Reference, parse_name, split_reference};
use crate::archive::compression::Compression;
use crate::archive::tar::{self, Kind};
use crate::archive::{Doubt, HELD_LIMIT, read_member};
use crate::digest::Blob;
use crate::ecosystems::OCI;
use crate::error::{Error, Result};
use crate::inspect::Code;
use crate::model::v1::key;
use crate::model::{Package, Pin, Platform};
use crate::policy::Wanted;
use crate::upstream::Upstreams;

/// Its fields are the folder that the archive's names start from, and then the paths that are wanted.
pub const SUBJECT: &str = "members";
/// An answer has a link's target under the link's path with this before it.
pub const LINK: &str = "link:";
/// A member whose name starts so removes what lower layers have under the rest of its name.
pub const WHITEOUT: &str = ".wh.";

/// Runs in the confined child. Gives the files and links at or below `wanted`, and every whiteout that could hide one.
pub fn members(file: &File, folder: &str, wanted: &[String]) -> Result<Code, Doubt> {
    let (mut packed, limit) = tar::open(file)?;
    let (compression, mut code, mut held) = (Compression::of(packed.fill_buf()?), Code::default(), 0);
    tar::skim_stream(compression.unpack(&mut packed), limit, |member, content| {
        let path = format!("{folder}{}", member.path);
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", &path));
        let hides = |wanted: &String| name.starts_with(WHITEOUT) && is_below(wanted, parent);
        if wanted.iter().any(|wanted| is_below(&path, wanted) || hides(wanted)) {
            let (key, bytes) = match &member.kind {
                Kind::File => (path.clone(), read_member(&path, content)?),
                Kind::Symlink(target) => (format!("{LINK}{path}"), target.clone().into()),
                Kind::HardLink(target) => (format!("{LINK}{path}"), format!("/{folder}{target}").into()),
                Kind::Folder | Kind::Special => return Ok(ControlFlow::Continue(())),
            };
            held += key.len() + bytes.len();
            code.files.insert(key, bytes);
        }
        if held > HELD_LIMIT {
            return Err(Doubt::new("the files to read are over the limit of 64 MiB"));
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(code)
}

/// Whether `path` is `folder`, or in it. The root is empty.
pub fn is_below(path: &str, folder: &str) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Brings an image's layers into the store, lowest first. If one of `pins` is that image, it decides what a tag names.
pub async fn download(upstreams: &Upstreams, image: &str, platform: &Platform, pins: &[&Pin]) -> Result<Vec<Blob>> {
    let (name, reference) = split_reference(image);
    let name = parse_name(name).map_err(Error::usage)?;
    let mut reference: Reference = reference.unwrap_or("latest").parse().map_err(Error::usage)?;
    let (package, registries) = (Package::new(OCI, &name, Some(&reference.to_string())), Registries::of(upstreams));
    let pinned = pins.iter().flat_map(|pin| pin.rows()).find(|row| row.is(&package));
    reference.digest = reference.digest.or(pinned.map(|row| row.sha256()));
    let arch = if let Platform::One { arch, .. } = platform { arch } else { "amd64" };
    let lacks = |what: &str| Error::failed(format!("{package} {what}. Check the image's name"));

    let mut document = registries.manifest(&name, &reference).await?.ok_or_else(|| lacks("is not at its registry"))?.1;
    if let Children::Index(images) = &document.children {
        let fits = |own: &super::manifest::Platform| own.os == "linux" && own.architecture == arch;
        let image = images.iter().find(|image| image.platform.as_ref().is_some_and(fits));
        let digest = Some(image.ok_or_else(|| lacks(&format!("has no image for linux/{arch}")))?.blob.sha256);
        let found = registries.manifest(&name, &Reference { tag: None, digest }).await?;
        document = found.ok_or_else(|| lacks("names a manifest that its registry lacks"))?.1;
    }
    let Children::Image { layers, .. } = document.children else { return Err(lacks("is an index of indexes")) };
    for layer in &layers {
        let part = Some((key::BLOB.into(), layer.blob));
        registries.fill(&Wanted { part, ..Wanted::unpinned(package.clone(), layer.blob) }).await?;
    }
    Ok(layers.iter().map(|layer| layer.blob).collect())
}
