//! The host that a request on the proxy port is for, and the upstream that answers to it.

use http::Uri;

use super::{Alias, Ecosystem, Proxied, Rewritten, Route, Target, file_url};

/// The site that a client of the proxy port believes that it is asking.
#[derive(Clone)]
pub struct Site {
    pub host: String,
    pub port: u16,
    pub secure: bool,
}

impl Site {
    /// From a CONNECT's `HOST:PORT`, or a whole URL.
    pub fn of(uri: &Uri) -> Option<Self> {
        let (secure, usual_port) = match uri.scheme_str() {
            None => (true, None),
            Some("https") => (true, Some(443)),
            Some("http") => (false, Some(80)),
            Some(_) => return None,
        };
        let host = uri.host().filter(|host| host.len() <= 255)?.to_ascii_lowercase();
        Some(Self { host, port: uri.port_u16().or(usual_port)?, secure })
    }

    /// Without a final slash.
    pub fn url(&self) -> String {
        let (scheme, usual_port) = if self.secure { ("https", 443) } else { ("http", 80) };
        if self.port == usual_port {
            format!("{scheme}://{}", self.host)
        } else {
            format!("{scheme}://{}:{}", self.host, self.port)
        }
    }

    pub fn has_alias(&self, alias: &Alias) -> bool {
        alias.host == self.host && alias.port.map_or(matches!(self.port, 80 | 443), |port| port == self.port)
    }

    /// The door's own path for a request, if an upstream's ecosystem knows it.
    pub fn claim<'a>(&self, uri: &Uri, aliases: &'a [Alias]) -> Option<(&'a Alias, Rewritten)> {
        let request = Proxied { site: &self.url(), path: uri.path(), query: uri.query() };
        let own = aliases.iter().filter(|alias| self.has_alias(alias));
        let claims = own.filter_map(|alias| Some((alias, alias.ecosystem.protocol().rewrite(alias, &request)?)));
        let shared = |alias: &Alias| request.path.starts_with(&alias.path).then_some(alias.path.len());
        claims.max_by_key(|(alias, own)| (own.closeness, shared(alias)))
    }

    /// For a plain file on an upstream's host, such as a forge's archive: the routes of the packages that its path may
    /// name. `location` is its URL without the scheme.
    pub fn guessed_routes(location: &str, aliases: &[Alias]) -> Vec<Route> {
        let Ok(uri) = format!("https://{location}").parse::<Uri>() else { return Vec::new() };
        let Some(site) = Self::of(&uri) else { return Vec::new() };
        let mut routes = Vec::new();
        for alias in aliases.iter().filter(|alias| site.has_alias(alias)) {
            let info = alias.ecosystem.info();
            let host = if info.keys_are_hosts { alias.key.as_str() } else { "" };
            routes.extend(Target::guessed_routes(&format!("/{}/{host}{}", info.prefix, uri.path())));
        }
        routes
    }

    pub fn as_plain_file(&self, uri: &Uri) -> Rewritten {
        Rewritten {
            path: format!("/{}/{}{}", Ecosystem::of_urls().info().prefix, file_url::location(&self.url()), uri.path()),
            query: uri.query().map(str::to_owned),
            closeness: 0,
        }
    }
}
