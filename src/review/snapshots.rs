//! The snapshots that a log names, and when each was in force.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;

use super::history::records_of_event;
use crate::audit::verify::Verdict;
use crate::audit::{Event, Folder, Record};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::policy::Snapshot;

#[derive(Serialize)]
pub struct Named {
    pub digest: Digest,
    pub list: String,
    /// Each `policy` record that put it in force.
    pub records: Vec<Naming>,
    #[serde(skip)]
    folder: Folder,
}

#[derive(Serialize)]
pub struct Naming {
    pub log: String,
    pub seq: u64,
    pub time: Timestamp,
    /// When the list next got another snapshot or was removed, if these logs say.
    pub replaced: Option<Timestamp>,
    /// Whether the record is past the checkpoint, or was adopted.
    pub unsigned: bool,
}

/// In the order of their first records. A file in `policies/` that no record names is no evidence, and is not here.
pub fn named(paths: &[PathBuf], verdict: Option<&Verdict>) -> Result<Vec<Named>> {
    let (mut all, mut places) = (Vec::<Named>::new(), BTreeMap::new());
    let (folders, mut in_force) = (Folder::chains(paths)?, BTreeMap::<String, (usize, usize)>::new());
    for (at, folder) in folders.iter().enumerate() {
        let checked = verdict.and_then(|verdict| verdict.of(folder));
        if at > 0 && !folder.continues(&folders[at - 1]) {
            in_force.clear();
        }
        let records = records_of_event(folder, "policy")?.chain(records_of_event(folder, "start")?);
        let mut records = records.collect::<Result<Vec<_>>>()?;
        records.sort_by_key(|record| record.seq);
        for (at, record) in records.iter().enumerate() {
            let unsigned = checked.is_some_and(|log| !log.vouches_for(record.seq));
            let Event::Policy { list, policy, .. } = record.event.clone() else {
                let named_again = first_lists(&records[at + 1..]);
                for (_, (place, naming)) in in_force.extract_if(.., |list, _| !unsigned && !named_again.contains(list))
                {
                    all[place].records[naming].replaced = Some(record.time);
                }
                continue;
            };
            let place = policy.map(|digest| {
                *places.entry(digest).or_insert_with(|| {
                    all.push(Named { digest, list: list.clone(), records: Vec::new(), folder: folder.clone() });
                    all.len() - 1
                })
            });
            // Each start and rotation names the snapshots again.
            if place.is_some() && in_force.get(&list).map(|(place, _)| *place) == place {
                continue;
            }
            if !unsigned {
                if let Some((place, naming)) = in_force.remove(&list) {
                    all[place].records[naming].replaced = Some(record.time);
                }
                in_force.extend(place.map(|place| (list, (place, all[place].records.len()))));
            }
            if let Some(place) = place {
                let (log, seq, time) = (folder.path.display().to_string(), record.seq, record.time);
                all[place].records.push(Naming { log, seq, time, replaced: None, unsigned });
            }
        }
    }
    Ok(all)
}

/// A door names all its lists together, after its start. Any other was removed while it was down.
fn first_lists(after_start: &[Record]) -> BTreeSet<&String> {
    let together = after_start.iter().take_while(|record| record.time == after_start[0].time);
    together
        .map_while(|record| if let Event::Policy { list, .. } = &record.event { Some(list) } else { None })
        .collect()
}

/// The one whose digest starts with `prefix`, which is in lower case.
pub fn find<'a>(all: &'a [Named], prefix: &str) -> Result<&'a Named> {
    let matches: Vec<_> = all.iter().filter(|named| named.digest.to_string().starts_with(prefix)).collect();
    match matches[..] {
        [only] => Ok(only),
        [] => Err(Error::failed(format!("no record names the snapshot {prefix}. `door audit policy` lists them"))),
        _ => Err(Error::usage(format!("{} snapshots start with {prefix}. Give more digits", matches.len()))),
    }
}

impl Named {
    pub fn read(&self) -> Result<Snapshot> {
        Snapshot::from_json(&self.folder.policy(self.digest)?)
    }
}
