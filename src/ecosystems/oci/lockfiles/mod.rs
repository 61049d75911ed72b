//! The images of Dockerfiles and Compose files.

mod compose;
mod dockerfile;
mod variables;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use self::compose::compose;
use self::dockerfile::{dockerfile, starts_dockerfile};
use super::{Reference, parse_name, split_reference};
use crate::error::Result;
use crate::files;
use crate::model::Platform;
use crate::policy::Allowlist;
use crate::resolve::Inputs;
use crate::resolve::lockfile::{Fit, Reading, Sample, Unserved, wrong};

/// The most images that one file may lead to.
const IMAGE_LIMIT: usize = 10_000;

/// A list's Dockerfiles and Compose files.
#[derive(Default)]
pub struct ImageInputs {
    platforms: Vec<String>,
    entries: Vec<String>,
    lockfiles: Vec<Lockfile>,
}

pub struct Lockfile {
    images: Vec<NamedImage>,
    containers: Containers,
    reading: Reading,
}

#[derive(Debug, Clone)]
pub struct NamedImage {
    /// `REGISTRY/REPOSITORY`.
    pub name: String,
    /// The tag is `latest` where the file gives neither tag nor digest.
    pub reference: Reference,
    /// Those that the file asks for beyond the list's own, as `OS/ARCH` or `OS/ARCH/VARIANT`.
    pub platforms: BTreeSet<String>,
    pub place: String,
}

/// What a Dockerfile or a Compose file must know of its list, and what the list's other files must know of it.
#[derive(Debug, Default)]
pub struct Containers {
    /// The list's platforms, as `OS/ARCH` or `OS/ARCH/VARIANT`. Empty if it may be any.
    platforms: Vec<String>,
    /// The Compose files that the list names before this one.
    earlier: Vec<PathBuf>,
    /// Its own path, if it is a Compose file.
    compose: Option<PathBuf>,
    /// The names that it gives to what it builds.
    built: BTreeSet<ImageName>,
    /// Where each image is in `Lockfile::images`.
    positions: HashMap<ImageName, usize>,
    /// The bytes of Dockerfiles that were read, for each service and platform.
    work: usize,
}

/// Why a part of a Dockerfile or a Compose file led to no pin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PassedOver {
    Command,
    Instruction,
    Incomplete,
    BuiltElsewhere,
    Cache,
    Plugin,
    ForeignVariables,
}

/// A full name, and its tag or digest.
type ImageName = (String, Reference);

impl ImageInputs {
    pub fn new(allowlist: &Allowlist) -> Self {
        let of_images =
            |platform: &Platform| (*platform != Platform::All).then(|| platform.to_string().replace("/musl", ""));
        let platforms = allowlist.platforms.iter().map(of_images).collect::<Option<_>>().unwrap_or_default();
        Self { platforms, ..Self::default() }
    }

    /// Each with the allowlist's spelling of the file that names it.
    pub fn images(&self) -> impl Iterator<Item = (&String, &NamedImage)> {
        let files = self.entries.iter().zip(&self.lockfiles);
        files.flat_map(|(entry, lockfile)| lockfile.images.iter().map(move |image| (entry, image)))
    }
}

impl Inputs for ImageInputs {
    fn fit(&self, sample: &Sample) -> Fit {
        if starts_dockerfile(sample.first_line()) {
            Fit::ByFirstLine
        } else if sample.first_line().starts_with('{') || sample.has_key(&["services", "include"], ':') {
            Fit::ByText
        } else {
            Fit::No
        }
    }

    fn read(&mut self, entry: &str, sample: Sample, reading: Reading) -> Result<()> {
        let reader = if starts_dockerfile(sample.first_line()) { dockerfile } else { compose };
        let earlier = self.lockfiles.iter().filter_map(|lockfile| lockfile.containers.compose.clone()).collect();
        let containers = Containers { platforms: self.platforms.clone(), earlier, ..Containers::default() };
        let mut lockfile = Lockfile { images: Vec::new(), containers, reading };
        reader(&sample.into_file(), &mut lockfile).map_err(|error| lockfile.reading.explain(error))?;
        self.entries.push(entry.to_owned());
        self.lockfiles.push(lockfile);
        Ok(())
    }

    fn finish(&mut self, _: &Allowlist) -> Result<()> {
        reconcile(&mut self.lockfiles);
        Ok(())
    }

    fn entry_count(&self) -> usize {
        self.lockfiles.iter().map(|it| it.images.len()).sum()
    }

    fn readings(&self) -> Vec<&Reading> {
        self.lockfiles.iter().map(|lockfile| &lockfile.reading).collect()
    }
}

/// Settles what only all of a list's files show together.
fn reconcile(lockfiles: &mut [Lockfile]) {
    let built: BTreeSet<_> = lockfiles.iter().flat_map(|lockfile| lockfile.containers.built.clone()).collect();
    let mut later_folders = BTreeSet::new();
    for lockfile in lockfiles.iter_mut().rev() {
        // Whoever has such a name at a registry is probably a stranger.
        let is_built = |image: &mut NamedImage| built.contains(&(image.name.clone(), image.reference.clone()));
        for image in lockfile.images.extract_if(.., is_built).collect::<Vec<_>>() {
            pass_over(lockfile, &image.place, &joined(&(image.name, image.reference)), PassedOver::BuiltElsewhere);
        }
        // A later overlay may complete a service, and says so itself if it does not.
        if lockfile
            .containers
            .compose
            .as_ref()
            .is_some_and(|path| !later_folders.insert(files::parent(path).to_owned()))
        {
            lockfile.reading.skipped.retain(|skipped| skipped.why != PassedOver::Incomplete.into());
        }
    }
}

