//! Reads and checks anyone's checkpoint: <https://c2sp.org/tlog-checkpoint>.

use signed_note::{NoteError, VerifierList};
use tlog_tiles::Hash;

use super::VerifierKey;

/// A checkpoint as it was read. It says nothing until [`Note::check`] has passed.
#[derive(Debug, Clone, PartialEq)]
pub struct Note {
    pub text: String,
    pub origin: String,
    pub size: u64,
    pub root: Hash,
}

impl Note {
    pub fn parse(text: &str) -> Option<Self> {
        let note = signed_note::Note::from_bytes(text.as_bytes()).ok()?;
        let body = tlog_tiles::Checkpoint::from_reader(&mut note.text(), false).ok()?;
        Some(Self { text: text.to_owned(), origin: body.origin().to_owned(), size: body.size(), root: *body.hash() })
    }

    /// Reads one that a person kept, whose editor or mail may have changed the spaces and line ends.
    pub fn parse_kept(text: &str) -> Option<Self> {
        Self::parse(&text.trim().lines().flat_map(|line| [line.trim(), "\n"]).collect::<String>())
    }

    /// Whether `key` signed this as a checkpoint of its own log. The error completes "the checkpoint ...".
    pub fn check(&self, key: &VerifierKey) -> Result<(), String> {
        if self.origin != key.origin() {
            return Err(format!("is of the log {}, but the key is for {}", self.origin, key.origin()));
        }
        let known = VerifierList::new(vec![Box::new(key.verifier.clone())]);
        match signed_note::Note::from_bytes(self.text.as_bytes()).and_then(|note| note.verify(&known)) {
            Ok(_) => Ok(()),
            Err(NoteError::UnverifiedNote) => Err("has no signature by this key".into()),
            Err(_) => Err("has a bad signature, so it was altered".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{signer::tests::test_signer, tree::tests::tree_of};
    use super::*;

    #[test]
    fn a_long_signature_by_a_witness_is_passed_over() {
        let signer = test_signer();
        let text = signer.sign(&tree_of(5)).unwrap() + "— witness.example " + &"AAAA".repeat(2000) + "\n";
        let note = Note::parse(&text).unwrap();
        assert_eq!((note.size, note.root, note.check(&signer.key)), (5, tree_of(5).root(), Ok(())));
    }

    #[test]
    fn no_changed_byte_passes() {
        let signer = test_signer();
        let text = signer.sign(&tree_of(5)).unwrap();
        for at in 0..text.len() {
            let mut bytes = text.clone().into_bytes();
            bytes[at] ^= 1;
            let note = str::from_utf8(&bytes).ok().and_then(Note::parse);
            assert!(note.is_none_or(|note| note.check(&signer.key).is_err()), "byte {at}");
        }
    }
}
