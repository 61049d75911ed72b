//! The fourteen kinds of `route` in a record, with the types that their fields have there.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::model::{self, Ecosystem, RouteKind};

/// Each variant's ecosystem and kind, and its fields in the kind's own order.
macro_rules! released_routes {
    ($($variant:ident = $ecosystem:literal $kind:literal $({ $($field:ident: $type:ty),* })?;)*) => {
        #[derive(Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum Route<'a> {
            $($variant $({ $($field: $type),* })?),*
        }

        impl<'a> Route<'a> {
            pub fn has(kind: &RouteKind) -> bool {
                matches!((kind.ecosystem.as_str(), kind.name), $(($ecosystem, $kind))|*)
            }

            /// `None` for a later kind, or for a value that its field cannot hold.
            pub fn of(route: &'a model::Route) -> Option<Self> {
                let mut values = route.values().iter().map(Option::as_deref);
                match (route.ecosystem().as_str(), route.kind().name) {
                    $(($ecosystem, $kind) => Some(Self::$variant $({ $($field: Field::read(values.next()?)?),* })?),)*
                    _ => None,
                }
            }

            pub fn into_route(self) -> Option<model::Route> {
                let (ecosystem, kind, values) = match self {
                    $(Self::$variant $({ $($field),* })? => ($ecosystem, $kind, vec![$($($field.into_value()),*)?]),)*
                };
                model::Route::new(Ecosystem::named(ecosystem)?.info().route_kind(kind)?, values)
            }
        }
    };
}

type Text<'a> = Cow<'a, str>;

released_routes! {
    PypiRoot = "pypi" "root" { format: Format };
    PypiPage = "pypi" "page" { name: Text<'a>, format: Format };
    PypiRedirect = "pypi" "redirect" { name: Option<Text<'a>>, slash: bool };
    PypiFile = "pypi" "file" { filename: Text<'a> };
    PypiMetadata = "pypi" "metadata" { filename: Text<'a> };
    CargoConfig = "cargo" "config" { base: Text<'a>, auth_required: bool };
    CargoIndex = "cargo" "index" { name: Text<'a> };
    CargoCrate = "cargo" "crate" { name: Text<'a>, version: Text<'a> };
    OciPing = "oci" "ping";
    OciManifest = "oci" "manifest" { name: Text<'a>, reference: Text<'a> };
    OciBlob = "oci" "blob" { name: Text<'a>, digest: Digest };
    OciTags = "oci" "tags" { name: Text<'a>, asked: Text<'a>, n: Option<u32>, last: Option<Text<'a>> };
    OciReferrers = "oci" "referrers" { name: Text<'a>, digest: Digest, artifact_type: Option<Text<'a>> };
    File = "file" "file" { location: Text<'a> };
}

/// The representations of a Python index page.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Json,
    Html,
    /// The same bytes as `Html`, labelled `text/html`.
    LegacyHtml,
}

impl Route<'_> {
    pub fn fits(route: &model::Route) -> bool {
        Route::of(route).is_some()
    }
}

impl Format {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Html => "html",
            Self::LegacyHtml => "legacy-html",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Json, Self::Html, Self::LegacyHtml].into_iter().find(|format| format.as_str() == name)
    }
}

/// A field's type, to and from the text that a shared route holds.
trait Field<'a>: Sized {
    fn read(value: Option<&'a str>) -> Option<Self>;
    fn into_value(self) -> Option<String>;
}

impl<'a> Field<'a> for Text<'a> {
    fn read(value: Option<&'a str>) -> Option<Self> {
        value.map(Cow::Borrowed)
    }

    fn into_value(self) -> Option<String> {
        Some(self.into_owned())
    }
}

impl Field<'_> for Format {
    fn read(value: Option<&str>) -> Option<Self> {
        Self::named(value?)
    }

    fn into_value(self) -> Option<String> {
        Some(self.as_str().into())
    }
}

impl<'a, T: Field<'a>> Field<'a> for Option<T> {
    fn read(value: Option<&'a str>) -> Option<Self> {
        value.map_or(Some(None), |_| T::read(value).map(Some))
    }

    fn into_value(self) -> Option<String> {
        self?.into_value()
    }
}

macro_rules! parsed_fields {
    ($($type:ty),*) => {$(
        impl Field<'_> for $type {
            fn read(value: Option<&str>) -> Option<Self> {
                value?.parse().ok()
            }

            fn into_value(self) -> Option<String> {
                Some(self.to_string())
            }
        }
    )*};
}
parsed_fields!(bool, u32, Digest);
