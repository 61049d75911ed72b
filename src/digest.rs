//! SHA-256 digests, by which everything that the door serves is named.

pub mod stated;

use std::{fmt, io, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest as _, Sha256};

/// Bare lowercase hex in text; `sha256:HEX` is read too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

/// The digest and size of a file's bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Blob {
    pub sha256: Digest,
    pub size: u64,
}

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Sha256::new_with_prefix(bytes).into()
    }

    /// The form that image references use.
    pub fn prefixed(&self) -> String {
        format!("sha256:{self}")
    }

    fn with_hex<T>(&self, use_hex: impl FnOnce(&str) -> T) -> T {
        let mut hex = [0; 64];
        hex::encode_to_slice(self.0, &mut hex).expect("32 bytes are 64 digits");
        use_hex(str::from_utf8(&hex).expect("hex is ASCII"))
    }
}

impl Blob {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self { size: bytes.as_ref().len() as u64, sha256: Digest::of(bytes) }
    }

    /// Hashes all that `reader` gives, without holding it.
    pub fn read(reader: impl io::Read) -> io::Result<Self> {
        let mut hasher = Sha256::new();
        let size = io::copy(&mut io::BufReader::with_capacity(256 << 10, reader), &mut hasher)?;
        Ok(Self { sha256: hasher.into(), size })
    }
}

impl From<Sha256> for Digest {
    fn from(hasher: Sha256) -> Self {
        Self(hasher.finalize().into())
    }
}

impl FromStr for Digest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut bytes = [0; 32];
        match hex::decode_to_slice(text.strip_prefix("sha256:").unwrap_or(text), &mut bytes) {
            Ok(()) => Ok(Self(bytes)),
            Err(_) => Err(format!("{:?} is not a SHA-256 digest. Give all 64 hex digits", crate::text::clip(text, 80))),
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_hex(|hex| f.pad(hex))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            self.with_hex(|hex| serializer.serialize_str(hex))
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Hex;
        impl de::Visitor<'_> for Hex {
            type Value = Digest;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a SHA-256 digest in quotes")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Digest, E> {
                text.parse().map_err(E::custom)
            }
        }
        if deserializer.is_human_readable() {
            deserializer.deserialize_str(Hex)
        } else {
            Deserialize::deserialize(deserializer).map(Self)
        }
    }
}
