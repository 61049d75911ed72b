//! From one request to its answer. It is given a route just as the gate would give it one, so a door that has the
//! learnt rules answers the same requests.

use std::collections::HashSet;
use std::sync::Arc;

use http::header::{
    ACCEPT, ACCEPT_RANGES, AUTHORIZATION, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, COOKIE, HOST,
    LOCATION, RANGE, USER_AGENT,
};
use http::request::Parts;
use http::{HeaderName, Method, Response, StatusCode};
use hyper::body::Incoming;
use parking_lot::Mutex;

use super::notes::Notes;
use super::transfer::{Body, from_file, passing, whole};
use crate::config::Config;
use crate::digest::Digest;
use crate::ecosystems::learner;
use crate::gate::posted;
use crate::model::{Alias, DEFAULT_UPSTREAM, Ecosystem, Package, Refused, Reply, Rewritten, Role, Site, Target};
use crate::resolve::learn::{Answer, Learnt, Rehearsal, Seen, Taken, Visit};
use crate::text::{printable, redact};
use crate::upstream::Arriving;
use crate::upstream::{Fault, Kind, Remote, UpstreamRequest, header};

/// Of an upstream's headers, those that a door's own answer would have too.
const PASSED_ON: [HeaderName; 5] =
    [CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ACCEPT_RANGES, HeaderName::from_static("docker-content-digest")];
const BODY_TIME: std::time::Duration = std::time::Duration::from_secs(120);
const DENIED: &str = "is denied by the list";

pub struct Answerer {
    rehearsal: Rehearsal,
    aliases: Vec<Alias>,
    /// The hosts that door.toml names, without their ports.
    named: HashSet<String>,
    pub notes: Mutex<Notes>,
}

/// A request that gets no file or page.
struct Refusal {
    status: u16,
    /// In words that follow the request's name.
    why: String,
    /// Whether a door's refusal would leave the script worse off than the upstream's answer did.
    is_loss: bool,
}

impl Answerer {
    pub fn new(config: &Config, rehearsal: Rehearsal) -> Self {
        let (aliases, registries) = (config.upstream.aliases(), || config.upstream.registries().map(|(.., it)| it));
        let trusted = registries().flat_map(|it| &it.trusted_hosts).chain(&config.upstream.file.trusted_hosts);
        let trusted = trusted.filter_map(|pair| Some(pair.rsplit_once(':')?.0));
        let own = registries().filter_map(|it| it.url.host_str()).chain(aliases.iter().map(|it| it.host.as_str()));
        let named = own.chain(trusted).map(str::to_ascii_lowercase).collect();
        Self { rehearsal, aliases, named, notes: Mutex::default() }
    }

    /// `site` is `None` for a request that names the door's own routes.
    pub async fn answer(self: &Arc<Self>, head: &Parts, body: Incoming, site: Option<&Site>) -> Response<Body> {
        let target = head.uri.path_and_query().map_or("/", |all| all.as_str());
        let url = match (site, target.strip_prefix(&format!("/{}/", Ecosystem::of_urls().info().prefix))) {
            (Some(site), _) => format!("{}{target}", site.url()),
            (None, Some(location)) => format!("https://{location}"),
            (None, None) => target.to_owned(),
        };
        let mut last = (None, Refusal::loss(404, "is no route of a door's"));
        let mut visits = self.visits(head, site, &url);
        if let Some(first) = visits.first_mut().filter(|first| first.route.kind().is_posted) {
            match posted::choose(&first.route, &head.headers, body, BODY_TIME).await {
                Ok(chosen) => first.route = chosen,
                Err(fault) => return self.refuse(&url, Some(first), Refusal::loss(fault.status, fault.why)),
            }
            visits.truncate(1);
        } else if let Some(first) = visits.first().filter(|first| first.route.kind().is_posted_in_vain) {
            return self.refuse(&url, Some(first), Refusal::absence());
        } else if !matches!(head.method, Method::GET | Method::HEAD) {
            let why = format!("was sent a {}, and nothing but GET and HEAD is forwarded", head.method);
            return self.refuse(&url, None, Refusal::loss(405, why));
        }
        for visit in visits {
            match self.try_visit(head, &visit).await {
                Ok(Some(response)) => return response,
                Ok(None) if visit.route.kind().role == Role::Package => last = (Some(visit), Refusal::absence()),
                Ok(None) => return self.refuse(&url, Some(&visit), Refusal::absence()),
                Err(refusal) => return self.refuse(&url, Some(&visit), refusal),
            }
        }
        self.refuse(&url, last.0.as_ref(), last.1)
    }

