//! How a deb is held in a lock: its artifact is named `UPSTREAM/PATH`, and `meta` has what the indexes said of it.

use super::spelling::{join, normal_path};
use crate::model::Artifact;

/// The fields of an index that are passed on, beside the name, version, path, size and digest. Pages are built from
/// these in this order, so it must not change. Without `Phased-Update-Percentage`, every sandbox gets the pin.
pub const FIELDS: [&str; 21] = [
    "Architecture",
    "Source",
    "Multi-Arch",
    "Essential",
    "Protected",
    "Important",
    "Priority",
    "Section",
    "Maintainer",
    "Installed-Size",
    "Provides",
    "Pre-Depends",
    "Depends",
    "Recommends",
    "Suggests",
    "Enhances",
    "Conflicts",
    "Breaks",
    "Replaces",
    "Homepage",
    "Description",
];

/// Those of a `Release` by which apt ranks a suite, and advisories name it.
pub const RELEASE_FIELDS: [&str; 7] =
    ["Origin", "Label", "Suite", "Codename", "Version", "NotAutomatic", "ButAutomaticUpgrades"];

/// A key of `meta` that starts so is a listing.
const LISTED: &str = "in /";

/// One index that lists a deb.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listing<'a> {
    /// That of the `Release`, such as `dists/bookworm`.
    pub folder: &'a str,
    /// From there to the `Packages`, such as `main/binary-amd64`. A flat repository's is empty.
    pub part: &'a str,
    /// The suite's [`RELEASE_FIELDS`], with [`Self::SEPARATOR`] between them.
    pub suite: &'a str,
}

impl<'a> Listing<'a> {
    pub const SEPARATOR: &'static str = " | ";

    pub fn all(artifact: &'a Artifact) -> impl Iterator<Item = Self> {
        artifact.meta.iter().filter_map(|(key, suite)| {
            let (folder, part) = key.strip_prefix(LISTED)?.split_once(" /")?;
            Some(Self { folder, part, suite })
        })
    }

    pub fn entry(self) -> (String, String) {
        (format!("{LISTED}{} /{}", self.folder, self.part), self.suite.to_owned())
    }

    pub fn packages_folder(self) -> String {
        join(self.folder, self.part)
    }

    pub fn suite_fields(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let fields = self.suite.split(Self::SEPARATOR).filter_map(|field| field.split_once(": "));
        fields.filter(|(key, _)| RELEASE_FIELDS.contains(key))
    }

    pub fn suite_field(self, key: &str) -> Option<&'a str> {
        self.suite_fields().find(|(own, _)| *own == key).map(|(_, value)| value)
    }

    /// As a source spells it.
    pub fn suite_name(self) -> String {
        match self.folder.strip_prefix("dists/").filter(|_| !self.part.is_empty()) {
            Some(suite) => suite.to_owned(),
            None => format!("{}/", if self.folder.is_empty() { "." } else { self.folder }),
        }
    }

    /// Whether apt takes a package from here unasked.
    pub fn is_automatic(self) -> bool {
        self.suite_field("NotAutomatic") != Some("yes")
    }

    /// A package for all architectures is listed for each that was locked.
    pub fn is_for(self, artifact: &Artifact, arch: &str) -> bool {
        match self.part.rsplit_once("binary-") {
            Some((_, own)) => own == arch,
            None => ["all", arch].contains(&field(artifact, "Architecture")),
        }
    }
}

/// Its upstream's key, and its path there.
pub fn location(artifact_name: &str) -> (&str, &str) {
    artifact_name.split_once('/').unwrap_or_default()
}

/// Empty if it has none.
pub fn field<'a>(artifact: &'a Artifact, key: &str) -> &'a str {
    artifact.meta.get(key).unwrap_or_default()
}

/// Adds the listings that `known` lacks.
pub fn add_listings(known: &mut Artifact, other: &Artifact) {
    let own = known.meta.iter().map(|(key, value)| (key.to_owned(), value.to_owned()));
    known.meta = Listing::all(other).map(Listing::entry).chain(own).collect();
}

/// Nothing in a lock may add a line to a page, or name a file outside its repository.
pub fn check(artifact: &Artifact) -> Result<(), String> {
    let is_normal = |path: &str| normal_path(path).as_deref() == Some(path);
    if !is_normal(&artifact.name) || !location(&artifact.name).1.ends_with(".deb") {
        return Err(format!("{:?} is not an upstream's key and the plain path of a .deb", artifact.name));
    }
    if let Some((key, _)) = artifact.meta.iter().find(|(_, value)| value.contains(char::is_control)) {
        return Err(format!("the field {key:?} of {} has a control character", artifact.name));
    }
    let mut listings = Listing::all(artifact).peekable();
    if listings.peek().is_none() || !listings.all(|listing| is_normal(listing.folder) && is_normal(listing.part)) {
        return Err(format!("{} is in no index with a plain path", artifact.name));
    }
    Ok(())
}
