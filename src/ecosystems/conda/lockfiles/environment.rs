//! `environment.yml`: <https://conda.org/learn/ceps/cep-0024>.

use rattler_conda_types::{MatchSpec, ParseStrictness};

use super::{ENTRY_LIMIT, Lockfile, Wanted};
use crate::ecosystems::conda::spelling::weight;
use crate::error::Result;
use crate::resolve::Asked;
use crate::resolve::lockfile::wrong;
use crate::resolve::yaml::{self, Node};
use crate::source_file::SourceFile;

/// A lock's freshness is taken from a line for each dependency, which repeats them all.
const CHANNELS_LIMIT: usize = 4 << 10;
const WEIGHT_LIMIT: usize = 64 << 20;

pub fn read(file: &SourceFile, lockfile: &mut Lockfile) -> Result<()> {
    let documents = yaml::load_lock(file)?;
    let root = documents.first().filter(|root| documents.len() == 1 && root.get("dependencies").is_some());
    let root =
        root.ok_or_else(|| wrong(&lockfile.place, "an environment is one document, with `dependencies` at its top"))?;
    let items = |key| root.get(key).map(Node::items).unwrap_or_default();
    for channel in items("channels") {
        lockfile
            .channels
            .push(channel.text().ok_or_else(|| wrong(&channel.place(file), "a channel is a name or a URL"))?.into());
    }
    if Asked::line(&lockfile.channels).len() > CHANNELS_LIMIT {
        return Err(wrong(&lockfile.place, "its channels are over the limit of 4 KiB. Name each once, and fewer"));
    }
    for item in items("dependencies").into_iter().filter(|item| !item.is_null()) {
        match (item.text(), item.entries()) {
            (Some(text), _) => add(lockfile, text, item.place(file))?,
            (_, [(key, section)]) if key == "pip" => {
                // conda installs it for this section, whether or not it is named.
                add(lockfile, "pip", item.place(file))?;
                for line in section.items().into_iter().filter(|line| !line.is_null()) {
                    let text = line
                        .text()
                        .ok_or_else(|| wrong(&line.place(file), "this is no requirement. Put it in quotes"))?;
                    lockfile.add_for_pip(line.line, text);
                }
            }
            // mamba's selectors.
            (_, [(key, spec)]) if key.starts_with("sel(") && spec.text().is_some() => {
                let system = key.trim_start_matches("sel(").trim_end_matches(')');
                let fits =
                    |subdir: &String| subdir.starts_with(system) || system == "unix" && !subdir.starts_with("win");
                if lockfile.subdirs.iter().all(fits) {
                    add(lockfile, spec.text().unwrap_or_default(), item.place(file))?;
                } else if lockfile.subdirs.iter().any(fits) {
                    lockfile.reading.warn(
                        &item.place(file),
                        "this is for only some of the list's platforms, so it is not pinned. Use a list for each",
                    );
                }
            }
            _ => {
                return Err(wrong(
                    &item.place(file),
                    "a dependency is a match spec, or `pip:` with a list. Check its indent and quotes",
                ));
            }
        }
    }
    Ok(())
}

fn add(lockfile: &mut Lockfile, written: &str, place: String) -> Result<()> {
    if lockfile.specs.len() == ENTRY_LIMIT {
        return Err(wrong(&place, format!("an environment may have {ENTRY_LIMIT} dependencies at most")));
    }
    if written.split_once("://").is_some_and(|(start, _)| !start.contains('[')) && !written.contains("::") {
        let (address, hash) = written.split_once('#').unwrap_or((written, ""));
        let (sha256, md5) = super::locks::fragment(hash);
        lockfile.reading.warn(&place, "what a package that is named by its URL depends on is not solved");
        return lockfile.add_file(&place, address, sha256, md5);
    }
    let (channel, text) = written.rsplit_once("::").map_or((None, written), |(channel, text)| (Some(channel), text));
    let weight = weight(text).filter(|_| text.matches('(').count() <= 16);
    lockfile.weight += weight.unwrap_or_default();
    if lockfile.weight > WEIGHT_LIMIT {
        let why = "its clauses and regular expressions are over the limit of 64 MiB of memory. Write builds with `*`";
        return Err(wrong(&place, why));
    }
    let spec = weight.and_then(|_| MatchSpec::from_str(text, ParseStrictness::Lenient).ok());
    let mut spec = spec.filter(|spec| spec.name.as_exact().is_some()).ok_or_else(|| {
        wrong(
            &place,
            "this is no match spec that door reads. Write it like numpy, numpy=1.26 or 'channel::numpy>=1.26', \
             and a build with `*`",
        )
    })?;
    let is_subdir =
        |last: &str| last == "noarch" || ["linux-", "osx-", "win-"].iter().any(|start| last.starts_with(start));
    let channel =
        channel.map(|it| it.rsplit_once('/').filter(|(_, last)| is_subdir(last)).map_or(it, |(channel, _)| channel));
    let in_brackets = spec.channel.take().map(|it| {
        // The name that comes from a URL may be its token.
        it.name.clone().filter(|_| !text.contains("://")).unwrap_or_else(|| it.base_url.to_string())
    });
    lockfile.specs.push(Wanted { spec, channel: channel.map(|it| it.trim().to_owned()).or(in_brackets), place });
    Ok(())
}
