//! From a request's target to its route.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use super::{Ecosystem, Route, Unrouted};

/// The most bytes of a path with its query.
pub const PATH_LIMIT: usize = 4096;
/// In how many segments after its prefix a path is searched for names. They make 55 runs.
const GUESSED_SEGMENTS: usize = 10;

/// The parts of a request that may shape its answer.
#[derive(Debug, Clone, Copy, Default)]
pub struct Target<'a> {
    pub path: &'a str,
    pub query: Option<&'a str>,
    /// Every `Accept` line, joined by commas.
    pub accept: Option<&'a str>,
    /// How the client reaches the door, if that is known: a validated URL without a final slash.
    pub base: Option<&'a str>,
    /// Whether the client is known by a token in the request itself.
    pub has_token: bool,
}

impl Target<'_> {
    pub fn route(&self) -> Result<Route, Unrouted> {
        if self.path.len() + self.query.map_or(0, str::len) > PATH_LIMIT {
            return Err(Unrouted::new(414, "NAME_INVALID", "the path is over the limit of 4096 bytes"));
        }
        let decoded: Option<Vec<_>> = self.path.split('/').skip(1).map(decode).collect();
        let decoded = decoded.ok_or(Unrouted::MALFORMED)?;
        let segments: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();
        let owner = segments.split_first().and_then(|(prefix, rest)| Some((with_prefix(prefix)?, rest)));
        // Only a plain file's own URL, or a path that its ecosystem checks, may have a slash inside a segment.
        let has_paths = |ecosystem: Ecosystem| ecosystem.names_are_urls() || ecosystem.info().files_are_paths;
        if !owner.is_some_and(|(ecosystem, rest)| ecosystem.info().has_scopes || has_paths(ecosystem) && rest.len() > 1)
            && segments.iter().any(|segment| segment.contains(['/', '\\']))
        {
            return Err(Unrouted::MALFORMED);
        }
        let (ecosystem, rest) = owner.ok_or(Unrouted::NO_SUCH_ROUTE)?;
        ecosystem.protocol().route(rest, self)
    }

    /// Whose clients ask for a path, which decides how a refusal is worded even where the path is no route.
    pub fn ecosystem_of(path: &str) -> Option<Ecosystem> {
        with_prefix(path.split('/').nth(1)?)
    }

    /// For a path that is no route: one for each run of its segments that could be a package's name.
    pub fn guessed_routes(path: &str) -> impl Iterator<Item = Route> {
        let mut segments = path.split('/').filter(|segment| !segment.is_empty());
        let ecosystem = segments.next().and_then(decode).and_then(|prefix| with_prefix(&prefix));
        let ecosystem = ecosystem.filter(|ecosystem| !ecosystem.names_are_urls());
        let segments = Vec::from_iter(segments.take(GUESSED_SEGMENTS).filter_map(decode));
        let count = segments.len();
        let runs = (0..count).flat_map(move |first| (first..count).map(move |last| first..=last));
        // A clone may add `.git` to a name, and a name may have it too.
        let spellings = |text: String| text.strip_suffix(".git").map(str::to_owned).into_iter().chain([text]);
        runs.map(move |run| segments[run].join("/")).flat_map(spellings).filter_map(move |text| {
            let protocol = ecosystem?.protocol();
            let (name, _) = protocol.parse_package(&text).ok()?;
            Some(protocol.route_to(&super::Package::new(ecosystem?, &name, None), None))
        })
    }

    /// The plain file that a path is meant to name, as far as a URL can go.
    pub fn location_of(path: &str) -> Option<&str> {
        let (prefix, location) = path.trim_start_matches('/').split_once('/')?;
        with_prefix(prefix)
            .filter(|it| it.names_are_urls())
            .map(|_| crate::text::clip(location, super::file_url::URL_LIMIT))
    }

    /// Whether the page at this path holds the door's own URL.
    pub fn needs_base(path: &str) -> bool {
        Ecosystem::all().flat_map(|ecosystem| ecosystem.info().absolute_pages).any(|ending| path.ends_with(ending))
            || Self::ecosystem_of(path).is_some_and(|ecosystem| ecosystem.info().has_only_absolute_pages)
    }

    /// Whether this path is only for clients that have a token.
    pub fn demands_token(path: &str) -> bool {
        Ecosystem::all().filter_map(|ecosystem| ecosystem.info().token_path).any(|start| path.starts_with(start))
    }

    pub fn parameter(&self, wanted: &str) -> Option<Cow<'_, str>> {
        url::form_urlencoded::parse(self.query?.as_bytes()).find(|(key, _)| key == wanted).map(|(_, value)| value)
    }
}

