//! Reads a repository: from a signature, through a `Release` and its indexes, to a deb.

use std::io::Cursor;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tokio::sync::Semaphore;
use url::Url;

use super::APT;
use super::deb::{self, Listing};
use super::index::{Index, Room, SIZE_LIMIT};
use super::release::Release;
use super::signature::{self, Keyring};
use super::spelling::{join, normal_path};
use crate::archive::compression::Compression;
use crate::config::HttpUrl;
use crate::digest::stated::Checksum;
use crate::digest::{Blob, Digest};
use crate::error::{AtPath, Error, Result};
use crate::files;
use crate::policy::Wanted;
use crate::resolve::Memo;
use crate::text::printable;
use crate::upstream::{Delivery, Fault, FillError, Remote, UpstreamRequest, Upstreams, below, blocking, if_present};

const RELEASE_LIMIT: u64 = 16 << 20;
/// `{date}`, as a parsed URL spells it.
const DATE: &str = "%7Bdate%7D";
/// A dated archive takes in a suite some hours after its `Release` is made.
const ARCHIVE_DELAYS: [i64; 3] = [6, 30, 0];
/// Some servers read `+` as a space.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'+').add(b'?').add(b'#');

/// In MiB, of the packed indexes that are in memory at once.
static PACKED: Semaphore = Semaphore::const_new((SIZE_LIMIT >> 20) as usize);

/// A line of `sources.list`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Source {
    pub upstream: String,
    /// That of a flat repository ends in a slash.
    pub suite: String,
    /// With none, all that the suite has.
    pub components: Vec<String>,
}

/// A source's indexes for one architecture.
pub struct Suite {
    pub source: Source,
    pub folder: String,
    pub release: Arc<Release>,
    /// Each with the part of a [`Listing`].
    pub indexes: Vec<(String, Arc<Index>)>,
    pub warnings: Vec<String>,
}

/// One file of an index: its path, and its bytes by the signed word of the `Release`.
type Form = (String, Compression, Blob);

/// What one command has read already.
#[derive(Default)]
struct Memory {
    releases: Memo<(String, Url), Arc<Release>>,
    indexes: Memo<Digest, Arc<Index>>,
    room: Room,
}

/// The folder of one suite, at the repository or at a dated archive.
struct Place<'a> {
    upstreams: &'a Upstreams,
    remote: &'a Remote,
    root: Url,
    folder: &'a str,
}

impl Suite {
    /// As it is now, or else as it was at `latest`.
    pub async fn read(upstreams: &Upstreams, source: &Source, arch: &str, latest: Option<Timestamp>) -> Result<Self> {
        let (remote, home) = upstreams.registry(APT, &source.upstream)?;
        let failed = |fault: Fault| remote.context(format_args!("the suite {}", printable(&source.suite)), fault);
        let is_flat = source.suite.ends_with('/');
        let folder = normal_path(&format!("{}{}", if is_flat { "" } else { "dists/" }, source.suite));
        let folder = folder.ok_or_else(|| failed(Fault::lasting("this is not a suite's name")))?;
        let dated = remote.repository.archives.iter().find(|archive| archive.as_str().contains(DATE)).zip(latest);
        let (root, at) = dated.map_or((home.clone(), Timestamp::now()), |(archive, at)| (at_date(archive, at), at));
        let place = Place { upstreams, remote, root, folder: &folder };
        let memory = upstreams.memory::<Memory>();
        let read = async {
            let release = place.release(at).await.map_err(failed)?;
            memory.room.memory.spend(release.weight()).map(|()| Arc::new(release)).map_err(|why| failed(why.into()))
        };
        let release = memory.releases.get((source.upstream.clone(), place.url("")), read).await?;
        if let Some(latest) = latest.filter(|latest| release.date.is_none_or(|date| date > *latest)) {
            return Err(failed(Fault::lasting(format!(
                "`as_of` or `min_age` asks for it as it was at {latest:.0}, but a mirror has only today's, and no deb \
                 has a date. Give [{}] a dated archive, like `archives = [\"https://snapshot.example/debian/{{date}}/\"]`. \
                 To waive `min_age`, give one apt rule `min_age = \"0d\"`",
                remote.table
            ))));
        }

        let mut suite =
            Self { source: source.clone(), folder: folder.clone(), release, indexes: vec![], warnings: vec![] };
        for (part, folders) in suite.parts(arch) {
            for folder in folders {
                let forms = suite.forms_in(&folder);
                let Some((.., first)) = forms.first() else { continue };
                let read = async { place.any_index(&suite.release, &forms).await.map_err(failed) };
                let index = memory.indexes.get(first.sha256, read).await?;
                suite.indexes.push((part.clone(), index));
            }
        }
        Ok(suite)
    }

    pub fn listing<'a>(&'a self, part: &'a str) -> Listing<'a> {
        Listing { folder: &self.folder, part, suite: &self.release.fields }
    }

