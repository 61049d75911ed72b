//! One upstream: its credentials, and a request carried through redirects, challenges and retries.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::Response;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use url::Url;

use super::address::Reach;
use super::blocking;
use super::dialer::{Dialer, origin, read_authorities};
use super::echo::Asked;
use super::fault::{Fault, Kind, root_cause};
use super::retry::{Hold, Retries, retry_after};
use super::token_cache::Tokens;
use crate::config::units::{Period, Size};
use crate::config::{Credentials, Fill, Repository, Upstream};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::model::Ecosystem;
use crate::text::{clip, printable};

/// How Go's proxy refuses malware. A scan goes by these words, so an error keeps them whatever else it leaves out.
pub const MALWARE_VERDICT: &str = "considers this module to be malicious";
const REDIRECT_LIMIT: usize = 10;
/// Of each kind: pages have their own slots, so that large files cannot starve them.
const CONCURRENCY: usize = 16;
/// A page may trickle for this many times the upstream's `timeout`.
const PAGE_TIME: u32 = 20;
/// A larger page keeps its slot until it is dropped, so that unparsed pages cannot pile up.
const SMALL_PAGE: usize = 256 << 10;
/// Only one larger page is in memory at a time, of all upstreams: a little gzip can make one of any size.
const LARGE_PAGE: usize = 8 << 20;

static LARGE_PAGES: Semaphore = Semaphore::const_new(1);

pub struct Remote {
    pub ecosystem: Ecosystem,
    pub key: String,
    /// Its table in `door.toml`.
    pub table: String,
    pub repository: Repository,
    /// Credentials go to this URL's origin alone.
    pub(super) home: Option<Url>,
    pub(super) login: Option<Login>,
    pub(super) dialer: Dialer,
    pub(super) tokens: Tokens,
    pub(super) downloads: Semaphore,
    pub(super) hold: Hold,
    pages: Arc<Semaphore>,
    offline: bool,
}

#[derive(Clone)]
pub struct Login {
    pub header: HeaderValue,
    pub is_password: bool,
    secret: SecretString,
}

/// A request, which stays the same through every try.
#[derive(Clone)]
pub struct UpstreamRequest {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
    /// The image repository that a token would be for.
    pub repository: Option<String>,
    /// Whether the upstream itself has said that `url`, wherever that is, takes its credentials.
    pub takes_login: bool,
    /// Where to note each URL that answers, redirects included.
    pub answered: Option<Arc<parking_lot::Mutex<Vec<Url>>>>,
    /// A page that has this digest as it comes is not decoded, since servers label a `.gz` with a `Content-Encoding`.
    pub sha256: Option<Digest>,
}

/// A response, whole and decoded. Drop it before asking for another, which may wait for its room.
pub struct Page {
    /// Where it came from, after redirects.
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    _slot: Option<OwnedSemaphorePermit>,
    _turn: Option<SemaphorePermit<'static>>,
}

impl UpstreamRequest {
    pub fn get(url: Url) -> Self {
        let request = Self {
            method: Method::GET,
            url,
            headers: HeaderMap::new(),
            body: None,
            repository: None,
            takes_login: false,
            answered: None,
            sha256: None,
        };
        request.with(ACCEPT_ENCODING, "identity")
    }

    /// `value` is the door's own text.
    pub fn with(mut self, name: http::HeaderName, value: &str) -> Self {
        self.headers.insert(name, value.parse().expect("the door writes valid headers"));
        self
    }

    /// For an index page, which is not hashed and so may be compressed.
    pub fn page(url: Url, accept: &str) -> Self {
        Self::get(url).with(ACCEPT, accept).with(ACCEPT_ENCODING, "gzip")
    }
}

impl From<Url> for UpstreamRequest {
    fn from(url: Url) -> Self {
        Self::get(url)
    }
}

impl Page {
    pub fn content_type(&self) -> &str {
        header(&self.headers, CONTENT_TYPE).unwrap_or_default()
    }

    /// Where a list goes on.
    pub fn next(&self) -> Option<Url> {
        let lines = self
            .headers
            .get_all(http::header::LINK)
            .into_iter()
            .filter_map(|line| str::from_utf8(line.as_bytes()).ok());
        let mut links = lines.flat_map(|line| line.split('<')).filter_map(|link| link.split_once('>'));
        let is_next = |parameter: &str| {
            let (name, kinds) = parameter.split_once('=').unwrap_or_default();
            name.trim().eq_ignore_ascii_case("rel")
                && kinds.split(['"', ' ', '\t', ',']).any(|it| it.eq_ignore_ascii_case("next"))
        };
        self.url.join(links.find(|(_, parameters)| parameters.split(';').any(is_next))?.0).ok()
    }
}

