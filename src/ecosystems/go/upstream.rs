//! What is asked of a module proxy.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use url::Url;

use super::GO;
use super::go_mod::GoMod;
use super::spelling::{Kind, escape, rank, version};
use crate::digest::Blob;
use crate::error::{Error, Result};
use crate::model::Package;
use crate::policy::Wanted;
use crate::resolve::not_a_listing;
use crate::upstream::{
    Delivery, Expected, Fault, FillError, MALWARE_VERDICT, Remote, UpstreamRequest, Upstreams, below, if_present,
};

/// For a list of versions, an `.info` or a `go.mod`.
const PAGE_LIMIT: u64 = 1 << 20;

pub struct Proxy<'a> {
    pub upstreams: &'a Upstreams,
    pub remote: &'a Arc<Remote>,
    pub home: &'a Url,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Info {
    pub version: String,
    /// Of its commit, which its author chose.
    pub time: Option<Timestamp>,
}

impl<'a> Proxy<'a> {
    pub fn at(upstreams: &'a Upstreams, key: &str) -> Result<Self> {
        upstreams.registry(GO, key).map(|(remote, home)| Self { upstreams, remote, home })
    }

    /// `None` if it has no such module.
    pub async fn versions(&self, name: &str) -> Result<Option<Vec<String>>> {
        let package = Package::new(GO, name, None);
        let listed = |body: Vec<u8>| {
            let text = String::from_utf8_lossy(&body);
            let firsts = text.lines().filter_map(|line| line.split_whitespace().next());
            let versions = Vec::from_iter(firsts.filter(|first| version(first).is_some()).map(str::to_owned));
            if versions.is_empty() && !text.trim().is_empty() { Err(not_a_listing(&package)) } else { Ok(versions) }
        };
        self.page(&package, "@v/list").await?.map(listed).transpose()
    }

    /// Of a version or a revision, or with none of the newest commit.
    pub async fn info(&self, asked: &Package) -> Result<Option<Info>> {
        let path = asked.version.as_ref().map_or("@latest".into(), |version| format!("@v/{}.info", escape(version)));
        let parse = |body: Vec<u8>| {
            let info = serde_json::from_slice(&body).ok().filter(|info: &Info| version(&info.version).is_some());
            // Go's zero time says that it is unknown.
            let info = info.map(|info| Info { time: info.time.filter(|time| *time > Timestamp::UNIX_EPOCH), ..info });
            info.ok_or_else(|| self.remote.context(asked, Fault::unreadable("its .info", "it names no version")))
        };
        self.page(asked, &path).await?.map(parse).transpose()
    }

    /// Unverified.
    pub async fn go_mod(&self, package: &Package) -> Result<Option<Vec<u8>>> {
        self.page(package, &format!("@v/{}.mod", escape(package.version_text()))).await
    }

    /// The one that says which of these versions were retracted.
    pub async fn newest_go_mod(&self, name: &str, versions: &[String]) -> Result<GoMod> {
        let newest = versions.iter().filter(|it| !it.ends_with("+incompatible")).max_by_key(|it| rank(it));
        let Some(newest) = newest else { return Ok(GoMod::default()) };
        let bytes = match self.go_mod(&Package::new(GO, name, Some(newest))).await {
            // That is said of the newest alone.
            Err(refusal) if calls_malicious(&refusal) => Vec::new(),
            bytes => bytes?.unwrap_or_default(),
        };
        Ok(GoMod::parse(&String::from_utf8_lossy(&bytes)))
    }

    pub async fn keep_go_mod(&self, package: &Package, bytes: Vec<u8>) -> Result<Blob> {
        let delivery = Delivery::new(self.remote, package, Blob::of(&bytes).into());
        let kept = self.upstreams.once(delivery, self.upstreams.deliver_bytes(delivery, bytes)).await;
        kept.map_err(|fault| self.remote.context(package, fault))
    }

    pub async fn download_zip(&self, package: &Package) -> Result<Option<Blob>> {
        let (delivery, request) =
            (Delivery::new(self.remote, package, Expected::default()), self.file(package, Kind::Zip));
        if_present(self.upstreams.deliver(delivery, &request).await)
            .map_err(|fault| self.remote.context(package, fault))
    }

    pub async fn fill(&self, wanted: &Wanted) -> Result<(), FillError> {
        let kind = if wanted.artifact.ends_with(Kind::Zip.ending()) { Kind::Zip } else { Kind::Mod };
        let (delivery, request) =
            (Delivery::new(self.remote, &wanted.package, wanted.blob.into()), self.file(&wanted.package, kind));
        self.upstreams.fill(delivery, self.upstreams.deliver(delivery, &request)).await
    }

    pub fn file(&self, package: &Package, kind: Kind) -> UpstreamRequest {
        self.url(package, &format!("@v/{}{}", escape(package.version_text()), kind.ending())).into()
    }

    async fn page(&self, package: &Package, path: &str) -> Result<Option<Vec<u8>>> {
        let page = if_present(self.remote.page(&self.url(package, path).into(), PAGE_LIMIT).await);
        page.map(|page| page.map(|page| page.body)).map_err(|fault| self.remote.context(package, fault))
    }

    fn url(&self, package: &Package, path: &str) -> Url {
        below(self.home, &format!("{}/{path}", escape(&package.name)))
    }
}

/// Only the words of a proxy's refusal tell this from one for want of a login.
pub fn calls_malicious(refusal: &Error) -> bool {
    let words = refusal.to_string();
    words.contains("answered 403") && words.contains(MALWARE_VERDICT)
}