    /// Where the door will list packages, each with the folders that the upstream lists them in.
    fn parts(&mut self, arch: &str) -> Vec<(String, Vec<String>)> {
        let Source { upstream, suite, components } = &self.source;
        if suite.ends_with('/') {
            return vec![(String::new(), vec![String::new()])];
        }
        let (listing, known) = (self.listing(""), self.release.components());
        let names = Vec::from_iter(["Suite", "Codename"].into_iter().filter_map(|key| listing.suite_field(key)));
        let mut warnings = Vec::new();
        if !names.is_empty() && !names.iter().any(|name| suite.starts_with(name) || name.starts_with(suite.as_str())) {
            warnings.push(format!("the suite {suite} of `{upstream}` calls itself {}", names.join(" and ")));
        }
        let lacking = components.iter().filter(|component| !known.contains(component));
        warnings.extend(lacking.map(|it| format!("the suite {suite} of `{upstream}` has no component {it}")));
        self.warnings = warnings;
        let part = |component: &String| {
            let own = format!("{component}/binary-{arch}");
            let for_all = self.release.has_index_for_all.then(|| format!("{component}/binary-all"));
            (own.clone(), [own].into_iter().chain(for_all).collect())
        };
        if components.is_empty() { &known } else { components }.iter().map(part).collect()
    }

    fn forms_in(&self, folder: &str) -> Vec<Form> {
        let form = |compression: Compression| {
            let path = join(folder, &format!("Packages{}", compression.ending()));
            self.release.files.get(&path).map(|blob| (path.clone(), compression, *blob))
        };
        Compression::ALL.into_iter().filter_map(form).collect()
    }
}

impl Place<'_> {
    fn url(&self, path: &str) -> Url {
        url_below(&self.root, &join(self.folder, path))
    }

    async fn get(&self, path: &str, limit: u64, sha256: Option<Digest>) -> Result<Option<Vec<u8>>, Fault> {
        let request = UpstreamRequest { sha256, ..UpstreamRequest::get(self.url(path)) };
        let page = if_present(self.remote.page(&request, limit).await)?;
        Ok(page.map(|page| page.body))
    }

    /// For a file that a repository may lack. S3 then answers 403, and apt goes on.
    async fn get_optional(&self, path: &str, limit: u64, sha256: Option<Digest>) -> Result<Option<Vec<u8>>, Fault> {
        match self.get(path, limit, sha256).await {
            Err(fault) if fault.is_forbidden() => Ok(None),
            other => other,
        }
    }

    async fn release(&self, at: Timestamp) -> Result<Release, Fault> {
        let (repository, table) = (self.remote.repository.clone(), self.remote.table.clone());
        if repository.keyrings.is_empty() && !repository.unsigned {
            let advice = "Name the files with its signing keys, or set `unsigned = true` to take its word unchecked";
            return Err(Error::usage(format!("[{table}] has no `keyrings`. {advice}")).into());
        }
        let (body, detached) = match self.get_optional("InRelease", RELEASE_LIMIT, None).await? {
            Some(signed) => (signed, None),
            None => {
                let plain = self.get("Release", RELEASE_LIMIT, None).await?.ok_or_else(|| {
                    Fault::lasting(format!(
                        "it has no Release. Check `url` and `suites` of [{table}], or set `use = \"never\"`"
                    ))
                })?;
                (plain, Some(self.get_optional("Release.gpg", RELEASE_LIMIT, None).await?.unwrap_or_default()))
            }
        };
        blocking(move || {
            let keyring = Keyring::read(&repository.keyrings)?;
            let plain = || String::from_utf8_lossy(&body).into_owned();
            let text = match detached {
                None if repository.unsigned => signature::split(&body).map(|(text, _)| text.replace("\r\n", "\n")),
                None => keyring.open(&body, at),
                Some(_) if repository.unsigned => Ok(plain()),
                Some(signatures) if signatures.is_empty() => Err("it is not signed".into()),
                Some(signatures) => keyring.check_detached(&signatures, &body, at).map(|()| plain()),
            };
            text.and_then(|text| Release::parse(&text, at)).map_err(|why| {
                let advice = format!(
                    "Nothing was taken from it. Check the mirror. If another image has the key of this suite, copy \
                     that out and add it to `keyrings` of [{table}]"
                );
                Fault::lasting(format!("its Release is refused: {}. {advice}", printable(&why)))
            })
        })
        .await?
    }

    /// A `Release` may list forms that the repository does not have.
    async fn any_index(&self, release: &Release, forms: &[Form]) -> Result<Arc<Index>, Fault> {
        for form in forms {
            if let Some(index) = self.index(release, form).await? {
                return Ok(index);
            }
        }
        Err(Fault::lasting(format!(
            "it lacks {}, which its Release lists, or forbids it. If that architecture is on another host, give [{}] `architectures`",
            printable(&forms[0].0),
            self.remote.table
        )))
    }

    async fn index(&self, release: &Release, form: &Form) -> Result<Option<Arc<Index>>, Fault> {
        let (path, compression, blob) = (form.0.as_str(), form.1, form.2);
        let refused = |why: &str| Fault::lasting(format!("its {} is refused: {}", printable(path), printable(why)));
        if blob.size > SIZE_LIMIT {
            return Err(refused("it is over the limit of 256 MiB"));
        }
        let _room = PACKED.acquire_many((blob.size >> 20) as u32).await;
        let cache = self.cache(path);
        let cached = blocking({
            let cache = cache.clone();
            move || {
                let has_its_size = std::fs::metadata(&cache).is_ok_and(|found| found.len() == blob.size);
                has_its_size.then(|| std::fs::read(cache).ok())?.filter(|bytes| Blob::of(bytes) == blob)
            }
        });
        let (packed, is_new) = match cached.await? {
            Some(packed) => (packed, false),
            None => match self.download_index(release, path, blob).await? {
                Some(packed) => (packed, true),
                None => return Ok(None),
            },
        };
        let checksums = release.checksums.get(path).cloned().unwrap_or_default();
        let (memory, folder) = (self.upstreams.memory::<Memory>(), self.upstreams.store().cache().to_owned());
        let parsed = blocking(move || {
            if is_new && Blob::of(&packed) != blob {
                return Err("it does not have the digest that the Release gives. The mirror is being updated, or was tampered with".into());
            }
            if is_new {
                Checksum::check_all(&checksums, Cursor::new(&packed))?;
            }
            std::fs::create_dir_all(&folder).at("create", &folder).map_err(|error| error.to_string())?;
            let index = Index::parse(compression.unpack(&mut &packed[..]), &folder, &memory.room)?;
            // A copy that cannot be saved costs only time.
            if is_new && std::fs::create_dir_all(files::parent(&cache)).is_ok() {
                let _ = files::replace(&cache, &packed);
            }
            Ok::<_, String>(Arc::new(index))
        });
        parsed.await?.map(Some).map_err(|why| refused(&why))
    }

    async fn download_index(&self, release: &Release, path: &str, blob: Blob) -> Result<Option<Vec<u8>>, Fault> {
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        let by_hash = release.has_files_by_hash.then(|| join(folder, &format!("by-hash/SHA256/{}", blob.sha256)));
        for path in by_hash.as_deref().into_iter().chain([path]) {
            // A little more is read, so that a changed index is told by its digest.
            if let Some(packed) = self.get_optional(path, blob.size + (1 << 20), Some(blob.sha256)).await? {
                return Ok(Some(packed));
            }
        }
        Ok(None)
    }

    /// One file for each index, so that a newer one replaces it.
    fn cache(&self, path: &str) -> PathBuf {
        let name = Digest::of(format!("{}/{}/{path}", self.remote.key, self.folder));
        self.upstreams.store().cache().join("apt").join(name.to_string())
    }
}

