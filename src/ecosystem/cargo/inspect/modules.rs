//! The files that Rust source pulls in. This reads words, not syntax, so it errs towards naming too many.

use crate::ecosystem::inspect::resolve;

/// How many levels of modules are followed.
pub const DEPTH_LIMIT: usize = 8;
/// The most files that one source file may name.
const NAMED_LIMIT: usize = 1000;
/// How far past a keyword its argument is looked for.
const REACH: usize = 512;

/// For each `mod NAME;`, `#[path]` and `include!` of a file, the paths at which its target may be. A target that
/// cannot be worked out has none.
pub fn named_by(path: &str, source: &[u8]) -> Vec<Vec<String>> {
    let source = String::from_utf8_lossy(source);
    let folder = path.rsplit_once('/').map_or(".", |(folder, _)| folder);
    let own_folder = path.strip_suffix(".rs").unwrap_or(path);
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let after = |word: &'static str| {
        let source = &source;
        let starts = source.match_indices(word).map(|(at, _)| at).filter(|at| !source[..*at].ends_with(is_word));
        starts
            .map(move |at| crate::text::clip(&source[at + word.len()..], REACH))
            .filter(|rest| !rest.starts_with(is_word))
    };
    let beside = |file: Option<&str>| Vec::from_iter(file.and_then(|file| resolve(&format!("{folder}/{file}"))));

    let relocated: Vec<_> = after("path")
        .filter_map(|rest| literal(rest.trim_start().strip_prefix('=')?))
        .filter(|(_, rest)| rest.trim_start().starts_with([']', ')', ',']))
        .flat_map(|(file, _)| beside(Some(file)))
        .take(NAMED_LIMIT)
        .collect();
    // Such a string may send a module anywhere, whatever file has the module's usual name.
    let is_relocation_unknown = after("path").filter_map(|rest| rest.trim_start().strip_prefix('=')).any(|value| {
        ["\"", "r\"", "r#"].iter().any(|quote| value.trim_start().starts_with(quote)) && literal(value).is_none()
    });
    let modules = after("mod").map(str::trim_start).filter_map(|rest| {
        if rest.starts_with("/*") || rest.starts_with('$') {
            return Some(Vec::new());
        }
        let rest = rest.strip_prefix("r#").unwrap_or(rest);
        let (name, rest) = rest.split_at(rest.find(|c| !is_word(c))?);
        let places = [folder, own_folder].map(|base| [format!("{base}/{name}.rs"), format!("{base}/{name}/mod.rs")]);
        let places = places.into_iter().flatten().filter_map(|place| resolve(&place));
        let places = places.chain(relocated.iter().cloned()).filter(|_| !is_relocation_unknown);
        rest.trim_start().starts_with([';', '/']).then(|| places.collect())
    });
    let included = ["include", "include_str", "include_bytes"].into_iter().flat_map(after).filter_map(|rest| {
        let argument = rest.trim_start().strip_prefix('!')?.trim_start().get(1..)?;
        Some(beside(literal(argument).map(|(file, _)| file)))
    });
    let mut named: Vec<_> = modules.chain(included).take(NAMED_LIMIT).collect();
    if named.len() == NAMED_LIMIT {
        named.push(Vec::new());
    }
    named
}

/// The plain string that `text` starts with, and what follows it.
fn literal(text: &str) -> Option<(&str, &str)> {
    text.trim_start().strip_prefix('"')?.split_once('"').filter(|(content, _)| !content.contains('\\'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_name_a_file_is_followed() {
        for (source, expected) in [
            ("mod probe;", Some("build/probe.rs")),
            ("pub(crate) mod\n r#probe ;", Some("build/main/probe/mod.rs")),
            ("#[path = \"../src/x.rs\"] mod probe;", Some("src/x.rs")),
            ("include!(\"table.in\");", Some("build/table.in")),
            ("include_str! { \"../run.sh\" }", Some("run.sh")),
            ("mod inline { } let model = 1; let path = \"a\";", None),
        ] {
            let named = named_by("build/main.rs", source.as_bytes());
            assert_eq!(named.len(), usize::from(expected.is_some()), "{source}");
            assert!(expected.is_none_or(|path| named[0].iter().any(|found| found == path)), "{source}: {named:?}");
        }
    }

    #[test]
    fn a_computed_name_is_reported_as_unknown() {
        for source in [
            "include!(concat!(\"a\", \".rs\"));",
            "mod /* */ a;",
            "mod $name;",
            "#[path = r\"b.rs\"] mod a;",
            "#[path = \"\\x62.rs\"] mod a;",
        ] {
            assert_eq!(named_by("build.rs", source.as_bytes()), [Vec::<String>::new()], "{source}");
        }
    }
}
