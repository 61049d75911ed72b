//! One request, in order: identify, parse, decide, record. Its [`Reply`] does the sending.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION, CONNECTION, HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method};
use hyper::body::Incoming;

use super::active_config::{ActiveConfig, Policy};
use super::charge::Charge;
use super::clients::{Identity, token_in};
use super::connection_state::{Connection, Port, Tunnel};
use super::connection_table::Phase;
use super::delivery::Delivery;
use super::grant::Grant;
use super::refusal::{self, Refusal};
use super::reply::{Recording, Reply};
use super::request_text::{recordable, target_as_sent, token_position, without_login, without_secrets};
use super::tripwires::Tripwires;
use super::{posted, proxy};
use crate::audit::Reason;
use crate::audit::record::Detail;
use crate::link::{AGENT_LIMIT, PACKAGE_LIMIT, Report};
use crate::model::Site;
use crate::model::{Ecosystem, Role, Route, Target, file_url};
use crate::policy::Narrowing;
use crate::text::{CLIENT_TEXT_LIMIT, clip};

const METHOD_LIMIT: usize = 32;

/// A request whose client is known, and the rules in force when it arrived.
struct Visit<'a> {
    connection: &'a Connection,
    identity: Identity,
    config: Arc<ActiveConfig>,
    policy: Option<Arc<Policy>>,
    method: &'a str,
    /// For the record.
    path: Cow<'a, str>,
    agent: Option<Cow<'a, str>>,
    detail: Option<Detail>,
    route: Option<Route>,
    /// Whose client it is, which shapes a refusal.
    shape: Option<Ecosystem>,
    /// Of a POST, until it is read.
    body: Option<Box<Incoming>>,
    /// Whether its budget has had a say in the answer.
    admitted: Cell<bool>,
    /// In a registry's path. Its route would keep that.
    has_login: bool,
}

/// A request that the HTTP library turned away by itself.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unread {
    Malformed,
    Oversized,
    /// Its HTTP/2 stream or connection was ended for breaking the protocol.
    Reset,
    /// Its HTTP/2 stream was one too many.
    OverLimit,
}

/// No other request's body is ever read.
pub fn split(request: http::Request<Incoming>) -> (Parts, Option<Box<Incoming>>) {
    let (head, body) = request.into_parts();
    let body = (head.method == Method::POST).then(|| Box::new(body));
    (head, body)
}

pub async fn consider(connection: &Connection, head: &Parts, body: Option<Box<Incoming>>) -> Reply {
    connection.channel.enter(Phase::Deciding);
    let identity = identify(connection, &head.headers, head.uri.path()).await;
    // One that is over a limit has paid for its refusal, and would keep a place from the passes while it waited.
    if !connection.channel.place.crowded {
        connection.gate.shared.clients.await_turn(connection.gate, &identity).await;
    }
    let mut visit = Visit::new(connection, identity, head.method.as_str());
    visit.body = body;
    match (connection.port, &connection.inside) {
        (Port::Sandbox, _) => visit.on_sandbox_port(head).await,
        (Port::Proxy, inside) => Box::pin(visit.on_proxy_port(head, inside.as_ref())).await,
    }
}

/// hyper has already sent its fixed answer, which holds nothing of ours. `credentials` are all that is known of it.
pub async fn record_unread(connection: &Connection, credentials: &HeaderMap, unread: Unread) {
    connection.channel.enter(Phase::Deciding);
    let (reason, status, detail) = match unread {
        Unread::Malformed => (Reason::BadRequest, 400, Detail::Malformed),
        Unread::Oversized => (Reason::BadRequest, 431, Detail::Malformed),
        Unread::Reset => (Reason::BadRequest, 400, Detail::Reset),
        Unread::OverLimit => (Reason::Limit, 429, Detail::Reset),
    };
    let identity = identify(connection, credentials, "").await;
    let visit = Visit { detail: Some(detail), ..Visit::new(connection, identity, "") };
    visit.refuse(Refusal::new(reason, status, "")).await;
}

async fn identify(connection: &Connection, headers: &HeaderMap, path: &str) -> Identity {
    let (gate, config) = (connection.gate, connection.gate.config());
    let by_address = || Identity::of_address(&config, connection.channel.peer.ip());
    if let Some(identity) = &connection.relayed {
        return identity.clone();
    }
    if let Some(tunnel) = &connection.inside {
        return tunnel.identity.clone().unwrap_or_else(by_address);
    }
    // On the proxy port, `Authorization` is meant for the site.
    let own = headers.get(AUTHORIZATION).filter(|_| connection.port == Port::Sandbox);
    match own.and_then(token_in).or_else(|| token_in(headers.get(PROXY_AUTHORIZATION)?)) {
        _ if config.settings.ignore_tokens => by_address(),
        Some(token) => gate.shared.clients.identify(gate, &token).await,
        None if connection.port == Port::Sandbox && Target::demands_token(path) => Identity::Unauthenticated,
        None => by_address(),
    }
}