    /// What the request may be: an upstream's, and else a plain file.
    fn visits(&self, head: &Parts, site: Option<&Site>, url: &str) -> Vec<Visit> {
        let accept = Vec::from_iter(head.headers.get_all(ACCEPT).iter().filter_map(|it| it.to_str().ok())).join(",");
        let visit = |own: &Rewritten, base: &str, upstream: &str| {
            let (path, query) = (own.path.as_str(), own.query.as_deref());
            let route = Target {
                path,
                query,
                accept: Some(&accept),
                base: Some(base).filter(|_| site.is_none() || Target::needs_base(path)),
                has_token: false,
            }
            .route()
            .ok()?;
            let agent = header(&head.headers, USER_AGENT).unwrap_or_default().to_owned();
            Some(Visit { route, upstream: upstream.to_owned(), url: url.to_owned(), agent })
        };
        let Some(site) = site else {
            let own = Rewritten { path: head.uri.path().into(), query: head.uri.query().map(Into::into), closeness: 0 };
            let base = format!("http://{}", header(&head.headers, HOST).unwrap_or_default());
            return Vec::from_iter(visit(&own, &base, DEFAULT_UPSTREAM));
        };
        let claimed = site.claim(&head.uri, &self.aliases).and_then(|(alias, own)| {
            // Links then stay below the alias's path, which tells upstreams on one host apart.
            visit(&own, &format!("{}{}", site.url(), alias.path.trim_end_matches('/')), &alias.key)
        });
        claimed.into_iter().chain(visit(&site.as_plain_file(&head.uri), &site.url(), DEFAULT_UPSTREAM)).collect()
    }

    /// `None` if its upstream does not list it.
    async fn try_visit(self: &Arc<Self>, head: &Parts, visit: &Visit) -> Result<Option<Response<Body>>, Refusal> {
        self.require_undenied(visit.route.package().as_ref())?;
        let answer = learner(visit.route.ecosystem()).answer(&self.rehearsal, visit).await;
        match answer.map_err(|error| Refusal::loss(502, format!("could not be fetched: {error}")))? {
            Answer::Missing => Ok(None),
            Answer::Absent => Err(Refusal::absence()),
            Answer::Refused(why) => Err(Refusal::loss(403, why)),
            Answer::Page(reply, learnt) => {
                self.note(Seen { visit: visit.clone(), learnt, taken: Taken::Nothing, is_api: false })?;
                Ok(Some(page(visit, reply)))
            }
            Answer::File(file, content_type, learnt) => {
                self.note(Seen { visit: visit.clone(), learnt: Some(learnt), taken: Taken::Part, is_api: false })?;
                Ok(Some(from_file(file, content_type)))
            }
            Answer::Forward(remote, request, learnt, own) => {
                self.require_undenied(learnt.as_ref().map(|learnt| &learnt.package))?;
                let mut response = self.forward(head, visit, remote, *request, learnt).await?;
                response
                    .headers_mut()
                    .extend(own.into_iter().filter_map(|(name, text)| Some((name, text.parse().ok()?))));
                Ok(Some(response))
            }
        }
    }

    fn require_undenied(&self, package: Option<&Package>) -> Result<(), Refusal> {
        let is_denied = package.is_some_and(|package| self.rehearsal.request.denies(package));
        if is_denied { Err(Refusal::loss(403, DENIED)) } else { Ok(()) }
    }

    fn note(&self, seen: Seen) -> Result<usize, Refusal> {
        self.notes.lock().add(seen).map_err(|why| Refusal::loss(403, why))
    }

