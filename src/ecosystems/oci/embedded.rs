//! A descriptor may hold its blob in `data`. Clients then take that, whether or not the blob is pinned.

use std::io::{self, Read};

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::inspect::findings_if_config;
use super::manifest::SIZE_LIMIT;
use crate::archive::fold;
use crate::model::Finding;

/// It takes all that Go's does.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Those of the configurations that a manifest or an index embeds, however deep.
pub fn findings(manifest: impl Read) -> io::Result<Vec<Finding>> {
    let (mut start, mut findings) = (Vec::new(), Vec::new());
    manifest.take(SIZE_LIMIT).read_to_end(&mut start)?;
    // Each level is a quarter shorter than the last.
    let mut open = blobs(&start);
    while let Some(blob) = open.pop() {
        findings.extend(findings_if_config(&blob[..])?);
        open.extend(blobs(&blob));
    }
    Ok(findings)
}

/// It goes by the strings alone, since parsers differ on a key that is repeated.
fn blobs(mut json: &[u8]) -> Vec<Vec<u8>> {
    let (mut found, mut follows_key) = (Vec::new(), false);
    while let Some(start) = memchr::memchr(b'"', json) {
        let mut is_escaped = false;
        let ends = |byte: &u8| {
            let is_end = !is_escaped && *byte == b'"';
            is_escaped = !is_escaped && *byte == b'\\';
            is_end
        };
        let Some(length) = json[start + 1..].iter().position(ends) else { break };
        let (string, rest) = json[start..].split_at(length + 2);
        let text: String = serde_json::from_slice(string).unwrap_or_default();
        found.extend(follows_key.then(|| BASE64.decode(text.replace(['\r', '\n'], "")).ok()).flatten());
        (json, follows_key) = (rest, fold(&text) == "data");
    }
    found
}