fn with_prefix(prefix: &str) -> Option<Ecosystem> {
    Ecosystem::all().find(|ecosystem| ecosystem.info().prefix == prefix)
}

/// Decodes once. `+` stays `+`: versions have it.
fn decode(segment: &str) -> Option<Cow<'_, str>> {
    let text = percent_decode_str(segment).decode_utf8().ok()?;
    (!matches!(text.as_ref(), "." | "..") && !text.contains(char::is_control)).then_some(text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn route(target: &str) -> Result<String, u16> {
        let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
        let target = Target { path, query, base: Some("http://door.example"), ..Target::default() };
        let route = target.route().map_err(|unrouted| unrouted.status)?;
        Ok(serde_json::to_string(&route).unwrap().replace('"', ""))
    }

    #[test]
    fn targets_give_their_routes() {
        for (target, expected) in [
            ("/pypi/simple/", "{pypi-root:{format:legacy-html}}"),
            ("/pypi/simple/six/?x=1", "{pypi-page:{name:six,format:legacy-html}}"),
            ("/pypi/simple/Foo_Bar/", "{pypi-redirect:{name:foo-bar,slash:true}}"),
            ("/pypi/simple/six", "{pypi-redirect:{name:six,slash:false}}"),
            ("/pypi/packages/a/b/c/t-1%2Bcpu-py3-none-any.whl", "{pypi-file:{filename:t-1+cpu-py3-none-any.whl}}"),
            ("/pypi/packages/t-1+cpu-py3-none-any.whl.metadata", "{pypi-metadata:{filename:t-1+cpu-py3-none-any.whl}}"),
            ("/cargo/index/3/a/abc", "{cargo-index:{name:abc}}"),
            ("/cargo/index/config.json", "{cargo-config:{base:http://door.example,auth_required:false}}"),
            ("/cargo/crates/Abc/1.0.2+spec-1/download", "{cargo-crate:{name:Abc,version:1.0.2+spec-1}}"),
            ("/v2/", "oci-ping"),
            ("/v2/alpine/manifests/3", "{oci-manifest:{name:docker.io/library/alpine,reference:3}}"),
            ("/v2/r.example/blobs/manifests/3", "{oci-manifest:{name:r.example/blobs,reference:3}}"),
            ("/v2/a/manifests/3?ns=r.example:5000", "{oci-manifest:{name:r.example:5000/a,reference:3}}"),
            ("/v2/r.example/a/manifests/3?ns=door.example", "{oci-manifest:{name:r.example/a,reference:3}}"),
            ("/v2/a/b/tags/list?n=2&last=x", "{oci-tags:{name:docker.io/a/b,asked:a/b,n:2,last:x}}"),
            ("/files/Data.example:443/a%2Fb?v=1", "{file:{location:data.example/a%2Fb?v=1}}"),
        ] {
            assert_eq!(route(target).as_deref(), Ok(expected), "{target}");
        }
    }

    #[test]
    fn tricks_are_no_route() {
        for (target, status) in [
            ("/pypi/packages/../simple/six/", 400),
            ("/pypi/packages/%2e%2e/a-1.tar.gz", 400),
            ("/pypi/packages/a%2Fb-1.tar.gz", 400),
            ("/pypi/packages/a-1%252B1.tar.gz", 400),
            ("/pypi/simple/a%00/", 400),
            ("/pypi/simple/%ff/", 400),
            ("/cargo/index/se/rd/other", 404),
            ("/cargo/crates/a/1/download", 404),
            ("/v2/a/manifests/.INVALID", 404),
            ("/v2/a/blobs/sha256:abc", 400),
            ("/v2/A/manifests/1", 400),
            ("/v2/_catalog", 404),
            ("/files/user@host/a", 400),
            (&format!("/files/a.example/b?{}", "sig=1&".repeat(300)), 400),
            ("/metrics", 404),
            ("*", 404),
            (&format!("/pypi/packages/{}/a-1.tar.gz", "x".repeat(PATH_LIMIT)), 414),
        ] {
            assert_eq!(route(target), Err(status), "{target}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn whatever_a_route_names_is_plain_text(
            start in "/(pypi/simple|pypi/packages|cargo/index|cargo/crates|v2|files)",
            rest in "(/([a-c1.-]{0,4}|é|%[0-9a-f]{2}|manifests|tags|list|download|1\\.0\\.0|a-1\\.tar\\.gz)){1,5}",
        ) {
            let path = format!("{start}{rest}");
            if let Ok(route) = (Target { path: &path, ..Target::default() }).route() {
                let package = route.package().map(|package| package.to_string()).unwrap_or_default();
                prop_assert!(package.bytes().all(|byte| byte.is_ascii_graphic()), "{package}");
            }
        }
    }
}
