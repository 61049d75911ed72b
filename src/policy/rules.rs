//! The rules of an allowlist. Each is written as a version, as a table, or as a list of either.

use std::marker::PhantomData;
use std::{fmt, str::FromStr};

use serde::de::{self, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize};

use crate::config::units::Period;
use crate::digest::Digest;
use crate::ecosystem::{DEFAULT_UPSTREAM, cargo, oci, pypi};
use crate::text::serde_as_text;

#[derive(Debug, Clone, Serialize)]
pub struct Rule<T> {
    /// Validated, and normalised as [`Package::name`](crate::ecosystem::Package) is.
    pub name: String,
    /// Left out when serialised, so that moving a rule does not make its lock stale.
    #[serde(skip)]
    pub line: usize,
    pub terms: T,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PypiRule {
    pub version: pypi::Specifiers,
    pub keep: Keep,
    pub extras: Vec<String>,
    pub upstream: String,
    pub min_age: Option<Period>,
    pub dependencies: bool,
    /// PEP 508 requirements, for an sdist that has no static metadata.
    pub requires: Option<Vec<String>>,
    pub build_requires: Option<Vec<String>>,
    /// Left out when empty, so that the locks of rules without it stay fresh.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sha256: Vec<Digest>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CargoRule {
    #[serde(deserialize_with = "requirement")]
    pub version: semver::VersionReq,
    pub keep: Keep,
    /// `None` is every feature.
    #[serde(deserialize_with = "features")]
    pub features: Option<Vec<String>>,
    pub default_features: bool,
    pub upstream: String,
    pub min_age: Option<Period>,
    pub dependencies: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sha256: Vec<Digest>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OciRule {
    pub version: oci::Reference,
    /// Also pin the signatures and attestations that name the image as their subject.
    #[serde(default)]
    pub referrers: bool,
}

/// How many of the newest matches a rule pins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Keep {
    Newest(usize),
    All,
}

/// `all`, or `OS/ARCH` with an optional C library or variant: `linux/arm64/musl`, `linux/arm/v7`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Platform {
    All,
    /// In the spelling of image indexes: `darwin`, `amd64`, `arm64`.
    One {
        os: String,
        arch: String,
        variant: Option<String>,
        musl: bool,
    },
}

impl Default for PypiRule {
    fn default() -> Self {
        Self {
            version: "*".parse().expect("`*` is any version"),
            keep: Keep::Newest(1),
            extras: Vec::new(),
            upstream: DEFAULT_UPSTREAM.into(),
            min_age: None,
            dependencies: true,
            requires: None,
            build_requires: None,
            sha256: Vec::new(),
        }
    }
}

impl Default for CargoRule {
    fn default() -> Self {
        Self {
            version: semver::VersionReq::STAR,
            keep: Keep::Newest(1),
            features: None,
            default_features: true,
            upstream: DEFAULT_UPSTREAM.into(),
            min_age: None,
            dependencies: true,
            sha256: Vec::new(),
        }
    }
}

impl FromStr for PypiRule {
    type Err = String;

    fn from_str(version: &str) -> Result<Self, String> {
        Ok(Self { version: version.parse()?, ..Self::default() })
    }
}

impl FromStr for CargoRule {
    type Err = String;

    fn from_str(version: &str) -> Result<Self, String> {
        Ok(Self { version: cargo::parse_requirement(version)?, ..Self::default() })
    }
}

impl FromStr for OciRule {
    type Err = String;

    fn from_str(version: &str) -> Result<Self, String> {
        Ok(Self { version: version.parse()?, referrers: false })
    }
}

impl Rule<PypiRule> {
    pub fn admits(&self, release: &pypi::Release) -> bool {
        self.name == release.name
            && self.terms.upstream == release.upstream
            && self.terms.version.matches(&release.version)
    }
}

impl Rule<CargoRule> {
    pub fn admits(&self, pin: &cargo::Crate) -> bool {
        cargo::fold(&self.name) == cargo::fold(&pin.name)
            && self.terms.upstream == pin.upstream
            && cargo::parse_version(&pin.version).is_ok_and(|version| self.terms.version.matches(&version))
    }
}

