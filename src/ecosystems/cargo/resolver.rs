//! How cargo's rules become pins, and its pins files.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use url::Url;

use super::lockfile::CargoInputs;
use super::rule::CargoRule;
use super::upstream::Indexes;
use super::{Cargo, lock};
use crate::digest::Digest;
use crate::error::Result;
use crate::model::Pin;
use crate::policy::{Allowlist, Lock, Wanted};
use crate::resolve::{Asked, Inputs, Item, Job, Request, Resolver};
use crate::upstream::{FillError, Upstreams};

impl Resolver for Cargo {
    fn inputs(&self, _: &Allowlist) -> Option<Box<dyn Inputs>> {
        Some(Box::new(CargoInputs::default()))
    }

    fn asked(&self, request: &Request, _: &Lock, _: &dyn Fn(&Asked) -> bool) -> Asked {
        let locked = request.inputs::<CargoInputs>().crates();
        let locked = locked.map(|(entry, locked)| Asked::line(&(entry, &locked.name, &locked.version, locked.sha256)));
        Asked { lines: request.rule_lines::<CargoRule>().chain(locked).collect(), settings: request.solver_settings() }
    }

    fn resolve<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Pin>>> {
        async { Ok(lock::pins(job).await?.into_iter().map(Pin::from).collect()) }.boxed()
    }

    fn preview<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Item>>> {
        lock::items(job).boxed()
    }

    fn download<'a>(&self, upstreams: &'a Upstreams, wanted: &'a Wanted) -> BoxFuture<'a, Result<(), FillError>> {
        async { Indexes::of(upstreams).fill(wanted).await }.boxed()
    }

    fn download_earlier<'a>(
        &self,
        upstreams: &'a Upstreams,
        pin: &'a Pin,
        digest: Digest,
    ) -> BoxFuture<'a, Result<()>> {
        let download = async move {
            let (indexes, key) = (Indexes::of(upstreams), pin.upstream.as_deref().unwrap_or_default());
            let entries = indexes.index(key, &pin.package.name).await?.unwrap_or_default();
            if let Some(entry) = entries.iter().find(|entry| entry.sha256 == digest) {
                indexes.download(key, entry).await?;
            }
            Ok(())
        };
        download.boxed()
    }

    fn sample_links<'a>(&self, upstreams: &'a Upstreams, key: &'a str) -> BoxFuture<'a, Result<Vec<Url>>> {
        async { Ok(vec![Indexes::of(upstreams).sample_link(key).await?]) }.boxed()
    }
}
