//! `door audit log`.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use jiff::Timestamp;
use serde::de::{DeserializeOwned, IntoDeserializer, value};

use super::Context;
use super::indexed::Indexed;
use super::logs::{Logs, warn_unverified};
use crate::audit::Folder;
use crate::audit::{Decision, Reason};
use crate::cli::output;
use crate::config::units::{Moment, Period};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::model::Pattern;
use crate::review::query::{EVENTS, Filter, Format, Found, Search, Summary};

const FOLLOW_EVERY: Duration = Duration::from_millis(200);
const DAMAGE_SHOWN: u64 = 5;

#[derive(clap::Args)]
#[command(mut_arg("keys", |keys| keys.help("Verify the logs first, with this verifier key or file of keys")))]
pub struct Arguments {
    #[command(flatten)]
    logs: Logs,
    /// Only this sandbox; like each filter, it may be repeated
    #[arg(long, value_name = "NAME")]
    sandbox: Vec<String>,
    /// Only passes that have all these labels
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
    /// Only these packages, such as pypi:six, 'pypi:six<1.17' or 'cargo:serde*'
    #[arg(long)]
    package: Vec<Pattern>,
    /// Only the file or page with this SHA-256
    #[arg(long, visible_alias = "sha256", value_delimiter = ',')]
    digest: Vec<Digest>,
    /// Only requests with this decision: allow, deny or error
    #[arg(long, value_delimiter = ',', value_parser = code::<Decision>)]
    decision: Vec<Decision>,
    /// Only requests with this reason, such as not-allowed or tripwire
    #[arg(long, value_delimiter = ',', value_parser = code::<Reason>)]
    reason: Vec<Reason>,
    /// Only this kind of record
    #[arg(long, value_delimiter = ',', value_parser = EVENTS)]
    event: Vec<String>,
    /// From this date or time on, or from this long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Before this date or time, or until this long ago
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
    /// --json is the same as jsonl [default: table]
    #[arg(long)]
    format: Option<Format>,
    /// Count the requests of each sandbox instead of listing records
    #[arg(long, conflicts_with = "follow")]
    summary: bool,
    /// Go on printing records as they are written
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    indexed: Indexed,
}

struct Printer {
    out: BufWriter<io::StdoutLock<'static>>,
    written: io::Result<()>,
    summary: Option<Summary>,
    damaged: u64,
}

pub fn run(context: &Context, arguments: Arguments) -> Result<bool> {
    let Arguments { logs, sandbox, label, mut package, digest, decision, reason, event, since, until, .. } = arguments;
    Pattern::add_query_readings(&mut package);
    let format = match (arguments.format, context.json) {
        (None | Some(Format::Jsonl), true) => Format::Jsonl,
        (Some(_), true) => return Err(Error::usage("--json and --format ask for different things. Give one")),
        (format, false) => format.unwrap_or(Format::Table),
    };
    // A search must be quick, so it verifies only when asked.
    let (paths, verdict) = logs.read(context, |paths| {
        if logs.has_key() {
            return Ok((paths.to_vec(), logs.check(context, paths)?));
        }
        warn_unverified(&Folder::chains(paths)?);
        Ok((paths.to_vec(), None))
    })?;
    let selection = arguments.indexed.selection(context, &logs, &sandbox, false)?;
    let filter = Filter {
        sandboxes: sandbox,
        labels: label,
        packages: package,
        digests: digest,
        decisions: decision,
        reasons: reason,
        events: event,
        since,
        until,
    };
    let mut search =
        Search::new(&paths, |path| logs.name_of(path), filter, Some(format).filter(|_| !arguments.summary))
            .through(selection);
    let out = BufWriter::with_capacity(128 << 10, io::stdout().lock());
    let mut printer = Printer { out, written: Ok(()), summary: arguments.summary.then(Summary::default), damaged: 0 };
    if !arguments.summary {
        printer.write(&format.header(paths.len() > 1));
    }
    search.read_on(|found| printer.take(found))?;
    while arguments.follow && printer.flush() {
        std::thread::sleep(FOLLOW_EVERY);
        search.read_on(|found| printer.take(found))?;
    }
    if let Some(summary) = printer.summary.take() {
        printer.write(&summary.render(format));
    }
    printer.flush();
    output::written(printer.written)?;
    Ok(printer.damaged == 0 && verdict.is_none_or(|verdict| verdict.ok))
}

impl Printer {
    /// Each of these returns whether the output still takes more.
    fn take(&mut self, found: Result<Found<'_>>) -> bool {
        match (found, &mut self.summary) {
            (Ok(found), Some(summary)) => summary.add(found.record, found.sent),
            (Ok(found), None) => self.write(found.text),
            (Err(damage), _) => {
                self.damaged += 1;
                if self.damaged <= DAMAGE_SHOWN {
                    output::note(format_args!("error: {damage}"));
                }
            }
        }
        self.written.is_ok()
    }

    fn flush(&mut self) -> bool {
        if self.written.is_ok() {
            self.written = self.out.flush();
        }
        self.written.is_ok()
    }

    fn write(&mut self, text: &[u8]) {
        if self.written.is_ok() {
            self.written = self.out.write_all(text);
        }
    }
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write a label like run=42")
}

fn code<T: DeserializeOwned>(text: &str) -> Result<T, value::Error> {
    T::deserialize(text.into_deserializer())
}

fn time(text: &str) -> Result<Timestamp, String> {
    match (text.parse::<Moment>(), text.parse::<Period>()) {
        (Ok(moment), _) => Ok(moment.0),
        // A time of day would be read as a length.
        (_, Ok(ago)) if !text.contains(':') => Ok(Timestamp::now() - ago.0),
        (Err(why), _) => Err(format!("{why}, or as a length of time ago like 2h")),
    }
}
