//! Sealing a pass into a token, and opening one. The key is all that either needs.

use std::path::Path;
use std::sync::Arc;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use secrecy::{ExposeSecret, SecretBox};

use crate::config::Config;
use crate::error::{Error, Result};
use crate::files;
use crate::policy::pass::{Pass, TOKEN_LIMIT, TOKEN_PREFIX};

const KEY_PREFIX: &str = "door-pass-key-1 ";
/// Passes are padded to a multiple of this, so that a token's length says little of its denials.
const PADDING: usize = 256;

#[derive(Clone)]
pub struct PassKey(Arc<SecretBox<[u8; 32]>>);

impl PassKey {
    /// A fleet's key is never made in passing: a machine with one of its own would be heard by no other.
    pub fn of(config: &Config) -> Result<Self> {
        let path = config.state.pass_key();
        if config.fleet.is_some() && !path.exists() {
            return Err(Error::usage(format!(
                "there is no {}, and a fleet shares one. Copy it here, or name it with DOOR_PASS_KEY_FILE. \
                 `door keys --out DIR` makes the first",
                path.display()
            )));
        }
        Self::load(&path)
    }

    /// Reads the key, making it if there is none.
    pub fn load(path: &Path) -> Result<Self> {
        crate::config::gitignore::add_new_key(path);
        let text = files::read_or_create_secret(path, new_key_text)?;
        let mut key = Box::new([0; 32]);
        match text.trim().strip_prefix(KEY_PREFIX).map(|hex| hex::decode_to_slice(hex, &mut key[..])) {
            Some(Ok(())) => Ok(Self(Arc::new(SecretBox::new(key)))),
            _ => Err(Error::usage(format!(
                "{} is not a pass key. Copy it again from the door's state or the fleet's keys. Outside a fleet, `door sandbox rotate` replaces it",
                path.display()
            ))),
        }
    }

    pub(super) fn replace(path: &Path) -> Result<()> {
        crate::config::gitignore::add_new_key(path);
        files::replace_secret(path, new_key_text()?.as_bytes())
    }

    pub fn seal(&self, pass: &Pass) -> Result<String> {
        let mut sealed = postcard::to_stdvec(pass).expect("a pass has no unsized sequence");
        sealed.resize(sealed.len().next_multiple_of(PADDING), 0);
        let token = format!("{TOKEN_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(self.seal_bytes(TOKEN_PREFIX, sealed)?));
        if token.len() > TOKEN_LIMIT {
            return Err(Error::usage(format!(
                "this pass needs a token of {} bytes, and the limit is {TOKEN_LIMIT}. Move denials to an allowlist, or use fewer labels",
                token.len()
            )));
        }
        Ok(token)
    }

    pub(super) fn open(&self, token: &str) -> Option<Pass> {
        let sealed = BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix(TOKEN_PREFIX)?).ok()?;
        Some(postcard::take_from_bytes(&self.open_bytes(TOKEN_PREFIX, sealed)?).ok()?.0)
    }

    /// What is sealed for one `purpose` opens for no other.
    pub(super) fn seal_bytes(&self, purpose: &str, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let nonce: [u8; NONCE_LEN] = random()?;
        self.cipher()
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(purpose), &mut bytes)
            .map_err(|_| Error::failed("cannot seal with the pass key"))?;
        Ok([&nonce[..], &bytes].concat())
    }

    pub(super) fn open_bytes(&self, purpose: &str, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let opened = self.cipher().open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(purpose), sealed);
        Some(opened.ok()?.to_vec())
    }

    /// Tells keys apart, and nothing of them.
    pub(super) fn id(&self) -> String {
        format!("{:.16}", crate::digest::Digest::of([KEY_PREFIX.as_bytes(), self.0.expose_secret()].concat()))
    }

    pub(super) fn same_as(&self, other: &Self) -> bool {
        self.0.expose_secret() == other.0.expose_secret()
    }

    /// GCM-SIV, because many machines draw nonces for one key and none can see the others'.
    fn cipher(&self) -> LessSafeKey {
        LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, self.0.expose_secret()).expect("the key has 32 bytes"))
    }
}

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| Error::failed(format!("the system gave no random bytes: {error}")))?;
    Ok(bytes)
}

fn new_key_text() -> Result<String> {
    Ok(format!("{KEY_PREFIX}{}\n", hex::encode(random::<32>()?)))
}
