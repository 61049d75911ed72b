//! The files that Rust source pulls in. Where only the compiler could tell which, that is said, and never guessed.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use super::macros::{self, is_attribute};
use crate::archive::resolve;

/// How many levels of modules are followed.
pub const DEPTH_LIMIT: usize = 8;
/// The most files that one source file may name.
const NAMED_LIMIT: usize = 10_000;
/// The largest source file that is split into tokens, which take some fifty times its size.
const SOURCE_LIMIT: usize = 4 << 20;
const STRING_LIMIT: usize = 100_000;
const NESTING_LIMIT: usize = 128;
const INCLUDES: [&str; 3] = ["include", "include_str", "include_bytes"];
const FOLDERS: [&str; 2] = ["\"CARGO_MANIFEST_DIR\"", "\"OUT_DIR\""];
/// Standard macros that take expressions and leave them as they are.
const PLAIN_MACROS: [&str; 12] = [
    "assert",
    "assert_eq",
    "concat",
    "eprintln",
    "format",
    "matches",
    "panic",
    "print",
    "println",
    "vec",
    "write",
    "writeln",
];

#[derive(Debug, Default)]
pub struct Named {
    pub targets: Vec<Target>,
    /// Its strings and their words, any of which may be the path of a file that it reads, compiles or runs.
    pub strings: Vec<String>,
    /// It may pull in a file that is not among `targets`.
    pub is_uncertain: bool,
    /// So it may if it has build dependencies.
    pub may_call_foreign_macros: bool,
    /// A macro of its own can give any macro a standard name, for this file or another.
    pub defines_macros: bool,
    /// Something is followed within a macro that has a standard name.
    pub trusts_standard_macros: bool,
}

/// What one `mod NAME;` or `include!` pulls in.
#[derive(Debug)]
pub struct Target {
    /// Where it may be. One of these has to exist.
    pub paths: Vec<String>,
    pub is_rust: bool,
}

/// Where in a source file some tokens are.
#[derive(Clone, Default)]
struct Scope {
    /// The inline modules around them, each with a slash after it.
    modules: String,
    /// A macro may rearrange them, or a `#[path]` has moved a module around them.
    is_movable: bool,
    is_in_standard_macro: bool,
    depth: usize,
}

struct Reader<'a> {
    folder: &'a str,
    /// Where its modules are if it is not a crate's root or a `mod.rs`.
    own_folder: &'a str,
    named: Named,
}

pub fn named_by(path: &str, source: &[u8]) -> Named {
    let folder = path.rsplit_once('/').map_or(".", |(folder, _)| folder);
    let mut reader = Reader { folder, own_folder: path.strip_suffix(".rs").unwrap_or(path), named: Named::default() };
    let text = str::from_utf8(source).ok().filter(|text| text.len() <= SOURCE_LIMIT);
    // The compiler skips a first line like `#!/bin/sh /*`, and front matter, where the tokenizer would see a comment begin.
    let text = text
        .map(|text| text.trim_start_matches('\u{feff}'))
        .filter(|text| !text.starts_with("#!") || text.starts_with("#!["))
        .filter(|text| !text.trim_start_matches(|c: char| !c.is_ascii_graphic()).starts_with("---"));
    match text.and_then(|text| text.parse().ok()) {
        Some(tokens) => reader.read(tokens, &Scope::default()),
        None => reader.named.is_uncertain = true,
    }
    reader.named
}

