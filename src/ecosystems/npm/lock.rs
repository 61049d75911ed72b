//! How rules and lockfiles become pins: a walk from each wish through the manifests of the tarballs that answer it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::json;

use super::lockfiles::NpmInputs;
use super::manifest::{Manifest, Need};
use super::pick::{Picked, Picker, Want, budget_of_releases};
use super::reviewer::subject;
use super::rule::NpmRule;
use super::spelling::{Source, Wish, file_name, parse_name, words};
use super::upstream::Registry;
use super::{NPM, Npm, key};
use crate::digest::stated::Checksum;
use crate::error::{AtPath, Error, Result};
use crate::model::{Artifact, Meta, Package, Pin, Via};
use crate::policy::{Allowlist, Lock, Wanted};
use crate::resolve::{Asked, Budget, Inputs, Item, Job, Request, Resolver, changed_hash, json_weight};
use crate::text::{clip, printable};
use crate::upstream::{FillError, Upstreams};

const PIN_LIMIT: usize = 50_000;
/// Of all the dependencies that one list's packages have.
const WISH_LIMIT: usize = 1_000_000;
const MANIFESTS_LIMIT_MIB: usize = 256;

struct Chosen {
    upstream: String,
    /// A dry run has only those that the lock had.
    artifact: Option<Artifact>,
    manifest: Manifest,
    via: BTreeSet<Via>,
    is_followed: bool,
}

impl Resolver for Npm {
    fn inputs(&self, _: &Allowlist) -> Option<Box<dyn Inputs>> {
        Some(Box::new(NpmInputs::default()))
    }

    fn asked(&self, request: &Request, _: &Lock, _: &dyn Fn(&Asked) -> bool) -> Asked {
        let entries = request.inputs::<NpmInputs>().entries().map(|(file, entry)| Asked::line(&(file, entry)));
        let settings = json!([request.platform_names(), request.solver_settings()]);
        Asked { lines: request.rule_lines::<NpmRule>().chain(entries).collect(), settings }
    }

    fn resolve<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Pin>>> {
        async { Ok(pins(job, walk(job).await?)) }.boxed()
    }

    fn preview<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Item>>> {
        let item = |(package, Chosen { artifact, .. }): (Package, Chosen)| {
            let (file, blob) = (file_name(&package.name, package.version_text()), artifact.map(|it| it.blob));
            Item { package, file, sha256: blob.map(|it| it.sha256), size: blob.map(|it| it.size) }
        };
        async move { Ok(walk(job).await?.into_iter().map(item).collect()) }.boxed()
    }

    fn download<'a>(&self, upstreams: &'a Upstreams, wanted: &'a Wanted) -> BoxFuture<'a, Result<(), FillError>> {
        async { Registry::at(upstreams, wanted.upstream())?.fill(wanted).await }.boxed()
    }
}

