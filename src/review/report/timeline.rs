//! Requests over time, in bars that widen as the log grows.

use std::collections::BTreeMap;

use jiff::Timestamp;
use maud::{Markup, html};

use super::counts::Counts;
use super::markup::number;
use crate::config::units::Period;

const MOST_BARS: i64 = 150;
const MOST_LABELS: i64 = 9;
/// So that a short log does not give a few huge bars.
const FEWEST_BARS: i64 = 30;
/// In seconds. Each divides the next, so bars merge exactly; past the last they double.
const WIDTHS: [i64; 13] = [1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600, 43_200, 86_400];

#[derive(Default)]
pub struct Timeline {
    /// How often the bars have been widened.
    step: usize,
    /// By seconds since 1970, over the width.
    bars: BTreeMap<i64, Bar>,
}

#[derive(Default)]
pub struct Bar {
    pub requests: Counts,
    pub alerts: u64,
}

/// A horizontal strip of the chart, in pixels, with a scale of its own.
struct Strip {
    title: &'static str,
    top: f64,
    height: f64,
    /// The count at its top.
    scale: u64,
}

impl Timeline {
    pub fn at(&mut self, time: Timestamp) -> &mut Bar {
        loop {
            let index = time.as_second().div_euclid(self.width());
            let (first, last) = self.extent().unwrap_or((index, index));
            if last.max(index) - first.min(index) < MOST_BARS {
                return self.bars.entry(index).or_default();
            }
            self.widen();
        }
    }

    pub fn render(&self) -> Markup {
        let Some((first, last)) = self.extent() else { return html! { p.empty { "No requests." } } };
        let slots = (last - first + 1).max(FEWEST_BARS);
        let across = |slots_in: f64| format!("{:.3}%", slots_in * 100.0 / slots as f64);
        let peak =
            |count: fn(&Counts) -> u64| round_up(self.bars.values().map(|bar| count(&bar.requests)).max().unwrap_or(0));
        let upper = Strip { title: "Allowed", top: 22.0, height: 96.0, scale: peak(|counts| counts.allowed) };
        let lower = Strip {
            title: "Refused or failed",
            top: 150.0,
            height: 56.0,
            scale: peak(|counts| counts.refused + counts.failed),
        };
        let round = |seconds: &i64| seconds / self.width() * MOST_LABELS >= slots;
        let label_every =
            WIDTHS.into_iter().find(round).map_or(slots / MOST_LABELS + 1, |seconds| seconds / self.width());
        // The last ones would run over the edge.
        let labelled = (0..slots - slots / 12).filter(|slot| (first + slot) % label_every == 0);
        html! {
            svg.chart width="100%" height="244" role="img" aria-label="Allowed and refused requests over time" {
                (upper.frame()) (lower.frame())
                @for (index, Bar { requests, alerts }) in &self.bars {
                    @let slot = (index - first) as f64;
                    @let (x, width) = (across(slot + 0.1), across(0.8));
                    g {
                        title {
                            (self.start(*index).strftime("%F %T")) ": " (number(requests.allowed)) " allowed, "
                            (number(requests.refused)) " refused, " (number(requests.failed)) " failed, "
                            (alerts) " alerts"
                        }
                        rect.slot x=(across(slot)) width=(across(1.0)) y="22" height="200" {}
                        (upper.bar("allowed", &x, &width, requests.allowed))
                        @if requests.failed > 0 {
                            (lower.bar("failed", &x, &width, requests.refused + requests.failed))
                        }
                        (lower.bar("refused", &x, &width, requests.refused))
                        @if *alerts > 0 { circle.alarm cx=(across(slot + 0.5)) cy="215" r="3.5" {} }
                    }
                }
                @for slot in labelled {
                    text.tick x=(across(slot as f64)) y="238" {
                        (self.start(first + slot).strftime(self.time_format()))
                    }
                }
            }
            p.legend {
                span.key.allowed { "allowed" } span.key.refused { "refused" } span.key.failed { "failed" }
                span.key.alarm { "alert" }
                span {
                    "Each bar is " (Period::from_secs(self.width() as u64)) ". The two strips have their own scales."
                }
            }
        }
    }

    fn width(&self) -> i64 {
        WIDTHS[self.step.min(WIDTHS.len() - 1)] << self.step.saturating_sub(WIDTHS.len() - 1)
    }

    fn extent(&self) -> Option<(i64, i64)> {
        Some((*self.bars.first_key_value()?.0, *self.bars.last_key_value()?.0))
    }

    fn start(&self, index: i64) -> Timestamp {
        Timestamp::from_second(index * self.width()).unwrap_or_default()
    }

    fn time_format(&self) -> &'static str {
        match self.width() {
            ..60 => "%T",
            60..600 => "%H:%M",
            600..86_400 => "%b %-d %H:%M",
            _ => "%F",
        }
    }

    fn widen(&mut self) {
        let narrow = self.width();
        self.step += 1;
        let factor = self.width() / narrow;
        for (index, Bar { requests, alerts }) in std::mem::take(&mut self.bars) {
            let wide = self.bars.entry(index.div_euclid(factor)).or_default();
            wide.requests.allowed += requests.allowed;
            wide.requests.refused += requests.refused;
            wide.requests.failed += requests.failed;
            wide.alerts += alerts;
        }
    }
}

impl Strip {
    fn frame(&self) -> Markup {
        let bottom = self.top + self.height;
        html! {
            text.strip x="0" y=(self.top - 7.0) { (self.title) }
            text x="100%" y=(self.top - 7.0) text-anchor="end" { (number(self.scale)) }
            line.grid x1="0" x2="100%" y1=(self.top) y2=(self.top) {}
            line.axis x1="0" x2="100%" y1=(bottom) y2=(bottom) {}
        }
    }

    /// A single request still shows.
    fn bar(&self, class: &str, x: &str, width: &str, count: u64) -> Markup {
        let height = (count as f64 / self.scale as f64 * self.height).max(2.0).round();
        html! {
            @if count > 0 {
                rect class=(class) x=(x) width=(width) y=(self.top + self.height - height) height=(height) {}
            }
        }
    }
}

/// The next number with one significant digit.
fn round_up(count: u64) -> u64 {
    count.max(1).next_multiple_of(10_u64.pow(count.max(1).ilog10()))
}
