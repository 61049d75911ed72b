//! Reads all that a list asks for. It needs no network.

use std::sync::Arc;

use jiff::Timestamp;

use crate::ecosystems;
use crate::error::Result;
use crate::model::Ecosystem;
use crate::policy::{Allowlist, List};
use crate::resolve::{Inputs, Request, locate, lockfile};

pub fn read_request(family: Vec<Arc<List>>, now: Timestamp) -> Result<Request> {
    let allowlist = &family[0].allowlist;
    let mut inputs = empty_inputs(allowlist);
    for entry in &allowlist.lockfiles {
        lockfile::require_room(inputs.iter().map(Box::as_ref), entry)?;
        lockfile::read(entry, &locate(allowlist, "lockfiles", entry)?, &mut inputs)?;
    }
    for (owner, entry) in family.iter().flat_map(|list| list.allowlist.bases.iter().map(move |entry| (list, entry))) {
        lockfile::require_room(inputs.iter().map(Box::as_ref), entry)?;
        let path = locate(&owner.allowlist, "bases", entry)?;
        inputs.iter_mut().try_for_each(|inputs| inputs.read_base(entry, &path))?;
    }
    inputs.iter_mut().try_for_each(|inputs| inputs.finish(allowlist))?;
    inputs.iter().flat_map(|inputs| inputs.readings()).try_for_each(|reading| reading.require_whole())?;
    Ok(Request::new(family, inputs, now))
}

pub fn empty_inputs(allowlist: &Allowlist) -> Vec<Box<dyn Inputs>> {
    Ecosystem::all().filter_map(|ecosystem| ecosystems::resolver(ecosystem).inputs(allowlist)).collect()
}
