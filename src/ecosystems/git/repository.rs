//! Makes a pin of one repository: its commits, the refs that are no later, and one pack with nothing else.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::Read;

use jiff::Timestamp;

use super::GIT;
use super::build_files::Edition;
use super::fetch::{Source, Target};
use super::pinned::{self, HEAD, PACK, REVISION, SEVERAL, SHALLOW_NAK};
use super::protocol::two_commits;
use super::scratch::Scratch;
use super::spelling::{may_be_commit, submodule};
use super::summary;
use crate::digest::{Blob, Digest};
use crate::error::{Error, Result};
use crate::model::{Artifact, Meta, Package, Part, Pin};
use crate::policy::Wanted;
use crate::text::printable;
use crate::upstream::{Delivery, Expected, Fault, FillError, Upstreams};

/// With these, the same objects give the same bytes, however the upstream had packed them.
const PACK_OBJECTS: [&str; 7] =
    ["pack-objects", "--quiet", "--stdout", "--revs", "--threads=1", "--no-reuse-object", "--delta-base-offset"];
/// A key of a pin's notes that starts so goes on with a submodule's commit and path. Its value is the repository.
pub const SUBMODULE: &str = "submodule ";
/// That value, where the URL names none that could be fetched.
pub const UNKNOWN: &str = "?";

/// All that is asked of one repository.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Order {
    /// Each with the commit that it is to stay at, if there is one.
    pub revisions: BTreeMap<String, Option<String>>,
    /// Further refs, each with its revision.
    pub names: BTreeMap<String, String>,
    pub allows_several: bool,
    /// Nothing may be dated after it.
    pub latest: Option<Timestamp>,
    /// Whether the list has `as_of`, up to which a task may know of tags. `min_age` says nothing of that.
    pub has_as_of: bool,
}

struct Fetched<'a> {
    source: Source,
    scratch: Scratch,
    upstreams: &'a Upstreams,
}

/// The pin has no `via`, and its files are in the store.
pub async fn pin(upstreams: &Upstreams, name: &str, order: &Order) -> Result<Pin> {
    let fetched = Fetched::open(upstreams, name).await?;
    fetched.pin(name, order).await.map_err(|fault| fetched.source.remote.context(format_args!("git:{name}"), fault))
}

/// Makes a pin's summary or its pack again. Another zlib may give other bytes, which then need a new lock.
pub async fn download(upstreams: &Upstreams, wanted: &Wanted) -> Result<(), FillError> {
    let fetched = Fetched::open(upstreams, &wanted.package.name).await?;
    let commits = Vec::from_iter(pinned::commits(&wanted.artifact));
    let make = async {
        let tags = pinned::refs(&wanted.meta).filter(|(.., peeled)| peeled.is_some()).map(|(_, tag, _)| tag);
        fetched.source.fetch(&fetched.scratch, &commits.iter().copied().chain(tags).collect()).await?;
        match wanted.is_part(PACK) {
            true => fetched.store_pack(&wanted.package, &commits, &wanted.meta, wanted.blob.into()).await,
            false => fetched.store_summary(&wanted.package, &commits, wanted.blob.into()).await,
        }
    };
    upstreams.fill(Delivery::new(&fetched.source.remote, &wanted.package, wanted.blob.into()), make).await
}

impl<'a> Fetched<'a> {
    async fn open(upstreams: &'a Upstreams, name: &str) -> Result<Self> {
        let source = Source::open(upstreams, name).await?;
        let source =
            source.ok_or_else(|| Error::failed(format!("git:{name} is not at its upstream. Check its name")))?;
        Ok(Self { source, scratch: Scratch::new(upstreams.store().cache()).await?, upstreams })
    }

