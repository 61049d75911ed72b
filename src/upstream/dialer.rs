//! Sends one request, to an address that passed the check. It follows no redirect and decodes no body.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::time::Duration;
use std::{error, io, iter};

use http::{HeaderMap, Method};
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client, Response};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::sync::Mutex;
use url::{Host, Url};

use super::address::{self, Reach, Rule};
use super::blocking;
use super::fault::{Fault, Kind, root_cause};
use crate::config::units::Period;
use crate::error::{Error, Result};
use crate::files;

/// How long an upstream may stay silent, unless its `timeout` says otherwise.
const SILENCE: Period = Period::from_secs(30);

pub struct Dialer {
    /// The upstream's table in `door.toml`, for advice.
    table: String,
    reach: Reach,
    pub authorities: Vec<Certificate>,
    pub silence: Period,
    proxies: Matcher,
    /// A connection checked under one rule must not serve another, so each has its own pool. The flag is TLS.
    clients: Mutex<HashMap<(Rule, bool), Client>>,
}

/// Hands the connector only addresses that pass, so a name cannot change between the check and the dial.
struct Checked {
    public: bool,
    hosts: Vec<Host>,
}

#[derive(Debug, thiserror::Error)]
#[error("no permitted address")]
struct Forbidden;

impl Dialer {
    pub fn new(table: &str, reach: Reach, authorities: Vec<Certificate>, silence: Option<Period>) -> Self {
        let (silence, proxies) = (silence.unwrap_or(SILENCE), Matcher::from_env());
        Self { table: table.to_owned(), reach, authorities, silence, proxies, clients: Mutex::default() }
    }

    /// Returns once the response's head is there.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Option<bytes::Bytes>,
    ) -> Result<Response, Fault> {
        let proxied = origin(url).parse().is_ok_and(|uri| self.proxies.intercept(&uri).is_some());
        let rule = self.reach.rule(url, proxied).ok_or_else(|| self.forbidden(url))?;
        // An address written as such never reaches the resolver.
        if let (Rule::Only { public, hosts }, Some(address)) = (&rule, url.host().as_ref().and_then(address::literal))
            && permitted(*public, hosts, vec![address]).await.is_empty()
        {
            return Err(self.forbidden(url));
        }
        let client = self.client(rule, proxied || url.scheme() == "https").await?;
        let request = client.request(method, url.clone()).headers(headers);
        let request = body.into_iter().fold(request, reqwest::RequestBuilder::body);
        match tokio::time::timeout(self.silence.0, request.send()).await {
            Ok(answer) => answer.map_err(|error| self.failure(url, error)),
            Err(_) => Err(Fault { kind: Kind::Passing { tries: 2 }, ..self.silent(url) }),
        }
    }

    pub fn silent(&self, url: &Url) -> Fault {
        let Self { table, silence, .. } = self;
        Fault::lasting(format!(
            "{} was silent for {silence}. Try again, or raise `timeout` under [{table}]",
            origin(url)
        ))
    }

    async fn client(&self, rule: Rule, tls: bool) -> Result<Client, Fault> {
        let mut clients = self.clients.lock().await;
        if let Some(client) = clients.get(&(rule.clone(), tls)) {
            return Ok(client.clone());
        }
        let mut builder = Client::builder()
            .user_agent(concat!("necessary-door/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .referer(false)
            .no_gzip()
            .pool_idle_timeout(Duration::from_secs(30));
        // Reading the system's authorities takes time, and fails in an image that has none.
        builder = if tls { builder.tls_certs_merge(self.authorities.clone()) } else { builder.tls_certs_only([]) };
        if let Rule::Only { public, hosts } = rule.clone() {
            builder = builder.no_proxy().dns_resolver(Checked { public, hosts });
        }
        let client = blocking(|| builder.build()).await?.map_err(|error| {
            let cause = root_cause(error);
            Fault::lasting(format!(
                "cannot set up TLS: {cause}. Check the system's certificates, SSL_CERT_FILE, and `ca_file` under [{}]",
                self.table
            ))
        })?;
        clients.insert((rule, tls), client.clone());
        Ok(client)
    }

    fn forbidden(&self, url: &Url) -> Fault {
        let (Some(host), Some(port), "http" | "https") = (url.host(), url.port_or_known_default(), url.scheme()) else {
            return Fault::lasting(
                "refused to follow a link that is neither HTTPS nor HTTP. Tell the upstream's owner",
            );
        };
        Fault::lasting(format!(
            "refused to dial {}, which is neither HTTPS to a public address nor an upstream's own address. \
             If you trust it, add \"{host}:{port}\" to `trusted_hosts` under [{}]",
            origin(url),
            self.table
        ))
    }

    fn failure(&self, url: &Url, error: reqwest::Error) -> Fault {
        let first: &(dyn error::Error + 'static) = &error;
        if iter::successors(Some(first), |cause| cause.source()).any(|cause| cause.is::<Forbidden>()) {
            return self.forbidden(url);
        }
        let tries = if error.is_connect() { 2 } else { 4 };
        let (cause, table) = (root_cause(error), &self.table);
        let advice = if cause.contains("certificate") {
            format!("If it has a private certificate authority, name that with `ca_file` under [{table}]")
        } else {
            format!("Check the network, HTTPS_PROXY and [{table}] in door.toml, and try again")
        };
        Fault::new(Kind::Passing { tries }, format!("no answer from {}: {cause}. {advice}", origin(url)))
    }
}

impl Resolve for Checked {
    fn resolve(&self, name: Name) -> Resolving {
        let (public, hosts) = (self.public, self.hosts.clone());
        Box::pin(async move {
            let addresses = permitted(public, &hosts, look_up(name.as_str()).await?).await;
            if addresses.is_empty() {
                return Err(Forbidden.into());
            }
            Ok(Box::new(addresses.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}

/// Those of `addresses` that meet [`Rule::Only`].
async fn permitted(public: bool, hosts: &[Host], mut addresses: Vec<IpAddr>) -> Vec<IpAddr> {
    let open = |address: &IpAddr| public && address::is_public(*address);
    let mut own = Vec::new();
    if !addresses.iter().all(open) {
        for host in hosts {
            match host {
                // An upstream that does not resolve vouches for nothing.
                Host::Domain(name) => own.extend(look_up(name).await.unwrap_or_default()),
                _ => own.extend(address::literal(host)),
            }
        }
    }
    addresses.retain(|address| open(address) || own.contains(address));
    addresses
}

async fn look_up(name: &str) -> io::Result<Vec<IpAddr>> {
    Ok(tokio::net::lookup_host((name, 0)).await?.map(|found| found.ip().to_canonical()).collect())
}

/// All of a URL that is safe to show.
pub fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// The certificates in a `ca_file`.
pub fn read_authorities(path: Option<&Path>) -> Result<Vec<Certificate>> {
    let Some(path) = path else {
        return Ok(Vec::new());
    };
    let unusable =
        || Error::usage(format!("{} is not a bundle of certificates. Give `ca_file` one in PEM form", path.display()));
    let text = files::read_text(path)?;
    let usable = |found: Result<CertificateDer, _>| {
        let der = found.ok()?;
        rustls::RootCertStore::empty().add(der.clone()).ok()?;
        Certificate::from_der(&der).ok()
    };
    let authorities: Option<Vec<_>> = CertificateDer::pem_slice_iter(text.as_bytes()).map(usable).collect();
    authorities.filter(|authorities| !authorities.is_empty()).ok_or_else(unusable)
}
