//! The proxy port's names. A request for another site's URL is only rewritten to one of the door's own routes.

use http::Uri;

use super::active_config::{ActiveConfig, Policy};
use crate::ecosystem::{Ecosystem, Route, cargo, file, pypi};
use crate::link::Alias;
use crate::policy::Narrowing;

/// The site that a client of the proxy port believes that it is asking.
#[derive(Clone)]
pub struct Site {
    pub host: String,
    pub port: u16,
    pub secure: bool,
}

/// A path and a query of the sandbox port.
pub struct Rewritten {
    pub path: String,
    pub query: Option<String>,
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
        let (path, query) = (uri.path(), uri.query().map(str::to_owned));
        let plain = format!("/files/{}{path}", file::location(&self.url()));
        let is_pinned = |policy: &Policy| {
            let url =
                file::parse_url(&format!("{}{}", self.url(), uri.path_and_query().map_or(path, |all| all.as_str())));
            url.is_ok_and(|url| {
                policy.table.decide(&Route::File { location: file::location(&url).to_owned() }, narrowing).is_ok()
            })
        };
        if policy.is_some_and(is_pinned) {
            return Rewritten { path: plain, query };
        }
        // Downloads first: an index at `/` would take every path.
        let own =
            self.aliases(config).find_map(|alias| download(alias, path)).map(|path| Rewritten { path, query: None });
        let indexes =
            || self.aliases(config).filter_map(|alias| Some((index(alias, self, path, query.as_deref())?, alias)));
        let closest = || {
            indexes().max_by_key(
                |(_, alias)| if alias.ecosystem == Ecosystem::Oci { "/v2/".len() } else { alias.place.len() },
            )
        };
        own.or_else(|| Some(closest()?.0)).unwrap_or(Rewritten { path: plain, query })
    }

    fn aliases<'a>(&'a self, config: &'a ActiveConfig) -> impl Iterator<Item = &'a Alias> {
        let on_port = |alias: &Alias| alias.port.map_or(matches!(self.port, 80 | 443), |port| port == self.port);
        config.settings.aliases.iter().filter(move |alias| alias.host == self.host && on_port(alias))
    }
}

/// Files are known by the end of their path, since each registry lays out the rest in its own way.
fn download(alias: &Alias, path: &str) -> Option<String> {
    let mut segments = path.rsplit('/');
    let last = segments.next()?;
    let decoded = |segment| percent_encoding::percent_decode_str(segment).decode_utf8_lossy();
    let of_crate = |name: &str, version: &str| {
        cargo::parse_version(version).is_ok().then(|| format!("/cargo/crates/{name}/{version}/download"))
    };
    match alias.ecosystem {
        Ecosystem::Pypi => {
            let filename = decoded(last);
            pypi::package_of_file(filename.strip_suffix(".metadata").unwrap_or(&filename))
                .map(|_| format!("/pypi/packages/{last}"))
        }
        Ecosystem::Cargo if last == "download" => {
            let version = segments.next()?;
            of_crate(segments.next()?, &decoded(version))
        }
        Ecosystem::Cargo => {
            let stem = last.strip_suffix(".crate")?;
            stem.match_indices('-').find_map(|(at, _)| of_crate(&stem[..at], &decoded(&stem[at + 1..])))
        }
        Ecosystem::Oci | Ecosystem::File => None,
    }
}

fn index(alias: &Alias, site: &Site, path: &str, query: Option<&str>) -> Option<Rewritten> {
    let under = |prefix| Some(Rewritten { path: format!("{prefix}{}", path.strip_prefix(&alias.place)?), query: None });
    match alias.ecosystem {
        // A mirror may keep its pages elsewhere, and still answer for PyPI's own name and paths.
        Ecosystem::Pypi => under("/pypi/simple/").or_else(|| {
            let is_api = path.starts_with("/pypi/") && path.trim_end_matches('/').ends_with("/json");
            let query = is_api.then(|| format!("base={}", site.url()));
            (is_api || path.starts_with("/simple/")).then(|| Rewritten { path: format!("/pypi{path}"), query })
        }),
        Ecosystem::Cargo => under("/cargo/index/"),
        // The first `ns` counts, so the client's own cannot lead to another registry.
        Ecosystem::Oci if path == "/v2" || path.starts_with("/v2/") => Some(Rewritten {
            path: path.to_owned(),
            query: Some(format!("ns={}&{}", alias.place, query.unwrap_or_default())),
        }),
        Ecosystem::Oci | Ecosystem::File => None,
    }
}
