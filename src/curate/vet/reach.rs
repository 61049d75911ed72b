//! What a package's install-time code can reach, line by line. It goes by words, so code that means to hide can: this
//! says where to start reading, and never decides anything.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use crate::inspect::Code;

/// In order of risk.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Power {
    Network,
    /// Code that is compiled, encoded, made at run time or foreign, and so could do anything.
    Opaque,
    Processes,
    /// Outside its output folder.
    Files,
    /// Beyond the variables that cargo sets.
    Environment,
}

/// The lines at which each power is used, by file. A file that cannot be read as text has no lines.
#[derive(Debug, Default, Clone, Serialize)]
pub struct Reach(pub BTreeMap<Power, BTreeMap<String, Vec<usize>>>);

/// Orders code by its gravest power, then by its next, and last by how often it uses them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Risk(u8, usize);

/// The words that show each power: a paragraph for each, in the order of [`Power::ALL`], after its label.
const RUST: &str = include_str!("reach/rust.txt");
/// For Python, the shell, and whatever else a build may run.
const OTHER: &str = include_str!("reach/other.txt");
/// The starts of the names of variables that cargo sets for a build.
const CARGO_VARIABLES: &str = "CARGO_CFG_ CARGO_FEATURE_ CARGO_PKG_ CARGO_MANIFEST_ CARGO_ENCODED_RUSTFLAGS DEP_ \
    OUT_DIR\" TARGET\" HOST\" PROFILE\" OPT_LEVEL\" DEBUG\" NUM_JOBS\" RUSTC\" RUSTC_WRAPPER\" RUSTC_WORKSPACE_WRAPPER\"";

impl Power {
    pub const ALL: [Self; 5] = [Self::Network, Self::Opaque, Self::Processes, Self::Files, Self::Environment];
}

impl Reach {
    pub fn of(code: &Code) -> Self {
        let mut reach = Self::default();
        for (path, content) in &code.files {
            if is_compiled(path) {
                reach.0.entry(Power::Opaque).or_default().entry(path.clone()).or_default();
            } else if !is_prose(path) {
                reach.read(path, &String::from_utf8_lossy(content));
            }
        }
        reach
    }

    pub fn risk(&self) -> Risk {
        self.risk_in(|_| true)
    }

    pub fn risk_of(&self, path: &str) -> Risk {
        self.risk_in(|other| other == path)
    }

    fn risk_in(&self, counts: impl Fn(&str) -> bool) -> Risk {
        let uses = self.0.iter().flat_map(|(power, files)| files.iter().map(move |(path, lines)| (power, path, lines)));
        uses.filter(|(_, path, _)| counts(path))
            .fold(Risk::default(), |risk, (power, _, lines)| Risk(risk.0 | 0x80 >> *power as u8, risk.1 + lines.len()))
    }

    fn read(&mut self, path: &str, text: &str) {
        let is_rust = path.ends_with(".rs");
        let (words, comment) = if is_rust { (RUST, "//") } else { (OTHER, "#") };
        let words = Vec::from_iter(words.split("\n\n").map(|words| Vec::from_iter(words.split_whitespace().skip(1))));
        // The variables that hold a path in the output folder.
        let mut outputs = HashSet::from(["OUT_DIR"]);
        for (line, number) in text.lines().map(str::trim).zip(1..) {
            // Python also ends a comment at a carriage return.
            if line.starts_with(comment) && !line.contains('\r') {
                continue;
            }
            let in_output = is_rust && stays_in_output(line, &mut outputs);
            // `extern "C"` as one word.
            let line = line.replace("extern \"", "extern\"");
            for (power, words) in Power::ALL.into_iter().zip(&words) {
                let mut rests = words.iter().flat_map(|word| after(&line, word));
                let is_used = match power {
                    Power::Files => !in_output && rests.next().is_some(),
                    Power::Environment => rests.any(|rest| !is_rust || !names_cargo_variable(rest)),
                    _ => rests.next().is_some(),
                };
                if is_used {
                    self.0.entry(power).or_default().entry(path.to_owned()).or_default().push(number);
                }
            }
        }
    }
}

