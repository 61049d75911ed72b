//! One subdir's `repodata.json`. The largest have most of a million records, so these wait in a file, by name.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny};
use serde_json::value::RawValue;

use super::CONDA;
use super::spelling::{NOARCH, parts};
use crate::archive::compression::Compression;
use crate::error::{AtPath, Error, Result};
use crate::resolve::{Budget, Memo};
use crate::upstream::{Arriving, Fault, Kind, Upstreams, below, blocking};

/// Both packed and unpacked. The largest public index has a tenth of this.
const SIZE_LIMIT: u64 = 4 << 30;
const RECORD_LIMIT: usize = 5_000_000;
const NAME_LIMIT: usize = 500_000;
/// Of one record, or of any other value that is read whole.
const STEP_LIMIT: u64 = 1 << 20;
/// Of the tables of all the indexes that one command reads. That of a million files takes a fifteenth of this.
const TABLES_LIMIT_MIB: usize = 512;
const TIME_LIMIT: Duration = Duration::from_mins(30);

#[derive(Default)]
pub struct Index {
    /// Lines of a file's name, a tab and its record. `None` if the channel lacks the subdir.
    file: Option<File>,
    /// Where each name's lines are, and how long.
    places: HashMap<String, Vec<(u64, u32)>>,
    is_forbidden: bool,
}

struct Indexes {
    read: Memo<(String, String), Arc<Index>>,
    tables: Budget,
}

impl Default for Indexes {
    fn default() -> Self {
        let advice = "Name fewer channels or platforms, or lock one list at a time";
        Self { read: Memo::default(), tables: Budget::of_memory(TABLES_LIMIT_MIB, "the channels' indexes", advice) }
    }
}

impl Index {
    pub async fn of(upstreams: &Upstreams, channel: &str, subdir: &str) -> Result<Arc<Self>> {
        let index = Self::read(upstreams, channel, subdir).await?;
        // Every channel has this subdir, so it tells a refused login from a bucket that lacks the other.
        if index.is_forbidden {
            Self::read(upstreams, channel, NOARCH).await?;
        }
        Ok(index)
    }

    async fn read(upstreams: &Upstreams, channel: &str, subdir: &str) -> Result<Arc<Self>> {
        let ((remote, home), folder) = (upstreams.registry(CONDA, channel)?, upstreams.store().cache());
        let read = async {
            let mut absence = None;
            for name in ["repodata.json.zst", "repodata.json"] {
                let request = below(home, &format!("{subdir}/{name}")).into();
                let download = Arriving::read(remote, &request, |arriving| save(arriving, folder));
                let download = tokio::time::timeout(TIME_LIMIT, download);
                match download.await.unwrap_or_else(|_| Err(Fault::lasting("it took over 30 minutes. Try again"))) {
                    Ok(packed) => {
                        let (folder, memory) = (folder.to_owned(), upstreams.memory::<Indexes>());
                        let index = blocking(move || Self::parse(packed, &folder, &memory.tables)).await?;
                        return index.map_err(|why| Fault::unreadable("it", &why.to_string()));
                    }
                    // A bucket answers 403 for a file that it lacks.
                    Err(fault) if matches!(fault.kind, Kind::Refused(_)) => absence = Some(fault),
                    Err(fault) => return Err(fault),
                }
            }
            let is_forbidden = absence.as_ref().is_some_and(Fault::is_forbidden);
            let fault = absence.filter(|fault| subdir == NOARCH || !(fault.is_absence() || is_forbidden));
            fault.map_or(Ok(Self { is_forbidden, ..Self::default() }), Err)
        };
        let read =
            async { read.await.map(Arc::new).map_err(|fault| remote.context(format!("the index of {subdir}"), fault)) };
        upstreams.memory::<Indexes>().read.get((channel.to_owned(), subdir.to_owned()), Box::pin(read)).await
    }

