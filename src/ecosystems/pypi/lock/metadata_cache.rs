//! Fetches what the solver reads, mostly before it asks: each requirement's likeliest release is followed at once.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Semaphore;

use super::claims::claims;
use crate::digest::{Blob, Digest};
use crate::ecosystems::PYPI;
use crate::ecosystems::pypi::index::File;
use crate::ecosystems::pypi::inspect::confined;
use crate::ecosystems::pypi::rule::PypiRule;
use crate::ecosystems::pypi::solve::{
    Catalog, Choice, Host, Metadata, Offer, Requirement, Sdist, SdistUse, Source, Target, Terms, Truth,
};
use crate::ecosystems::pypi::upstream::Indexes;
use crate::ecosystems::pypi::{Release, fold};
use crate::error::{AtPath, Error, Result};
use crate::model::{DEFAULT_UPSTREAM, Package, Pin};
use crate::policy::allowlist::Sdists;
use crate::resolve::{Budget, Claims, Job, Memo, wait};

/// The most requirements that one list follows on a guess.
const GUESS_LIMIT: usize = 100_000;
const GUESSES_PER_NAME: usize = 500;
/// How many guesses are under way at once. Those that wait take little memory.
const GUESSES_AT_ONCE: usize = 256;
/// Guessing ends once the upstream has lacked this many names, since the list is then most likely wrong.
const ABSENCE_LIMIT: usize = 100;
/// Of the pages that one list holds. Each name brings an allowance, so that the limit is none on the length of a list.
const PAGES_LIMIT_MIB: usize = 256;
const PAGE_ALLOWANCE: usize = 1 << 20;
/// The same, of the metadata that all lists hold.
const METADATA_LIMIT_MIB: usize = 256;
const METADATA_ALLOWANCE: usize = 32 << 10;

/// An upstream, a file's name, and its digest where that is known.
type FileKey = (String, String, Option<Digest>);

/// What all lists share.
#[derive(Default)]
struct Shared {
    downloads: Memo<FileKey, Blob>,
    advertised: Memo<FileKey, Arc<Metadata>>,
    stored: Memo<Digest, Arc<Metadata>>,
    sdists: Memo<FileKey, Arc<Sdist>>,
    held: HeldMetadata,
}

struct HeldMetadata(Budget);

impl Default for HeldMetadata {
    fn default() -> Self {
        let advice = "Give narrower versions, or lock one list at a time";
        Self(Budget::of_memory(METADATA_LIMIT_MIB, "the requirements of the releases that were read", advice))
    }
}

impl HeldMetadata {
    fn count(&self, metadata: &Metadata) -> Result<()> {
        self.0.spend_beyond(METADATA_ALLOWANCE, metadata.weight())
    }

    fn keep(&self, metadata: Metadata) -> Result<Arc<Metadata>> {
        self.count(&metadata).map(|()| Arc::new(metadata))
    }
}

pub struct MetadataCache {
    pub job: Arc<Job>,
    shared: Arc<Shared>,
    indexes: Indexes,
    claims: Claims,
    /// The list's own rules, by name.
    rules: HashMap<String, Vec<PypiRule>>,
    /// The positions of the old lock's pins, by name.
    locked: HashMap<String, Vec<usize>>,
    catalogs: Memo<String, Arc<Catalog>>,
    pages: Budget,
    notes: Mutex<Notes>,
    corrected: AtomicBool,
    guesses: Arc<Semaphore>,
    absences: AtomicUsize,
}

#[derive(Default)]
struct Notes {
    /// The hash of each requirement with its target. Two that collide only lose a guess.
    guessed: HashSet<u64>,
    guesses_of: HashMap<String, usize>,
    /// The wheel whose metadata stands for a release's others on one platform.
    samples: HashMap<(Package, Host), Offer>,
    /// What the solver was told of each wheel, by its name.
    told: HashMap<String, Arc<Metadata>>,
}

