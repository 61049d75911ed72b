//! One client's view of a table: how each row stands.

use super::Narrowing;
use crate::audit::Reason;
use crate::model::{Ecosystem, Package, Pattern, Pins, Row};
use crate::policy::Snapshot;
use crate::policy::compose::published_by;
use crate::policy::denial::Cause;

pub(super) struct View<'a> {
    pub snapshot: &'a Snapshot,
    pub narrowing: &'a Narrowing,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Standing {
    Served,
    Refused(Cause),
    /// To the client it is as if there were no such row. The log gets the reason, and a tripwire's rule.
    Hidden(Reason, Option<String>),
}

impl Standing {
    /// Whether only an approval is lacking. Pages may name such a row, so that its download can explain.
    pub fn waits(&self) -> bool {
        matches!(self, Self::Refused(Cause::Blocked(_)))
    }

    pub fn is_hidden(&self) -> bool {
        matches!(self, Self::Hidden(..))
    }
}

impl<'a> View<'a> {
    pub fn pins(&self, ecosystem: Ecosystem) -> Pins<'a> {
        Pins::of(&self.snapshot.pins, ecosystem)
    }

    /// Tripwires, denials, the pass's date and approvals, in that order, for every ecosystem.
    pub fn standing(&self, row: Row<'_>) -> Standing {
        let by_patterns = self.by_patterns(&row.names());
        if by_patterns.is_hidden() {
            by_patterns
        } else if !published_by(row, self.narrowing.as_of) {
            Standing::Hidden(Reason::NotPinned, None)
        } else if by_patterns != Standing::Served {
            by_patterns
        } else if let Some(finding) = self.snapshot.blocking(row).min_by_key(|it| it.kind.is_generated()) {
            Standing::Refused(Cause::Blocked(finding.kind))
        } else {
            Standing::Served
        }
    }

    /// How a name or a version stands by the patterns alone.
    pub fn by_patterns(&self, names: &[Package]) -> Standing {
        let first = |patterns: &[Pattern]| {
            patterns.iter().find(|pattern| names.iter().any(|name| pattern.matches(name))).map(Pattern::to_string)
        };
        if let Some(tripwire) = first(&self.snapshot.tripwires) {
            Standing::Hidden(Reason::Tripwire, Some(tripwire))
        } else if first(&self.narrowing.deny).is_some() {
            Standing::Hidden(Reason::Denied, None)
        } else if let Some(rule) = first(&self.snapshot.deny) {
            Standing::Refused(Cause::Denied { rule })
        } else {
            Standing::Served
        }
    }
}
