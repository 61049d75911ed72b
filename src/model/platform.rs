//! The machines that a list is for.

use std::{fmt, str::FromStr};

use crate::text::serde_as_text;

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
