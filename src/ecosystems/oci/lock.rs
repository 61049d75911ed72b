//! Pins images: the manifest that a reference names, and its descendants for the listed platforms.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::lockfiles::ImageInputs;
use super::manifest::{self, Children, Descriptor, Document, MEDIA_TYPES};
use super::rule::OciRule;
use super::upstream::Registries;
use super::{Image, Reference, split_name};
use crate::digest::Blob;
use crate::ecosystems::{OCI, fill};
use crate::error::{Error, Result};
use crate::inspect::Subject;
use crate::model::v1::key;
use crate::model::{Package, Pin, Platform, Via};
use crate::policy::Wanted;
use crate::resolve::{Budget, Item, Job, require_upstream};
use crate::text::clip;

/// For the manifests that are on their way when another fails. A registry has counted them, so they are kept.
const QUOTA_GRACE: std::time::Duration = std::time::Duration::from_secs(5);
/// The most manifests of one image, its attestations and referrers included.
const MANIFEST_LIMIT: usize = 4096;
/// Of those together. Parsed, a manifest can be twenty times its text.
const MANIFEST_BYTES_LIMIT: u64 = 16 << 20;
const ANNOTATIONS_LIMIT_MIB: usize = 64;
/// BuildKit puts these in the image's own index, and gives them a `subject` too.
const BUILDKIT_ATTESTATION: &str = "application/vnd.docker.attestation.manifest.v1+json";

struct Want {
    name: String,
    reference: Reference,
    referrers: bool,
    /// Those that a Dockerfile or a Compose file asks for beyond the list's own.
    platforms: BTreeSet<String>,
    via: Vec<Via>,
    place: String,
}

/// An image, and its configurations if they are still to be inspected.
struct Walked {
    image: Image,
    configs: Option<Vec<Blob>>,
}

pub async fn pins(job: &Job) -> Result<Vec<Image>> {
    let mut images: Vec<Image> = Vec::new();
    for Walked { mut image, configs } in walk_all(job).await? {
        if let Some(configs) = configs {
            let pin = Pin::from(image.clone());
            let blobs = pin.rows().flat_map(Wanted::all).filter(|part| part.is_part(key::BLOB)).collect();
            job.session.each(blobs, |blob| async move { Ok(fill(&job.session.upstreams, &blob).await?) }).await?;
            for config in configs {
                image
                    .findings
                    .extend(job.session.examine(Subject::new(OCI, "config", None::<String>), config).await?.findings);
            }
        }
        // A tag may be named both with and without its digest.
        match images.iter_mut().find(|known| known.package() == image.package() && known.sha256 == image.sha256) {
            Some(known) => {
                let asked = has_referrers(known) || has_referrers(&image);
                known.via.extend(image.via);
                known.manifests.extend(image.manifests);
                known.blobs.extend(image.blobs);
                known.findings.extend(image.findings);
                set_has_referrers(known, asked);
            }
            None => images.push(image),
        }
    }
    for image in &mut images {
        image.findings.sort();
        image.findings.dedup();
    }
    Ok(images)
}

pub async fn items(job: &Job) -> Result<Vec<Item>> {
    let pins: Vec<Pin> = walk_all(job).await?.into_iter().map(|walked| walked.image.into()).collect();
    Ok(pins.iter().flat_map(Item::of_pin).collect())
}

async fn walk_all(job: &Job) -> Result<Vec<Walked>> {
    let budget = &Budget::of_memory(ANNOTATIONS_LIMIT_MIB, "the annotations of the list's images", "Split the list");
    let walk = |want: Want| async move {
        let walked = want.keep_or_walk(job, budget).await;
        walked.map_err(|error| error.context(format_args!("{}: {}", want.place, want.package())))
    };
    job.session.each_with_grace(QUOTA_GRACE, wants(job)?, walk).await
}

fn wants(job: &Job) -> Result<Vec<Want>> {
    let allowlist = job.request.allowlist();
    let of_rules = allowlist
        .rules::<OciRule>()
        .iter()
        .map(|rule| (&rule.name, &rule.terms.version, rule.terms.referrers, None, Via::Rule, allowlist.place(rule)));
    let of_lockfiles = job.request.inputs::<ImageInputs>().images().map(|(entry, image)| {
        (
            &image.name,
            &image.reference,
            false,
            Some(&image.platforms),
            Via::Lockfile(entry.clone()),
            image.place.clone(),
        )
    });
    let mut wants: BTreeMap<_, Want> = BTreeMap::new();
    for (name, reference, referrers, platforms, via, place) in of_rules.chain(of_lockfiles) {
        let want = Want {
            name: name.clone(),
            reference: reference.clone(),
            referrers,
            platforms: BTreeSet::new(),
            via: Vec::new(),
            place,
        };
        if job.request.denies(&want.package()) {
            job.warn_denied(&want.place, &want.package());
            continue;
        }
        require_upstream(&job.session.config, OCI, split_name(name).0, &want.place)?;
        let want = wants.entry((name, reference)).or_insert(want);
        want.referrers |= referrers;
        want.platforms.extend(platforms.into_iter().flatten().cloned());
        want.via.push(via);
    }
    Ok(wants.into_values().collect())
}

