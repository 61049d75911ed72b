//! The checksum database, a signed log of every public module's hashes: <https://go.dev/ref/mod#checksum-database>.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use signed_note::{Note, StandardVerifier, Verifier, VerifierList};
use tlog_tiles::{Hash, HashReader, Tile};
use url::Url;

use super::spelling::escape;
use super::upstream::Proxy;
use crate::error::{Error, Result};
use crate::model::{DEFAULT_UPSTREAM, Package};
use crate::resolve::Memo;
use crate::upstream::{Fault, Recent, below, if_present};

/// The key that the go command is built with.
const PUBLIC: &str = "sum.golang.org+033de0ae+Ac4zctda0e5eza+HJyk9SxEdh+s3Ux18htTTAD8OuAn8";
const OFF: &str = "off";
const TILE_HEIGHT: u8 = 8;
const ANSWER_LIMIT: u64 = 64 << 10;
/// Far above any real log, and low enough for the arithmetic of its tiles.
const SIZE_LIMIT: u64 = 1 << 48;

pub struct Database<'a> {
    proxy: &'a Proxy<'a>,
    verifier: StandardVerifier,
    url: Url,
}

/// Where each upstream's database is reached.
#[derive(Default)]
struct Addresses(Memo<String, Url>);

struct Tiles(Recent<Option<Arc<Vec<u8>>>>);

/// One record, and the tree that its signature vouches for.
struct Answer {
    position: u64,
    lines: String,
    size: u64,
    root: Hash,
}

/// Notes which hashes a proof needs. One that it lacks is zeros, and so proves nothing.
#[derive(Default)]
struct Hashes {
    known: HashMap<u64, Hash>,
    asked: RefCell<Vec<u64>>,
}

impl<'a> Database<'a> {
    /// `setting` is the upstream's `checksum_db`. `None` if that turns it off.
    pub async fn of(proxy: &'a Proxy<'a>, setting: Option<&str>) -> Result<Option<Self>> {
        let wrong = |why: &str| Error::usage(format!("[{}] {why}", proxy.remote.table));
        // Asking the public one would tell it the names of private modules.
        let setting = setting.or((proxy.remote.key == DEFAULT_UPSTREAM).then_some(PUBLIC)).ok_or_else(|| {
            wrong("needs a `checksum_db`. For private modules write \"off\", and for public ones \"sum.golang.org\"")
        })?;
        let (key, own) =
            setting.trim().split_once(' ').map_or((setting.trim(), None), |(key, url)| (key, Some(url.trim())));
        if key == OFF {
            return Ok(None);
        }
        let key = if PUBLIC.split('+').next() == Some(key) { PUBLIC } else { key };
        let malformed = || wrong("has a `checksum_db` that is not \"off\", or a key and perhaps a URL as in GOSUMDB");
        let verifier = StandardVerifier::new(key).map_err(|_| malformed())?;
        let direct: Url =
            own.map_or(format!("https://{}/", verifier.name()), str::to_owned).parse().map_err(|_| malformed())?;
        let relayed = below(proxy.home, &format!("sumdb/{}", verifier.name()));
        let find = async {
            let asked = if_present(proxy.remote.page(&below(&relayed, "supported").into(), ANSWER_LIMIT).await);
            let is_relayed = asked.map_err(|fault| proxy.remote.context("the checksum database", fault))?.is_some();
            Ok(if is_relayed { relayed.clone() } else { direct })
        };
        let addresses = proxy.upstreams.memory::<Addresses>();
        let url = addresses.0.get(proxy.remote.key.clone(), find).await?;
        Ok(Some(Self { proxy, verifier, url }))
    }

    /// The lines of `go.sum` that it has for a version.
    pub async fn look_up(&self, package: &Package) -> Result<String> {
        let (name, table) = (self.verifier.name(), &self.proxy.remote.table);
        match self.verified(package).await {
            Ok(Some(lines)) => Ok(lines),
            Ok(None) => Err(Error::failed(format!(
                "{package} is not in the checksum database {name}. For a private module, use an upstream that has \
                 `checksum_db = \"off\"`, or allow a go.sum that has it"
            ))),
            Err(fault) => Err(fault
                .error
                .context(format!("cannot check {package} against {name}, the `checksum_db` of [{table}]"))),
        }
    }

