//! The responses that ended early. Each has its `aborted` record some time after its request's, so these are read first.

use std::collections::HashMap;

use super::history::records_of_event;
use crate::audit::record::Request;
use crate::audit::{Event, Folder, Record};

/// Those of one log, by the `seq` of the request.
#[derive(Default)]
pub struct Aborts(HashMap<u64, Abort>);

struct Abort {
    sandbox: Box<str>,
    sent: u64,
}

impl Aborts {
    /// One for each of `folders`, as [`Folder::chains`] orders them. Damage is passed over, since the reading that
    /// follows reports it.
    pub fn of(folders: &[Folder]) -> Vec<Self> {
        let mut all: Vec<_> = folders.iter().map(|_| Self::default()).collect();
        let mut chain_start = 0;
        for (place, folder) in folders.iter().enumerate() {
            if place > 0 && !folder.continues(&folders[place - 1]) {
                chain_start = place;
            }
            for record in signed_aborts(folder) {
                let Event::Aborted { request, logs_ago, sandbox, sent, .. } = record.event else { continue };
                // A log without `logs_ago` shows a rotation only by a request that would be in its future.
                let log = place.checked_sub(logs_ago.max(usize::from(request >= record.seq)));
                let log = log.filter(|log| *log >= chain_start);
                log.and_then(|log| all[log].0.insert(request, Abort { sandbox: sandbox.into(), sent }));
            }
        }
        all
    }

    /// About how much of its body the response to record `seq` had sent, if it ended early.
    pub fn sent(&self, seq: u64, request: &Request) -> Option<u64> {
        let abort = self.0.get(&seq).filter(|abort| *abort.sandbox == request.sandbox)?;
        Some(abort.sent.min(request.body_bytes()))
    }
}

/// Only those that their own writer signed: any other could make a whole download look like none.
fn signed_aborts(folder: &Folder) -> Vec<Record> {
    let mut signed = Vec::from_iter(records_of_event(folder, "aborted").into_iter().flatten().flatten());
    if !signed.is_empty() {
        let (size, adopted) = (folder.checkpoint().map_or(0, |checkpoint| checkpoint.size), folder.adopted_since(0));
        signed.retain(|abort| abort.seq < size && adopted.as_ref().is_ok_and(|adopted| !adopted.covers(abort.seq)));
    }
    signed
}
