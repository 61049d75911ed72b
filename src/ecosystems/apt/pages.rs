//! The `Release` and `Packages` of some pins. Logs hold their digests, so their bytes must never change.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::deb::{self, FIELDS, Listing};
use super::spelling::join;
use crate::digest::Digest;
use crate::model::Row;

/// apt ignores a `Release` that is older than its last and refuses one from the future, but takes an equal one.
const DATE: &str = "Sat, 01 Jan 2000 00:00:00 UTC";
/// For an architecture that is named here, apt takes a missing index as an empty one, and does not warn.
const ARCHITECTURES: &str = "amd64 arm64 armel armhf i386 loong64 mips64el ppc64el riscv64 s390x";

/// Only the plain `Packages` are listed, so apt asks for no translation, compressed form or file by its hash.
pub fn release(folder: &str, rows: &[Row<'_>]) -> String {
    let (mut parts, mut suite) = (BTreeMap::<_, Vec<_>>::new(), None);
    for row in rows {
        for listing in Listing::all(row.artifact).filter(|listing| listing.folder == folder) {
            parts.entry(listing.part).or_default().push(*row);
            suite = suite.max(Some(listing));
        }
    }
    // apt wants at least one hash.
    if parts.is_empty() {
        parts.insert("", Vec::new());
    }
    // It warns of a suite that does not have the name it was asked by.
    let unlisted = folder.strip_prefix("dists/").filter(|_| suite.is_none()).map(|name| ("Suite", name));
    let fields = suite.into_iter().flat_map(Listing::suite_fields).chain(unlisted);
    let mut text = String::from_iter(fields.map(|(key, value)| format!("{key}: {value}\n")));
    let _ = write!(text, "Date: {DATE}\nArchitectures: {ARCHITECTURES}\nSHA256:\n");
    for (part, rows) in parts {
        let page = packages(&rows);
        let _ = writeln!(text, " {} {} {}", Digest::of(&page), page.len(), join(part, "Packages"));
    }
    text
}

pub fn packages(rows: &[Row<'_>]) -> String {
    rows.iter().fold(String::new(), |mut text, Row { pin, artifact }| {
        let _ = write!(text, "Package: {}\nVersion: {}\n", pin.package.name, pin.package.version_text());
        text.extend(FIELDS.iter().filter_map(|key| Some(format!("{key}: {}\n", artifact.meta.get(key)?))));
        let (path, blob) = (deb::location(&artifact.name).1, artifact.blob);
        let _ = write!(text, "Filename: {path}\nSize: {}\nSHA256: {}\n\n", blob.size, blob.sha256);
        text
    })
}