    async fn verified(&self, package: &Package) -> Result<Option<String>, Fault> {
        let url = below(&self.url, &format!("lookup/{}@{}", escape(&package.name), escape(package.version_text())));
        let Some(page) = if_present(self.proxy.remote.page(&url.into(), ANSWER_LIMIT).await)? else { return Ok(None) };
        let forged =
            |what: &str| Fault::lasting(format!("{what}. It may have been tampered with, so nothing was pinned"));
        let answer = parse(&page.body, &self.verifier).ok_or_else(|| forged("its answer has no good signature"))?;
        let mut hashes = Hashes::default();
        let _ = tlog_tiles::prove_record(answer.size, answer.position, &hashes);
        for index in hashes.asked.take() {
            hashes.known.extend(self.hash(index, answer.size).await?.map(|hash| (index, hash)));
        }
        // The tiles are trusted for nothing: they only supply a proof, which is checked against the signed root.
        let leaf = tlog_tiles::record_hash(answer.lines.as_bytes());
        tlog_tiles::prove_record(answer.size, answer.position, &hashes)
            .and_then(|proof| tlog_tiles::check_record(&proof, answer.size, answer.root, answer.position, leaf))
            .map(|()| Some(answer.lines))
            .map_err(|_| forged("its answer is not in its signed log"))
    }

    /// A log may drop a partial tile once it has the whole one.
    async fn hash(&self, index: u64, size: u64) -> Result<Option<Hash>, Fault> {
        let Some(tile) = Tile::from_index(TILE_HEIGHT, index).parent(0, size) else { return Ok(None) };
        let whole = Tile::new(TILE_HEIGHT, tile.level(), tile.level_index(), 1 << TILE_HEIGHT, false);
        for path in [tile.path(), whole.path()] {
            let fetch = async {
                let page = self.proxy.remote.page(&below(&self.url, &path).into(), ANSWER_LIMIT).await;
                Ok(if_present(page)?.map(|page| Arc::new(page.body)))
            };
            if let Some(data) =
                self.proxy.upstreams.memory::<Tiles>().0.get(&self.proxy.remote.key, &path, fetch).await?
            {
                return Ok(tile.hash_at_index(&data, index).ok());
            }
        }
        Ok(None)
    }
}

/// A record's number and lines, an empty line, and a signed note.
fn parse(body: &[u8], verifier: &StandardVerifier) -> Option<Answer> {
    let (position, rest) = str::from_utf8(body).ok()?.split_once('\n')?;
    let (lines, note) = rest.split_once("\n\n")?;
    let note = Note::from_bytes(note.as_bytes()).ok()?;
    note.verify(&VerifierList::new(vec![Box::new(verifier.clone())])).ok()?;
    let mut tree = str::from_utf8(note.text()).ok()?.strip_prefix("go.sum database tree\n")?.lines();
    let size = tree.next()?.parse().ok().filter(|size| *size < SIZE_LIMIT)?;
    let root = Hash::parse_hash(tree.next()?).ok()?;
    Some(Answer { position: position.parse().ok()?, lines: format!("{lines}\n"), size, root })
}

impl Default for Tiles {
    fn default() -> Self {
        Self(Recent::new(32 << 20, |tile| tile.as_ref().map_or(0, |data| data.len())))
    }
}

impl HashReader for Hashes {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<Hash>, tlog_tiles::Error> {
        self.asked.borrow_mut().extend_from_slice(indexes);
        Ok(indexes.iter().map(|index| self.known.get(index).copied().unwrap_or(Hash([0; 32]))).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A key holds a hash of itself, so a slip in it would not parse.
    #[test]
    fn the_public_key_is_whole() {
        assert_eq!(StandardVerifier::new(PUBLIC).unwrap().name(), "sum.golang.org");
    }
}
