//! What a client must know to reach the door.

use url::{Host, Position};

use crate::config::{Config, Fill, HttpUrl};
use crate::model::Ecosystem;

/// The door ignores the user name that goes with a token, but clients want one.
pub const USER: &str = "door";

/// In seconds: how long clients wait where a first request may have to wait for the upstream.
const ON_DEMAND_TIMEOUT: &str = "600";

/// The door, as a sandbox sees it.
pub struct Access {
    pub url: HttpUrl,
    pub proxy: bool,
    pub token: Option<String>,
    /// The path of the certificate to trust.
    pub ca: Option<String>,
    /// The path of the folder of files, if they are written.
    pub folder: Option<String>,
    /// In a build, the path of a writable folder that lasts from step to step and is in no layer.
    pub scratch: Option<String>,
    /// Seconds that a client should wait, where its own default is too short.
    pub timeout: Option<&'static str>,
    /// Its text.
    pub ca_pem: Option<String>,
    /// The key of each configured upstream.
    pub upstreams: Vec<(Ecosystem, String)>,
}

impl Access {
    /// To the sandbox port at `url`, with no token, certificate or files.
    pub fn of(config: &Config, url: HttpUrl) -> Self {
        Self {
            url,
            proxy: false,
            token: None,
            ca: None,
            folder: None,
            scratch: None,
            timeout: (config.fill == Fill::OnDemand).then_some(ON_DEMAND_TIMEOUT),
            ca_pem: None,
            upstreams: config.upstream.registries().map(|(ecosystem, key, _)| (ecosystem, key.clone())).collect(),
        }
    }

    pub fn keys_of(&self, ecosystem: Ecosystem) -> impl Iterator<Item = &str> {
        self.upstreams.iter().filter(move |(own, _)| *own == ecosystem).map(|(_, key)| key.as_str())
    }

    /// `path` starts with a slash, or is empty.
    pub fn at(&self, path: &str) -> String {
        format!("{}{path}", self.url.as_str().trim_end_matches('/'))
    }

    /// As [`Self::at`], with the token as the URL's password.
    pub fn signed_in_at(&self, path: &str) -> String {
        let login = self.token.as_ref().map(|token| format!("{USER}:{token}@")).unwrap_or_default();
        self.at(path).replacen("://", &format!("://{login}"), 1)
    }

    /// With the token, and always with a port: curl assumes 1080.
    pub fn proxy_url(&self) -> String {
        let port = self.url.port().is_none().then(|| self.url.port_or_known_default()).flatten();
        self.signed_in_at(&port.map(|port| format!(":{port}")).unwrap_or_default())
    }

    /// The token, as HTTP Basic encodes it.
    pub fn basic(&self) -> Option<String> {
        use base64::prelude::{BASE64_STANDARD, Engine};
        self.token.as_ref().map(|token| BASE64_STANDARD.encode(format!("{USER}:{token}")))
    }

    /// With the port, unless that is the scheme's own.
    pub fn host(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    pub fn is_plain_http(&self) -> bool {
        self.url.scheme() == "http"
    }

    /// pip and PDM pass over such an index unless told to trust it.
    pub fn is_plain_http_off_loopback(&self) -> bool {
        let loopback = match self.url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        };
        self.is_plain_http() && !loopback
    }

    /// The path of one of the files, if they are written.
    pub fn file(&self, name: &str) -> Option<String> {
        self.folder.as_ref().map(|folder| format!("{folder}/{name}"))
    }
}
