//! How the log spells a route that the first release did not have, since its verifier cannot read a new `route`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Route, pypi};

/// All text, so that a reader which does not know a kind can still read the record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resource {
    pub ecosystem: String,
    pub kind: String,
    pub fields: BTreeMap<String, String>,
}

impl Resource {
    /// `None` for a route that is written as `route`.
    pub fn of(route: &Route) -> Option<Self> {
        let Route::PypiJson { name, version, base } = route else { return None };
        let fields = [("name", Some(name)), ("version", version.as_ref()), ("base", Some(base))];
        Some(Self {
            ecosystem: route.ecosystem().to_string(),
            kind: "json".into(),
            fields: fields.into_iter().filter_map(|(key, value)| Some((key.into(), value?.clone()))).collect(),
        })
    }

    /// `None` unless the kind is known, and the fields are just those that parsing a request gives.
    pub fn route(&self) -> Option<Route> {
        let field = |name| self.fields.get(name).map(String::as_str);
        let route = pypi::routes::json(field("name")?, field("version"), field("base")?).ok()?;
        (Self::of(&route).as_ref() == Some(self)).then_some(route)
    }

    /// Whether `route` is absent from a record, because it has none or has a `resource` for it.
    pub fn replaces(route: &Option<Route>) -> bool {
        route.as_ref().is_none_or(|route| Self::of(route).is_some())
    }
}
