//! The secret key of a log, in the text form of <https://c2sp.org/signed-note>.

use std::path::Path;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::prelude::{BASE64_STANDARD, Engine};
use rand_core::{OsRng, RngCore};
use signed_note::StandardSigner;

use super::Folder;
use super::VerifierKey;
use super::record::FORMAT_VERSION;
use super::tree::Tree;
use crate::config::State;
use crate::error::{Error, Result};
use crate::files;

/// The first byte of an Ed25519 key.
const ED25519: u8 = 1;

pub struct Signer {
    signer: StandardSigner,
    pub key: VerifierKey,
}

impl Signer {
    /// The key of the state's log, which is made if there is no log yet.
    pub fn of(state: &State) -> Result<Self> {
        let (path, log) = (state.signing_key(), state.audit());
        if !path.exists() && Folder::at(&log).holds_log() {
            return Err(Error::failed(format!(
                "{} is missing, and a log never changes key. Restore it, or move {} away to start a new log",
                path.display(),
                log.display()
            )));
        }
        state.create()?;
        Self::read_or_create(&path)
    }

    pub(super) fn read_or_create(path: &Path) -> Result<Self> {
        let text = files::read_or_create_secret(path, || {
            let origin = format!("necessary-door/v{FORMAT_VERSION}/{:016x}", OsRng.next_u64());
            Ok(signed_note::generate_key(&mut OsRng, &origin).0 + "\n")
        })?;
        Self::parse(text.trim()).ok_or_else(|| {
            Error::failed(format!("{} is not a signing key, as PRIVATE+KEY+NAME+ID+KEY. Restore it", path.display()))
        })
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let signer = StandardSigner::new(text).ok()?;
        let [_, _, name, id, secret] = text.splitn(5, '+').collect::<Vec<_>>()[..] else { return None };
        let pair = Ed25519KeyPair::from_seed_unchecked(BASE64_STANDARD.decode(secret).ok()?.get(1..)?).ok()?;
        let public = BASE64_STANDARD.encode([&[ED25519], pair.public_key().as_ref()].concat());
        Some(Self { signer, key: format!("{name}+{id}+{public}").parse().ok()? })
    }

    /// The checkpoint of `tree`, whose records must be on disk by now.
    pub(super) fn sign(&self, tree: &Tree) -> Result<String> {
        let text = format!("{}\n{}\n{}\n", self.key.origin(), tree.size(), tree.root());
        let signed = signed_note::Note::new(text.as_bytes(), &[]).and_then(|mut note| {
            note.add_sigs(&[&self.signer])?;
            Ok(String::from_utf8_lossy(&note.to_bytes()).into_owned())
        });
        signed.map_err(|why| Error::failed(format!("cannot sign a checkpoint: {why}. Check the signing key's name")))
    }
}

#[cfg(test)]
pub mod tests {
    use super::super::tree::tests::tree_of;
    use super::*;
    use crate::digest::Digest;

    pub fn test_signer() -> Signer {
        Signer::parse("PRIVATE+KEY+door.example/audit+bd57b877+AQABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f").unwrap()
    }

    #[test]
    fn the_key_and_checkpoint_match_the_vectors() {
        let signer = test_signer();
        assert_eq!(signer.key.to_string(), "door.example/audit+bd57b877+AQOhB7/zzhC+HXDdGOdLwJln5NYwm6UNXx3chmQSVTG4");
        assert_eq!(
            Digest::of(signer.sign(&tree_of(5)).unwrap()).to_string(),
            "2bf70b32a2135f6aea9c0ab23b98da348bfa3494c4dfa9930c8f0beb4276af6f"
        );
    }

    #[test]
    fn a_key_with_the_wrong_id_is_refused() {
        assert!(test_signer().key.to_string().replace("bd57", "bd58").parse::<VerifierKey>().is_err());
    }
}
