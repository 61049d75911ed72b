//! Just enough S3, in memory: get, put, upload in parts, and list. Signatures are not checked.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::TokioIo;
use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::Runtime;

/// Small, so that every listing of note has several pages.
const PAGE_SIZE: usize = 5;

pub struct Bucket {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    _runtime: Runtime,
}

#[derive(Default)]
pub struct State {
    pub objects: BTreeMap<String, Vec<u8>>,
    /// Requests that match one of these, as `KEY-ID METHOD OBJECT`, are refused.
    pub refused: Vec<&'static str>,
    pub redirect: Option<String>,
    /// The objects that are listed as written a year before the others.
    pub old: Vec<String>,
    /// What it answers to every listing.
    pub listing: Option<String>,
    /// Whether an upload must have a checksum, as under Object Lock, or must have none.
    pub checksums: Option<bool>,
    /// How long it takes over each upload.
    pub upload_time: Duration,
    /// The status and code with which it refuses the next upload.
    pub passing_fault: Option<(u16, &'static str)>,
    /// How long it takes to join the parts of one.
    pub joining_time: Duration,
    parts: HashMap<String, Vec<u8>>,
}

impl Bucket {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, state) = (listener.local_addr().unwrap(), Arc::<Mutex<State>>::default());
        let shared = state.clone();
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let state = shared.clone();
                let service = hyper::service::service_fn(move |request| answer(state.clone(), request));
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service),
                );
            }
        });
        Self { address, state, _runtime: runtime }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Removes and gives the objects whose key has `part` in it.
    pub fn take(&self, part: &str) -> BTreeMap<String, Vec<u8>> {
        self.state().objects.extract_if(.., |key, _| key.contains(part)).collect()
    }

    pub fn count(&self, part: &str) -> usize {
        self.state().objects.keys().filter(|key| key.contains(part)).count()
    }
}

async fn answer(state: Arc<Mutex<State>>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let is_upload = head.method == Method::PUT;
    let upload_time = state.lock().upload_time;
    if is_upload && !upload_time.is_zero() {
        tokio::time::sleep(upload_time).await;
    }
    if head.method == Method::POST && head.uri.query().is_some_and(|query| query.contains("uploadId")) {
        let joining_time = state.lock().joining_time;
        tokio::time::sleep(joining_time).await;
    }
    let body = body.collect().await.map(|body| body.to_bytes().to_vec()).ok();
    let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
    let key = head.uri.path().trim_start_matches("/door").trim_start_matches('/');
    let key_id = head.headers["authorization"].to_str().unwrap().split(['=', '/']).nth(1).unwrap();
    let (state, summary) = (&mut *state.lock(), format!("{key_id} {} {key}", head.method));
    let is_refused = state.refused.iter().any(|pattern| wildmatch::WildMatch::new(pattern).matches(&summary));
    let mut response =
        Response::builder().header("etag", "\"0\"").header("last-modified", "Thu, 01 Jan 2026 00:00:00 GMT");
    let (status, body) = match (body, &state.redirect) {
        (_, Some(location)) => {
            response = response.header("location", location);
            (307, Vec::new())
        }
        _ if is_upload && state.checksums == Some(!head.headers.contains_key("x-amz-checksum-sha256")) => {
            (400, b"<Error><Code>InvalidRequest</Code></Error>".into())
        }
        _ if is_upload && let Some((status, code)) = state.passing_fault.take() => {
            state.upload_time = Duration::ZERO;
            (status, format!("<Error><Code>{code}</Code></Error>").into())
        }
        (Some(body), _) if !is_refused => state.carry_out(&head.method, key, &query, body),
        _ => (403, b"<Error><Code>AccessDenied</Code></Error>".into()),
    };
    Ok(response.status(status).header("content-length", body.len()).body(body.into()).unwrap())
}

impl State {
    fn carry_out(
        &mut self,
        method: &Method,
        key: &str,
        query: &HashMap<String, String>,
        body: Vec<u8>,
    ) -> (u16, Vec<u8>) {
        match (method.as_str(), query.contains_key("uploadId")) {
            ("GET", _) if key.is_empty() => {
                return (200, self.listing.clone().unwrap_or_else(|| self.list(query)).into());
            }
            ("GET", _) => return self.objects.get(key).map_or((404, Vec::new()), |object| (200, object.clone())),
            ("PUT", false) => drop(self.objects.insert(key.into(), body)),
            ("PUT", true) => self.parts.entry(key.into()).or_default().extend(body),
            ("POST", true) => self.objects.extend(self.parts.remove_entry(key)),
            _ => {}
        }
        (200, b"<Result><UploadId>1</UploadId><ETag>0</ETag></Result>".into())
    }

    fn list(&self, query: &HashMap<String, String>) -> String {
        let prefix = &query["prefix"];
        let after = query.get("continuation-token").or(query.get("start-after"));
        let entry = |key: &String| match key[prefix.len()..].find('/').filter(|_| query.contains_key("delimiter")) {
            Some(slash) => key[..=prefix.len() + slash].to_owned(),
            None => key.clone(),
        };
        let entries = self.objects.keys().filter(|key| key.starts_with(prefix)).map(entry);
        let entries: BTreeSet<_> = entries.filter(|entry| Some(entry) > after).collect();
        let page = entries.iter().take(PAGE_SIZE).map(|entry| match self.objects.get(entry).map(Vec::len) {
            Some(size) => format!(
                "<Contents><Key>{entry}</Key><Size>{size}</Size><LastModified>{}-01-01T00:00:00Z</LastModified></Contents>",
                if self.old.contains(entry) { 2025 } else { 2026 }
            ),
            None => format!("<CommonPrefixes><Prefix>{entry}</Prefix></CommonPrefixes>"),
        });
        let last = entries.iter().nth(PAGE_SIZE - 1).filter(|_| entries.len() > PAGE_SIZE);
        let next = last.map(|last| format!("<NextContinuationToken>{last}</NextContinuationToken>"));
        format!("<ListBucketResult>{}</ListBucketResult>", page.chain(next).collect::<String>())
    }
}
