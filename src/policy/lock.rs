//! `NAME.lock`: what `door lock` writes. It is sorted, and holds no URL but those of plain files.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, Item, Value};

use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::model::{Ecosystem, Package, Pin, Row, v1};
use crate::source_file::SourceFile;

const FORMAT_VERSION: u32 = 1;
const HEADING: &str = "# Written by `door lock`. Commit it, and do not edit it.\n";
const ADVICE: &str = "Restore the lock from version control, or delete it and run `door lock`";

/// The keys whose entries are written as tables of their own.
const TABLES: [&str; 7] = ["pypi", "cargo", "oci", "file", "files", "pin", "artifacts"];
/// The arrays of pins, in the order in which they are written.
const ARRAYS: [&str; 5] = ["pypi", "cargo", "oci", "file", "pin"];
/// A TOML document takes many times its text in memory, so a lock is read and written in pieces of about these sizes.
const PIECE_BYTES: usize = 64 << 10;
const PIECE_PINS: usize = 64;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Lock {
    /// Digests of what locking read, by which it knows that nothing has changed.
    pub inputs: BTreeMap<String, Digest>,
    pub pins: Vec<Pin>,
}

/// All that comes before the pins.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Head {
    version: u32,
    #[serde(default)]
    inputs: BTreeMap<String, Digest>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    version: u32,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    inputs: BTreeMap<String, Digest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pypi: Vec<v1::Release>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    cargo: Vec<v1::Crate>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    oci: Vec<v1::Image>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    file: Vec<v1::PlainFile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pin: Vec<Pin>,
}

impl Lock {
    pub fn parse(file: &SourceFile) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let piece = |text: String| SourceFile { path: file.path.clone(), text };
        let lock = Document::read_in_pieces(file).or_else(|faulty| match file.is_too_large() {
            // Only the whole text tells for certain what a fault is.
            false => file.parse(),
            true if faulty.start == 0 => piece(file.text[faulty].to_owned()).parse::<Head>().and_then(|_| file.parse()),
            true => {
                let blank_lines = "\n".repeat(file.line(faulty.start) - 1);
                let alone = piece(format!("version = 0{blank_lines}{}", &file.text[faulty]));
                alone.parse::<Document>().and_then(|_| file.parse())
            }
        });
        // A later format may have keys that this one lacks, so its version is the better message.
        let version = lock.as_ref().map(|lock| lock.version).or_else(|_| {
            piece(file.text[..next_pin(&file.text, 0)].to_owned()).parse().map(|found: Versioned| found.version)
        });
        if let Some(version) = version.ok().filter(|version| *version != FORMAT_VERSION) {
            return Err(file.error_at_key(
                &["version"],
                format!("this door reads locks of version {FORMAT_VERSION}, not {version}. Upgrade door"),
            ));
        }
        let Document { inputs, pypi, cargo, oci, file: plain, pin: later, .. } =
            lock.map_err(|error| Error::usage(format!("{error}. {ADVICE}")))?;
        let wrong = |near: &str, why| file.error_at(file.text.find(near).unwrap_or(0), format!("{why}. {ADVICE}"));
        let pins =
            v1::Arrays { pypi, cargo, oci, file: plain, later }.into_pins().map_err(|why| wrong("[[pin]]", why))?;
        pins.iter().try_for_each(check).map_err(|(near, why)| wrong(&near, why))?;
        Ok(Self { inputs, pins })
    }

    pub fn of(&self, ecosystem: Ecosystem) -> impl DoubleEndedIterator<Item = &Pin> {
        self.pins.iter().filter(move |pin| pin.ecosystem() == ecosystem)
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.pins.iter().flat_map(Pin::rows)
    }

    /// Puts everything in the order in which it is written.
    pub fn sort(&mut self) {
        fn tidy<T: Ord>(items: &mut Vec<T>) {
            items.sort();
            items.dedup();
        }
        let name = |Pin { package, .. }: &Pin| match package.ecosystem.names_are_urls() {
            true => package.clone(),
            false => package.folded_name(),
        };
        self.pins.sort_by_cached_key(name);
        for versions in self.pins.chunk_by_mut(|a, b| name(a) == name(b)) {
            versions.sort_by(Pin::compare_versions);
        }
        for pin in &mut self.pins {
            tidy(&mut pin.via);
            pin.artifacts.sort_by(|a, b| a.name.cmp(&b.name));
            pin.artifacts.iter_mut().for_each(|artifact| tidy(&mut artifact.parts));
        }
    }

    /// The file's text: a table for each pin and each of several files, and a line for each entry of a list.
    pub fn to_text(&self) -> String {
        let mut sorted = self.clone();
        sorted.sort();
        let Self { inputs, mut pins } = sorted;
        let own_array = |pin: &Pin| ARRAYS.iter().position(|array| *array == pin.ecosystem().as_str());
        pins.sort_by_cached_key(|pin| own_array(pin).unwrap_or(ARRAYS.len()));
        let head = Document { version: FORMAT_VERSION, inputs, ..Document::default() };
        let mut text = format!("{HEADING}{}", head.to_text());
        for piece in pins.chunks(PIECE_PINS).map(|pins| Document::of(pins).to_text()) {
            text.push_str(piece.split_once('\n').map_or("", |(_version, tables)| tables));
        }
        text
    }
}

