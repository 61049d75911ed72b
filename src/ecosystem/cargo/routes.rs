//! What is under `/cargo/`, and its pages.

use super::{Crate, parse_name, parse_version, prefix};
use crate::ecosystem::{Page, Route, Target, Unrouted};

/// The index that always demands a token. cargo sends one only when asked, which a door that also
/// takes anonymous clients never does at `/cargo/index/`.
pub const PASS_INDEX: &str = "/cargo/pass/index/";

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
                Ok(Route::CargoConfig { base: base.to_owned(), auth_required: target.has_token })
            }
            [ref folders @ .., name]
                if parse_name(name).is_ok() && folders.join("/").eq_ignore_ascii_case(&prefix(name)) =>
            {
                Ok(Route::CargoIndex { name: name.to_ascii_lowercase() })
            }
            _ => Err(Unrouted::NO_SUCH_ROUTE),
        },
        ["crates", name, version, "download"]
            if parse_name(name).is_ok() && version.len() <= VERSION_LIMIT && parse_version(version).is_ok() =>
        {
            Ok(Route::CargoCrate { name: name.to_owned(), version: version.to_owned() })
        }
        _ => Err(Unrouted::NO_SUCH_ROUTE),
    }
}

/// There is no `api`, so cargo knows that it cannot publish or search.
pub fn config_page(base: &str, auth_required: bool) -> Page {
    let dl = serde_json::Value::from(format!("{base}/cargo/crates"));
    Page::new("application/json", format!("{{\"dl\":{dl},\"auth-required\":{auth_required}}}\n"))
}

pub fn index_page(versions: &[&Crate]) -> Page {
    Page::new(
        "text/plain; charset=utf-8",
        versions.iter().flat_map(|pin| [pin.index.as_str(), "\n"]).collect::<String>(),
    )
}