impl Want {
    fn package(&self) -> Package {
        Package::new(OCI, &self.name, Some(&self.reference.to_string()))
    }

    async fn keep_or_walk(&self, job: &Job, budget: &Budget) -> Result<Walked> {
        let Reference { tag, digest } = &self.reference;
        let mut named = job.old().of(OCI).filter(|old| old.package.name == self.name).map(Image::from);
        let old = named.find(|old| old.tag == *tag && digest.is_none_or(|digest| digest == old.sha256));
        drop(named);
        let old = old.as_ref();
        let kept = old.filter(|_| !job.upgrade);
        let is_whole =
            |kept: &&Image| job.is_intact() && job.has_same_targets() && has_referrers(kept) == self.referrers;
        // A lock does not say which further platforms it has.
        if let Some(kept) = kept.filter(is_whole).filter(|_| self.platforms.is_empty() || job.from_pins) {
            return Ok(Walked { image: Image { via: self.via.clone(), ..kept.clone() }, configs: None });
        }
        let top = Reference { tag: tag.clone(), digest: kept.map(|kept| kept.sha256).or(*digest) };
        let (blob, document) =
            Registries::of(&job.session.upstreams).manifest(&self.name, &top).await?.ok_or_else(|| match kept {
                Some(kept) => Error::failed(format!(
                    "the registry no longer has the pinned {}. `door lock --upgrade` moves on",
                    kept.sha256.prefixed()
                )),
                None => Error::failed("the registry does not have it. Check the name and the tag"),
            })?;
        if let Some(old) = old.filter(|old| old.sha256 != blob.sha256) {
            job.warn(format!(
                "{} has moved from {} to {}",
                old.package(),
                old.sha256.prefixed(),
                blob.sha256.prefixed()
            ));
        }
        self.walk(job, budget, blob, document).await
    }

    async fn walk(&self, job: &Job, budget: &Budget, top: Blob, document: Document) -> Result<Walked> {
        let (manifests, blobs, findings) = Default::default();
        let (name, tag, via) = (self.name.clone(), self.reference.tag.clone(), self.via.clone());
        let mut image = Image { name, tag, sha256: top.sha256, via, referrers: None, manifests, blobs, findings };
        let (mut configs, mut seen, mut others) = (Vec::new(), HashSet::from([top.sha256]), BTreeSet::new());
        let (mut level, mut has_platform, mut has_referrer) = (vec![(top, document)], false, false);
        let further: Vec<_> = self.platforms.iter().map(|platform| further_platform(platform)).collect();
        let (platforms, mut missing) = ([&job.request.allowlist().platforms[..], &further].concat(), further);
        let is_index = matches!(level[0].1.children, Children::Index(_));
        while !level.is_empty() {
            let (mut next, mut listed) = (Vec::new(), BTreeSet::new());
            for (blob, document) in level {
                let kept = document.annotations.iter().filter(|_| document.subject.is_some());
                budget.spend(kept.map(|(key, value)| 128 + key.len() + value.len()).sum())?;
                image.manifests.push(document.pin(blob));
                match document.children {
                    Children::Index(children) => {
                        let offered = || children.iter().filter_map(|child| child.platform.as_ref());
                        missing.retain(|wanted| !offered().any(|own| runs_on(own, wanted)));
                        next.extend(select(children, &platforms, &mut others).iter().map(|child| child.blob))
                    }
                    Children::Image { config, layers } => {
                        has_platform |= document.subject.is_none() || blob == top;
                        configs.push(config.blob);
                        image.blobs.extend(layers.iter().chain([&*config]).map(|part| part.blob));
                    }
                }
                if self.referrers {
                    let referrers = Registries::of(&job.session.upstreams).referrers(&self.name, blob.sha256).await?;
                    listed.extend(referrers.iter().map(|referrer| referrer.blob));
                    check_size(listed.iter().copied())?;
                }
            }
            next.retain(|child| seen.insert(child.sha256));
            listed.retain(|referrer| seen.insert(referrer.sha256));
            has_referrer |= !listed.is_empty();
            next.extend(listed);
            let walked = image.manifests.iter().map(|manifest| Blob { sha256: manifest.sha256, size: manifest.size });
            check_size(walked.chain(next.iter().copied()))?;
            level = job.session.each_with_grace(QUOTA_GRACE, next, |child| self.child(job, child)).await?;
        }
        if !has_platform {
            let others = others.into_iter().take(32).collect::<Vec<_>>().join(", ");
            return Err(Error::failed(format!(
                "it has no image for the listed platforms, only for [{others}]. Change `platforms`"
            )));
        }
        if self.referrers && !has_referrer {
            job.warn(format!(
                "{}: the registry lists no referrer of {}, so no signature is pinned. One that is kept under a tag \
                 needs a rule of its own",
                self.place,
                self.package()
            ));
        }
        set_has_referrers(&mut image, self.referrers);
        for platform in missing.iter().filter(|_| is_index) {
            job.warn(format!("{}: {} has no image for {platform}. Correct the platform", self.place, self.package()));
        }
        Ok(Walked { image, configs: Some(configs) })
    }

