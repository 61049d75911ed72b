//! Cuts a Dockerfile into instructions.
//!
//! The `parse-dockerfile` crate sees a here-document only as the first word of `RUN`, so it would read the script
//! after `RUN python3 <<END` as instructions.

use std::collections::HashMap;

pub struct Dockerfile<'a> {
    /// The image that `# syntax=` names.
    pub frontend: Option<&'a str>,
    pub escape: char,
    pub instructions: Vec<Instruction>,
}

pub struct Instruction {
    pub line: usize,
    /// In upper case. That of `ONBUILD RUN` is `RUN`.
    pub keyword: String,
    /// These and the arguments still have their quotes and variables.
    pub flags: Vec<String>,
    pub arguments: Vec<String>,
    /// The text of its here-documents.
    pub documents: String,
}

pub fn parse(text: &str) -> Dockerfile<'_> {
    let escape = if directive(text, "escape") == Some("`") { '`' } else { '\\' };
    let lines: Vec<_> = text.lines().collect();
    let ends = Ends::new(&lines);
    let is_code = |index: &usize| !matches!(lines[*index].trim_start().chars().next(), None | Some('#'));
    let (mut instructions, mut next) = (Vec::new(), 0);
    while let Some(first) = (next..lines.len()).find(is_code) {
        let mut joined = String::new();
        for index in (first..lines.len()).filter(is_code) {
            next = index + 1;
            let line = lines[index].trim_end();
            // An escape that is itself escaped continues nothing.
            let continued = line.strip_suffix(escape).filter(|start| !start.ends_with(escape));
            joined += continued.unwrap_or(line);
            if continued.is_none() {
                break;
            }
        }
        let Some(mut instruction) = Instruction::new(first + 1, &joined, escape) else { continue };
        let body = next;
        for (word, indented) in instruction.document_ends() {
            // Without its last line it is no here-document, but something like `$((1 << 2))`.
            next = ends.find(&word, indented, next).map_or(next, |end| end + 1);
        }
        instruction.documents = lines[body..next].join("\n");
        instructions.push(instruction);
    }
    Dockerfile { frontend: directive(text, "syntax"), escape, instructions }
}

/// The value of `# NAME=VALUE`. Any other line ends the directives, except a first line with `#!`.
fn directive<'a>(text: &'a str, wanted: &str) -> Option<&'a str> {
    let lines = text.lines().skip(usize::from(text.starts_with("#!")));
    let mut directives = lines.map_while(|line| {
        let (name, value) = line.trim_start().strip_prefix('#')?.split_once('=')?;
        let known = ["syntax", "escape", "check"].into_iter().find(|known| name.trim().eq_ignore_ascii_case(known))?;
        Some((known, value.split_whitespace().next()?))
    });
    directives.find(|(name, _)| *name == wanted).map(|(_, value)| value)
}

impl Instruction {
    fn new(line: usize, text: &str, escape: char) -> Option<Self> {
        let mut words = words(text, escape).into_iter().peekable();
        words.next_if(|word| word.eq_ignore_ascii_case("ONBUILD"));
        let keyword = words.next()?.to_ascii_uppercase();
        let flags = std::iter::from_fn(|| words.next_if(|word| word.starts_with("--"))).collect();
        let mut arguments: Vec<_> = words.collect();
        if let Ok(listed) = serde_json::from_str(&arguments.join(" ")) {
            arguments = listed;
        }
        Some(Self { line, keyword, flags, arguments, documents: String::new() })
    }

    /// The values of `--NAME=VALUE`.
    pub fn flag<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.flags.iter().filter_map(move |flag| flag.strip_prefix("--")?.strip_prefix(name)?.strip_prefix('='))
    }

    /// The word that ends each here-document, and whether tabs may come before it.
    fn document_ends(&self) -> Vec<(String, bool)> {
        let words = if matches!(&*self.keyword, "RUN" | "COPY" | "ADD") { &self.arguments[..] } else { &[] };
        let opened = words.iter().enumerate().filter_map(|(index, word)| {
            let (before, rest) = word.split_once("<<")?;
            let (indented, rest) = rest.strip_prefix('-').map_or((false, rest), |rest| (true, rest));
            let end = if rest.is_empty() { words.get(index + 1)? } else { rest };
            (!before.contains(['"', '\'']) && !end.contains('<'))
                .then(|| (end.replace(['"', '\'', '\\'], ""), indented))
        });
        opened.filter(|(end, _)| !end.is_empty()).collect()
    }
}

/// Cuts at the spaces that are neither quoted nor escaped.
fn words(text: &str, escape: char) -> Vec<String> {
    let (mut quote, mut escaped) = (None, false);
    let is_gap = |c: char| {
        if std::mem::take(&mut escaped) {
            return false;
        }
        escaped = c == escape && quote != Some('\'');
        if matches!(c, '"' | '\'') && quote.is_none_or(|open| open == c) {
            quote = quote.xor(Some(c));
        }
        quote.is_none() && c.is_whitespace()
    };
    text.split(is_gap).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// The numbers of the lines with each text, so that a missing end costs no search through the whole file.
struct Ends<'a>(HashMap<(&'a str, bool), Vec<usize>>);

impl<'a> Ends<'a> {
    fn new(lines: &[&'a str]) -> Self {
        let mut ends: HashMap<_, Vec<_>> = HashMap::new();
        for (index, line) in lines.iter().map(|line| line.trim_end()).enumerate() {
            ends.entry((line, false)).or_default().push(index);
            ends.entry((line.trim_start_matches('\t'), true)).or_default().push(index);
        }
        Self(ends)
    }

    fn find(&self, word: &str, indented: bool, from: usize) -> Option<usize> {
        let lines = self.0.get(&(word, indented))?;
        lines.get(lines.partition_point(|line| *line < from)).copied()
    }
}
