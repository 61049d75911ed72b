//! The subdirs and virtual packages that a list's platforms stand for.

use std::collections::{BTreeMap, BTreeSet};

use rattler_conda_types::GenericVirtualPackage;

use crate::error::Result;
use crate::model::Platform;
use crate::policy::Allowlist;
use crate::resolve::fault_at_key;

/// What `all` stands for.
const USUAL: [&str; 5] = ["linux-64", "linux-aarch64", "osx-64", "osx-arm64", "win-64"];

/// conda has no packages for musl.
pub fn subdirs(list: &Allowlist) -> BTreeSet<String> {
    let of = |platform: &Platform| match platform {
        Platform::All => USUAL.map(String::from).into(),
        Platform::One { musl: true, .. } => Vec::new(),
        Platform::One { os, arch, .. } => {
            let arch = match (os.as_str(), arch.as_str()) {
                (_, "amd64") => "64",
                (_, "386") => "32",
                ("linux", "arm64") => "aarch64",
                (_, "arm") => "armv7l",
                (_, other) => other,
            };
            vec![format!("{}-{arch}", os.replace("darwin", "osx").replace("windows", "win"))]
        }
    };
    list.platforms.iter().flat_map(of).collect()
}

/// The defaults are old systems, since what is solved for one installs on any newer.
pub fn virtual_packages(list: &Allowlist, subdir: &str) -> Result<Vec<GenericVirtualPackage>> {
    let (os, arch) = subdir.split_once('-').unwrap_or_default();
    let archspec = format!("1={}", if arch == "64" { "x86_64" } else { arch });
    let defaults: &[_] = match os {
        "linux" => &[("__unix", "0"), ("__linux", "4.18"), ("__glibc", "2.28")],
        "osx" => &[("__unix", "0"), ("__osx", "13.0")],
        _ => &[("__win", "10.0")],
    };
    let mut all = BTreeMap::from_iter(defaults.iter().copied().chain([("__archspec", archspec.as_str())]));
    for (name, version) in &list.virtual_packages {
        let is_foreign =
            ["__linux", "__glibc", "__osx", "__win"].contains(&name.as_str()) && !all.contains_key(name.as_str());
        all.extend((!is_foreign).then_some((name.as_str(), version.as_str())));
    }
    let parse = |(name, version): (&str, &str)| {
        let parsed = serde_json::from_value(format!("{name}={version}").into()).ok().filter(|_| name.starts_with("__"));
        parsed.ok_or_else(|| {
            let fault = format!("{name:?} = {version:?} is no virtual package. Write it like {{ __glibc = \"2.36\" }}");
            fault_at_key(&list.path, "virtual_packages", fault)
        })
    };
    all.into_iter().map(parse).collect()
}