/// From the repository, or else from an archive. The digest decides, wherever it comes from.
pub async fn download(upstreams: &Upstreams, wanted: &Wanted, checksums: &[Checksum]) -> Result<(), FillError> {
    let (key, path) = deb::location(&wanted.artifact);
    let (remote, home) = upstreams.registry(APT, key)?;
    let mut roots = vec![home.clone()];
    for archive in &remote.repository.archives {
        let date = |hours| wanted.uploaded?.checked_add(SignedDuration::from_hours(hours)).ok();
        roots.extend(ARCHIVE_DELAYS.into_iter().filter_map(date).map(|date| at_date(archive, date)));
        roots.extend((!archive.as_str().contains(DATE)).then(|| Url::clone(archive)));
    }
    roots.dedup();
    let delivery =
        Delivery { file: Some(path), checksums, ..Delivery::new(remote, &wanted.package, wanted.blob.into()) };
    let download = async {
        let mut forbidden = None;
        for root in &roots {
            let request = UpstreamRequest::get(url_below(root, path));
            match upstreams.deliver(delivery, &request).await {
                Err(fault) if fault.is_forbidden() => forbidden = forbidden.or(Some(fault)),
                Err(fault) if fault.is_absence() => {}
                outcome => return outcome,
            }
        }
        let opening = forbidden.map(|fault| format!("{}. Or else ", fault.error)).unwrap_or_default();
        Err(Fault::lasting(format!(
            "{opening}it is gone, as mirrors drop superseded debs. Import a store that has it, give [{}] `archives` that keep \
             them, or move on with `door lock --upgrade`",
            remote.table
        )))
    };
    upstreams.fill(delivery, download).await
}

pub fn url_below(root: &Url, path: &str) -> Url {
    below(root, &utf8_percent_encode(path, ESCAPED).to_string())
}

fn at_date(archive: &HttpUrl, date: Timestamp) -> Url {
    let mut url = Url::clone(archive);
    url.set_path(&archive.path().replace(DATE, &date.strftime("%Y%m%dT%H%M%SZ").to_string()));
    url
}
