//! A package as `door allow` takes it: a name with any requirement.

use std::{fmt, str::FromStr};

use super::{Ecosystem, Package};

#[derive(Debug, Clone)]
pub struct Spec {
    /// Without a version.
    pub package: Package,
    /// As a rule spells it; for a plain file, the fragment with its hashes.
    pub version: Option<String>,
    pub extras: Vec<String>,
}

impl Spec {
    pub fn new(ecosystem: Ecosystem, name: &str, version: Option<String>) -> Self {
        Self { package: Package::new(ecosystem, name, None), version, extras: Vec::new() }
    }

    /// The one that admits `package` and no other version of it.
    pub fn exactly(package: &Package) -> Self {
        let version = package.version.as_deref().map(|version| package.ecosystem.protocol().exactly(version));
        Self::new(package.ecosystem, &package.name, version)
    }

    /// The package that it names, with its version if that is exact.
    pub fn as_package(&self) -> Package {
        self.to_string().replacen("@=", "@", 1).parse().unwrap_or_else(|_| self.package.clone())
    }

    /// Whether a rule's version is this one's, however each is spelt.
    pub fn has_version(&self, written: &str) -> bool {
        let names = self.package.ecosystem.protocol();
        self.version.as_deref().is_none_or(|own| names.fold_requirement(own) == names.fold_requirement(written))
    }
}

impl FromStr for Spec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (ecosystem, rest) = Ecosystem::split(text)?;
        ecosystem.protocol().parse_spec(rest)
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Package { version: self.version.clone(), ..self.package.clone() }.fmt(f)
    }
}