impl Risk {
    /// For code that cannot be shown, or not all of it.
    pub fn unknown(self) -> Self {
        Self(self.0 | 0x80 >> Power::Opaque as u8, self.1)
    }
}

/// By its name, since a script could hide itself behind one odd byte.
pub fn is_compiled(path: &str) -> bool {
    [".pyc", ".pyo", ".so", ".pyd", ".exe", ".dll", ".zip"].iter().any(|ending| path.ends_with(ending))
}

fn is_prose(path: &str) -> bool {
    path.ends_with(".md") || path.ends_with(".rst")
}

/// Whether a line of Rust works on one path, and that is in the output folder. A variable that it sets is then too.
fn stays_in_output<'a>(line: &'a str, outputs: &mut HashSet<&'a str>) -> bool {
    let mut names = line.split(|c| !is_word(c)).filter(|name| !["", "mut"].contains(name));
    let set = line.starts_with("let ").then(|| names.nth(1)).flatten();
    let may_leave =
        ["..", "\"/", "parent(", "ancestors(", "copy(", "rename(", "link("].iter().any(|way| line.contains(way));
    let stays = !may_leave && names.any(|name| outputs.contains(name));
    if let Some(name) = set {
        if stays {
            outputs.insert(name)
        } else {
            outputs.remove(name)
        };
    }
    stays
}

fn names_cargo_variable(arguments: &str) -> bool {
    let name = arguments.strip_prefix("(\"");
    name.is_some_and(|name| CARGO_VARIABLES.split_whitespace().any(|start| name.starts_with(start)))
}

/// What follows each place at which `word` stands whole.
fn after<'a>(line: &'a str, word: &'a str) -> impl Iterator<Item = &'a str> {
    let found =
        line.match_indices(word).filter(move |(at, _)| !(word.starts_with(is_word) && line[..*at].ends_with(is_word)));
    found
        .map(move |(at, _)| &line[at + word.len()..])
        .filter(move |rest| !(word.ends_with(is_word) && rest.starts_with(is_word)))
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::Power::*;
    use super::*;

    #[test]
    fn each_power_is_seen_and_what_every_build_does_is_not() {
        let output = "let out = env::var(\"OUT_DIR\").unwrap();\nlet mut path = Path::new(&out).join(\"a.rs\");\n";
        for (path, source, expected) in [
            ("build.rs", "TcpStream::connect(host)", &[Network][..]),
            ("build.rs", "Command::new(\"curl\")", &[Network, Processes]),
            ("build.rs", "extern \"C\" { fn system(); }", &[Opaque]),
            ("build.rs", "fs::read(env::var(\"HOME\")?)", &[Files, Environment]),
            ("build.rs", "env::var(\"CARGO_REGISTRY_TOKEN\")", &[Environment]),
            ("build.rs", "env::var(\"TARGET\"); // SubCommand\n// Command", &[]),
            ("build.rs", &format!("{output}fs::write(&path, text);"), &[]),
            ("build.rs", &format!("{output}fs::write(path.join(\"../../x\"), text);"), &[Files]),
            ("build.rs", &format!("{output}let path = home;\nfs::write(path, text);"), &[Files]),
            ("setup.py", "exec(urlopen(url).read())", &[Network, Opaque]),
            ("a.pth", "import os; os.system(os.environ['A'])", &[Processes, Environment]),
            ("setup.py", "# subprocess\nsetup(install_requires=['requests'])", &[]),
            ("socks.so", "", &[Opaque]),
        ] {
            let code = Code { files: [(path.to_owned(), source.into())].into(), has_gaps: false };
            assert_eq!(Vec::from_iter(Reach::of(&code).0.into_keys()), expected, "{source}");
        }
    }
}
