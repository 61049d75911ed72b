//! `NAME.lock`: what `door lock` writes. It is sorted, and holds no URL but those of plain files.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, Item, Value};

use crate::config::source_file::SourceFile;
use crate::digest::Digest;
use crate::ecosystem::{FindingKind, Package, cargo, file, oci, pypi};
use crate::error::{Error, Result};

const FORMAT_VERSION: u32 = 1;
const HEADING: &str = "# Written by `door lock`. Commit it, and do not edit it.\n";
const ADVICE: &str = "Restore the lock from version control, or delete it and run `door lock`";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    version: u32,
    /// Digests of what locking read, by which it knows that nothing has changed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub inputs: BTreeMap<String, Digest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pypi: Vec<pypi::Release>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cargo: Vec<cargo::Crate>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub oci: Vec<oci::Image>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub file: Vec<file::PlainFile>,
}

impl Default for Lock {
    fn default() -> Self {
        Self {
            version: FORMAT_VERSION,
            inputs: BTreeMap::new(),
            pypi: Vec::new(),
            cargo: Vec::new(),
            oci: Vec::new(),
            file: Vec::new(),
        }
    }
}

impl Lock {
    pub fn parse(file: &SourceFile) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let lock = file.parse_any_size::<Self>();
        // A later format may have keys that this one lacks, so its version is the better message.
        let version = lock
            .as_ref()
            .map(|lock| lock.version)
            .or_else(|_| file.parse_any_size().map(|found: Versioned| found.version));
        if let Some(version) = version.ok().filter(|version| *version != FORMAT_VERSION) {
            return Err(file.error_at_key(
                &["version"],
                format!("this door reads locks of version {FORMAT_VERSION}, not {version}. Upgrade door"),
            ));
        }
        let lock = lock.map_err(|error| Error::usage(format!("{error}. {ADVICE}")))?;
        lock.check()
            .map_err(|(near, why)| file.error_at(file.text.find(&near).unwrap_or(0), format!("{why}. {ADVICE}")))?;
        Ok(lock)
    }

    /// Puts everything in the order in which it is written.
    pub fn sort(&mut self) {
        fn tidy<T: Ord>(items: &mut Vec<T>) {
            items.sort();
            items.dedup();
        }
        self.pypi.sort_by_cached_key(|pin| (pin.name.clone(), pypi::parse_version(&pin.version).ok()));
        self.cargo.sort_by_cached_key(|pin| (cargo::fold(&pin.name), cargo::parse_version(&pin.version).ok()));
        self.oci.sort_by_cached_key(|pin| (pin.name.clone(), pin.tag.clone(), pin.sha256));
        self.file.sort_by(|a, b| a.url.cmp(&b.url));
        for release in &mut self.pypi {
            tidy(&mut release.via);
            release.files.sort_by(|a, b| a.name.cmp(&b.name));
        }
        self.cargo.iter_mut().for_each(|pin| tidy(&mut pin.via));
        for image in &mut self.oci {
            tidy(&mut image.via);
            tidy(&mut image.manifests);
            tidy(&mut image.blobs);
        }
    }

    /// The file's text: a table for each pin and each Python file, and a line for each entry of a list.
    pub fn to_text(&self) -> String {
        fn lay_out(table: &mut toml_edit::Table) {
            for (key, item) in table.iter_mut() {
                if ["pypi", "cargo", "oci", "file", "files"].contains(&key.get()) {
                    *item = std::mem::take(item)
                        .into_array_of_tables()
                        .map_or_else(|unchanged| unchanged, Item::ArrayOfTables);
                } else if key.get() == "inputs" {
                    *item = std::mem::take(item).into_table().map_or_else(|unchanged| unchanged, Item::Table);
                }
                match item {
                    Item::ArrayOfTables(tables) => tables.iter_mut().for_each(lay_out),
                    Item::Value(Value::Array(list)) if list.len() > 1 => {
                        list.iter_mut().for_each(|entry| entry.decor_mut().set_prefix("\n    "));
                        list.set_trailing_comma(true);
                        list.set_trailing("\n");
                    }
                    _ => {}
                }
            }
        }
        let mut sorted = self.clone();
        sorted.sort();
        let mut document: DocumentMut = toml_edit::ser::to_document(&sorted).expect("sizes fit TOML's integers");
        lay_out(&mut document);
        format!("{HEADING}{document}")
    }

    /// What the types cannot say. A failure gives some text near the fault, and the fault.
    fn check(&self) -> Result<(), (String, String)> {
        let normal = |package: Package, near: &str| match package.to_string().parse::<Package>() {
            Ok(parsed) if parsed.name == package.name => Ok(()),
            Ok(parsed) => Err((near.to_owned(), format!("{:?} should be spelt {:?}", package.name, parsed.name))),
            Err(why) => Err((near.to_owned(), why)),
        };
        for release in &self.pypi {
            normal(release.package(), &format!("\"{}\"", release.name))?;
            for file in &release.files {
                let wrong = |why: &str| Err((file.name.clone(), format!("{:?} {why}", file.name)));
                if !pypi::is_file_name(&file.name) || !pypi::fold(&file.name).starts_with(&format!("{}-", release.name))
                {
                    return wrong(&format!("is not a file of {}", release.name));
                }
                if !file.is_wheel() && !file.findings.iter().any(|finding| finding.kind == FindingKind::Sdist) {
                    return wrong("is an sdist, but its findings do not say so");
                }
            }
        }
        for pin in &self.cargo {
            let near = pin.sha256.to_string();
            normal(pin.package(), &near)?;
            if pin.index.contains('\n') || !pin.index.to_ascii_lowercase().contains(&near) {
                return Err((near, format!("the index line of {} does not go with its sha256", pin.package())));
            }
        }
        for image in &self.oci {
            let near = image.sha256.to_string();
            normal(image.package(), &near)?;
            if !image.manifests.iter().any(|manifest| manifest.sha256 == image.sha256) {
                return Err((near, format!("{} lacks its own manifest", image.package())));
            }
            if image.manifests.iter().any(|manifest| http::HeaderValue::from_str(&manifest.media_type).is_err()) {
                return Err((near, format!("{} has a media type that is no header value", image.package())));
            }
        }
        let is_normal = |pin: &&file::PlainFile| file::parse_url(&pin.url).is_ok_and(|url| url == pin.url);
        match self.file.iter().find(|pin| !is_normal(pin)) {
            Some(pin) => Err((pin.url.clone(), "this is not a URL as door writes one".into())),
            None => Ok(()),
        }
    }
}
