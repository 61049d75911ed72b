//! YAML with its lines, and every scalar as text. The library's own tree drops Compose's `!reset` and `!override`, and reads
//! the tag `010` as ten.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use yaml_rust2::parser::{Parser, Tag};
use yaml_rust2::scanner::{Marker, TScalarStyle};
use yaml_rust2::{Event, ScanError};

use super::lockfile::wrong;
use crate::error::Result;
use crate::source_file::SourceFile;

/// Whoever walks the tree meets what an alias names each time, so a short file could take for ever.
const EXPANDED_BYTES_LIMIT: usize = 64 << 20;
/// The scanner holds all of a nested list before it gives a part, at over a hundred times its size.
const SIZE_LIMIT: usize = 2 << 20;
/// A lock is mostly in block style, which costs the scanner nothing. These bound the rest.
const LOCK_LIMIT: usize = 16 << 20;
const FLOW_MARK_LIMIT: usize = 1_000_000;
const BYTES_PER_NODE: usize = 64;
const DEPTH_LIMIT: usize = 64;

pub struct Node {
    value: Value,
    pub line: usize,
    /// Whether it drops what earlier files said here, by `!reset` or `!override`.
    pub replaces: bool,
}

enum Value {
    Null,
    Text(String),
    List(Vec<Rc<Node>>),
    /// With what `<<` merges in.
    Map(Vec<(String, Rc<Node>)>),
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn entries(&self) -> &[(String, Rc<Node>)] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    pub fn get(&self, wanted: &str) -> Option<&Node> {
        self.entries().iter().find(|(key, _)| key == wanted).map(|(_, node)| &**node)
    }

    /// Empty unless that entry is text.
    pub fn text_of(&self, key: &str) -> &str {
        self.get(key).and_then(Self::text).unwrap_or_default()
    }

    /// `FILE:LINE`
    pub fn place(&self, file: &SourceFile) -> String {
        file.place(self.line)
    }

    /// The items of a list, or else the node itself.
    pub fn items(&self) -> Vec<&Node> {
        match &self.value {
            Value::List(items) => items.iter().map(|item| &**item).collect(),
            Value::Null => Vec::new(),
            _ => vec![self],
        }
    }
}

/// The documents of a Compose file.
pub fn load(file: &SourceFile) -> Result<Vec<Rc<Node>>> {
    if file.text.len() > SIZE_LIMIT {
        return Err(wrong(&file.path.display().to_string(), "a Compose file may have 2 MiB at most. Use `include`"));
    }
    documents(file)
}

/// The documents of a file that a tool writes.
pub fn load_lock(file: &SourceFile) -> Result<Vec<Rc<Node>>> {
    let marks = file.text.bytes().filter(|byte| b",[{".contains(byte)).count();
    if file.text.len() > LOCK_LIMIT || marks > FLOW_MARK_LIMIT {
        let why = "a lock in YAML may have 16 MiB, and a million commas and brackets. Split its project";
        return Err(wrong(&file.path.display().to_string(), why));
    }
    documents(file)
}

fn documents(file: &SourceFile) -> Result<Vec<Rc<Node>>> {
    // To YAML a no-break space is a letter, so the key beside it would be lost without a word.
    let spoils_key = |line: &str| {
        let key = line.split('\u{a0}').next().filter(|before| before.len() < line.len()).map(str::trim_start);
        key.is_some_and(|key| key.is_empty() || key.ends_with(':') && !key.contains(' '))
    };
    if let Some(index) = file.text.lines().position(spoils_key) {
        let place = format!("{}:{}", file.path.display(), index + 1);
        return Err(wrong(&place, "this line has a no-break space. Replace it with a plain one"));
    }
    let mut loader = Loader { parser: Parser::new_from_str(&file.text), anchors: HashMap::new(), size: 0 };
    loader.nodes(0).map_err(|error| {
        let place = format!("{}:{}", file.path.display(), error.marker().line());
        wrong(&place, format!("{}. Correct the YAML on that line", error.info()))
    })
}

struct Loader<'a> {
    parser: Parser<std::str::Chars<'a>>,
    /// Each with its expanded size.
    anchors: HashMap<usize, (Rc<Node>, usize)>,
    size: usize,
}

impl Loader<'_> {
    /// The nodes up to the end of the open list, mapping or file.
    fn nodes(&mut self, depth: usize) -> Result<Vec<Rc<Node>>, ScanError> {
        let mut nodes = Vec::new();
        loop {
            let (event, at) = self.parser.next_token()?;
            if self.size > EXPANDED_BYTES_LIMIT || depth > DEPTH_LIMIT {
                return Err(ScanError::new(at, "the file expands to over 64 MiB, or is nested over 64 deep"));
            }
            let before = self.size;
            self.size += BYTES_PER_NODE;
            let (value, anchor, tag) = match event {
                Event::StreamEnd | Event::SequenceEnd | Event::MappingEnd => return Ok(nodes),
                Event::Alias(anchor) => {
                    let (node, size) = self
                        .anchors
                        .get(&anchor)
                        .ok_or_else(|| ScanError::new(at, "this alias names its own parent"))?;
                    nodes.push(node.clone());
                    self.size += size;
                    continue;
                }
                Event::Scalar(text, style, anchor, tag) => {
                    self.size += text.len();
                    let is_null = style == TScalarStyle::Plain && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                    (if is_null { Value::Null } else { Value::Text(text) }, anchor, tag)
                }
                Event::SequenceStart(anchor, tag) => (Value::List(self.nodes(depth + 1)?), anchor, tag),
                Event::MappingStart(anchor, tag) => (mapping(&self.nodes(depth + 1)?, at)?, anchor, tag),
                _ => continue,
            };
            let node = Rc::new(tagged(value, tag, at.line()));
            if anchor > 0 {
                self.anchors.insert(anchor, (node.clone(), self.size - before));
            }
            nodes.push(node);
        }
    }
}

fn tagged(value: Value, tag: Option<Tag>, line: usize) -> Node {
    match tag.as_ref().map(|tag| &*tag.suffix) {
        Some("reset") => Node { value: Value::Null, line, replaces: true },
        suffix => Node { value, line, replaces: suffix == Some("override") },
    }
}

/// `nodes` are keys and values in turn.
fn mapping(nodes: &[Rc<Node>], at: Marker) -> Result<Value, ScanError> {
    let pairs = || nodes.chunks_exact(2).filter_map(|pair| Some((pair[0].text()?, &pair[1])));
    let (mut entries, mut seen) = (Vec::new(), HashSet::new());
    for (key, node) in pairs().filter(|(key, _)| *key != "<<") {
        if !seen.insert(key) {
            return Err(ScanError::new(at, "the mapping that starts here has a key twice"));
        }
        entries.push((key.to_owned(), node.clone()));
    }
    let merged = pairs().filter(|(key, _)| *key == "<<").flat_map(|(_, bases)| bases.items()).flat_map(Node::entries);
    entries.extend(merged.filter(|(key, _)| seen.insert(key)).cloned());
    Ok(Value::Map(entries))
}