impl<'a> Visit<'a> {
    fn new(connection: &'a Connection, identity: Identity, method: &'a str) -> Self {
        let config = connection.gate.config();
        let is_forgotten = identity.pass().is_some_and(|held| !held.is_valid() && held.is_forgotten());
        let identity = if is_forgotten { Identity::Unauthenticated } else { identity };
        let policy = identity.policy(&config, connection.channel.peer.ip());
        Self {
            connection,
            identity,
            config,
            policy,
            method,
            path: "".into(),
            agent: None,
            detail: None,
            route: None,
            shape: None,
            body: None,
            admitted: Cell::new(false),
            has_login: false,
        }
    }

    async fn on_sandbox_port(&mut self, head: &'a Parts) -> Reply {
        self.path = target_as_sent(head);
        let (path, query) = (head.uri.path(), head.uri.query());
        let needs_base = query.is_some() || Target::needs_base(path);
        let base = needs_base.then(|| self.base(head)).flatten();
        let accept = accept(&head.headers);
        let has_token = self.identity.pass().is_some() && self.connection.relayed.is_none();
        self.serve(head, Target { path, query, accept: accept.as_deref(), base: base.as_deref(), has_token }, true)
            .await
    }

    /// The door's URL for this client. A relay's sandbox knows it only by its own loopback, in plain HTTP.
    fn base(&self, head: &Parts) -> Option<String> {
        match self.connection.relayed {
            Some(_) => base_of_host(head, false),
            None => self.config.settings.url.clone().or_else(|| base_of_host(head, self.connection.encrypted)),
        }
    }

    async fn on_proxy_port(&mut self, head: &'a Parts, inside: Option<&Tunnel>) -> Reply {
        let rest = head.uri.path_and_query().map_or("", |all| all.as_str());
        let connects = head.method == Method::CONNECT && inside.is_none();
        let Some(site) = inside.map(|tunnel| tunnel.site.clone()).or_else(|| Site::of(&head.uri)) else {
            self.path = without_secrets(&target_as_sent(head)).into();
            let reads = matches!(head.method, Method::GET | Method::HEAD | Method::CONNECT);
            let mut refusal = if reads { Refusal::NOT_A_PROXY_REQUEST } else { Refusal::METHOD };
            refusal.tripwire = self.tripwires().of_path(None, head.uri.path());
            return self.refuse(refusal).await;
        };
        let (config, policy, identity) = (self.config.clone(), self.policy.clone(), self.identity.clone());
        let whole = Narrowing::default();
        let narrowing = identity.pass().map_or(&whole, |held| &held.narrowing);
        let known = policy.as_ref().is_some_and(|policy| proxy::is_known(&site, &config, policy, narrowing));
        if connects {
            // Only a tripwire on the whole host: a CONNECT does not say which of its files is wanted.
            let whole_host = Route::of_url(&format!("{}/", file_url::location(&site.url())));
            let denial = policy.filter(|_| !known).and_then(|policy| policy.table.decide(&whole_host, narrowing).err());
            self.path = format!("{}:{}", site.host, site.port).into();
            let refusal = Refusal::UNKNOWN_HOST.with_tripwire(denial.and_then(|denial| denial.tripwire));
            return self.connect(site, if known { Ok(()) } else { Err(refusal) }).await;
        }
        let base = site.url();
        self.path = format!("{base}{rest}").into();
        let own = proxy::rewrite(&site, &head.uri, &config, policy.as_deref(), narrowing);
        let (accept, base) = (accept(&head.headers), Some(base.as_str()).filter(|_| Target::needs_base(&own.path)));
        self.serve(
            head,
            Target { path: &own.path, query: own.query.as_deref(), accept: accept.as_deref(), base, has_token: false },
            known,
        )
        .await
    }