impl MetadataCache {
    pub async fn open(job: &Arc<Job>) -> Result<Arc<Self>> {
        let mut rules: HashMap<_, Vec<_>> = HashMap::new();
        job.request
            .allowlist()
            .rules::<PypiRule>()
            .iter()
            .for_each(|rule| rules.entry(rule.name.clone()).or_default().push(rule.terms.clone()));
        let mut locked: HashMap<_, Vec<_>> = HashMap::new();
        for (position, pin) in job.old().pins.iter().enumerate().filter(|(_, pin)| pin.ecosystem() == PYPI) {
            locked.entry(pin.package.name.clone()).or_default().push(position);
        }
        let (catalogs, notes, corrected, absences) = Default::default();
        let (claims, guesses) = (claims(job).await?, Arc::new(Semaphore::new(GUESSES_AT_ONCE)));
        let (shared, indexes) = (job.session.upstreams.memory(), Indexes::of(&job.session.upstreams));
        Ok(Arc::new(Self {
            job: job.clone(),
            shared,
            indexes,
            claims,
            rules,
            locked,
            catalogs,
            pages: Budget::of_memory(
                PAGES_LIMIT_MIB,
                "the pages that the list leads to",
                "Split it, and use `extends`",
            ),
            notes,
            corrected,
            guesses,
            absences,
        }))
    }

