//! The proxy port's names. A request for another site's URL is only rewritten to one of the door's own routes.

use http::Uri;

use super::active_config::{ActiveConfig, Policy};
use crate::model::{Rewritten, Route, Site, file_url};
use crate::policy::Narrowing;

/// Only the caller's own list makes a plain file's host acceptable.
pub fn is_known(site: &Site, config: &ActiveConfig, policy: &Policy, narrowing: &Narrowing) -> bool {
    config.settings.aliases.iter().any(|alias| site.has_alias(alias))
        || policy.table.has_file_at(&site.host, site.port, narrowing)
}

pub fn rewrite(
    site: &Site,
    uri: &Uri,
    config: &ActiveConfig,
    policy: Option<&Policy>,
    narrowing: &Narrowing,
) -> Rewritten {
    let is_pinned = |policy: &Policy| {
        let target = uri.path_and_query().map_or(uri.path(), |all| all.as_str());
        let url = file_url::parse(&format!("{}{target}", site.url()));
        url.is_ok_and(|url| policy.table.decide(&Route::of_url(file_url::location(&url)), narrowing).is_ok())
    };
    let claim = (!policy.is_some_and(is_pinned)).then(|| site.claim(uri, &config.settings.aliases)).flatten();
    claim.map_or_else(|| site.as_plain_file(uri), |(_, own)| own)
}