    /// Of all that the client sent, only a range goes with the URL.
    async fn forward(
        self: &Arc<Self>,
        head: &Parts,
        visit: &Visit,
        remote: Arc<Remote>,
        mut request: UpstreamRequest,
        learnt: Option<Learnt>,
    ) -> Result<Response<Body>, Refusal> {
        let answered = Arc::new(Mutex::new(Vec::new()));
        (request.method, request.answered) = (head.method.clone(), Some(answered.clone()));
        request.headers.extend(head.headers.get(RANGE).map(|range| (RANGE, range.clone())));
        let opened = Arriving::open(remote, &request).await;
        let is_denied =
            |url: &url::Url| self.rehearsal.request.denies(&Package::new(Ecosystem::of_urls(), url.as_str(), None));
        if visit.route.ecosystem().names_are_urls() && answered.lock().iter().any(is_denied) {
            return Err(Refusal::loss(403, "leads to a URL that is denied by the list"));
        }
        let hosts = Vec::from_iter(answered.lock().iter().filter_map(|url| url.host_str().map(str::to_owned)));
        self.notes.lock().hosts.extend(hosts.into_iter().filter(|host| !self.named.contains(host)));
        let arriving = opened.map_err(|fault| Refusal::of_fault(fault, head))?;

        let has = |name, word| header(arriving.headers(), name).is_some_and(|value| value.contains(word));
        let is_api = has(CONTENT_TYPE, "json") && has(CACHE_CONTROL, "no-store");
        let taken = if head.method == Method::HEAD { Taken::Nothing } else { Taken::Part };
        let position = self.note(Seen { visit: visit.clone(), learnt, taken, is_api })?;
        let mut response = Response::new(whole(""));
        *response.status_mut() = arriving.status();
        let passed_on =
            PASSED_ON.into_iter().filter_map(|name| Some((name.clone(), arriving.headers().get(name)?.clone())));
        response.headers_mut().extend(passed_on);
        if head.method == Method::GET {
            let (answerer, is_whole) = (self.clone(), arriving.status() != StatusCode::PARTIAL_CONTENT);
            let subject = subject(&visit.url, Some(visit));
            *response.body_mut() = passing(arriving, move |ending| match ending {
                Ok(sha256) if is_whole => answerer.notes.lock().complete(position, sha256),
                Ok(_) => {}
                Err(error) => answerer.notes.lock().cautions.add(subject, format!("did not arrive whole: {error}")),
            });
        }
        Ok(response)
    }

    fn refuse(&self, url: &str, visit: Option<&Visit>, Refusal { status, why, is_loss }: Refusal) -> Response<Body> {
        let (subject, route) = (subject(url, visit), visit.map(|visit| &visit.route));
        let ecosystem = route.map_or(Ecosystem::of_urls(), |route| route.ecosystem());
        if is_loss {
            self.notes.lock().unpinned.add(&subject, &why);
        } else if ecosystem.names_are_urls() {
            self.notes.lock().cautions.add(&subject, format!("{why}. A door refuses it"));
        }
        let message = format!("door record: {}", printable(&format!("{subject} {why}")));
        let refused = Refused {
            status,
            message: &message,
            reason: if is_loss { "not-allowed" } else { "not-pinned" },
            code: None,
        };
        let (page, own) = ecosystem.protocol().refusal(route, &refused);
        let response = Response::builder().status(status).header(CONTENT_TYPE, &*page.content_type);
        let response = own.iter().fold(response, |response, (name, value)| response.header(name, &**value));
        response.body(whole(page.body)).expect("these are the door's own words")
    }
}

impl Refusal {
    fn loss(status: u16, why: impl Into<String>) -> Self {
        Self { status, why: why.into(), is_loss: true }
    }

    fn absence() -> Self {
        Self { status: 404, why: "is not at its upstream".into(), is_loss: false }
    }

    fn of_fault(fault: Fault, head: &Parts) -> Self {
        let had_credential = [AUTHORIZATION, COOKIE].iter().any(|name| head.headers.contains_key(name));
        match fault.kind {
            Kind::Refused(status) if had_credential && matches!(status.as_u16(), 401 | 403) => {
                Self::loss(status.as_u16(), "is an API call that needs the client's credential, which is not forwarded")
            }
            Kind::Refused(status) if fault.is_absence() || status == StatusCode::RANGE_NOT_SATISFIABLE => {
                Self { status: status.as_u16(), why: format!("was answered with {status}"), is_loss: false }
            }
            Kind::Refused(status) => Self::loss(status.as_u16(), format!("was refused: {}", fault.error)),
            _ => Self::loss(502, format!("could not be fetched: {}", fault.error)),
        }
    }
}

fn subject(url: &str, visit: Option<&Visit>) -> String {
    let package = visit.and_then(|visit| visit.route.package()).filter(|it| !it.ecosystem.names_are_urls());
    package.map_or_else(|| redact::url(url).into_owned(), |package| package.to_string())
}

fn page(Visit { route, .. }: &Visit, reply: Reply) -> Response<Body> {
    let response = match reply {
        Reply::Redirect(location) => Response::builder().status(301).header(LOCATION, location).body(whole("")),
        Reply::Page(page) => {
            let headers = route.ecosystem().protocol().headers(route, Digest::of(&page.body));
            let head = headers.iter().fold(Response::builder(), |head, (name, value)| head.header(name, &**value));
            // A client that kept it would later take a door's pins for the whole index.
            head.header(CACHE_CONTROL, "no-store").header(CONTENT_TYPE, &*page.content_type).body(whole(page.body))
        }
    };
    response.expect("a route holds only plain text")
}
