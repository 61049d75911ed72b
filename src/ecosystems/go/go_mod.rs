//! What locking reads of a `go.mod`: <https://go.dev/ref/mod#go-mod-file>. As for any dependency, `replace` and `exclude`
//! have no effect.

use std::ops::RangeInclusive;

use semver::Version;

use super::GO;
use super::spelling::{parse_name, version};
use crate::model::Package;
use crate::text::{clip, printable};

#[derive(Default)]
pub struct GoMod {
    pub requires: Vec<Package>,
    /// Those that no proxy could have, such as a name that only a `replace` gives meaning.
    pub unusable: Vec<String>,
    /// From Go 1.17 it lists all that its packages need, and its requirements' own are not read.
    pub is_pruned: bool,
    /// Whether it has more than the line that a proxy makes up for a repository with no such file.
    pub is_real: bool,
    retracted: Vec<RangeInclusive<Version>>,
}

impl GoMod {
    pub fn parse(text: &str) -> Self {
        let (mut parsed, mut block) = (Self::default(), None);
        for line in text.lines().map(|line| line.split("//").next().unwrap_or_default()) {
            let words = line.split(|c: char| c.is_whitespace() || "()[],\"`".contains(c));
            let mut words = words.filter(|word| !word.is_empty());
            let verb = block.or_else(|| words.next());
            match (verb, &Vec::from_iter(words)[..]) {
                (Some("go"), [number]) => {
                    let mut numbers = number.split(|c: char| !c.is_ascii_digit()).map(|it| it.parse::<u32>().ok());
                    parsed.is_pruned = (numbers.next().flatten(), numbers.next().flatten()) >= (Some(1), Some(17));
                }
                (Some("require"), [name, number]) if parse_name(name).is_ok() && version(number).is_some() => {
                    parsed.requires.push(Package::new(GO, name, Some(number)));
                }
                (Some("require"), words @ [_, ..]) => {
                    parsed.unusable.push(printable(clip(&words.join(" "), 200)).into())
                }
                (Some("retract"), [low, rest @ ..]) => {
                    parsed
                        .retracted
                        .extend(version(low).zip(version(rest.first().unwrap_or(low))).map(|(low, high)| low..=high));
                }
                _ => {}
            }
            parsed.is_real |= verb.is_some_and(|verb| verb != "module");
            block = verb.filter(|_| (block.is_some() || line.contains('(')) && !line.contains(')'));
        }
        parsed
    }

    /// How many entries it holds, each of which takes more memory than its line.
    pub fn entries(&self) -> usize {
        self.requires.len() + self.unusable.len() + self.retracted.len()
    }

    pub fn retracts(&self, text: &str) -> bool {
        version(text).is_some_and(|own| self.retracted.iter().any(|range| range.contains(&own)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_and_blocks_say_the_same() {
        let text = "module a.example/m // (old)\r\ngo 1.21rc1\nrequire \"b.example/B\" v1.0.0\nrequire (\n\t// none\n\
                    \tc.example/v2 v2.0.0 // indirect\n\tlocal v0.0.0\n)\nreplace (\n\td.example v1.0.0\n)\nexclude e.example v1.0.0\n\
                    retract (\n\tv1.0.1\n\t[v1.2.0, v1.3.0]\n)\n";
        let parsed = GoMod::parse(text);
        let requires = Vec::from_iter(parsed.requires.iter().map(Package::to_string));
        assert_eq!(requires, ["go:b.example/B@v1.0.0", "go:c.example/v2@v2.0.0"]);
        assert_eq!((parsed.is_pruned, &parsed.unusable[..]), (true, &["local v0.0.0".to_owned()][..]));
        assert_eq!(["v1.0.0", "v1.0.1", "v1.2.5", "v1.3.1"].map(|it| parsed.retracts(it)), [false, true, true, false]);
        assert!(!GoMod::parse("module a.example\ngo 1.9\n").is_pruned && !GoMod::parse("module a.example\n").is_real);
    }
}
