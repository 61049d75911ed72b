//! A package as `door allow` takes it: a name with any requirement.

use std::{fmt, str::FromStr};

use toml_edit::{Array, InlineTable, Value};

use crate::digest::stated::Stated;
use crate::ecosystem::pypi::solve::Requirement;
use crate::ecosystem::{Ecosystem, Package, cargo, file, oci};

#[derive(Debug, Clone)]
pub struct Spec {
    /// Without a version.
    pub package: Package,
    /// As a rule spells it; for a plain file, the fragment with its hashes.
    pub version: Option<String>,
    extras: Vec<String>,
}

/// What the command line adds to each new rule.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct SpecTerms {
    /// Take these packages from another upstream of door.toml
    #[arg(long, value_name = "KEY", requires = "packages")]
    upstream: Option<String>,
    /// The features of these crates, beside the default ones [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "packages")]
    features: Option<Vec<String>>,
    /// Pin the newest N matches, or all
    #[arg(long, value_name = "N|all", value_parser = parse_keep, requires = "packages")]
    keep: Option<String>,
    /// Pin nothing that these packages depend on
    #[arg(long, requires = "packages")]
    no_dependencies: bool,
}

impl Spec {
    /// The package that it names, with its version if that is exact.
    pub fn as_package(&self) -> Package {
        self.to_string().replacen("@=", "@", 1).parse().unwrap_or_else(|_| self.package.clone())
    }

    /// The keys of its rule other than `version`.
    pub(super) fn keys(&self, terms: &SpecTerms) -> Result<InlineTable, String> {
        let list = |items: &[String]| Value::Array(items.iter().filter(|item| !item.is_empty()).collect::<Array>());
        let mut keys = InlineTable::new();
        keys.extend((!self.extras.is_empty()).then(|| ("extras", list(&self.extras))));
        keys.extend(terms.features.as_ref().map(|features| ("features", list(features))));
        keys.extend(
            terms
                .keep
                .as_ref()
                .map(|keep| ("keep", keep.parse::<i64>().map_or_else(|_| Value::from(keep), Value::from))),
        );
        keys.extend(terms.upstream.as_ref().map(|upstream| ("upstream", upstream)));
        keys.extend(terms.no_dependencies.then_some(("dependencies", false)));
        match self.package.ecosystem {
            Ecosystem::Pypi if terms.features.is_some() => {
                Err(format!("--features is for crates. Allow {self} apart from them"))
            }
            Ecosystem::Oci | Ecosystem::File if !keys.is_empty() => {
                Err(format!("these options are for Python packages and crates. Allow {self} apart from them"))
            }
            _ => Ok(keys),
        }
    }

    /// Whether a rule's version is this spec's, however each is spelt.
    pub(super) fn has_version(&self, written: &str) -> bool {
        let normal = |version: &str| match self.package.ecosystem {
            Ecosystem::Pypi => {
                version.parse::<crate::ecosystem::pypi::Specifiers>().ok().map(|parsed| parsed.parsed().to_string())
            }
            Ecosystem::Cargo => cargo::parse_requirement(version).ok().map(|parsed| parsed.to_string()),
            Ecosystem::Oci | Ecosystem::File => Some(version.to_owned()),
        };
        self.version.as_deref().is_none_or(|own| normal(own) == normal(written))
    }
}

impl FromStr for Spec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (ecosystem, rest) = Ecosystem::split(text)?;
        let mut extras = Vec::new();
        let (name, version) = match ecosystem {
            Ecosystem::Pypi => {
                let requirement: Requirement = rest.parse()?;
                if requirement.is_url || requirement.has_marker() {
                    return Err(
                        "a rule has no URL or marker. Write it like pypi:NAME==VERSION or pypi:NAME[EXTRA]<2".into()
                    );
                }
                extras.extend(requirement.extras().map(str::to_owned));
                (requirement.name.clone(), Some(requirement.specifiers().to_owned()).filter(|text| !text.is_empty()))
            }
            Ecosystem::Cargo => {
                let (name, version) =
                    rest.split_once('@').map_or((rest, None), |(name, version)| (name, Some(version)));
                // A whole version names one package, as it does in records.
                let exact = |version: &str| {
                    cargo::parse_version(version)
                        .map_or_else(|_| version.to_owned(), |whole| cargo::solve::exactly(&whole).to_string())
                };
                version.map(cargo::parse_requirement).transpose()?;
                (cargo::parse_name(name)?, version.map(exact))
            }
            Ecosystem::Oci => {
                let (name, reference) = oci::split_reference(rest);
                (
                    oci::parse_name(name)?,
                    reference.map(str::parse::<oci::Reference>).transpose()?.map(|parsed| parsed.to_string()),
                )
            }
            Ecosystem::File => {
                (file::parse_url(rest)?, Some(Stated::in_url(rest)?.to_string()).filter(|hashes| !hashes.is_empty()))
            }
        };
        Ok(Self { package: Package::new(ecosystem, &name, None), version, extras })
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.package.ecosystem, &self.version) {
            (Ecosystem::Pypi | Ecosystem::File, Some(version)) => write!(f, "{}{version}", self.package),
            (_, version) => Package { version: version.clone(), ..self.package.clone() }.fmt(f),
        }
    }
}

fn parse_keep(text: &str) -> Result<String, String> {
    let is_valid = text == "all" || text.parse::<u32>().is_ok_and(|count| (1..=100_000).contains(&count));
    is_valid.then(|| text.to_owned()).ok_or_else(|| "give a number from 1 to 100000, or all".into())
}
