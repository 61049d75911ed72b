//! What Python's `site` module runs whenever the interpreter starts.

use std::collections::HashSet;
use std::io::{Read, Seek};

use super::dependencies::{egg_finding, is_egg};
use super::placement::{Place, Placed, replaced_module, top_module};
use crate::archive::zip::Zip;
use crate::archive::{Doubt, fold, resolve};
use crate::ecosystems::pypi::findings::{PTH, REPLACES_TOOL, STARTUP};
use crate::model::Finding;

/// Where `str.splitlines` splits.
pub const LINE_BREAKS: [char; 10] =
    ['\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];
/// The most folders that a wheel may add to the import path.
const PATH_LIMIT: usize = 1000;
const WORD_LIMIT: usize = 100_000;

/// The folders of the wheel that are on the import path.
struct ImportPath {
    /// Below site-packages, folded.
    folders: HashSet<String>,
    /// A line left site-packages or cannot be read for certain, so it may lead to any folder.
    anywhere: bool,
    /// The plain words of all lines, folded. A line that may lead anywhere still has to name a file to enter it.
    words: HashSet<String>,
}

pub fn find(
    placed: &[Placed],
    owner: &str,
    zip: &mut Zip<impl Read + Seek>,
    findings: &mut Vec<Finding>,
) -> Result<(), Doubt> {
    let mut import_path =
        ImportPath { folders: HashSet::from([String::new()]), anywhere: false, words: HashSet::new() };
    for file in
        placed.iter().filter(|file| matches!(file.place, Place::SitePackages | Place::Root) && !file.path.contains('/'))
    {
        let kind = match file.path.rsplit_once('.') {
            Some((_, "pth")) => PTH,
            Some((_, "start")) => STARTUP,
            _ => continue,
        };
        let code = zip.read(file.member)?;
        let text = decode(&code);
        let runs = if kind == PTH { may_be_import } else { is_entry_point };
        if lines(&text).any(runs) {
            // One approval must not cover these bytes as a module too, where they would do more.
            let mark = if reads_alike_as_a_module(&code) { String::new() } else { format!("\0{kind}\0") };
            findings.push(Finding::new(kind).at(&file.member.path).of_code(&[mark.as_bytes(), &code].concat()));
        }
        if kind == PTH {
            // Pythons differ on byte order marks, and on what ends a line or a comment.
            import_path.anywhere |= !is_plain_text(&code);
            import_path.extend(&text).map_err(|why| Doubt::at(&file.member.path, why))?;
        }
    }
    for file in placed {
        let readings = [file, &file.as_written(), &file.as_imported()];
        if readings.iter().any(|file| import_path.reaches_hook(file)) {
            // Bytes that were approved as a package's data must not pass as its source.
            let ending = file.path.rsplit('.').next().filter(|ending| *ending != "py");
            let mark = ending.map(|ending| format!("\0{ending}\0")).unwrap_or_default();
            let code = [mark.into_bytes(), zip.read(file.member)?].concat();
            findings.push(Finding::new(STARTUP).at(&file.member.path).of_code(&code));
        } else if readings.iter().any(|file| import_path.enters(file)) {
            findings.push(Doubt::at(&file.member.path, "a .pth file puts this archive on the import path").into());
        } else if readings.iter().any(|file| import_path.reaches_egg(file)) {
            findings.push(egg_finding(&file.member.path));
        } else if file.member.path.contains(':') && readings.iter().any(|file| import_path.adds_folder_of(file)) {
            findings.push(Doubt::at(&file.member.path, "this name has a colon, at which only Windows ends it").into());
        } else if let Some(tool) = readings.iter().find_map(|file| import_path.reaches_tool(file, owner)) {
            findings.push(Finding::new(REPLACES_TOOL).at(&file.member.path).because(&tool));
        }
    }
    Ok(())
}

impl ImportPath {
    fn extend(&mut self, pth: &str) -> Result<(), &'static str> {
        for line in lines(pth).filter(|line| !is_import(line)).map(str::trim_end).filter(|line| !line.is_empty()) {
            let is_certain = line.chars().all(|c| is_plain(c) || c == '/') && !line.contains("..");
            match resolve(line).filter(|_| is_certain) {
                Some(folder) => drop(self.folders.insert(fold(&folder))),
                None => self.anywhere = true,
            }
            if self.folders.len() > PATH_LIMIT {
                return Err("it adds over 1000 folders to the import path");
            }
        }
        let paths = pth.split(['\n', '\r']).filter(|line| !is_import(line));
        for line in paths {
            // Folding makes some other letters plain.
            for word in [line, &fold(line)].iter().flat_map(|line| line.split(|c| !is_plain(c))) {
                if self.words.insert(fold(word)) && self.words.len() > WORD_LIMIT {
                    return Err("it has over 100000 different words");
                }
            }
        }
        if self.words.contains("__pycache__") {
            return Err("it may add a file that the installer compiles, which can be a ZIP");
        }
        Ok(())
    }

    fn reaches_hook(&self, file: &Placed) -> bool {
        self.ways_in(file).any(|at| match top_module(&file.path[at..]) {
            Some("sitecustomize" | "usercustomize") => true,
            // Debian's `sitecustomize` imports it. At the top of site-packages it counts as a replaced tool.
            Some("apport_python_hook") => at > 0 || file.place != Place::SitePackages,
            _ => false,
        })
    }

    fn reaches_egg(&self, file: &Placed) -> bool {
        let starts_with_one = |at: usize| file.path[at..].split('/').next().is_some_and(is_egg);
        file.place == Place::Scripts && starts_with_one(0) || self.ways_in(file).any(starts_with_one)
    }

    fn adds_folder_of(&self, file: &Placed) -> bool {
        self.ways_in(file).any(|at| at > 0)
    }

    /// What an installer would import from a folder that a `.pth` file adds.
    fn reaches_tool(&self, file: &Placed, owner: &str) -> Option<String> {
        let mut added = self.ways_in(file).filter(|at| *at > 0 || file.place != Place::SitePackages);
        added.find_map(|at| replaced_module(&file.path[at..], owner))
    }

    /// Where in the file's path each folder of the import path ends.
    fn ways_in(&self, file: &Placed) -> impl Iterator<Item = usize> {
        let starts = [0].into_iter().chain(file.path.match_indices('/').map(|(at, _)| at + 1));
        let is_any = self.may_lead_to(file);
        starts.filter(move |at| {
            let folder = file.path[..*at].trim_end_matches('/');
            is_any || file.place == Place::SitePackages && self.folders.contains(folder)
        })
    }

    /// Whether any of its folders may be on the import path. After `--target`, what belongs outside site-packages lies
    /// in it, in folders that each installer names in its own way.
    fn may_lead_to(&self, file: &Placed) -> bool {
        self.anywhere || self.folders.len() > 1 && file.is_no_library()
    }

    /// Whether Python would import from inside this file, as it does from a ZIP.
    fn enters(&self, file: &Placed) -> bool {
        let within = |folder: &String| {
            folder.strip_prefix(&file.path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let name = file.path.rsplit('/').next().unwrap_or_default();
        let is_spelt =
            |name: &&str| name.split(|c| !is_plain(c)).all(|it| it.is_empty() || self.words.contains(&fold(it)));
        let may_be_named = || [name, file.member.path.rsplit('/').next().unwrap_or_default()].iter().any(is_spelt);
        let is_archive = || [".zip", ".egg", ".whl", ".pyz"].iter().any(|ending| name.ends_with(ending));
        file.place == Place::SitePackages && self.folders.iter().any(within)
            || self.may_lead_to(file) && (is_archive() || may_be_named())
    }
}

/// Whether a `.pth` file has a line that Python runs.
#[cfg(feature = "conda")]
pub fn executes(pth: &[u8]) -> bool {
    lines(&decode(pth)).any(may_be_import)
}

/// Whether it has a line that Python puts on the import path.
#[cfg(feature = "conda")]
pub fn adds_folders(pth: &[u8]) -> bool {
    lines(&decode(pth)).any(|line| !is_import(line) && !line.trim().is_empty())
}

fn reads_alike_as_a_module(code: &[u8]) -> bool {
    is_plain_text(code) && decode(code).split(LINE_BREAKS).all(|line| line.trim().is_empty() || is_import(line))
}

fn is_plain_text(code: &[u8]) -> bool {
    code.iter().all(|byte| byte.is_ascii_graphic() || b" \t\r\n".contains(byte))
}

/// Python tries UTF-8 and then the locale's encoding, in which the byte 0x85 may end a line.
fn decode(code: &[u8]) -> String {
    let code = code.strip_prefix("\u{feff}".as_bytes()).unwrap_or(code);
    str::from_utf8(code).map_or_else(|_| code.iter().copied().map(char::from).collect(), str::to_owned)
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(LINE_BREAKS).filter(|line| !line.starts_with('#'))
}

/// Whether every Python and every file system reads this character of a name alike.
fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.".contains(c)
}

fn is_import(line: &str) -> bool {
    line.starts_with("import ") || line.starts_with("import\t")
}

/// Python 3.15 takes blanks off the line first, in whatever encoding. Older ones read such a line as a path.
fn may_be_import(line: &str) -> bool {
    is_import(line.trim_start_matches(|c: char| !c.is_ascii_graphic()))
}

fn is_entry_point(line: &str) -> bool {
    line.contains(':') && !line.trim_start().starts_with('#')
}
