//! Lengths of time, moments and sizes, as people write them in files and on the command line.

use std::{fmt, str::FromStr, time::Duration};

use jiff::{Span, SpanRelativeTo, Timestamp, civil::Date, tz::TimeZone};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::text::serde_as_text;

/// Keeps every sum of a time and a period far from overflow.
const LONGEST_PERIOD: Duration = Duration::from_secs(100 * 366 * 86_400);

/// A length of time such as `90s` or `7d`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Period(pub Duration);

/// A date (its start, in UTC), or a time with its offset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Moment(pub Timestamp);

/// A number of bytes such as `5000`, `200MB` or `2GiB`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl Period {
    pub const fn from_secs(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let length = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        length.and_then(Duration::try_from).ok().filter(|length| *length <= LONGEST_PERIOD).map(Self).ok_or_else(|| {
            format!(
                "{text:?} is not a length of time under 100 years. Write it like \"30s\", \"5m\", \"24h\" or \"7d\""
            )
        })
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.0.as_millis();
        let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
        let (length, unit) = units.into_iter().find(|(length, _)| millis.is_multiple_of(*length)).unwrap_or((1, "ms"));
        write!(f, "{}{unit}", millis / length)
    }
}

serde_as_text!(Period);

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // `Date` would also take a time and drop it, and a time with no offset is ambiguous.
        let date = || text.parse::<Date>().ok().filter(|_| !text.contains([':', 'T', 't', ' ']));
        let moment = text.parse().ok().or_else(|| Some(date()?.to_zoned(TimeZone::UTC).ok()?.timestamp()));
        moment.map(Self).ok_or_else(|| {
            format!(
                "{text:?} is not a date, or a time with its offset. Write it like 2026-06-01 or 2026-06-01T00:00:00Z"
            )
        })
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => text,
            other => other.to_string(),
        };
        text.parse().map_err(de::Error::custom)
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = text.parse::<bytesize::ByteSize>();
        size.map(|size| Self(size.0))
            .map_err(|_| format!("{text:?} is not a size. Write it like 5000, \"200MB\" or \"2GiB\""))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize(self.0).fmt(f)
    }
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(self.0)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return u64::deserialize(deserializer).map(Self);
        }
        match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_read_back_as_written() {
        for text in ["7d", "36h", "5m", "90s", "250ms", "0d"] {
            assert_eq!(text.parse::<Period>().unwrap().to_string(), text);
        }
        for text in ["7", "-1s", "1 month", "", "99999d"] {
            assert!(text.parse::<Period>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_time_needs_its_offset() {
        let midnight = "2026-06-01T00:00:00Z".parse::<Moment>().unwrap();
        assert_eq!("2026-06-01".parse(), Ok(midnight));
        assert_eq!("2026-06-01 02:00:00+02:00".parse(), Ok(midnight));
        for text in ["2026-06-01T10:00:00", "01/06/2026", "2026-13-01"] {
            assert!(text.parse::<Moment>().is_err(), "{text}");
        }
    }
}