impl Remote {
    pub(super) fn registry(ecosystem: Ecosystem, key: &str, upstream: &Upstream, fill: Fill) -> Result<Self> {
        let table = table_name(ecosystem, key);
        let read = || {
            let login = upstream.credentials()?.map(|found| Login::new(ecosystem, found)).transpose()?;
            Ok::<_, Error>((login, read_authorities(upstream.ca_file.as_deref())?))
        };
        // A machine behind an air gap shares the configuration, but has no use for the secrets.
        let (login, authorities) = match fill {
            Fill::Never => Default::default(),
            _ => read().map_err(|error| error.context(format!("[{table}]")))?,
        };
        let repository = upstream.repository();
        let own = [&upstream.url].into_iter().chain(&repository.archives).map(|url| &**url);
        let reach = Reach::new(own, &upstream.trusted_hosts);
        let dialer = Dialer::new(&table, reach, authorities, upstream.timeout);
        Ok(Self { home: Some(Url::clone(&upstream.url)), login, repository, ..Self::new(ecosystem, key, dialer, fill) })
    }

    pub(super) fn new(ecosystem: Ecosystem, key: &str, dialer: Dialer, fill: Fill) -> Self {
        Self {
            ecosystem,
            key: key.to_owned(),
            table: table_name(ecosystem, key),
            repository: Repository::default(),
            home: None,
            login: None,
            dialer,
            tokens: Tokens::new(),
            downloads: Semaphore::new(CONCURRENCY),
            hold: Hold::default(),
            pages: Arc::new(Semaphore::new(CONCURRENCY)),
            offline: fill == Fill::Never,
        }
    }

    /// Says which upstream failed, and over what.
    pub fn context(&self, subject: impl std::fmt::Display, fault: Fault) -> Error {
        fault.error.context(format!("{subject} from {}", self.name()))
    }

    pub fn name(&self) -> String {
        match self.ecosystem {
            ecosystem if ecosystem.names_are_urls() => "its host".to_owned(),
            ecosystem => format!("the {ecosystem} upstream {:?}", self.key),
        }
    }

    #[cfg(feature = "record")]
    pub fn has_login(&self) -> bool {
        self.login.is_some()
    }

    /// Whether a refusal is about this request's repository, and not about the credentials.
    pub fn knows_repository_of(&self, request: &UpstreamRequest) -> bool {
        request.repository.as_deref().is_some_and(|repository| self.tokens.was_decided(repository))
    }

    /// Whether this is how forges and hubs answer a stranger about what is deleted or private. To one that has sent a
    /// login, the same status says that the login is wrong.
    pub fn hides(&self, fault: &Fault) -> bool {
        self.login.is_none() && fault.kind == Kind::Refused(StatusCode::UNAUTHORIZED)
    }

    /// Waits until it is time for another try, or gives the fault back.
    pub(super) async fn back_off(
        &self,
        retries: &mut Retries,
        request: &UpstreamRequest,
        fault: Fault,
    ) -> Result<(), Fault> {
        retries.back_off(fault, &origin(&request.url), &self.hold).await
    }

    /// Fetches a response of at most `limit` bytes, trying again after passing faults.
    pub async fn page(&self, request: &UpstreamRequest, limit: u64) -> Result<Page, Fault> {
        let slot = self.pages.clone().acquire_owned().await.ok();
        let mut retries = Retries::default();
        loop {
            match async { self.read(self.open(request).await?, limit, request.sha256).await }.await {
                Ok(page) => return Ok(Page { _slot: slot.filter(|_| page.body.len() > SMALL_PAGE), ..page }),
                Err(fault) => self.back_off(&mut retries, request, fault).await?,
            }
        }
    }

