//! Which pinned crates no build for the listed platforms downloads. In doubt, a crate is needed.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use cfg_expr::targets::{TargetInfo, get_builtin_target_by_triple};
use cfg_expr::{Expression, Predicate};
use serde::Deserialize;

use super::fold;
use super::index::{Dependency, Kind};
use super::lockfile::CargoInputs;
use crate::ecosystems::CARGO;
use crate::files;
use crate::model::v1::Crate;
use crate::model::{Package, Platform, Via};
use crate::policy::List;
use crate::resolve::{Inputs, lockfile};

#[derive(Deserialize)]
struct IndexLine {
    deps: Option<Vec<Edge>>,
}

#[derive(Deserialize)]
struct Edge {
    /// A triple or a `cfg(...)` expression.
    target: Option<String>,
    #[serde(flatten)]
    dependency: Dependency,
}

pub fn unneeded_crates(family: &[Arc<List>], crates: &[Crate]) -> HashSet<Package> {
    let targets: Option<Vec<_>> = family[0].allowlist.platforms.iter().map(targets).collect();
    let (Some(targets), Some(graph)) = (targets, Graph::new(family, crates)) else {
        return HashSet::new();
    };
    let targets = targets.concat();
    let anywhere = graph.reach(|_| true);
    let here = graph.reach(|condition| targets.iter().any(|target| may_hold(condition, target)));
    anywhere.difference(&here).map(|index| crates[*index].package()).collect()
}

/// Over the indexes of the pinned crates.
struct Graph {
    roots: Vec<usize>,
    /// For each crate, its dependencies, and the target that each is for.
    edges: Vec<Vec<(usize, Option<String>)>>,
}

impl Graph {
    fn new(family: &[Arc<List>], crates: &[Crate]) -> Option<Self> {
        let mut reasons: HashMap<Package, Vec<&Via>> = HashMap::new();
        for pin in family.iter().flat_map(|list| list.lock.of(CARGO)) {
            reasons.entry(pin.package.clone()).or_default().extend(&pin.via);
        }
        let reasons: Vec<_> = crates.iter().map(|pin| reasons.remove(&pin.package()).unwrap_or_default()).collect();
        let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, pin) in crates.iter().enumerate() {
            by_name.entry(fold(&pin.name)).or_default().push(index);
        }
        let mut edges = Vec::new();
        for parent in crates {
            let line: IndexLine = serde_json::from_str(&parent.index).ok()?;
            let via_parent = Via::Dependency(parent.package());
            let mut children = Vec::new();
            for Edge { target, dependency } in line.deps.into_iter().flatten() {
                for &child in by_name.get(&fold(dependency.crate_name())).into_iter().flatten() {
                    // A lockfile does not say which features are on, so any optional dependency may be.
                    let is_on = |via: &&Via| matches!(via, Via::Lockfile(_)) || **via == via_parent;
                    if dependency.kind != Kind::Dev
                        && dependency.req.matches(&crates[child].version.parse().ok()?)
                        && (!dependency.optional || reasons[child].iter().any(is_on))
                    {
                        children.push((child, target.clone()));
                    }
                }
            }
            edges.push(children);
        }
        let direct = direct_dependencies(family, &reasons)?;
        let is_root =
            |index: &usize| reasons[*index].contains(&&Via::Rule) || direct.contains(&crates[*index].package());
        Some(Self { roots: (0..crates.len()).filter(is_root).collect(), edges })
    }

    fn reach(&self, holds: impl Fn(&str) -> bool) -> HashSet<usize> {
        let (mut reached, mut open) = (HashSet::new(), self.roots.clone());
        while let Some(index) = open.pop() {
            if reached.insert(index) {
                let edges = self.edges[index].iter().filter(|(_, target)| target.as_deref().is_none_or(&holds));
                open.extend(edges.map(|(child, _)| child));
            }
        }
        reached
    }
}

