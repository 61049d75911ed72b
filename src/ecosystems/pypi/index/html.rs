//! A project page in HTML.

use std::collections::BTreeMap;

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};
use percent_encoding::percent_decode_str;

use super::{ENTRY_COUNT_LIMIT, ENTRY_LIMIT, Link, Listing, TOO_LARGE, TOO_MANY, checksums_of, sha256_of};
use crate::ecosystems::pypi::is_file_name;

const TAGS: [&str; 3] = ["a", "base", "meta"];
/// Only these are kept, since one tag can have millions.
const ATTRIBUTES: [&str; 9] = [
    "href",
    "name",
    "content",
    "data-core-metadata",
    "data-dist-info-metadata",
    "data-requires-python",
    "data-size",
    "data-upload-time",
    "data-yanked",
];
/// The most pieces of an anchor's text that are tried as the file's name.
const NAME_LIMIT: usize = 4;

type Attributes = BTreeMap<&'static str, String>;

#[derive(Default)]
struct Reader {
    listing: Listing,
    /// The start tag that is being read, if it is one of [`TAGS`].
    tag: Option<&'static str>,
    attributes: Attributes,
    /// The attribute whose value is to come, if it is kept.
    attribute: Option<&'static str>,
    in_anchor: bool,
}

pub(super) fn read(body: &[u8]) -> Result<Listing, String> {
    let mut reader = Reader::default();
    let faults = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| reader.take(event).err());
    let fault = Tokenizer::new_with_emitter(body, faults).next();
    fault.map_or(Ok(reader.listing), |Ok(fault)| Err(fault.into()))
}

impl Reader {
    fn take(&mut self, event: CallbackEvent<'_>) -> Result<(), &'static str> {
        let among = |known: &[&'static str], name: &[u8]| known.iter().copied().find(|known| known.as_bytes() == name);
        match event {
            CallbackEvent::OpenStartTag { name } => self.tag = among(&TAGS, name),
            CallbackEvent::AttributeName { name } => {
                // Of two attributes with one name, the first counts.
                self.attribute =
                    among(&ATTRIBUTES, name).filter(|name| self.tag.is_some() && !self.attributes.contains_key(name));
                self.attributes.extend(self.attribute.map(|name| (name, String::new())));
            }
            CallbackEvent::AttributeValue { value } => match self.attribute.take() {
                Some(_) if value.len() > ENTRY_LIMIT => return Err(TOO_LARGE),
                Some(name) => drop(self.attributes.insert(name, String::from_utf8_lossy(value).into_owned())),
                None => {}
            },
            CallbackEvent::CloseStartTag { .. } => self.close_tag()?,
            CallbackEvent::String { value } if self.in_anchor => {
                let name = str::from_utf8(value).map(str::trim).ok().filter(|text| is_file_name(text));
                if let Some(Some(link)) = self.listing.links.last_mut() {
                    link.names.extend(name.filter(|_| link.names.len() <= NAME_LIMIT).map(str::to_owned));
                }
            }
            CallbackEvent::EndTag { name: b"a" } => self.in_anchor = false,
            _ => {}
        }
        Ok(())
    }

    fn close_tag(&mut self) -> Result<(), &'static str> {
        let (listing, mut attributes) = (&mut self.listing, std::mem::take(&mut self.attributes));
        match self.tag.take() {
            Some("a") if listing.links.len() == ENTRY_COUNT_LIMIT => return Err(TOO_MANY),
            Some("a") => {
                listing.links.push(link(attributes));
                self.in_anchor = true;
            }
            Some("base") => listing.base = listing.base.take().or(attributes.remove("href")),
            Some("meta") => match attributes.remove("name").map(|name| name.to_ascii_lowercase()).as_deref() {
                Some("pypi:repository-version") => listing.api_version = attributes.remove("content"),
                Some("pypi:project-status") => listing.status = attributes.remove("content"),
                Some("pypi:project-status-reason") => listing.status_reason = attributes.remove("content"),
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }
}

fn link(mut attributes: Attributes) -> Option<Link> {
    let href = attributes.remove("href")?;
    // pip names a file by its URL. The anchor's text serves where that is opaque.
    let last_segment = href.split(['?', '#']).next()?.rsplit('/').next()?;
    let metadata = attributes.remove("data-core-metadata").or_else(|| attributes.remove("data-dist-info-metadata"));
    Some(Link {
        names: vec![percent_decode_str(last_segment).decode_utf8_lossy().into_owned()],
        href,
        sha256: None,
        size: attributes.remove("data-size").and_then(|size| size.parse().ok()),
        uploaded: attributes.remove("data-upload-time"),
        requires_python: attributes.remove("data-requires-python"),
        yanked: attributes.remove("data-yanked"),
        has_metadata: metadata.as_ref().is_some_and(|value| value != "false"),
        metadata_sha256: metadata.as_deref().and_then(sha256_of).map(str::to_owned),
        checksums: Vec::new(),
        metadata_checksums: checksums_of(metadata.as_deref().unwrap_or_default()),
    })
}
