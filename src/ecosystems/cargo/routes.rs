//! What is under `/cargo/`.

use super::{parse_name, parse_version, prefix};
use crate::ecosystems::CARGO;
use crate::model::{Role, Route, RouteKind, Target, Unrouted};

pub static CONFIG: RouteKind = RouteKind::new(CARGO, "config", &["base", "auth_required"], Role::Page);
pub static INDEX: RouteKind = RouteKind::new(CARGO, "index", &["name"], Role::Index).labelled("index");
pub static CRATE: RouteKind = RouteKind::new(CARGO, "crate", &["name", "version"], Role::Package).immutable();

const VERSION_LIMIT: usize = 255;

pub fn parse(segments: &[&str], target: &Target) -> Result<Route, Unrouted> {
    match *segments {
        ["index", ref rest @ ..] | ["pass", "index", ref rest @ ..] => match *rest {
            ["config.json"] => {
                let base = target.base.ok_or(Unrouted::new(
                    400,
                    "UNSUPPORTED",
                    "the Host header is missing or is no host name",
                ))?;
                Ok(CONFIG.with([base.to_owned(), target.has_token.to_string()]))
            }
            [ref folders @ .., name]
                if parse_name(name).is_ok() && folders.join("/").eq_ignore_ascii_case(&prefix(name)) =>
            {
                Ok(INDEX.with([name.to_ascii_lowercase()]))
            }
            _ => Err(Unrouted::NO_SUCH_ROUTE),
        },
        ["crates", name, version, "download"]
            if parse_name(name).is_ok() && version.len() <= VERSION_LIMIT && parse_version(version).is_ok() =>
        {
            Ok(CRATE.with([name, version]))
        }
        _ => Err(Unrouted::NO_SUCH_ROUTE),
    }
}