    /// The tunnel leads back into this gate, whatever it names.
    async fn connect(&mut self, site: Site, known: Result<(), Refusal>) -> Reply {
        let tripwire = known.as_ref().err().and_then(|refusal| refusal.tripwire.clone());
        let charge = match self.admit().and(known).and_then(|()| self.pay(0)) {
            Ok(charge) => charge,
            Err(mut refusal) => {
                refusal.tripwire = tripwire;
                return self.refuse(refusal).await;
            }
        };
        if self.record(charge, self.report(Reason::Pinned, 200), None).finish().await.is_none() {
            return Reply::Refused(refusal::unrecorded());
        }
        let identity = Some(self.identity.clone()).filter(|identity| identity.pass().is_some());
        *self.connection.opens.borrow_mut() = Some(Tunnel { site, identity });
        Reply::Connected
    }

    async fn serve(&mut self, head: &'a Parts, target: Target<'_>, known_site: bool) -> Reply {
        self.shape = Target::ecosystem_of(target.path);
        // What may be a plain file's URL may be signed. A query to one of the door's registries is only evidence.
        if !self.path.starts_with('/') || self.shape.is_none_or(Ecosystem::names_are_urls) {
            self.path = without_secrets(&self.path).into();
        } else if let Cow::Owned(path) = without_login(&self.path) {
            (self.path, self.has_login) = (path.into(), true);
        }
        let decided = self.decide(head, &target, known_site).await;
        let decided = decided.and_then(|grant| Ok((self.pay(grant.body_bytes())?, grant)));
        // An install starts with an index page, so their records are enough to say which client it was.
        if self.route.as_ref().is_some_and(|route| route.kind().role == Role::Index)
            && decided.as_ref().err().is_none_or(Refusal::follows_from_route)
        {
            self.agent = head.headers.get(USER_AGENT).map(|agent| String::from_utf8_lossy(agent.as_bytes()));
        }
        match decided {
            Ok((charge, grant)) => self.grant(charge, grant, &target),
            Err(mut refusal) => {
                let names_a_package = self.route.as_ref().is_some_and(|route| !route.ecosystem().names_are_urls());
                if !refusal.follows_from_route() || !names_a_package || refusal.reason == Reason::BadRequest {
                    refusal.tripwire = self.tripwires().of_path(self.route.as_ref(), target.path);
                }
                let tripwires = self.tripwires();
                let of_version = || tripwires.of_version(self.route.as_ref()?);
                refusal.tripwire = refusal.tripwire.or_else(of_version).or_else(|| tripwires.of_url(head));
                Box::pin(self.refuse(refusal)).await
            }
        }
    }

