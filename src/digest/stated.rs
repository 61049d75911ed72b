//! The hashes that an upstream or an allowlist states for a file. Only SHA-256 is ever pinned, but a file that fails
//! any of the others is not the one that was meant.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read, Seek};

use aws_lc_rs::digest as aws;
use md5::{Digest as _, Md5};
use serde::{Serialize, Serializer};

use super::Digest;
use crate::text::{clip, printable};

/// As Python's `hashlib` names them. MD5 is apart, since this library has none.
const ALGORITHMS: [(&str, &aws::Algorithm); 8] = [
    ("sha1", &aws::SHA1_FOR_LEGACY_USE_ONLY),
    ("sha224", &aws::SHA224),
    ("sha256", &aws::SHA256),
    ("sha384", &aws::SHA384),
    ("sha512", &aws::SHA512),
    ("sha3_256", &aws::SHA3_256),
    ("sha3_384", &aws::SHA3_384),
    ("sha3_512", &aws::SHA3_512),
];
/// SHA-1 of a header and the content, by which a git tree lists a file.
const GIT_ID: &str = "git id";
/// Longer than any digest, so that one which is cut to it still fails.
const HEX_LIMIT: usize = 130;

/// One hash. A value that is no digest at all is kept, and matches no file.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Checksum {
    algorithm: &'static str,
    hex: String,
}

/// What a URL's fragment says of a plain file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Stated {
    pub sha256: Option<Digest>,
    pub others: Vec<Checksum>,
    /// The parts that look like hashes, of a kind that the door cannot compute.
    pub unknown: Vec<String>,
}

impl Checksum {
    /// `None` for an algorithm that the door lacks.
    pub fn new(algorithm: &str, hex: &str) -> Option<Self> {
        let mut names = ALGORITHMS.iter().map(|(name, _)| *name).chain(["md5"]);
        let algorithm = names.find(|name| name.eq_ignore_ascii_case(algorithm))?;
        Some(Self { algorithm, hex: clip(hex, HEX_LIMIT).to_ascii_lowercase() })
    }

    pub fn git_id(hex: &str) -> Self {
        Self { algorithm: GIT_ID, hex: clip(hex, HEX_LIMIT).to_ascii_lowercase() }
    }

    /// That of a file. The algorithm is one that the door has.
    pub fn of(algorithm: &'static str, mut file: impl Read + Seek) -> io::Result<Self> {
        file.rewind().and_then(|()| compute(algorithm, file)).map(|hex| Self { algorithm, hex })
    }

    pub fn algorithm(&self) -> &'static str {
        self.algorithm
    }

    pub fn hex(&self) -> &str {
        &self.hex
    }

    /// Those of an index's hashes that its SHA-256 does not stand for. Indexes write an empty one for "none".
    pub fn beside_sha256<'a>(listed: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<Self> {
        let others = listed.filter(|(name, hex)| *name != "sha256" && !hex.is_empty());
        others.filter_map(|(name, hex)| Self::new(name, hex)).take(ALGORITHMS.len() + 1).collect()
    }

    /// Fails with words for the operator unless `file` has every one of `all`.
    pub fn check_all(all: &[Self], mut file: impl Read + Seek) -> Result<(), String> {
        for Self { algorithm, hex } in all {
            let actual = file.rewind().and_then(|()| compute(algorithm, &mut file));
            let actual = actual.map_err(|why| format!("cannot read the file again for its {algorithm}: {why}"))?;
            if actual != *hex {
                return Err(format!(
                    "hash mismatch: expected {algorithm} {}, got {algorithm} {actual}. Find out which is wrong, the \
                     hash or the file, before you pin it",
                    printable(hex)
                ));
            }
        }
        Ok(())
    }
}

impl Stated {
    pub fn in_url(url: &str) -> Result<Self, String> {
        let mut stated = Self::default();
        for (name, hex) in pairs(url.split_once('#').map_or("", |(_, fragment)| fragment)) {
            match Checksum::new(name, hex) {
                Some(Checksum { algorithm: "sha256", .. }) if stated.sha256.is_none() => {
                    stated.sha256 = Some(hex.parse()?)
                }
                Some(other) => stated.others.push(other),
                None if hex.len() >= 32 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                    stated.unknown.push(format!("{name}={hex}"));
                }
                None => {}
            }
        }
        Ok(stated)
    }
}

/// As a part of a fragment.
impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.algorithm, self.hex)
    }
}

/// As a fragment, with its `#`; empty if nothing is stated.
impl fmt::Display for Stated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let others = self.others.iter().map(Checksum::to_string);
        let parts =
            self.sha256.iter().map(|digest| format!("sha256={digest}")).chain(others).chain(self.unknown.clone());
        parts.enumerate().try_for_each(|(place, part)| write!(f, "{}{part}", if place == 0 { '#' } else { '&' }))
    }
}

/// A lock holds a digest of this, so a rule with no other hash must stay its bare SHA-256.
impl Serialize for Stated {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.others.is_empty() {
            true => self.sha256.serialize(serializer),
            false => (self.sha256, &self.others).serialize(serializer),
        }
    }
}

/// The `NAME=VALUE` parts of a fragment.
pub fn pairs(fragment: &str) -> impl Iterator<Item = (&str, &str)> {
    fragment.split(['&', '#']).filter_map(|part| part.split_once('='))
}

fn compute(algorithm: &str, mut file: impl Read + Seek) -> io::Result<String> {
    if algorithm != GIT_ID {
        return hash(algorithm, file);
    }
    let header = format!("blob {}\0", file.seek(io::SeekFrom::End(0))?);
    file.rewind().and_then(|()| hash("sha1", header.as_bytes().chain(file)))
}

fn hash(algorithm: &str, file: impl Read) -> io::Result<String> {
    match ALGORITHMS.iter().find(|(name, _)| *name == algorithm) {
        Some((_, algorithm)) => {
            let mut hasher = aws::Context::new(algorithm);
            each_piece(file, |piece| hasher.update(piece)).map(|()| hex::encode(hasher.finish()))
        }
        None => {
            let mut hasher = Md5::new();
            each_piece(file, |piece| hasher.update(piece)).map(|()| hex::encode(hasher.finalize()))
        }
    }
}

fn each_piece(file: impl Read, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(256 << 10, file);
    while let piece @ [_, ..] = reader.fill_buf()? {
        let length = piece.len();
        take(piece);
        reader.consume(length);
    }
    Ok(())
}