    pub fn rules(&self, name: &str) -> &[PypiRule] {
        self.rules.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn is_claimed(&self, name: &str) -> bool {
        self.claims.of(PYPI, name).is_some()
    }

    pub async fn load(&self, name: &str) -> Result<Arc<Catalog>> {
        let key = name.to_owned();
        if let Some(known) = self.catalogs.known(&key).await {
            return Ok(known);
        }
        let read = async {
            let package = Package::new(PYPI, name, None);
            let terms = self.terms(&package);
            let project = match self.job.asks_about(&package) {
                false => None,
                true => {
                    let project = Box::pin(self.indexes.project(&terms.upstream, name)).await?;
                    self.absences.fetch_add(project.is_none().into(), Ordering::Relaxed);
                    let weight = project.as_ref().map_or(0, |project| project.weight());
                    self.pages.spend_beyond(PAGE_ALLOWANCE, weight).map_err(|error| error.context(&package))?;
                    project
                }
            };
            Ok(Arc::new(Catalog::new(name, terms, project)))
        };
        Box::pin(self.catalogs.get(key, read)).await
    }

    pub fn terms(&self, package: &Package) -> Terms {
        let (job, name) = (&self.job, &package.name);
        let upstream = self.claims.of(PYPI, name).unwrap_or(DEFAULT_UPSTREAM);
        let dates = job.request.dates(self.rules(name).iter().map(|rule| rule.min_age));
        let named = self.locked.get(name).into_iter().flatten().map(|position| &job.old().pins[*position]);
        let is_locked = |old: &&Pin| old.upstream.as_deref() == Some(upstream);
        Terms {
            upstream: upstream.to_owned(),
            rules: self.rules(name).iter().map(|rule| (rule.version.clone(), keys_to_repeat(rule))).collect(),
            sdists: match job.request.allowlist().sdists {
                Sdists::Needed => SdistUse::WhereNoWheelFits,
                Sdists::Always => SdistUse::Always,
                Sdists::Never => SdistUse::Never,
            },
            date_check: Box::new(move |uploaded| dates.objection(uploaded)),
            deny: job.request.deny.iter().filter(|pattern| pattern.matches_name(package)).cloned().collect(),
            locked: named.filter(is_locked).map(Release::from).collect(),
            keep_versions: !job.upgrade,
            keep_files: !job.upgrade && job.has_same_targets(),
        }
    }

    /// Brings a file into the store. A locked digest is the one that it must have.
    pub async fn download(&self, choice: &Choice, offer: &Offer) -> Result<Blob> {
        let session = &self.job.session;
        if let Some(locked) =
            offer.locked.as_ref().filter(|locked| offer.listed.is_none() && session.has(Some(locked.sha256)))
        {
            return Ok(locked.blob());
        }
        let (upstream, package, file) = (&choice.catalog.terms.upstream, choice.package(), listed(choice, offer)?);
        self.shared.downloads.get(key(choice, offer), self.indexes.download(upstream, &package, &file)).await
    }

    /// Reads an sdist's static files. A dry run downloads nothing, and so may not know them.
    pub async fn sdist(&self, choice: &Choice, offer: &Offer) -> Result<Arc<Sdist>> {
        let session = &self.job.session;
        if self.job.dry_run && !session.has(offer.sha256()) {
            return Ok(Arc::new(Sdist::unread("a dry run does not download it".into())));
        }
        self.shared
            .sdists
            .get(key(choice, offer), async {
                let (blob, filename) = (self.download(choice, offer).await?, offer.name.clone());
                let sdist = session
                    .inspect(move |_, store| {
                        let file = store
                            .read(blob.sha256)?
                            .ok_or_else(|| Error::failed(format!("{filename} left the store. Try again")))?;
                        let files = confined::sdist_files(file, &filename).map_err(|error| error.to_string());
                        Ok(Arc::new(files.map_or_else(Sdist::unread, |files| Sdist::new(&files))))
                    })
                    .await?;
                self.shared.held.count(&sdist.metadata).map(|()| sdist)
            })
            .await
    }

    /// A wheel's own metadata, if the store has it. Where the solver was told otherwise, it is now told this.
    pub async fn own_metadata(&self, wheel: &Offer, blob: Option<Blob>) -> Result<Option<Arc<Metadata>>> {
        let Some(own) = self.stored_metadata(blob).await? else { return Ok(None) };
        if let Some(told) = self.notes().told.get_mut(&wheel.name).filter(|told| !told.agrees_with(&own)) {
            *told = own.clone();
            self.corrected.store(true, Ordering::Relaxed);
        }
        Ok(Some(own))
    }

    /// Whether the last solution rested on metadata that has since been corrected.
    pub fn take_corrections(&self) -> bool {
        self.corrected.swap(false, Ordering::Relaxed)
    }

    async fn stored_metadata(&self, blob: Option<Blob>) -> Result<Option<Arc<Metadata>>> {
        let session = &self.job.session;
        let Some(blob) = blob else { return Ok(None) };
        let known = self.shared.stored.known(&blob.sha256).await;
        if known.is_some() || !session.has(Some(blob.sha256)) {
            return Ok(known);
        }
        let read = session.inspect(move |_, store| {
            let mut bytes = Vec::new();
            store
                .read(blob.sha256)?
                .map(|mut file| file.read_to_end(&mut bytes))
                .transpose()
                .at("read", store.folder())?;
            Ok(Metadata::of_wheel(&bytes))
        });
        let read = async { self.shared.held.keep(read.await?) };
        Box::pin(self.shared.stored.get(blob.sha256, read)).await.map(Some)
    }

    async fn wheel_metadata(&self, choice: &Choice, wheel: &Offer, target: &Target) -> Result<Arc<Metadata>> {
        if let Some(own) = self.stored_metadata(wheel.locked.as_ref().and_then(|locked| locked.metadata)).await? {
            return Ok(own);
        }
        let sample = self
            .notes()
            .samples
            .entry((choice.package(), target.host().clone()))
            .or_insert_with(|| wheel.clone())
            .clone();
        let read = async {
            let (upstream, package, file) =
                (&choice.catalog.terms.upstream, choice.package(), listed(choice, &sample)?);
            self.shared
                .held
                .keep(Metadata::of_wheel(&Box::pin(self.indexes.metadata(upstream, &package, &file)).await?))
        };
        self.shared.advertised.get(key(choice, &sample), read).await
    }

    /// A rule's `requires`, else what the sdist states, else what a wheel for another platform does.
    async fn sdist_metadata(&self, choice: &Choice, target: &Target) -> Result<Arc<Metadata>> {
        if let Some(requires) = self.given(choice, |rule| &rule.requires)? {
            let extras = self.rules(&choice.catalog.name).iter().flat_map(|rule| &rule.extras);
            let extras = extras.map(|extra| fold(extra)).collect();
            return Ok(Arc::new(Metadata { requires, extras, ..Metadata::default() }));
        }
        let sdist = self.sdist(choice, &choice.files[0]).await?;
        if self.job.from_pins && sdist.metadata.is_dynamic {
            return Err(Error::failed(format!("what {} needs cannot be told from its pin", choice.package())));
        }
        let sibling =
            choice.catalog.offers(&choice.version).into_iter().find(|offer| offer.is_wheel() && offer.listed.is_some());
        match sibling.filter(|_| sdist.metadata.is_dynamic && !sdist.varies) {
            Some(wheel) => self.wheel_metadata(choice, &wheel, target).await,
            None => Ok(Arc::new(sdist.metadata.clone())),
        }
    }

    /// The requirements that the release's rule gives in `field`.
    pub fn given(
        &self,
        choice: &Choice,
        field: fn(&PypiRule) -> &Option<Vec<String>>,
    ) -> Result<Option<Vec<Requirement>>> {
        let mut rules =
            self.rules(&choice.catalog.name).iter().filter(|rule| rule.version.matches(&choice.version.to_string()));
        let written = rules.find_map(|rule| field(rule).as_ref());
        written.map(|written| written.iter().map(|text| text.parse().map_err(Error::usage)).collect()).transpose()
    }

    /// Starts to fetch what `requirement` will probably need. Failures are left for the solver to meet.
    pub fn guess<'a>(self: &Arc<Self>, requirement: &Requirement, targets: impl IntoIterator<Item = &'a Target>) {
        let targets =
            Vec::from_iter(targets.into_iter().filter(|it| self.notes().note_guess(requirement, it)).cloned());
        if targets.is_empty() {
            return;
        }
        let requirement = requirement.clone();
        self.ahead(|cache| async move {
            let catalog = cache.load(&requirement.name).await.ok()?;
            // Most releases have one wheel for all Pythons, which is then followed once.
            let mut wheels: Vec<(Choice, Vec<Target>)> = Vec::new();
            for target in targets {
                let best = catalog.best_or_kept(&requirement, &target);
                let Some(choice) = best.filter(|choice| choice.files[0].is_wheel()) else { continue };
                match wheels.iter_mut().find(|(known, _)| known.files[0].name == choice.files[0].name) {
                    Some((_, targets)) => targets.push(target),
                    None => wheels.push((choice, vec![target])),
                }
            }
            let mut wheels = wheels.into_iter();
            let (choice, targets) = wheels.next()?;
            for (choice, targets) in wheels {
                let requirement = requirement.clone();
                cache.ahead(|cache| cache.follow_wheel(requirement, choice, targets));
            }
            cache.follow_wheel(requirement, choice, targets).await
        });
    }

