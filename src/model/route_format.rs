//! How routes are written: in the log, and between gate and keeper.
//!
//! The first release's verifier cannot read a new `route`, so every later kind is written as a `resource`.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Ecosystem, Route, v1};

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
        (!v1::Route::has(route.kind())).then(|| Self {
            ecosystem: route.ecosystem().to_string(),
            kind: route.kind().name.into(),
            fields: (route.kind().fields.iter().zip(route.values()))
                .filter_map(|(field, value)| Some(((*field).to_owned(), value.clone()?)))
                .collect(),
        })
    }

    /// `None` unless the kind is known, and the fields are just those that parsing a request gives.
    pub fn route(&self) -> Option<Route> {
        let kind = Ecosystem::named(&self.ecosystem)?.info().route_kind(&self.kind)?;
        let route = Route::new(kind, kind.fields.iter().map(|field| self.fields.get(*field).cloned()).collect())?;
        (route.can_be_recorded() && Self::of(&route).as_ref() == Some(self)).then_some(route)
    }

    /// Whether `route` is absent from a record, because it has none or has a `resource` for it.
    pub fn replaces(route: &Option<Route>) -> bool {
        route.as_ref().is_none_or(|route| !v1::Route::has(route.kind()))
    }
}

impl Route {
    /// Whether every verifier will read it back as it is.
    pub fn can_be_recorded(&self) -> bool {
        if v1::Route::has(self.kind()) {
            return v1::Route::fits(self);
        }
        let is_plain = self.values().iter().flatten().all(|value| !value.contains(char::is_control));
        is_plain && self.ecosystem().protocol().is_normal(self)
    }
}

impl Serialize for Route {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            let position = self.ecosystem().info().routes.iter().position(|kind| self.is(kind));
            return (self.ecosystem().position(), position, self.values()).serialize(serializer);
        }
        match v1::Route::of(self) {
            Some(released) => released.serialize(serializer),
            None => Resource::of(self).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Route {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let route = if deserializer.is_human_readable() {
            v1::Route::deserialize(deserializer)?.into_route()
        } else {
            let (ecosystem, position, values) = <(usize, Option<usize>, _)>::deserialize(deserializer)?;
            let kind = Ecosystem::all().nth(ecosystem).and_then(|ecosystem| ecosystem.info().routes.get(position?));
            kind.and_then(|kind| Self::new(kind, values))
        };
        route.ok_or_else(|| de::Error::custom("this is no route"))
    }
}
