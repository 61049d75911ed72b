//! Which pins of a lock its allowlist still asks for.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::allowlist::Sdists;
use super::{List, Snapshot};
use crate::model::{Package, Row, Via};

#[derive(Default)]
struct Walk {
    reached: HashSet<Package>,
    /// Reached, with dependencies still to follow.
    open: Vec<Package>,
}

/// The identities of the pins whose `via` leads back to a rule, a lockfile, a project or one of the family's bases.
/// The names whose rule admits no pin go to `unlocked`.
pub fn reached(
    list: &List,
    family: &[Arc<List>],
    snapshot: &Snapshot,
    unlocked: &mut BTreeSet<Package>,
) -> HashSet<Package> {
    let (allowlist, pins) = (&list.allowlist, &list.lock.pins);
    let mut walk = Walk::from_rules(list, unlocked);
    let is_base = |path| family.iter().any(|list| list.allowlist.bases.contains(path));
    let is_built = |row: &Row<'_>| {
        allowlist.sdists != Sdists::Never && row.is_source() && snapshot.blocking(*row).next().is_none()
    };
    let buildable: HashSet<_> = list.lock.rows().filter(is_built).map(Row::package).collect();
    let mut needs: HashMap<&Package, Vec<Package>> = HashMap::new();
    for (pin, reason) in pins.iter().flat_map(|pin| pin.via.iter().map(move |reason| (pin, reason))) {
        match reason {
            Via::Lockfile(path) if allowlist.lockfiles.contains(path) => walk.open.push(pin.identity()),
            Via::Project(path) if allowlist.projects.contains(path) => walk.open.push(pin.identity()),
            Via::Base(path) if is_base(path) => walk.open.push(pin.identity()),
            Via::Dependency(parent) => needs.entry(parent).or_default().push(pin.identity()),
            // A source must build whether or not its rule brings dependencies.
            Via::Build(parent) if buildable.contains(parent) => match walk.reached.contains(parent) {
                true => walk.open.push(pin.identity()),
                false => needs.entry(parent).or_default().push(pin.identity()),
            },
            Via::Rule | Via::Provides(_) | Via::Lockfile(_) | Via::Project(_) | Via::Base(_) | Via::Build(_) => {}
        }
    }
    while let Some(package) = walk.open.pop() {
        walk.open.extend(needs.remove(&package).unwrap_or_default());
        walk.reached.insert(package);
    }
    walk.reached
}

impl Walk {
    fn from_rules(list: &List, unlocked: &mut BTreeSet<Package>) -> Self {
        let (mut walk, mut by_name) = (Self::default(), HashMap::<_, Vec<_>>::new());
        let mut providers = HashMap::<_, Vec<_>>::new();
        for pin in &list.lock.pins {
            by_name.entry(pin.package.folded_name()).or_default().push(pin);
            for via in &pin.via {
                if let Via::Provides(name) = via {
                    providers.entry(name).or_default().push(pin);
                }
            }
        }
        for (ecosystem, rule) in list.allowlist.all_rules() {
            let name = Package::new(ecosystem, &rule.name, None);
            let named = by_name.get(&name.folded_name()).into_iter().flatten();
            let admitted = named.filter(|pin| rule.admits(pin)).chain(providers.get(&name).into_iter().flatten());
            let admitted: Vec<_> = admitted.map(|pin| pin.identity()).collect();
            if admitted.is_empty() {
                unlocked.insert(name);
            } else if rule.terms.has_dependencies() {
                walk.open.extend_from_slice(&admitted);
            }
            walk.reached.extend(admitted);
        }
        walk
    }
}
