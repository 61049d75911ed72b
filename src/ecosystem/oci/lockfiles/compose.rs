//! <https://compose-spec.io/>

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use yaml_rust2::parser::Parser;
use yaml_rust2::{Event, ScanError, Yaml, YamlLoader};

use super::{Variables, add_image, dockerfile, expand};
use crate::config::toml_file::TomlFile;
use crate::ecosystem::lockfiles::{FORMATS, Lockfile, Unserved, wrong};
use crate::error::Result;
use crate::files;

/// The loader copies what each alias names, so a short file could fill memory.
const EXPANDED_BYTES_LIMIT: usize = 64 << 20;
const BYTES_PER_NODE: usize = 64;
const DEPTH_LIMIT: usize = 64;

struct Reader<'a> {
    lockfile: &'a mut Lockfile,
    /// Each included file, and the one service that was wanted of it, if not all.
    seen: HashSet<(PathBuf, Option<String>)>,
}

pub fn compose(file: &TomlFile, lockfile: &mut Lockfile) -> Result<()> {
    let mut reader = Reader { lockfile, seen: HashSet::new() };
    reader.first_visit(&file.path, None);
    reader.read(file, None)
}

impl Reader<'_> {
    fn read(&mut self, file: &TomlFile, only: Option<&str>) -> Result<()> {
        let documents = load(file)?;
        if documents.iter().all(|document| document["services"].is_badvalue() && document["include"].is_badvalue()) {
            return Err(wrong(
                &file.path.display().to_string(),
                format!("this is no lockfile that door reads. {FORMATS}"),
            ));
        }
        for document in &documents {
            for entry in one_or_many(&document["include"]).iter().filter(|_| only.is_none()) {
                let paths = one_or_many(field(entry, "path").unwrap_or(entry));
                paths.iter().filter_map(Yaml::as_str).try_for_each(|path| self.include(file, path, None))?;
            }
            for (name, service) in entries(&document["services"]) {
                if only.is_none_or(|only| only == name) {
                    self.service(file, &name, service, &document["services"])?;
                }
            }
        }
        Ok(())
    }

    fn service(&mut self, file: &TomlFile, name: &str, service: &Yaml, siblings: &Yaml) -> Result<()> {
        let place = format!("{} (service {})", file.path.display(), name.escape_debug());
        let image = field(service, "image").and_then(text);
        if let Some(build) = field(service, "build").filter(|build| !build.is_null()) {
            // Beside `build`, `image` names what is built.
            return self.build(file, build, &place);
        }
        if let Some(image) = image {
            return add_image(self.lockfile, &image, &Variables::new(), &place);
        }
        let extends = field(service, "extends").unwrap_or(&Yaml::Null);
        let base = field(extends, "service").unwrap_or(extends).as_str();
        match (field(extends, "file").and_then(Yaml::as_str), base) {
            (Some(path), _) => self.include(file, path, base),
            (None, Some(base)) if self.first_visit(&file.path, Some(base)) => {
                field(siblings, base).map_or(Ok(()), |service| self.service(file, base, service, siblings))
            }
            _ => Ok(()),
        }
    }

    fn build(&mut self, file: &TomlFile, build: &Yaml, place: &str) -> Result<()> {
        let setting = |key| field(build, key).and_then(Yaml::as_str);
        let arguments = settings(field(build, "args")).into_iter();
        let given = arguments.filter_map(|(name, value)| Some((name, expand(&value, &Variables::new())?))).collect();
        if let Some(inline) = setting("dockerfile_inline") {
            let inline = TomlFile { path: place.into(), text: inline.replace("$$", "$") };
            return dockerfile::read(&inline, &given, self.lockfile);
        }
        let context = build.as_str().or(setting("context")).unwrap_or(".");
        let written = Path::new(context).join(setting("dockerfile").unwrap_or("Dockerfile"));
        match self.locate(file, &written.to_string_lossy(), place) {
            Some(path) if path.exists() => dockerfile::read(&self.lockfile.open(&path)?, &given, self.lockfile)?,
            Some(_) => self.lockfile.skip(place, &written.to_string_lossy(), Unserved::Missing),
            None => {}
        }
        Ok(())
    }

    fn include(&mut self, from: &TomlFile, written: &str, only: Option<&str>) -> Result<()> {
        let place = from.path.display().to_string();
        let Some(path) = self.locate(from, written, &place).filter(|path| self.first_visit(path, only)) else {
            return Ok(());
        };
        let file = self.lockfile.open(&path).map_err(|error| error.context(&place))?;
        self.read(&file, only)
    }

    fn first_visit(&mut self, path: &Path, service: Option<&str>) -> bool {
        self.seen.insert((path.canonicalize().unwrap_or_else(|_| path.to_owned()), service.map(str::to_owned)))
    }

    /// The local file that `written` names. One that is not local is noted as skipped.
    fn locate(&mut self, from: &TomlFile, written: &str, place: &str) -> Option<PathBuf> {
        let why = match expand(written, &Variables::new()) {
            Some(path) if path.contains("://") || path.starts_with("git@") => Unserved::Git,
            Some(path) => return Some(files::parent(&from.path).join(path).components().collect()),
            None => Unserved::Variable,
        };
        self.lockfile.skip(place, written, why);
        None
    }
}