    /// Guesses at what the first file of `choice` needs on `targets`, of which there is at least one.
    async fn follow_wheel(self: Arc<Self>, asked: Requirement, choice: Choice, targets: Vec<Target>) -> Option<()> {
        for next in &self.wheel_metadata(&choice, &choice.files[0], &targets[0]).await.ok()?.requires {
            self.guess_dependency(next, targets.iter().filter(|target| next.holds_for(&asked, target) == Truth::Yes));
        }
        Some(())
    }

    /// A name that has a rule is guessed from that rule, which is likelier to decide its version.
    fn guess_dependency<'a>(self: &Arc<Self>, wanted: &Requirement, targets: impl IntoIterator<Item = &'a Target>) {
        if !wanted.is_url && (self.rules(&wanted.name).is_empty() || wanted.extras().next().is_some()) {
            self.guess(wanted, targets);
        }
    }

    /// Starts to fetch a page.
    pub fn load_ahead(self: &Arc<Self>, name: &str) {
        let name = name.to_owned();
        self.ahead(|cache| async move { cache.load(&name).await.ok().map(drop) });
    }

    /// Does `work` in its turn, unless the list is done by then.
    fn ahead<F>(self: &Arc<Self>, work: impl FnOnce(Arc<Self>) -> F + Send + 'static)
    where
        F: Future<Output = Option<()>> + Send + 'static,
    {
        let (cache, guesses) = (Arc::downgrade(self), self.guesses.clone());
        tokio::spawn(async move {
            let _turn = guesses.acquire().await;
            let cache = cache.upgrade().filter(|cache| cache.absences.load(Ordering::Relaxed) < ABSENCE_LIMIT)?;
            Box::pin(work(cache)).await
        });
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock()
    }
}