    async fn pin(&self, name: &str, order: &Order) -> Result<Pin, Fault> {
        let mut starts = BTreeMap::new();
        for (revision, kept) in &order.revisions {
            let named = self.named(revision).map(|(_, target)| target.object.as_str());
            let start = kept.as_deref().or(named).or(may_be_commit(revision).then_some(revision));
            let missing = || Fault::lasting(format!("it has no branch or tag {revision}. Check the revision"));
            starts.insert(revision.as_str(), start.ok_or_else(missing)?);
        }
        self.source.fetch(&self.scratch, &starts.values().copied().collect()).await?;
        let mut resolved = BTreeMap::new();
        for (revision, start) in starts {
            resolved.insert(revision, self.commit(revision, start, order.latest).await?);
        }
        let mut dated = Vec::from_iter(BTreeSet::from_iter(resolved.values()));
        dated.sort_by_key(|(_, date)| Reverse(*date));
        let commits = Vec::from_iter(dated.iter().map(|(commit, _)| commit.as_str()));
        let package = Package::new(GIT, name, Some(commits[0]));
        if commits.len() > 1 && !order.allows_several {
            return Err(Fault::lasting(two_commits(&package, commits[1])));
        }

        let (refs, last_date) = self.refs(order, &resolved, dated[0]).await?;
        let (pack, summary) = tokio::try_join!(
            self.store_pack(&package, &commits, &refs, Expected::default()),
            self.store_summary(&package, &commits, Expected::default())
        )?;
        let asked = resolved.iter().map(|(revision, (commit, _))| (format!("{REVISION}{revision}"), commit.clone()));
        let artifact = Artifact {
            uploaded: Some(last_date),
            parts: vec![Part { meta: refs, ..Part::new(PACK, pack) }],
            meta: asked.chain(order.allows_several.then(|| (SEVERAL.into(), "true".into()))).collect(),
            ..Artifact::new(commits.join("+"), summary)
        };
        Ok(Pin { notes: self.submodules(name, &commits).await?, ..Pin::new(package, None, Vec::new(), vec![artifact]) })
    }

    /// In git's own order. A whole commit's id is never taken for a name, which an upstream could move.
    fn named(&self, revision: &str) -> Option<(&String, &Target)> {
        let mut names = ["", "refs/tags/", "refs/heads/"].into_iter().filter(|_| !super::spelling::is_object(revision));
        names.find_map(|start| self.source.refs.get_key_value(&format!("{start}{revision}")))
    }

    /// With its date. A branch is followed back to `latest`.
    async fn commit(
        &self,
        revision: &str,
        start: &str,
        latest: Option<Timestamp>,
    ) -> Result<(String, Timestamp), Fault> {
        let is_branch = self.named(revision).is_some_and(|(name, _)| !name.starts_with("refs/tags/"));
        let before = latest.filter(|_| is_branch).map(|latest| format!("--min-age={}", latest.as_second()));
        let start = format!("{start}^{{commit}}");
        let list = ["rev-list", "--max-count=1", "--first-parent", "--timestamp"].into_iter().chain(before.as_deref());
        let found = self.scratch.ask(&Vec::from_iter(list.chain([start.as_str(), "--"])), "").await;
        let found = found
            .map_err(|_| Fault::lasting(format!("{revision} is not one commit of its branches and tags. Check it")))?;
        let parsed = found.trim().split_once(' ').and_then(|(date, commit)| Some((commit.to_owned(), moment(date)?)));
        parsed.filter(|(_, date)| latest.is_none_or(|latest| *date <= latest)).ok_or_else(|| {
            Fault::lasting(format!("{revision} is later than `as_of` or `min_age` allows. Ask for an earlier commit"))
        })
    }