fn load(file: &TomlFile) -> Result<Vec<Yaml>> {
    // To YAML a no-break space is a letter, so the key beside it would be lost without a word.
    let spoils_key = |line: &str| {
        let key = line.split('\u{a0}').next().filter(|before| before.len() < line.len()).map(str::trim_start);
        key.is_some_and(|key| key.is_empty() || key.ends_with(':') && !key.contains(' '))
    };
    if let Some(index) = file.text.lines().position(spoils_key) {
        let place = format!("{}:{}", file.path.display(), index + 1);
        return Err(wrong(&place, "this line has a no-break space. Replace it with a plain one"));
    }
    check_size(&file.text).and_then(|()| YamlLoader::load_from_str(&file.text)).map_err(|error| {
        let place = format!("{}:{}", file.path.display(), error.marker().line());
        wrong(&place, format!("{}. Correct the YAML on that line", error.info()))
    })
}

fn check_size(text: &str) -> Result<(), ScanError> {
    let mut parser = Parser::new_from_str(text);
    let (mut total, mut open, mut anchored) = (0, Vec::new(), HashMap::new());
    loop {
        let (event, at) = parser.next_token()?;
        match event {
            Event::StreamEnd => return Ok(()),
            Event::Alias(anchor) => total += anchored.get(&anchor).unwrap_or(&0),
            Event::Scalar(value, _, anchor, _) => {
                anchored.insert(anchor, value.len());
                total += value.len();
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => open.push((anchor, total)),
            Event::SequenceEnd | Event::MappingEnd => {
                anchored.extend(open.pop().map(|(anchor, start)| (anchor, total - start)))
            }
            _ => {}
        }
        total += BYTES_PER_NODE;
        if total > EXPANDED_BYTES_LIMIT || open.len() > DEPTH_LIMIT {
            return Err(ScanError::new(at, "the file expands to over 64 MiB, or is nested over 64 deep"));
        }
    }
}

/// A mapping's own entries, and then those that `<<` merges in.
fn entries(mapping: &Yaml) -> Vec<(String, &Yaml)> {
    let all = mapping.as_hash().into_iter().flatten().filter_map(|(key, value)| Some((text(key)?, value)));
    let merged = one_or_many(&mapping["<<"]).iter().filter(|base| base.is_hash()).flat_map(entries);
    let mut seen = HashSet::new();
    all.chain(merged).filter(|(key, _)| key != "<<" && seen.insert(key.clone())).collect()
}

fn field<'a>(mapping: &'a Yaml, wanted: &str) -> Option<&'a Yaml> {
    entries(mapping).into_iter().find(|(key, _)| key == wanted).map(|(_, value)| value)
}

/// A mapping, or a list of `NAME=VALUE`.
fn settings(written: Option<&Yaml>) -> Vec<(String, String)> {
    let written = written.unwrap_or(&Yaml::Null);
    let listed = one_or_many(written).iter().filter_map(|entry| entry.as_str()?.split_once('='));
    let mapped = entries(written).into_iter().filter_map(|(name, value)| Some((name, text(value)?)));
    listed.map(|(name, value)| (name.to_owned(), value.to_owned())).chain(mapped).collect()
}

fn one_or_many(value: &Yaml) -> &[Yaml] {
    value.as_vec().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn text(scalar: &Yaml) -> Option<String> {
    match scalar {
        Yaml::String(text) | Yaml::Real(text) => Some(text.clone()),
        Yaml::Integer(number) => Some(number.to_string()),
        _ => None,
    }
}
