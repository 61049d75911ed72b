//! How often a request is repeated, and how long the door waits between tries.

use std::time::{Duration, SystemTime};

use headers::HeaderMapExt;
use http::HeaderMap;
use tokio::time::Instant;
use tracing_mutex::parkinglot::Mutex;

use super::fault::{Fault, Kind};
use crate::config::units::Period;

/// The longest that one request waits on `Retry-After`, all its waits together.
const BUSY_LIMIT: Period = Period::from_secs(120);
const BUSY_TRIES: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// The time before which an upstream has asked to be left alone, which binds all its requests.
#[derive(Default)]
pub struct Hold(Mutex<Option<Instant>>);

/// What one request has used of its tries and waits.
#[derive(Default)]
pub struct Retries {
    failures: u32,
    busy_answers: u32,
    busy_for: Duration,
}

impl Hold {
    pub async fn pass(&self) {
        let until = *self.0.lock();
        if let Some(until) = until.filter(|until| *until > Instant::now()) {
            tokio::time::sleep_until(until).await;
        }
    }

    /// Returns whether this starts a pause, as opposed to joining one.
    fn extend(&self, pause: Duration) -> bool {
        let mut until = self.0.lock();
        let starts = until.is_none_or(|until| until <= Instant::now());
        *until = (*until).max(Some(Instant::now() + pause));
        starts
    }
}

impl Retries {
    /// Returns when it is time for another try, or gives the fault back. `who` names the upstream.
    pub async fn back_off(&mut self, fault: Fault, who: &str, hold: &Hold) -> Result<(), Fault> {
        match fault.kind {
            Kind::Passing { tries } if self.failures + 1 < tries => {
                tokio::time::sleep(FIRST_PAUSE * 2u32.pow(self.failures)).await;
                self.failures += 1;
            }
            Kind::Busy(status, pause) => {
                self.busy_answers += 1;
                self.busy_for = self.busy_for.saturating_add(pause);
                let asked = format!("answered {status} and asked for a pause of {}s", pause.as_secs());
                if self.busy_for > BUSY_LIMIT.0 || self.busy_answers == BUSY_TRIES {
                    return Err(Fault::lasting(format!(
                        "it {asked} (Retry-After), past the limit of {BUSY_LIMIT} or {BUSY_TRIES} tries. Try again later"
                    )));
                }
                if hold.extend(pause.max(FIRST_PAUSE)) {
                    tracing::warn!("{who} {asked} (Retry-After): waiting");
                }
            }
            _ => return Err(fault),
        }
        Ok(())
    }

    /// A download that got further than before has its tries back.
    pub fn progressed(&mut self) {
        self.failures = 0;
    }
}

/// A `Retry-After` in either form. A date counts from the upstream's own clock, where it gave that.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(http::header::RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || {
        let then = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        let now = headers.typed_get::<headers::Date>().map_or_else(SystemTime::now, SystemTime::from);
        Some(SystemTime::from(then).duration_since(now).unwrap_or_default())
    };
    value.parse().ok().map(Duration::from_secs).or_else(until_date)
}
