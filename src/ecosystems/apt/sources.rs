//! apt's sources, in both of their formats: `sources.list(5)`.

use std::collections::BTreeMap;

use deb822_fast::borrowed::parse_borrowed;

use crate::text::clip;

/// Of one file's paragraphs, where each address has a copy of the other fields.
const COPIES_LIMIT: usize = 4 << 20;

/// One address of one line or paragraph.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub uri: String,
    pub suites: Vec<String>,
    pub components: Vec<String>,
    pub architectures: Vec<String>,
    /// Paths or fingerprints, or else a whole armoured key.
    pub signed_by: String,
    pub is_trusted: bool,
}

/// Lines such as `deb [arch=amd64 signed-by=/key.gpg] URI SUITE COMPONENT...`.
pub fn parse_lines(text: &str) -> Result<Vec<Entry>, String> {
    let mut entries = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let line = line.split('#').next().unwrap_or_default().trim();
        let (kind, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        if matches!(kind, "" | "deb-src") {
            continue;
        }
        let bracketed = rest.trim_start().strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let (options, rest) = bracketed.unwrap_or(("", rest));
        let options = BTreeMap::from_iter(options.split_whitespace().filter_map(|option| option.split_once('=')));
        let option = |key| options.get(key).copied().unwrap_or_default();
        let ("deb", [uri, suite, components @ ..]) = (kind, &words(rest)[..]) else {
            return Err(format!("line {number} is not `deb URI SUITE COMPONENT...`"));
        };
        entries.push(Entry {
            uri: uri.clone(),
            suites: vec![suite.clone()],
            components: components.to_vec(),
            architectures: words(&option("arch").replace(',', " ")),
            signed_by: option("signed-by").into(),
            is_trusted: option("trusted") == "yes",
        });
    }
    Ok(entries)
}

/// Paragraphs with `Types`, `URIs`, `Suites` and so on.
pub fn parse_paragraphs(text: &str) -> Result<Vec<Entry>, String> {
    let (text, mut entries, mut copies) = (text.replace("\r\n", "\n"), Vec::new(), 0);
    for paragraph in parse_borrowed(&text).map_err(|why| clip(&why.to_string(), 200).to_owned())? {
        let lines = |key| paragraph.get(key).unwrap_or_default().iter().map(|line| line.trim());
        let field = |key| Vec::from_iter(lines(key).map(|line| if line == "." { "" } else { line })).join("\n");
        if field("Enabled") == "no" || !words(&field("Types")).contains(&"deb".into()) {
            continue;
        }
        let size: usize =
            ["Suites", "Components", "Architectures", "Signed-By"].map(|key| field(key).len()).iter().sum();
        copies += field("URIs").split_whitespace().count() * size;
        if copies > COPIES_LIMIT {
            return Err("it is over the limit of 4 MiB, once each address has its paragraph's fields".into());
        }
        entries.extend(words(&field("URIs")).into_iter().map(|uri| Entry {
            uri,
            suites: words(&field("Suites")),
            components: words(&field("Components")),
            architectures: words(&field("Architectures")),
            signed_by: field("Signed-By").trim().into(),
            is_trusted: field("Trusted") == "yes",
        }));
    }
    Ok(entries)
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_formats_give_the_same_entries() {
        let lines = "# a comment\r\n\r\ndeb-src http://a.example/d s main\r\n\
                     deb [ arch=amd64,arm64 signed-by=/k.gpg ]\thttp://a.example/d s main contrib # why\r\n\
                     deb [trusted=yes] https://b.example ./\r\n";
        let paragraphs = "Types: deb deb-src\r\n# a comment\r\nURIs: http://a.example/d\r\nSuites: s\r\n\
                          components: main\r\n contrib\r\nArchitectures: amd64 arm64\r\nSigned-By: /k.gpg\r\n\r\n\
                          Types: deb\r\nURIs: http://off.example\r\nSuites: s\r\nEnabled: no\r\n\r\n\
                          Types: deb\r\nURIs: https://b.example\r\nSuites: ./\r\nTrusted: yes\r\n";
        let entries = parse_lines(lines).unwrap();
        assert_eq!(entries, parse_paragraphs(paragraphs).unwrap());
        assert_eq!((entries.len(), entries[0].components.len(), entries[1].is_trusted), (2, 2, true));
        assert_eq!(parse_lines("\ndeb http://a.example").unwrap_err(), "line 2 is not `deb URI SUITE COMPONENT...`");
    }

    #[test]
    fn what_addresses_repeat_has_a_limit() {
        let paragraph = format!("Types: deb\nURIs: {0}\nSuites: {0}\n", "a ".repeat(1500));
        assert!(parse_paragraphs(&paragraph).unwrap_err().contains("limit of 4 MiB"));
    }
}