    /// The default branch and those that were asked for, each at its pin, and the tags of their history. An annotated
    /// tag has words of its own, so one that was not asked for must be no later than the pin, or else than `as_of`.
    /// The date is that of the newest commit or tag.
    async fn refs(
        &self,
        order: &Order,
        resolved: &BTreeMap<&str, (String, Timestamp)>,
        (newest, date): &(String, Timestamp),
    ) -> Result<(Meta, Timestamp)> {
        let pins = String::from_iter(resolved.values().map(|(commit, _)| format!("{commit}\n")));
        let history = self.scratch.ask(&["rev-list", "--stdin"], &pins).await?;
        let history: HashSet<_> = history.lines().collect();
        let asked =
            BTreeMap::from_iter(resolved.iter().filter_map(|(revision, it)| Some((self.named(revision)?.0, &it.0))));
        let tags = self.source.refs.iter().filter(|(name, tag)| {
            name.starts_with("refs/tags/") && history.contains(tag.peeled.as_deref().unwrap_or(&tag.object))
        });
        let annotated = tags.clone().filter(|(_, tag)| tag.peeled.is_some()).map(|(_, tag)| tag.object.as_str());
        let facts = self.scratch.describe_tags(annotated).await?;
        let facts = BTreeMap::from_iter(facts.lines().filter_map(|line| line.rsplit_once(' ')));

        let branch = self.source.default_branch();
        let further = order.names.iter().map(|(name, revision)| (name, &resolved[revision.as_str()].0));
        let asked = BTreeMap::from_iter(asked.into_iter().chain(further));
        let of_branch = [branch, HEAD].into_iter().find_map(|name| asked.get(&name.to_owned())).unwrap_or(&newest);
        let mut refs =
            BTreeMap::from([(HEAD.to_owned(), branch.to_owned()), (branch.to_owned(), (*of_branch).clone())]);
        let mut last_date = *date;
        for (name, Target { object, peeled }) in tags {
            let Some(peeled) = peeled else {
                refs.insert(name.clone(), object.clone());
                continue;
            };
            // The upstream's word for what a tag leads to could bring a later commit into the pack.
            let made = facts.get(&*format!("{object} {peeled}")).and_then(|seconds| moment(seconds));
            let cutoff = if asked.contains_key(name) || order.has_as_of { order.latest } else { Some(*date) };
            if let Some(made) = made.filter(|made| cutoff.is_none_or(|cutoff| *made <= cutoff)) {
                refs.insert(name.clone(), format!("{object} {peeled}"));
                last_date = last_date.max(made);
            }
        }
        for (name, commit) in asked.into_iter().filter(|(name, _)| ![HEAD, branch].contains(&name.as_str())) {
            // The name may have moved since it was pinned.
            if !refs.get(name).is_some_and(|objects| objects.ends_with(commit)) {
                refs.insert(name.clone(), commit.clone());
            }
        }
        Ok((refs.into_iter().collect(), last_date))
    }

    async fn submodules(&self, name: &str, commits: &[&str]) -> Result<Meta> {
        let mut found = BTreeMap::new();
        for commit in commits {
            let tree = summary::tree(&self.scratch, commit).await?;
            if !summary::entries(&tree).any(|entry| entry.path == ".gitmodules") {
                continue;
            }
            let file = format!("--blob={commit}:.gitmodules");
            let settings = self.scratch.ask(&["config", "--no-includes", "--null", "--list", &file], "").await?;
            let settings = BTreeMap::from_iter(settings.split('\0').filter_map(|setting| setting.split_once('\n')));
            let paths = settings.iter().filter_map(|(key, path)| Some((*path, key.strip_suffix(".path")?)));
            let paths = BTreeMap::from_iter(paths);
            // As for git, a link that the file does not name is no submodule.
            for link in summary::entries(&tree).filter(|entry| entry.mode == "160000") {
                let Some(url) = paths.get(link.path).and_then(|key| settings.get(&*format!("{key}.url"))) else {
                    continue;
                };
                let key = format!("{SUBMODULE}{} {}", link.object, printable(link.path));
                found.insert(key, submodule(name, url).unwrap_or(UNKNOWN.into()));
            }
        }
        Ok(found.into_iter().collect())
    }

    async fn store_pack(
        &self,
        package: &Package,
        commits: &[&str],
        refs: &Meta,
        expected: Expected,
    ) -> Result<Blob, Fault> {
        let tags = pinned::refs(refs).filter(|(.., peeled)| peeled.is_some()).map(|(_, tag, _)| tag);
        let objects = String::from_iter(commits.iter().copied().chain(tags).map(|object| format!("{object}\n")));
        let pack = self.scratch.save(&PACK_OBJECTS, &objects).await?;
        let delivery = Delivery { file: Some(PACK), ..Delivery::new(&self.source.remote, package, expected) };
        self.upstreams.deliver_made(delivery, SHALLOW_NAK.as_bytes().chain(pack)).await
    }

    async fn store_summary(&self, package: &Package, commits: &[&str], expected: Expected) -> Result<Blob, Fault> {
        let delivery = Delivery { file: Some("summary"), ..Delivery::new(&self.source.remote, package, expected) };
        let mut bytes = summary::write(&self.scratch, commits, Edition::Fifth).await?;
        for edition in Edition::EARLIER {
            if expected.sha256.is_some_and(|pinned| pinned != Digest::of(&bytes)) {
                bytes = summary::write(&self.scratch, commits, edition).await?;
            }
        }
        self.upstreams.deliver_bytes(delivery, bytes).await
    }
}

fn moment(seconds: &str) -> Option<Timestamp> {
    Timestamp::from_second(seconds.parse().ok()?).ok()
}