    /// A file's size, if a HEAD request tells it.
    pub async fn size(&self, request: impl Into<UpstreamRequest>) -> Result<Option<u64>, Fault> {
        match self.page(&UpstreamRequest { method: Method::HEAD, ..request.into() }, 0).await {
            Ok(page) => Ok(content_length(&page.headers).filter(|size| *size > 0)),
            // A link that is signed for GET refuses HEAD, and some servers have none or fail on it.
            Err(Fault { kind: Kind::Refused(_) | Kind::Passing { .. }, .. }) => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    /// One try, up to the head of a successful response.
    pub(super) async fn open(&self, request: &UpstreamRequest) -> Result<Response, Fault> {
        self.hold.pass().await;
        let (response, sent) = match &request.repository {
            Some(repository) => self.send_with_token(request, repository).await?,
            None => {
                let login = self.login.as_ref().map(|login| login.header.clone());
                (self.follow(request, self.home.as_ref().zip(login.as_ref())).await?, login)
            }
        };
        self.accept(response, sent.as_ref()).await
    }

    /// Follows redirects, checking each. The authorization goes only to the origin that it is paired with, and to
    /// that of a request which takes the login.
    pub(super) async fn follow(
        &self,
        request: &UpstreamRequest,
        authorization: Option<(&Url, &HeaderValue)>,
    ) -> Result<Response, Fault> {
        if self.offline {
            return Err(Fault::lasting(
                "door.toml has `fill = \"never\"`, so no request is made. \
                 Run this where the upstream may be reached, and bring the store over",
            ));
        }
        let (mut url, mut asked) = (request.url.clone(), Asked::default());
        for _ in 0..=REDIRECT_LIMIT {
            let mut headers = request.headers.clone();
            let is_named = request.takes_login && url.origin() == request.url.origin();
            if let Some((_, value)) = authorization.filter(|(owner, _)| is_named || owner.origin() == url.origin()) {
                headers.insert(AUTHORIZATION, value.clone());
            }
            let mut response = self.dialer.send(request.method.clone(), &url, headers, request.body.clone()).await?;
            request.answered.iter().for_each(|answered| answered.lock().push(url.clone()));
            asked.0.push(url.clone());
            if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
                response.extensions_mut().insert(asked);
                return Ok(response);
            }
            let target = response.headers().get(LOCATION).and_then(|target| str::from_utf8(target.as_bytes()).ok());
            url = target.and_then(|target| url.join(target).ok()).ok_or_else(|| {
                Fault::lasting(format!("{} redirected without saying where to. Tell its owner", origin(&url)))
            })?;
        }
        Err(Fault::lasting(format!(
            "{} redirected more than {REDIRECT_LIMIT} times. Check the URL, and whether it wants a login",
            origin(&url)
        )))
    }

    /// Turns any status but success into a fault. `sent` is the authorization that the request had.
    pub(super) async fn accept(&self, response: Response, sent: Option<&HeaderValue>) -> Result<Response, Fault> {
        let (status, table) = (response.status(), &self.table);
        if matches!(status.as_u16(), 200 | 203 | 206) {
            return Ok(response);
        }
        let kind = match (status.as_u16(), retry_after(response.headers())) {
            (429 | 503, Some(pause)) => Kind::Busy(status, pause),
            (408 | 429 | 500 | 502..=504 | 520..=527, _) => Kind::Passing { tries: 4 },
            (400..=499 | 501, _) => Kind::Refused(status),
            _ => Kind::Lasting,
        };
        let advice = match status.as_u16() {
            401 if self.login.is_some()
                && self.home.as_ref().is_some_and(|home| home.origin() != response.url().origin()) =>
            {
                format!(
                    "Check the credentials under [{table}]. They go only to its `url`, a registry's token realm, and \
                     the `dl` of a cargo index that says `auth-required`"
                )
            }
            401 | 403 if self.login.is_some() => {
                format!("Check the credentials under [{table}], and what they may read")
            }
            401 | 403 if self.home.is_some() => format!(
                "Check the name. If it wants a login, give `username` and `password_env`, or `token_env`, under [{table}]"
            ),
            _ if matches!(kind, Kind::Refused(_)) => {
                "Check the name and the URL; the file may have been removed".into()
            }
            _ => "Try again later".into(),
        };
        let host = origin(response.url());
        let said = self.explanation(response, sent).await.map(|words| format!(" ({words:?})")).unwrap_or_default();
        Err(Fault::new(kind, format!("{host} answered {}{said}. {advice}", status_text(status))))
    }

    /// The upstream's own words for a refusal, unless they repeat a secret.
    async fn explanation(&self, response: Response, sent: Option<&HeaderValue>) -> Option<String> {
        let asked = response.extensions().get::<Asked>()?.clone();
        let logins = (sent.and_then(|sent| sent.to_str().ok()?.rsplit(' ').next()).into_iter())
            .chain(self.login.as_ref().map(|login| login.secret.expose_secret()));
        let page =
            tokio::time::timeout(Duration::from_secs(2), self.read(response, 16 << 10, None)).await.ok()?.ok()?;
        let body = String::from_utf8_lossy(&page.body);
        let json = serde_json::from_str::<serde_json::Value>(&body);
        let words = match &json {
            Ok(json) => json["detail"].as_str().or(json["errors"][0]["message"].as_str()),
            Err(_) => Some(&*body).filter(|_| page.content_type().starts_with("text/plain")),
        };
        let words = words.map(str::trim).filter(|words| !words.is_empty() && !asked.is_repeated_in(words, logins));
        let shown = words.map(|words| clip(words, 300));
        let lacks_verdict = body.contains(MALWARE_VERDICT) && shown.is_none_or(|it| !it.contains(MALWARE_VERDICT));
        if lacks_verdict { Some(MALWARE_VERDICT) } else { shown }.map(str::to_owned)
    }

    /// The next piece of a body.
    pub(super) async fn chunk(&self, response: &mut Response) -> Result<Option<Bytes>, Fault> {
        match tokio::time::timeout(self.dialer.silence.0, response.chunk()).await {
            Ok(chunk) => chunk.map_err(|error| cut(response.url(), &root_cause(error))),
            Err(_) => Err(self.dialer.silent(response.url())),
        }
    }

    pub(super) async fn read(&self, mut response: Response, limit: u64, sha256: Option<Digest>) -> Result<Page, Fault> {
        let url = response.url().clone();
        let too_large =
            || Fault::lasting(format!("{} sent over the limit of {}. Check the URL", origin(&url), Size(limit)));
        let time = Period(self.dialer.silence.0 * PAGE_TIME);
        let (mut started, mut body, mut turn) = (tokio::time::Instant::now(), Vec::new(), None);
        while let Some(chunk) = self.chunk(&mut response).await? {
            if (body.len() + chunk.len()) as u64 > limit {
                return Err(too_large());
            }
            if started.elapsed() > time.0 {
                let advice = format!("Try again, or raise `timeout` under [{}]", self.table);
                return Err(Fault::lasting(format!("{} took over {time} to send a page. {advice}", origin(&url))));
            }
            body.extend_from_slice(&chunk);
            if body.len() > LARGE_PAGE && turn.is_none() {
                turn = LARGE_PAGES.acquire().await.ok();
                started = tokio::time::Instant::now();
            }
        }
        let encoding = header(response.headers(), CONTENT_ENCODING).unwrap_or_default().to_ascii_lowercase();
        if !body.is_empty() && encoding.ends_with("gzip") && sha256.is_none_or(|own| own != Digest::of(&body)) {
            let packed = Bytes::from(body);
            let unpack = |limit: u64| {
                let (packed, url) = (packed.clone(), url.clone());
                blocking(move || inflate(&packed, limit + 1).map_err(|why| cut(&url, &why.to_string())))
            };
            body = unpack(limit.min(LARGE_PAGE as u64)).await??;
            if body.len() > LARGE_PAGE {
                drop(body);
                if turn.is_none() {
                    turn = LARGE_PAGES.acquire().await.ok();
                }
                body = unpack(limit).await??;
            }
        }
        if body.len() as u64 > limit {
            return Err(too_large());
        }
        Ok(Page { url, headers: std::mem::take(response.headers_mut()), body, _slot: None, _turn: turn })
    }
}

impl Login {
    fn new(ecosystem: Ecosystem, credentials: Credentials) -> Result<Self> {
        let (header, is_password, secret) = match credentials {
            Credentials::Basic { username, password } => {
                let pair = BASE64_STANDARD.encode(format!("{username}:{}", password.expose_secret()));
                (format!("Basic {pair}"), true, password)
            }
            Credentials::Token(token) => {
                (format!("{}{}", ecosystem.info().token_scheme, token.expose_secret().trim()), false, token)
            }
        };
        let header = secret_header(&header)
            .ok_or_else(|| Error::usage("the token holds a line break or a control character. Keep the token alone"))?;
        Ok(Self { header, is_password, secret })
    }
}

pub fn secret_header(value: &str) -> Option<HeaderValue> {
    let mut header = HeaderValue::from_str(value).ok()?;
    header.set_sensitive(true);
    Some(header)
}

pub fn header(headers: &HeaderMap, name: impl http::header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub fn content_length(headers: &HeaderMap) -> Option<u64> {
    header(headers, CONTENT_LENGTH)?.parse().ok()
}

pub fn cut(url: &Url, cause: &str) -> Fault {
    let message = format!("the answer from {} was cut short: {}. Try again", origin(url), printable(cause));
    Fault::new(Kind::Passing { tries: 4 }, message)
}

/// How `door.toml` heads an upstream's table.
pub fn table_name(ecosystem: Ecosystem, key: &str) -> String {
    match ecosystem {
        _ if ecosystem.names_are_urls() => format!("upstream.{ecosystem}"),
        _ => format!("upstream.{ecosystem}.{}", toml_edit::Key::new(key)),
    }
}

fn status_text(status: StatusCode) -> String {
    format!("{} {}", status.as_u16(), status.canonical_reason().unwrap_or_default()).trim_end().to_owned()
}

fn inflate(packed: &[u8], limit: u64) -> std::io::Result<Vec<u8>> {
    let mut body = Vec::new();
    flate2::read::MultiGzDecoder::new(packed).take(limit).read_to_end(&mut body)?;
    Ok(body)
}
