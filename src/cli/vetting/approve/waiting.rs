//! What waits for an approval in the lists that the command is about.

use std::collections::HashSet;

use jiff::Timestamp;

use super::Arguments;
use crate::cli::output;
use crate::config::Config;
use crate::curate::vet::{Composer, Pending, command, pending_in};
use crate::error::{Error, Result};
use crate::model::Package;
use crate::policy::allowlist::Sharing;
use crate::policy::{Lists, Snapshot, Table};

#[derive(Default)]
pub struct Waiting {
    /// Each list in which something waits.
    lists: Vec<(Table, Vec<Pending>)>,
    /// Lists in which something waits that no shared approval can help.
    apart: Vec<String>,
    /// The packages that the arguments name and no list pins.
    absent: Vec<Package>,
}

/// The files of one release that are decided together, and a list that pins them.
pub struct Release<'a> {
    pub snapshot: &'a Snapshot,
    pub files: Vec<Pending>,
}

impl Waiting {
    pub fn read(config: &Config, arguments: &Arguments) -> Result<Self> {
        let (mut lists, composer, now) = (Lists::new(&config.allowlists), Composer::new(config)?, Timestamp::now());
        let mut waiting = Self { absent: arguments.packages.clone(), ..Self::default() };
        for name in if arguments.all_lists { lists.names()? } else { vec![arguments.list.clone()] } {
            let family = lists.family(&name)?;
            lists.forget(&name);
            let table = Table::new(composer.snapshot(&family, now)?);
            waiting.absent.retain(|asked| !table.snapshot().rows().any(|pin| pin.is(asked)));
            match pending_in(&table, &family) {
                files if files.is_empty() => {}
                _ if arguments.shares() && family[0].allowlist.sharing == Sharing::Ignore => waiting.apart.push(name),
                files => waiting.lists.push((table, files)),
            }
        }
        Ok(waiting)
    }

    /// Says what the command cannot do as it was given.
    pub fn check(&self, arguments: &Arguments) -> Result<()> {
        if let Some(absent) = self.absent.first() {
            let explain = command(&arguments.list, &["explain", &absent.to_string()]);
            return Err(Error::usage(format!(
                "{absent} is not pinned, so there is nothing to approve. See `{explain}`"
            )));
        }
        for list in &self.apart {
            let own = command(list, &["approve", "--pending"]);
            let fault = format!("the list `{list}` ignores shared approvals. Review what waits there with `{own}`");
            if !arguments.all_lists {
                return Err(Error::usage(fault));
            }
            output::note(format_args!("warning: {fault}"));
        }
        Ok(())
    }

    pub fn releases(&self, mut is_chosen: impl FnMut(&Snapshot, &Pending) -> bool) -> Vec<Release<'_>> {
        let mut releases = Vec::new();
        for (table, files) in &self.lists {
            let snapshot = table.snapshot();
            let chosen: Vec<_> = files.iter().filter(|file| is_chosen(snapshot, file)).cloned().collect();
            let of_each = chosen.chunk_by(|a, b| a.package == b.package);
            releases.extend(of_each.map(|files| Release { snapshot, files: files.to_vec() }));
        }
        releases
    }

    pub fn lists_with(&self, file: &Pending) -> impl Iterator<Item = String> {
        let holders = self.lists.iter().filter(|(_, files)| files.iter().any(|other| other.sha256 == file.sha256));
        holders.map(|(table, _)| table.snapshot().list.clone())
    }

    /// Each file once. It is needed if any list needs it.
    pub fn files(self) -> Vec<Pending> {
        let (mut files, mut seen) =
            (Vec::from_iter(self.lists.into_iter().flat_map(|(_, files)| files)), HashSet::new());
        files.sort_by_key(|file| !file.needed);
        files.retain(|file| seen.insert((file.package.clone(), file.sha256)));
        files
    }
}
