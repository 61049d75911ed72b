//! Asking for a tripwire tells the same of a sandbox, whatever else the request is refused for.

use http::request::Parts;
use http::{Method, Version};

use super::active_config::{ActiveConfig, Policy};
use super::clients::Held;
use super::proxy;
use super::response_cache::ResponseCache;
use crate::model::{Route, Site, Target};
use crate::policy::Narrowing;

/// Those of one client. Each method gives the one that is touched.
pub struct Tripwires<'a> {
    pub responses: &'a ResponseCache,
    pub config: &'a ActiveConfig,
    pub policy: Option<&'a Policy>,
    pub pass: Option<&'a Held>,
}

impl Tripwires<'_> {
    pub fn of_path(&self, route: Option<&Route>, path: &str) -> Option<String> {
        let touched = |route: &Route| self.responses.decide(self.policy?, self.pass, route).err()?.tripwire;
        let aliases = &self.config.settings.aliases;
        match route {
            Some(route) if route.ecosystem().names_are_urls() => touched(route)
                .or_else(|| Site::guessed_routes(route.text("location"), aliases).iter().find_map(touched)),
            Some(route) => touched(route),
            None => {
                let mut routes = Vec::from_iter(route_of(path, None).into_iter().chain(Target::guessed_routes(path)));
                if let Some(location) = Target::location_of(path) {
                    let host = location.split('/').next().unwrap_or(location);
                    routes.extend([location, &format!("{host}/")].map(Route::of_url));
                    routes.extend(Site::guessed_routes(location, aliases));
                }
                routes.iter().find_map(touched)
            }
        }
    }

    /// For a page that is asked for by a version, which its route does not give as one.
    pub fn of_version(&self, route: &Route) -> Option<String> {
        self.of_path(Some(&route.ecosystem().protocol().route_to_version(route)?), "")
    }

    /// For a client that takes the sandbox port for a proxy.
    pub fn of_url(&self, head: &Parts) -> Option<String> {
        let site = Site::of(&head.uri).filter(|_| head.version < Version::HTTP_2 || head.method == Method::CONNECT)?;
        let own = proxy::rewrite(&site, &head.uri, self.config, self.policy, &Narrowing::default());
        self.of_path(route_of(&own.path, own.query.as_deref()).as_ref(), &own.path)
    }
}

fn route_of(path: &str, query: Option<&str>) -> Option<Route> {
    Target { path, query, accept: None, base: None, has_token: false }.route().ok()
}