async fn walk(job: &Job) -> Result<BTreeMap<Package, Chosen>> {
    let (picker, mut chosen) = (Picker::new(job)?, BTreeMap::<Package, Chosen>::new());
    let (mut wants, mut wishes) = (first_wants(job)?, 0);
    let what = format!("the manifests that {} leads to", job.request.allowlist().path.display());
    let held = Budget::of_memory(MANIFESTS_LIMIT_MIB, what, "Split it, and use `extends`");
    let hold = |brought: Chosen| {
        // Its pin holds it once more, as text.
        let text = brought.manifest.to_text();
        held.spend(text.len() + json_weight(&text)).map(|()| brought)
    };
    while !wants.is_empty() {
        let releases = budget_of_releases();
        let picks =
            job.session.each((0..wants.len()).collect(), |at| picker.pick(&wants[at], &chosen, &releases)).await?;
        let (mut new, mut answers) = (BTreeMap::<_, (Picked<'_>, Vec<Checksum>)>::new(), Vec::new());
        for (want, picked) in wants.iter().zip(picks).flat_map(|(want, all)| all.into_iter().map(move |it| (want, it)))
        {
            answers.push((picked.package.clone(), want));
            if !chosen.contains_key(&picked.package) {
                new.entry(picked.package.clone()).or_insert((picked, Vec::new())).1.extend_from_slice(&want.hashes);
            }
        }
        if chosen.len() + new.len() > PIN_LIMIT {
            return Err(too_many(job, PIN_LIMIT, "packages"));
        }
        let new = Vec::from_iter(new.into_values());
        let brought = job
            .session
            .each((0..new.len()).collect(), |at| bring(job, &new[at].0, &new[at].1).map(|it| it.and_then(hold)))
            .await?;
        chosen.extend(new.into_iter().map(|(picked, _)| picked.package).zip(brought));

        let mut next = Vec::new();
        for (package, want) in answers {
            let answer = chosen.get_mut(&package).expect("it was just chosen");
            answer.via.insert(want.via.clone());
            if want.follows && !std::mem::replace(&mut answer.is_followed, true) {
                // A range takes memory by its alternatives.
                wishes += answer.manifest.needs().map(|(_, range, _)| range.split("||").count()).sum::<usize>();
                if wishes > WISH_LIMIT {
                    return Err(too_many(job, WISH_LIMIT, "dependencies"));
                }
                next.extend(dependencies(job, &package, &answer.manifest));
            }
        }
        wants = next;
    }
    Ok(chosen)
}

fn too_many(job: &Job, limit: usize, what: &str) -> Error {
    let path = job.request.allowlist().path.display();
    Error::failed(format!("{path} leads to over {limit} {what} of npm's. Split it, and use `extends`"))
}

fn first_wants(job: &Job) -> Result<Vec<Want>> {
    let list = job.request.allowlist();
    let rules = list.rules::<NpmRule>().iter().map(|rule| Want {
        keep: rule.terms.keep,
        follows: rule.terms.dependencies,
        ..Want::new(&rule.name, rule.terms.version.1.clone(), Via::Rule, list.place(rule))
    });
    let entries = job.request.inputs::<NpmInputs>().entries().map(|(file, entry)| entry.want(file, job));
    rules.map(Ok).chain(entries).collect()
}

fn dependencies(job: &Job, package: &Package, manifest: &Manifest) -> Vec<Want> {
    let want = |(written, wanted, need): (&String, &String, Need)| {
        let known = match Source::of(written, wanted) {
            Source::Registry(name, range) => parse_name(name).ok().zip(Wish::parse(range).ok()),
            // Inspection has a finding for it.
            Source::Local => return None,
            Source::Other => None,
        };
        let Some((name, wish)) = known else {
            let name = printable(clip(written, 80));
            job.warn(format!(
                "{package} takes {name} from no registry, so that is not pinned. Allow its repository or URL"
            ));
            return None;
        };
        Some(Want {
            need,
            ..Want::new(&name, wish, Via::Dependency(package.clone()), format!("a dependency of {package}"))
        })
    };
    manifest.needs().filter_map(want).collect()
}

/// `stated` are the hashes that lockfiles give.
async fn bring(job: &Job, picked: &Picked<'_>, stated: &[Checksum]) -> Result<Chosen> {
    let Picked { upstream, release, .. } = picked;
    let old = picked.old.map(|pin| &pin.artifacts[0]);
    let hashes = [stated, release.as_ref().map_or(&[][..], |release| &release.hashes)].concat();
    let agrees = |old: &&Artifact| hashes.iter().all(|hash| old.meta.get(hash.algorithm()) == Some(hash.hex()));
    let artifact = match old.filter(|_| job.is_intact()).filter(agrees) {
        Some(old) => Some(old.clone()),
        None if job.dry_run => old.cloned(),
        None => Some(download(job, picked, &hashes).await?),
    };
    let artifact = artifact.map(|artifact| match release {
        Some(release) => Artifact { uploaded: release.uploaded, ..with(artifact, key::TAGS, release.tags.join(" ")) },
        None => artifact,
    });
    let manifest = artifact.as_ref().map(Manifest::pinned).or(release.as_ref().map(|it| it.declared.clone()));
    let (via, manifest) = (BTreeSet::new(), manifest.unwrap_or_default());
    Ok(Chosen { upstream: upstream.clone(), artifact, manifest, via, is_followed: false })
}

async fn download(job: &Job, picked: &Picked<'_>, hashes: &[Checksum]) -> Result<Artifact> {
    let (package, old) = (&picked.package, picked.old.map(|pin| &pin.artifacts[0]));
    let registry = Registry::at(&job.session.upstreams, &picked.upstream)?;
    let blob = match (&picked.release, picked.old.and_then(|pin| pin.rows().next())) {
        (Some(release), _) => registry.download(package, &release.tarball, hashes, None).await?,
        (None, Some(row)) => registry.fill(&Wanted::of(row, None)).await.map(|()| row.artifact.blob)?,
        (None, None) => unreachable!("a package that is new was listed, or is pinned"),
    };
    if let Some(old) = old.filter(|old| old.blob != blob) {
        return Err(changed_hash(package, &old.name, old.blob.sha256, blob.sha256));
    }
    let inspected = job.session.examine(subject(&package.name), blob).await?;
    let (unchecked, name) = (if picked.release.is_none() { hashes.to_vec() } else { Vec::new() }, package.to_string());
    let meta = job.session.inspect(move |_, store| {
        let file = store.require(blob)?;
        Checksum::check_all(&unchecked, &file).map_err(|why| Error::failed(format!("{name}: {why}")))?;
        let hash = |algorithm| {
            Checksum::of(algorithm, &file).map(|hash| Some(hash.hex().to_owned())).at("read", store.folder())
        };
        let text =
            inspected.metadata.map(|manifest| io::read_to_string(store.require(manifest)?).at("read", store.folder()));
        // The child's answer is read again, since an archive may have taken it over.
        let manifest = text.transpose()?.as_deref().and_then(Manifest::parse).unwrap_or_default().to_text();
        Ok(Meta::of([
            (key::MANIFEST, Some(manifest)),
            (key::SHA512, hash(key::SHA512)?),
            (key::SHA1, hash(key::SHA1)?),
        ]))
    });
    let new = Artifact { meta: meta.await?, ..Artifact::new(file_name(&package.name, package.version_text()), blob) };
    let tags = Vec::from_iter(old.into_iter().flat_map(|old| words(old, key::TAGS))).join(" ");
    Ok(Artifact { uploaded: old.and_then(|old| old.uploaded), ..with(new, key::TAGS, tags) })
}

fn pins(job: &Job, chosen: BTreeMap<Package, Chosen>) -> Vec<Pin> {
    let inherited = job.request.family[1..].iter().flat_map(|list| list.lock.of(NPM)).map(|pin| &pin.package);
    let names: HashSet<_> = chosen.keys().chain(inherited).map(|package| package.name.clone()).collect();
    let pin = |(package, Chosen { upstream, artifact, manifest, via, .. }): (Package, Chosen)| {
        let is_left_out = |(written, wanted): &(&String, &String)| {
            parse_name(written).is_ok()
                && matches!(Source::of(written, wanted), Source::Registry(name, _) if !names.contains(name))
        };
        let left_out = manifest.optional_dependencies.iter().filter(is_left_out).map(|(name, _)| name.as_str());
        let artifact = with(artifact?, key::LEFT_OUT, Vec::from_iter(left_out).join(" "));
        Some(Pin::new(package, Some(upstream), via.into_iter().collect(), vec![artifact]))
    };
    chosen.into_iter().filter_map(pin).collect()
}

/// An empty value removes the key.
fn with(artifact: Artifact, key: &str, value: String) -> Artifact {
    let others =
        artifact.meta.iter().filter(|(own, _)| *own != key).map(|(key, value)| (key.to_owned(), value.to_owned()));
    let meta = others.chain((!value.is_empty()).then(|| (key.to_owned(), value))).collect();
    Artifact { meta, ..artifact }
}
