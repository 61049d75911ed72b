//! Stands in for the client in a build without the `fleet` feature, where no bucket can be opened.

use bytes::Bytes;
use futures_util::stream::BoxStream;

use super::Object;
use crate::config::{BucketUrl, Fleet};
use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Bucket(std::convert::Infallible);

impl Bucket {
    pub(super) fn open(_: &Fleet) -> Result<Self> {
        Err(Error::usage("this door was built without the `fleet` feature"))
    }

    pub fn url(&self) -> &BucketUrl {
        match self.0 {}
    }

    pub async fn put(&self, _: &str, _: Vec<u8>) -> Result<()> {
        match self.0 {}
    }

    pub(super) async fn put_file(&self, _: &str, _: std::fs::File) -> Result<()> {
        match self.0 {}
    }

    pub(super) async fn stream(&self, _: &str) -> Result<Option<BoxStream<'_, Result<Bytes>>>> {
        match self.0 {}
    }

    pub async fn list(&self, _: &str, _: Option<&str>) -> Result<Vec<Object>> {
        match self.0 {}
    }

    pub(super) async fn folders(&self, _: &str) -> Result<Vec<String>> {
        match self.0 {}
    }
}
