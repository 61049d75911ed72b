//! A container registry's pull API: manifests, blobs and referrers.

use std::io::Read;
use std::sync::Arc;

use http::Method;
use http::header::ACCEPT;

use super::manifest::{Children, Descriptor, Document, MEDIA_TYPES, OCI_INDEX, SIZE_LIMIT};
use super::{Reference, parse_name, split_name};
use crate::digest::stated::Checksum;
use crate::digest::{Blob, Digest};
use crate::ecosystems::OCI;
use crate::error::{Error, Result};
use crate::model::Package;
use crate::model::v1::key;
use crate::policy::Wanted;
use crate::upstream::{
    Delivery, Expected, Fault, Fetched, FillError, Kind, Recent, Remote, UpstreamRequest, Upstreams, below, blocking,
    header, if_present,
};

const REFERRER_PAGE_LIMIT: usize = 100;
/// Of all those pages together.
const REFERRER_BYTES_LIMIT: usize = 8 << 20;
const DIGEST: &str = "docker-content-digest";

/// The configured container registries.
#[derive(Clone)]
pub struct Registries {
    upstreams: Upstreams,
    memory: Arc<Memory>,
}

struct Memory {
    /// Registries ration manifest requests, and several lists may name one tag.
    manifests: Recent<Option<(Blob, Document)>>,
}

/// What a registry says of a reference today.
pub enum Listed {
    At(Digest),
    Missing,
    /// It gave a token for the repository and then refused that, as Docker Hub does for one that is gone.
    Withheld,
}

impl Default for Memory {
    fn default() -> Self {
        Self { manifests: Recent::new(64 << 20, |found| found.as_ref().map_or(0, |(blob, _)| 8 * blob.size as usize)) }
    }
}

impl Registries {
    pub fn of(upstreams: &Upstreams) -> Self {
        Self { upstreams: upstreams.clone(), memory: upstreams.memory() }
    }

    /// Puts a manifest or an index in the store and reads it. A digest wins over a tag. `name` is in full.
    pub async fn manifest(&self, name: &str, reference: &Reference) -> Result<Option<(Blob, Document)>> {
        let (remote, _) = self.upstreams.registry(OCI, split_name(name).0)?;
        let package = Package::new(OCI, name, Some(&reference.to_string()));
        let find = async {
            // Docker Hub counts each GET of a manifest and no HEAD. So a lock that has run out of them keeps what it
            // got, and the next one goes on from there.
            let head = match reference.digest {
                Some(_) => None,
                None => head(remote, &self.request_reference(name, reference)?).await?,
            };
            match self.stored_manifest(reference.digest.or(head.as_ref().and_then(announced))).await? {
                Some(body) => {
                    Ok(Some((Blob::of(&body), parse(&body, head.as_ref().map_or("", Fetched::content_type))?)))
                }
                None => self.fetch_manifest(remote, &package, reference).await,
            }
        };
        let found = self.memory.manifests.get(name, &reference.to_string(), find).await;
        found.map_err(|fault| remote.context(&package, fault))
    }

    /// Asks the registry whatever the store holds, and downloads the manifest only where HEAD does not tell.
    pub async fn listing(&self, name: &str, reference: &Reference) -> Result<Listed> {
        let (remote, _) = self.upstreams.registry(OCI, split_name(name).0)?;
        let package = Package::new(OCI, name, Some(&reference.to_string()));
        let request = self.request_reference(name, reference)?;
        let find = async {
            // A sign-in form answers HEAD too.
            let head = head(remote, &request)
                .await?
                .filter(|it| announced(it).is_some() || it.content_type().contains("/vnd."));
            if let Some(digest) = head.and_then(|head| reference.digest.or(announced(&head))) {
                return Ok(Listed::At(digest));
            }
            match self.fetch_manifest(remote, &package, reference).await {
                Ok(found) => Ok(found.map_or(Listed::Missing, |(blob, _)| Listed::At(blob.sha256))),
                Err(Fault { kind: Kind::Refused(status), .. })
                    if matches!(status.as_u16(), 401 | 403) && remote.knows_repository_of(&request) =>
                {
                    Ok(Listed::Withheld)
                }
                Err(fault) => Err(fault),
            }
        };
        find.await.map_err(|fault| remote.context(&package, fault))
    }

