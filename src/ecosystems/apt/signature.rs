//! OpenPGP signatures of a `Release`. One good signature by a configured key is enough, as it is for apt.

use std::path::PathBuf;

use jiff::Timestamp;
use pgp::composed::{CleartextSignedMessage, Deserializable, DetachedSignature, SignedPublicKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{Signature, SignatureType};
use pgp::types::{KeyDetails, VerifyingKey};

use crate::error::{AtPath, Error, Result};
use crate::text::{clip, printable};

/// Each costs a hash of the whole text.
const SIGNATURE_LIMIT: usize = 32;
const ARMOUR: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";

pub struct Keyring(Vec<SignedPublicKey>);

impl Keyring {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut keys = Vec::new();
        for path in paths {
            let bytes = std::fs::read(path).at("read", path)?;
            // The library reads one armoured block, and a file may have several.
            let mut starts = Vec::from_iter(memchr::memmem::find_iter(&bytes, ARMOUR));
            starts.extend(starts.is_empty().then_some(0));
            for start in starts.into_iter().filter(|_| !bytes.is_empty()) {
                let read = SignedPublicKey::from_reader_many(&bytes[start..]);
                let read = read.and_then(|(keys, _)| keys.collect::<Result<Vec<_>, _>>()).map_err(|why| {
                    let (path, why) = (path.display(), shown(&why));
                    Error::usage(format!("{path} is not a keyring ({why}). Write one with `gpg --export`"))
                })?;
                keys.extend(read);
            }
        }
        Ok(Self(keys))
    }

    /// Gives the text that an `InRelease`'s signature covers, and nothing else of the file.
    pub fn open(&self, message: &[u8], at: Timestamp) -> Result<String, String> {
        let (text, signatures) = split(message)?;
        self.check(&signatures, text.as_bytes(), at).map(|()| text.replace("\r\n", "\n"))
    }

    pub fn check_detached(&self, signatures: &[u8], text: &[u8], at: Timestamp) -> Result<(), String> {
        let read = DetachedSignature::from_reader_many(signatures);
        let read = read.and_then(|(all, _)| all.map(|one| Ok(one?.signature)).collect::<Result<Vec<_>, _>>());
        self.check(&read.map_err(|why| format!("its signature cannot be read ({})", shown(&why)))?, text, at)
    }

    fn check(&self, signatures: &[Signature], text: &[u8], at: Timestamp) -> Result<(), String> {
        let mut fault = "its signature is wrong, or is by no key in `keyrings`";
        for signature in signatures.iter().take(SIGNATURE_LIMIT) {
            for key in &self.0 {
                let is_by = |signer: &dyn Signer| signer.has_signed(signature, text);
                let subkey = key.public_subkeys.iter().find(|subkey| is_by(&subkey.key));
                if subkey.is_none() && !is_by(&key.primary_key) {
                    continue;
                }
                let details = &key.details;
                let own = details.users.iter().flat_map(|user| &user.signatures).chain(&details.direct_signatures);
                let own = own.filter(|it| it.issuer_key_id().iter().all(|id| **id == key.primary_key.legacy_key_id()));
                let has_ended = has_ended(&key.primary_key, own.chain(&details.revocation_signatures), at)
                    || subkey.is_some_and(|subkey| has_ended(&subkey.key, subkey.signatures.iter(), at));
                fault = match signature.hash_alg() {
                    Some(HashAlgorithm::Md5 | HashAlgorithm::Sha1 | HashAlgorithm::Ripemd160) => {
                        "it is signed with a broken hash"
                    }
                    _ if has_ended => "the key that signed it has expired or was revoked",
                    _ => return Ok(()),
                };
            }
        }
        Err(fault.into())
    }
}

/// The text of a signed message, unchecked, with its signatures.
pub fn split(message: &[u8]) -> Result<(String, Vec<Signature>), String> {
    let (message, _) = CleartextSignedMessage::from_armor(message)
        .map_err(|why| format!("it is not a signed message ({})", shown(&why)))?;
    Ok((message.signed_text(), message.signatures().to_vec()))
}

trait Signer {
    fn has_signed(&self, signature: &Signature, text: &[u8]) -> bool;
}

impl<K: VerifyingKey> Signer for K {
    fn has_signed(&self, signature: &Signature, text: &[u8]) -> bool {
        signature.verify(self, text).is_ok()
    }
}

/// A keyring is the operator's, so what it says of its own keys is not verified. The latest word on expiry counts.
fn has_ended<'a>(key: &impl KeyDetails, own: impl Iterator<Item = &'a Signature> + Clone, at: Timestamp) -> bool {
    let is_revocation =
        |it: &Signature| matches!(it.typ(), Some(SignatureType::KeyRevocation | SignatureType::SubkeyRevocation));
    let lifetimes = own.clone().map(|it| (it.created().map(|time| time.as_secs()), it.key_expiration_time()));
    let lifetime =
        lifetimes.max_by_key(|(made, lifetime)| (*made, lifetime.is_some())).and_then(|(_, it)| it?.as_secs());
    own.clone().any(is_revocation)
        || lifetime.is_some_and(|seconds| i64::from(key.created_at().as_secs()) + i64::from(seconds) < at.as_second())
}

fn shown(error: &pgp::errors::Error) -> String {
    printable(clip(&error.to_string(), 200)).into_owned()
}
