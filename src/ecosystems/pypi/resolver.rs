//! How Python's rules become pins, and its pins files.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use url::Url;

use super::inputs::PythonInputs;
use super::upstream::Indexes;
use super::{Pypi, lock};
use crate::digest::Digest;
use crate::error::Result;
use crate::model::{Package, Pin};
use crate::policy::{Allowlist, Lock, Wanted};
use crate::resolve::{Asked, Inputs, Item, Job, Request, Resolver};
use crate::upstream::{FillError, Upstreams};

impl Resolver for Pypi {
    fn inputs(&self, _: &Allowlist) -> Option<Box<dyn Inputs>> {
        Some(Box::new(PythonInputs::default()))
    }

    fn asked(&self, request: &Request, lock: &Lock, is_recorded: &dyn Fn(&Asked) -> bool) -> Asked {
        lock::asked(request, lock, is_recorded)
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
            let project = indexes.project(key, &pin.package.name).await?.unwrap_or_default();
            if let Some(file) = project.files.iter().find(|file| file.sha256 == Some(digest)) {
                let package = Package { version: Some(file.version.to_string()), ..pin.package.clone() };
                indexes.download(key, &package, file).await?;
            }
            Ok(())
        };
        download.boxed()
    }

    fn sample_links<'a>(&self, upstreams: &'a Upstreams, key: &'a str) -> BoxFuture<'a, Result<Vec<Url>>> {
        async { Indexes::of(upstreams).sample_links(key).await }.boxed()
    }
}