    async fn child(&self, job: &Job, promised: Blob) -> Result<(Blob, Document)> {
        let reference = Reference { tag: None, digest: Some(promised.sha256) };
        match Registries::of(&job.session.upstreams).manifest(&self.name, &reference).await? {
            Some((blob, document)) if blob == promised => Ok((blob, document)),
            Some(_) => Err(Error::failed(format!("its index gives {reference} a wrong size. Have it pushed again"))),
            None => Err(Error::failed(format!(
                "the registry lacks its manifest {reference}. Have it pushed again, or change `platforms`"
            ))),
        }
    }
}

/// Docker knows more platforms than a list may name.
fn further_platform(text: &str) -> Platform {
    let mut parts = text.split('/').map(str::to_owned);
    let (os, arch) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    Platform::One { os, arch, variant: parts.next(), musl: false }
}

fn check_size(manifests: impl Iterator<Item = Blob>) -> Result<()> {
    let (count, bytes) = manifests.fold((0, 0), |(count, bytes), blob| (count + 1, blob.size.saturating_add(bytes)));
    let excess = match (count > MANIFEST_LIMIT, bytes > MANIFEST_BYTES_LIMIT) {
        (true, _) => format!("it has over {MANIFEST_LIMIT} manifests"),
        (_, true) => "its manifests are over the limit of 16 MiB".into(),
        _ => return Ok(()),
    };
    Err(Error::failed(format!("{excess}. List fewer platforms, or no referrers")))
}

/// The children for `platforms`, with their attestations. The platforms of the rest go to `others`.
fn select(children: Vec<Descriptor>, platforms: &[Platform], others: &mut BTreeSet<String>) -> Vec<Descriptor> {
    let is_manifest =
        |child: &Descriptor| child.media_type.is_empty() || MEDIA_TYPES.contains(&child.media_type.as_str());
    let (attestations, mut kept): (Vec<_>, Vec<_>) =
        children.into_iter().filter(is_manifest).partition(|child| child.attests().is_some());
    kept.retain(|child| {
        let Some(own) = child.platform.as_ref().filter(|own| !platforms.iter().any(|wanted| runs_on(own, wanted)))
        else {
            return true;
        };
        let variant = own.variant.as_ref().map(|variant| format!("/{variant}")).unwrap_or_default();
        others.insert(clip(&format!("{}/{}{variant}", own.os, own.architecture), 60).to_owned());
        false
    });
    let digests: HashSet<_> = kept.iter().map(|child| Some(child.blob.sha256)).collect();
    kept.extend(attestations.into_iter().filter(|child| digests.contains(&child.attests())));
    kept
}

fn runs_on(own: &manifest::Platform, wanted: &Platform) -> bool {
    let Platform::One { os, arch, variant, .. } = wanted else { return true };
    let usual = match arch.as_str() {
        "amd64" => "v1",
        "arm64" => "v8",
        "arm" => "v7",
        _ => "",
    };
    let own_variant = own.variant.as_deref().filter(|variant| !variant.is_empty()).unwrap_or(usual);
    // A later level of amd64 or arm64 also runs the base one, which is often all that an index has.
    let fits = own_variant == variant.as_deref().unwrap_or(usual) || own_variant == usual && arch != "arm";
    own.os == *os && own.architecture == *arch && fits
}

/// Whether it was pinned with whatever referrers it had.
fn has_referrers(image: &Image) -> bool {
    let others = image.manifests.iter().filter(|manifest| manifest.sha256 != image.sha256);
    let mut referrers = others.filter_map(|manifest| manifest.refers.as_ref());
    image.referrers.unwrap_or_else(|| referrers.any(|of| of.artifact_type.as_deref() != Some(BUILDKIT_ATTESTATION)))
}

fn set_has_referrers(image: &mut Image, asked: bool) {
    image.referrers = None;
    image.referrers = (has_referrers(image) != asked).then_some(asked);
}