impl Rule<OciRule> {
    pub fn admits(&self, image: &oci::Image) -> bool {
        let wanted = &self.terms.version;
        self.name == image.name && wanted.tag == image.tag && wanted.digest.is_none_or(|digest| digest == image.sha256)
    }
}

impl<'de> Deserialize<'de> for Keep {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::Integer(count @ 1..=100_000) => Ok(Self::Newest(count as usize)),
            toml::Value::String(all) if all == "all" => Ok(Self::All),
            _ => Err(de::Error::custom("`keep` takes a number from 1 to 100000, or \"all\"")),
        }
    }
}

fn requirement<'de, D: Deserializer<'de>>(deserializer: D) -> Result<semver::VersionReq, D::Error> {
    cargo::parse_requirement(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}

fn features<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        toml::Value::String(all) if all == "all" => Ok(None),
        list => {
            list.try_into().map(Some).map_err(|_| de::Error::custom("`features` takes a list of names, or \"all\""))
        }
    }
}

impl Default for Platform {
    fn default() -> Self {
        Self::One { os: "linux".into(), arch: "amd64".into(), variant: None, musl: false }
    }
}

impl FromStr for Platform {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || {
            format!(
                "{text:?} is not a platform. Write \"all\", or OS/ARCH like \"linux/amd64\" or \"linux/arm64/musl\", with \
                 linux, darwin or windows, and amd64, arm64, arm, 386, ppc64le, s390x or riscv64"
            )
        };
        let (os, arch, rest) = match text.split('/').collect::<Vec<_>>()[..] {
            ["all"] => return Ok(Self::All),
            [os, arch] => (os, arch, None),
            [os, arch, rest] => (os, arch, Some(rest)),
            _ => return Err(wrong()),
        };
        let os = match os {
            "linux" | "darwin" | "windows" => os,
            "macos" => "darwin",
            _ => return Err(wrong()),
        };
        let arch = match arch {
            "amd64" | "arm64" | "arm" | "386" | "ppc64le" | "s390x" | "riscv64" => arch,
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            _ => return Err(wrong()),
        };
        let (variant, musl) = match rest {
            None => (None, false),
            Some(library @ ("musl" | "gnu" | "glibc")) if os == "linux" => (None, library == "musl"),
            Some(variant) if variant.strip_prefix('v').is_some_and(|level| level.parse::<u8>().is_ok()) => {
                (Some(variant.to_owned()), false)
            }
            Some(_) => return Err(wrong()),
        };
        Ok(Self::One { os: os.into(), arch: arch.into(), variant, musl })
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all"),
            Self::One { os, arch, variant: Some(variant), .. } => write!(f, "{os}/{arch}/{variant}"),
            Self::One { os, arch, musl, .. } => write!(f, "{os}/{arch}{}", if *musl { "/musl" } else { "" }),
        }
    }
}

serde_as_text!(Platform);

/// A string, a table, or a list of them. An untagged enum would lose the cause and the line of a mistake.
pub(super) struct Written<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de> + FromStr<Err = String>> Deserialize<'de> for Written<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(WrittenVisitor(PhantomData)).map(Self)
    }
}

struct WrittenVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + FromStr<Err = String>> de::Visitor<'de> for WrittenVisitor<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text in quotes, a table, or a list of them. Put the value in quotes")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
        Ok(vec![text.parse().map_err(E::custom)?])
    }

    fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Vec<T>, A::Error> {
        Ok(vec![T::deserialize(MapAccessDeserializer::new(table))?])
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Vec<T>, A::Error> {
        let mut all = Vec::new();
        while let Some(Written(more)) = list.next_element()? {
            all.extend(more);
        }
        if all.is_empty() {
            return Err(de::Error::custom("this list is empty. Add an entry, or remove the line"));
        }
        Ok(all)
    }
}