impl Source for Arc<MetadataCache> {
    fn catalog(&self, name: &str) -> Result<Arc<Catalog>> {
        wait(self.load(name))
    }

    fn metadata(&self, choice: &Choice, target: &Target) -> Result<Arc<Metadata>> {
        let first = &choice.files[0];
        if !first.is_wheel() {
            return wait(Box::pin(self.sdist_metadata(choice, target)));
        }
        if let Some(told) = self.notes().told.get(&first.name) {
            return Ok(told.clone());
        }
        let metadata = wait(self.wheel_metadata(choice, first, target))?;
        self.notes().told.insert(first.name.clone(), metadata.clone());
        Ok(metadata)
    }

    fn foresee(&self, requirement: &Requirement, target: &Target) {
        self.guess_dependency(requirement, [target]);
    }

    fn foresee_metadata(&self, choice: Choice, target: &Target) {
        if choice.files[0].is_wheel() {
            let target = target.clone();
            self.ahead(
                |cache| async move { cache.wheel_metadata(&choice, &choice.files[0], &target).await.ok().map(drop) },
            );
        }
    }
}

impl Notes {
    /// Whether this guess is new, and within the limits.
    fn note_guess(&mut self, requirement: &Requirement, target: &Target) -> bool {
        let is_spent =
            self.guessed.len() >= GUESS_LIMIT || self.guesses_of.get(&requirement.name) >= Some(&GUESSES_PER_NAME);
        let hash = self.guessed.hasher().hash_one((requirement, target));
        if is_spent || !self.guessed.insert(hash) {
            return false;
        }
        *self.guesses_of.entry(requirement.name.clone()).or_default() += 1;
        true
    }
}

/// Those that are set, and that bear on one release.
fn keys_to_repeat(rule: &PypiRule) -> toml::Table {
    let mut keys = toml::Table::try_from(rule).expect("a rule is a table");
    keys.retain(|key, _| match key {
        "version" | "keep" | "upstream" | "files" => false,
        "extras" => !rule.extras.is_empty(),
        "dependencies" => !rule.dependencies,
        _ => true,
    });
    keys
}

fn key(choice: &Choice, offer: &Offer) -> FileKey {
    (choice.catalog.terms.upstream.clone(), offer.name.clone(), offer.sha256())
}

/// The upstream's entry, held to the locked digest.
fn listed(choice: &Choice, offer: &Offer) -> Result<File> {
    let file = offer.listed.clone().ok_or_else(|| {
        let package = choice.package();
        Error::failed(format!(
            "{} is pinned, but neither the upstream nor the store has it. To move off it, add \"{package}\" to `deny`",
            offer.name
        ))
    })?;
    match (&offer.locked, file.sha256) {
        (Some(locked), Some(other)) if other != locked.sha256 => {
            Err(crate::resolve::changed_hash(&choice.package(), &offer.name, locked.sha256, other))
        }
        _ => Ok(File { sha256: offer.sha256(), ..file }),
    }
}