impl Reader<'_> {
    fn read(&mut self, tokens: TokenStream, scope: &Scope) {
        if scope.depth > NESTING_LIMIT {
            self.named.is_uncertain = true;
            return;
        }
        let tokens: Vec<_> = tokens.into_iter().collect();
        // The values of the `path` attributes of the item that comes next.
        let mut relocations = Vec::new();
        for (at, token) in tokens.iter().enumerate() {
            let (before, after) = (&tokens[..at], &tokens[at + 1..]);
            self.named.may_call_foreign_macros |= macros::may_be_foreign(&tokens, at);
            let name = word(token);
            self.named.defines_macros |= name.as_deref().is_some_and(|it| ["macro_rules", "macro"].contains(&it));
            self.named.trusts_standard_macros |=
                scope.is_in_standard_macro && name.as_deref().is_some_and(|it| it == "mod" || INCLUDES.contains(&it));
            match (token, name.as_deref()) {
                // `r#mod` is no keyword, and before edition 2021 `'r#r"` is a label, a `#` and a raw string.
                (_, Some(name)) if (name == "mod" || is(before.last(), '\'')) && token.to_string() != name => {
                    self.named.is_uncertain = true
                }
                (_, Some("mod")) => self.module(after, &relocations, scope),
                (_, Some(name)) if INCLUDES.contains(&name) => self.include(name, after, scope),
                (_, Some("macro_rules" | "as")) => {
                    let defined = after.iter().take(2).find_map(word);
                    self.named.is_uncertain |=
                        defined.is_some_and(|name| INCLUDES.contains(&&*name) || PLAIN_MACROS.contains(&&*name));
                }
                (_, Some("concat")) if is(after.first(), '!') => self.concat(after.get(1)),
                (_, Some("concat" | "stringify")) => {
                    self.named.is_uncertain |= scope.is_movable || !is(before.last(), '.')
                }
                // To the compiler the prefix of `'r"` is a label, so its string may end elsewhere.
                (TokenTree::Literal(_), _) if is(before.last(), '\'') => self.named.is_uncertain = true,
                (TokenTree::Literal(literal), _) => self.literal(&literal.to_string()),
                (TokenTree::Group(group), _) => {
                    if group.delimiter() == Delimiter::Bracket && is_attribute(before) {
                        let found = paths_in(group.stream(), 0);
                        // An inner attribute moves the module that it is in.
                        self.named.is_uncertain |= !found.is_empty() && is(before.last(), '!');
                        relocations.extend(found);
                    }
                    self.read(group.stream(), &scope.inside(before, !relocations.is_empty()));
                }
                _ => {}
            }
            let ends_item = matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace);
            if ends_item || is(Some(token), ';') {
                relocations.clear();
            }
        }
    }

    /// A string of any kind may be a path, or a command line that holds one.
    fn literal(&mut self, written: &str) {
        let Some((_, rest)) = written.split_once('"') else { return };
        let Some((text, _)) = rest.rsplit_once('"') else { return };
        // Before edition 2021 this is a name and a plain string, which may end elsewhere.
        self.named.is_uncertain |= written.starts_with("cr");
        let is_raw = written.trim_start_matches(['b', 'c']).starts_with('r');
        let mut plain = text.replace("\r\n", "\n");
        if !is_raw {
            // These can spell any letter.
            self.named.is_uncertain |= ["\\x", "\\u"].iter().any(|escape| text.contains(escape));
            plain = unescaped(&plain);
        }
        if plain.contains("{{") || plain.contains("}}") {
            self.named.strings.push(plain.replace("{{", "{").replace("}}", "}"));
        }
        let words = plain.split(|c: char| c.is_whitespace() || "\"'`\\;|&<>()".contains(c));
        for word in words.chain([plain.as_str()]).filter(|word| !word.is_empty()) {
            self.named.strings.push(word.to_owned());
            // An option's value, as in `--file=a`, `-Wl,a`, `@a` and `-fa`. What cargo watches, it does not run.
            let values = word.split(['=', ',', ':', '@']).filter(|_| !word.contains(":rerun-if-changed="));
            let values = values.flat_map(|value| [Some(value), value.strip_prefix('-').and_then(|rest| rest.get(1..))]);
            self.named.strings.extend(values.flatten().filter(|value| *value != word).map(str::to_owned));
        }
        if self.named.strings.len() > STRING_LIMIT {
            self.named.strings.clear();
            self.named.is_uncertain = true;
        }
    }

    /// The string that the compiler makes of these arguments. Of variables, only folders are known.
    fn concat(&mut self, arguments: Option<&TokenTree>) {
        let Some(TokenTree::Group(arguments)) = arguments else { return };
        let mut joined = String::new();
        for token in arguments.stream() {
            match (string(&token), word(&token).as_deref(), &token) {
                (Some(text), ..) => joined += &text,
                (_, Some("env"), _) => joined += "/",
                (_, _, TokenTree::Group(variable)) => {
                    self.named.is_uncertain |= !FOLDERS.contains(&&*variable.stream().to_string());
                }
                _ => self.named.is_uncertain |= !is(Some(&token), ',') && !is(Some(&token), '!'),
            }
        }
        self.literal(&format!("\"{joined}\""));
    }

    fn module(&mut self, after: &[TokenTree], relocations: &[Option<String>], scope: &Scope) {
        // The compiler normalises any other name before it looks for the file.
        let Some(name) = after.first().and_then(word).filter(|name| name.is_ascii()) else {
            self.named.is_uncertain = true;
            return;
        };
        if matches!(after.get(1), Some(TokenTree::Group(body)) if body.delimiter() == Delimiter::Brace) {
            // A macro may drop the body, which leaves a module in a file.
            self.named.is_uncertain |= scope.is_movable;
            return;
        }
        self.named.is_uncertain |= scope.is_movable || !is(after.get(1), ';') || relocations.contains(&None);
        // A `cfg_attr` may or may not move it, so its usual places count too.
        let usual = [format!("{name}.rs"), format!("{name}/mod.rs")];
        let files: Vec<_> = usual.iter().chain(relocations.iter().flatten()).collect();
        let places = [self.folder, self.own_folder].map(|base| format!("{base}/{}", scope.modules));
        let paths = places.iter().flat_map(|place| files.iter().map(move |file| (place, file)));
        self.add(paths.map(|(place, file)| below(place, file)).collect(), true);
        self.named.is_uncertain |= relocations.iter().flatten().any(|file| below(&places[0], file).is_none());
    }

    fn include(&mut self, name: &str, after: &[TokenTree], scope: &Scope) {
        let [bang, TokenTree::Group(arguments), ..] = after else {
            return self.bare_include(after, scope);
        };
        if !is(Some(bang), '!') {
            return self.bare_include(after, scope);
        }
        let mut arguments = arguments.stream().into_iter();
        let file = arguments.next().as_ref().and_then(string).filter(|_| arguments.all(|rest| is(Some(&rest), ',')));
        // In a macro, the path is taken from the file that calls it.
        self.named.is_uncertain |= scope.is_movable;
        self.add(vec![file.and_then(|file| below(self.folder, &file))], name == "include");
    }

    /// The word without a `!`. It is mostly a method or a variable, but the macro can be renamed or passed on.
    fn bare_include(&mut self, after: &[TokenTree], scope: &Scope) {
        let is_renamed = after.first().and_then(word).is_some_and(|next| next == "as");
        self.named.is_uncertain |= is_renamed || scope.is_movable;
    }

    fn add(&mut self, paths: Vec<Option<String>>, is_rust: bool) {
        if self.named.targets.len() == NAMED_LIMIT || paths.len() > NESTING_LIMIT {
            self.named.is_uncertain = true;
        } else {
            self.named.targets.push(Target { paths: paths.into_iter().flatten().collect(), is_rust });
        }
    }
}