    /// The manifests that name `subject` as theirs: signatures, bills of materials and the like.
    pub async fn referrers(&self, name: &str, subject: Digest) -> Result<Vec<Descriptor>> {
        let (remote, _) = self.upstreams.registry(OCI, split_name(name).0)?;
        let list = async {
            let mut request = self.request(name, &format!("referrers/{}", subject.prefixed()))?.with(ACCEPT, OCI_INDEX);
            let (mut referrers, mut bytes) = (Vec::new(), 0);
            for number in 0..REFERRER_PAGE_LIMIT {
                let page = match remote.page(&request, SIZE_LIMIT).await {
                    // A registry without this API keeps the list under a tag.
                    Err(Fault { kind: Kind::Refused(_), .. }) if number == 0 => {
                        return self.tagged_referrers(remote, name, subject).await;
                    }
                    page => page?,
                };
                bytes += page.body.len();
                if bytes > REFERRER_BYTES_LIMIT {
                    return Err(Fault::lasting("its list of referrers is over the limit of 8 MiB. Tell its owner"));
                }
                referrers.extend(listed(&page.body)?);
                match page.next() {
                    Some(next) if next.origin() == request.url.origin() => request.url = next,
                    Some(_) => {
                        return Err(Fault::lasting("its referrers go on at another host. Make that the upstream"));
                    }
                    None => return Ok(referrers),
                }
            }
            Err(Fault::lasting(format!("its referrers run past {REFERRER_PAGE_LIMIT} pages. Tell its owner")))
        };
        list.await.map_err(|fault| remote.context(format!("the referrers of oci:{name}@{}", subject.prefixed()), fault))
    }

    /// The list is a manifest, and so it is kept like one, against the registry's quota.
    async fn tagged_referrers(&self, remote: &Remote, name: &str, subject: Digest) -> Result<Vec<Descriptor>, Fault> {
        let tag = format!("sha256-{subject}");
        let request = self.request_manifest(name, &tag)?;
        let known = match if_present(remote.page(&as_head(&request), 0).await) {
            // A registry without HEAD may give 404 too, but then also for the subject.
            Ok(None) if head(remote, &self.request_manifest(name, &subject.prefixed())?).await?.is_some() => {
                return Ok(Vec::new());
            }
            Err(Fault { kind: Kind::Refused(_) | Kind::Passing { .. }, .. }) => None,
            answer => answer?.as_ref().and_then(announced),
        };
        if let Some(body) = self.stored_manifest(known).await? {
            return listed(&body);
        }
        let Some(page) = if_present(remote.page(&request, SIZE_LIMIT).await)? else { return Ok(Vec::new()) };
        let (referrers, package) = (listed(&page.body)?, Package::new(OCI, name, Some(&tag)));
        let expected = Expected { sha256: announced(&page), size: None };
        self.upstreams.deliver_bytes(Delivery::new(remote, &package, expected), page.body).await?;
        Ok(referrers)
    }

    /// Brings a pinned manifest or blob.
    pub async fn fill(&self, wanted: &Wanted) -> Result<(), FillError> {
        let Wanted { package, blob, .. } = wanted;
        let (remote, _) = self.upstreams.registry(OCI, split_name(&package.name).0)?;
        let request = match wanted.is_part(key::BLOB) {
            true => self.request_blob(&package.name, blob.sha256)?,
            false => self.request_manifest(&package.name, &blob.sha256.prefixed())?,
        };
        let delivery = Delivery::new(remote, package, (*blob).into());
        self.upstreams.fill(delivery, self.upstreams.deliver(delivery, &request)).await
    }

    pub fn request_manifest(&self, name: &str, tag_or_digest: &str) -> Result<UpstreamRequest> {
        Ok(self.request(name, &format!("manifests/{tag_or_digest}"))?.with(ACCEPT, &MEDIA_TYPES.join(", ")))
    }

