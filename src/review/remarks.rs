//! What is said beside a record's few words. Like those, it holds client text as it came.

use crate::audit::Event;
use crate::audit::record::{PassTerms, Request, Sandbox};
use crate::config::units::Size;

/// How a request or its response was less than the record's other columns suggest. `sent` is for one that ended early.
pub fn of_request(request: &Request, sent: Option<u64>) -> Option<String> {
    let remarks = [
        request.detail.clone(),
        request.cut.then(|| "the path is cut".into()),
        request.range.map(|(first, last)| format!("bytes {first} to {last}")),
        sent.map(|sent| format!("ended after about {} of {}", Size(sent), Size(request.body_bytes()))),
    ];
    let remarks: Vec<_> = remarks.into_iter().flatten().collect();
    (!remarks.is_empty()).then(|| remarks.join("; "))
}

/// Who ordered a lockdown, a revocation or a new pass key, and why, to follow its description.
pub fn of_order(event: &Event) -> String {
    let (Event::Lockdown { by, why, .. } | Event::Sandbox(Sandbox { by, why, .. })) = event else {
        return String::new();
    };
    by.iter().map(|by| format!(" by {by}")).chain(why.iter().map(|why| format!(": {why}"))).collect()
}

/// All that a pass's terms take away from its list.
pub fn limits(PassTerms { deny, as_of, max_requests, max_bytes, issued, expires, .. }: &PassTerms) -> String {
    let limits = [
        Some(format!("from {issued:.0} until {expires:.0}")),
        Some(format!("up to {max_requests} requests")),
        max_bytes.map(|bytes| format!("up to {}", Size(bytes))),
        as_of.map(|time| format!("as of {time:.0}")),
        (!deny.is_empty()).then(|| format!("denies {}", deny.join(", "))),
    ];
    limits.into_iter().flatten().collect::<Vec<_>>().join("; ")
}
