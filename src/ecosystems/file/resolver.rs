//! How the entries of `files` become pins, and their pins files.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{PlainFiles, lock};
use crate::digest::stated::Stated;
use crate::error::Result;
use crate::model::Pin;
use crate::policy::{Lock, Wanted};
use crate::resolve::{Asked, Item, Job, Request, Resolver};
use crate::upstream::{FillError, Upstreams};

impl Resolver for PlainFiles {
    fn asked(&self, request: &Request, _: &Lock, _: &dyn Fn(&Asked) -> bool) -> Asked {
        Asked { lines: request.rule_lines::<Stated>().collect(), settings: serde_json::Value::Null }
    }

    fn resolve<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Pin>>> {
        async { Ok(lock::pins(job).await?.into_iter().map(Pin::from).collect()) }.boxed()
    }

    fn preview<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Item>>> {
        lock::items(job).boxed()
    }

    fn download<'a>(&self, upstreams: &'a Upstreams, wanted: &'a Wanted) -> BoxFuture<'a, Result<(), FillError>> {
        upstreams.file_fill(wanted).boxed()
    }
}
