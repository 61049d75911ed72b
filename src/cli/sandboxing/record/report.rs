//! The account that a recording ends with. It is on standard error, as standard output is the script's.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use crate::cli::locking::summary::describe_blocked;
use crate::cli::output;
use crate::config::Config;
use crate::curate::vet::remedy::{complete_commands, config_flag};
use crate::curate::vet::{Composer, Pending, pending};
use crate::error::Result;
use crate::model::Package;
use crate::record::Notes;
use crate::record::pin::Change;
use crate::resolve::learn::Remark;
use crate::text::{count, printable};

#[derive(Serialize)]
pub struct Report {
    pub list: String,
    /// The script's exit status.
    pub status: u8,
    pub added: BTreeSet<Package>,
    /// How many of its files the list had already.
    pub known: usize,
    pub hosts: BTreeSet<String>,
    pub unpinned: BTreeSet<Remark>,
    pub cautions: BTreeSet<Remark>,
    /// Those of locking.
    pub warnings: BTreeSet<String>,
    pub blocked: Vec<Pending>,
    /// The exit status of the second run, if there was one.
    pub verified: Option<u8>,
}

impl Report {
    pub fn new(config: &Config, list: &str, status: u8, mut change: Change, mut notes: Notes) -> Result<Self> {
        if status != 0 {
            let why = format!("failed with status {status}, so what it would have fetched later is missing");
            notes.unpinned.add("the command", why);
        }
        if let Some(platform) = &change.new_platform {
            notes.cautions.add(platform, "is added to `platforms`, so every rule of the list pins its files too");
        }
        let warnings = change.locked.outcomes.iter().flat_map(|outcome| &outcome.warnings);
        Ok(Self {
            list: list.to_owned(),
            status,
            added: change.added.into_iter().map(|rule| rule.package).collect(),
            known: change.known,
            hosts: notes.hosts,
            unpinned: notes.unpinned.0,
            cautions: notes.cautions.0,
            warnings: warnings.map(|warning| complete_commands(warning, list)).collect(),
            blocked: pending(&Composer::new(config)?, &change.transaction.lists().family(list)?, Timestamp::now())?,
            verified: None,
        })
    }

    pub fn exit_status(&self) -> u8 {
        let statuses = [self.status, self.verified.unwrap_or(0), (!self.unpinned.is_empty()).into()];
        statuses.into_iter().find(|status| *status != 0).unwrap_or(0)
    }

    pub fn print(&self, as_json: bool) {
        if as_json {
            return output::note(serde_json::to_string(self).unwrap_or_default());
        }
        let remarks = |remarks: &BTreeSet<Remark>| {
            let line = |it: &Remark| complete_commands(&format!("{} {}", it.subject, it.why), &self.list);
            remarks.iter().map(line).collect()
        };
        let sections: [(&str, Vec<String>); 4] = [
            ("Hosts that door.toml does not name. Review each:", self.hosts.iter().cloned().collect()),
            ("Warnings:", self.warnings.iter().cloned().collect()),
            ("Cautions:", remarks(&self.cautions)),
            ("Not pinned:", remarks(&self.unpinned)),
        ];
        let (list, added, known) = (&self.list, count(self.added.len(), "package"), count(self.known, "file"));
        let mut lines = vec![format!("door record: {list} gains {added}, and had {known} of the script's already")];
        lines.extend(self.added.iter().map(|package| format!("  + {package}")));
        for (heading, entries) in sections.into_iter().filter(|(_, entries)| !entries.is_empty()) {
            lines.push(heading.into());
            // The script chose some of these words, and must not start a line of its own.
            lines.extend(entries.iter().map(|entry| format!("  {}", printable(entry))));
        }
        lines.extend(describe_blocked(list, &self.blocked).lines().map(String::from));
        lines.extend(match self.verified {
            Some(0) => Some("Verified: it runs behind the door.".into()),
            Some(status) => Some(format!("Not verified: behind the door it failed with status {status}.")),
            None if self.added.is_empty() => None,
            None => Some(format!("A running door serves this after `door reload{}`.", config_flag())),
        });
        output::note(lines.join("\n"));
    }
}
