//! The facts about an ecosystem that shared code needs.

use super::finding::FindingKind;
use super::route::RouteKind;

pub struct Info {
    /// As in `pypi:six` and `[upstream.pypi]`.
    pub name: &'static str,
    /// Its key in an allowlist.
    pub table: &'static str,
    /// The first segment of its paths on the sandbox port.
    pub prefix: &'static str,
    pub routes: &'static [&'static RouteKind],
    pub findings: &'static [FindingKind],
    /// The keys of a rule that options of `door allow` may set.
    pub rule_options: &'static [&'static str],
    /// What `door allow` writes where it is given no version.
    pub any_version: &'static str,
    /// The lockfiles that it reads, in words.
    pub lockfiles: &'static [&'static str],
    /// What OSV's advisories call it, up to any colon.
    pub osv_names: &'static [&'static str],
    /// CycloneDX's type of component.
    pub component: &'static str,
    /// A path that no list serves, for `door probe`.
    pub unlisted_path: &'static str,
    /// A `url` for the upstream with this key, to show in an error.
    pub example_url: fn(&str) -> String,
    /// What goes before a token in the `Authorization` of a request to an upstream.
    pub token_scheme: &'static str,
    /// The paths below this always demand a token, for clients that send one only when asked.
    pub token_path: Option<&'static str>,
    /// The endings of the paths whose pages hold the door's own URL.
    pub absolute_pages: &'static [&'static str],
    /// Whether all its pages do.
    pub has_only_absolute_pages: bool,
    /// The kinds of part that are read out of their artifact, and never downloaded.
    pub derived_parts: &'static [&'static str],
    pub page_use: PageUse,
    /// What to tell of a failed run that read its index, if its clients never ask for a name that the index lacks.
    pub sign_of_a_missing_name: Option<&'static str>,
    /// What the URLs of its indexes have after the repository's own, to tell them where no upstream has that.
    pub index_folder: Option<&'static str>,
    /// Whether `as_of` applies. If so, an artifact with no date is hidden by it.
    pub has_dates: bool,
    /// Whether one version may have several artifacts, so that messages must name the file.
    pub has_several_files: bool,
    /// Whether those are paths, which other packages have too, and which clients may send with escaped slashes.
    pub files_are_paths: bool,
    /// Whether a name may have a slash, which clients send escaped.
    pub has_scopes: bool,
    /// The hosts that the default upstream answers to without an alias.
    pub usual_hosts: &'static [&'static str],
    /// Whether an upstream's key is the host that clients name.
    pub keys_are_hosts: bool,
    /// Whether its upstreams are signed repositories of suites, which rules choose among.
    pub has_suites: bool,
    /// Whether its upstreams are channels, all of which a list may take from.
    pub has_channels: bool,
    /// Whether its upstreams have the key `checksum_db`.
    pub has_checksum_db: bool,
    /// Such a name may hold a secret, and has no registry and no version.
    pub names_are_urls: bool,
}

/// What it means when a client reads an index page and then downloads nothing.
#[derive(Clone, Copy, PartialEq)]
pub enum PageUse {
    /// Nothing.
    Browsing,
    /// It found no version that it can use.
    Resolving,
    /// The same, unless it goes on to download others: it also reads the pages of packages for other targets.
    ResolvingAllTargets,
}

impl Info {
    /// An ordinary registry, with one dated file for each version.
    pub const fn new(name: &'static str, unlisted_path: &'static str, routes: &'static [&'static RouteKind]) -> Self {
        Self {
            name,
            table: name,
            prefix: name,
            routes,
            findings: &[],
            rule_options: &[],
            any_version: "*",
            lockfiles: &[],
            osv_names: &[],
            component: "library",
            unlisted_path,
            example_url: |_| "https://index.example/".into(),
            token_scheme: "Bearer ",
            token_path: None,
            absolute_pages: &[],
            has_only_absolute_pages: false,
            derived_parts: &[],
            page_use: PageUse::Resolving,
            sign_of_a_missing_name: None,
            index_folder: None,
            has_dates: true,
            has_several_files: false,
            files_are_paths: false,
            has_scopes: false,
            usual_hosts: &[],
            keys_are_hosts: false,
            has_suites: false,
            has_channels: false,
            has_checksum_db: false,
            names_are_urls: false,
        }
    }

    pub fn route_kind(&self, name: &str) -> Option<&'static RouteKind> {
        self.routes.iter().copied().find(|kind| kind.name == name)
    }
}