/// The crates that the projects behind the lists' Cargo.lock files name themselves. `None` if one cannot be read.
fn direct_dependencies(family: &[Arc<List>], reasons: &[Vec<&Via>]) -> Option<HashSet<Package>> {
    let mut direct = HashSet::new();
    for allowlist in family.iter().map(|list| &list.allowlist) {
        for written in &allowlist.lockfiles {
            let via = Via::Lockfile(written.clone());
            if reasons.iter().any(|reasons| reasons.contains(&&via)) {
                let mut read: [Box<dyn Inputs>; 1] = [Box::new(CargoInputs::default())];
                lockfile::read(written, &files::parent(&allowlist.path).join(written), &mut read).ok()?;
                let crates = (&*read[0] as &dyn Any).downcast_ref::<CargoInputs>()?.crates();
                let named = crates.map(|(_, locked)| locked).filter(|locked| locked.direct);
                direct.extend(named.map(|locked| Package::new(CARGO, &locked.name, Some(&locked.version))));
            }
        }
    }
    Some(direct)
}

/// Rust's targets for a platform, or `None` if it may be any.
fn targets(platform: &Platform) -> Option<Vec<&'static TargetInfo>> {
    let Platform::One { os, arch, musl, .. } = platform else {
        return None;
    };
    let (machines, abi): (&[&str], _) = match arch.as_str() {
        "amd64" => (&["x86_64"], ""),
        "arm64" => (&["aarch64"], ""),
        "arm" => (&["arm", "armv7"], "eabihf"),
        "386" => (&["i686"], ""),
        "ppc64le" => (&["powerpc64le"], ""),
        "riscv64" => (&["riscv64gc"], ""),
        "s390x" => (&["s390x"], ""),
        _ => return None,
    };
    let systems: &[&str] = match os.as_str() {
        "linux" if *musl => &["unknown-linux-musl"],
        "linux" => &["unknown-linux-gnu"],
        "darwin" => &["apple-darwin"],
        _ => &["pc-windows-msvc", "pc-windows-gnu", "pc-windows-gnullvm"],
    };
    let triples =
        machines.iter().flat_map(|machine| systems.iter().map(move |system| format!("{machine}-{system}{abi}")));
    Some(triples.filter_map(|triple| get_builtin_target_by_triple(&triple)).collect::<Vec<_>>())
        .filter(|all| !all.is_empty())
}

/// Flags that only `RUSTFLAGS` sets, such as `loom`, count as unset.
fn may_hold(condition: &str, target: &TargetInfo) -> bool {
    if !condition.starts_with("cfg(") {
        return condition == target.triple.as_str();
    }
    let value = |predicate: &Predicate| match predicate {
        Predicate::Target(about) => Some(about.matches(target)),
        Predicate::Flag(name) | Predicate::KeyValue { key: name, .. } if name.starts_with("target_") => None,
        Predicate::Flag("true") => Some(true),
        Predicate::Flag(_) | Predicate::KeyValue { .. } | Predicate::Feature(_) | Predicate::Test => Some(false),
        _ => None,
    };
    Expression::parse(condition).ok().and_then(|expression| expression.eval(value)).unwrap_or(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_is_ruled_out_only_where_it_cannot_hold() {
        for (platform, condition, expected) in [
            ("linux/amd64", "cfg(unix)", true),
            ("linux/amd64", "cfg(windows)", false),
            ("linux/amd64", "cfg(any())", false),
            ("linux/amd64", "cfg(not(miri))", true),
            ("linux/amd64", "cfg(loom)", false),
            ("linux/amd64", r#"cfg(all(target_arch = "wasm32", target_feature = "atomics"))"#, false),
            ("linux/amd64", r#"cfg(not(target_feature = "avx2"))"#, true),
            ("linux/amd64", "cfg(this is no expression", true),
            ("linux/amd64", "x86_64-unknown-linux-gnu", true),
            ("linux/amd64", "x86_64-pc-windows-gnu", false),
            ("linux/arm64/musl", r#"cfg(target_env = "musl")"#, true),
            ("linux/arm/v7", r#"cfg(target_pointer_width = "64")"#, false),
            ("darwin/arm64", r#"cfg(target_vendor = "apple")"#, true),
            ("windows/amd64", "x86_64-pc-windows-gnu", true),
        ] {
            let targets = targets(&platform.parse().unwrap()).unwrap();
            assert_eq!(targets.iter().any(|target| may_hold(condition, target)), expected, "{condition} on {platform}");
        }
    }
}