    fn request_reference(&self, name: &str, reference: &Reference) -> Result<UpstreamRequest> {
        let wanted = reference.digest.as_ref().map(Digest::prefixed).or(reference.tag.clone()).unwrap_or_default();
        self.request_manifest(name, &wanted)
    }

    pub fn request_blob(&self, name: &str, digest: Digest) -> Result<UpstreamRequest> {
        self.request(name, &format!("blobs/{}", digest.prefixed()))
    }

    /// A `url` with `/v2/` in it is taken as it is, so that it can name a project of a mirror.
    fn request(&self, name: &str, path: &str) -> Result<UpstreamRequest> {
        let name = parse_name(name).map_err(Error::usage)?;
        let (registry, repository) = split_name(&name);
        let (_, home) = self.upstreams.registry(OCI, registry)?;
        let root = if below(home, "").path().contains("/v2/") { below(home, "") } else { below(home, "v2/") };
        let project = root.path().split_once("/v2/").map_or("", |(_, project)| project);
        let url = below(&root, &format!("{repository}/{path}"));
        Ok(UpstreamRequest { repository: Some(format!("{project}{repository}")), ..UpstreamRequest::get(url) })
    }

    async fn stored_manifest(&self, digest: Option<Digest>) -> Result<Option<Vec<u8>>, Fault> {
        let (store, Some(digest)) = (self.upstreams.store().clone(), digest) else {
            return Ok(None);
        };
        let read = move |file: std::fs::File| {
            let mut body = Vec::new();
            file.take(SIZE_LIMIT + 1).read_to_end(&mut body).ok().map(|_| body)
        };
        Ok(blocking(move || store.read(digest).map(|file| file.and_then(read))).await??)
    }

    async fn fetch_manifest(
        &self,
        remote: &Remote,
        package: &Package,
        reference: &Reference,
    ) -> Result<Option<(Blob, Document)>, Fault> {
        let request = self.request_reference(&package.name, reference)?;
        let Some(page) = if_present(remote.page(&request, SIZE_LIMIT).await)? else {
            return Ok(None);
        };
        let document = parse(&page.body, page.content_type());
        // For schema 1, the header is not the body's digest at all.
        let announced = announced(&page).filter(|_| document.is_ok());
        let expected = Expected { sha256: reference.digest.or(announced), size: None };
        let by_other_algorithm = header(&page.headers, DIGEST).and_then(|digest| digest.split_once(':'));
        let checksums = &Checksum::beside_sha256(by_other_algorithm.into_iter());
        let delivery = Delivery { checksums, ..Delivery::new(remote, package, expected) };
        let blob = self.upstreams.deliver_bytes(delivery, page.body).await?;
        Ok(Some((blob, document?)))
    }
}

/// `None` after a refusal or a failure: some registries have no HEAD, and only a GET brings the reason.
async fn head(remote: &Remote, request: &UpstreamRequest) -> Result<Option<Fetched>, Fault> {
    match remote.page(&as_head(request), 0).await {
        Err(Fault { kind: Kind::Refused(_) | Kind::Passing { .. }, .. }) => Ok(None),
        answer => answer.map(Some),
    }
}

fn as_head(request: &UpstreamRequest) -> UpstreamRequest {
    UpstreamRequest { method: Method::HEAD, ..request.clone() }
}

/// The header is optional, and may use another algorithm.
fn announced(page: &Fetched) -> Option<Digest> {
    header(&page.headers, DIGEST)?.parse().ok()
}

fn parse(body: &[u8], content_type: &str) -> Result<Document, Fault> {
    Document::parse(body, content_type).map_err(|why| {
        Fault::lasting(format!(
            "refused its manifest: {}. Pin another image, or rebuild this one",
            crate::text::printable(&why)
        ))
    })
}

fn listed(index: &[u8]) -> Result<Vec<Descriptor>, Fault> {
    match parse(index, OCI_INDEX)?.children {
        Children::Index(referrers) => Ok(referrers),
        Children::Image { .. } => Ok(Vec::new()),
    }
}
