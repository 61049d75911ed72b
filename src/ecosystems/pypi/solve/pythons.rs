//! Some or all of the patch releases of one minor version of Python 3.

use std::fmt;

use pubgrub::Ranges;
use uv_pep440::Version;

/// No minor version has had half as many patch releases.
const LAST_PATCH: u32 = u64::BITS - 1;

/// A set, since a range would also hold what lies between 3.9.0 and 3.9.1, which is no Python.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Pythons {
    pub minor: u8,
    /// A bit for each patch release.
    patches: u64,
}

impl Pythons {
    pub fn all_of(minor: u8) -> Self {
        Self { minor, patches: u64::MAX }
    }

    pub fn is_empty(self) -> bool {
        self.patches == 0
    }

    pub fn is_only_the_first(self) -> bool {
        self.patches == 1
    }

    pub fn within(self, range: &Ranges<Version>) -> Self {
        let minor = u64::from(self.minor);
        let whole = Ranges::between(Version::new([3, minor]), Version::new([3, minor + 1]));
        if whole.subset_of(range) {
            return self;
        }
        if whole.is_disjoint(range) {
            return Self { patches: 0, ..self };
        }
        self.filter(|one| range.contains(&Version::new([3, minor, one.patches.trailing_zeros().into()])))
    }

    /// `keeps` is shown each patch release alone.
    pub fn filter(self, keeps: impl Fn(Self) -> bool) -> Self {
        let kept = self.numbers().map(|patch| 1 << patch).filter(|patches| keeps(Self { patches: *patches, ..self }));
        Self { patches: kept.sum(), ..self }
    }

    /// `part` and the rest, unless one is empty. That with the newest release comes first.
    pub fn divide(self, part: Self) -> Option<[Self; 2]> {
        let (part, rest) = (self.patches & part.patches, self.patches & !part.patches);
        (part != 0 && rest != 0).then(|| [part.max(rest), part.min(rest)].map(|patches| Self { patches, ..self }))
    }

    fn numbers(self) -> impl Iterator<Item = u32> {
        (0..=LAST_PATCH).filter(move |patch| (self.patches >> patch) & 1 == 1)
    }
}

impl fmt::Display for Pythons {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let minor = self.minor;
        if *self == Self::all_of(minor) {
            return write!(f, "3.{minor}");
        }
        let numbers: Vec<_> = self.numbers().collect();
        let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match (run[0], run[run.len() - 1]) {
            (first, LAST_PATCH) => format!("3.{minor}.{first} and later"),
            (first, last) if first == last => format!("3.{minor}.{first}"),
            (first, last) => format!("3.{minor}.{first} to 3.{minor}.{last}"),
        });
        f.write_str(&runs.collect::<Vec<_>>().join(", "))
    }
}