impl From<PassedOver> for Unserved {
    fn from(why: PassedOver) -> Self {
        Self::Other(match why {
            PassedOver::Command => {
                "runs in the build, and door does not read commands. Allow what it downloads as well"
            }
            PassedOver::Instruction => {
                "is no instruction that door knows, so any image in it was not read. Allow it by name"
            }
            PassedOver::Incomplete => "has no `image` and no `build`. Name an overlay after the file that it changes",
            PassedOver::BuiltElsewhere => {
                "is built by a Compose service, so it was not pinned. If it is also to be pulled, allow it by name"
            }
            PassedOver::Cache => "is a build cache, which was not pinned. The build runs without it",
            PassedOver::Plugin => "is fetched by a part of Docker that door does not follow. Allow its image by name",
            PassedOver::ForeignVariables => "lies outside the Compose file's folder, so it was not read. Copy it there",
        })
    }
}

fn pass_over(lockfile: &mut Lockfile, place: &str, entry: &str, why: PassedOver) {
    lockfile.reading.skip(place, entry, why.into());
}

/// Notes an address that a build would download from. Says whether `source` is one.
fn skip_remote(lockfile: &mut Lockfile, place: &str, source: &str) -> bool {
    skip_remote_with_hashes(lockfile, place, source, &[])
}

fn skip_remote_with_hashes(lockfile: &mut Lockfile, place: &str, source: &str, hashes: &[String]) -> bool {
    let address = source.split(['#', '?']).next().unwrap_or_default();
    let why = match source.split_once("://") {
        Some(("http" | "https", _)) if !address.ends_with(".git") => Unserved::Url,
        Some(("oci", _)) => PassedOver::Plugin.into(),
        Some(_) => Unserved::Git,
        None if source.starts_with("git@") => Unserved::Git,
        None => return false,
    };
    lockfile.reading.skip_with_hashes(place, source, why, hashes);
    true
}

fn parse_image(image: &str) -> Option<ImageName> {
    let (name, reference) = split_reference(image);
    Some((parse_name(name).ok()?, reference.unwrap_or("latest").parse().ok()?))
}

/// The parsers' own messages quote the text, which may be a URL with a password.
fn checked_image(image: &str, place: &str) -> Result<ImageName> {
    let fault = "this is not an image's name. Write it in lower case, like docker.io/library/alpine:3.20";
    parse_image(image).ok_or_else(|| wrong(place, fault))
}

fn joined((name, reference): &ImageName) -> String {
    format!("{name}{}{reference}", if reference.tag.is_some() { ':' } else { '@' })
}

/// `image` has its variables filled in. Without a `platform`, it is wanted for the list's own.
fn add_image(lockfile: &mut Lockfile, image: &str, platform: Option<&str>, place: &str) -> Result<()> {
    let (name, reference) = checked_image(image, place)?;
    let Lockfile { images, containers, .. } = lockfile;
    let position = *containers.positions.entry((name.clone(), reference.clone())).or_insert(images.len());
    if position == IMAGE_LIMIT {
        return Err(wrong(place, format!("one file may lead to {IMAGE_LIMIT} images at most. Split it")));
    }
    if position == images.len() {
        images.push(NamedImage { name, reference, platforms: BTreeSet::new(), place: place.to_owned() });
    }
    let is_further = |platform: &&str| !containers.platforms.iter().any(|listed| listed == platform);
    images[position].platforms.extend(platform.filter(is_further).map(str::to_owned));
    Ok(())
}

/// A platform as image indexes spell it. Docker takes other names too, and an architecture alone.
fn parse_platform(text: &str, place: &str) -> Result<String> {
    let text = text.to_ascii_lowercase();
    let (os, arch, variant) = match text.split('/').collect::<Vec<_>>()[..] {
        [os @ ("linux" | "windows")] => (os, "amd64", ""),
        [arch] => ("linux", arch, ""),
        [os, arch] => (os, arch, ""),
        [os, arch, variant] => (os, arch, variant),
        _ => ("", "", ""),
    };
    if os.is_empty() || arch.is_empty() || !text.chars().all(|c| c.is_ascii_alphanumeric() || "/_-.".contains(c)) {
        return Err(wrong(place, "this is not a platform. Write it like linux/arm64"));
    }
    let (arch, level) = match (arch, variant.trim_start_matches('v')) {
        ("amd64" | "x86_64" | "x86-64", "1") => ("amd64", ""),
        ("x86_64" | "x86-64", level) => ("amd64", level),
        ("arm64" | "aarch64", "8") => ("arm64", ""),
        ("aarch64", level) => ("arm64", level),
        ("armhf", _) | ("arm", "") => ("arm", "7"),
        ("armel", _) => ("arm", "6"),
        ("i386", _) => ("386", ""),
        other => other,
    };
    Ok(if level.is_empty() { format!("{os}/{arch}") } else { format!("{os}/{arch}/v{level}") })
}