impl Scope {
    /// The scope within the brackets that follow `before`.
    fn inside(&self, before: &[TokenTree], is_relocated: bool) -> Self {
        let mut inner = Self { depth: self.depth + 1, ..self.clone() };
        let back = |steps: usize| before.len().checked_sub(steps).map(|at| &before[at]);
        match [3, 2, 1].map(|steps| back(steps).and_then(word)).each_ref().map(Option::as_deref) {
            [_, Some("mod"), Some(name)] => {
                inner.modules += &format!("{}/", crate::text::clip(name, 255));
                inner.is_movable |= is_relocated;
            }
            [Some("macro_rules"), ..] | [_, Some("macro"), _] => inner.is_movable = true,
            [_, Some(name), _] if is(back(1), '!') => {
                // `r#if` is a name like any other.
                let is_keyword = back(2).is_some_and(|word| ["if", "while", "return"].contains(&&*word.to_string()));
                inner.is_in_standard_macro |= PLAIN_MACROS.contains(&name);
                inner.is_movable |= !PLAIN_MACROS.contains(&name) && !is_keyword
            }
            _ => {}
        }
        inner
    }
}

/// The value of each `path = ...` in an attribute. One that is no plain string is `None`.
fn paths_in(attribute: TokenStream, depth: usize) -> Vec<Option<String>> {
    let tokens: Vec<_> = attribute.into_iter().collect();
    let mut paths = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Group(_) if depth > NESTING_LIMIT => paths.push(None),
            TokenTree::Group(group) => paths.extend(paths_in(group.stream(), depth + 1)),
            _ if word(token).is_some_and(|word| word == "path") => paths.push(tokens.get(at + 2).and_then(string)),
            _ => {}
        }
    }
    paths
}