impl Document {
    fn of(pins: &[Pin]) -> Self {
        let v1::Arrays { pypi, cargo, oci, file, later } = v1::Arrays::of(pins);
        Self { version: FORMAT_VERSION, inputs: BTreeMap::new(), pypi, cargo, oci, file, pin: later }
    }

    /// What the whole text would give, or the piece that failed. A cut inside a string leaves one that is not TOML.
    fn read_in_pieces(SourceFile { path, text }: &SourceFile) -> Result<Self, Range<usize>> {
        let (mut start, file) = (next_pin(text, 0), |text: String| SourceFile { path: path.clone(), text });
        let Head { version, inputs } = file(text[..start].to_owned()).parse().map_err(|_| 0..start)?;
        let mut whole = Self { version, inputs, ..Self::default() };
        while start < text.len() {
            let end = next_pin(text, start + PIECE_BYTES);
            // With both keys taken, no piece can have a second head.
            let piece = file(format!("version = 0\ninputs = {{}}\n{}", &text[start..end]));
            let piece: Self = piece.parse_own().map_err(|_| start..end)?;
            whole.pypi.extend(piece.pypi);
            whole.cargo.extend(piece.cargo);
            whole.oci.extend(piece.oci);
            whole.file.extend(piece.file);
            whole.pin.extend(piece.pin);
            start = end;
        }
        Ok(whole)
    }

    fn to_text(&self) -> String {
        fn lay_out(table: &mut toml_edit::Table) {
            for (key, item) in table.iter_mut() {
                if TABLES.contains(&key.get()) {
                    *item = std::mem::take(item)
                        .into_array_of_tables()
                        .map_or_else(|unchanged| unchanged, Item::ArrayOfTables);
                } else if ["inputs", "meta"].contains(&key.get()) {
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
        let mut document: DocumentMut = toml_edit::ser::to_document(self).expect("sizes fit TOML's integers");
        lay_out(&mut document);
        document.to_string()
    }
}

/// The start of the first line after the offset `from` that opens a pin's table, or else the end of the text.
fn next_pin(text: &str, from: usize) -> usize {
    let opens_a_pin = |line: &usize| {
        let key = &text[line + "[[".len()..];
        ARRAYS.iter().any(|array| key.strip_prefix(array).is_some_and(|rest| rest.starts_with("]]")))
    };
    let rest = text.as_bytes().get(from..).unwrap_or_default();
    memchr::memmem::find_iter(rest, b"\n[[").map(|at| from + at + 1).find(opens_a_pin).unwrap_or(text.len())
}

/// What the types cannot say. A failure gives some text near the fault, and the fault.
fn check(pin: &Pin) -> Result<(), (String, String)> {
    let (package, info) = (&pin.package, pin.ecosystem().info());
    let near = || match pin.artifacts.first().filter(|_| !info.has_several_files) {
        Some(only) => only.blob.sha256.to_string(),
        None => format!("\"{}\"", package.name),
    };
    // The text of a URL is redacted, and so cannot be parsed back.
    if !info.names_are_urls {
        let parsed: Package = package.to_string().parse().map_err(|why| (near(), why))?;
        if parsed.name != package.name {
            return Err((near(), format!("{:?} should be spelt {:?}", package.name, parsed.name)));
        }
    }
    if !info.has_several_files && pin.artifacts.len() != 1 {
        return Err((near(), format!("{package} must have one artifact")));
    }
    pin.ecosystem().protocol().check(pin)
}
