//! Finds the records that were signed only after their writer was gone, and whether a crash explains them.

use serde::Serialize;

use crate::audit::Event;
use crate::text::count;

/// Records that a writer found unsigned when it opened the log. The signature shows that they have not changed
/// since, and not who wrote them.
#[derive(Debug, Clone, Serialize)]
pub struct Adoption {
    pub first: u64,
    pub count: u64,
    /// Whether a door was running before them, or they are only downloads, which a killed command leaves.
    pub crash_explains: bool,
    /// Nothing before them says whether a door was running, so the log that this one continues must.
    #[serde(skip)]
    undecided: bool,
}

/// What one log's signed records say of its writers.
#[derive(Default)]
pub struct Writers {
    marks: Vec<(u64, Mark)>,
    /// The last record that no download or recovery explains.
    last_other: Option<u64>,
    /// A writer's own follows the records that it adopts, and is none of them.
    recoveries: Vec<u64>,
}

enum Mark {
    Running(bool),
    Adopted { first: u64, count: u64, only_downloads: bool },
}

/// Whether [`Writers::note`] needs this event itself. Of the others it needs only to know that they are there.
pub fn concerns_writers(event: &Event) -> bool {
    matches!(
        event,
        Event::Start { .. }
            | Event::Stop
            | Event::Adopted { .. }
            | Event::Recovered { .. }
            | Event::Fetch(_)
            | Event::Carried { running: true, .. }
    )
}

impl Adoption {
    pub fn covers(&self, seq: u64) -> bool {
        seq.checked_sub(self.first).is_some_and(|place| place < self.count)
    }

    /// `None` where the log that would say is not at hand.
    pub(super) fn follow(&mut self, was_running: Option<bool>) {
        self.crash_explains |= self.undecided && was_running == Some(true);
        self.undecided &= was_running.is_none();
    }
}

impl std::fmt::Display for Adoption {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let why = if self.crash_explains {
            "A crash leaves such records, and so could anyone who can write the folder"
        } else if self.undecided {
            "Whether a door was running is in an earlier log, which is not here"
        } else {
            "No door was running, so someone may have added to the log"
        };
        write!(
            f,
            "a later writer adopted {} from {} on. {why}",
            count(self.count as usize, "unsigned record"),
            self.first
        )
    }
}

impl Writers {
    pub fn note(&mut self, seq: u64, event: Option<&Event>) {
        match event {
            Some(Event::Fetch(_)) => return,
            Some(Event::Recovered { .. }) => return self.recoveries.push(seq),
            Some(&Event::Adopted { first, count }) => {
                let has_recovery =
                    self.recoveries.drain(..).any(|at| (first..first.saturating_add(count)).contains(&at));
                let only_downloads = self.last_other.is_none_or(|last| last < first) && !has_recovery;
                self.marks.push((seq, Mark::Adopted { first, count, only_downloads }));
            }
            Some(Event::Start { .. } | Event::Carried { running: true, .. }) => {
                self.marks.push((seq, Mark::Running(true)))
            }
            Some(Event::Stop) => self.marks.push((seq, Mark::Running(false))),
            _ => {}
        }
        self.last_other = Some(seq);
    }

    /// The adoptions in order, and whether a door was running at the end, if the log says.
    pub fn finish(mut self) -> (Vec<Adoption>, Option<bool>) {
        // An adopted record may itself claim a start or an adoption, so the last adoption is believed first.
        let mut believed_below = u64::MAX;
        self.marks.reverse();
        self.marks.retain(|(seq, mark)| {
            let is_believed = *seq < believed_below;
            if let (true, Mark::Adopted { first, .. }) = (is_believed, mark) {
                believed_below = *first;
            }
            is_believed
        });
        let (mut adoptions, mut running) = (Vec::new(), None);
        for (_, mark) in self.marks.into_iter().rev() {
            running = match mark {
                Mark::Running(running) => Some(running),
                Mark::Adopted { first, count, only_downloads } => {
                    let crash_explains = only_downloads || running == Some(true);
                    adoptions.push(Adoption { first, count, crash_explains, undecided: running.is_none() });
                    Some(false)
                }
            };
        }
        (adoptions, running)
    }
}