    #[cfg(feature = "record")]
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.places.keys()
    }

    /// Each file of a name, with the JSON of its record.
    pub fn records<'a>(&'a self, name: &str) -> impl Iterator<Item = Result<(String, String)>> + use<'a> {
        let places = self.file.iter().zip(self.places.get(name));
        places.flat_map(|(file, places)| places.iter().map(move |place| (file, place))).map(
            |(file, (start, length))| {
                let mut line = vec![0; *length as usize];
                file.read_exact_at(&mut line, *start)
                    .map_err(|why| Error::failed(format!("cannot read an index again: {why}")))?;
                let line = String::from_utf8_lossy(&line);
                let (name, record) = line.split_once('\t').unwrap_or_default();
                Ok((name.to_owned(), record.to_owned()))
            },
        )
    }

    /// The channel has the subdir, and lists nothing in it.
    pub fn is_blank(&self) -> bool {
        self.file.is_some() && self.places.is_empty()
    }

    pub fn record(&self, file: &str) -> Result<Option<String>> {
        let name = parts(file).map(|[name, ..]| name.to_ascii_lowercase()).unwrap_or_default();
        let found = self.records(&name).find(|line| line.as_ref().map_or(true, |(own, _)| own == file));
        Ok(found.transpose()?.map(|(_, record)| record))
    }

    fn parse(packed: File, folder: &Path, tables: &Budget) -> io::Result<Self> {
        let mut packed = BufReader::new(packed);
        let compression = Compression::of(io::BufRead::fill_buf(&mut packed)?);
        let step_left = Cell::new(STEP_LIMIT);
        let text = Metered { inner: compression.unpack(&mut packed), left: SIZE_LIMIT, step_left: &step_left };
        let lines = BufWriter::new(tempfile::tempfile_in(folder)?);
        let mut sorter = Sorter { lines, length: 0, count: 0, places: HashMap::new(), tables, step_left: &step_left };
        let mut json = serde_json::Deserializer::from_reader(BufReader::new(text));
        Table { sorter: &mut sorter, level: Level::Top }.deserialize(&mut json)?;
        json.end()?;
        Ok(Self { file: Some(sorter.lines.into_inner()?), places: sorter.places, is_forbidden: false })
    }
}

async fn save(mut arriving: Arriving, folder: &Path) -> Result<File, Fault> {
    let mut size = 0;
    let mut file = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).at("write in", folder)?;
    while let Some(chunk) = arriving.chunk().await? {
        size += chunk.len() as u64;
        if size > SIZE_LIMIT {
            return Err(Fault::lasting("it is over the limit of 4 GiB. Check the upstream's `url`"));
        }
        file.write_all(&chunk).at("write in", folder)?;
    }
    file.rewind().at("read in", folder)?;
    Ok(file)
}

struct Sorter<'a> {
    lines: BufWriter<File>,
    length: u64,
    count: usize,
    places: HashMap<String, Vec<(u64, u32)>>,
    tables: &'a Budget,
    step_left: &'a Cell<u64>,
}

impl Sorter<'_> {
    /// A file whose name is no package's cannot be asked for.
    fn add(&mut self, file: &str, record: &str) -> io::Result<()> {
        let Some([name, ..]) = parts(file).filter(|_| file.len() <= 255 && !file.contains('\t')) else { return Ok(()) };
        write!(self.lines, "{file}\t{record}")?;
        let length = file.len() + 1 + record.len();
        let places = self.places.entry(name.to_ascii_lowercase()).or_default();
        self.tables.spend(if places.is_empty() { 192 + name.len() } else { 32 }).map_err(io::Error::other)?;
        places.push((self.length, length as u32));
        (self.length, self.count) = (self.length + length as u64, self.count + 1);
        match self.count > RECORD_LIMIT || self.places.len() > NAME_LIMIT {
            true => {
                Err(io::Error::other(format!("it is over the limit of {RECORD_LIMIT} files or {NAME_LIMIT} names")))
            }
            false => Ok(()),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Top,
    Info,
    Packages,
}

/// One of the objects that are read entry by entry.
struct Table<'a, 'b> {
    sorter: &'a mut Sorter<'b>,
    level: Level,
}

impl<'de> DeserializeSeed<'de> for Table<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for Table<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    /// Some servers write `null` for an empty table.
    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        if self.level == Level::Top { Err(E::invalid_type(de::Unexpected::Unit, &self)) } else { Ok(()) }
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let Self { sorter, level } = self;
        while let Some(key) = entries.next_key::<String>()? {
            match (level, key.as_str()) {
                (Level::Packages, file) => {
                    sorter.add(file, entries.next_value::<Box<RawValue>>()?.get()).map_err(de::Error::custom)?;
                }
                (Level::Top, "packages" | "packages.conda") => {
                    entries.next_value_seed(Table { sorter, level: Level::Packages })?
                }
                (Level::Top, "info") => entries.next_value_seed(Table { sorter, level: Level::Info })?,
                (Level::Info, "base_url") if entries.next_value::<Option<String>>()?.is_some() => {
                    return Err(de::Error::custom(
                        "its `base_url` keeps the packages elsewhere, which door does not follow",
                    ));
                }
                (Level::Info, "base_url") => {}
                // Such as the list of removed files, which is long and is not held.
                _ => {
                    sorter.step_left.set(64 * STEP_LIMIT);
                    entries.next_value::<IgnoredAny>()?;
                }
            }
            sorter.step_left.set(STEP_LIMIT);
        }
        Ok(())
    }
}

/// Fails once the whole or one value is over its limit.
struct Metered<'a, R> {
    inner: R,
    left: u64,
    step_left: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let spend = |left: u64, why| left.checked_sub(length as u64).ok_or_else(|| io::Error::other::<&str>(why));
        self.left = spend(self.left, "it unpacks to over the limit of 4 GiB")?;
        self.step_left.set(spend(self.step_left.get(), "one of its entries is over the limit of 1 MiB")?);
        Ok(length)
    }
}
