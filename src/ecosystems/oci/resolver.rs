//! How rules for images become pins, and their pins files.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::json;

use super::lockfiles::ImageInputs;
use super::rule::OciRule;
use super::upstream::Registries;
use super::{Oci, lock};
use crate::error::Result;
use crate::model::Pin;
use crate::policy::{Allowlist, Lock, Wanted};
use crate::resolve::{Asked, Inputs, Item, Job, Request, Resolver};
use crate::upstream::{FillError, Upstreams};

impl Resolver for Oci {
    fn inputs(&self, allowlist: &Allowlist) -> Option<Box<dyn Inputs>> {
        Some(Box::new(ImageInputs::new(allowlist)))
    }

    fn asked(&self, request: &Request, _: &Lock, _: &dyn Fn(&Asked) -> bool) -> Asked {
        let named = request.inputs::<ImageInputs>().images().flat_map(|(entry, image)| {
            let further =
                image.platforms.iter().map(move |one| Asked::line(&(entry, &image.name, &image.reference, one)));
            further.chain([Asked::line(&(entry, &image.name, &image.reference))])
        });
        Asked {
            lines: request.rule_lines::<OciRule>().chain(named).collect(),
            settings: json!(request.platform_names()),
        }
    }

    fn resolve<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Pin>>> {
        async { Ok(lock::pins(job).await?.into_iter().map(Pin::from).collect()) }.boxed()
    }

    fn preview<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Item>>> {
        lock::items(job).boxed()
    }

    fn download<'a>(&self, upstreams: &'a Upstreams, wanted: &'a Wanted) -> BoxFuture<'a, Result<(), FillError>> {
        async { Registries::of(upstreams).fill(wanted).await }.boxed()
    }
}