fn below(folder: &str, file: &str) -> Option<String> {
    resolve(&format!("{folder}/{file}")).filter(|_| !file.starts_with(['/', '\\']) && !file.contains(':'))
}

fn is(token: Option<&TokenTree>, punctuation: char) -> bool {
    matches!(token, Some(TokenTree::Punct(found)) if found.as_char() == punctuation)
}

fn word(token: &TokenTree) -> Option<String> {
    let TokenTree::Ident(word) = token else { return None };
    Some(word.to_string().trim_start_matches("r#").to_owned())
}

/// The value of a string that has no escape.
fn string(token: &TokenTree) -> Option<String> {
    let TokenTree::Literal(literal) = token else { return None };
    let written = literal.to_string();
    Some(written.strip_prefix('"')?.strip_suffix('"')?.to_owned()).filter(|value| !value.contains('\\'))
}

/// A string's text, with a blank for each control character. `\x` and `\u` stay.
fn unescaped(mut written: &str) -> String {
    let mut plain = String::new();
    while let Some((before, escape)) = written.split_once('\\') {
        plain += before;
        let (meant, rest) = match escape.as_bytes().first() {
            Some(b'\n') => ("", escape.trim_start_matches([' ', '\t', '\n', '\r'])),
            Some(b'n' | b'r' | b't' | b'0') => (" ", &escape[1..]),
            Some(b'\\' | b'\'' | b'"') => escape.split_at(1),
            _ => ("\\", escape),
        };
        plain += meant;
        written = rest;
    }
    plain + written
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_name_a_file_is_followed() {
        for (source, expected) in [
            ("mod probe;", Some("build/probe.rs")),
            ("pub(crate) mod /* */\n r#probe ;", Some("build/main/probe/mod.rs")),
            ("mod gen { pub mod util; }", Some("build/gen/util.rs")),
            ("mod a { fn f() {} mod b { #[path = \"x.rs\"] mod c; } }", Some("build/a/b/x.rs")),
            ("#[path = \"../src/x.rs\"] mod probe;", Some("src/x.rs")),
            ("#[cfg_attr(unix, path /**/ = \"x.rs\")] pub(crate) mod probe;", Some("build/x.rs")),
            ("include /**/ !(\"table.in\");", Some("build/table.in")),
            ("println!(\"{}\", include_str! { \"../run.sh\" })", Some("run.sh")),
            ("mod inline { } let model = 1; let path = \"a\"; cc.include(include); // mod a;", None),
        ] {
            let Named { targets, is_uncertain, .. } = named_by("build/main.rs", source.as_bytes());
            assert_eq!((targets.len(), is_uncertain), (usize::from(expected.is_some()), false), "{source}");
            assert!(expected.is_none_or(|path| targets[0].paths.iter().any(|found| found == path)), "{targets:?}");
        }
    }

    #[test]
    fn what_only_the_compiler_can_follow_is_reported() {
        for source in [
            "include!(concat!(\"a\", \".rs\"));",
            "include!(\"/a.rs\");",
            "use std::include as other; other!(\"a.rs\");",
            "call!(include, \"a.rs\");",
            "macro_rules! m { ($name:ident) => { mod $name; } }",
            "macro_rules! m { () => { mod a; } }",
            "m! { mod a {} }",
            "macro_rules! println { ($x:tt) => {} }",
            "wrap! { mod a; }",
            "declare!(mod, a);",
            "#[path = r\"b.rs\"] mod a;",
            "#[path = \"\\x62.rs\"] mod a;",
            "#[path = \"../b.rs\"] mod a;",
            "#[path = \"other\"] mod a { mod b; }",
            "mod a { #![path = \"other\"] mod b; }",
            "#!/bin/sh /*\nmod a; // */",
            "---\n/*\n---\nmod a; // */",
            "fn main() {",
            "r#if! { mod a; }",
            "mod e\u{301} { mod a; }",
            "run(concat!(stringify!(a), \".sh\"));",
            &format!("{}{}", "(".repeat(100_000), ")".repeat(100_000)),
        ] {
            let named = named_by("build.rs", source.as_bytes());
            assert!(named.is_uncertain || named.targets.iter().any(|target| target.paths.is_empty()), "{source:.80}");
        }
    }
}