    fn tripwires(&self) -> Tripwires<'_> {
        let (responses, pass) = (&self.connection.gate.responses, self.identity.pass());
        Tripwires { responses, config: &self.config, policy: self.policy.as_deref(), pass }
    }

    async fn decide(&mut self, head: &Parts, target: &Target<'_>, known_site: bool) -> Result<Grant, Refusal> {
        let routed = match token_position(&self.path) {
            Some(_) => Err(Refusal::TOKEN_IN_PATH),
            None if self.has_login => Err(crate::model::Unrouted::MALFORMED.into()),
            None => target.route().map(|route| self.route = Some(route)).map_err(Refusal::from),
        };
        let is_posted = self.route.as_ref().is_some_and(|route| route.kind().is_posted);
        match head.method {
            Method::POST if is_posted || self.route.as_ref().is_some_and(|route| route.kind().is_posted_in_vain) => {}
            Method::GET | Method::HEAD if is_posted => return Err(Refusal::NEEDS_POST),
            Method::GET | Method::HEAD => {}
            _ => return Err(Refusal::METHOD),
        }
        self.admit()?;
        routed?;
        if is_posted {
            Box::pin(self.read_body(head)).await?;
        }
        self.look_up(head, known_site).await
    }

    /// Only a client that may have the package gets to send one.
    async fn read_body(&mut self, head: &Parts) -> Result<(), Refusal> {
        let (Some(policy), Some(route), Some(body)) = (&self.policy, &self.route, self.body.take()) else {
            return Err(Refusal::NO_LIST);
        };
        // A replay has only the answers that bodies chose.
        if policy.table.snapshot().recorded.is_empty() {
            self.connection.gate.responses.decide(policy, self.identity.pass(), route)?;
        }
        self.route =
            Some(posted::choose(route, &head.headers, *body, self.config.settings.limits.request_time.0).await?);
        self.take_current_rules();
        self.admit()
    }

    fn take_current_rules(&mut self) {
        self.config = self.connection.gate.config();
        self.policy = self.identity.policy(&self.config, self.connection.channel.peer.ip());
    }

    async fn look_up(&mut self, head: &Parts, known_site: bool) -> Result<Grant, Refusal> {
        let gate = self.connection.gate;
        let (Some(policy), Some(route)) = (&self.policy, &self.route) else { return Err(Refusal::NO_LIST) };
        let answer = gate.responses.decide(policy, self.identity.pass(), route)?;
        if !known_site {
            return Err(Refusal::UNKNOWN_HOST);
        }
        let mut grant = Grant::new(answer, head.method == Method::HEAD, &head.headers);
        self.afford(grant.body_bytes())?;
        let on_demand = self.config.settings.on_demand;
        // On demand, what needs no bytes is answered from the lock, so it cannot tell what another client has fetched.
        let Some(blob) = grant.file().filter(|_| grant.has_body() || !on_demand) else { return Ok(grant) };
        grant.stored = gate.files.if_open(blob);
        if grant.stored.is_none() {
            let stored = Box::pin(gate.files.take(gate, blob, on_demand)).await;
            grant.stored = Some(stored.map_err(|state| Refusal::unavailable(state, grant.answer.package.as_deref()))?);
            // A fetch may have taken minutes.
            if !Arc::ptr_eq(&self.config, &gate.config()) {
                self.take_current_rules();
                self.admit()?;
                return Box::pin(self.look_up(head, known_site)).await;
            }
            self.admit()?;
            self.afford(grant.body_bytes())?;
        }
        Ok(grant)
    }

    /// Whether this client may have anything at all.
    fn admit(&self) -> Result<(), Refusal> {
        let (channel, controls) = (&self.connection.channel, self.connection.gate.shared.controls.read());
        let unauthenticated = Refusal::unauthenticated(self.connection.port == Port::Proxy);
        match &self.identity {
            _ if channel.place.crowded => Err(Refusal::CROWDED),
            _ if controls.lockdown => Err(Refusal::LOCKDOWN),
            _ if controls.cut_off => Err(Refusal::CUT_OFF),
            Identity::Unauthenticated => Err(unauthenticated),
            Identity::Pass(held) if !held.is_valid() => Err(unauthenticated),
            Identity::Pass(held) if !channel.place.join(&held.share, &self.config.settings.limits) => {
                Err(Refusal::CROWDED)
            }
            Identity::Pass(held) if held.is_revoked(&controls) => Err(Refusal::REVOKED),
            _ => self.afford(0).inspect(|()| self.admitted.set(true)),
        }
    }

    /// Only a look, which spares work. [`Self::pay`] has the last word.
    fn afford(&self, bytes: u64) -> Result<(), Refusal> {
        if self.identity.pass().is_none_or(|held| held.pass.affords(*held.spent.lock(), bytes)) {
            Ok(())
        } else {
            Err(Refusal::BUDGET)
        }
    }

    fn pay(&self, bytes: u64) -> Result<Charge, Refusal> {
        Charge::for_grant(&self.identity, bytes).ok_or(Refusal::BUDGET)
    }

    fn record(&self, charge: Charge, report: Report<'_>, delivery: Option<Rc<Delivery>>) -> Recording {
        Recording::start(self.connection.gate, charge, report, delivery)
    }

    fn grant(&self, charge: Charge, grant: Grant, target: &Target<'_>) -> Reply {
        let Connection { gate, channel, .. } = self.connection;
        let delivery =
            Delivery::start(gate, &channel.outlet, self.identity.clone(), grant.answer.clone(), grant.body_bytes());
        if channel.outlet.is_overfull() {
            channel.close(true);
        }
        let (package, body) = (grant.answer.package.as_deref(), grant.answer.blob);
        let report = Report { package, body, range: grant.range, ..self.report(Reason::Pinned, grant.status.as_u16()) };
        let (recording, headers) = (self.record(charge, report, Some(delivery.clone())), grant.headers(target));
        Reply::Granted(recording, grant, headers, delivery)
    }

    /// Recorded at once, so that no flood can delay an alert, and then held back to the client's rate.
    async fn refuse(&self, refusal: Refusal) -> Reply {
        let Connection { gate, channel, .. } = self.connection;
        let charge = Charge::for_refusal(&self.identity, refusal.reason);
        // Another request has had the last of the budget since this one was admitted.
        let is_overtaken = !charge.was_afforded && self.admitted.get() && refusal.follows_from_route();
        let refusal = if is_overtaken { refusal.over_budget() } else { refusal };
        let rate = self.config.settings.limits.refusals_per_second.get();
        // A pass that is no longer valid has no share of its own.
        let valid = self.identity.pass().filter(|held| held.is_valid());
        let ended = valid.is_some_and(|held| held.is_revoked(&gate.shared.controls.read()) || !charge.was_afforded);
        let is_optional = |route: &Route| {
            let whole = Narrowing::default();
            let narrowing = self.identity.pass().map_or(&whole, |held| &held.narrowing);
            route.ecosystem().protocol().is_optional(route, refusal.reason == Reason::NotPinned)
                || refusal.reason == Reason::NotAllowed
                    && self.policy.as_ref().is_some_and(|policy| policy.table.is_a_search(route, narrowing))
        };
        let is_absent = matches!(refusal.reason, Reason::NotAllowed | Reason::NotPinned)
            && refusal.status == 404
            && self.route.as_ref().is_some_and(is_optional);
        let delay = match valid {
            // Accepting it was counted already.
            _ if channel.place.crowded => Duration::ZERO,
            // It costs the door no more than a page that is served.
            _ if is_absent => Duration::ZERO,
            Some(held) => held.share.refuse(if ended { 1 } else { rate }),
            None => gate.shared.clients.address(channel.peer.ip()).refuse(rate),
        };
        let named = refusal.package.clone().or_else(|| Some(self.route.as_ref()?.package()?.to_string()));
        let also_tripwire =
            (refusal.tripwire.is_some() && refusal.reason != Reason::Tripwire).then_some(Detail::Tripwire);
        let absent = is_absent.then_some(Detail::Absent);
        // A route is kept whole, so a client that may have nothing does not get to write one.
        let route = self.route.as_ref().filter(|_| refusal.follows_from_route());
        // JSON doubles these, and a refusal's record has a limit.
        let is_plain = named.as_ref().is_none_or(|package| !package.contains(['"', '\\']));
        let limit = if route.is_some() && is_plain { PACKAGE_LIMIT } else { CLIENT_TEXT_LIMIT };
        let report = self.report(refusal.reason, refusal.status);
        let report = Report {
            package: named.as_deref().map(|package| clip(package, limit)),
            cut: report.cut || named.as_ref().is_some_and(|package| package.len() > limit),
            tripwire: refusal.tripwire.as_deref(),
            detail: self.detail.or_else(|| self.identity.pass()?.why_invalid()).or(also_tripwire).or(absent),
            throttled: !ended && !delay.is_zero(),
            route: route.map(Cow::Borrowed),
            ..report
        };
        let recorded = self.record(charge, report, None).finish().await;
        let due = tokio::time::Instant::now() + delay;
        while !gate.draining.get() && tokio::time::Instant::now() < due {
            tokio::time::sleep_until(due.min(tokio::time::Instant::now() + Duration::from_secs(1))).await;
        }
        let mut response =
            recorded.map_or_else(refusal::unrecorded, |_| refusal.respond(self.shape, self.route.as_ref()));
        if channel.place.crowded {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Reply::Refused(response)
    }

    fn report(&self, reason: Reason, status: u16) -> Report<'_> {
        let (method, path) = (clip(self.method, METHOD_LIMIT), recordable(&self.path, CLIENT_TEXT_LIMIT));
        Report {
            who: self.identity.who(),
            peer: self.connection.channel.peer,
            method,
            path,
            cut: method.len() < self.method.len() || path.len() < self.path.len(),
            agent: self.agent.as_deref().map(|agent| recordable(agent, AGENT_LIMIT)),
            package: None,
            reason,
            detail: None,
            status,
            body: None,
            range: None,
            policy: self.policy.as_ref().map(|policy| policy.digest),
            route: self.route.as_ref().map(Cow::Borrowed),
            tripwire: None,
            throttled: false,
            micros: self.connection.channel.in_phase().as_micros().try_into().unwrap_or(u32::MAX),
        }
    }
}

fn accept(headers: &HeaderMap) -> Option<Cow<'_, str>> {
    let lines = headers.get_all(ACCEPT).into_iter().filter_map(|line| line.to_str().ok()).map(Cow::Borrowed);
    lines.reduce(|all, line| format!("{all},{line}").into())
}

/// The door's own URL by the request's `Host`, which goes into a page and so must be only a host.
fn base_of_host(head: &Parts, encrypted: bool) -> Option<String> {
    let host = head.headers.get(HOST)?.to_str().ok()?;
    let plain = host.len() <= 255 && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:[]".contains(&byte));
    let base = format!("{}://{host}", if encrypted { "https" } else { "http" });
    (plain && url::Url::parse(&base).is_ok()).then_some(base)
}
