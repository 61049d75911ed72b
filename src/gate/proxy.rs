//! The proxy port's names. A request for another site's URL is only rewritten to one of the door's own routes.

use http::Uri;

use super::active_config::{ActiveConfig, Policy};
use crate::model::{Alias, Ecosystem, Proxied, Rewritten, Route, file_url};
use crate::policy::Narrowing;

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

    /// Only the caller's own list makes a plain file's host acceptable.
    pub fn is_known(&self, config: &ActiveConfig, policy: &Policy, narrowing: &Narrowing) -> bool {
        self.aliases(config).next().is_some() || policy.table.has_file_at(&self.host, self.port, narrowing)
    }

    pub fn rewrite(
        &self,
        uri: &Uri,
        config: &ActiveConfig,
        policy: Option<&Policy>,
        narrowing: &Narrowing,
    ) -> Rewritten {
        let (site, path, query) = (self.url(), uri.path(), uri.query());
        let is_pinned = |policy: &Policy| {
            let url = file_url::parse(&format!("{site}{}", uri.path_and_query().map_or(path, |all| all.as_str())));
            url.is_ok_and(|url| policy.table.decide(&Route::of_url(file_url::location(&url)), narrowing).is_ok())
        };
        let plain = || Rewritten {
            path: format!("/{}/{}{path}", Ecosystem::of_urls().info().prefix, file_url::location(&site)),
            query: query.map(str::to_owned),
            closeness: 0,
        };
        if policy.is_some_and(is_pinned) {
            return plain();
        }
        let request = Proxied { site: &site, path, query };
        let own = self.aliases(config).filter_map(|alias| alias.ecosystem.protocol().rewrite(alias, &request));
        own.max_by_key(|own| own.closeness).unwrap_or_else(plain)
    }

    fn aliases<'a>(&'a self, config: &'a ActiveConfig) -> impl Iterator<Item = &'a Alias> {
        let on_port = |alias: &Alias| alias.port.map_or(matches!(self.port, 80 | 443), |port| port == self.port);
        config.settings.aliases.iter().filter(move |alias| alias.host == self.host && on_port(alias))
    }
}
